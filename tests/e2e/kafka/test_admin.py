"""Topics, their configs and the cluster, through the admin clients of three libraries."""

import asyncio
import uuid
from contextlib import closing

import aiokafka.admin
import kafka.admin
import kafka.errors
import pytest
from aiokafka.admin.config_resource import ConfigResource as AioResource
from aiokafka.admin.config_resource import ConfigResourceType as AioType
from confluent_kafka import KafkaException
from confluent_kafka.admin import (
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    NewPartitions,
    NewTopic,
)
from harness import ROOT
from harness.kafka import client_settings, consume, produce

DAY_MS = 24 * 3600 * 1000


@pytest.fixture(scope="module")
def admin(kafka_cluster):
    return AdminClient(client_settings(kafka_cluster))


def result(futures):
    (future,) = futures.values()
    return future.result()


def refusal(futures):
    """The error's name and its message."""
    with pytest.raises(KafkaException) as raised:
        result(futures)
    error = raised.value.args[0]
    return f"{error.name()}: {error.str()}"


def describe(admin, name, kind="topic"):
    return result(admin.describe_configs([ConfigResource(kind, name)]))


def amend(admin, name, changes, kind="topic", **options):
    """None deletes a config."""
    entries = [
        ConfigEntry(
            config,
            value,
            incremental_operation=AlterConfigOpType["DELETE" if value is None else "SET"],
        )
        for config, value in changes.items()
    ]
    resource = ConfigResource(kind, name, incremental_configs=entries)
    return admin.incremental_alter_configs([resource], **options)


def settings(server, topic, *names):
    shown = server.json("queue", "show", topic)["settings"]
    return tuple(shown[name] for name in names)


def exists(server, topic):
    return topic in [queue["name"] for queue in server.run("queue", "list", "--json").objects]


def test_a_topic_is_created_with_its_configs_used_and_deleted(brokers, admin, topic):
    config = {"shardq.unordered": "true", "shardq.lease.ms": "5000", "cleanup.policy": "delete"}
    new = NewTopic(topic, 3, 3, config=config | {"min.insync.replicas": "2"})
    result(admin.create_topics([new], validate_only=True))
    assert not exists(brokers, topic)
    result(admin.create_topics([new]))
    names = "partitions", "unordered", "lease_ms", "ttl_ms", "retain_ms"
    assert settings(brokers, topic, *names) == (3, True, 5000, 7 * DAY_MS, 7 * DAY_MS)
    assert refusal(admin.create_topics([new])).startswith("TOPIC_ALREADY_EXISTS")
    changed = {name for name, entry in describe(admin, topic).items() if not entry.is_default}
    assert changed == {"shardq.unordered", "shardq.lease.ms"}
    produce(brokers, topic, [{"value": b"a", "partition": 2}])
    assert consume(brokers, topic, 1, partitions=[2])[0].value() == b"a"
    assert refusal(admin.create_partitions([NewPartitions(topic, 6)])).startswith(
        "INVALID_PARTITIONS"
    )
    result(admin.delete_topics([topic]))
    assert not exists(brokers, topic)
    assert refusal(admin.delete_topics([topic])).startswith("UNKNOWN_TOPIC_OR_PART")
    resource = ConfigResource("topic", topic)
    assert refusal(admin.describe_configs([resource])).startswith("UNKNOWN_TOPIC_OR_PART")


def test_a_topic_that_shardq_cannot_make_is_refused_with_the_reason(brokers, admin, topic):
    for new, expected in [
        (NewTopic("a b"), "TOPIC_EXCEPTION"),
        (NewTopic(topic, 65), "INVALID_PARTITIONS: a queue has 1 to 64"),
        (NewTopic(topic, 1, 1), "INVALID_REPLICATION_FACTOR: every topic has the cluster's"),
        (NewTopic(topic, 1, replica_assignment=[[1]]), "INVALID_REPLICA_ASSIGNMENT"),
    ]:
        assert refusal(admin.create_topics([new])).startswith(expected)
    for config, reason in [
        ({"cleanup.policy": "compact"}, "no compaction"),
        ({"segment.bytes": "1000"}, "segment.bytes would have no effect"),
        ({"retention.bytes": "1000"}, "can only be -1"),
        ({"retention.ms": "-2"}, "or -1 for ever"),
        ({"retention.ms": "9" * 30}, "or -1 for ever"),
        ({"retention.ms": "1000", "shardq.retain.ms": "10"}, "contradicts"),
        ({"shardq.partitions": "2"}, "no effect"),
        ({"shardq.lease.ms": "0"}, "from 1 ms to 12 hours"),
        ({"shardq.lease.ms": "5s"}, "whole number"),
        ({"shardq.rate": str(2**32)}, "whole number"),
        ({"shardq.fair": "yes"}, "true or false"),
        ({"shardq.dead.letter": topic}, "its own dead-letter queue"),
    ]:
        for validate_only in True, False:
            new = NewTopic(topic, config=config)
            text = refusal(admin.create_topics([new], validate_only=validate_only))
            assert text.startswith("INVALID_CONFIG") and reason in text
    assert not exists(brokers, topic)


def test_an_incremental_change_touches_only_what_it_names(brokers, admin, topic):
    brokers.run("queue", "create", topic, "--max-deliveries", "4")
    assert describe(admin, topic)["retention.ms"].value == "0"
    names = "ttl_ms", "retain_ms", "max_deliveries"
    for changes, expected, retention in [
        ({"retention.ms": "60000"}, (60000, 60000, 4), "60000"),
        ({"retention.ms": "-1"}, (0, 3650 * DAY_MS, 4), "-1"),
        ({"shardq.retain.ms": "5000", "shardq.max.deliveries": None}, (0, 5000, 0), "5000"),
        ({"retention.ms": None}, (7 * DAY_MS, 7 * DAY_MS, 0), str(7 * DAY_MS)),
    ]:
        result(amend(admin, topic, changes))
        assert settings(brokers, topic, *names) == expected
        assert describe(admin, topic)["retention.ms"].value == retention
    result(amend(admin, topic, {"shardq.max.deliveries": "9"}, validate_only=True))
    mixed = {"shardq.max.deliveries": "9", "shardq.unordered": "true"}
    assert "fixed when a queue is created" in refusal(amend(admin, topic, mixed))
    assert settings(brokers, topic, "max_deliveries") == (0,)


def test_brokers_and_groups_have_only_constants(brokers, admin):
    cluster = admin.describe_cluster().result()
    assert {f"{it.host}:{it.port}" for it in cluster.nodes} == {it.kafka for it in brokers.nodes}
    broker = str(cluster.controller.id)
    assert describe(admin, broker, "broker")["default.replication.factor"].value == "3"
    assert "shardq serve" in refusal(amend(admin, broker, {"num.io.threads": "4"}, "broker"))
    result(amend(admin, "g", {"share.auto.offset.reset": "earliest"}, "group"))
    latest = {"share.auto.offset.reset": "latest"}
    assert "can only be earliest" in refusal(amend(admin, "g", latest, "group"))


def test_the_manual_names_every_config(brokers, admin, topic):
    brokers.run("queue", "create", topic)
    manual = (ROOT / "docs" / "kafka.md").read_text()
    names = [*describe(admin, topic), *describe(admin, "g", "group")]
    assert len(names) > 20
    assert [name for name in names if f"`{name}" not in manual] == []


def test_kafka_python_administers_topics(brokers, topic):
    with closing(kafka.admin.KafkaAdminClient(bootstrap_servers=brokers.kafka.split(","))) as admin:
        assert len(admin.describe_cluster()["brokers"]) == 3
        configs = {"retention.ms": "60000", "shardq.max.deliveries": "2"}
        (made,) = admin.create_topics({topic: {"num_partitions": 2, "configs": configs}})["topics"]
        assert (made["num_partitions"], made["replication_factor"]) == (2, 3)
        for incremental, retention in (True, 70000), (False, 80000):
            resource = kafka.admin.ConfigResource("topic", topic, {"retention.ms": str(retention)})
            assert admin.alter_configs([resource], incremental=incremental) == {
                "topic": {topic: "OK"}
            }
            assert settings(brokers, topic, "ttl_ms", "max_deliveries") == (retention, 2)
        topic_id = uuid.UUID(str(made["topic_id"]))
        admin.delete_topics([topic_id])
        assert not exists(brokers, topic)
        admin.create_topics([topic])
        with pytest.raises(kafka.errors.UnknownTopicIdError):
            admin.delete_topics([topic_id])
        assert exists(brokers, topic)


def test_aiokafka_administers_topics_and_its_alteration_replaces_all_configs(brokers, topic):
    async def administer():
        admin = aiokafka.admin.AIOKafkaAdminClient(bootstrap_servers=brokers.kafka)
        await admin.start()
        try:
            configs = {"shardq.unordered": "true", "shardq.max.deliveries": "2"}
            made = await admin.create_topics(
                [aiokafka.admin.NewTopic(topic, 2, 3, topic_configs=configs)]
            )
            assert [error[1] for error in made.topic_errors] == [0]
            await admin.alter_configs([AioResource(AioType.TOPIC, topic, {"shardq.rate": "9"})])
            names = "partitions", "unordered", "max_deliveries", "rate"
            assert settings(brokers, topic, *names) == (2, True, 0, 9)
            wanted = AioResource(AioType.TOPIC, topic, {"shardq.rate": None})
            (described,) = await admin.describe_configs([wanted])
            assert [entry[:2] for entry in described.resources[0][4]] == [("shardq.rate", "9")]
            assert (await admin.delete_topics([topic])).topic_error_codes == [(topic, 0)]
        finally:
            await admin.close()

    asyncio.run(administer())
    assert not exists(brokers, topic)
