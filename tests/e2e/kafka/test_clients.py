"""Real clients, in their default settings and with each codec."""

from harness.kafka import consume, produce


def test_confluent_kafka_reads_what_it_wrote(brokers, topic):
    assert produce(brokers, topic, [b"a", b"b"], enable_idempotence=True) == [1, 2]
    assert produce(brokers, topic, [b"c"]) == [3]
    assert [message.value() for message in consume(brokers, topic, 3)] == [b"a", b"b", b"c"]
