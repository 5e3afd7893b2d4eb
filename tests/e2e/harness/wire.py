"""The protocol by hand, for clients that behave as no library would.

A message is a dict from field numbers to numbers, bytes or messages: see proto/client.proto.
"""

import socket

from harness.waiting import TIMEOUT_S

ID, PARTITION, SESSION, NUMBER, SETTLED, TERM = 1, 2, 6, 7, 8, 9
HELLO, PING, LOOKUP, LIST_QUEUES = 16, 17, 18, 22
OPEN_SESSION, ENQUEUE, TAKE, AWAIT, PEEK, SETTLE = 40, 42, 43, 44, 45, 46
ACCEPT_LOSS = 56
STATUS, ERROR, COUNT = 2, 3, 27
OK, BUSY, TOO_LARGE, FULL = 0, 2, 6, 10


class Fixed64(bytes):
    pass


def varint(number):
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + varint(number >> 7)


def encode(message):
    parts = []
    for field, value in message.items():
        if isinstance(value, Fixed64):
            parts += [varint(field << 3 | 1), value]
        elif isinstance(value, int):
            parts += [varint(field << 3), varint(value)]
        else:
            data = encode(value) if isinstance(value, dict) else value
            parts += [varint(field << 3 | 2), varint(len(data)), data]
    return b"".join(parts)


def decode(data):
    """One level of a message. Of a repeated field, the last."""
    at, message = 0, {}

    def number():
        nonlocal at
        value = shift = 0
        while True:
            value |= (data[at] & 0x7F) << shift
            at, shift = at + 1, shift + 7
            if data[at - 1] < 0x80:
                return value

    while at < len(data):
        field, kind = divmod(number(), 8)
        if kind == 0:
            message[field] = number()
        else:
            size = 8 if kind == 1 else number()
            message[field] = (Fixed64 if kind == 1 else bytes)(data[at : at + size])
            at += size
    return message


def frame(message):
    data = encode(message) if isinstance(message, dict) else message
    return len(data).to_bytes(4, "big") + data


GREETING = frame({HELLO: {1: 1}})


def connect(address, source=""):
    host, port = address.rsplit(":", 1)
    return socket.create_connection((host, int(port)), TIMEOUT_S, (source, 0) if source else None)


class Wire:
    """A connection that has been welcomed."""

    def __init__(self, address):
        self.socket = connect(address)
        self.socket.sendall(GREETING)
        greeting = self.receive()
        assert greeting.get(STATUS, OK) == OK
        self.welcome = decode(greeting[HELLO])

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()

    def send(self, *requests):
        self.socket.sendall(b"".join(map(frame, requests)))

    def _read(self, size):
        data = b""
        while len(data) < size:
            if not (part := self.socket.recv(size - len(data))):
                raise ConnectionResetError("the node closed the connection")
            data += part
        return data

    def receive(self):
        return decode(self._read(int.from_bytes(self._read(4), "big")))

    def ask(self, request):
        self.send(request)
        return self.receive()

    def aim(self, queue):
        """The fields that address a request to a queue of one partition, which has an owner."""
        route = decode(decode(self.ask({LOOKUP: {1: queue.encode()}})[17])[6])
        return {PARTITION: route[1], TERM: route[2]}

    def open_session(self, queue):
        """The same, with a new session."""
        aim = self.aim(queue)
        return aim | {SESSION: self.ask(aim | {OPEN_SESSION: {}})[21]}
