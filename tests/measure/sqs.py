"""The rate of one FIFO queue through the SQS API, under the load of bench/load/sqs.c."""

import json
import resource

from harness import BINARY, Cluster
from harness.commands import flags
from harness.sqs import post

PROGRAM = BINARY.parent / "bench" / "bench_sqs"
# The table of dedup ids has 3/16 of --max-memory, and an id as long as a UUID takes 80 bytes.
MEMORY_PER_ID = 80 * 16 // 3 + 1
DEFAULT_MEMORY = 512 << 20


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
    """--count (default 600,000) messages sent, received and deleted through the SQS API"""
    count = options.count or 600_000
    memory = max(DEFAULT_MEMORY, count * MEMORY_PER_ID)
    print(f"--max-memory: {memory >> 20} MiB")
    cluster = Cluster(lab, max_memory=memory).form(options.nodes)

    def cpu_seconds():
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return sum(node.cpu_seconds() for node in cluster.nodes), sum(children[:2])

    for number in range(options.rounds):
        before = cpu_seconds()
        report = load(cluster, f"load{number}.fifo", count=count)
        nodes, tool = (after - start for start, after in zip(before, cpu_seconds(), strict=True))
        print(
            f"{report['messages'] / report['seconds']:,.0f} messages/s, in order, over "
            f"{report['seconds']:.1f} s, with {report['takeovers']} takeovers; "
            f"CPU: nodes {nodes:.1f} s, load program {tool:.1f} s"
        )
        cluster.run("queue", "delete", f"load{number}.fifo", "--yes")
