"""Small reads and commits on sound disks and a starved CPU. No node may suspect its store.

The threads that read the store have the lowest priority, on a CPU that a busy loop leaves to them
for moments only. So they are stopped at any point of a transaction, while commits overtake them.
LMDB's headers are also paged out again and again, as they would be if memory were short, so that a
reader often has to wait just as its transaction begins. Without root, that is left out.
"""

import ctypes
import mmap
import os
import re
import sys
import time
from contextlib import suppress
from pathlib import Path

from harness import Cluster, wait_for

from chaos.workload import Role, start_client

BUSY_LOOP = """
import random, sys, time
end = time.monotonic() + float(sys.argv[1])
while time.monotonic() < end:
    time.sleep(random.uniform(0, 0.0002))
    busy_until = time.monotonic() + 0.003
    while time.monotonic() < busy_until:
        pass
"""
PROCESS_MADVISE, MADV_PAGEOUT = 440, 21
LIBC = ctypes.CDLL(None, use_errno=True)
READING_THREADS = ("store-reader", "store-scrubber")
ALARM = re.compile(r".*(?:(?<! 0) damaged|store aside|examin).*")

# A node answers from memory for what it has just stored, so `backlog` is filled before a restart.
ROLES = [
    *[Role("enqueue", "stream", 1, 0)] * 3,
    Role("dequeue", "stream", 1, 0),
    *[Role("dequeue", "backlog", 1, 0)] * 2,
    *[Role("peek", "backlog", 1, 0)] * 4,
]


def starve(node, cpu):
    for thread in Path(f"/proc/{node.pid}/task").iterdir():
        with suppress(ProcessLookupError, FileNotFoundError):
            if (thread / "comm").read_text().strip() in READING_THREADS:
                os.sched_setaffinity(int(thread.name), {cpu})
                os.sched_setscheduler(int(thread.name), os.SCHED_IDLE, os.sched_param(0))


def headers_of(node):
    """Where the store's first two pages are in the node's memory, as a struct iovec."""
    maps = Path(f"/proc/{node.pid}/maps").read_text()
    start = re.search(r"^(\w+)-.*/store/data.mdb$", maps, re.MULTILINE)[1]
    return (ctypes.c_size_t * 2)(int(start, 16), 2 * mmap.PAGESIZE)


def page_out(node, pages):
    with suppress(ProcessLookupError):
        process = os.pidfd_open(node.pid)
        LIBC.syscall(PROCESS_MADVISE, process, pages, ctypes.c_size_t(1), MADV_PAGEOUT, 0)
        os.close(process)


def check(nodes):
    for node in nodes:
        assert node.running, f"{node} exited:\n{node.log[-2000:]}"
        alarms = ALARM.findall(node.log)
        assert not alarms, f"{node}: {alarms}"


def commits(node):
    def answer():
        status, text = node.get("/metrics")
        return status == 200 and text

    page = wait_for(answer, f"the metrics of {node}")
    return int(re.search(r"^shardq_fsync_duration_seconds_count\S* (\d+)", page, re.MULTILINE)[1])


def run(lab, size, seconds):
    """Returns how many commits the nodes made."""
    settings = {"scrub_interval": "1ms"}
    target = Cluster(lab, **settings).form(size) if size > 1 else lab.standalone(**settings)
    nodes = target.nodes if size > 1 else [target]
    target.run("queue", "create", "stream")
    target.run("enqueue", "backlog", stdin="message\n" * 100_000)
    for node in nodes:
        node.stop()
        node.start().wait_until("/readyz")

    before = sum(map(commits, nodes))
    cpu = min(os.sched_getaffinity(0))
    os.sched_setaffinity(
        lab.spawn(sys.executable, "-c", BUSY_LOOP, seconds, name="busy").pid, {cpu}
    )
    for node in nodes:
        starve(node, cpu)
    for seed, role in enumerate(ROLES, 1):
        start_client(target, role, seed)

    headers = {node: headers_of(node) for node in nodes}
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        check(nodes)
        for _ in range(100):
            for node in nodes:
                page_out(node, headers[node])
            time.sleep(0.002)
    wait_for(lambda: check(nodes) or sum(map(commits, nodes)) > before, "a commit")
    return sum(map(commits, nodes)) - before
