"""Consumer groups with real clients: joining, rebalancing, and resuming after a commit."""

import asyncio
import re
import subprocess
from contextlib import closing
from itertools import islice

import pytest
from aiokafka import AIOKafkaConsumer
from confluent_kafka import Consumer, KafkaError
from harness.kafka import client_settings, poll, produce
from harness.kafka_groups import Subscriber, lags, poll_until
from harness.waiting import TIMEOUT_S, wait_for

from kafka import KafkaConsumer

# Each of these joins the group "g-TOPIC", reads, and commits as it closes. Only where to begin
# without a commit is not its default.


def read_confluent(cluster, topic, count):
    settings = client_settings(cluster, group_id=f"g-{topic}", auto_offset_reset="earliest")
    with closing(Consumer(settings)) as consumer:
        consumer.subscribe([topic])
        return [message.value() for message in poll(consumer, count)]


def read_kafka_python(cluster, topic, count):
    settings = {"group_id": f"g-{topic}", "auto_offset_reset": "earliest"}
    settings |= {"bootstrap_servers": cluster.kafka, "consumer_timeout_ms": TIMEOUT_S * 1000}
    with closing(KafkaConsumer(topic, **settings)) as consumer:
        return [record.value for record in islice(consumer, count)]


def read_aiokafka(cluster, topic, count):
    async def read():
        settings = {"group_id": f"g-{topic}", "auto_offset_reset": "earliest"}
        async with AIOKafkaConsumer(topic, bootstrap_servers=cluster.kafka, **settings) as consumer:
            return [(await consumer.getone()).value for _ in range(count)]

    return asyncio.run(asyncio.wait_for(read(), TIMEOUT_S))


def read_kcat(cluster, topic, count):
    command = ["kcat", "-b", cluster.kafka, "-G", f"g-{topic}", "-c", str(count)]
    command += ["-X", "auto.offset.reset=earliest", topic]
    return subprocess.check_output(command, timeout=TIMEOUT_S).splitlines()


@pytest.mark.parametrize("read", [read_confluent, read_kafka_python, read_aiokafka, read_kcat])
def test_a_group_resumes_after_its_commit_and_its_lag_shows(brokers, topic, read):
    def metric():
        text = "".join(node.get("/metrics")[1] for node in brokers.nodes)
        return re.findall(rf'^shardq_queue_messages\{{.*"g-{topic}".* (\d+)$', text, re.MULTILINE)

    produce(brokers, topic, [b"a", b"b"])
    assert read(brokers, topic, 2) == [b"a", b"b"]
    produce(brokers, topic, [b"c", b"d", b"e"])
    assert lags(brokers, topic) == {"default": 5, f"g-{topic}": 3}
    wait_for(lambda: metric() == ["3"], metric)
    assert read(brokers, topic, 3) == [b"c", b"d", b"e"]
    assert lags(brokers, topic)[f"g-{topic}"] == 0


@pytest.fixture
def wide_topic(brokers, topic):
    brokers.run("queue", "create", topic, "--partitions", 4)
    return topic


def fill(brokers, topic, value):
    produce(brokers, topic, [{"value": value, "partition": each} for each in range(4)])


@pytest.mark.parametrize(("strategy", "revoked"), [("range", 4), ("cooperative-sticky", 2)])
def test_a_rebalance_hands_partitions_on_at_their_commits(brokers, wide_topic, strategy, revoked):
    fill(brokers, wide_topic, b"old")
    with Subscriber(brokers, wide_topic, partition_assignment_strategy=strategy) as first:
        poll_until([first], lambda: len(first.values) == 4, "the old messages")
        first.commit()
        with Subscriber(brokers, wide_topic, partition_assignment_strategy=strategy) as second:
            both = [first, second]
            poll_until(both, lambda: len(first.held) == len(second.held) == 2, "two halves")
            assert first.held | second.held == {0, 1, 2, 3}
            assert len(first.revoked) == revoked
            fill(brokers, wide_topic, b"new")
            poll_until(both, lambda: len(first.values + second.values) >= 8, "the new messages")
            assert (first.values[4:], second.values) == ([b"new"] * 2, [b"new"] * 2)
            first.commit()
        poll_until([first], lambda: len(first.values) == 8, "what the second did not commit")
        assert first.held == {0, 1, 2, 3}


def test_a_static_member_is_replaced_without_a_rebalance_and_fenced(brokers, wide_topic):
    def member(instance):
        return Subscriber(brokers, wide_topic, group_instance_id=instance)

    with member("a") as other, member("b") as old:
        poll_until([other, old], lambda: len(other.held) == len(old.held) == 2, "two halves")
        held, revoked = set(old.held), list(other.revoked)
        with member("b") as new:
            poll_until([other, old, new], lambda: new.held and old.errors, "the replacement")
            assert new.held == held
            assert "fenced" in old.errors[0].str()
            assert other.revoked == revoked


def test_the_newer_group_protocol_is_refused_at_once(brokers, topic):
    settings = client_settings(brokers, group_id=topic, group_protocol="consumer")
    with closing(Consumer(settings)) as consumer:
        consumer.subscribe([topic])
        error = consumer.poll(TIMEOUT_S).error()
    assert error.code() == KafkaError._FATAL
    assert "version not supported" in error.str()
