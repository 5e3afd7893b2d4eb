"""shardq.AsyncClient."""

import asyncio
import http.client
import inspect
import json
import socket
import ssl
import sys
import threading
from contextlib import suppress
from signal import SIGTERM

import pytest
import shardq
from harness import LOOPBACK, ROOT, Security, wait_for
from harness.tunnel import Tunnel
from harness.waiting import TIMEOUT_S

from python.reading import bodies


def public_calls(kind):
    return {name: call for name in dir(kind) if name[0] != "_" and (call := getattr(kind, name))}


@pytest.mark.parametrize("name", ["Client", "Queue", "Producer", "Ticket"])
def test_it_has_the_calls_of_the_blocking_client_as_coroutines(name):
    blocking, ours = (public_calls(getattr(shardq, prefix + name)) for prefix in ("", "Async"))
    assert blocking.keys() == ours.keys() - {"aclose"}
    for call in blocking:
        assert inspect.iscoroutinefunction(ours[call]) == (
            call not in ("queue", "producer", "done")
        )
        assert (
            inspect.signature(ours[call]).parameters == inspect.signature(blocking[call]).parameters
        )
        assert ours[call].__doc__


def test_sends_that_overlap_are_stored_in_the_order_in_which_they_began(node, queue):
    sent = [f"{number:01000}" for number in range(3000)]

    async def produce():
        async with shardq.AsyncClient(node.address) as client:
            producer = client.queue(queue.name).producer()
            tickets = await asyncio.gather(*map(producer.send, sent[:100]))  # while it opens
            tickets += await asyncio.gather(*map(producer.send, sent[100:]))
            return [(await ticket.result()).seq for ticket in tickets]

    assert asyncio.run(produce()) == list(range(1, len(sent) + 1))


def test_one_client_serves_many_tasks_and_one_loop_after_another(node, queue):
    client = shardq.AsyncClient(node.address)
    ours = client.queue(queue.name)

    async def produce():
        results = await asyncio.gather(*(ours.enqueue(str(number)) for number in range(50)))
        async with ours.producer() as producer:
            ticket = await producer.send("last")
        assert ticket.done()
        assert (await ticket.result()).seq == 51
        return {result.seq: str(number) for number, result in enumerate(results)} | {51: "last"}

    async def receive():
        async with client:
            messages = await ours.receive(99)
            await ours.ack(*messages)
        return {message.seq: message.body.decode() for message in messages}

    assert asyncio.run(produce()) == asyncio.run(receive())
    assert queue.show().depth == 0


def test_the_loop_goes_on_while_a_name_is_looked_up_and_makes_no_handshake(lab, monkeypatch):
    security = Security(lab)
    cert, key = security.authority.issue(LOOPBACK.ip, "queue.test")
    node = lab.standalone(security=security, tls_cert=cert, tls_key=key)
    asked, answered, threads = threading.Event(), threading.Event(), set()

    def getaddrinfo(_, port, **options):
        asked.set()
        assert answered.wait(TIMEOUT_S)
        return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", (LOOPBACK.ip, port))]

    def note_thread(kind, name):
        real = getattr(kind, name)

        def noting(*arguments):
            threads.add((name, threading.current_thread().name))
            return real(*arguments)

        monkeypatch.setattr(kind, name, noting)

    async def main():
        server = node.address.replace(LOOPBACK.ip, "queue.test")
        async with shardq.AsyncClient(server, tls=True, access_key=security.root) as client:
            enqueuing = asyncio.create_task(client.queue("q").enqueue("a"))
            await asyncio.to_thread(asked.wait)
            answered.set()
            return (await enqueuing).seq

    monkeypatch.setenv("SSL_CERT_FILE", str(security.authority.cert))
    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
    note_thread(ssl.SSLContext, "load_default_certs")
    note_thread(ssl.SSLObject, "do_handshake")
    assert asyncio.run(main()) == 1
    assert threads == {("load_default_certs", "shardq"), ("do_handshake", "shardq")}


@pytest.mark.parametrize("moment", ["before the answer", "before the task wakes"])
@pytest.mark.parametrize("call", ["receive", "dequeue"])
def test_a_cancelled_take_leaves_its_message_to_the_next(node, queue, call, moment):
    queue.create(lease=3600)

    async def main():
        async with shardq.AsyncClient(tunnel.address) as client:
            take = getattr(client.queue(queue.name), call)
            assert await take() == []
            queue.enqueue("job")
            if moment == "before the answer":
                tunnel.hold_answers()
            taking = asyncio.create_task(take())
            for _ in range(2):  # the task makes its call, and the loop then passes that on
                await asyncio.sleep(0)
            # This blocks the loop, so the task cannot see its answer.
            wait_for(lambda: queue.show().ready == 0, "the message to be taken")
            taking.cancel()
            with pytest.raises(asyncio.CancelledError):
                await taking
            tunnel.release_answers()
            return await take(wait=TIMEOUT_S)

    with Tunnel(node.address) as tunnel:
        assert bodies(asyncio.run(main())) == ["job"]


def test_timeouts_at_any_moment_leave_nothing_leased_once_the_client_is_closed(node, queue):
    queue.create(lease=3600, partitions=2, unordered=True)
    for _ in range(2):
        queue.enqueue_batch(["job"] * 100)

    async def main():
        received = []
        async with shardq.AsyncClient(node.address) as client:
            for number in range(100):
                with suppress(TimeoutError):
                    async with asyncio.timeout(number % 20 / 5000):
                        received += await client.queue(queue.name).receive(wait=5)
        return len(received)

    assert asyncio.run(main()) == queue.show().leased


def test_cancelling_a_worker_cancels_its_handlers_and_gives_their_messages_back(node, queue):
    queue.enqueue_batch([shardq.Outgoing("job", key=key) for key in "abc"])
    cancelled = []

    async def main():
        together = asyncio.Barrier(4)

        async def handle(message):
            try:
                await together.wait()
                await asyncio.Event().wait()
            finally:
                cancelled.append(message.key)

        async with shardq.AsyncClient(node.address) as client:
            worker = client.queue(queue.name).consume(handle, concurrency=3, lease=3600)
            working = asyncio.create_task(worker)
            await together.wait()
            working.cancel()
            with pytest.raises(asyncio.CancelledError):
                await working
            assert [message.deliveries for message in queue.receive(9)] == [2, 2, 2]

    asyncio.run(main())
    assert sorted(cancelled) == ["a", "b", "c"]


def test_the_fastapi_example_takes_orders_and_works_them_off(lab, node):
    port = lab.port()
    options = ["--app-dir", ROOT / "examples", "--host", LOOPBACK.ip, "--port", port]
    env = {"SHARDQ_SERVER": node.address}
    app = lab.spawn(
        sys.executable, "-m", "uvicorn", "web:app", *options, "--no-access-log", env=env
    )
    wait_for(lambda: "Uvicorn running" in app.log or not app.running, "the app to start")
    connection = http.client.HTTPConnection(LOOPBACK.ip, port, timeout=TIMEOUT_S)
    for seq, item in enumerate(["tea", "milk"], 1):
        connection.request("POST", f"/orders/ada?item={item}")
        assert json.load(connection.getresponse()) == {"seq": seq}
    connection.close()
    wait_for(lambda: len(app.lines) == 2, "the orders to be shipped")
    app.signal(SIGTERM)
    app.wait()
    assert app.lines == ["shipped tea to ada", "shipped milk to ada"]
    assert "Application shutdown complete" in app.log
    assert node.json("queue", "show", "orders")["depth"] == 0
