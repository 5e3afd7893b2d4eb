"""A queue's rate limit. A loaded machine is only ever slower, so times are checked from below."""

import time

from harness import Backlog, wait_for


def test_producers_share_the_rate_and_keep_their_order(node):
    node.run("queue", "create", "q", "--rate", 400, "--partitions", 2)
    assert node.json("queue", "show", "q")["settings"]["rate"] == 400
    sent = {key: [f"{key}{i}" for i in range(300)] for key in "abde"}
    began = time.monotonic()
    producers = [
        node.spawn("enqueue", "q", "--key", key, stdin="\n".join(bodies))
        for key, bodies in sent.items()
    ]
    for producer in producers:
        assert len(producer.finish()) == 300
    assert time.monotonic() - began > (1200 - 400 - 2 * 41) / 400
    taken = node.run("dequeue", "q", "--all").lines
    assert {key: [body for body in taken if body[0] == key] for key in sent} == sent


def test_a_batch_above_the_rate_passes_and_only_its_own_queue_waits_for_it(node):
    node.run("queue", "create", "hot", "--rate", 1)
    node.run("enqueue", "hot", "--atomic", stdin="x\n" * 1000)
    stream = node.spawn("enqueue", "hot", "--timeout", "2s", stdin="a\nb\n")
    refused = node.run("enqueue", "hot", "--atomic", "late", "--timeout", "3s", status=1)
    assert "rate limit of 1 " in refused.stderr
    Backlog(node, "other").drain(node)
    assert stream.running and not stream.lines

    node.run("queue", "update", "hot", "--rate", 0)
    wait_for(lambda: not stream.running, "the stream to go on")
    assert stream.finish() == ["1001", "1002"]
