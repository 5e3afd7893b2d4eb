"""A Python worker's life: its handlers, concurrency, lost leases, outages and shutdown."""

import asyncio
import threading
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from signal import SIGINT, SIGTERM, SIGUSR1

import pytest
import shardq
from harness import LOOPBACK, wait_for
from harness.tunnel import Tunnel
from harness.waiting import TIMEOUT_S

from python.reading import bodies


def fill(queue, count, keys):
    with queue.producer() as producer:
        for number in range(count):
            producer.send(str(number), key=f"key {number % keys}")


def consume_with_asyncio(server, queue, handler, **options):
    async def main():
        async with shardq.AsyncClient(server) as client:
            await client.queue(queue.name).consume(handler, **options)

    asyncio.run(main())


@pytest.fixture(params=["blocking", "asyncio"])
def consume(request, node, queue):
    """Consumes the queue with each kind of client."""
    if request.param == "blocking":
        return queue.consume
    return lambda handler, **options: consume_with_asyncio(node.address, queue, handler, **options)


def test_a_worker_keeps_its_lease_and_retries_what_fails(queue, caplog):
    queue.enqueue_batch(["slow", "flaky"])
    seen, stop = [], threading.Event()

    def handle(message):
        seen.append((message.body, message.deliveries, threading.current_thread()))
        if message.body == b"slow":
            assert queue.receive(wait=1.2 * message.lease) == []
        elif message.deliveries == 1:
            raise RuntimeError("try again")
        else:
            stop.set()

    queue.consume(handle, stop=stop, lease=4, backoff=0.01)
    here = threading.current_thread()
    assert seen == [(b"slow", 1, here), (b"flaky", 1, here), (b"flaky", 2, here)]
    assert queue.show().depth == 0
    assert "try again" in caplog.text


@pytest.mark.parametrize("kind", ["async", "lambda", "generator", "async generator", "future"])
def test_a_handler_that_defers_its_work_is_run_before_the_ack(queue, consume, kind):
    seen = []

    def work(message):
        seen.append(message.deliveries)
        assert message.deliveries > 1

    async def coroutine(message):
        await asyncio.sleep(0)
        work(message)

    def generator(message):
        yield
        work(message)

    async def async_generator(message):
        yield
        work(message)

    queue.enqueue("job")
    with ThreadPoolExecutor(1) as pool:
        handlers = {
            "async": coroutine,
            "lambda": lambda message: coroutine(message),
            "generator": generator,
            "async generator": async_generator,
            "future": lambda message: pool.submit(work, message),
        }
        consume(handlers[kind], wait=0, backoff=0)
    assert (seen, queue.show().depth) == ([1, 2], 0)


def test_the_blocking_client_refuses_an_async_handler_inside_an_event_loop(queue):
    async def handle(_):
        pass

    async def main():
        for deliveries, handler in enumerate([handle, lambda message: handle(message)]):
            with pytest.raises(TypeError, match="AsyncClient"):
                queue.consume(handler, wait=0)
            assert ([m.deliveries for m in queue.peek()], queue.show().leased) == ([deliveries], 0)

    queue.enqueue("job")
    asyncio.run(main())


@pytest.mark.parametrize("unordered", [False, True], ids=["keys", "unordered"])
def test_every_handler_is_kept_busy_though_each_keys_messages_lie_together(queue, unordered):
    queue.create(unordered=unordered)
    queue.enqueue_batch([shardq.Outgoing("x", key=key) for key in "aaaabbbbccccdddd"])
    together, stop = threading.Barrier(4, action=lambda: stop.set()), threading.Event()
    queue.consume(lambda _: together.wait(TIMEOUT_S), concurrency=4, stop=stop)
    assert queue.show().depth == 12
    assert {message.deliveries for message in queue.peek(99)} == {0}


def test_keys_keep_their_order_through_failures_and_are_acked_in_batches(
    queue, consume, monkeypatch
):
    queue.create(partitions=3)
    fill(queue, 3000, keys=50)
    done, failed, sizes = defaultdict(list), set(), []
    settle = shardq._core.catalog.Catalog.settle

    def counting(catalog, name, how, receipts):
        sizes.append(len(receipts))
        return settle(catalog, name, how, receipts)

    def handle(message):
        if (number := int(message.body)) % 499 == 498 and number not in failed:
            failed.add(number)
            raise RuntimeError("try again")
        done[message.key].append(number)

    monkeypatch.setattr(shardq._core.catalog.Catalog, "settle", counting)
    consume(handle, concurrency=8, wait=0, backoff=0)
    assert done == {f"key {key}": list(range(key, 3000, 50)) for key in range(50)}
    assert (len(failed), queue.show().depth) == (6, 0)
    assert len(sizes) < sum(sizes) / 2


def test_a_bad_message_uses_up_no_deliveries_but_its_own(client, queue, consume):
    queue.create(max_deliveries=2, dead_letter=f"{queue.name}-dead")
    fill(queue, 120, keys=3)
    seen, stop = Counter(), threading.Event()

    def handle(message):
        seen[int(message.body), message.deliveries] += 1
        if len(seen) == 121:
            stop.set()
        assert message.body != b"90"

    consume(handle, concurrency=4, stop=stop, backoff=0)
    assert seen == Counter([(90, 2), *((number, 1) for number in range(120))])
    assert bodies(client.queue(f"{queue.name}-dead").dequeue(9, wait=TIMEOUT_S)) == ["90"]


def test_what_waits_behind_stuck_handlers_goes_to_other_workers(queue):
    fill(queue, 400, keys=400)
    handled, freed, stop = [], threading.Event(), threading.Event()

    def handle(message):
        handled.append(message)
        if len(handled) > 200:
            freed.wait(TIMEOUT_S)

    with ThreadPoolExecutor(1) as pool:
        working = pool.submit(queue.consume, handle, concurrency=2, stop=stop, lease=600)
        wait_for(lambda: len(handled) > 200 and queue.show().leased == 2, "all but two to be free")
        stop.set()
        freed.set()
        working.result()
    assert (queue.show().depth, queue.show().leased) == (400 - len(handled), 0)


def test_stopping_acks_what_is_done_and_gives_back_what_was_prefetched(queue, consume):
    fill(queue, 50, keys=5)
    seen, stop = [], threading.Event()
    consume(lambda message: (seen.append(message), stop.set()), prefetch=49, stop=stop, lease=600)
    assert (len(seen), queue.show().depth, queue.show().leased) == (1, 49, 0)


def test_a_key_whose_lease_was_lost_waits_for_the_handler_that_still_has_it(queue):
    queue.create(retain=3600)
    queue.enqueue("job", key="k")
    events = []

    def handle(message):
        events.append("begun")
        if len(events) == 1:
            queue.seek(start=True)
            wait_for(lambda: message.lease_lost and queue.show().leased, "it to be received again")
        events.append("ended")

    queue.consume(handle, concurrency=2, lease=1.5, wait=0)
    assert (events, queue.show().depth) == (["begun", "ended"] * 2, 0)


def test_a_cut_off_workers_async_handler_is_cancelled_and_its_key_goes_no_further(lab):
    with Tunnel(None) as tunnel:
        tunnel.upstream = address = lab.standalone(advertise=tunnel.address).address
        events = []

        async def handle(message):
            if not events:
                tunnel.upstream = None
                tunnel.cut()
                try:
                    await asyncio.Event().wait()
                finally:
                    events.append(("cancelled", message.lease_lost))
                    tunnel.upstream = address
            events.append((message.body, message.deliveries > 1))

        with shardq.Client(address) as client:
            queue = client.queue("q")
            queue.enqueue_batch(["created", "paid"])
            consume_with_asyncio(tunnel.address, queue, handle, prefetch=1, lease=1, wait=0)
    assert events == [("cancelled", True), (b"created", True), (b"paid", True)]


def test_a_worker_that_was_frozen_past_its_lease_begins_nothing_that_it_had_prefetched(
    start, queue
):
    queue.enqueue_batch(["created", "paid"])
    worker = start("""
        import signal
        def handle(job):
            print(job.body.decode())
            os.kill(os.getpid(), signal.SIGSTOP)
        shardq.Client(SERVER).queue(QUEUE).consume(handle, prefetch=1, lease=1, wait=0)
    """)
    wait_for(lambda: worker.lines, "the first job")
    queue.ack(*queue.receive(2, wait=TIMEOUT_S))
    worker.thaw()
    assert worker.finish() == ["created"]


def test_a_worker_outlasts_any_outage_unless_it_was_given_a_timeout(lab, start):
    """SIGUSR1 puts the workers' clock forward by 35 s."""
    node = lab.standalone()
    node.run("enqueue", "q", "before")
    worker = start(
        """
        import signal, threading, time
        real, skipped = time.monotonic, []
        time.monotonic = lambda: real() + sum(skipped)
        signal.signal(signal.SIGUSR1, lambda *_: skipped.append(35))
        def work(client, **options):
            try:
                client.queue("q").show()
                print("connected")
                client.queue("q").consume(lambda job: print(job.body.decode()), **options)
            except shardq.Error:
                print("gave up")
        threading.Thread(target=work, args=[shardq.Client(SERVER, timeout=30)]).start()
        threading.Thread(target=work, args=[shardq.Client(SERVER)], kwargs={"timeout": 30}).start()
        work(shardq.Client(SERVER))
        """,
        server=node.address,
    )

    def printed(word):
        return "".join(worker.lines).count(word)

    def two_gave_up_and_one_goes_on():
        worker.signal(SIGUSR1)
        assert printed("gave up") <= 2
        return printed("gave up") == 2 and worker.log.count("still trying") > 6

    wait_for(lambda: printed("connected") == 3 and printed("before"), "the workers")
    wait_for(lambda: node.json("queue", "show", "q")["depth"] == 0, "the ack")
    node.kill()
    wait_for(two_gave_up_and_one_goes_on, lambda: f"the outage to be logged: {worker.log}")
    node.start().run("enqueue", "q", "after")
    wait_for(lambda: printed("after") and "answers again" in worker.log, "the worker to go on")


def test_a_worker_that_has_never_connected_gives_up(lab, monkeypatch):
    monkeypatch.setattr("shardq._options.DEFAULT_TIMEOUT_S", 0.2)
    with shardq.Client(f"{LOOPBACK.ip}:{lab.port()}") as client, pytest.raises(shardq.Unavailable):
        client.queue("q").consume(print)


def test_a_worker_can_be_stopped_during_an_outage(lab, caplog):
    node, stop = lab.standalone(), threading.Event()
    with shardq.Client(node.address) as client, ThreadPoolExecutor(1) as pool:
        client.queue("q").create()
        node.kill()
        working = pool.submit(client.queue("q").consume, print, stop=stop)
        wait_for(lambda: "still trying" in caplog.text, "the outage to be logged")
        stop.set()
        assert working.result(TIMEOUT_S) is None


def test_a_worker_ends_when_its_queue_is_deleted(queue, consume):
    queue.enqueue("job")
    with pytest.raises(shardq.NoQueue):
        consume(lambda _: queue.delete(), concurrency=2)


def test_a_handlers_exit_ends_the_worker_and_gives_its_message_back(queue):
    def handle(_):
        raise SystemExit(3)

    queue.enqueue("job")
    with pytest.raises(SystemExit, match="3"):
        queue.consume(handle, concurrency=3, lease=600)
    assert [message.deliveries for message in queue.receive()] == [2]


def test_ctrl_c_gives_a_lone_handlers_message_back(start, queue, each_python):
    queue.enqueue("job")
    worker = start(
        """
        import signal, time
        signal.signal(signal.SIGINT, signal.default_int_handler)
        with shardq.Client(SERVER) as client:
            client.queue(QUEUE).consume(lambda _: (print(), time.sleep(600)), lease=600)
        """,
        each_python,
    )
    wait_for(lambda: worker.lines, "the job to start")
    worker.signal(SIGINT)
    worker.finish(-SIGINT)
    assert bodies(queue.receive()) == ["job"]


@pytest.mark.parametrize(
    ("signal", "status"), [(SIGINT, -SIGINT), (SIGTERM, 0)], ids=["INT", "TERM"]
)
def test_a_signal_lets_handlers_in_threads_finish(start, queue, signal, status):
    fill(queue, 2, keys=2)
    worker = start("""
        import signal, threading
        stop, together = threading.Event(), threading.Barrier(2, action=print)
        def interrupt(*_):
            stop.set()
            raise KeyboardInterrupt
        signal.signal(signal.SIGINT, interrupt)
        signal.signal(signal.SIGTERM, lambda *_: stop.set())
        def handle(_):
            together.wait()
            stop.wait()
            queue.show()
        with shardq.Client(SERVER) as client:
            queue = client.queue(QUEUE)
            queue.consume(handle, concurrency=2, stop=stop, lease=600)
    """)
    wait_for(lambda: worker.lines, "both jobs to start")
    worker.signal(signal)
    worker.finish(status)
    assert queue.show().depth == 0


def test_a_handlers_own_nack_stands_and_holds_its_key_back(queue):
    fill(queue, 6, keys=2)
    seen = []

    def handle(message):
        seen.append(message.body)
        if message.body == b"0":
            queue.nack(message, delay=3600)
        elif message.body == b"1":
            queue.ack(message)

    queue.consume(handle, prefetch=10, wait=0.3)
    assert seen == [b"0", b"1", b"3", b"5"]
    assert bodies(queue.peek(10)) == ["0", "2", "4"]


def test_a_handler_that_swallows_its_cancellation_is_not_acked(node, queue):
    queue.enqueue("half done")

    async def main():
        begun = asyncio.Event()

        async def handle(_):
            begun.set()
            with suppress(asyncio.CancelledError):
                await asyncio.sleep(TIMEOUT_S)

        async with shardq.AsyncClient(node.address) as client:
            worker = asyncio.create_task(client.queue(queue.name).consume(handle))
            await begun.wait()
            worker.cancel()
            with pytest.raises(asyncio.CancelledError):
                await worker

    asyncio.run(main())
    assert bodies(queue.dequeue()) == ["half done"]


def test_a_worker_with_a_wait_gives_up_in_an_outage(lab, monkeypatch):
    monkeypatch.setattr("shardq._options.DEFAULT_TIMEOUT_S", 1)
    node = lab.standalone()
    node.run("queue", "create", "q")
    with shardq.Client(node.address) as client:
        client.queue("q").show()
        node.kill()
        with pytest.raises(shardq.Unavailable):
            client.queue("q").consume(print, wait=0.1)
