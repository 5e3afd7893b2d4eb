"""The Kafka port itself: its addresses, its metadata, bad input, and a node that stops."""

import gzip
import signal
import struct
from contextlib import ExitStack, suppress
from functools import partial

import pytest
from confluent_kafka.admin import AdminClient
from harness import BINARY, Cluster, Security, shardq
from harness.kafka import client_settings, consume, produce
from harness.kafka_wire import (
    API_VERSIONS,
    FETCH,
    METADATA,
    PRODUCE,
    Connection,
    array,
    batch,
    blob,
    string,
)
from harness.last_release import RELEASED
from harness.waiting import TIMEOUT_S

WEEK_MS = 7 * 24 * 3600 * 1000


def metadata(server, **settings):
    return AdminClient(client_settings(server, **settings)).list_topics(timeout=TIMEOUT_S)


def test_every_node_names_the_same_brokers_and_each_owner_as_leader(brokers, topic):
    brokers.run("queue", "create", topic, "--partitions", "6")
    owners = [brokers.owner(topic, index).kafka for index in range(6)]
    views = [metadata(node) for node in brokers.nodes]
    addresses = [{id: f"{it.host}:{it.port}" for id, it in view.brokers.items()} for view in views]
    assert addresses[0] == addresses[1] == addresses[2]
    assert sorted(addresses[0].values()) == sorted(node.kafka for node in brokers.nodes)
    partitions = views[0].topics[topic].partitions
    assert [addresses[0][partitions[index].leader] for index in range(6)] == owners


def test_a_topic_that_a_producer_makes_keeps_its_messages_for_a_week(brokers, topic):
    produce(brokers, topic, [b"a"])
    settings = brokers.json("queue", "show", topic)["settings"]
    assert (settings["ttl_ms"], settings["retain_ms"]) == (WEEK_MS, WEEK_MS)
    assert brokers.run("dequeue", topic).lines == ["a"]
    assert [each.value() for each in consume(brokers, topic, 1)] == [b"a"]


def test_one_node_with_the_port_serves_the_whole_cluster(lab):
    cluster = Cluster(lab)
    cluster.add(kafka=True)
    cluster.form(2)
    cluster.run("queue", "create", "q", "--partitions", "6")
    assert len({cluster.owner("q", index) for index in range(6)}) > 1
    assert produce(cluster, "q", [{"value": b"x", "partition": n} for n in range(6)]) == [1] * 6
    assert len(consume(cluster, "q", 6, partitions=range(6))) == 6


def test_a_version_that_is_too_new_is_told_the_versions_in_the_oldest_form(brokers):
    with Connection(brokers.nodes[0]) as connection:
        connection.ask(API_VERSIONS, 99, b"\xff" * 10)
        reader = connection.answer()
    error, count = reader.numbers("hi")
    assert error == 35
    assert (API_VERSIONS, 0, 4) in [reader.numbers("hhh") for _ in range(count)]
    assert reader.data == b""


def request(api, version, body):
    return blob(struct.pack(">hhi", api, version, 1) + string("test") + body)


BAD_INPUT = {
    "empty": blob(b""),
    "http": b"GET / HTTP/1.1\r\n\r\n",
    "too large": struct.pack(">i", 18 << 20),
    "unknown API": request(999, 0, b""),
    "unknown version": request(METADATA, 99, b""),
    "cut short": request(METADATA, 1, array([string("abc")])[:-1]),
    "false count": request(METADATA, 1, struct.pack(">i", 1 << 30)),
    "too many topics": request(METADATA, 1, array([string("a")] * 5000)),
}


@pytest.mark.parametrize("name", BAD_INPUT)
def test_bad_input_closes_its_connection_after_the_earlier_answers(brokers, name):
    with Connection(brokers.nodes[0]) as connection:
        connection.ask(API_VERSIONS, 0, b"")
        connection.sendall(BAD_INPUT[name])
        assert connection.answer().numbers("h") == (0,)
        assert connection.is_closed()


def test_producers_take_turns_with_little_memory_and_a_stop_ends_long_polls(lab):
    node = lab.standalone(kafka=True, max_memory="8MiB", kafka_advertise="localhost:1")
    node.run("queue", "create", "q")
    large = batch([b"x" * 500_000])
    with ExitStack() as stack:
        connections = [stack.enter_context(Connection(node)) for _ in range(8)]
        for connection in connections * 4:
            connection.send_records("q", large)
        stored = [connection.produced() for connection in connections * 4]
        assert sorted(stored) == [(0, offset) for offset in range(1, 33)]

        poller, other = connections[:2]
        poller.send_fetch("q", [33], wait_ms=60000)
        other.ask(METADATA, 0, array([]))
        assert string("localhost") + struct.pack(">i", 1) in other.answer().data
        node.signal(signal.SIGTERM)
        assert poller.fetched()[0].error == 0
    assert node.wait() == 0


def test_a_request_of_very_many_empty_records_is_stored_only_in_part(lab):
    node = lab.standalone(kafka=True)
    node.run("queue", "create", "q")
    many = batch([b""] * 440_000, attributes=1, compress=partial(gzip.compress, compresslevel=1))
    with Connection(node) as connection:
        partitions = array([struct.pack(">i", 0) + blob(many)] * 4)
        head = struct.pack(">hhi", -1, -1, 30000)
        connection.ask(PRODUCE, 3, head + array([string("q") + partitions]))
        connection.answer()
    assert node.json("queue", "show", "q")["depth"] == 880_000


def test_fetches_of_very_many_partitions_do_not_wait_while_memory_is_short(lab):
    node = lab.standalone(kafka=True, max_memory="8MiB")
    node.run("queue", "create", "q")
    with Connection(node) as connection:
        partitions = array([struct.pack(">iqi", 0, 1, 1000)] * 8000)
        head = struct.pack(">iiiib", -1, 60000, 1, 1000, 0)
        connection.ask(FETCH, 4, head + array([string("q") + partitions]))
        assert {each.error for each in connection.fetched()} == {0}


def test_no_batch_overtakes_a_corrupt_one(brokers, topic):
    brokers.run("queue", "create", topic)
    first, second = (batch([b"x"], producer=(7, 0, sequence)) for sequence in (0, 1))
    with Connection(brokers.nodes[0]) as connection:
        connection.send_records(topic, first[:-2] + b"y\0")
        with suppress(ConnectionError):
            connection.send_records(topic, second)
            connection.produced()
    with Connection(brokers.nodes[0]) as connection:
        assert [connection.produce(topic, each) for each in (first, second)] == [(0, 1), (0, 2)]


def test_the_port_has_tls_when_the_node_does_and_keys_keep_strangers_out(lab):
    security = Security(lab)
    node = lab.standalone(kafka=True, security=security, auth_file=None)
    tls = {"security_protocol": "ssl", "ssl_ca_location": str(security.authority.cert)}
    assert produce(node, "q", [b"x" * 100_000], **tls) == [1]
    assert consume(node, "q", 1, **tls)[0].value() == b"x" * 100_000

    with Connection(lab.standalone(kafka=True, auth_file=security.auth_file)) as stranger:
        stranger.ask(METADATA, 0, array([]))
        assert stranger.is_closed()


def test_an_address_to_advertise_needs_a_port(tmp_path):
    refused = shardq("serve", "--data", tmp_path, "--kafka-advertise", "here:9092", status=1)
    assert "Add --kafka HOST:PORT" in refused.stderr


@pytest.mark.last_release
def test_a_cluster_of_the_old_format_refuses_until_it_is_finalized(lab):
    cluster = Cluster(lab, replicas=1).form(1, program=RELEASED.program)
    (node,) = cluster.nodes
    cluster.run("enqueue", "q", "old")
    node.stop()
    node.program = BINARY
    node.kafka = node.settings["kafka"] = f"127.0.0.1:{lab.port()}"
    node.start()
    cluster.wait_healthy()
    with Connection(node) as connection:
        assert connection.produce("q", batch([b"new"])) == (43, -1)
        assert connection.fetch("q", [1])[0].error == 43
        assert "shardq upgrade finalize" in node.log
        cluster.run("upgrade", "finalize", "--yes")
        assert connection.produce("q", batch([b"new"])) == (0, 2)
        assert [each.value for each in connection.fetch("q", [1])[0].records] == [b"old", b"new"]
