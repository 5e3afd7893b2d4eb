"""The runs of shardq alone. Each gives the rows of one table. Heap means anonymous memory."""

import random
import threading
import time
from argparse import Namespace
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from bench.lab import evict, wait_for
from bench.lines import LineQueue
from bench.race import say
from bench.servers import addresses_of

MIB = 1 << 20
PAGES_PER_COMMAND = 512
SOAK_PERIODS = 10
SOAK_PAGES = 16

Table = list[dict[str, Any]]


def idle(nodes: list[Any], options: Namespace) -> Table:
    """each node's memory after --seconds (default 10) of nothing"""
    time.sleep(options.seconds or 10)
    kinds = {"resident MiB": "VmRSS", "heap MiB": "RssAnon"}
    return [
        {"node": node.name} | {name: node.memory(kind) / MIB for name, kind in kinds.items()}
        for node in nodes
    ]


@contextmanager
def sampling_heap(nodes: list[Any]) -> Iterator[list[float]]:
    """Gives a list that gathers the largest node's heap, in MiB."""
    samples: list[float] = []
    done = threading.Event()

    def sample() -> None:
        while not samples or not done.wait(0.05):
            samples.append(max(node.memory() for node in nodes) / MIB)

    with ThreadPoolExecutor() as pool:
        sampler = pool.submit(sample)
        try:
            yield samples
        finally:
            done.set()
        sampler.result()


def plain_read_rate(node: Any) -> float:
    """MiB a second, reading the node's files from start to end."""
    buffer, total, started = bytearray(MIB), 0, time.monotonic()
    for path in node.file_sizes():
        with suppress(FileNotFoundError), path.open("rb", buffering=0) as file:
            while read := file.readinto(buffer):
                total += read
    return total / MIB / (time.monotonic() - started)


def read_from_disk(nodes: list[Any]) -> float:
    """The MiB that these processes have had the disk read."""
    texts = (Path(f"/proc/{node.pid}/io").read_text() for node in nodes)
    return sum(int(text.partition("read_bytes:")[2].split()[0]) for text in texts) / MIB


def restart_cold(nodes: list[Any]) -> float:
    """Returns the disk's own rate, measured while they were down."""
    for node in nodes:
        node.stop()
    evict(nodes)
    disk_rate = plain_read_rate(nodes[0])
    evict(nodes)
    for node in nodes:
        node.start()
    wait_for(lambda: healthy(nodes[0]), "health after the restart")
    evict(nodes)  # what the audits of the start have read
    return disk_rate


def healthy(node: Any) -> bool:
    return any(status["healthy"] for status in node.run("status", "--json", status=None).objects)


def backlog(nodes: list[Any], options: Namespace) -> Table:
    """heap, and a drain from a cold cache, with a tenth and all of --backlog-mb"""
    queue = LineQueue(addresses_of(nodes), "backlog", [1024] * 1024, nodes[0].program)
    rows = []
    for megabytes in (options.backlog_mb / 10, options.backlog_mb):
        pages = max(1, round(megabytes * 1e6 / MIB))
        steps = [min(PAGES_PER_COMMAND, left) for left in range(pages, 0, -PAGES_PER_COMMAND)]
        say(f"filling and draining {pages} MiB in messages of 1 KiB")
        with sampling_heap(nodes) as filling:
            fill_seconds = sum(map(queue.enqueue, steps))
        disk_rate = restart_cold(nodes)
        read_before = read_from_disk(nodes)
        with sampling_heap(nodes) as draining:
            drain_seconds = sum(map(queue.dequeue, steps))
        rows.append(
            {
                "backlog MiB": pages,
                "fill MiB/s": pages / fill_seconds,
                "most heap filling, MiB": max(filling),
                "cold drain MiB/s": pages / drain_seconds,
                "all nodes' reads, MiB/s": (read_from_disk(nodes) - read_before) / drain_seconds,
                "plain cold read MiB/s": disk_rate,
                "most heap draining, MiB": max(draining),
            }
        )
    return rows


def soak(nodes: list[Any], options: Namespace) -> Table:
    """rates and file sizes over --seconds (default 600) of messages from 16 B to 256 KiB"""
    generator = random.Random(0)
    sizes = [int(2 ** generator.uniform(4, 18)) for _ in range(150)]
    queue = LineQueue(addresses_of(nodes), "soak", sizes, nodes[0].program)
    queue.enqueue(SOAK_PAGES)  # the queue is never empty, so freed pages lie among live ones
    rows: Table = []
    started = time.monotonic()
    for period in range(1, SOAK_PERIODS + 1):
        ends = started + (options.seconds or 600) * period / SOAK_PERIODS
        if rows and time.monotonic() >= ends:
            continue
        moved, seconds_in, seconds_out = 0.0, 0.0, 0.0
        while not moved or time.monotonic() < ends:
            pages = generator.randint(SOAK_PAGES // 2, SOAK_PAGES)
            seconds_in += queue.enqueue(pages)
            seconds_out += queue.dequeue(pages)
            moved += pages * queue.bytes_per_page / MIB
        rows.append(
            {
                "after seconds": round(time.monotonic() - started),
                "enqueue MiB/s": moved / seconds_in,
                "dequeue MiB/s": moved / seconds_out,
                "largest node's files, MiB": max(node.disk_bytes() for node in nodes) / MIB,
                "largest heap, MiB": max(node.memory() for node in nodes) / MIB,
            }
        )
        say(", ".join(f"{name} {value:.0f}" for name, value in rows[-1].items()))
    queue.dequeue(SOAK_PAGES)
    return rows


RUNS = {"idle": idle, "backlog": backlog, "soak": soak}
