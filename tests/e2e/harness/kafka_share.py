"""Members of share groups: confluent-kafka's, and one that sends exactly what it is told to.

with share_consumer(cluster, "t") as consumer:
    acknowledge(consumer, acquire(consumer, 2), AcknowledgeType.REJECT)
"""

import struct
from dataclasses import dataclass, field

from confluent_kafka import AcknowledgeType, ShareConsumer
from harness.kafka import client_settings
from harness.kafka_wire import Connection, records_of
from harness.waiting import wait_for

HEARTBEAT, DESCRIBE, FETCH, ACKNOWLEDGE = 76, 77, 78, 79
GAP, ACCEPT, RELEASE, REJECT, RENEW = range(5)
NO_TAGS = NULL = b"\0"


def share_consumer(server, topic, **settings):
    """A subscribed consumer that acknowledges explicitly. Use it in `with`."""
    usual = {"group_id": "workers", "share_acknowledgement_mode": "explicit"}
    consumer = ShareConsumer(
        client_settings(server, **(usual | {"fetch_wait_max_ms": 50} | settings))
    )
    consumer.subscribe([topic])
    return consumer


def acquire(consumer, count=None):
    """The next batch, which must have `count` messages if that is given."""
    messages = list(wait_for(lambda: consumer.poll(0.1), "a batch"))
    assert [message.error() for message in messages if message.error()] == []
    assert count in (None, len(messages))
    return messages


def acknowledge(consumer, messages, kind=AcknowledgeType.ACCEPT):
    """Commits, and returns the codes of the errors."""
    for message in messages:
        consumer.acknowledge(message, kind)
    return [error.args[0].code() for error in consumer.commit_sync().values() if error]


def _length(count):
    count += 1
    return bytes([count] if count < 0x80 else [count & 0x7F | 0x80, count >> 7])


def _string(text):
    return _length(len(text)) + text.encode()


def _array(items):
    return _length(len(items)) + b"".join(items)


def _read_length(reader):
    number = shift = 0
    while True:
        (byte,) = reader.numbers("B")
        number |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            return max(number - 1, 0)


def _read_bytes(reader):
    return reader.take(_read_length(reader))


def _read_structs(reader):
    """Yields once for each struct of an array, and passes over its tags afterwards."""
    for _ in range(_read_length(reader)):
        yield
        assert reader.take(1) == NO_TAGS


def _read_partitions(reader):
    return reader.numbers("i" * _read_length(reader))


@dataclass
class Answer:
    error: int
    lease_ms: int = 0
    fetch_error: int = 0
    acknowledge_error: int = 0
    acquired: list = field(default_factory=list)  # of (first, last, deliveries)
    values: list = field(default_factory=list)


class ShareMember(Connection):
    """It reads partition 0 of one topic. An acknowledgement is (first, last, type, ...)."""

    def __init__(self, node, group="workers", name="member", topic_id=None):
        super().__init__(node)
        self.group = _string(group)
        self.identity = self.group + _string(name)
        self.topic_id = topic_id
        self.epoch = 0

    def _call(self, api, version, body):
        self.ask(api, version, NO_TAGS + body + NO_TAGS)
        return self._answer()

    def _answer(self):
        reader = self.answer()
        reader.numbers("Bi")
        return reader

    def heartbeat(self, epoch=0, topics=None):
        """The error, the member's epoch, and any assignment as partitions by topic id."""
        names = NULL if topics is None else _array([_string(topic) for topic in topics])
        reader = self._call(HEARTBEAT, 1, self.identity + struct.pack(">i", epoch) + NULL + names)
        (error,) = reader.numbers("h")
        _read_bytes(reader)
        _read_bytes(reader)
        epoch, _, present = reader.numbers("iib")
        if present < 0:
            return error, epoch, None
        return (
            error,
            epoch,
            {reader.take(16): _read_partitions(reader) for _ in _read_structs(reader)},
        )

    def join(self, topic):
        error, _, assignment = self.heartbeat(0, [topic])
        assert error == 0
        (self.topic_id,) = assignment
        return self

    def describe(self):
        """The error, the group's state, and each member's partitions by topic."""
        reader = self._call(DESCRIBE, 1, _array([self.group]) + b"\0")
        assert _read_length(reader) == 1
        (error,) = reader.numbers("h")
        state = [_read_bytes(reader) for _ in range(3)][2].decode()
        reader.numbers("ii")
        _read_bytes(reader)
        members = {}
        for _ in _read_structs(reader):
            assigned = members[_read_bytes(reader).decode()] = {}
            _read_bytes(reader)
            reader.numbers("i")
            _read_bytes(reader)
            _read_bytes(reader)
            for _ in range(_read_length(reader)):
                _read_bytes(reader)
            for _ in _read_structs(reader):
                reader.take(16)
                topic = _read_bytes(reader).decode()
                assigned[topic] = _read_partitions(reader)
            assert reader.take(1) == NO_TAGS
        return error, state, members

    def _head(self, epoch):
        if epoch is None:
            epoch, self.epoch = self.epoch, self.epoch + 1
        return self.identity + struct.pack(">i", epoch)

    def _topics(self, acknowledgements):
        batches = [
            struct.pack(">qq", first, last) + _array([bytes([kind]) for kind in kinds]) + NO_TAGS
            for first, last, *kinds in acknowledgements
        ]
        return _array([self.topic_id + _array([bytes(4) + _array(batches) + NO_TAGS]) + NO_TAGS])

    def send_share_fetch(self, *acknowledgements, epoch=None, count=500, wait_ms=0, most=1 << 24):
        limits = struct.pack(">iiiii", wait_ms, 1, most, count, count) + b"\0\0"
        body = self._head(epoch) + limits + self._topics(acknowledgements) + _array([])
        self.ask(FETCH, 2, NO_TAGS + body + NO_TAGS)

    def share_fetched(self):
        return self._read_answer(self._answer(), fetches=True)

    def share_fetch(self, *acknowledgements, **options):
        self.send_share_fetch(*acknowledgements, **options)
        return self.share_fetched()

    def acknowledge(self, *acknowledgements, epoch=None):
        renews = bytes([any(RENEW in each[2:] for each in acknowledgements)])
        body = self._head(epoch) + renews + self._topics(acknowledgements)
        return self._read_answer(self._call(ACKNOWLEDGE, 2, body), fetches=False)

    @staticmethod
    def _read_answer(reader, fetches):
        answer = Answer(*reader.numbers("h"))
        _read_bytes(reader)
        (answer.lease_ms,) = reader.numbers("i")
        for _ in _read_structs(reader):
            reader.take(16)
            for _ in _read_structs(reader):
                reader.numbers("i")
                if fetches:
                    (answer.fetch_error,) = reader.numbers("h")
                    _read_bytes(reader)
                (answer.acknowledge_error,) = reader.numbers("h")
                _read_bytes(reader)
                reader.numbers("iiB")
                if fetches:
                    answer.values = [record.value for record in records_of(_read_bytes(reader))]
                    answer.acquired = [reader.numbers("qqh") for _ in _read_structs(reader)]
        assert reader.data == _array([]) + NO_TAGS
        return answer
