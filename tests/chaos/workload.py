"""Paced clients on a cluster or a standalone node, and the verdict on what they saw.

load = Workload(cluster).start()
...                    # faults, with load.wait_progress() between them
load.finish()          # drains every queue, and fails on any violation
"""

import itertools
import random
import signal
from dataclasses import dataclass

from harness import BINARY, wait_for

from chaos import checker, history
from chaos.checker import Queue

PROGRAM = BINARY.parent / "tests" / "chaos" / "chaos_load"
PRODUCERS = ("enqueue", "enqueue-keyed", "pipeline")

# `stream` is trimmed as it goes. `backlog` is read only at the end, so that takeovers and ring
# changes have old messages to keep.
STREAM = Queue("stream")
BACKLOG = Queue("backlog")
WORK = Queue("work", groups=("default", "audit"), max_deliveries=3, dead_letter="dead")


@dataclass(frozen=True)
class Role:
    name: str
    queue: str
    max_count: int
    pause_ms: int
    group: str = "default"


ROLES = [
    Role("enqueue", "stream", 1, 20),
    Role("enqueue", "stream", 12, 40),
    Role("pipeline", "stream", 60, 150),
    Role("dequeue", "stream", 40, 30),
    Role("dequeue", "stream", 40, 30),
    Role("peek", "stream", 8, 40),
    Role("peek", "stream", 8, 40),
    Role("enqueue", "backlog", 20, 60),
    Role("peek", "backlog", 2, 200),
    Role("enqueue-keyed", "work", 6, 100),
    Role("enqueue-keyed", "work", 6, 100),
    Role("work", "work", 8, 30),
    Role("work", "work", 8, 30),
    Role("work", "work", 8, 20, group="audit"),
    Role("dequeue", "dead", 20, 200),
]


def start_client(target, role, seed=1, host=None):
    assert PROGRAM.exists(), f"{PROGRAM} is missing: build with -DSHARDQ_TESTS=ON"
    arguments = [role.name, role.queue, role.group, role.max_count, role.pause_ms, seed]
    name = f"{role.queue}-{role.name}"
    options = {"name": name, "host": host or target.host, "env": target.credentials}
    client = target.lab.spawn(PROGRAM, target.servers, *arguments, **options)
    client.role = role
    return client


def stop_clients(clients):
    """A client that failed has said so in its history."""
    wait_for(lambda: all(written(each) or not each.running for each in clients), "first calls")
    for client in clients:
        client.signal(signal.SIGTERM)
    for client in clients:
        client.wait(timeout=180)


def written(client):
    return client.output_path.stat().st_size


class Workload:
    """The clients take turns over `hosts`."""

    def __init__(self, target, queues=(STREAM, BACKLOG, WORK), seed=1, hosts=None):
        self.target = target
        self.queues = queues
        self.random = random.Random(seed)
        self.hosts = itertools.cycle(hosts or [target.host])
        self.clients = []

    def start(self):
        names = []
        for queue in self.queues:
            names += [queue.name, queue.dead_letter]
            self._create(queue)
        for role in ROLES:
            if role.queue in names:
                self._add(role)
        self.wait_progress()
        return self

    def _create(self, queue):
        settings = ["--dedup-window", "1d"]
        if queue.max_deliveries:
            self.target.run("queue", "create", queue.dead_letter)
            settings += ["--max-deliveries", queue.max_deliveries]
            settings += ["--dead-letter", queue.dead_letter]
        self.target.run("queue", "create", queue.name, *settings)
        for group in queue.groups[1:]:
            self.target.run("group", "create", queue.name, group)

    def _add(self, role):
        seed = self.random.getrandbits(64)
        self.clients.append(start_client(self.target, role, seed, next(self.hosts)))

    def wait_progress(self):
        """Waits until every client has been answered again."""
        before = {client: written(client) for client in self.clients}

        def waiting():
            for client in self.clients:
                assert client.running, f"{client} gave up:\n{client.log}"
            return [client for client in self.clients if written(client) == before[client]]

        wait_for(lambda: not waiting(), lambda: f"an answer to {waiting()}")

    def finish(self):
        """Returns the history."""
        stop_clients([client for client in self.clients if client.role.name in PRODUCERS])
        for queue in self.queues:
            if not queue.max_deliveries:
                self._add(Role("dequeue", queue.name, 2000, 5))
        for queue in self.queues:
            self._wait_drained(queue)
        stop_clients(self.clients)
        calls = history.read(client.output_path for client in self.clients)
        violations = checker.check(self.queues, calls)
        assert not violations, f"in {self.target.lab.folder}:\n{checker.summary(violations)}"
        return calls

    def _wait_drained(self, queue):
        def groups():
            return self.target.run("group", "list", queue.name, "--json").objects

        def letters_read():
            (partition,) = self.target.json("queue", "show", queue.dead_letter)["partitions"]
            return partition["pointer"] >= sum(group["dead_lettered"] for group in groups())

        def depth():
            return sum(group["depth"] for group in groups())

        # A slow machine may take any time over it, as long as it gets on.
        while left := depth():
            wait_for(lambda left=left: depth() < left, lambda: f"{groups()} to drain")
        if queue.dead_letter:
            wait_for(letters_read, lambda: f"the dead letters of {groups()}")
