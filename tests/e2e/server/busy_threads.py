"""Loads that keep all of a node's threads busy at once. `scripts/test races` runs them."""

import json
import os
from pathlib import Path

import pytest
from harness import Cluster, wait_for

from chaos.workload import WORK, Workload

# A small cache makes partitions evict each other's rounds, and read from the store.
# ThreadSanitizer makes a scrub dear, so more of them would leave a node no time for the load.
SETTINGS = {"max_memory": "64MiB", "scrub_interval": "2s"}
KEYS = [f"key{number}" for number in range(8)]
BODIES = [f"{number:05}" + "x" * 2000 for number in range(400)]
PATIENT = ["--timeout", "5m"]

pytestmark = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="one core has no helpers")


def has_helpers(node):
    threads = Path(f"/proc/{node.pid}/task").glob("*/comm")
    return any(name.read_text() == "helper\n" for name in threads)


def start_producers(target):
    target.run("queue", "create", "spent", "--partitions", 2)
    target.run("queue", "create", "wide", "--partitions", 8, "--dead-letter", "spent")
    target.run("group", "create", "wide", "late")
    lines = {key: "\n".join(f"{key} {body}" for body in BODIES) for key in KEYS}
    return [
        target.spawn("enqueue", "wide", "--key", key, *PATIENT, stdin=lines[key]) for key in KEYS
    ]


def start_consumer(target, queue):
    return target.spawn("dequeue", queue, "--count", len(KEYS) * len(BODIES), "--wait=5m", *PATIENT)


def assert_has_all_in_order(consumer):
    lines = consumer.finish(timeout=300)
    for key in KEYS:
        assert [line.split()[1] for line in lines if line.startswith(key)] == BODIES


def work(target, nodes, meanwhile):
    load = Workload(target, [WORK]).start()
    producers = start_producers(target)
    consumer = start_consumer(target, "wide")
    bench = target.spawn("bench", "--keys", 100, "--count", 1000, "--json", *PATIENT)
    wait_for(lambda: any(map(has_helpers, nodes)), "partitions to step side by side")
    meanwhile()
    for producer in producers:
        producer.finish(timeout=300)
    assert_has_all_in_order(consumer)

    # The other group's messages expire, so that all partitions send to two at once.
    target.run("queue", "update", "wide", "--ttl", "1s")
    assert_has_all_in_order(start_consumer(target, "spent"))
    assert [json.loads(score)["messages"] for score in bench.finish(timeout=300)] == [1000] * 2
    load.finish()
    for node in nodes:
        node.stop()


def test_a_standalone_node(lab):
    node = lab.standalone(**SETTINGS)
    work(node, [node], node.restart)


def test_a_cluster_through_a_takeover_and_a_join(lab):
    cluster = Cluster(lab, **SETTINGS).form(3)

    def upset():
        cluster["n2"].restart()
        cluster.add()

    work(cluster, cluster.nodes, upset)
