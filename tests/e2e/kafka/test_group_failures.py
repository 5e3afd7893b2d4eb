"""A consumer group whose coordinator dies, or is replaced without knowing it."""

from contextlib import closing, suppress

import pytest
from confluent_kafka import KafkaError
from harness import Cluster, wait_for
from harness.kafka_groups import Subscriber, lags, poll_until
from harness.kafka_member import Member, Refused


@pytest.fixture
def cluster(lab):
    cluster = Cluster(lab, kafka=True).form(3)
    cluster.run("enqueue", "t", "a", "b", "c")
    return cluster


def coordinator(cluster, asked):
    with closing(Member("t", "t").connect(asked.kafka)) as member:
        address = member.find_coordinator()
    return next(node for node in cluster.nodes if node.kafka == address)


def test_a_group_goes_on_from_its_commit_when_its_coordinator_dies(cluster):
    with Subscriber(cluster, "t") as member:
        poll_until([member], lambda: len(member.values) == 3, "the first messages")
        member.commit()
        coordinator(cluster, cluster.nodes[0]).kill()
        poll_until([member], lambda: member.revoked and member.held, "a new generation")
        cluster.run("enqueue", "t", "d")
        poll_until([member], lambda: len(member.values) > 3, "the next message")
        member.commit()
        assert member.values == [b"a", b"b", b"c", b"d"]
    assert lags(cluster, "t")["t"] == 0


@pytest.mark.parametrize("target", ["t", "unassigned"])
def test_a_deposed_coordinators_member_moves_no_offset(cluster, target):
    """The first coordinator wakes with its member intact, and takes itself for the coordinator
    still. The new member has committed nothing, so only its claim stands in the way."""
    cluster.run("enqueue", "unassigned", "a")
    first = coordinator(cluster, cluster.nodes[0])
    other = cluster.others(first)[0]
    with closing(Member("t", "t").connect(first.kafka)) as old, closing(Member("t", "t")) as new:
        assert old.join() == [0]
        assert old.commit(0, 2, "in time") == 0
        first.freeze()

        def joined_elsewhere():
            if (second := coordinator(cluster, other)) is not first:
                with suppress(Refused):
                    return new.connect(second.kafka).join() == [0]
            return False

        wait_for(joined_elsewhere, "another coordinator")
        first.thaw()
        assert old.heartbeat() == 0
        old.topic = target
        assert old.commit(0, 4, "too late") == old.heartbeat() == KafkaError.UNKNOWN_MEMBER_ID
        assert old.committed(0) == ((2, "in time") if target == "t" else (-1, ""))
