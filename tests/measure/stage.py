"""A cluster with little memory, one queue under test, and a quiet neighbour with the same owner.

Every step prints its time, each node's greatest heap (anonymous memory), and the latency of the
neighbour's enqueues meanwhile.
"""

import itertools
import json
import os
import select
import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

from harness import BINARY, Cluster, wait_for
from harness.commands import flags

from chaos import history
from chaos.workload import Role, start_client, stop_clients

PROGRAM = BINARY.parent / "bench" / "bench_waiting"
QUEUE = "waiting"
MAX_MEMORY = "128MiB"
COUNTS = ("depth", "leased", "delayed")
FRESH_MESSAGES = 20
STEADY_RATE = 20_000
LONGEST_S = 3600


def scaled(options, full_size):
    return max(1, round(full_size * options.scale))


@contextmanager
def watching_heaps(nodes):
    """Gives a dict, which ends up with each node's greatest heap."""
    peaks = dict.fromkeys(nodes, 0)
    done = threading.Event()

    def sample():
        for node in nodes:
            with suppress(OSError, TypeError):  # A node that is killed has no memory to read.
                peaks[node] = max(peaks[node], node.memory())

    def keep_sampling():
        while not done.wait(0.05):
            sample()

    with ThreadPoolExecutor() as pool:
        pool.submit(keep_sampling)
        try:
            yield peaks
        finally:
            done.set()
    sample()


def describe_latencies(probe, since, until):
    calls = history.read([probe.output_path])
    assert not calls[-1].error, calls[-1].error
    meanwhile = (call for call in calls if call.end >= since * 1e6 and call.start <= until * 1e6)
    ms = sorted((call.end - call.start) / 1000 for call in meanwhile)
    if not ms:
        return "no call"
    return f"p99 {ms[len(ms) * 99 // 100]:.1f} ms, longest {ms[-1]:.1f} ms of {len(ms):,}"


class Stage:
    def __init__(self, lab, options):
        self.cluster = Cluster(lab, max_memory=MAX_MEMORY).form(options.nodes)
        # A node that has yet to hear another may claim its queue, and would lose it during the run.
        for node, other in itertools.permutations(self.cluster.nodes, 2):
            wait_for(lambda n=node, o=other: f"node {o} is up" in n.log, f"{node} to hear {other}")
        self.receipts = lab.folder / "receipts"
        self.fresh_keys = (f"fresh{number}" for number in itertools.count())
        self.peak_heap = 0
        self.counts_kept = True
        print(f"{options.nodes} nodes with --max-memory {MAX_MEMORY}, at scale {options.scale:g}")

    def create(self, *settings):
        self.cluster.run("queue", "create", QUEUE, *settings)
        self.owner = self.cluster.owner(QUEUE)
        for number in itertools.count():
            self.neighbour = f"neighbour{number}"
            self.cluster.run("queue", "create", self.neighbour)
            if self.cluster.owner(self.neighbour) is self.owner:
                break
        print(f"{self.owner} owns the queue and its neighbour")

    def load(self, action, **settings):
        """Runs an action of bench/load/waiting.c on the queue, and returns its report."""
        command = [PROGRAM, *flags(settings), action, self.cluster.servers, QUEUE]
        process = self.cluster.lab.spawn(*command, name=action)
        # finish() polls, and would add up to 50 ms to a step that may take only a few hundred.
        with os.fdopen(os.pidfd_open(process.pid)) as ended:
            select.select([ended], [], [], LONGEST_S)
        (line,) = process.finish()
        return json.loads(line)

    def move(self, what, action, count, **settings):
        """A step that is one action, which must handle exactly `count` messages."""
        with self.step(f"{what} ({count:,})"):
            report = self.load(action, count=count, **settings)
        assert report["messages"] == count, f"{what}: only {report['messages']} of {count}"
        return report

    def fill_steadily(self, options, **settings):
        """Adds to what waits at a rate that leaves the machine room, and returns how much."""
        count = scaled(options, 20 * STEADY_RATE)
        self.move(f"add {STEADY_RATE:,} a second", "fill", count, rate=STEADY_RATE, **settings)
        return count

    def counts(self):
        state = self.cluster.json("queue", "show", QUEUE)
        return {name: state[name] for name in COUNTS}

    def takeovers(self):
        return sum(node.log.count(f"of queue {QUEUE}, in term") for node in self.cluster.nodes)

    @contextmanager
    def step(self, what):
        probe = start_client(self.cluster, Role("enqueue", self.neighbour, 1, pause_ms=5))
        wait_for(lambda: len(probe.lines) > 5, "the neighbour's first answers")
        takeovers = self.takeovers()
        with watching_heaps(self.cluster.nodes) as peaks:
            since = time.monotonic()
            yield
            until = time.monotonic()
        stop_clients([probe])
        self.peak_heap = max(self.peak_heap, *peaks.values())
        heaps = ", ".join(f"{node} {peak / 2**20:.0f}" for node, peak in peaks.items())
        takeovers = self.takeovers() - takeovers
        print(
            f"{what}: {until - since:.2f} s; heap {heaps} MiB; "
            f"neighbour {describe_latencies(probe, since, until)}"
            + (f"; takeovers: {takeovers}" if takeovers else "")
        )

    def send_fresh(self):
        """Enqueues a message that nothing holds back, and returns its key."""
        key = next(self.fresh_keys)
        self.cluster.run("enqueue", QUEUE, "fresh", "--key", key, "--dedup-id", key)
        return key

    def take_fresh(self, key):
        taken = self.cluster.json("dequeue", QUEUE, "--wait", "30s")
        assert taken["key"] == key, f"{taken} came in place of the fresh message"

    def pass_fresh(self):
        """The times include starting the two commands."""
        ms = []
        with self.step(f"{FRESH_MESSAGES} fresh messages, one at a time"):
            for _ in range(FRESH_MESSAGES):
                since = time.monotonic()
                self.take_fresh(self.send_fresh())
                ms.append((time.monotonic() - since) * 1000)
        median = statistics.median(ms)
        print(f"  from enqueue to dequeue: median {median:.0f} ms, longest {max(ms):.0f} ms")

    def take_over(self):
        """Kills the owner. It is back, and the owner again, when this returns."""
        before = self.counts()
        with self.step("kill -9 of the owner"):
            since = time.monotonic()
            self.owner.kill()
            key = self.send_fresh()
            answered = time.monotonic()
            self.take_fresh(key)
            delivered = time.monotonic()
            after = self.counts()
        print(
            f"  takeover: an enqueue is answered after {answered - since:.3f} s, "
            f"and its message delivered after {delivered - since:.3f} s"
        )
        self.compare_counts(before, after)
        with self.step("it starts again, and gets its queues back"):
            self.owner.start()
            self.cluster.wait_healthy(timeout=LONGEST_S)
            wait_for(lambda: self.cluster.owner(QUEUE) is self.owner, "the owner", LONGEST_S)
        self.compare_counts(before, self.counts())

    def compare_counts(self, before, after):
        """A difference fails the run only at its end, so that the other steps are measured."""
        self.counts_kept &= after == before
        print(f"  the counts are {'the same' if after == before else f'NOT {before} but'}: {after}")

    def finish(self):
        print(f"greatest heap of any node: {self.peak_heap / 2**20:.0f} MiB of {MAX_MEMORY}")
        assert self.counts_kept, "a takeover changed the counts"
