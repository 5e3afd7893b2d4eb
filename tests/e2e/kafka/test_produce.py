"""Order and idempotence, through takeovers, restarts and a node that stops."""

import signal

import pytest
from confluent_kafka import KafkaException, Producer
from harness import Cluster, wait_for
from harness.kafka import client_settings, consume, produce
from harness.kafka_wire import INIT_PRODUCER_ID, Connection, batch, string
from harness.waiting import TIMEOUT_S


@pytest.mark.parametrize("acks", [0, 1, -1])
def test_pipelined_batches_keep_their_order_through_a_node_that_forwards(brokers, topic, acks):
    brokers.run("queue", "create", topic)
    count = 300
    with Connection(brokers.others(brokers.owner(topic))[0]) as connection:
        for number in range(count):
            connection.send_records(topic, batch([b"%d" % number]), acks=acks)
        if acks:
            assert [connection.produced() for _ in range(count)] == [
                (0, 1 + number) for number in range(count)
            ]
    assert [int(each.value()) for each in consume(brokers, topic, count)] == list(range(count))


def test_a_failure_without_acks_closes_the_connection(brokers, topic):
    with Connection(brokers.nodes[0]) as connection:
        connection.send_records(topic, batch([b"a"]), acks=0)
        assert connection.is_closed()


def test_a_producer_s_numbers_are_checked(brokers, topic):
    brokers.run("queue", "create", topic)
    with Connection(brokers.nodes[0]) as connection:

        def send(epoch, sequence):
            return connection.produce(topic, batch([b"a", b"b"], (7, epoch, sequence)))

        assert [send(0, 0), send(0, 2), send(0, 0)] == [(0, 1), (0, 3), (0, 1)]
        assert send(0, 6) == (45, -1)
        assert [send(1, 0), send(0, 4)] == [(0, 5), (47, -1)]


def test_batches_behind_a_first_one_that_failed_do_not_take_its_place(brokers, topic):
    first, second = (batch([b"x"], (7, 0, sequence)) for sequence in range(2))
    with Connection(brokers.nodes[0]) as connection:
        assert connection.produce(topic, first) == (3, -1)
        brokers.run("queue", "create", topic)
        assert connection.produce(topic, second) == (6, -1)
        assert [connection.produce(topic, each) for each in (first, second)] == [(0, 1), (0, 2)]


def test_a_transactional_producer_fails_at_once(brokers):
    producer = Producer(client_settings(brokers, transactional_id="t"))
    with pytest.raises(KafkaException) as raised:
        producer.init_transactions(TIMEOUT_S)
    assert raised.value.args[0].fatal()
    with Connection(brokers.nodes[0]) as connection:
        connection.ask(INIT_PRODUCER_ID, 0, string("t") + bytes(4))
        assert connection.answer().numbers("ihq") == (0, 53, -1)


def test_a_topic_that_is_made_again_with_more_partitions_takes_batches(brokers, topic):
    produce(brokers, topic, [b"old"])
    with Connection(brokers.nodes[0]) as connection:
        assert connection.produce(topic, batch([b"old"])) == (0, 2)
        brokers.run("queue", "delete", topic, "--yes")
        brokers.run("queue", "create", topic, "--partitions", "2")
        assert connection.produce(topic, batch([b"new"]), partition=1) == (0, 1)


def stream_through(cluster, topic, fault, **settings):
    """Sends numbers while the fault befalls the owner, and checks that each is stored once."""
    producer = Producer(client_settings(cluster, linger_ms=0, batch_num_messages=10, **settings))
    producer.list_topics(topic, TIMEOUT_S)
    owner = cluster.owner(topic)
    reports = []
    count = 6000
    for number in range(count):
        producer.produce(topic, b"%d" % number, on_delivery=lambda *report: reports.append(report))
        if number == count // 2:
            assert producer.poll(TIMEOUT_S)
            fault(owner)
    assert producer.flush(TIMEOUT_S) == 0
    assert [(error, each.offset()) for error, each in reports] == [
        (None, 1 + number) for number in range(count)
    ]
    assert [int(each.value()) for each in consume(cluster, topic, count)] == list(range(count))
    assert cluster.partition(topic)["tail"] == count
    return owner


def test_a_retry_is_never_a_duplicate_through_takeovers_and_restarts(lab):
    cluster = Cluster(lab, kafka=True).form(3)
    stream_through(cluster, "killed", lambda node: node.kill(), enable_idempotence=True).start()
    cluster.wait_healthy()

    # A node that stops answers what it has begun, so even a plain producer repeats nothing.
    stopped = stream_through(
        cluster, "stopped", lambda node: node.signal(signal.SIGTERM), max_in_flight=1
    )
    wait_for(lambda: not stopped.running, "the node to stop")
    stopped.start()

    cluster.run("queue", "create", "q")
    batches = [batch([b"%d" % number], (7, 0, number)) for number in range(6)]
    with Connection(cluster.owner("q")) as connection:
        assert [connection.produce("q", each)[1] for each in batches[:5]] == [1, 2, 3, 4, 5]
    for node in cluster.nodes:
        node.kill()
    for node in cluster.nodes:
        node.launch()
    cluster.wait_healthy()
    with Connection(cluster.nodes[0]) as connection:
        assert [connection.produce("q", each)[1] for each in batches] == [1, 2, 3, 4, 5, 6]
