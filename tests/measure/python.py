"""The Python package: how fast consume() is, and how long AsyncClient holds up an event loop."""

import asyncio
import itertools
import statistics
import time

import shardq
from harness import Cluster, Node, Security, wait_for

KEYS = 1000
BODY = "x" * 100
CONCURRENCY = 16
TICK_S = 0.001
AFTERMATH_S = 2
REQUESTS_AT_ONCE = 16


def consume_rate(cluster, count, asynchronous, settings, **options):
    """It counts only if each key's messages came once and in order, and all were acked."""
    name, last_seqs = cluster.lab.name("q"), {}

    def handle(message):
        assert message.seq == last_seqs.get(message.key, message.seq - KEYS) + KEYS
        last_seqs[message.key] = message.seq

    async def handle_async(message):
        handle(message)

    async def consume_async():
        async with shardq.AsyncClient(cluster.servers) as client:
            await client.queue(name).consume(handle_async, wait=0, **options)

    with shardq.Client(cluster.servers) as client:
        queue = client.queue(name)
        queue.create(**settings)
        with queue.producer() as producer:
            for number in range(count):
                producer.send(BODY, key=f"key {number % KEYS}")
        began = time.monotonic()
        if asynchronous:
            asyncio.run(consume_async())
        else:
            queue.consume(handle, wait=0, **options)
        seconds = time.monotonic() - began
        assert (queue.show().depth, max(last_seqs.values())) == (0, count)
        queue.delete()
    return count / seconds


def consume(lab, options):
    """--count (default 100,000) messages over 1,000 keys through Python's consume()"""
    cluster, count = Cluster(lab).form(options.nodes), options.count or 100_000
    limited, many = {"max_deliveries": 5, "dead_letter": "dead"}, {"concurrency": CONCURRENCY}
    # The slow cases get a part of the count.
    for asynchronous, settings, arguments, part in [
        (False, {}, many, 1),
        (True, {}, many, 1),
        (False, {}, {"prefetch": 1000}, 1),
        (False, limited, many | {"prefetch": 1000}, 1),
        (False, limited, many, 20),
        (False, {}, {}, 100),
    ]:
        rates = [
            consume_rate(cluster, max(count // part, 1), asynchronous, settings, **arguments)
            for _ in range(options.rounds or 3)
        ]
        print(
            f"{'AsyncClient' if asynchronous else 'Client'} {arguments}, queue {settings}: "
            f"{statistics.median(rates):,.0f} messages/s (the slowest run: {min(rates):,.0f})"
        )


async def longest_pause(queue, fault):
    """Runs an app that enqueues and consumes as fast as it can, with `fault` in another thread.
    Returns the longest time between two ticks of its loop, and the messages that it handled."""
    stop, handled, pause = asyncio.Event(), itertools.count(), 0.0

    async def serve_requests(key):
        while not stop.is_set():
            await queue.enqueue(BODY, key=key)

    async def handle(_):
        next(handled)

    async with asyncio.TaskGroup() as tasks:
        for number in range(REQUESTS_AT_ONCE):
            tasks.create_task(serve_requests(f"key {number}"))
        tasks.create_task(queue.consume(handle, concurrency=CONCURRENCY, stop=stop))
        faulting = tasks.create_task(asyncio.to_thread(fault))
        while not faulting.done():
            began = time.monotonic()
            await asyncio.sleep(TICK_S)
            pause = max(pause, time.monotonic() - began)
        stop.set()
    return pause, next(handled)


def loop_pauses(lab, options):
    """the longest pause of an asyncio app's loop when its queue's owner is killed or frozen"""
    security = Security(lab)
    cluster = Cluster(lab, security=security).form(options.nodes)
    cluster.run("queue", "create", "q")
    owner = cluster.owner("q")

    async def run_app(fault):
        def strike():
            time.sleep(AFTERMATH_S / 2)
            fault(owner)
            time.sleep(AFTERMATH_S)

        credentials = {"access_key": security.root, "tls": security.authority.cert}
        async with shardq.AsyncClient(owner.address, **credentials) as client:
            return await longest_pause(client.queue("q"), strike)

    cases = {"no fault": lambda _: None, "owner killed": Node.kill, "owner frozen": Node.freeze}
    for what, fault in cases.items():
        results = []
        for _ in range(options.rounds or 3):
            wait_for(lambda: cluster.owner("q") is owner, "the preferred owner to be back")
            results.append(asyncio.run(run_app(fault)))
            if owner.running:
                owner.thaw()
            else:
                owner.start()
            cluster.wait_healthy()
        pauses, counts = zip(*results, strict=True)
        print(
            f"{what}: longest pause {max(pauses) * 1000:.1f} ms in {len(pauses)} runs, "
            f"which handled {sum(counts):,} messages"
        )
