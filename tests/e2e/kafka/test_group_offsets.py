"""Commits from outside a group, and listing, describing and deleting groups and their offsets."""

from contextlib import closing

import pytest
from confluent_kafka import (
    OFFSET_INVALID,
    ConsumerGroupState,
    ConsumerGroupTopicPartitions,
    KafkaError,
    KafkaException,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient
from harness.kafka import client_settings, produce, reader
from harness.kafka_groups import Subscriber, committed, lags, poll_until
from harness.kafka_member import Member, Refused


@pytest.fixture
def admin(brokers):
    return AdminClient(client_settings(brokers))


def only(futures):
    (future,) = futures.values()
    return future.result()


def refusal(call):
    with pytest.raises(KafkaException) as caught:
        call()
    return caught.value.args[0].code()


def commit(consumer, *position, **metadata):
    consumer.commit(offsets=[TopicPartition(*position, **metadata)], asynchronous=False)


def test_a_commit_without_membership_moves_the_pointer_both_ways(brokers, topic):
    produce(brokers, topic, [b"a", b"b", b"c"])
    with reader(brokers, topic, group_id=topic) as consumer:
        assert committed(consumer, topic) == [(OFFSET_INVALID, None)]
        assert topic not in lags(brokers, topic)
        commit(consumer, topic, 0, 4, metadata="done ✓")
        assert committed(consumer, topic) == [(4, "done ✓")]
        assert lags(brokers, topic)[topic] == 0
        commit(consumer, topic, 0, 2)
        assert committed(consumer, topic) == [(2, None)]
        assert brokers.run("dequeue", topic, "--group", topic).lines == ["b"]
        assert committed(consumer, topic)[0][0] == 3


def test_a_consumer_that_would_begin_at_the_end_gets_a_native_groups_backlog(brokers, topic):
    brokers.run("enqueue", topic, "a", "b", "c")
    brokers.run("group", "create", topic, topic)
    brokers.run("dequeue", topic, "--group", topic)
    with Subscriber(brokers, topic, auto_offset_reset="latest") as subscriber:
        poll_until([subscriber], lambda: subscriber.values == [b"b", b"c"], "the backlog")


def test_a_bad_commit_is_refused_and_makes_no_group(brokers, topic):
    produce(brokers, topic, [b"a"])
    with closing(Member(topic, topic).connect_to_coordinator(brokers.nodes[0].kafka)) as member:
        assert member.commit(0, 2, "x" * 4097) == KafkaError.OFFSET_METADATA_TOO_LARGE
        assert member.commit(0, -5) == KafkaError.OFFSET_OUT_OF_RANGE
        for partition in (-1, 1, 64):
            assert member.commit(partition, 2) == KafkaError.UNKNOWN_TOPIC_OR_PART
        member.topic = f"{topic}-missing"
        assert member.commit(0, 2) == KafkaError.UNKNOWN_TOPIC_OR_PART
        assert member.committed(0) == (-1, "")
        member.connect(next(it.kafka for it in brokers.nodes if it.kafka != member.address))
        assert member.commit(0, 2) == KafkaError.NOT_COORDINATOR
    assert list(lags(brokers, topic)) == ["default"]


def test_a_group_is_listed_described_and_deleted_under_any_id(brokers, topic, admin):
    group = f"shop/{topic}: é"

    def listed():
        found = admin.list_consumer_groups().result()
        assert not found.errors
        return [each.state for each in found.valid if each.group_id == group]

    def described():
        return only(admin.describe_consumer_groups([group]))

    def rewind():
        offsets = ConsumerGroupTopicPartitions(group, [TopicPartition(topic, 0, 1)])
        return only(admin.alter_consumer_group_offsets([offsets])).topic_partitions[0].error

    def offsets():
        found = only(admin.list_consumer_group_offsets([ConsumerGroupTopicPartitions(group)]))
        return [(each.topic, each.offset) for each in found.topic_partitions]

    def delete():
        only(admin.delete_consumer_groups([group]))

    produce(brokers, topic, [b"a"])
    with Subscriber(brokers, topic, group_id=group, client_id="till") as member:
        poll_until([member], lambda: member.values, "the message")
        member.commit()
        assert listed() == [ConsumerGroupState.STABLE]
        (shown,) = described().members
        assert (shown.client_id, shown.host) == ("till", "127.0.0.1")
        assert shown.assignment.topic_partitions == [TopicPartition(topic, 0)]
        assert refusal(delete) == KafkaError.NON_EMPTY_GROUP
        assert rewind().code() == KafkaError.UNKNOWN_MEMBER_ID
        assert offsets() == [(topic, 2)]
    assert listed() == [described().state] == [ConsumerGroupState.EMPTY]
    assert rewind() is None
    assert offsets() == [(topic, 1)]
    delete()
    assert list(lags(brokers, topic)) == ["default"]
    assert (listed(), offsets(), described().state) == ([], [], ConsumerGroupState.DEAD)
    assert refusal(delete) == KafkaError.GROUP_ID_NOT_FOUND


def test_a_topics_offsets_are_deleted_together_once_nobody_reads_it(brokers, topic):
    brokers.run("queue", "create", topic, "--partitions", 2)
    with closing(Member(topic, topic, 2).connect_to_coordinator(brokers.nodes[0].kafka)) as member:
        assert member.join() == [0, 1]
        assert member.commit(1, 1) == 0
        assert member.delete_offsets(0, 1) == {KafkaError.GROUP_SUBSCRIBED_TO_TOPIC}
        member.leave()
        assert member.delete_offsets(1) == {KafkaError.POLICY_VIOLATION}
        assert member.committed(1) == (1, "")
        assert member.delete_offsets(0, 1) == {0}
        assert member.committed(1) == (-1, "")


def test_a_member_may_commit_on_a_topic_that_it_was_not_assigned(brokers, topic):
    for name in (topic, f"{topic}-other"):
        brokers.run("enqueue", name, "a")
    with closing(Member(topic, topic).connect_to_coordinator(brokers.nodes[0].kafka)) as member:
        member.join()
        member.topic = f"{topic}-other"
        assert member.commit(0, 2) == 0
    assert lags(brokers, member.topic)[topic] == 0


def test_members_must_join_again_when_their_native_group_is_deleted(brokers, topic):
    brokers.run("enqueue", topic, "a")
    with closing(Member(topic, topic).connect_to_coordinator(brokers.nodes[0].kafka)) as member:
        member.join()
        brokers.run("group", "delete", topic, topic, "--yes")
        assert member.commit(0, 2) == member.heartbeat() == KafkaError.UNKNOWN_MEMBER_ID
        with pytest.raises(Refused, match=f"error {KafkaError.UNKNOWN_MEMBER_ID}"):
            member.join()
        member.id = ""
        member.join()
        assert member.commit(0, 2) == 0
