"""A planned switch loses and repeats nothing, and a forced one says what it may have cost."""

import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count, takewhile

import pytest
import shardq
from harness import wait_for
from harness.sites import wait_said


def produce(site, queue, acknowledged, stop):
    """Until it is refused."""
    with shardq.Client(site.servers) as client, pytest.raises(shardq.Invalid, match="handed over"):
        for number in takewhile(lambda _: not stop.is_set(), count()):
            client.queue(queue).enqueue(str(number), key=f"k{number % 5}")
            acknowledged.append(number)


def work(site, queue, handled, stop):
    with shardq.Client(site.servers) as client:
        while not stop.is_set():
            try:
                messages = client.queue(queue).receive(10, wait=0.1)
            except shardq.Invalid:
                return
            handled += [int(message.body) for message in messages]
            client.queue(queue).ack(*messages)


def test_a_planned_switch_under_load_loses_and_repeats_nothing(sites):
    source, target = sites.source, sites.target
    source.run("queue", "create", "busy", "--partitions", 3, "--lease", "5m")
    mirror = sites.mirror("busy")
    acknowledged, handled, stop = [], [], threading.Event()
    with ThreadPoolExecutor() as pool:
        try:
            load = [pool.submit(produce, source, "busy", acknowledged, stop)]
            load += [pool.submit(work, source, "busy", handled, stop) for _ in range(2)]
            wait_for(lambda: len(handled) > 100, "some load")
            wait_said(mirror, "caught up")
            result = target.json("queue", "promote", "busy")
            for each in load:
                each.result(timeout=60)
        finally:
            stop.set()
    assert not result["forced"] and not result["abandoned_leases"]
    assert sum(result["tails"]) == len(acknowledged)
    rest = [int(line) for line in target.run("dequeue", "busy", "--all", status=None).lines]
    assert sorted(handled + rest) == acknowledged
    assert "handed over" in source.run("dequeue", "busy", status=1).stderr


def test_a_lease_that_outlasts_the_drain_is_counted_and_delivered_again(sites):
    source, target = sites.source, sites.target
    source.run("enqueue", "slow", "a")
    (held,) = source.run("receive", "slow", "--lease", "1h").objects
    sites.mirror("slow")
    sites.wait_level("slow")
    assert target.json("queue", "promote", "slow", "--drain", "100ms")["abandoned_leases"] == 1
    source.run("ack", "slow", held["receipt"], status=1)
    (again,) = target.run("receive", "slow").objects
    assert (again["id"], again["deliveries"]) == (held["id"], 2)


def test_a_switch_that_no_mirror_carries_out_is_called_off(sites):
    source, target = sites.source, sites.target
    source.run("enqueue", "waiting", "a")
    mirror = sites.mirror("waiting")
    sites.wait_level("waiting")
    mirror.kill()
    asked = target.spawn("queue", "promote", "waiting", "--timeout", "3s", "--drain", "0")
    assert asked.wait() == 1 and "--force" in asked.log
    mirror.launch()
    source.run("enqueue", "waiting", "b")
    sites.wait_level("waiting")
    assert source.run("dequeue", "waiting", "--all").lines == ["a", "b"]


def test_dead_letters_go_back_and_forth_at_the_new_site_and_at_the_old_one_again(sites):
    old, new = sites.source, sites.target
    old.run("queue", "create", "jobs", "--max-deliveries", 1, "--dead-letter", "jobs.dead")
    old.run("enqueue", "jobs", "a", "b")
    for message in old.run("receive", "jobs", "--count", 2).objects:
        old.run("nack", "jobs", message["receipt"], "--reason", "declined")
    wait_for(lambda: old.json("queue", "show", "jobs.dead")["depth"] == 2, "the dead letters")
    sites.mirror("jobs")
    sites.wait_level("jobs", "jobs.dead")
    new.run("queue", "promote", "jobs", "jobs.dead")
    new.run("queue", "redrive", "jobs.dead", "--seq", 1)
    assert new.run("dequeue", "jobs").lines == ["a"]

    back = sites.mirror("jobs", back=True)
    wait_said(back, "jobs: the target still has the queue that was switched")
    for queue in "jobs", "jobs.dead":
        old.run("queue", "delete", queue)
    sites.wait_level("jobs", "jobs.dead")
    old.run("queue", "promote", "jobs", "jobs.dead")
    assert old.json("peek", "jobs.dead")["origin"]["reason"] == "declined"
    old.run("queue", "redrive", "jobs.dead")
    assert old.run("dequeue", "jobs").lines == ["b"]


def test_after_a_forced_promotion_the_two_histories_stay_apart(sites):
    old, new = sites.source, sites.target
    old.run("enqueue", "split", "common")
    mirror = sites.mirror("split")
    sites.wait_level("split")
    mirror.kill()
    old.run("enqueue", "split", "only old")
    said = new.run("queue", "promote", "split", "--force").stdout
    assert "up to seq_id 1" in said and "missing" in said and "delivered again" in said
    assert new.run("enqueue", "split", "only new").lines == ["2"]
    wait_said(mirror.launch(), "promoted by force")
    wait_said(sites.mirror("split", back=True), "messages which this one never got")
    seen = [site.run("peek", "split", "--count", 9, "--json").objects for site in (old, new)]
    assert [[each["body"] for each in site] for site in seen] == [
        ["common", "only old"],
        ["common", "only new"],
    ]
    assert seen[0][0]["id"] == seen[1][0]["id"] and seen[0][1]["id"] != seen[1][1]["id"]


def test_a_source_that_was_handed_over_can_be_taken_back(sites):
    source, target = sites.source, sites.target
    source.run("enqueue", "back", "a")
    sites.mirror("back")
    sites.wait_level("back")
    target.run("queue", "promote", "back")
    assert source.json("queue", "unmirror", "back")["unmirrored"] == 0
    assert "--force" in source.run("queue", "promote", "back", status=1).stderr
    source.run("enqueue", "back", "refused", status=1)
    source.run("queue", "promote", "back", "--force")
    source.run("enqueue", "back", "b")
    assert source.run("dequeue", "back", "--all").lines == ["a", "b"]
