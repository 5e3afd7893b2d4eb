"""What it costs when very much waits in one queue. The sizes are multiplied by --scale."""

import time

from harness import wait_for
from harness.node import evict

from measure.bulk import mebibytes
from measure.stage import LONGEST_S, QUEUE, Stage, scaled

STUCK_KEYS = 1000
MESSAGES_IN_FLIGHT = 160_000  # A producer has about so many, which blurs the rate of a short run.
KEPT_ONE_IN = 50
SPARE_DISK_BYTES = 16 << 20
SETTLED_S = 20
# Delayed messages come due when a run that enqueues this many a second has done its other steps.
SLOWEST_FILL_RATE = 250_000
OTHER_STEPS_S = 15
DUE_SPREAD_S = 2  # as in bench/load/waiting.c


def settle_disk(stage, goal):
    """Waits until no store uses more than `goal`, or the fullest has stopped shrinking."""
    least, shrank_at = float("inf"), time.monotonic()
    with stage.step("the stores shrink"):
        while least > goal and time.monotonic() < shrank_at + SETTLED_S:
            time.sleep(0.5)
            used = max(stage.cluster.stored_bytes().values())
            if used < least:
                least, shrank_at = used, time.monotonic()
    print(f"  the fullest store uses {mebibytes(used)}, against a goal of {mebibytes(goal)}")


def print_disk(stage):
    print(f"  the fullest store uses {mebibytes(max(stage.cluster.stored_bytes().values()))}")


def dedup(lab, options):
    """50 million random UUIDs as dedup ids, in a window of a day"""
    stage, count = Stage(lab, options), scaled(options, 50_000_000)
    stage.create("--dedup-window", "1d")
    report = stage.move("fill", "fill", count, uuid_seed=1)
    assert not report["duplicates"], report
    if count // 10 > 2 * MESSAGES_IN_FLIGHT:
        print(f"  over the last tenth: {report['last_tenth_per_second']:,} enqueues a second")
    count += stage.fill_steadily(options, uuid_seed=2)
    if options.cold:
        evict(stage.cluster.nodes)
    stage.move("drain the messages, and keep their ids", "drain", count)
    print_disk(stage)
    stage.pass_fresh()
    stage.take_over()
    repeats = min(count, 10_000)
    report = stage.move("repeat the oldest ids", "fill", repeats, uuid_seed=1)
    assert report["duplicates"] == repeats, report
    stage.cluster.run("queue", "update", QUEUE, "--dedup-window", "1ms")
    print("the window is cut to 1 ms, so that the ids expire")
    settle_disk(stage, SPARE_DISK_BYTES)
    stage.finish()


def delayed(lab, options):
    """20 million delayed messages, which come due after --due-in seconds"""
    stage, count = Stage(lab, options), scaled(options, 20_000_000)
    stage.create("--unordered")
    due_in = options.due_in or OTHER_STEPS_S + count / SLOWEST_FILL_RATE
    due_at = time.time() + due_in
    try:
        stage.move("fill", "fill", count, due_ms=int(due_at * 1000))
        stage.pass_fresh()
        print_disk(stage)
        count += stage.fill_steadily(options, due_ms=int(due_at * 1000))
        print(f"  {stage.counts()['delayed']:,} are counted as delayed")
        stage.take_over()
    finally:
        assert time.time() < due_at, f"they came due too soon; give --due-in over {due_in:.0f}"
    with stage.step("wait until they are due"):
        time.sleep(due_at + DUE_SPREAD_S - time.time())
        wait_for(lambda: not stage.counts()["delayed"], "the delays to end", LONGEST_S)
    stage.move("drain", "drain", count)
    stage.finish()


def stuck_keys(lab, options):
    """20 million messages behind 1,000 keys whose first messages are leased"""
    stage, count = Stage(lab, options), scaled(options, 20_000_000)
    stage.create()
    stage.load("fill", count=STUCK_KEYS, keys=STUCK_KEYS, key="stuck")
    assert stage.load("lease", count=STUCK_KEYS, receipts=stage.receipts)["messages"] == STUCK_KEYS
    stage.move("fill", "fill", count, keys=STUCK_KEYS, key="stuck")
    stage.pass_fresh()
    print_disk(stage)
    count += stage.fill_steadily(options, keys=STUCK_KEYS, key="stuck")
    stage.take_over()
    stage.move("free the keys", "ack", STUCK_KEYS, receipts=stage.receipts)
    stage.move("drain", "drain", count)
    stage.finish()


def leases(lab, options):
    """1 million leases"""
    stage, count = Stage(lab, options), scaled(options, 1_000_000)
    stage.create("--unordered")
    stage.move("fill", "fill", count)
    stage.move("lease", "lease", count, receipts=stage.receipts)
    stage.pass_fresh()
    stage.move("drain those", "drain", stage.fill_steadily(options))
    stage.take_over()
    stage.move("drain by acks", "ack", count, receipts=stage.receipts)
    assert stage.counts()["depth"] == 0
    stage.finish()


def sparse(lab, options):
    """the disk in use when one in fifty of 400,000 messages of 1 KiB is never acked"""
    stage, count, size = Stage(lab, options), scaled(options, 400_000), 1024
    stage.create("--unordered")
    stage.move("fill", "fill", count, size=size)
    print_disk(stage)
    stage.move("ack the rest", "lease", count, keep_every=KEPT_ONE_IN, receipts=stage.receipts)
    live = stage.counts()["depth"]
    print(f"  {live:,} messages stay, with bodies of {mebibytes(live * size)}")
    settle_disk(stage, 3 * live * size + SPARE_DISK_BYTES)
    kept = stage.cluster.run("peek", QUEUE, "--count", live, timeout=LONGEST_S).lines
    assert kept == ["x" * size] * live, f"{len(kept)} of {live} could be read"
    stage.finish()


def fair(lab, options):
    """the place of a quiet tenant's message behind 10 million of another's, with --fair"""
    stage, count = Stage(lab, options), scaled(options, 10_000_000)
    for order, settings in {"ordered": [], "unordered": ["--unordered"]}.items():
        stage.create("--fair", *settings)
        stage.move(f"fill an {order} queue", "fill", count, keys=1000, key="busy/")
        stage.load("drain", count=1)
        stage.cluster.run("enqueue", QUEUE, "hello", "--key", "quiet/0")
        with stage.step("dequeue until the quiet tenant's message"):
            place = stage.load("drain", count=count + 1, key="quiet/0")["messages"]
        print(f"  it came as number {place:,}")
        stage.cluster.run("queue", "delete", QUEUE, "--yes")
    stage.finish()
