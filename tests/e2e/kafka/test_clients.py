"""Real clients, in their default settings and with each codec."""

import asyncio
import subprocess
from contextlib import closing
from itertools import islice

import pytest
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer
from harness.kafka import consume, produce
from harness.waiting import TIMEOUT_S

from kafka import KafkaConsumer, KafkaProducer

CODECS = [None, "gzip", "snappy", "lz4", "zstd"]
VALUES = [b"message %d " % number * 20 for number in range(300)]


def write_confluent(cluster, topic, codec):
    produce(cluster, topic, VALUES, **({"compression_type": codec} if codec else {}))


def read_confluent(cluster, topic, count):
    return [(each.offset(), each.value()) for each in consume(cluster, topic, count)]


def write_kafka_python(cluster, topic, codec):
    with closing(KafkaProducer(bootstrap_servers=cluster.kafka, compression_type=codec)) as sender:
        for sent in [sender.send(topic, value) for value in VALUES]:
            sent.get(TIMEOUT_S)


def read_kafka_python(cluster, topic, count):
    settings = {"auto_offset_reset": "earliest", "consumer_timeout_ms": TIMEOUT_S * 1000}
    with closing(KafkaConsumer(topic, bootstrap_servers=cluster.kafka, **settings)) as consumer:
        return [(each.offset, each.value) for each in islice(consumer, count)]


def write_aiokafka(cluster, topic, codec):
    async def write():
        servers = cluster.kafka
        async with AIOKafkaProducer(bootstrap_servers=servers, compression_type=codec) as sender:
            await asyncio.gather(*[await sender.send(topic, value) for value in VALUES])

    asyncio.run(asyncio.wait_for(write(), TIMEOUT_S))


def read_aiokafka(cluster, topic, count):
    async def read():
        settings = {"bootstrap_servers": cluster.kafka, "auto_offset_reset": "earliest"}
        async with AIOKafkaConsumer(topic, **settings) as consumer:
            return [await consumer.getone() for _ in range(count)]

    return [(each.offset, each.value) for each in asyncio.run(asyncio.wait_for(read(), TIMEOUT_S))]


def kcat(cluster, topic, *options, stdin=b""):
    command = ["kcat", "-b", cluster.kafka, "-t", topic, *options]
    return subprocess.check_output(command, input=stdin, timeout=TIMEOUT_S)


def write_kcat(cluster, topic, codec):
    kcat(cluster, topic, "-P", *(["-z", codec] if codec else []), stdin=b"\n".join(VALUES))


def read_kcat(cluster, topic, count):
    lines = kcat(cluster, topic, "-C", "-c", str(count), "-f", r"%o:%s\n").splitlines()
    return [(int(offset), value) for offset, value in (line.split(b":") for line in lines)]


CLIENTS = {
    "confluent-kafka": (write_confluent, read_confluent),
    "kafka-python": (write_kafka_python, read_kafka_python),
    "aiokafka": (write_aiokafka, read_aiokafka),
    "kcat": (write_kcat, read_kcat),
}


@pytest.mark.parametrize("client", CLIENTS)
def test_a_client_reads_what_it_wrote_with_each_codec(brokers, topic, client):
    write, read = CLIENTS[client]
    for codec in CODECS:
        write(brokers, topic, codec)
    expected = VALUES * len(CODECS)
    assert read(brokers, topic, len(expected)) == list(enumerate(expected, 1))
    assert brokers.run("dequeue", topic, "--all").lines == [each.decode() for each in expected]
