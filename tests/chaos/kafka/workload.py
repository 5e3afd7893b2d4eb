"""Kafka's clients on one topic, and the verdict on what they saw. It is used as a Workload is."""

import itertools
import random
import signal
import sys
from contextlib import contextmanager

from harness import wait_for
from harness.commands import PYTHON_PATH

from chaos.checker import summary
from chaos.kafka import checker, history

TOPIC = "events"
PARTITIONS = 3
CONSUMER_GROUPS = ("eager", "cooperative")
SHARE_GROUPS = ("shared",)
PRODUCERS = 2
# Each is a method of clients.Client, and a group.
READERS = [
    *[("eager", "eager")] * 2,
    ("linger", "eager"),
    ("watch", "eager"),
    *[("cooperative", "cooperative")] * 2,
    ("watch", "cooperative"),
    *[("share", "shared")] * 2,
]
CATCH_UP_S = 180


class KafkaWorkload:
    """The clients take turns over `hosts`."""

    def __init__(self, cluster, seed, hosts):
        self.cluster = cluster
        self.random = random.Random(seed)
        self.hosts = itertools.cycle(hosts)
        self.servers = cluster.lab.folder / "kafka-servers"
        self.clients = []
        self.producers = []
        self.readers = []

    def start(self):
        settings = ["--partitions", PARTITIONS, "--lease", "2s", "--retain", "1d"]
        self.cluster.run("queue", "create", TOPIC, *settings)
        self._start_producers()
        self.readers = [self._spawn(role, group) for role, group in READERS]
        self.wait_progress()
        return self

    def _publish_servers(self):
        draft = self.servers.with_suffix(".new")
        draft.write_text(",".join(node.kafka for node in self.cluster.nodes if node.running))
        draft.replace(self.servers)

    def _spawn(self, role, group=""):
        self._publish_servers()
        arguments = [role, self.servers, TOPIC, PARTITIONS, group, self.random.getrandbits(32)]
        client = self.cluster.lab.spawn(
            *[sys.executable, "-P", "-m", "chaos.kafka.clients", *arguments],
            name=f"kafka-{role}",
            host=next(self.hosts),
            env=self.cluster.credentials | {"PYTHONPATH": PYTHON_PATH},
        )
        self.clients.append(client)
        return client

    def _start_producers(self):
        self.producers = [self._spawn("produce") for _ in range(PRODUCERS)]

    def _stop(self, clients):
        for client in clients:
            client.signal(signal.SIGTERM)
        for client in clients:
            client.finish(timeout=CATCH_UP_S)

    def _stop_producers(self):
        wait_for(lambda: all(each.lines for each in self.producers), "the first delivery reports")
        self._stop(self.producers)
        self.producers = []

    def _groups(self):
        listed = self.cluster.run("group", "list", TOPIC, "--json").objects
        return {group["name"]: group["depth"] for group in listed}

    def _progress(self):
        """How much each producer has written, and the members of each group together."""
        sizes = {each.name: each.output_path.stat().st_size for each in self.producers}
        for (role, group), client in zip(READERS, self.readers, strict=True):
            if role not in ("linger", "watch"):
                sizes[group] = sizes.get(group, 0) + client.output_path.stat().st_size
        return sizes

    def wait_progress(self):
        """Waits until every producer has been answered again, and every group has read on."""
        self._publish_servers()
        before = self._progress()

        def waiting():
            for client in self.producers + self.readers:
                assert client.running, f"{client} gave up:\n{client.log[-4000:]}"
            return [name for name, size in self._progress().items() if size == before[name]]

        wait_for(lambda: not waiting(), lambda: f"Kafka's {waiting()} to go on", CATCH_UP_S)

    @contextmanager
    def refusals_allowed(self):
        """The producers rest meanwhile, since no record of theirs may fail."""
        self._stop_producers()
        yield
        self._start_producers()

    def finish(self):
        """Returns the history."""
        self._stop_producers()

        def caught_up():
            depths = self._groups()
            return not any(depths[group] for group in CONSUMER_GROUPS + SHARE_GROUPS)

        wait_for(caught_up, lambda: f"{self._groups()} to catch up", CATCH_UP_S)
        self._stop(self.readers)
        self._spawn("audit").finish(timeout=CATCH_UP_S)
        events = history.read(client.output_path for client in self.clients)
        violations = checker.check(events, CONSUMER_GROUPS, SHARE_GROUPS)
        assert not violations, f"Kafka, in {self.cluster.lab.folder}:\n{summary(violations)}"
        return events
