"""How long a producer waits when something happens to the cluster.

The probe sends one message at a time, about every millisecond, on the queue that has the backlog.
A gap is the time between two of its acknowledgements.
"""

import itertools
import os
import random
import statistics
import time
from contextlib import contextmanager
from types import SimpleNamespace

from harness import Cluster, Node, wait_for

from chaos import history, starvation
from chaos.workload import Role, Workload, start_client, stop_clients
from measure.bulk import fill

QUEUE = "probed"
STARVED_S = 3
AFTERMATH_S = 3
CALM_S = 5
STALL_S = 0.025


@contextmanager
def probing(cluster, gaps):
    """Adds to `gaps` the longest one while the context is entered."""
    probe = start_client(cluster, Role("enqueue", QUEUE, max_count=1, pause_ms=1))
    wait_for(lambda: len(probe.lines) > 100, "the probe to warm up")
    since = time.monotonic() * 1e6
    yield
    stop_clients([probe])
    calls = history.read([probe.output_path])
    assert not calls[-1].error, calls[-1].error
    seqs = [call.messages[0].seq for call in calls]
    assert seqs == list(range(seqs[0], seqs[0] + len(seqs))), f"see {probe.output_path}"
    gaps.append(history.longest_gap(calls, since))


def await_calm_disk(folder):
    """A disk that has just taken gigabytes stalls every program's fsync for a while afterwards."""
    calm_since = time.monotonic()
    with open(folder / "fsync-probe", "wb", buffering=0) as probe:

        def calm():
            nonlocal calm_since
            began = time.monotonic()
            probe.write(b".")
            os.fdatasync(probe.fileno())
            if time.monotonic() - began > STALL_S:
                calm_since = time.monotonic()
            return time.monotonic() - calm_since > CALM_S

        wait_for(calm, "the disk to stop stalling", timeout=300)


def prepared(lab, options):
    cluster = Cluster(lab).form(options.nodes)
    cluster.run("queue", "create", QUEUE)
    fill(cluster, QUEUE, options.backlog_mb * 10_000)
    cluster.wait_healthy(timeout=600)
    await_calm_disk(lab.folder)
    return cluster


def report(what, gaps):
    median, longest = statistics.median(gaps) * 1000, max(gaps) * 1000
    print(f"{what}: longest gap {longest:.0f} ms (median of {len(gaps)}: {median:.0f} ms)")


def failover(lab, options):
    """gaps when a broker is killed, and when the owner is killed, frozen or stopped"""
    cluster = prepared(lab, options)
    owner = cluster.owner(QUEUE)
    cases = {
        "no fault": (owner, lambda _: None),
        "another broker killed": (cluster.others(owner)[0], Node.kill),
        "owner killed": (owner, Node.kill),
        "owner frozen": (owner, Node.freeze),
        "owner given SIGTERM": (owner, Node.stop),
    }
    for what, (victim, fault) in cases.items():
        gaps = []
        for _ in range(options.rounds or 3):
            wait_for(lambda: cluster.owner(QUEUE) is owner, "the preferred owner to be back")
            with probing(cluster, gaps):
                fault(victim)
                time.sleep(AFTERMATH_S)
            if victim.running:
                victim.thaw()
            else:
                victim.start()
            cluster.wait_healthy(timeout=600)
        report(what, gaps)


def grow(lab, options):
    """gaps under load while the cluster doubles, and while its first nodes are drained"""
    cluster = prepared(lab, options)
    old = list(cluster.nodes)
    load = Workload(cluster).start()

    def double():
        for _ in old:
            cluster.add()
        cluster.wait_healthy(timeout=3600)

    def drain():
        for node in old:
            cluster.run("node", "drain", node.name, "--yes", timeout=3600)
        for node in old:
            node.finish(timeout=600)

    for step in (double, drain):
        gaps, start = [], time.monotonic()
        with probing(cluster, gaps):
            step()
        report(f"{step.__name__}, in {time.monotonic() - start:.1f} s", gaps)
    print(f"no violation in {len(load.finish())} calls")


def full_load(lab, options):
    """takeovers while `shardq bench` saturates the cluster"""
    cluster = Cluster(lab).form(options.nodes)
    workloads = itertools.cycle(["fill-drain", "together", "connections", "keyed"])
    runs, deadline = 0, time.monotonic() + options.seconds
    while time.monotonic() < deadline:
        print(cluster.run("bench", "--workload", next(workloads), timeout=600).stdout, end="")
        runs += 1
    logs = "".join(node.log for node in cluster.nodes)
    takeovers, suspicions = logs.count("took over"), logs.count("is down")
    print(f"in {runs} runs: {takeovers} takeovers; a node was thought down {suspicions} times")


def starved(lab, options):
    """takeovers under load while the owner, and then every process, is starved of CPU"""
    cluster = prepared(lab, options)
    load = Workload(cluster).start()
    run = SimpleNamespace(lab=lab, random=random.Random(0), note=lambda *_: None)

    def count(words):
        return sum(node.log.count(words) for node in cluster.nodes)

    everything = [*cluster.nodes, *cluster.etcd.members]
    for what, victims in {"the owner": [cluster.owner(QUEUE)], "everything": everything}.items():
        takeovers, silences = count("took over"), count("is silent")
        rounds = options.rounds or 3
        for _ in range(rounds):
            with starvation.starved(run, victims):
                time.sleep(STARVED_S)
            cluster.wait_healthy()
        print(
            f"{what} starved {rounds} times for {STARVED_S} s: {count('took over') - takeovers} "
            f"takeovers; a node was thought silent {count('is silent') - silences} times"
        )
    print(f"no violation in {len(load.finish())} calls")
