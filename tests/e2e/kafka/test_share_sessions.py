"""Share sessions and members, by hand: their epochs, their limits and bad requests."""

from contextlib import ExitStack, closing

import pytest
from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AdminClient
from harness import Cluster, Lab
from harness.kafka import client_settings
from harness.kafka_member import Member, Refused
from harness.kafka_share import ACCEPT, GAP, REJECT, RELEASE, RENEW, ShareMember

INVALID_REQUEST, UNKNOWN_TOPIC_ID, FENCED_MEMBER_EPOCH = 42, 100, 110
INVALID_RECORD_STATE, SESSION_NOT_FOUND, INVALID_SESSION_EPOCH, LIMIT_REACHED = 121, 122, 123, 133


@pytest.fixture(scope="module")
def shared_node(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("share")) as lab:
        yield lab.standalone(kafka=True)


@pytest.fixture
def node(shared_node, topic):
    """It has the topic, with long leases."""
    shared_node.run("queue", "create", topic, "--unordered", "--lease", "1h")
    yield shared_node
    shared_node.lab.check()


@pytest.fixture
def member(node, topic):
    """It has joined a group that has the topic's name."""
    with ShareMember(node, topic) as member:
        yield member.join(topic)


def counts(server, topic):
    shown = server.json("queue", "show", topic, "--group", topic)
    return shown["depth"], shown["leased"]


def test_a_session_takes_only_its_next_epoch(node, topic, member):
    node.run("enqueue", topic, "a")
    assert member.share_fetch(epoch=1).error == SESSION_NOT_FOUND
    assert member.acknowledge(epoch=0).error == INVALID_SESSION_EPOCH
    assert member.share_fetch((1, 1, ACCEPT), epoch=0).error == INVALID_REQUEST
    first = member.share_fetch()
    assert (first.acquired, first.values, first.lease_ms) == ([(1, 1, 1)], [b"a"], 3_600_000)
    assert member.acknowledge((1, 1, ACCEPT), epoch=2).error == INVALID_SESSION_EPOCH
    assert counts(node, topic) == (1, 1)
    assert member.share_fetch(epoch=0, wait_ms=60_000).acquired == [(1, 1, 2)]
    assert member.acknowledge(epoch=-1).error == 0
    assert counts(node, topic) == (1, 0)
    assert member.share_fetch(epoch=2).error == SESSION_NOT_FOUND


def test_each_offset_gets_its_own_acknowledgement_before_the_fetch(node, topic, member):
    node.run("enqueue", topic, *"abcdef")
    assert member.share_fetch(count=5).acquired == [(1, 5, 1)]
    answer = member.share_fetch((1, 5, ACCEPT, RELEASE, REJECT, RENEW, GAP))
    assert (answer.acknowledge_error, answer.values) == (0, [b"b", b"e", b"f"])
    assert answer.acquired == [(2, 2, 2), (5, 5, 2), (6, 6, 1)]
    assert member.acknowledge((2, 2, ACCEPT), (4, 6, ACCEPT)).acknowledge_error == 0
    assert counts(node, topic) == (0, 0)


def test_a_renewal_starts_the_lease_again(node, topic, member):
    node.run("enqueue", topic, "a")
    member.share_fetch()
    node.run("queue", "update", topic, "--lease", "1ms")
    assert member.acknowledge((1, 1, RENEW)).acknowledge_error == 0
    assert member.share_fetch(wait_ms=60_000).acquired == [(1, 1, 2)]


def test_a_tenant_at_its_limit_of_leases_waits_for_an_accept(node, topic, member):
    node.run("queue", "update", topic, "--tenant-leases", "2")
    node.run("enqueue", topic, "--key", "tenant/1", *"abcd")
    assert member.share_fetch().acquired == [(1, 2, 1)]
    assert member.share_fetch(wait_ms=50).acquired == []
    assert member.share_fetch((1, 1, ACCEPT), wait_ms=60_000).acquired == [(3, 3, 1)]


def test_bad_acknowledgements_settle_nothing(node, topic, member):
    node.run("enqueue", topic, "a", "b")
    member.share_fetch()
    for bad in (
        [(2, 1, ACCEPT)],
        [(-1, 2, ACCEPT)],
        [(1, 2, ACCEPT), (2, 2, ACCEPT)],
        [(1, 2, ACCEPT, ACCEPT, ACCEPT)],
        [(1, 2)],
        [(1, 2, ACCEPT, 9)],
    ):
        assert member.acknowledge(*bad).acknowledge_error == INVALID_REQUEST
    assert member.acknowledge((3, 2**63 - 1, ACCEPT)).acknowledge_error == INVALID_RECORD_STATE
    with ShareMember(node, topic, "other") as other:
        assert other.join(topic).share_fetch().acquired == []
        assert other.acknowledge((1, 2, ACCEPT)).acknowledge_error == INVALID_RECORD_STATE
    assert counts(node, topic) == (2, 2)


def test_a_closed_connection_releases_to_a_member_that_waits(node, topic, member):
    node.run("enqueue", topic, "a")
    with ShareMember(node, topic, "other") as other:
        assert other.join(topic).share_fetch().acquired == [(1, 1, 1)]
        member.send_share_fetch(wait_ms=60_000)
    assert member.share_fetched().acquired == [(1, 1, 2)]


def test_a_node_that_stops_releases_what_its_sessions_hold(lab):
    cluster = Cluster(lab, kafka=True).form(3)
    cluster.run("queue", "create", "q", "--lease", "1h")
    cluster.run("group", "create", "q", "q")
    cluster.run("enqueue", "q", "a")
    with ExitStack() as stack:
        members = [stack.enter_context(ShareMember(node, "q")) for node in cluster.nodes]
        # Nodes that have only just met may each take themselves for the coordinator.
        assignment, *_ = filter(None, [each.heartbeat(0, ["q"])[2] for each in members])
        member = members[cluster.nodes.index(cluster.owner("q"))]
        (member.topic_id,) = assignment
        assert member.share_fetch().acquired == [(1, 1, 1)]
        cluster.owner("q").stop()
    assert counts(cluster, "q") == (1, 0)


def test_what_a_connection_holds_is_bounded(node, topic, member):
    node.run("enqueue", topic, stdin=("x" * 100 + "\n") * 9000)
    assert len(member.share_fetch(most=1000).values) == 1
    assert 1 < len(member.share_fetch(most=1000).values) < 10
    while member.share_fetch(count=2**31 - 1).acquired:
        pass
    assert counts(node, topic) == (9000, 8192)
    assert member.share_fetch((1, 100, ACCEPT)).acquired == [(8193, 8292, 1)]
    errors = []
    for name in "abcdefghijklmnop":
        member.identity = member.identity[:-1] + name.encode()
        errors.append(member.share_fetch(epoch=0, count=0).error)
    assert errors == [0] * 15 + [LIMIT_REACHED]


def test_a_topic_that_is_made_again_is_assigned_under_its_new_id(node, topic, member):
    assert member.heartbeat(1) == (0, 1, None)
    assert member.heartbeat(5)[0] == FENCED_MEMBER_EPOCH
    assert member.share_fetch().fetch_error == 0
    node.run("queue", "delete", topic, "--yes")
    assert member.share_fetch().fetch_error == UNKNOWN_TOPIC_ID
    assert member.heartbeat(1) == (0, 2, {})
    node.run("queue", "create", topic, "--partitions", "2")
    assigned = member.heartbeat(2)
    assert member.heartbeat(2) == assigned
    assert list(assigned[2].values()) == [(0, 1)]
    assert member.topic_id not in assigned[2]


def test_a_group_is_described_and_guarded_while_it_has_members(node, topic, member):
    admin = AdminClient(client_settings(node))
    assert member.describe() == (0, "Stable", {"member": {topic: (0,)}})
    with pytest.raises(KafkaException, match="NON_EMPTY_GROUP"):
        admin.delete_consumer_groups([topic])[topic].result()
    assert member.heartbeat(-1) == (0, -1, None)
    assert member.heartbeat(1)[0] == KafkaError.UNKNOWN_MEMBER_ID
    assert member.describe() == (0, "Empty", {})
    admin.delete_consumer_groups([topic])[topic].result()
    assert member.describe()[0] == KafkaError.GROUP_ID_NOT_FOUND


def test_an_id_is_used_by_one_kind_of_group_at_a_time(node, topic, member):
    with closing(Member(topic, topic).connect(node.kafka)) as classic:
        assert classic.commit(0, 1) == KafkaError.GROUP_ID_NOT_FOUND
        with pytest.raises(Refused, match=str(KafkaError.INCONSISTENT_GROUP_PROTOCOL)):
            classic.join()
        member.heartbeat(-1)
        assert classic.join() == [0]
        assert member.heartbeat(0, [topic])[0] == KafkaError.GROUP_ID_NOT_FOUND
