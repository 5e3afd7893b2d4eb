"""Paced clients on a cluster or a standalone node, and the verdict on what they saw.

load = Workload(cluster).start()
...                    # faults, with load.wait_progress() between them
load.finish()          # drains every queue, and fails on any violation

`queues=EVERY_QUEUE` adds queues with several partitions, `failures=True` clients whose calls may
fail, and `python=True` clients that use the Python package.
"""

import itertools
import random
import signal
import sys
from contextlib import contextmanager
from dataclasses import dataclass

from harness import BINARY, wait_for
from harness.commands import PYTHON_PATH

from chaos import checker, history
from chaos.checker import Queue

PROGRAM = BINARY.parent / "tests" / "chaos" / "chaos_load"

# `stream` is trimmed as it goes. `backlog` is read only at the end, so that takeovers and ring
# changes have old messages to keep.
STREAM = Queue("stream")
BACKLOG = Queue("backlog")
WORK = Queue("work", groups=("default", "audit"), max_deliveries=3, dead_letter="dead")
PLAIN_QUEUES = (STREAM, BACKLOG, WORK)

# A dequeue that fails may lose messages, so those of `split` keep to a group of their own.
SPLIT = Queue("split", groups=("default", "hasty"), partitions=3)
SPLIT_WORK = Queue("split-work", max_deliveries=3, dead_letter="split-dead", partitions=3)
# Its producers exceed its rate, so its owner turns them away until they give up.
LIMITED = Queue("limited", rate=20)
EVERY_QUEUE = (*PLAIN_QUEUES, SPLIT, SPLIT_WORK, LIMITED)


@dataclass(frozen=True)
class Role:
    name: str
    queue: str
    max_count: int
    pause_ms: int
    group: str = "default"
    timeout_ms: int = 0  # with one, its calls may fail
    python: str = ""  # the Python package's class that it uses, in place of libshardq

    @property
    def produces(self):
        return self.name.startswith(("enqueue", "pipeline"))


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
    Role("enqueue", "split", 8, 80),
    Role("pipeline-keyed", "split", 30, 250),
    Role("dequeue", "split", 40, 60),
    Role("peek", "split", 20, 150),
    Role("enqueue-one-key", "split-work", 4, 150),
    Role("work", "split-work", 8, 60),
    Role("dequeue", "split-dead", 20, 400),
    Role("dequeue", "limited", 40, 400),
]

FALLIBLE_ROLES = [
    Role("enqueue", "stream", 6, 60, timeout_ms=30),
    Role("pipeline", "stream", 40, 200, timeout_ms=150),
    Role("enqueue-oversized", "backlog", 4, 500, timeout_ms=400),
    Role("pipeline-keyed", "split", 30, 200, timeout_ms=100),
    Role("dequeue", "split", 12, 40, group="hasty", timeout_ms=100),
    # A batch whose keys belong to several partitions is refused.
    Role("enqueue-keyed", "split-work", 2, 100, timeout_ms=400),
    Role("work", "split-work", 8, 60, timeout_ms=100),
    Role("enqueue", "limited", 20, 100, timeout_ms=100),
]

PYTHON_ROLES = [
    Role("pipeline", "stream", 40, 200, python="Client"),
    Role("dequeue", "stream", 40, 60, python="AsyncClient"),
    Role("work", "work", 8, 60, python="Client"),
    Role("pipeline-keyed", "split", 30, 250, python="AsyncClient"),
    Role("dequeue", "split", 40, 100, python="Client"),
    Role("work", "split-work", 8, 100, python="AsyncClient"),
    Role("enqueue", "stream", 6, 100, timeout_ms=30, python="AsyncClient"),
    Role("pipeline-keyed", "split", 30, 200, timeout_ms=100, python="Client"),
    Role("dequeue", "split", 12, 80, group="hasty", timeout_ms=100, python="AsyncClient"),
    Role("enqueue-keyed", "split-work", 2, 150, timeout_ms=100, python="Client"),
]


def start_client(target, role, seed=1, host=None):
    program, env = [PROGRAM], target.credentials
    if role.python:
        program = [sys.executable, "-P", "-m", "chaos.python_load", role.python]
        env = env | {"PYTHONPATH": PYTHON_PATH}
    else:
        assert PROGRAM.exists(), f"{PROGRAM} is missing: build with -DSHARDQ_TESTS=ON"
    arguments = [role.name, role.queue, role.group, role.max_count, role.pause_ms, seed]
    arguments += [role.timeout_ms] if role.timeout_ms else []
    name = "-".join(filter(None, [role.queue, role.name, role.python]))
    options = {"name": name, "host": host or target.host, "env": env}
    client = target.lab.spawn(*program, target.servers, *arguments, **options)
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

    def __init__(
        self, target, queues=PLAIN_QUEUES, seed=1, hosts=None, failures=False, python=False
    ):
        self.target = target
        self.queues = queues
        self.random = random.Random(seed)
        self.hosts = itertools.cycle(hosts or [target.host])
        self.roles = ROLES + FALLIBLE_ROLES if failures else ROLES
        if python:
            self.roles = self.roles + [it for it in PYTHON_ROLES if failures or not it.timeout_ms]
        self.clients = []
        self.stopped = []

    def start(self):
        names = []
        for queue in self.queues:
            names += [queue.name, queue.dead_letter]
            self._create(queue)
        for role in self.roles:
            if role.queue in names:
                self._add(role)
        self.wait_progress()
        return self

    def _create(self, queue):
        partitions = ["--partitions", queue.partitions]
        settings = ["--dedup-window", "1d", "--rate", queue.rate, *partitions]
        if queue.max_deliveries:
            self.target.run("queue", "create", queue.dead_letter, *partitions)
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

    def wait_failure(self, status):
        """Waits until one more enqueue has failed with this status, if any producer's may."""
        fallible = [each for each in self.clients if each.role.produces and each.role.timeout_ms]
        mark = f'"error":"{status}:'.encode()

        def count():
            return sum(client.output_path.read_bytes().count(mark) for client in fallible)

        before = count()
        wait_for(lambda: not fallible or count() > before, f"an enqueue to fail with '{status}'")

    def _stop(self, chosen):
        """Stops the clients whose role is chosen, and returns their roles."""
        clients = [client for client in self.clients if chosen(client.role)]
        stop_clients(clients)
        self.clients = [client for client in self.clients if client not in clients]
        self.stopped += clients
        return [client.role for client in clients]

    @contextmanager
    def resting(self, chosen=lambda _: True):
        """The clients whose role is chosen stop, and new ones take their place afterwards."""
        roles = self._stop(chosen)
        yield
        for role in roles:
            self._add(role)

    def refusals_allowed(self):
        """The patient producers rest meanwhile, since no call of theirs may fail."""
        return self.resting(lambda role: role.produces and not role.timeout_ms)

    def calls(self):
        """The history so far."""
        return history.read(client.output_path for client in self.stopped + self.clients)

    def finish(self):
        """Returns the history."""
        self._stop(lambda role: role.produces or role.timeout_ms)
        for queue in self.queues:
            for group in () if queue.max_deliveries else queue.groups:
                self._add(Role("dequeue", queue.name, 2000, 5, group))
        for queue in self.queues:
            self._wait_drained(queue)
        stop_clients(self.clients)
        calls = self.calls()
        violations = checker.check(self.queues, calls)
        assert not violations, f"in {self.target.lab.folder}:\n{checker.summary(violations)}"
        return calls

    def _wait_drained(self, queue):
        def groups():
            return self.target.run("group", "list", queue.name, "--json").objects

        def letters_read():
            partitions = self.target.json("queue", "show", queue.dead_letter)["partitions"]
            read = sum(partition["pointer"] for partition in partitions)
            return read >= sum(group["dead_lettered"] for group in groups())

        def depth():
            return sum(group["depth"] for group in groups())

        # A slow machine may take any time over it, as long as it gets on.
        while left := depth():
            wait_for(lambda left=left: depth() < left, lambda: f"{groups()} to drain")
        if queue.dead_letter:
            wait_for(letters_read, lambda: f"the dead letters of {groups()}")
