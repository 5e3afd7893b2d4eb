"""A Python client's life: fork, threads, exit, signals, being dropped, and gevent."""

import gc
import os
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from signal import SIGINT, SIGTERM

import pytest
import shardq
from harness import wait_for
from harness.tunnel import Tunnel

from python.reading import bodies, drain

THOUSAND = [str(number) for number in range(1000)]
ENDINGS = {
    "the script ends": """
        send(shardq.Client(SERVER).queue(QUEUE).producer())
    """,
    "it leaves the client's block": """
        with shardq.Client(SERVER) as client:
            send(client.queue(QUEUE).producer())
        os._exit(0)
    """,
    "it exits in the producer's block": """
        try:
            with shardq.Client(SERVER).queue(QUEUE).producer() as producer:
                send(producer)
                sys.exit(0)
        finally:
            os._exit(0)
    """,
    "a thread outlives the main one": """
        import threading
        producer = shardq.Client(SERVER).queue(QUEUE).producer()
        threading.Thread(target=lambda: (threading.main_thread().join(), send(producer))).start()
    """,
    "a child of multiprocessing ends": """
        import multiprocessing
        producer = shardq.Client(SERVER).queue(QUEUE).producer()
        multiprocessing.get_context("fork").Process(target=send, args=[producer]).start()
    """,
    "a thread outlives the target of a child": """
        import multiprocessing, threading
        def child():
            producer = shardq.Client(SERVER).queue(QUEUE).producer()
            late = lambda: (threading.main_thread().join(), send(producer))
            threading.Thread(target=late).start()
        multiprocessing.get_context("fork").Process(target=child).start()
    """,
    "an exit function sends": """
        import atexit
        for name in [name for name in sys.modules if name.startswith("shardq")]:
            del sys.modules[name]
        atexit.register(lambda: send(producer))  # before the import, so it runs after shardq's
        import shardq
        producer = shardq.Client(SERVER).queue(QUEUE).producer()
    """,
    "an event loop ends": """
        import asyncio
        async def main():
            producer = shardq.AsyncClient(SERVER).queue(QUEUE).producer()
            for number in range(1000):
                await producer.send(f"{number:<5000}")
        asyncio.run(main())
    """,
}


def resources():
    """The package's threads, and the process's descriptors."""
    threads = [thread for thread in threading.enumerate() if thread.name.startswith("shardq")]
    return set(threads), set(os.listdir("/proc/self/fd"))


def nothing_beyond(before):
    return all(now <= earlier for now, earlier in zip(resources(), before, strict=True))


@pytest.mark.parametrize("ending", ENDINGS)
def test_what_a_producer_was_given_is_stored_however_the_program_ends(
    start, queue, each_python, ending
):
    sending = """
        def send(producer):
            for number in range(1000):
                producer.send(f"{number:<5000}")
    """
    start(sending + ENDINGS[ending], each_python).finish()
    assert [body.strip() for body in bodies(drain(queue))] == THOUSAND


@pytest.mark.parametrize("block", ["client", "producer"])
def test_a_program_whose_messages_were_refused_does_not_report_success(start, queue, block):
    program = start(f"""
        client = shardq.Client(SERVER)
        producer = client.queue(QUEUE).producer()
        client.queue(QUEUE).delete()
        with {block}:
            producer.send("lost")
            sys.exit(0)
    """)
    program.finish(1)
    assert "NoQueue" in program.log


def test_forked_children_store_their_messages_and_leave_the_parents_alone(
    start, queue, each_python
):
    program = start(
        """
        from pathlib import Path
        def sockets():
            return [path for path in Path("/proc/self/fd").iterdir() if path.is_socket()]

        with shardq.Client(SERVER) as client:
            queue = client.queue(QUEUE)
            queue.enqueue("first")
            producer = queue.producer()
            for child in range(5):
                producer.send(f"parent {child}")
                assert sockets()
                if not os.fork():
                    assert not sockets()
                    queue.enqueue(f"child {child}")
                    producer.send(f"child's producer {child}")
                    sys.exit(0)
            assert [os.wait()[1] for _ in range(5)] == [0] * 5
            queue.enqueue("last")
        """,
        each_python,
    )
    program.finish()
    names = "parent", "child", "child's producer"
    expected = ["first", "last", *(f"{name} {child}" for name in names for child in range(5))]
    assert sorted(bodies(drain(queue))) == sorted(expected)


def test_a_child_that_a_handler_forks_does_not_settle_its_parents_message(start, queue):
    queue.enqueue("job")
    program = start("""
        queue = shardq.Client(SERVER).queue(QUEUE)
        def handle(job):
            if not os.fork():
                sys.exit(0)
            os.wait()
            print(job.deliveries, queue.show().leased)
        queue.consume(handle, wait=0)
    """)
    assert program.finish() == ["1 1"]
    assert queue.show().depth == 0


def test_a_queue_can_be_pickled_for_another_process(queue):
    queue.enqueue("a")
    assert bodies(pickle.loads(pickle.dumps(queue)).dequeue()) == ["a"]


def test_threads_share_a_producer(queue):
    def send(thread):
        return [producer.send(f"{thread} {number}") for number in range(500)]

    with queue.producer() as producer, ThreadPoolExecutor(4) as pool:
        tickets = list(pool.map(send, range(4)))
    stored = {message.seq: message.body.decode() for message in drain(queue)}
    for thread, own in enumerate(tickets):
        seqs = [ticket.result().seq for ticket in own]
        assert seqs == sorted(seqs)
        assert [stored[seq] for seq in seqs] == [f"{thread} {number}" for number in range(500)]


def test_a_dropped_client_sends_what_it_holds_and_leaves_no_thread_or_socket(queue, node):
    queue.create()
    before = resources()
    producer = shardq.Client(node.address).queue(queue.name).producer()
    gc.collect()
    tickets = [producer.send(body) for body in THOUSAND]
    del producer
    wait_for(lambda: nothing_beyond(before), "the client to go")
    assert tickets[-1].result().seq == 1000
    assert bodies(drain(queue)) == THOUSAND


def test_closing_ends_calls_and_leaves_no_thread_or_socket(queue, node):
    queue.create()
    before = resources()
    with ThreadPoolExecutor(2) as pool:
        with shardq.Client(node.address) as client:
            handle = client.queue(queue.name)
            calls = pool.submit(handle.dequeue, wait=600), pool.submit(handle.consume, print)
            producer = handle.producer()
        assert all(isinstance(call.exception(), shardq.Error) for call in calls)
    assert nothing_beyond(before)
    for call in handle.peek, lambda: producer.send("late"):
        with pytest.raises(shardq.Invalid, match="closed"):
            call()
    client.close()
    queue.enqueue("nobody is left to take this")
    assert len(queue.dequeue()) == 1


def test_a_signal_handler_may_close_the_client_in_the_middle_of_a_send(start, queue):
    queue.create()
    program = start("""
        import itertools, signal
        client = shardq.Client(SERVER)
        producer = client.queue(QUEUE).producer()
        def end(*_):
            client.close()
            print(sent)
            os._exit(0)
        signal.signal(signal.SIGTERM, end)
        for sent in itertools.count():
            producer.send("x")
    """)
    wait_for(lambda: queue.show().depth, "the first messages")
    program.signal(SIGTERM)
    (sent,) = map(int, program.finish())
    assert queue.show().depth in (sent, sent + 1)


def test_ctrl_c_does_not_wait_for_a_server_that_is_gone(start, node):
    with Tunnel(node.address) as tunnel:
        program = start(
            """
            import math, signal
            signal.signal(signal.SIGINT, signal.default_int_handler)
            with shardq.Client(SERVER, timeout=math.inf) as client:
                with client.queue(QUEUE).producer() as producer:
                    while True:
                        print(producer.send("x").result().seq)
            """,
            server=tunnel.address,
        )
        wait_for(lambda: program.lines, "the first answer")
        tunnel.upstream = None
        tunnel.cut()
        program.signal(SIGINT)
        program.finish(-SIGINT)


def test_a_signal_that_the_program_waits_for_is_not_taken_by_the_clients_thread(start):
    program = start("""
        import signal
        client = shardq.Client(SERVER)
        client.queue(QUEUE).enqueue("x")
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
        os.kill(os.getpid(), signal.SIGTERM)
        client.queue(QUEUE).enqueue("y")
        print(signal.sigwait([signal.SIGTERM]).name)
    """)
    assert program.finish() == ["SIGTERM"]


def test_clients_work_under_gevent_and_through_its_fork(start, queue, node):
    program = start(
        """
        from gevent import monkey
        monkey.patch_all()
        import gevent, threading
        one, other = (shardq.Client(SERVER, timeout=20).queue(QUEUE) for _ in range(2))
        one.create()
        waiting = gevent.spawn(one.dequeue, wait=50)
        other.enqueue("a")
        print(waiting.get()[0].body.decode())
        with gevent.Timeout(0.05, False):
            one.receive(wait=600)

        if not os.fork():
            one.enqueue("child", key="child")
            os._exit(0)
        os.wait()
        other.enqueue("parent", key="parent")
        both = threading.Barrier(2)
        one.consume(lambda job: (both.wait(), print(job.key)), concurrency=2, wait=0)
        other.producer().send("at exit")
        """,
        server=node.address.replace("127.0.0.1", "localhost"),
    )
    assert sorted(program.finish()) == ["a", "child", "parent"]
    assert not program.log
    assert bodies(drain(queue)) == ["at exit"]


def test_a_child_of_a_fork_server_sends_through_a_producer_made_at_import(start, queue, tmp_path):
    script = tmp_path / "program.py"
    script.write_text(
        "import multiprocessing, os, shardq\n"
        "producer = shardq.Client(os.environ['SERVER']).queue(os.environ['QUEUE']).producer()\n"
        "def send():\n"
        "    for number in range(1000):\n"
        "        producer.send(f'{number:<5000}')\n"
        "if __name__ == '__main__':\n"
        "    multiprocessing.get_context('forkserver').Process(target=send).start()\n"
    )
    start(f"""
        os.environ.update(SERVER=SERVER, QUEUE=QUEUE)
        os.execv(sys.executable, [sys.executable, {str(script)!r}])
    """).finish()
    assert queue.show().depth == 1000
