"""Kafka's protocol by hand, for what no client would send, and to control what is sent when."""

import socket
import struct
import zlib
from dataclasses import dataclass

from aiokafka.record.memory_records import MemoryRecords
from aiokafka.record.util import calc_crc32c
from harness.waiting import TIMEOUT_S

PRODUCE, FETCH, METADATA, API_VERSIONS, INIT_PRODUCER_ID = 0, 1, 3, 18, 22


def string(text):
    return struct.pack(">h", len(text.encode())) + text.encode()


def blob(data):
    return struct.pack(">i", -1) if data is None else struct.pack(">i", len(data)) + data


def array(items):
    return struct.pack(">i", len(items)) + b"".join(items)


def varint(number):
    number = (number << 1) ^ (number >> 63)
    out = bytearray()
    while number >= 0x80:
        out.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*out, number])


def batch(values, producer=(-1, -1, -1), attributes=0, compress=bytes, timestamp=1000):
    """A record batch. `producer` is its id, its epoch and the first sequence."""
    records = []
    for index, value in enumerate(values):
        record = b"\0\0" + varint(index) + varint(-1) + varint(len(value)) + value + b"\0"
        records.append(varint(len(record)) + record)
    fields = attributes, len(values) - 1, timestamp, timestamp, *producer, len(values)
    checked = struct.pack(">hiqqqhii", *fields) + compress(b"".join(records))
    return bytes(8) + blob(struct.pack(">ibI", -1, 2, calc_crc32c(checked)) + checked)


def old_message(magic, value, key=None, attributes=0):
    """A message set of one message, in one of the two older formats."""
    timestamp = struct.pack(">q", 1000) * magic
    checked = bytes([magic, attributes]) + timestamp + blob(key) + blob(value)
    return bytes(8) + blob(struct.pack(">I", zlib.crc32(checked)) + checked)


class Reader:
    def __init__(self, data):
        self.data = data

    def take(self, size):
        taken, self.data = self.data[:size], self.data[size:]
        return taken

    def numbers(self, layout):
        return struct.unpack(">" + layout, self.take(struct.calcsize(">" + layout)))

    def sized(self, layout):
        return self.take(self.numbers(layout)[0])


@dataclass
class Fetched:
    error: int
    high_watermark: int
    records: list

    @property
    def offsets(self):
        return [record.offset for record in self.records]


def records_of(data):
    batches, records = MemoryRecords(data), []
    while batches.has_next():
        each = batches.next_batch()
        assert each.validate_crc()
        records += each
    return records


class Connection(socket.socket):
    def __init__(self, node):
        super().__init__()
        host, _, port = node.kafka.rpartition(":")
        self.settimeout(TIMEOUT_S)
        self.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.connect((host, int(port)))
        self.sent = self.answered = 0

    def ask(self, api, version, body):
        self.sent += 1
        self.sendall(blob(struct.pack(">hhi", api, version, self.sent) + string("test") + body))

    def exactly(self, size):
        data = b""
        while len(data) < size:
            if not (more := self.recv(size - len(data))):
                raise ConnectionError("the node has closed the connection")
            data += more
        return data

    def answer(self):
        reader = Reader(self.exactly(struct.unpack(">i", self.exactly(4))[0]))
        (number,) = reader.numbers("i")
        assert self.answered < number <= self.sent, "answers must come in order"
        self.answered = number
        return reader

    def is_closed(self):
        try:
            return self.recv(1) == b""
        except ConnectionResetError:
            return True

    def send_records(self, topic, records, partition=0, acks=-1, version=3):
        partitions = array([struct.pack(">i", partition) + blob(records)])
        no_transaction = b"\xff\xff" if version >= 3 else b""
        body = struct.pack(">hi", acks, 30000) + array([string(topic) + partitions])
        self.ask(PRODUCE, version, no_transaction + body)

    def produced(self):
        """The error and the first offset."""
        reader = self.answer()
        reader.numbers("i")
        reader.sized("h")
        return reader.numbers("iihq")[2:]

    def produce(self, *arguments, **options):
        self.send_records(*arguments, **options)
        return self.produced()

    def send_fetch(self, topic, offsets, wait_ms=0, least=1, most=1 << 24, most_each=1 << 20):
        """`offsets` has one for each partition from 0 on."""
        partitions = [struct.pack(">iqi", *each, most_each) for each in enumerate(offsets)]
        head = struct.pack(">iiiib", -1, wait_ms, least, most, 0)
        self.ask(FETCH, 4, head + array([string(topic) + array(partitions)]))

    def fetched(self):
        reader = self.answer()
        reader.numbers("ii")
        reader.sized("h")
        partitions = []
        for _ in range(*reader.numbers("i")):
            _, error, high_watermark, _, _ = reader.numbers("ihqqi")
            partitions.append(Fetched(error, high_watermark, records_of(reader.sized("i"))))
        return partitions

    def fetch(self, *arguments, **options):
        self.send_fetch(*arguments, **options)
        return self.fetched()
