"""shardq bench against a real node."""

import json
import re
import signal
import time

import pytest
from harness import wait_for


def queues(node):
    return node.run("queue", "list", "--json", status=None).objects


@pytest.mark.parametrize(
    ("flags", "workload", "count", "consumer"),
    [
        ([], "fill-drain", 20000, "dequeue"),
        (["--size", "1MiB"], "fill-drain", 20, "dequeue"),
        (["--workload", "together", "--size", "8"], "together", 20000, "dequeue"),
        (["--workload", "Single"], "single", 50, "dequeue"),
        (["--connections", "16"], "connections", 250, "dequeue"),
        (["--keys", "100"], "keyed", 5000, "receive+ack"),
    ],
)
def test_a_workload_brings_everything_back_and_leaves_no_queue(
    node, flags, workload, count, consumer
):
    scores = node.run("bench", *flags, "--count", count, "--json").objects
    assert [(score["workload"], score["phase"], score["messages"]) for score in scores] == [
        (workload, "enqueue", count),
        (workload, consumer, count),
    ]
    latency = scores[0]["latency_ms"]
    assert 0 < latency["p50"] <= latency["p99"] <= latency["max"]
    assert queues(node) == []


def test_partitions_that_step_side_by_side_each_keep_their_order(node):
    flags = [["--keys", 100], ["--workload", "together"]] * 2
    for bench in [node.spawn("bench", *each, "--count", 30000, "--json") for each in flags]:
        assert [json.loads(score)["messages"] for score in bench.finish()] == [30000, 30000]


def test_a_stall_shows_in_every_message_that_was_due_during_it(node):
    bench = node.spawn("bench", "--rate", 100, "--count", 500, "--json")
    wait_for(lambda: re.search(r"dequeue [1-9]", bench.log), "progress")
    bench.freeze()
    # The stall itself is the input here: half of the 100 sends due in it wait 500 ms or more.
    time.sleep(1)
    bench.thaw()
    for score in map(json.loads, bench.finish()):
        assert score["seconds"] >= 4.99
        assert score["latency_ms"]["p99"] >= 500


def test_a_message_that_was_not_sent_fails_the_run_with_no_figures(node):
    bench = node.spawn("bench", "--rate", 10, "--count", 100000)
    queue = wait_for(lambda: re.search(r"bench-\w{16}", bench.log), "the start")[0]
    node.run("enqueue", queue, "intruder")
    assert bench.finish(status=1) == []
    assert "seq_id" in bench.log
    assert queues(node) == []


def test_ctrl_c_removes_the_queue_and_prints_no_figures(node):
    bench = node.spawn("bench", "--rate", 10, "--count", 100000)
    wait_for(lambda: "temporary queue" in bench.log, "the start")
    bench.signal(signal.SIGINT)
    assert bench.finish(status=1) == []
    assert "interrupted" in bench.log
    assert queues(node) == []


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--workload", "fastest"], "no workload 'fastest'"),
        (["--workload", "single", "--keys", "5"], "--keys is for"),
        (["--rate", "5", "--keys", "5"], "--rate is for"),
        (["--size", "2MiB"], "--size"),
    ],
)
def test_wrong_usage_is_named(node, flags, cause):
    assert cause in node.run("bench", *flags, status=2).stderr
