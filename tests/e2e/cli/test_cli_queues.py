"""The queue and group commands."""

import os
import pty

import pytest
from harness import wait_for


def show(node, queue="q", *flags):
    return node.json("queue", "show", queue, *flags)


def fail_once(node, queue="q"):
    node.run("nack", queue, node.json("receive", queue, "--wait", "20s")["receipt"])


def test_each_legal_name_is_its_own_queue_across_a_restart(node):
    names = ["x" * length for length in range(1, 81)]
    names += ["x" * 79 + "y", "Pay", "pay", ".", "..", "-q", "--json", "help"]
    for name in names:
        node.run("enqueue", "--", name, f"for {name}")
    node.restart()
    assert node.run("queue", "list").lines == sorted(names)
    for name in names:
        assert node.run("dequeue", "--all", "--", name).lines == [f"for {name}"]


@pytest.mark.parametrize("name", ["", "x" * 81, "a/b", "../a", "a b", "é", "\x1b[2J"])
def test_an_illegal_name_is_refused_and_leaves_nothing(node, name):
    for words in (["enqueue", name, "a"], ["enqueue", name], ["queue", "create", name]):
        error = node.run(*words, status=1).stderr
        assert "1 to 80 characters" in error
        assert "\x1b" not in error
    node.restart()
    assert node.run("queue", "list").lines == []


def test_settings_are_created_shown_and_updated(node):
    flags = "--partitions 3 --unordered --lease 1m --max-deliveries 4 --dead-letter dead"
    flags += " --dedup-window 1h --ttl 4d --retain 2s --stripe 8 --delay 500ms --rate 70"
    flags += " --max-bytes 5GiB --fair --tenant-rate 9 --tenant-leases 2"
    settings = {
        "partitions": 3,
        "unordered": True,
        "lease_ms": 60_000,
        "max_deliveries": 4,
        "dead_letter": "dead",
        "dedup_window_ms": 3_600_000,
        "ttl_ms": 345_600_000,
        "retain_ms": 2000,
        "stripe": 8,
        "delay_ms": 500,
        "rate": 70,
        "max_bytes": 5 << 30,
        "fair": True,
        "tenant_rate": 9,
        "tenant_leases": 2,
    }
    for _ in range(2):
        node.run("queue", "create", "q", *flags.split())
    node.run("queue", "create", "q", "--lease", "2m", status=1)
    assert show(node)["settings"] == settings
    assert len(show(node)["partitions"]) == 3
    node.run("queue", "update", "q", "--ttl", 0, "--dead-letter", "", "--fair=false")
    assert node.json("queue", "list", "q")["settings"] == settings | {
        "ttl_ms": 0,
        "dead_letter": "",
        "fair": False,
    }


def test_show_counts_for_one_group(node):
    node.run("enqueue", "q", *"abcd")
    node.run("group", "create", "q", "audit")
    node.run("dequeue", "q")
    node.run("receive", "q", "--count", 2)
    queue = show(node)
    assert (queue["name"], queue["depth"], queue["leased"]) == ("q", 3, 2)
    (partition,) = queue["partitions"]
    assert (partition["tail"], partition["pointer"], partition["damaged"]) == (4, 1, [])
    assert partition["owner"] == node.json("node", "list")["id"]
    audit = show(node, "q", "--group", "audit")
    assert (audit["depth"], audit["leased"]) == (4, 0)
    wait_for(lambda: show(node)["oldest_age_ms"] > 0, "the oldest message to have an age")
    assert "no group" in node.run("queue", "show", "q", "--group", "nobody", status=1).stderr
    rows = [line.split()[:3] for line in node.run("queue", "show", "q").lines]
    assert ["audit", "4", "0"] in rows


def test_expired_messages_are_counted(node):
    node.run("queue", "create", "q", "--ttl", "1ms")
    node.run("enqueue", "q", "a", "b")
    wait_for(lambda: show(node)["expired"] == 2, "both to expire")
    assert show(node)["depth"] == 0


def test_pause_purge_and_delete(node):
    node.run("enqueue", "q", "a")
    node.run("queue", "pause", "q")
    node.run("enqueue", "q", "b", "c")
    node.run("dequeue", "q", status=3)
    assert show(node)["paused"]
    node.run("queue", "resume", "q")
    assert node.run("dequeue", "q").lines == ["a"]
    assert node.json("queue", "purge", "q")["purged"] == 2
    assert node.run("enqueue", "q", "d").lines == ["4"]
    node.run("queue", "delete", "q")
    node.run("queue", "show", "q", status=1)
    assert node.run("enqueue", "q", "e").lines == ["1"]


@pytest.mark.parametrize(("answer", "status", "left"), [(b"\n", 1, ["q"]), (b"Y\n", 0, [])])
def test_a_terminal_is_asked_first(node, answer, status, left):
    node.run("queue", "create", "q")
    keyboard, terminal = pty.openpty()
    node.spawn("queue", "purge", "q", "--yes", stdin=terminal).finish()
    delete = node.spawn("queue", "delete", "q", stdin=terminal)
    wait_for(lambda: "[y/N]" in delete.log, "the question")
    os.write(keyboard, answer)
    delete.finish(status)
    assert node.run("queue", "list").lines == left
    os.close(keyboard)
    os.close(terminal)


def test_a_blocked_key_is_named_and_skipped(node):
    key = "bad\t\x1b[2J"
    node.run("queue", "create", "q", "--max-deliveries", 1)
    node.run("enqueue", "q", "--key", key, *"abcd")
    fail_once(node)
    blocked = node.json("queue", "blocked", "q")
    assert [blocked[name] for name in ("key", "seq", "deliveries", "waiting")] == [key, 1, 1, 3]
    assert node.run("queue", "blocked", "q").lines[1].startswith(r"bad\x09\x1b[2J  0 ")

    assert node.json("queue", "skip", "q", "--key", key)["skipped"] == 1
    assert node.json("queue", "skip", "q", 3)["skipped"] == 1
    node.run("queue", "skip", "q", 3, status=3)
    node.run("queue", "skip", "q", "--damaged", status=3)
    assert node.run("queue", "blocked", "q", "--json").lines == []
    assert node.run("dequeue", "q", "--all").lines == ["b", "d"]


def test_a_redrive_is_done_when_it_returns(node):
    node.run("queue", "create", "q", "--max-deliveries", 1, "--dead-letter", "dead")
    node.run("enqueue", "q", "a", "b")
    fail_once(node)
    fail_once(node)
    wait_for(lambda: show(node)["dead_lettered"] == 2, "two dead letters")
    origin = node.json("peek", "dead")["origin"]
    assert (origin["queue"], origin["seq"], origin["reason"]) == ("q", 1, "out_of_deliveries")
    assert node.json("queue", "redrive", "dead")["redrove"] == 2
    assert node.run("dequeue", "q", "--all").lines == ["a", "b"]
    assert show(node, "dead")["depth"] == 0


def test_a_group_seeks_by_seq_time_start_and_end(node):
    node.run("queue", "create", "q", "--retain", "1h")
    node.run("group", "create", "q", "audit")
    for body in "abc":
        node.run("enqueue", "q", body)
    times = [message["enqueued_at"] for message in node.run("peek", "q", "--all", "--json").objects]
    for target, expected in [
        (["--end"], ""),
        (["--seq", 3], "c"),
        (["--start"], "abc"),
        (["--time", times[1]], "abc"[times.index(times[1]) :]),
        (["--time", "1h ago"], "abc"),
    ]:
        assert node.json("group", "seek", "q", "audit", *target)["depth"] == len(expected)
        taken = node.run("dequeue", "q", "--all", "--group", "audit", status=0 if expected else 3)
        assert taken.lines == list(expected)

    groups = node.run("group", "list", "q", "--json").objects
    assert {group["name"]: group["depth"] for group in groups} == {"default": 3, "audit": 0}
    node.run("group", "delete", "q", "audit")
    node.run("dequeue", "q", "--group", "audit", status=1)


def test_a_seq_id_needs_its_partition_when_there_are_several(node):
    node.run("queue", "create", "q", "--partitions", 3)
    acks = node.run("enqueue", "q", "--key", "k", "--json", *"abcd").objects
    for words, left in [(["queue", "skip", "q", 1], 3), (["group", "seek", "q", "--seq", 4], 1)]:
        assert "several partitions" in node.run(*words, status=1).stderr
        node.run(*words, "--partition", acks[0]["partition"])
        assert show(node)["depth"] == left
