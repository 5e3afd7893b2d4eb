"""The Python package while nodes die, freeze and refuse."""

import math
import threading
import time
import zlib
from concurrent.futures import ThreadPoolExecutor

import pytest
import shardq
from harness import LOOPBACK, Node, wait_for
from harness.tunnel import Tunnel


def test_nothing_is_lost_or_repeated_when_owners_are_killed_or_frozen(cluster):
    stop, taken = threading.Event(), []

    def produce():
        tickets = []
        with queue.producer() as producer:
            while not stop.is_set():
                # Large enough to keep several batches in flight.
                tickets += [producer.send(f"{len(tickets) + n:<20000}") for n in range(50)]
                tickets[max(len(tickets) - 100, 0)].result()
        return [ticket.result().seq for ticket in tickets]

    def consume():
        while not producing.done() or len(taken) < len(producing.result()):
            taken.extend((each.seq, int(each.body)) for each in queue.dequeue(60, wait=0.1))

    def wait_progress():
        goal = len(taken) + 300
        wait_for(lambda: len(taken) > goal or consuming.done(), "messages to flow")

    cluster.run("queue", "create", "q")
    with shardq.Client(cluster.owner("q").address) as client, ThreadPoolExecutor() as pool:
        queue = client.queue("q")
        producing = pool.submit(produce)
        consuming = pool.submit(consume)
        try:
            for fault, cure in (Node.kill, Node.start), (Node.freeze, Node.thaw):
                wait_progress()
                fault(owner := cluster.owner("q"))
                wait_progress()
                assert queue.show().partitions[0].owner != owner.name
                cure(owner)
                cluster.wait_healthy()
        finally:
            stop.set()
        seqs = producing.result()
        consuming.result()
        assert seqs == list(range(1, len(seqs) + 1))
        assert taken == [(seq, seq - 1) for seq in seqs]
        assert queue.dequeue() == []


def test_a_worker_finishes_each_job_once_though_the_owner_dies_under_it(cluster):
    done = []

    def handle(job):
        done.append((job.key, int(job.body)))
        if len(done) == 10:
            cluster.owner("q", job.partition).kill()

    with shardq.Client(cluster.servers) as client:
        queue = client.queue("q")
        queue.create(partitions=3)
        with queue.producer() as producer:
            for job in range(40):
                producer.send(str(job), key=f"key {job % 8}")
        queue.consume(handle, wait=0)
        assert queue.show().depth == 0
    by_key = sorted(done, key=lambda job: job[0])
    assert by_key == sorted((f"key {job % 8}", job) for job in range(40))


def test_a_partition_without_an_owner_holds_up_no_other(cluster):
    """Without etcd, nobody takes over from the owner that is killed."""
    with shardq.Client(cluster.servers) as client, ThreadPoolExecutor(1) as pool:
        queue = client.queue("q")
        queue.create(partitions=8)
        owners = [partition.owner for partition in queue.show().partitions]
        live = next(index for index, owner in enumerate(owners) if owner != owners[0])
        key = next(str(it) for it in range(999) if zlib.crc32(str(it).encode()) % 8 == live)
        cluster.etcd.members[0].freeze()
        cluster[owners[0]].kill()
        taking = pool.submit(queue.dequeue)
        queue.enqueue("a", key=key, delay=0.5)  # the call has found its partition empty by then
        assert [message.body for message in taking.result()] == [b"a"]


def test_a_refusal_is_told_from_an_unknown_outcome(lab):
    node = lab.standalone()
    node.run("queue", "create", "q")
    with shardq.Client(node.address, timeout=4) as client, ThreadPoolExecutor() as pool:
        queue = client.queue("q")
        producer = queue.producer()
        producer.send("stored").result()
        node.freeze()
        ticket = producer.send("in doubt")
        peek = pool.submit(queue.peek)
        with pytest.raises(shardq.OutcomeUnknown):
            ticket.result()
        for call in producer.flush, lambda: producer.send("too late"):
            with pytest.raises(shardq.OutcomeUnknown):
                call()
        assert isinstance(peek.exception(), shardq.Unavailable)

    for address in f"{LOOPBACK.ip}:{lab.port()}", node.address:
        with shardq.Client(address, timeout=0.3) as client, pytest.raises(shardq.Unavailable):
            client.queue("q").enqueue("never sent")
    node.thaw()
    assert node.run("dequeue", "q", "--all").lines in (["stored"], ["stored", "in doubt"])


def test_a_producers_tickets_say_exactly_what_a_full_disk_took(lab):
    node = lab.standalone(max_disk="16MiB")
    with shardq.Client(node.address) as client:
        queue, tickets = client.queue("q"), []
        with pytest.raises(shardq.Full), queue.producer() as producer:
            for _ in range(1000):
                tickets.append(producer.send(bytes(100_000)))
        stored = queue.show().depth
    assert [ticket.result().seq for ticket in tickets[:stored]] == list(range(1, stored + 1))
    assert 0 < stored < len(tickets)
    for ticket in tickets[stored:]:
        with pytest.raises(shardq.Full):
            ticket.result()


def test_a_batch_behind_one_of_duplicates_is_stored_after_a_restart(lab):
    """Both batches wait for their session, and so are in flight together. The second is dropped."""
    with Tunnel(None) as tunnel, shardq.Client(tunnel.address, timeout=10) as client:
        node, body = lab.standalone(advertise=tunnel.address), bytes(300_000)
        tunnel.upstream = node.address
        node.run("enqueue", "q", "first", "--dedup-id", "known")
        producer = client.queue("q").producer()
        tunnel.hold_answers()
        tunnel.request_limit = 1.5 * len(body)
        duplicate, fresh = producer.send(body, dedup_id="known"), producer.send(body)
        tunnel.release_answers()
        assert duplicate.result().duplicate
        wait_for(lambda: tunnel.request_bytes > 2 * len(body), "the second batch to be dropped")
        node.stop()
        tunnel.request_limit = math.inf
        node.start()
        assert fresh.result().seq == 2


def test_a_producer_outwaits_a_rate_limit_and_a_single_call_does_not(node, queue):
    """`queue` has the usual timeout, and so makes the calls that must succeed."""
    queue.create(rate=1)
    queue.enqueue_batch(["x"] * 1000)
    with shardq.Client(node.address, timeout=2) as client:
        hasty = client.queue(queue.name)
        with hasty.producer() as producer:
            tickets = [producer.send(str(number)) for number in range(20)]
            with pytest.raises(shardq.Unavailable, match="rate limit of 1 "):
                hasty.enqueue("late")
            assert not any(ticket.done() for ticket in tickets)
            queue.update(rate=0)
    assert [ticket.result().seq for ticket in tickets] == list(range(1001, 1021))


def test_a_producer_cuts_its_batches_to_the_rate(node):
    with shardq.Client(node.address) as client:
        queue = client.queue(node.lab.name("q"))
        queue.create(rate=200)
        began = time.monotonic()
        with queue.producer() as producer:
            for _ in range(400):
                producer.send("x")
        assert time.monotonic() - began > (400 - 200 - 21) / 200
