"""The rate of one FIFO queue through the SQS API, under the load of bench/load/sqs.c."""

import json
import resource

from harness import BINARY, Cluster
from harness.commands import flags
from harness.sqs import post

from measure.stage import scaled, watching_heaps

PROGRAM = BINARY.parent / "bench" / "bench_sqs"


def load(cluster, queue, **settings):
    """Spreads the load over all nodes, and returns what the program reports."""
    created = {"QueueName": queue, "Attributes": {"FifoQueue": "true"}}
    url = post(cluster.nodes[0], "CreateQueue", created)["QueueUrl"]
    addresses = [node.http for node in cluster.nodes]
    (line,) = cluster.lab.spawn(PROGRAM, *flags(settings), url, *addresses).finish(timeout=3600)
    report, state = json.loads(line), cluster.json("queue", "show", queue)
    assert (state["depth"], state["partitions"][0]["tail"]) == (0, report["messages"]), state
    return report | {"takeovers": state["partitions"][0]["term"] - 1}


def fifo_rate(lab, options):
    """--count (default 4 million) messages through one SQS FIFO queue, at the default memory"""
    count = options.count or scaled(options, 4_000_000)
    cluster = Cluster(lab).form(options.nodes)

    def cpu_seconds():
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return sum(node.cpu_seconds() for node in cluster.nodes), sum(children[:2])

    for number in range(options.rounds or 1):
        before = cpu_seconds()
        with watching_heaps(cluster.nodes) as peaks:
            report = load(cluster, f"load{number}.fifo", count=count)
        nodes, tool = (after - start for start, after in zip(before, cpu_seconds(), strict=True))
        print(
            f"{report['messages'] / report['seconds']:,.0f} messages/s, in order, over "
            f"{report['seconds']:.1f} s, with {report['takeovers']} takeovers; "
            f"heap at most {max(peaks.values()) >> 20} MiB; "
            f"CPU: nodes {nodes:.1f} s, load program {tool:.1f} s"
        )
        cluster.run("queue", "delete", f"load{number}.fifo", "--yes")
