"""A record comes back exactly as it was sent, and is a message like any other."""

import gzip
import time

import cramjam
import pytest
from harness.kafka import consume, deliver, produce
from harness.kafka_wire import Connection, batch, blob, old_message

LONG_KEY = "tenant/" + "é" * 300
MANY_HEADERS = [(f"h{n}", None if n % 7 == 0 else b"v" * (n % 3)) for n in range(70)]


def test_records_come_back_exactly(brokers, topic):
    records = [
        {"key": None, "value": None},
        {"key": b"", "value": b""},
        {"key": b"\0\xff", "value": bytes(range(256))},
        {"key": LONG_KEY.encode(), "value": None},
        {"headers": [("a", b"1"), ("a", b""), ("a", None), ("", b"2")]},
        {"headers": MANY_HEADERS},
        {"timestamp": 1},
        {"timestamp": 1 << 60},
        {"value": b"x" * (1 << 20)},
    ]
    usual = {"key": None, "value": b"v", "headers": [], "timestamp": 1_700_000_000_000}
    records = [usual | record for record in records]
    produce(brokers, topic, records, message_max_bytes=2 << 20)
    assert records == [
        {
            "key": each.key(),
            "value": each.value(),
            "headers": each.headers() or [],
            "timestamp": each.timestamp()[1],
        }
        for each in consume(brokers, topic, len(records))
    ]


def test_other_protocols_read_records_and_a_long_key_has_one_native_key(brokers, topic):
    keys = [LONG_KEY + "a", LONG_KEY + "a", LONG_KEY + "b", "short"]
    records = [{"key": key, "value": str(n), "headers": {"h": "v"}} for n, key in enumerate(keys)]
    produce(brokers, topic, records)
    received = brokers.run("receive", topic, "--count", "9").objects
    assert [(each["body"], each["headers"]) for each in received] == [
        (body, {"h": "v"}) for body in "0123"
    ]
    assert received[0]["key"] == received[1]["key"] != received[2]["key"]
    assert received[0]["key"].startswith("tenant/éé")
    assert received[3]["key"] == "short"


def test_native_messages_are_records_with_their_enqueue_time(brokers, topic):
    lines = '{"body": "a", "key": "k", "headers": {"h": "v"}}\n{"body": ""}\n'
    before_ms = time.time() * 1000
    brokers.run("enqueue", topic, "--jsonl", stdin=lines)
    messages = consume(brokers, topic, 2)
    assert [(each.key(), each.value(), each.headers()) for each in messages] == [
        (b"k", b"a", [("h", b"v")]),
        (None, b"", None),
    ]
    assert before_ms - 1 <= messages[0].timestamp()[1] <= time.time() * 1000


def test_a_record_past_the_limit_is_refused(brokers, topic):
    [(error, _)] = deliver(brokers, topic, [b"x" * (1 << 20) + b"x"], message_max_bytes=2 << 20)
    assert error.name() == "MSG_SIZE_TOO_LARGE"


@pytest.fixture
def connection(brokers, topic):
    brokers.run("queue", "create", topic)
    with Connection(brokers.nodes[0]) as connection:
        yield connection


def java_snappy(data):
    blocks = [data[at : at + 32768] for at in range(0, len(data), 32768)]
    framed = [blob(bytes(cramjam.snappy.compress_raw(block))) for block in blocks]
    return b"\x82SNAPPY\0\0\0\0\1\0\0\0\1" + b"".join(framed)


COMPRESSORS = [
    (1, gzip.compress),
    (2, lambda data: bytes(cramjam.snappy.compress_raw(data))),
    (2, java_snappy),
    (3, lambda data: bytes(cramjam.lz4.compress(data, level=1))),
    (4, lambda data: bytes(cramjam.zstd.compress(data))),
]


def test_each_codec_expands_up_to_the_limit_and_no_further(connection, topic):
    value = b"z" * 1_000_000
    for number, (codec, compress) in enumerate(COMPRESSORS):
        bomb = batch([value] * 17, attributes=codec, compress=compress)
        assert connection.produce(topic, bomb) == (10, -1)
        cut = batch([value], attributes=codec, compress=lambda data, f=compress: f(data)[:-9])
        assert connection.produce(topic, cut) == (2, -1)
        fits = batch([value, b"end"], attributes=codec, compress=compress)
        assert connection.produce(topic, fits) == (0, 1 + 2 * number)
        [fetched] = connection.fetch(topic, [1 + 2 * number])
        assert [record.value for record in fetched.records] == [value, b"end"]


def test_old_message_sets_are_converted(connection, topic):
    inner = old_message(1, b"c") + old_message(1, None, key=b"")
    assert connection.produce(topic, old_message(0, b"a") + old_message(0, b"b"), version=0) == (
        0,
        1,
    )
    wrapped = old_message(1, gzip.compress(inner), attributes=1)
    assert connection.produce(topic, wrapped, version=2) == (0, 3)
    [fetched] = connection.fetch(topic, [1])
    assert [(each.key, each.value) for each in fetched.records] == [
        (None, b"a"),
        (None, b"b"),
        (None, b"c"),
        (b"", None),
    ]
    assert fetched.records[2].timestamp == 1000


def test_a_bad_batch_gets_kafka_s_error_and_stores_nothing(connection, topic):
    good = batch([b"a", b"b"])
    refused = [
        (good[:-1], 87),
        (good + good, 87),
        (None, 87),
        (batch([]), 87),
        (batch([b"a", b"b"], compress=lambda records: records[:-1]), 87),
        (batch([b"a"], attributes=7), 76),
        (batch([b"a"], producer=(1, 0, 0), attributes=16), 53),
    ]
    for records, error in refused:
        assert connection.produce(topic, records) == (error, -1)
    assert connection.produce(topic, good, acks=2) == (21, -1)
    assert connection.produce(topic, good, partition=1) == (3, -1)
    assert connection.produce(topic + "-missing", good) == (3, -1)
    assert connection.produce("t" * 81, good) == (17, -1)
    assert connection.produce(topic, good) == (0, 1)
    assert connection.produce(topic, good[:-1] + b"x") == (2, -1)
    assert connection.is_closed()
