"""Producing and consuming with confluent-kafka. `server` is a node or a cluster with `kafka=True`.

produce(cluster, "t", [b"a", {"value": None, "key": b"k"}], acks=1)    # the offsets
[message.value() for message in consume(cluster, "t", 2)]
"""

import time
from contextlib import closing

from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition
from harness.waiting import TIMEOUT_S


def client_settings(server, **settings):
    """librdkafka's settings, from keywords with underscores for its dots."""
    dotted = {name.replace("_", "."): value for name, value in settings.items()}
    return {"bootstrap.servers": server.kafka} | dotted


def deliver(server, topic, records, **settings):
    """Sends values, or dicts of produce()'s keywords. Returns (error, message) for each."""
    producer = Producer(client_settings(server, **settings))
    producer.list_topics(topic, TIMEOUT_S)
    reports = []
    for record in records:
        fields = record if isinstance(record, dict) else {"value": record}
        producer.produce(topic, **fields, on_delivery=lambda *report: reports.append(report))
    assert producer.flush(TIMEOUT_S) == 0
    return reports


def produce(server, topic, records, **settings):
    """As deliver(), but all must be stored. Returns their offsets."""
    reports = deliver(server, topic, records, **settings)
    assert [error for error, _ in reports if error] == []
    return [message.offset() for _, message in reports]


def reader(server, topic, partitions=(0,), offset=OFFSET_BEGINNING, **settings):
    """A consumer that has been assigned these partitions, and commits nothing. Use it in `with`."""
    usual = {"group_id": "unused", "enable_auto_commit": False, "check_crcs": True}
    consumer = Consumer(client_settings(server, **(usual | settings)))
    consumer.assign([TopicPartition(topic, partition, offset) for partition in partitions])
    return closing(consumer)


def poll(consumer, count):
    """Waits for that many messages, and fails at an error."""
    messages = []
    deadline = time.monotonic() + TIMEOUT_S
    while len(messages) < count:
        assert time.monotonic() < deadline, f"{len(messages)} of {count} messages have come"
        messages += consumer.consume(count - len(messages), 0.05)
        assert [message.error() for message in messages if message.error()] == []
    return messages


def consume(server, topic, count, **options):
    with reader(server, topic, **options) as consumer:
        return poll(consumer, count)
