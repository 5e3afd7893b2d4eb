"""Clients that misbehave, by the thousand, on a node with little memory."""

import contextlib
import http.client
import json
import random
import resource
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import LOOPBACK, Backlog, Host, sqs, wait_for, wire
from harness.security import Security

MIB = 1 << 20
MEMORY = 128 * MIB


@pytest.fixture
def sockets():
    """A list that is closed after the test."""
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, 16384), hard))
    opened = []
    yield opened
    for connection in opened:
        connection.close()


def offer(address, data):
    """A connection that has sent as much of that as goes without waiting."""
    connection = wire.connect(address)
    connection.setblocking(False)
    with contextlib.suppress(BlockingIOError, ConnectionError):
        connection.send(data)
    return connection


def is_open(connection):
    established = 1
    return connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO) & 0xFF == established


def never_read(node, queue):
    """A consumer that asks for two gigabytes."""
    consumer = wire.Wire(node.address)
    aim = consumer.aim(queue)
    consumer.send(*(aim | {wire.ID: i, wire.PEEK: {1: 10_000}} for i in range(1, 1001)))
    return consumer.socket


def malformed(chance):
    junk = chance.randbytes(chance.randrange(1, 3000))
    return chance.choice([b"", wire.GREETING]) + chance.choice(
        [
            junk,
            wire.frame(junk),
            wire.frame({wire.ENQUEUE: junk}),
            wire.frame({wire.ENQUEUE: {1: b"\x7f" * 2000, 2: b"too short"}}),
            wire.frame(b"") * 500,
            (32 * MIB).to_bytes(4, "big") + junk,
            b"\xff\xff\xff\xff",
        ]
    )


@contextlib.contextmanager
def flood(address, at_least):
    """Malformed frames, each on a new connection, for as long as the block lasts."""
    done = threading.Event()
    sent = []

    def run():
        chance = random.Random(1)
        while len(sent) < at_least or not done.wait(0.001):
            offer(address, malformed(chance)).close()
            sent.append(1)

    thread = threading.Thread(target=run)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
    assert len(sent) >= at_least


@contextlib.contextmanager
def memory_cap(node, memory=MEMORY, store_pages=0):
    """The kernel refuses the node more than --max-memory above what it started with, which would
    abort it. That counts memory that is only reserved, too."""
    cap = node.memory("VmData") + memory
    resource.prlimit(node.pid, resource.RLIMIT_DATA, (cap, cap))
    yield
    print(f"peak resident memory: {node.memory('VmHWM') / MIB:.0f} MiB")
    assert node.running and node.memory("VmHWM") < memory + store_pages


@pytest.mark.release
def test_a_good_client_works_among_5000_connections_a_deaf_consumer_and_a_flood(lab, sockets):
    node = lab.standalone(max_memory=MEMORY)
    with memory_cap(node):
        before = node.memory()
        idle = [wire.Wire(node.address) for _ in range(5000)]
        sockets += [each.socket for each in idle]
        cost = (node.memory() - before) / len(idle)
        print(f"an idle connection: {cost:.0f} bytes")
        assert cost < 1536

        unread = Backlog(node, "unread", count=4000, size=1000)
        with flood(node.address, at_least=3000):
            deaf = never_read(node, "unread")
            sockets.append(deaf)
            for size in (10, 10_000, 1_000_000):
                Backlog(node, "good", count=min(5000, 8_000_000 // size), size=size).drain(node)
                node.run("queue", "delete", "good", "--yes")
            wait_for(lambda: not is_open(deaf), "its closing")
        unread.drain(node)
        assert all(each.ask({wire.ID: 7, wire.PING: {}}) == {wire.ID: 7} for each in idle)


@pytest.mark.release
def test_half_sent_frames_and_requests_stay_within_the_memory(lab, sockets):
    node = lab.standalone(max_memory=MEMORY)
    frame = wire.GREETING + MIB.to_bytes(4, "big") + bytes(120_000)
    post = b"POST / HTTP/1.1\r\nContent-Length: 4000000\r\n\r\n" + bytes(1_000_000)
    headers = b"GET / HTTP/1.1\r\n" + b"a:\n" * 5000
    with memory_cap(node):
        sockets += [offer(node.address, frame) for _ in range(1500)]
        sockets += [offer(node.http, data) for data in (post, headers) for _ in range(300)]
        Backlog(node, count=20).drain(node)
        assert node.get("/readyz")[0] == 200
        Backlog(node, "large", count=4, size=1_000_000).drain(node)


def deaf_sqs_poll(node, queue):
    """Its window and segments are small, or the kernel would take the reply off the node."""
    connection = http.client.HTTPConnection(node.http)
    connection.sock = socket.socket()
    connection.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    connection.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 1400)
    connection.sock.connect((connection.host, connection.port))
    poll = queue | {"MaxNumberOfMessages": 10, "WaitTimeSeconds": 20}
    connection.request("POST", "/", json.dumps(poll), sqs.headers("ReceiveMessage"))
    return connection


@pytest.mark.release
def test_sqs_polls_that_never_read_are_answered_only_as_there_is_room(lab, sockets):
    node = lab.standalone(max_memory=MEMORY // 2)
    node.run("queue", "create", "big", "--unordered", "--lease", "1h")
    node.run("queue", "pause", "big")
    node.spawn("enqueue", "big", stdin=("m" * 200_000 + "\n") * 1000).finish()
    queue = sqs.post(node, "GetQueueUrl", {"QueueName": "big"})
    with memory_cap(node, MEMORY // 2, store_pages=32 * MIB):
        sockets += [deaf_sqs_poll(node, queue) for _ in range(100)]
        node.run("queue", "resume", "big")
        wait_for(lambda: node.json("queue", "show", "big")["leased"] >= 350, "70 MB of replies")
        Backlog(node, count=20).drain(node)


def test_few_descriptors_are_shared_out_and_the_quietest_connections_go(lab, sockets):
    node = lab.standalone(host=Host(LOOPBACK.ip, ("prlimit", "--nofile=400")))
    clients = [wire.Wire(node.address) for _ in range(400)]
    sockets += [each.socket for each in clients] + [wire.connect(node.http) for _ in range(400)]
    assert "too many connections" in clients[0].receive()[wire.ERROR].decode()
    assert clients[-1].ask({wire.ID: 7, wire.PING: {}}) == {wire.ID: 7}
    assert node.get("/readyz")[0] == 200
    Backlog(node, count=20).drain(node)
    assert "cannot accept" not in node.log


def test_long_polls_past_their_share_are_told_to_wait_and_others_are_served(lab):
    node = lab.standalone(max_memory="16MiB")
    node.run("queue", "create", "empty")
    with wire.Wire(node.address) as poller:
        aim = poller.aim("empty")
        poller.send(*(aim | {wire.ID: i, wire.AWAIT: {1: 60_000}} for i in range(1, 2001)))
        refusal = poller.receive()
        assert refusal[wire.STATUS] == wire.BUSY and refusal[wire.ID] > 100
        Backlog(node).drain(node)


def test_many_sqs_senders_of_a_megabyte_each_take_turns(lab):
    node = lab.standalone(max_memory="32MiB")
    queue = sqs.post(node, "CreateQueue", {"QueueName": "q"})
    entries = [{"Id": str(i), "MessageBody": "x" * 100_000} for i in range(10)]
    batch = queue | {"Entries": entries}
    with ThreadPoolExecutor(24) as pool:
        answers = list(pool.map(lambda _: sqs.post(node, "SendMessageBatch", batch), range(48)))
    assert [len(answer["Successful"]) for answer in answers] == [10] * 48
    assert node.json("queue", "show", "q")["depth"] == 480


@pytest.mark.release
@pytest.mark.parametrize("secured", [False, True])
def test_producers_of_more_than_the_memory_holds_take_turns(lab, secured):
    node = lab.standalone(max_memory="32MiB", security=Security(lab) if secured else None)
    node.run("queue", "create", "q")
    lines = ("x" * 900_000 + "\n") * 4
    producers = [node.spawn("enqueue", "q", "--atomic", stdin=lines) for _ in range(12)]
    seqs = [int(seq) for producer in producers for seq in producer.finish()]
    assert sorted(seqs) == list(range(1, 49))


def test_https_has_the_same_limits(lab, sockets):
    node = lab.standalone(max_memory="32MiB", security=Security(lab))
    greeted = node.connect_http()
    greeted.connect()
    sockets += [greeted.sock] + [offer(node.http, b"\x16\x03") for _ in range(300)]
    wait_for(lambda: not is_open(greeted.sock), "the quietest connection's closing")

    def post(_):
        with contextlib.closing(node.connect_http(timeout=60)) as connection:
            connection.request("POST", "/healthz", bytes(2 * MIB))
            return connection.getresponse().status

    with ThreadPoolExecutor(12) as pool:
        assert list(pool.map(post, range(12))) == [405] * 12
