"""What a large backlog and many queues cost. Heap means anonymous memory."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from harness import Cluster, wait_for

from chaos.workload import Role, start_client, stop_clients
from measure.bulk import fill, mebibytes

IDLE_S = 20
MAKERS = 50


@contextmanager
def watching(what, node):
    """Prints how long the context took, and the node's greatest heap meanwhile."""
    done = threading.Event()

    def sample():
        peak = 0
        while not done.wait(0.01):
            peak = max(peak, node.memory())
        return max(peak, node.memory())

    with ThreadPoolExecutor() as pool:
        peak, start = pool.submit(sample), time.monotonic()
        try:
            yield
        finally:
            done.set()
        print(f"{what}: {time.monotonic() - start:.3f} s, heap at most {mebibytes(peak.result())}")


def backlog(lab, options):
    """a standalone node's heap and restart time with a backlog (default 2000 MB)"""
    node = lab.standalone()
    count = (options.backlog_mb or 2000) * 10_000
    with watching(f"enqueue {count} messages of 100 B", node):
        fill(node, "q", count)
    print(f"on disk: {mebibytes(node.disk_bytes())}")
    for what, end in (("SIGTERM", node.stop), ("kill -9", node.kill)):
        end()
        node.launch()
        with watching(f"from the start after {what} to a first message", node):
            assert node.json("peek", "q")["seq"] == 1
    with watching("dequeue them", node):
        consumer = node.spawn("dequeue", "q", "--all")
        assert consumer.wait(timeout=3600) == 0, consumer.log
    assert consumer.output_path.stat().st_size == count * 101


def queues(lab, options):
    """idle CPU, memory and the time to own them all again, with --count queues (default 10,000)"""
    cluster = Cluster(lab).form(options.nodes)
    count = options.count or 10_000
    start = time.monotonic()
    share = count // MAKERS
    count = share * MAKERS
    roles = [Role("scatter", f"q{n}-", max_count=share, pause_ms=1000) for n in range(MAKERS)]
    makers = [start_client(cluster, role) for role in roles]
    wait_for(lambda: all(maker.lines for maker in makers), "the queues", timeout=1200)
    stop_clients(makers)
    print(f"{count} queues made, with a message each, in {time.monotonic() - start:.1f} s")
    cluster.wait_healthy(timeout=600)

    time.sleep(IDLE_S / 2)
    before = {node: node.cpu_seconds() for node in cluster.nodes}
    time.sleep(IDLE_S)
    for node, spent in before.items():
        heap, resident = mebibytes(node.memory()), mebibytes(node.memory("VmRSS"))
        busy = (node.cpu_seconds() - spent) / IDLE_S
        print(f"{node} idle: {busy:.1%} of a core, heap {heap}, resident {resident}")

    def owned_by_survivors():
        members = cluster.json("status")["nodes"]
        return sum(member["partitions"] for member in members if member["id"] != "n1") >= count

    start = time.monotonic()
    cluster["n1"].kill()
    wait_for(owned_by_survivors, "every queue to have an owner", timeout=600)
    print(f"all have an owner again {time.monotonic() - start:.1f} s after kill -9 of n1")
    for role in roles:
        assert cluster.run("dequeue", f"{role.queue}0").lines == ["one"]
    print(f"{len(roles)} of them had given their message by {time.monotonic() - start:.1f} s")
