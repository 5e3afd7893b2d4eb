"""Members of Kafka's consumer groups on confluent-kafka, which note what happens to them."""

from confluent_kafka import Consumer, TopicPartition
from harness.kafka import client_settings
from harness.waiting import TIMEOUT_S, wait_for


class Subscriber:
    """Its group has its topic's name. It commits only when told to. Use it in `with`."""

    def __init__(self, server, topic, **settings):
        usual = {"group_id": topic, "auto_offset_reset": "earliest", "enable_auto_commit": False}
        usual |= {"heartbeat_interval_ms": 100, "fetch_wait_max_ms": 50}
        self.consumer = Consumer(client_settings(server, **(usual | settings)))
        self.held = set()
        self.revoked = []
        self.values = []
        self.errors = []
        self.consumer.subscribe([topic], on_assign=self._assigned, on_revoke=self._revoked)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.consumer.close()

    def _assigned(self, _, partitions):
        self.held |= {each.partition for each in partitions}

    def _revoked(self, _, partitions):
        self.revoked += [each.partition for each in partitions]
        self.held -= {each.partition for each in partitions}

    def poll(self):
        for message in self.consumer.consume(100, 0.01):
            if message.error():
                self.errors.append(message.error())
            else:
                self.values.append(message.value())

    def commit(self):
        results = self.consumer.commit(asynchronous=False)
        assert [each.error for each in results if each.error] == []


def poll_until(subscribers, condition, what):
    def met():
        for subscriber in subscribers:
            subscriber.poll()
        return condition()

    wait_for(met, lambda: f"{what}: {[(each.held, each.errors) for each in subscribers]}")


def committed(consumer, topic, partitions=(0,)):
    """Each partition's offset and metadata."""
    found = consumer.committed([TopicPartition(topic, each) for each in partitions], TIMEOUT_S)
    return [(each.offset, each.metadata) for each in found]


def lags(server, topic):
    return {it["name"]: it["depth"] for it in server.run("group", "list", topic, "--json").objects}
