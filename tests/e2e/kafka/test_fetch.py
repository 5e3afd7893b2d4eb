"""Fetches from any offset, their waits and their limits, and look-ups of offsets."""

import select

import pytest
from confluent_kafka import TopicPartition
from harness import wait_for
from harness.kafka import consume, produce, reader
from harness.kafka_wire import Connection, batch
from harness.waiting import TIMEOUT_S

LONG_MS = 60000  # beyond the time for which a test waits


@pytest.fixture
def connection(brokers):
    with Connection(brokers.nodes[0]) as connection:
        yield connection


def test_a_fetch_begins_in_the_middle_of_a_batch(brokers, topic):
    produce(brokers, topic, [b"%d" % number for number in range(1, 101)])
    messages = consume(brokers, topic, 59, offset=42)
    assert [(each.offset(), int(each.value())) for each in messages] == [
        (number, number) for number in range(42, 101)
    ]


def test_a_long_poll_ends_with_a_message_in_any_partition(brokers, topic, connection):
    brokers.run("queue", "create", topic, "--partitions", "20")
    offsets = [1] * 20
    assert [each.high_watermark for each in connection.fetch(topic, offsets, wait_ms=20)] == offsets
    for partition in (19, 0, 19, 7):
        connection.send_fetch(topic, offsets, wait_ms=LONG_MS)
        with Connection(brokers.nodes[1]) as producer:
            assert producer.produce(topic, batch([b"x"]), partition) == (0, offsets[partition])
        found = {n: each.offsets for n, each in enumerate(connection.fetched()) if each.records}
        assert found == {partition: [offsets[partition]]}
        offsets[partition] += 1


def test_a_fetch_waits_for_its_minimum(brokers, topic, connection):
    brokers.run("enqueue", topic, "a")
    assert connection.fetch(topic, [1], wait_ms=20, least=1000)[0].offsets == [1]
    connection.send_fetch(topic, [1], wait_ms=LONG_MS, least=1000)
    brokers.run("enqueue", topic, "b")
    assert select.select([connection], [], [], 0)[0] == []
    brokers.run("enqueue", topic, "c" * 1000)
    assert connection.fetched()[0].offsets == [1, 2, 3]


def test_a_fetch_keeps_to_its_limits_but_for_its_first_record(brokers, topic, connection):
    brokers.run("queue", "create", topic, "--partitions", "2")
    for partition in range(2):
        connection.produce(topic, batch([b"x" * 1000] * 5), partition)

    def offsets(**limits):
        return [each.offsets for each in connection.fetch(topic, [1, 1], **limits)]

    assert offsets(most_each=2500) == [[1, 2], [1, 2]]
    assert offsets(most=3500) == [[1, 2, 3], []]
    assert offsets(most_each=10) == [[1], []]
    assert offsets(most=10) == [[1], []]


def test_a_reader_that_is_behind_gets_what_it_asks_for_whatever_was_read_ahead(
    brokers, topic, connection
):
    brokers.run("queue", "create", topic, "--partitions", "2")
    for partition in range(2):
        for _ in range(4):
            connection.produce(topic, batch([b"%d" % partition * 1000] * 250), partition)
    offsets = [1, 1]
    for turn in range(8):
        if turn == 3:
            offsets[1] = 7
        fetched = connection.fetch(topic, offsets, most_each=70_000 if turn == 5 else 100_000)
        for partition, each in enumerate(fetched):
            assert 60 < len(each.offsets) < (70 if turn == 5 else 100)
            assert each.offsets == [offsets[partition] + n for n in range(len(each.offsets))]
            assert {record.value for record in each.records} == {b"%d" % partition * 1000}
            offsets[partition] = each.offsets[-1] + 1


def test_offsets_outside_the_log_are_out_of_range(brokers, topic, connection):
    brokers.run("enqueue", topic, "a", "b")

    def at(offset):
        [fetched] = connection.fetch(topic, [offset], wait_ms=0)
        return fetched.error, fetched.offsets

    assert [at(offset) for offset in (-1, 0, 2, 3, 4)] == [
        (1, []),
        (0, [1, 2]),
        (0, [2]),
        (0, []),
        (1, []),
    ]
    brokers.run("dequeue", topic, "--all")
    wait_for(lambda: at(1) == (1, []), "the consumed messages to be trimmed")
    assert connection.fetch(topic + "-missing", [1], wait_ms=LONG_MS)[0].error == 3


def test_offsets_are_looked_up_by_the_producer_s_time(brokers, topic):
    times = [1000, 3000, 2000, 3000, 5000]
    produce(brokers, topic, [{"value": b"x", "timestamp": time} for time in times])
    with reader(brokers, topic, fetch_wait_max_ms=1) as consumer:
        assert consumer.get_watermark_offsets(TopicPartition(topic, 0), TIMEOUT_S) == (1, 6)
        found = [
            consumer.offsets_for_times([TopicPartition(topic, 0, time)], TIMEOUT_S)[0].offset
            for time in (0, 1000, 1001, 2000, 3001, 5001)
        ]
    assert found == [1, 1, 2, 2, 5, -1]
