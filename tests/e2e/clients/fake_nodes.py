"""Nodes that speak the client protocol and decide nothing.

They answer by themselves what every client needs in its own way and order: hellos, pings, lookups,
sessions, awaits and probes. Any other request is kept for the test, as a Request. One thread runs
them all, and only while `run_until` does.
"""

import selectors
import socket
import time
from contextlib import suppress
from dataclasses import dataclass

from harness import LOOPBACK, wire
from harness.wire import Fixed64

STATUSES = (
    "OK MOVED BUSY UNAVAILABLE NO_SESSION INVALID TOO_LARGE NO_QUEUE NO_GROUP EXISTS FULL DAMAGED "
    "UNSUPPORTED DENIED"
)
STATUS = {name: number for number, name in enumerate(STATUSES.split())}
FORWARD, CREATE_QUEUE, CLOSE_SESSION, DESCRIBE = 3, 19, 41, 47
ROUTE, RETRY_AFTER_MS, THROTTLED = 4, 5, 6
WELCOME, QUEUE, SESSION, ENQUEUED, MESSAGES, SETTLED = 16, 17, 21, 22, 23, 24
QUEUE_ID_STEP = 0x100
TIMEOUT_S = 20


def fixed64(number):
    return Fixed64(number.to_bytes(8, "little"))


def words_of(message):
    """What a request asks for, such as ["enqueue", "a"]."""
    if wire.ENQUEUE in message:
        return ["enqueue", wire.decode(message[wire.ENQUEUE])[2].rstrip().decode()]
    if wire.TAKE in message:
        return ["receive" if wire.decode(message[wire.TAKE]).get(3) else "dequeue"]
    if wire.SETTLE in message:
        return [["ack", "nack", "extend"][wire.decode(message[wire.SETTLE]).get(1, 0)]]
    return [{wire.PEEK: "peek", CREATE_QUEUE: "create"}.get(max(message), f"op {max(message)}")]


class Connection:
    def __init__(self, node, accepted):
        self.node = node
        self.socket = accepted
        self.cluster = node.cluster
        self.dead = False  # what the client sends is read and dropped
        self.input = bytearray()

    def answer(self, request, response):
        with suppress(OSError):
            self.socket.sendall(wire.frame({wire.ID: request[wire.ID]} | response))

    def take_frames(self):
        while len(self.input) >= (end := 4 + int.from_bytes(self.input[:4])):
            message = wire.decode(self.input[4:end])
            del self.input[:end]
            yield message


@dataclass
class Request:
    connection: Connection
    message: dict

    def __repr__(self):
        fields = [f"{name}:{value}" for name, value in self.fields.items()]
        return " ".join([self.connection.node.name, ">", *self.words, *fields])

    @property
    def words(self):
        return words_of(self.message)

    @property
    def fields(self):
        numbers = {
            "session": wire.SESSION,
            "number": wire.NUMBER,
            "settled": wire.SETTLED,
            "term": wire.TERM,
            "forward": FORWARD,
        }
        partition = int.from_bytes(self.message.get(wire.PARTITION, b""), "little")
        fields = {name: self.message.get(number, 0) for name, number in numbers.items()}
        return fields | {"queue": partition // QUEUE_ID_STEP}

    def answer(self, response):
        self.connection.answer(self.message, response)


class FakeNode:
    def __init__(self, name):
        self.name = name
        self.cluster = 1
        self.turns_away = False
        self.connections = []
        self.shunned = 0  # connections that the client closed while this was of another cluster
        self.listener = socket.create_server((LOOPBACK.ip, 0))
        self.address = f"{LOOPBACK.ip}:{self.listener.getsockname()[1]}"
        self.stopped = False

    def forget(self):
        for connection in self.connections:
            connection.dead = True

    def hang_up(self):
        self.forget()
        for connection in self.connections:
            with suppress(OSError):
                connection.socket.shutdown(socket.SHUT_WR)

    def stop(self):
        self.stopped = True
        self.hang_up()


class FakeNodes:
    """They have one queue of one partition, under any name."""

    def __init__(self):
        self.selector = selectors.DefaultSelector()
        self.nodes = {}
        self.route = {"owner": "n1", "term": 1, "queue": 1}
        self.requests = []
        self._sessions = 0
        self._held = None
        self.add("n1")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for node in self.nodes.values():
            node.listener.close()
            for connection in node.connections:
                connection.socket.close()
        self.selector.close()

    def add(self, name):
        if name not in self.nodes:
            node = self.nodes[name] = FakeNode(name)
            self.watch(node.listener, lambda: self._accept(node))

    def watch(self, file, on_readable):
        self.selector.register(file, selectors.EVENT_READ, on_readable)

    def run_until(self, condition, what):
        deadline = time.monotonic() + TIMEOUT_S
        while not (value := condition()):
            events = self.selector.select(deadline - time.monotonic())
            assert time.monotonic() < deadline, f"waited for {what}, and have {self.requests}"
            for key, _ in events:
                key.data()
        return value

    def hold_sessions(self):
        self._held = []

    def release_sessions(self):
        held, self._held = self._held, None
        for request in held:
            self._serve(request)

    def wire_route(self):
        owner = self.nodes[self.route["owner"]]
        partition = fixed64(self.route["queue"] * QUEUE_ID_STEP)
        return {
            1: partition,
            2: self.route["term"],
            3: owner.name.encode(),
            4: owner.address.encode(),
        }

    def _accept(self, node):
        accepted, _ = node.listener.accept()
        if node.stopped:
            accepted.close()
            return
        accepted.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection = Connection(node, accepted)
        node.connections.append(connection)
        self.watch(accepted, lambda: self._read(connection))

    def _read(self, connection):
        data = b""
        with suppress(ConnectionError):
            data = connection.socket.recv(1 << 20)
        if not data:
            self.selector.unregister(connection.socket)
            connection.node.shunned += connection.cluster > 1
        elif not connection.dead:
            connection.input += data
            for message in connection.take_frames():
                self._serve(Request(connection, message))

    def _welcome(self, connection):
        node = connection.node
        if node.turns_away:
            return {wire.STATUS: STATUS["DENIED"], wire.ERROR: b"the key is revoked"}
        welcome = wire.encode({1: 1, 2: node.name.encode(), 6: fixed64(connection.cluster)})
        others = [it.address.encode() for it in self.nodes.values() if it is not node]
        return {WELCOME: welcome + b"".join(wire.encode({4: it}) for it in others)}

    def _serve(self, request):
        message = request.message
        if wire.HELLO in message:
            request.answer(self._welcome(request.connection))
            return
        assert request.connection.cluster <= 1, f"another cluster got {request}"
        if wire.PING in message or CLOSE_SESSION in message:
            request.answer({})
        elif wire.LOOKUP in message:
            route = self.wire_route()
            request.answer({QUEUE: {1: b"q", 2: route[1], 3: 1, 4: {1: 1}, 6: route}})
        elif wire.OPEN_SESSION in message and self._held is not None:
            self._held.append(request)
        elif wire.OPEN_SESSION in message:
            self._sessions += 1
            request.answer({SESSION: self._sessions})
        elif wire.AWAIT in message:
            request.answer({wire.COUNT: 1})
        elif DESCRIBE in message:
            request.answer({wire.STATUS: STATUS["MOVED"], ROUTE: self.wire_route()})
        else:
            self.requests.append(request)
