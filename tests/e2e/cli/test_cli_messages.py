"""enqueue, dequeue, peek, receive, ack, nack and extend."""

import base64
import json
import os
import pty
import signal
import subprocess
from datetime import datetime

import pytest
from harness import BINARY, wait_for
from harness.waiting import TIMEOUT_S, unread_bytes

MIB = 1 << 20


def jsonl(*objects):
    return "".join(json.dumps(value) + "\n" for value in objects)


def numbered(count):
    return [f"{number:099}" for number in range(count)]


def fill(node, count):
    bodies = numbered(count)
    assert node.run("enqueue", "q", stdin="\n".join(bodies)).lines[-1] == str(count)
    return bodies


def depth(node):
    return node.json("queue", "show", "q")["depth"]


def piped(node, *arguments, **options):
    """Starts a command whose output the test reads, or fails to read, at its own pace."""
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "bufsize": 0} | options
    env = {"SHARDQ_SERVER": node.servers, "TMPDIR": str(node.lab.folder)}
    return subprocess.Popen([BINARY, *arguments], env=env, **options)


def test_messages_come_out_in_order_and_once(node):
    assert node.run("enqueue", "q", "a", "", "--", "-c", "d").lines == ["1", "2", "3", "4"]
    assert node.run("peek", "q", "--count", 2).lines == ["a", ""]
    assert node.run("dequeue", "q").lines == ["a"]
    assert node.run("dequeue", "q", "--count", 2).lines == ["", "-c"]
    assert node.run("dequeue", "q", "--all").lines == ["d"]
    for command in ("dequeue", "peek", "receive"):
        assert not node.run(command, "q", status=3).raw
        assert "missing" in node.run(command, "missing", status=1).stderr


def test_a_long_stream_keeps_its_order_and_a_count_is_exact(node):
    bodies = fill(node, 200_000)
    assert node.run("dequeue", "q", "--count", 150_001).lines == bodies[:150_001]
    assert node.run("peek", "q", "--all").lines == bodies[150_001:]
    assert node.run("dequeue", "q", "--all").lines == bodies[150_001:]


def test_lines_may_be_saved_on_windows(node):
    node.run("enqueue", "q", stdin="\ufeffa\r\n\r\n  \r\n b \r\nc")
    assert node.run("dequeue", "q", "--all").lines == ["a", " b ", "c"]
    assert "UTF-16" in node.run("enqueue", "q", stdin="a\n".encode("utf-16"), status=1).stderr


def test_a_slow_stream_is_acknowledged_and_printed_line_by_line(node):
    node.run("queue", "create", "q")
    consumer = node.spawn("dequeue", "q", "--all", "--wait", "1h")
    producer = node.spawn("enqueue", "q", stdin=subprocess.PIPE)
    for count in (1, 2, 3):
        producer.stdin.write(b"line\n")
        producer.stdin.flush()
        wait_for(lambda n=count: len(producer.lines) == len(consumer.lines) == n, "the line")
    producer.signal(signal.SIGINT)
    assert producer.finish(status=1) == ["1", "2", "3"]
    assert "stopped after line 3" in producer.log
    producer.stdin.close()
    consumer.signal(signal.SIGINT)
    assert consumer.finish() == ["line"] * 3


def test_an_endless_line_is_refused_after_those_before_it(node):
    producer = node.spawn("enqueue", "q", stdin=subprocess.PIPE)
    producer.stdin.write(b"a\n\n" + b"b" * MIB + b"\r\n" + b"c" * (MIB + 100))
    producer.stdin.flush()
    assert producer.finish(status=1) == ["1", "2"]
    assert "line 4: too long" in producer.log
    producer.stdin.close()
    assert node.run("dequeue", "q", "--all").lines == ["a", "b" * MIB]


def test_a_file_is_one_message_of_up_to_a_mebibyte_with_its_headers(node, tmp_path):
    path = tmp_path / "body"
    path.write_bytes(b"\xef\xbb\xbf\r\n\n" + os.urandom(MIB - 6))
    assert node.run("enqueue", "q", "--file", path).lines == ["1"]
    assert "1 MiB" in node.run("enqueue", "q", "--file", path, "--header=a=", status=1).stderr
    assert "1 MiB" in node.run("enqueue", "q", "--file", "/dev/zero", status=1).stderr
    assert "No such file" in node.run("enqueue", "q", "--file", tmp_path / "no", status=1).stderr
    assert base64.b64decode(node.json("dequeue", "q", "--all")["body_base64"]) == path.read_bytes()


def test_an_atomic_batch_is_all_or_nothing_up_to_its_limit(node):
    full = ("x" * MIB + "\n") * 16
    assert len(node.run("enqueue", "q", "--atomic", stdin=full).lines) == 16
    assert "line 17" in node.run("enqueue", "q", "--atomic", stdin=full + "y", status=1).stderr
    bad = jsonl({"body": "a"}, {"body": "b", "key": "k" * 129})
    result = node.run("enqueue", "q", "--atomic", "--jsonl", stdin=bad, status=1)
    assert "line 2: a key may be at most 128" in result.stderr
    assert depth(node) == 16


def test_json_lines_override_the_flags(node):
    lines = jsonl(
        {"body": "é\n😀", "key": "ü" * 128, "headers": {"trace": "own"}, "dedup_id": "d"},
        {"body": "again", "dedup_id": "d"},
        {"body_base64": "/wA=", "key": None},
        {"body": "late", "key": "other", "delay": "1h"},
    )
    flags = ["--key=flag", "--header=trace=a=b", "--header=via=test", "--json"]
    acks = node.run("enqueue", "q", "--jsonl", *flags, stdin=lines).objects
    assert [(ack["seq"], ack["duplicate"]) for ack in acks[:3]] == [
        (1, False),
        (1, True),
        (2, False),
    ]
    first, second = node.run("dequeue", "q", "--all", "--json").objects
    assert datetime.fromisoformat(first.pop("enqueued_at")).tzinfo
    assert first.pop("id") != second["id"]
    assert first == {
        "seq": 1,
        "partition": 0,
        "dedup_id": "d",
        "dedup_queue": "q",
        "key": "ü" * 128,
        "body": "é\n😀",
        "headers": {"trace": "own", "via": "test"},
        "deliveries": 1,
    }
    assert (second["key"], second["body_base64"]) == ("flag", "/wA=")
    assert second["headers"]["trace"] == "a=b"


def test_a_bad_json_line_stops_the_stream_there(node):
    lines = jsonl({"body": "a"}, {"body": "b", "keys": "k"}, {"body": "c"})
    result = node.run("enqueue", "q", "--jsonl", stdin=lines, status=1)
    assert result.lines == ["1"]
    assert 'line 2: "keys" is not a field' in result.stderr
    assert depth(node) == 1


def test_one_dedup_id_does_not_swallow_a_stream(node):
    result = node.run("enqueue", "q", "--dedup-id", "d", stdin="a\nb\n", status=1)
    assert result.lines == ["1"]
    assert "line 2" in result.stderr


def test_bytes_that_are_not_text_survive_a_copy_through_json(node):
    node.run("enqueue", "q", b"\xff", "--key", b"\xfe", "--header", b"\xfd=\xfc")
    printed = node.run("dequeue", "q", "--json")
    node.run("enqueue", "copy", "--jsonl", stdin=printed.raw)
    copy = node.json("dequeue", "copy")
    assert (copy["body_base64"], copy["key_base64"]) == ("/w==", "/g==")
    assert copy["headers_base64"] == [["/Q==", "/A=="]]


def test_a_body_cannot_drive_the_terminal(node):
    node.run("enqueue", "q", "é\x1b[2J")
    screen, terminal = pty.openpty()
    with piped(node, "peek", "q", stdout=terminal) as peek:
        assert peek.wait(TIMEOUT_S) == 0
    assert os.read(screen, 100).decode().strip() == r"é\x1b[2J"
    assert node.run("peek", "q").lines == ["é\x1b[2J"]
    os.close(screen)
    os.close(terminal)


def test_ctrl_c_prints_all_that_was_taken(node):
    bodies = fill(node, 300_000)
    with piped(node, "dequeue", "q", "--all") as dequeue:
        output = dequeue.stdout.read(1)
        dequeue.send_signal(signal.SIGINT)
        output += dequeue.communicate(timeout=TIMEOUT_S)[0]
    assert dequeue.returncode == 0
    assert output.decode().split() + node.run("dequeue", "q", "--all").lines == bodies


def wait_until_all_is_read(node):
    def all_is_read():
        before = depth(node)
        return (
            not unread_bytes(node.address)
            and depth(node) == before
            and not unread_bytes(node.address)
        )

    wait_for(all_is_read, lambda: f"{unread_bytes(node.address)} unread bytes to be read")


def test_a_stalled_dequeue_leaves_no_answer_unread(node):
    bodies = fill(node, 100_000)
    with piped(node, "dequeue", "q", "--all", bufsize=-1) as dequeue:
        output = dequeue.stdout.read(2_000_000)
        wait_until_all_is_read(node)
        output += dequeue.stdout.read()
    assert dequeue.returncode == 0
    assert output.decode().split() == bodies


def test_a_stalled_enqueue_leaves_no_answer_unread(node, tmp_path):
    path = tmp_path / "bodies"
    path.write_text("\n".join(numbered(300_000)))
    with path.open() as bodies, piped(node, "enqueue", "q", stdin=bodies, bufsize=-1) as enqueue:
        output = enqueue.stdout.read(100_000)
        wait_until_all_is_read(node)
        output += enqueue.stdout.read()
    assert enqueue.returncode == 0
    assert output.split() == [b"%d" % seq for seq in range(1, 300_001)]


def test_what_a_closed_pipe_did_not_get_is_saved(node):
    bodies = fill(node, 300_000)
    with piped(node, "dequeue", "q", "--all") as dequeue:
        dequeue.stdout.read(1)
        dequeue.stdout.close()
        report = dequeue.stderr.read().decode()
    assert dequeue.returncode == 1
    (path,) = node.lab.folder.glob("shardq-unprinted-*")
    node.run("enqueue", "saved", "--jsonl", stdin=path.read_bytes())
    kept = [node.run("dequeue", queue, "--all").lines for queue in ("saved", "q")]
    printed = len(bodies) - len(kept[0] + kept[1])
    assert kept[0] + kept[1] == bodies[printed:]
    assert f"messages printed: {printed}\n" in report
    assert str(path) in report


@pytest.mark.parametrize("command", ["dequeue", "receive"])
def test_nothing_is_taken_for_a_pipe_that_is_already_closed(node, command):
    node.run("enqueue", "q", "a")
    reader, writer = os.pipe()
    os.close(reader)
    with piped(node, command, "q", stdout=writer) as process:
        assert process.wait(TIMEOUT_S) == 1
    os.close(writer)
    assert node.json("dequeue", "q")["deliveries"] == 1


def test_a_receipt_settles_its_own_delivery_only(node):
    node.run("enqueue", "q", "a", "b")
    first = node.json("receive", "q")
    node.run("receive", "q", status=3)
    node.run("nack", "q", first["receipt"])
    again, second = node.run("receive", "q", "--count", 5, "--wait", "1h").objects
    assert (again["body"], again["deliveries"], second["body"]) == ("a", 2, "b")

    result = node.run("extend", "q", first["receipt"], second["receipt"], "--json", status=1)
    assert [outcome["stale"] for outcome in result.objects] == [True, False]
    assert first["receipt"] in result.stderr
    node.run("ack", "q", again["receipt"])
    node.run("extend", "q", second["receipt"], "--lease", "1ms")
    last = node.json("receive", "q", "--wait", "20s")
    node.run("nack", "q", last["receipt"], "--delay", "1h")
    node.run("receive", "q", status=3)
    assert (last["body"], depth(node)) == ("b", 1)
