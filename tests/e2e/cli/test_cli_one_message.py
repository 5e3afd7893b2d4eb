"""Finding one message, learning why it failed, and mending it."""

import json
import os
import subprocess
import zlib

import pytest
from harness import BINARY, Lab, wait_for


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("one-message")) as lab:
        yield lab.standalone()


@pytest.fixture
def q(node):
    return node.lab.name("q")


def enqueue(node, q, text):
    """Each word is a body, and its first letter is its key."""
    lines = [json.dumps({"key": word[0], "body": word}) for word in text.split()]
    node.run("enqueue", q, "--jsonl", stdin="\n".join(lines))


def fail_all(node, q, *flags, group="default"):
    taken = node.run("receive", q, "--count", 100, "--group", group).objects
    node.run("nack", q, *(it["receipt"] for it in taken), *flags)


def bodies(node, q, *flags, **options):
    return node.run("peek", q, "--all", *flags, status=None, **options).lines


def with_dead_letters(node, q):
    """The groups `default` and `mail` have each failed a1, a2 and b1."""
    dead = f"{q}.dead"
    node.run("queue", "create", q, "--max-deliveries", 1, "--dead-letter", dead)
    node.run("group", "create", q, "mail")
    enqueue(node, q, "a1 a2 b1")
    for count, group in (3, "default"), (6, "mail"):
        fail_all(node, q, "--reason", f"{group} is down", group=group)
        wait_for(lambda count=count: len(bodies(node, dead)) == count, "the dead letters")
    return dead


def test_peek_selects_in_every_partition_and_says_why_a_message_is_absent(node, q):
    node.run("queue", "create", q, "--partitions", 4)
    enqueue(node, q, "a1 b1 a2 d1 e2")
    assert bodies(node, q, "--key", "a") == ["a1", "a2"]
    assert sorted(bodies(node, q, "--text", "2")) == ["a2", "e2"]
    assert len(node.run("peek", q, "--text", "1", "--count", 2).lines) == 2
    assert "matches" in node.run("peek", q, "--key", "", status=3).stderr
    for command in ["peek"], ["queue", "skip"], ["queue", "redrive"]:
        assert "--partition, from 0 to 3" in node.run(*command, q, "--seq", 2, status=1).stderr
    assert "1024" in node.run("peek", q, "--text", "x" * 1025, status=1).stderr

    place = ["--partition", zlib.crc32(b"a") % 4]
    assert node.run("peek", q, "--seq", 2, *place).lines == ["a2"]
    assert "does not exist" in node.run("peek", q, "--seq", 9, *place, status=3).stderr
    node.run("queue", "skip", q, "--seq", 2, *place)
    assert "is done with message 2" in node.run("peek", q, "--seq", 2, *place, status=3).stderr


@pytest.mark.parametrize(
    ("given", "in_json"),
    [(b"no\n\x1b[2J\t\xc2\x9b", "no\n\x1b[2J\t\x9b"), (b"no\x1b\xff", "no\\x1b\\xff")],
)
def test_a_reason_is_shown_and_stays_harmless(node, q, given, in_json):
    enqueue(node, q, "a1 a2")
    receipt = node.json("receive", q)["receipt"]
    assert "1024" in node.run("nack", q, receipt, "--reason", "é" * 513, status=2).stderr
    node.run("nack", q, receipt, "--delay", "1h", "--reason", given)
    printed = node.run("peek", q, "--json")
    assert printed.objects[0]["reason"] == node.json("queue", "blocked", q)["last_nack"] == in_json

    plain, table = node.run("peek", q, "--seq", 1), node.run("queue", "blocked", q)
    assert plain.lines == ["a1"] and "nacked with: no\\x" in plain.stderr
    assert len(table.lines) == 2 and "no\\x" in table.lines[1]
    assert all(it.isprintable() for it in [*printed.lines, *table.lines, plain.stderr[:-1]])
    node.run("enqueue", q, "--jsonl", stdin=printed.raw)


def test_dead_letters_say_why_and_go_back_by_seq_key_or_group(node, q):
    dead = with_dead_letters(node, q)
    assert node.json("peek", dead, "--failed-in", "mail")["origin"] == {
        "queue": q,
        "seq": 1,
        "group": "mail",
        "deliveries": 1,
        "cause": "out_of_deliveries",
        "reason": "mail is down",
    }
    assert "mail is down" in node.run("peek", dead, "--seq", 4).stderr
    assert node.json("queue", "redrive", dead, "--seq", 2)["redrove"] == 1
    assert node.json("queue", "redrive", dead, "--seq", 2, status=3)["redrove"] == 0
    assert node.json("queue", "redrive", dead, "--key", "b")["redrove"] == 2
    assert node.json("queue", "redrive", dead, "--group", "mail")["redrove"] == 2
    node.run("queue", "redrive", dead, "--cancel", "--key", "a", status=2)
    assert bodies(node, dead) == ["a1"]
    assert bodies(node, q) == ["a2", "b1"]
    assert bodies(node, q, "--group", "mail") == ["b1", "a1", "a2"]


def test_a_command_for_the_wrong_group_or_queue_names_the_right_one(node, q):
    dead = with_dead_letters(node, q)
    for command in ["peek", q, "--key", "a"], ["queue", "redrive", q], ["queue", "blocked", q]:
        assert f"are in the queue {dead}" in node.run(*command, status=None).stderr
    assert "--failed-in" in node.run("peek", dead, "--group", "mail", status=1).stderr

    assert node.json("queue", "redrive", dead, "--failed-in", "mail")["redrove"] == 3
    said = node.run("queue", "blocked", q).stderr
    assert "for the group default" in said and "depth of 3: try --group mail" in said
    assert "try --group mail" in node.run("queue", "skip", q, "--key", "a", status=3).stderr


def test_a_plain_peek_says_why_to_a_terminal_and_not_to_a_script(node, q):
    dead = with_dead_letters(node, q)
    assert not node.run("peek", dead).stderr
    screen, terminal = os.openpty()
    with open(screen, "rb", buffering=0) as shown:
        with open(terminal, "wb") as errors:
            command = [BINARY, "peek", dead, "--server", node.address]
            assert subprocess.check_output(command, stderr=errors) == b"a1\n"
        assert b"default is down" in shown.readline()


def test_whoever_meets_a_pause_is_told_how_to_end_it(node, q):
    enqueue(node, q, "a1")
    node.run("group", "create", q, "mail")
    node.run("queue", "pause", q, "--group", "mail")
    of_queue, of_group = f"'shardq queue resume {q}'", f"'shardq queue resume {q} --group mail'"
    assert of_group in node.run("queue", "resume", q).stderr
    for command in "dequeue", "receive":
        assert of_group in node.run(command, q, "--group", "mail", status=3).stderr
    node.run("dequeue", q)
    assert not node.run("dequeue", q, status=3).stderr

    node.run("queue", "pause", q)
    assert of_queue in node.run("queue", "resume", q, "--group", "mail").stderr
    consumed = node.run("consume", q, "--workers", 2, "--wait", "1ms", "--", "cat")
    assert consumed.stderr.count(of_queue) == 1


def test_skip_takes_a_whole_key_or_a_groups_dead_letters(node, q):
    dead = with_dead_letters(node, q)
    node.run("queue", "skip", dead, "--all", status=2)
    node.run("queue", "skip", dead, 1, "--all", status=2)
    assert node.json("queue", "skip", dead, "--failed-in", "default")["skipped"] == 3
    assert node.json("queue", "skip", dead, "--key", "a", "--all")["skipped"] == 2
    node.run("queue", "skip", dead, "--key", "a", "--all", status=3)
    assert bodies(node, dead) == ["b1"]


def test_variables_that_are_set_for_other_commands_select_nothing(node, q):
    dead = with_dead_letters(node, q)
    env = {"SHARDQ_KEY": "a", "SHARDQ_SEQ": "3", "SHARDQ_PARTITION": "7", "SHARDQ_TEXT": "z"}
    assert len(bodies(node, dead, env=env)) == 6
    assert bodies(node, dead, env={"SHARDQ_PEEK_KEY": "b"}) == ["b1", "b1"]
    assert node.json("queue", "skip", dead, env=env | {"SHARDQ_ALL": "true"})["skipped"] == 1
    env["SHARDQ_GROUP"] = "mail"
    assert node.json("queue", "redrive", dead, env=env)["redrove"] == 5
    node.run("queue", "pause", q, env=env)
    shown = node.json("queue", "show", q)
    assert (shown["paused"], shown["paused_groups"]) == (True, [])


def test_one_group_is_paused_while_the_others_go_on(node, q):
    enqueue(node, q, "a1")
    node.run("group", "create", q, "mail")
    node.run("queue", "pause", q, "--group", "mail")
    node.run("queue", "pause", q, "--group", "none", status=1)
    node.run("dequeue", q, "--group", "mail", status=3)
    assert node.run("dequeue", q).lines == ["a1"]
    assert node.json("queue", "show", q)["paused_groups"] == ["mail"]
    assert [it["paused"] for it in node.run("group", "list", q, "--json").objects] == [False, True]
    assert "mail (paused)" in node.run("queue", "show", q).stdout
    node.run("queue", "resume", q, "--group", "mail")
    assert node.run("dequeue", q, "--group", "mail").lines == ["a1"]


def test_consume_gives_the_ending_and_the_last_line_as_the_reason(node, q, tmp_path):
    gate = tmp_path / "gate"
    late = f"(until [ -e {gate} ]; do sleep 0.02; done; echo late >&2) >/dev/null &"
    scripts = {
        r"printf 'first\r\n  the last \r\n \n\n' >&2; exit 3": "exited with 3: the last",
        "exit 4": "exited with 4",
        "printf 'no end' >/dev/stderr; kill -9 $$": "was ended by signal 9: no end",
        "seq 50000 >&2; false": "exited with 1: 50000",
        f"echo {'é' * 600} >&2; false": "exited with 1: " + "é" * 498,
        f"{late} echo early >&2; false": "exited with 1: early",
    }
    node.run("queue", "create", q, "--unordered", "--max-deliveries", 1)
    node.run("enqueue", q, *scripts)
    consumer = node.spawn("consume", q, "--wait", "1ms", "--", "sh")
    try:
        consumer.finish()
    finally:
        gate.touch()
    reasons = [it["reason"] for it in node.run("peek", q, "--all", "--json").objects]
    assert reasons == [f"the command {ending}" for ending in scripts.values()]
    assert "".join(f"{number}\n" for number in range(1, 50001)) in consumer.log
    assert consumer.log.index("the last") < consumer.log.index("exited with 3")
    wait_for(lambda: "late\n" in consumer.log, "the output of what was left running")


def test_dequeue_all_outwaits_a_tenants_rate(node, q):
    node.run("queue", "create", q, "--tenant-rate", 4)
    enqueue(node, q, "a1 a2 a3 a4 a5 a6")
    assert len(node.run("dequeue", q, "--all").lines) == 6


def test_a_capital_m_is_minutes_with_a_warning(node, q):
    assert "means minutes" in node.run("queue", "create", q, "--delay", "1M").stderr
    assert node.json("queue", "show", q)["settings"]["delay_ms"] == 60_000
    assert not node.run("queue", "update", q, "--delay", "1m", "--lease", "500MS").stderr
