"""One Kafka client of a chaos run. It writes its history to standard output, and stops on SIGTERM.

Usage: clients.py ROLE SERVERS TOPIC PARTITIONS GROUP SEED

SERVERS is a file of bootstrap servers, since in a long run all the first nodes may be replaced.
"""

import itertools
import os
import random
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

from confluent_kafka import (
    OFFSET_BEGINNING,
    AcknowledgeType,
    Consumer,
    KafkaError,
    KafkaException,
    Producer,
    ShareConsumer,
    TopicPartition,
)
from harness.kafka_member import Member, Refused

from chaos.kafka.history import now_us, write

SESSION_MS = 3000
KEYS = 30
# These say that a commit did nothing. After any other error it may yet take effect.
REFUSALS = {
    KafkaError.ILLEGAL_GENERATION,
    KafkaError.UNKNOWN_MEMBER_ID,
    KafkaError.REBALANCE_IN_PROGRESS,
}


def note(kind, record, **fields):
    text = {"value": record.value().decode().rstrip(), "key": record.key().decode()}
    write(kind, record.partition(), record.offset(), **text, **fields)


def commit_error(code):
    return "" if not code else "refused" if code in REFUSALS else "unknown"


class Client:
    def __init__(self, servers, topic, partitions, group, seed):
        self.servers = Path(servers)
        self.topic = topic
        self.partitions = int(partitions)
        self.group = group
        self.name = f"{int(seed):x}"
        self.random = random.Random(seed)
        self.tenures = (f"{self.name}-{number}" for number in itertools.count())
        self.key, self.ca = os.environ.get("SHARDQ_ACCESS_KEY"), os.environ.get("SHARDQ_TLS_CA")
        self.config = {"reconnect.backoff.max.ms": 500, "socket.timeout.ms": 3 * SESSION_MS}
        self.config |= {"socket.connection.setup.timeout.ms": 3000}
        if self.key:
            user, _, secret = self.key.partition(":")
            self.config |= {"security.protocol": "SASL_SSL", "ssl.ca.location": self.ca}
            self.config |= {"sasl.mechanism": "PLAIN", "sasl.username": user}
            self.config |= {"sasl.password": secret}
        self.stopping = False
        signal.signal(signal.SIGTERM, lambda *_: setattr(self, "stopping", True))

    def configured(self, settings):
        return self.config | {"bootstrap.servers": self.servers.read_text()} | settings

    def while_servers_last(self, config):
        """librdkafka forgets all but its bootstrap servers when it has lost every connection. So
        a client is made anew when the cluster's nodes change, as its operator would have it."""
        while not self.stopping and self.servers.read_text() == config["bootstrap.servers"]:
            yield

    def for_a_while(self, least_s, most_s):
        deadline = time.monotonic() + self.random.uniform(least_s, most_s)
        while not self.stopping and time.monotonic() < deadline:
            yield

    def produce(self):
        """A short timeout on requests makes it repeat batches that may have been stored."""
        codec = self.random.choice(["none", "gzip", "snappy", "lz4", "zstd"])
        retries = {"message.timeout.ms": 0, "request.timeout.ms": 1000, "socket.timeout.ms": 2000}
        settings = {"enable.idempotence": True, "compression.type": codec} | retries

        def report(error, record):
            note("sent", record, error=str(error or ""))

        numbers = itertools.count()
        while not self.stopping:
            config = self.configured(settings)
            producer = Producer(config)
            for _ in self.while_servers_last(config):
                for _ in range(self.random.randint(1, 6) if len(producer) < 200 else 0):
                    value = f"{self.name}:{next(numbers)}".ljust(self.random.randrange(300))
                    key = f"k{self.random.randrange(KEYS)}"
                    producer.produce(self.topic, value, key, on_delivery=report)
                producer.poll(0)
                time.sleep(self.random.uniform(0, 0.15))
            producer.flush()

    def eager(self):
        self.consume("range")

    def cooperative(self):
        self.consume("cooperative-sticky")

    def consume(self, strategy):
        """It leaves every few seconds, and comes back as a new member."""
        settings = {"group.id": self.group, "partition.assignment.strategy": strategy}
        settings |= {"session.timeout.ms": SESSION_MS, "max.poll.interval.ms": 2 * SESSION_MS}
        settings |= {"heartbeat.interval.ms": 200, "fetch.wait.max.ms": 100}
        settings |= {"enable.auto.commit": False, "auto.offset.reset": "earliest"}
        while not self.stopping:
            consumer = Consumer(self.configured(settings))
            self.be_a_member(consumer)
            consumer.close()

    def be_a_member(self, consumer):
        held, uncommitted = {}, {}

        def assigned(_, partitions):
            held.update({each.partition: next(self.tenures) for each in partitions})

        def revoked(_, partitions):
            for each in partitions:
                uncommitted.pop(each.partition, None)

        consumer.subscribe([self.topic], on_assign=assigned, on_revoke=revoked)
        unread = 0
        for _ in self.for_a_while(4, 15):
            record = consumer.poll(0 if uncommitted else 0.1)
            if record is not None and not record.error():
                note("read", record, group=self.group, tenure=held[record.partition()])
                uncommitted[record.partition()] = record.offset() + 1
                unread += 1
            if record is None or unread >= 500:
                unread = 0
                while uncommitted:
                    partition, offset = uncommitted.popitem()
                    self.commit(consumer, partition, offset, held[partition])

    def commit(self, consumer, partition, offset, tenure):
        start, code = now_us(), 0
        position = TopicPartition(self.topic, partition, offset, metadata=tenure)
        try:
            (result,) = consumer.commit(offsets=[position], asynchronous=False)
            code = result.error.code() if result.error else 0
        except KafkaException as failure:
            code = failure.args[0].code()
        fields = {"group": self.group, "tenure": tenure, "start": start}
        write("commit", partition, offset, error=commit_error(code), **fields)

    def plain_member(self):
        member = Member(self.group, self.topic, self.partitions, SESSION_MS, self.key, self.ca)
        return member.connect_to_coordinator(
            self.random.choice(self.servers.read_text().split(","))
        )

    def linger(self):
        """It joins, and then keeps committing the offsets that it found, to the same node, long
        after its partitions have gone to others. Any such commit that works is a rewind."""
        while not self.stopping:
            for _ in self.for_a_while(1, 5):
                time.sleep(0.1)
            with suppress(OSError, Refused):
                member = self.plain_member()
                found = {each: member.committed(each)[0] for each in member.join()}
                held = {each: next(self.tenures) for each, offset in found.items() if offset > 0}
                if not held:
                    member.leave()
                    continue
                for _ in self.for_a_while(4, 12):
                    for partition, tenure in held.items():
                        self.insist(member, partition, found[partition], tenure)
                    time.sleep(1.1 * SESSION_MS / 1000 if self.random.random() < 0.2 else 0.2)

    def insist(self, member, partition, offset, tenure):
        start, error = now_us(), "unknown"
        try:
            error = commit_error(member.commit(partition, offset, tenure))
        except OSError:
            with suppress(OSError, Refused):
                member.connect(member.address)
        write(
            "commit", partition, offset, group=self.group, tenure=tenure, start=start, error=error
        )

    def watch(self):
        while not self.stopping:
            with suppress(OSError, Refused):
                member = self.plain_member()
                for _ in self.for_a_while(1, 3):
                    partition, start = self.random.randrange(self.partitions), now_us()
                    offset, metadata = member.committed(partition)
                    tenure = metadata.rstrip("\0")  # confluent-kafka sends its string's end too
                    write(
                        "fetched", partition, offset, group=self.group, tenure=tenure, start=start
                    )
                    time.sleep(0.1)
            time.sleep(0.1)

    def share(self):
        """Now and then it releases all that it was handed, or lets the leases lapse."""
        settings = {"group.id": self.group, "share.acknowledgement.mode": "explicit"}
        while not self.stopping:
            config = self.configured(settings)
            consumer = ShareConsumer(config)
            consumer.subscribe([self.topic])
            for _ in self.while_servers_last(config):
                try:
                    self.work(consumer, [each for each in consumer.poll(0.2) if not each.error()])
                except KafkaException as failure:
                    if failure.args[0].fatal():
                        raise
                    print(failure, file=sys.stderr)
            consumer.close()

    def work(self, consumer, records):
        if not records:
            return
        for record in records:
            note("delivered", record, group=self.group, deliveries=record.delivery_count())
        if self.random.random() < 0.005:
            time.sleep(3)
        accept = self.random.random() < 0.9
        for record in records:
            consumer.acknowledge(record, AcknowledgeType["ACCEPT" if accept else "RELEASE"])
        errors = {each.partition: error for each, error in consumer.commit_sync(10).items()}
        for record in records if accept else ():
            error = str(errors.get(record.partition(), "no answer") or "")
            fields = {"group": self.group, "deliveries": record.delivery_count(), "error": error}
            note("accepted", record, **fields)

    def audit(self):
        """Reads the whole topic, and ends."""
        settings = {"group.id": "audit", "enable.auto.commit": False, "enable.partition.eof": True}
        consumer = Consumer(self.configured(settings))
        unread = set(range(self.partitions))
        consumer.assign([TopicPartition(self.topic, each, OFFSET_BEGINNING) for each in unread])
        while unread and not self.stopping:
            record = consumer.poll(1)
            if record is not None and not record.error():
                note("stored", record)
            elif record is not None and record.error().code() == KafkaError._PARTITION_EOF:
                unread.discard(record.partition())
        consumer.close()


if __name__ == "__main__":
    getattr(Client(*sys.argv[2:]), sys.argv[1])()
