"""The rates of one ordered queue through the HTTP API, under the load of bench/load/api.c."""

import json

from harness import BINARY, Cluster
from harness.commands import flags

from measure.stage import scaled, watching_heaps

PROGRAM = BINARY.parent / "bench" / "bench_api"


def load(cluster, action, queue, **settings):
    """Spreads the load over all nodes, and returns the messages a second."""
    addresses = [node.http for node in cluster.nodes]
    program = cluster.lab.spawn(PROGRAM, *flags(settings), action, queue, *addresses)
    report = json.loads(program.finish(timeout=3600)[0])
    depth = cluster.json("queue", "show", queue)["depth"]
    assert depth == (report["messages"] if action == "enqueue" else 0), depth
    return report["messages"] / report["seconds"]


def rates(lab, options):
    """--count (default 2 million) messages through /v1 in batches of 100, at the default memory"""
    count = options.count or scaled(options, 2_000_000)
    cluster = Cluster(lab).form(options.nodes)
    for number in range(options.rounds or 1):
        for drain, idempotent in ("dequeue", None), ("receive", None), ("receive", True):
            queue = f"load{number}-{drain}-{idempotent}"
            with watching_heaps(cluster.nodes) as peaks:
                filling, draining = (
                    load(cluster, action, queue, count=count, idempotent=idempotent)
                    for action in ("enqueue", drain)
                )
            print(
                f"{'with' if idempotent else 'without'} an Idempotency-Key: "
                f"enqueue {filling:,.0f} messages/s, "
                f"{drain}{' and ack' if drain == 'receive' else ''} {draining:,.0f}; "
                f"heap at most {max(peaks.values()) >> 20} MiB"
            )
            cluster.run("queue", "delete", queue, "--yes")
