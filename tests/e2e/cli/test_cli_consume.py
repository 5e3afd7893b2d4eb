"""shardq consume."""

import json
import signal

import pytest
from harness import wait_for

# Says that it has started, and runs until the file named by its first argument exists.
GATED = ["sh", "-c", 'echo "start $(cat)"; until [ -e "$0" ]; do sleep 0.02; done; echo end']


def show(node):
    queue = node.json("queue", "show", "q")
    return queue["depth"], queue["leased"]


def drain(node, *arguments):
    consumer = node.spawn("consume", "q", *arguments)
    wait_for(lambda: show(node) == (0, 0), lambda: f"an empty queue: {consumer.log}")
    consumer.signal(signal.SIGINT)
    consumer.finish()
    return consumer


def test_workers_keep_each_keys_order_through_failures(node):
    messages = [{"key": key, "body": f"{key} {n}"} for n in range(10) for key in "abcd"]
    node.run("enqueue", "q", "--jsonl", stdin="\n".join(map(json.dumps, messages)))
    script = '[ $((SHARDQ_MESSAGE_SEQ % 3 + SHARDQ_MESSAGE_DELIVERIES)) != 1 ] && echo "$(cat)"'
    lines = drain(node, "--workers", 4, "--backoff", "5ms", "--", "sh", "-c", script).lines
    for key in "abcd":
        assert [line for line in lines if line[0] == key] == [f"{key} {n}" for n in range(10)]


def test_workers_run_at_once_and_finish_after_ctrl_c(node, tmp_path):
    node.run("queue", "create", "q", "--unordered")
    node.run("enqueue", "q", *"abcde")
    consumer = node.spawn("consume", "q", "--workers", 3, "--", *GATED, tmp_path / "gate")
    wait_for(lambda: len(consumer.lines) == 3, "three commands to start")
    consumer.signal(signal.SIGINT)
    wait_for(lambda: "stopping" in consumer.log, "the stop to begin")
    (tmp_path / "gate").touch()
    assert consumer.finish().count("end") == 3
    assert node.run("dequeue", "q", "--all").lines == ["d", "e"]


def test_a_second_ctrl_c_ends_the_command_and_frees_its_message(node, tmp_path):
    node.run("enqueue", "q", "a")
    consumer = node.spawn("consume", "q", "--backoff", "1h", "--", *GATED, tmp_path / "gate")
    wait_for(lambda: consumer.lines, "the command to start")
    wait_for(lambda: consumer.signal(signal.SIGINT) or not consumer.running, "consume to end")
    assert consumer.finish() == ["start a"]
    assert node.run("dequeue", "q").lines == ["a"]


def test_a_lease_is_kept_alive(node, tmp_path):
    node.run("enqueue", "q", "a")
    consumer = node.spawn("consume", "q", "--lease", "4s", "--", *GATED, tmp_path / "gate")
    wait_for(lambda: consumer.lines, "the command to start")
    node.run("receive", "q", "--wait", "5s", status=3)
    (tmp_path / "gate").touch()
    wait_for(lambda: show(node) == (0, 0), "the ack")
    assert consumer.lines == ["start a", "end"]


def test_a_command_that_has_lost_its_lease_is_ended(node, tmp_path):
    node.run("enqueue", "q", "a", "b")
    consumer = node.spawn("consume", "q", "--lease", "4s", "--", *GATED, tmp_path / "gate")
    wait_for(lambda: consumer.lines, "the command to start")
    node.run("queue", "skip", "q", 1)
    wait_for(lambda: consumer.lines == ["start a", "start b"], "the next command")
    assert "lease is lost" in consumer.log
    consumer.signal(signal.SIGINT)
    (tmp_path / "gate").touch()
    assert consumer.finish() == ["start a", "start b", "end"]


def test_the_backoff_doubles_up_to_its_limit(node):
    node.run("queue", "create", "q", "--max-deliveries", 4, "--dead-letter", "dead")
    node.run("enqueue", "q", "a")
    log = drain(node, "--backoff", "10ms", "--max-backoff", "50ms", "--", "false").log
    delays = [line.split()[-1] for line in log.splitlines() if "exited with 1" in line]
    assert delays == ["10ms", "20ms", "40ms", "50ms"]


def test_no_shell_reads_the_command_or_the_message(node):
    text = "$(echo x); `y` *"
    node.run("enqueue", "--key", text, "--", "-q", "a", "b", "c")
    consume = ["consume", "--wait", "100ms", "--", "-q", "--"]
    assert node.run(*consume, "echo", text).lines == [text] * 3
    node.run("enqueue", "--key", text, "--", "-q", "d")
    assert node.run(*consume, "printenv", "SHARDQ_MESSAGE_KEY").lines == [text]


def test_a_large_body_arrives_whole_or_may_go_unread(node):
    body = bytes(range(256)) * 4096
    node.run("enqueue", "q", "--file", "-", stdin=body)
    assert drain(node, "--", "cat").output_path.read_bytes() == body
    node.run("enqueue", "q", "--file", "-", stdin=body)
    assert not drain(node, "--", "true").log.count("nacked")


def test_json_gives_the_command_the_whole_message(node):
    node.run("enqueue", "q", "a", "--header", "trace=7")
    (line,) = drain(node, "--json", "--", "cat").lines
    assert json.loads(line)["headers"] == {"trace": "7"}


@pytest.mark.parametrize("program", ["no-such-program", "cat | wc", "/"])
def test_a_missing_program_costs_no_delivery(node, program):
    node.run("enqueue", "q", "a")
    assert "no such program" in node.run("consume", "q", "--", program, status=1).stderr
    assert node.json("dequeue", "q")["deliveries"] == 1


def test_a_missing_queue_is_reported_once(node):
    error = node.run("consume", "missing", "--workers", 4, "--", "cat", status=1).stderr
    assert len(error.splitlines()) == 1
    assert "missing" in error
