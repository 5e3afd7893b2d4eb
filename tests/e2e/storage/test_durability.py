"""A standalone node keeps its promises through kill -9."""

import random
import time

from harness import Backlog, wait_for

from chaos.workload import Workload


def test_repeated_kills_under_many_clients_lose_and_repeat_nothing(node):
    load = Workload(node).start()
    moments = random.Random(1)
    for _ in range(12):
        node.restart()
        # Some kills meet a node that is still recovering, the others one in full flow.
        if moments.random() < 0.7:
            load.wait_progress()
        time.sleep(moments.uniform(0, 0.05))
    load.finish()


def test_streaming_commands_ride_through_kills(node):
    bodies = {name: [f"{name}{index}" for index in range(150_000)] for name in "abc"}
    node.run("queue", "create", "q")
    producers = {name: node.spawn("enqueue", "q", stdin="\n".join(bodies[name])) for name in bodies}
    consumers = [node.spawn("dequeue", "q", "--count", 225_000, "--wait", "1m") for _ in range(2)]

    def printed():
        return sum(client.output_path.stat().st_size for client in consumers)

    def busy():
        return any(client.running for client in consumers)

    for _ in range(8):
        before = printed()
        wait_for(lambda before=before: printed() > before or not busy(), "more to be dequeued")
        node.restart()

    seq_of = {}
    for name, producer in producers.items():
        seqs = [int(line) for line in producer.finish()]
        assert seqs == sorted(seqs)
        seq_of.update(zip(bodies[name], seqs, strict=True))
    taken = [[seq_of[body] for body in consumer.finish()] for consumer in consumers]
    assert all(seqs == sorted(seqs) for seqs in taken)
    assert sorted(taken[0] + taken[1]) == list(range(1, 450_001))
    node.restart().run("dequeue", "q", status=3)


def test_numbering_goes_on_after_everything_was_consumed(node):
    Backlog(node, "q", count=1000).drain(node)
    term = node.json("queue", "show", "q")["partitions"][0]["term"]
    node.restart()
    assert node.run("enqueue", "q", "next").lines == ["1001"]
    assert node.run("dequeue", "q", "--all").lines == ["next"]
    assert node.json("queue", "show", "q")["partitions"][0]["term"] > term
