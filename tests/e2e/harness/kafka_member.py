"""A member of a Kafka consumer group that sends exactly what it is told to.

A real client notices that it has lost its partitions, and then keeps quiet. This one can go on
committing, which is how a test sees that the server refuses it.
"""

import socket
import ssl
import struct

from harness import kafka_wire
from harness.kafka_wire import array, blob, string

OFFSET_COMMIT, OFFSET_FETCH, FIND_COORDINATOR, JOIN_GROUP, HEARTBEAT = 8, 9, 10, 11, 12
LEAVE_GROUP, SYNC_GROUP, SASL_HANDSHAKE, SASL_AUTHENTICATE, OFFSET_DELETE = 13, 14, 17, 36, 47


class Refused(Exception):
    def __init__(self, code):
        super().__init__(f"error {code}")
        self.code = code


def pack(*values):
    """Text is a string, bytes are bytes, a list is an array, and a number has 32 bits. A tuple is
    a format of the struct module and its values."""
    packed = b""
    for value in values:
        if isinstance(value, str):
            packed += string(value)
        elif isinstance(value, bytes):
            packed += blob(value)
        elif isinstance(value, list):
            packed += array([pack(*row) for row in value])
        elif isinstance(value, tuple):
            packed += struct.pack(">" + value[0], *value[1:])
        else:
            packed += struct.pack(">i", value)
    return packed


class Reader(kafka_wire.Reader):
    def number(self, code="i"):
        return self.numbers(code)[0]

    def text(self):
        return self.take(max(self.number("h"), 0)).decode()

    def blob(self):
        return self.take(max(self.number(), 0))

    def check(self):
        if code := self.number("h"):
            raise Refused(code)
        return self


class Member:
    """It subscribes to one topic. `key` is ID:SECRET, and needs `ca`, the path of an authority."""

    def __init__(self, group, topic, partitions=1, timeout_ms=30_000, key=None, ca=None):
        self.group = group
        self.topic = topic
        self.partitions = partitions
        self.timeout_ms = timeout_ms
        self.key = key
        self.ca = ca
        self.id = ""
        self.generation = -1
        self.address = self.socket = None

    def connect(self, address):
        self.close()
        self.address = address
        host, port = address.rsplit(":", 1)
        self.socket = socket.create_connection((host, int(port)), 2 * self.timeout_ms / 1000)
        if self.ca:
            context = ssl.create_default_context(cafile=self.ca)
            self.socket = context.wrap_socket(self.socket, server_hostname=host)
        if self.key:
            self.ask(SASL_HANDSHAKE, 1, "PLAIN").check()
            self.ask(SASL_AUTHENTICATE, 0, ("\0" + self.key.replace(":", "\0")).encode()).check()
        return self

    def close(self):
        if self.socket:
            self.socket.close()

    def ask(self, api, version, *fields):
        self.socket.sendall(pack(pack(("hh", api, version), 1, "member", *fields)))
        return Reader(self._receive(Reader(self._receive(4)).number())[4:])

    def _receive(self, size):
        received = b""
        while len(received) < size:
            if not (part := self.socket.recv(size - len(received))):
                raise ConnectionResetError
            received += part
        return received

    def find_coordinator(self):
        answer = self.ask(FIND_COORDINATOR, 0, self.group).check()
        answer.number()
        return f"{answer.text()}:{answer.number()}"

    def connect_to_coordinator(self, bootstrap):
        return self.connect(self.connect(bootstrap).find_coordinator())

    def join(self):
        """Returns its partitions. As the leader it deals them out in turn."""
        subscription = pack(("h", 0), [[self.topic]], b"")
        timeouts = [self.timeout_ms, self.timeout_ms]
        protocols = [["range", subscription]]
        answer = self.ask(JOIN_GROUP, 1, self.group, *timeouts, self.id, "consumer", protocols)
        self.generation, _ = answer.check().number(), answer.text()
        _, self.id = answer.text(), answer.text()
        members = [(answer.text(), answer.blob())[0] for _ in range(answer.number())]
        assignments = []
        for index, member in enumerate(members):
            share = [[partition] for partition in range(index, self.partitions, len(members))]
            assignments.append([member, pack(("h", 0), [[self.topic, share]], b"")])
        answer = self.ask(SYNC_GROUP, 0, self.group, self.generation, self.id, assignments)
        assignment = Reader(answer.check().blob()[2:] or pack(0))
        if not assignment.number():
            return []
        assignment.text()
        return [assignment.number() for _ in range(assignment.number())]

    def leave(self):
        self.ask(LEAVE_GROUP, 0, self.group, self.id).check()
        self.id, self.generation = "", -1

    def heartbeat(self):
        """Returns the error code, as commit() does."""
        return self.ask(HEARTBEAT, 0, self.group, self.generation, self.id).number("h")

    def _partition_of(self, answer):
        assert (answer.number(), answer.text(), answer.number()) == (1, self.topic, 1)
        answer.number()
        return answer

    def commit(self, partition, offset, metadata=""):
        topics = [[self.topic, [[partition, ("q", offset), metadata]]]]
        who = [self.group, self.generation, self.id]
        return self._partition_of(self.ask(OFFSET_COMMIT, 2, *who, ("q", -1), topics)).number("h")

    def committed(self, partition):
        """The offset and its metadata."""
        topics = [[self.topic, [[partition]]]]
        answer = self._partition_of(self.ask(OFFSET_FETCH, 1, self.group, topics))
        position = answer.number("q"), answer.text()
        answer.check()
        return position

    def delete_offsets(self, *partitions):
        """Returns the set of their error codes."""
        topics = [[self.topic, [[each] for each in partitions]]]
        answer = self.ask(OFFSET_DELETE, 0, self.group, topics).check()
        assert (answer.number(), answer.number(), answer.text()) == (0, 1, self.topic)
        return {(answer.number(), answer.number("h"))[1] for _ in range(answer.number())}
