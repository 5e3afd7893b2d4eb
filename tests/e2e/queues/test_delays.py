"""Delays of up to a year, and the warnings of settings that keep a message from being delivered."""

import json
from datetime import UTC, datetime, timedelta, timezone

import pytest
import shardq
from harness import Cluster
from harness.last_release import RELEASED, THIS_BUILD

DAY_S = 24 * 3600
# Cut to 32 bits, this many days are seven hours.
WRAPPING_DAYS = 50


@pytest.fixture
def node(shared_node):
    return shared_node


@pytest.fixture
def name(node):
    return node.lab.name("q")


@pytest.fixture
def queue(node, name):
    with shardq.Client(node.address) as client:
        yield client.queue(name)


def in_days(days):
    return datetime.now(timezone(timedelta(hours=-7))) + timedelta(days)


def days_left(target, name):
    """How long each key is held up, for the keys that have a second message."""
    keys = target.run("queue", "blocked", name, "--json").objects
    return {key["key"]: round(key["free_in_ms"] / 1000 / DAY_S, 2) for key in keys}


def jsonl(*messages):
    return "".join(json.dumps({"body": "x"} | message) + "\n" for message in messages)


def nack_for(target, name, delay, **options):
    (message,) = target.run("receive", name).objects
    return target.run("nack", name, message["receipt"], "--delay", delay, **options)


def test_the_commands_delays_reach_a_year_and_survive_a_backup(node, name, tmp_path):
    node.run("enqueue", name, "a", "b", "--key", "nack")
    nack_for(node, name, f"{WRAPPING_DAYS}d")
    node.run("enqueue", name, "a", "b", "--key", "backoff")
    backoff = ["--backoff", "200d", "--max-backoff", "366d", "--wait", "1ms"]
    node.run("consume", name, *backoff, "--", "false")
    node.run("enqueue", name, "a", "b", "--key", "delay", "--delay", "366d")
    node.run("enqueue", name, "a", "b", "--key", "at", "--at", in_days(300).isoformat(), "--atomic")
    lines = [{"key": "line at", "at": in_days(70).isoformat()}, {"key": "flag"}]
    node.run("enqueue", name, "--jsonl", "--delay", "60d", stdin=jsonl(*lines, *lines))
    expected = {"nack": WRAPPING_DAYS, "backoff": 200, "delay": 366, "at": 300}
    expected |= {"line at": 70, "flag": 60}
    assert days_left(node, name) == expected

    node.run("export", name, "--output", tmp_path / "backup")
    node.run("queue", "delete", name, "--yes")
    node.run("import", tmp_path / "backup")
    assert days_left(node, name) == expected


def test_pythons_delays_reach_a_year(node, name, queue):
    queue.enqueue_batch([shardq.Outgoing("x", key="nack")] * 2)
    queue.nack(*queue.receive(), delay=WRAPPING_DAYS * DAY_S)
    queue.enqueue_batch([shardq.Outgoing("x", key="at", at=in_days(300))] * 2)
    with queue.producer() as producer:
        for _ in range(2):
            producer.send("x", key="delay", delay=366 * DAY_S)
            producer.send("x", key="short", delay=DAY_S)
            producer.send("x", key="sent at", at=in_days(2))
    expected = {"nack": WRAPPING_DAYS, "at": 300, "delay": 366, "short": 1, "sent at": 2}
    assert days_left(node, name) == expected

    with pytest.raises(shardq.Invalid, match="time zone"):
        queue.enqueue("x", at=in_days(1).replace(tzinfo=None))
    with pytest.raises(shardq.Invalid, match="not both"):
        queue.enqueue("x", at=in_days(1), delay=1)
    with pytest.raises(shardq.Invalid, match="a year"):
        queue.enqueue("x", at=in_days(367))


def test_a_time_that_has_passed_overrides_the_queues_long_delay(node, name, queue):
    node.run("queue", "create", name, "--delay", "366d")
    assert queue.show().settings["delay"] == 366 * DAY_S
    queue.update(delay=300 * DAY_S)
    node.run("enqueue", name, "a", "b", "--key", "default")
    node.run("enqueue", name, "command", "--at", "1970-01-01T00:00:00Z")
    queue.enqueue("python", at=datetime(1900, 1, 1, tzinfo=UTC))
    assert node.run("dequeue", name, "--all").lines == ["command", "python"]
    assert days_left(node, name) == {"default": 300}


def test_a_delay_that_outlasts_the_ttl_is_refused_if_it_is_new_and_else_warned_of(node, name):
    assert node.run("queue", "create", name, "--ttl", "1h").stderr == ""
    for flags in (["--delay", "13h"], ["--at", in_days(1 / 23).isoformat()]):
        assert "--ttl" in node.run("enqueue", name, "x", *flags, status=1).stderr
    assert node.run("enqueue", name, "x", "--key", "soon", "--delay", "59m").stderr == ""
    sent = node.run("enqueue", name, "--delay", "1h", stdin="x" * 100 + "\nx" * 50_000)
    assert (sent.lines[0], sent.stderr.count("expire undelivered")) == ("2", 1)

    node.run("enqueue", name, "x", "--key", "a")
    assert nack_for(node, name, "59m").stderr == ""
    node.run("enqueue", name, "x", "--key", "b")
    # The delay is shorter than the ttl, but the message is no longer new.
    assert "will not come back" in nack_for(node, name, "3599999ms").stderr


def test_each_risky_pair_of_settings_is_warned_of_when_it_is_set(node, name):
    def warnings(action, flags, queue=name):
        return node.run("queue", action, queue, *flags.split()).stderr.splitlines()

    dead = f"{name}-dead"
    assert warnings("create", "--ttl 1h") == []
    for risky, words, harmless in [
        ("--delay 1h", "expires before it can be delivered", "--delay 59m"),
        ("--lease 1h", "not delivered again", "--lease 1m"),
        ("--retain 2h", "group seek", "--retain 1h"),
        ("--dedup-window 2h", "under its dedup id", "--dedup-window 1h"),
        ("--tenant-rate 1", "holds them back", "--tenant-rate 0"),
        ("--max-deliveries 3", "out of deliveries", f"--dead-letter {dead}"),
        ("--ttl 59.5m --retain 0 --dedup-window 5m", "stored messages", "--ttl 2h"),
    ]:
        (warning,) = warnings("update", risky)
        assert f"warning: queue {name}: " in warning
        assert words in warning
        assert warnings("update", "--rate 0") == []
        assert warnings("update", harmless) == []
    assert "while the queue is paused" in warnings("pause", "")[0]
    assert "it is a dead-letter queue" in warnings("update", "--ttl 1d", dead)[-1]
    assert "dead-letter queue has a --ttl" in warnings("update", f"--dead-letter {dead}")[0]


def test_python_logs_each_warning_once(name, queue, caplog):
    for _ in range(2):
        queue.create(ttl=60, delay=60)
        queue.enqueue("x")
    when_set, when_sent = caplog.messages
    assert when_set.startswith(f"queue {name}: --delay is not shorter than --ttl")
    assert when_sent.startswith(f"queue {name}: a message's delay does not end")


@pytest.mark.last_release
def test_the_last_release_refuses_long_delays_and_so_does_its_format(node, name, lab, tmp_path):
    long_delay = f"{WRAPPING_DAYS}d"
    node.run("enqueue", name, "x")
    nack_for(node, name, long_delay)
    node.run("export", name, "--output", tmp_path / "backup")
    refusal = node.run("import", "--check", tmp_path / "backup", program=RELEASED.program, status=1)
    assert "out of range" in refusal.stderr
    refusal = node.run(
        "export", name, "--output", tmp_path / "old", program=RELEASED.program, status=1
    )
    assert "versions match" in refusal.stderr

    cluster = Cluster(lab, replicas=1).form(1, program=RELEASED.program)
    (member,) = cluster.nodes
    for version, words in ((RELEASED, "12 hours"), (THIS_BUILD, "upgrade finalize")):
        member.stop()
        member.program = version.program
        member.start()
        cluster.wait_healthy()
        cluster.run("enqueue", "q", "x", "--key", words)
        assert words in nack_for(cluster, "q", long_delay, status=1).stderr
        for command in (
            ["enqueue", "q", "x", "--delay", long_delay],
            ["enqueue", "q", "x", "--at", in_days(WRAPPING_DAYS).isoformat()],
            ["queue", "update", "q", "--delay", long_delay],
        ):
            assert words in cluster.run(*command, status=1).stderr
        cluster.run("import", tmp_path / "backup", status=1)
