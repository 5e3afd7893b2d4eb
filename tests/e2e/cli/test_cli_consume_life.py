"""A worker's life: shardq consume through outages, lost leases and its own death."""

import os
import signal
from pathlib import Path

import pytest
from harness import BINARY, Process, wait_for
from harness.machine import Machine
from harness.tunnel import Tunnel

# Ignores SIGTERM, starts a child that does too, and prints the child's process id.
STUBBORN = ["sh", "-c", "trap '' TERM; sleep 60 & echo $!; wait"]
GATED = ["sh", "-c", 'echo "start $(cat)"; until [ -e "$0" ]; do sleep 0.02; done; echo end']


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def helpers(consumer, name="lease-watchdog"):
    children = Path(f"/proc/{consumer.pid}/task/{consumer.pid}/children").read_text().split()
    running = [int(pid) for pid in children if is_running(pid)]
    return [pid for pid in running if Path(f"/proc/{pid}/comm").read_text().strip() == name]


@pytest.fixture
def started():
    """Gives the process that STUBBORN has started, and ends it if the test has failed to."""
    pids = []

    def wait(consumer):
        pids.append(int(wait_for(lambda: consumer.lines, "the command to start")[0]))
        return pids[-1]

    yield wait
    for pid in filter(is_running, pids):
        os.kill(pid, signal.SIGKILL)


@pytest.mark.parametrize("fate", ["killed", "suspended", "cut off"])
def test_a_command_is_gone_before_another_worker_gets_its_message(node, lab, started, fate):
    node.run("enqueue", "q", "created")
    with Tunnel(node.address) as tunnel:
        node.settings["advertise"] = tunnel.address
        node.restart()
        consumer = node.spawn(
            "consume", "q", "--server", tunnel.address, "--lease", "2s", "--", *STUBBORN
        )
        pid = started(consumer)
        if fate == "cut off":
            tunnel.upstream = f"127.0.0.1:{lab.port()}"
            tunnel.cut()
        else:
            consumer.signal(signal.SIGKILL if fate == "killed" else signal.SIGSTOP)
        assert node.json("receive", "q", "--wait", "30s")["deliveries"] == 2
        assert not is_running(pid)


def test_the_command_of_a_killed_worker_gets_sigterm_at_once(node, started):
    node.run("enqueue", "q", "a")
    polite = ["sh", "-c", "sleep 60 & echo $!; wait"]
    consumer = node.spawn("consume", "q", "--lease", "1h", "--", *polite)
    pid = started(consumer)
    (first,) = helpers(consumer)
    os.kill(first, signal.SIGKILL)
    (second,) = wait_for(lambda: set(helpers(consumer)) - {first}, "another watchdog")
    consumer.kill()
    wait_for(lambda: not is_running(pid) and not is_running(second), "both to end", timeout=20)


@pytest.mark.parametrize("cause", ["an outage", "a second Ctrl-C"])
def test_a_stopped_command_is_not_acked_though_it_exits_with_0(node, cause):
    node.run("enqueue", "q", "a")
    script = "trap 'echo stopped; exit 0' TERM; echo started; sleep 60 & wait"
    consumer = node.spawn("consume", "q", "--lease", "3s", "--", "sh", "-c", script)
    wait_for(lambda: consumer.lines, "the command to start")
    if cause == "an outage":
        node.signal(signal.SIGSTOP)
        wait_for(lambda: "stopped" in consumer.lines, "the command to be stopped")
        node.signal(signal.SIGCONT)
        wait_for(lambda: consumer.lines.count("started") == 2, "the second delivery")
    else:
        wait_for(lambda: consumer.signal(signal.SIGINT) or not consumer.running, "consume to end")
        assert node.run("dequeue", "q").lines == ["a"]


def test_a_command_that_has_lost_its_lease_and_ignores_sigterm_is_killed(node, started):
    node.run("enqueue", "q", "a")
    consumer = node.spawn("consume", "q", "--lease", "2s", "--", *STUBBORN)
    pid = started(consumer)
    node.run("queue", "skip", "q", 1)
    wait_for(lambda: not is_running(pid), "the command's child to end", timeout=20)
    consumer.stop()


def test_a_message_that_comes_after_a_wait_longer_than_its_lease_is_handled(node):
    node.run("queue", "create", "q", "--lease", "4s")
    consumer = node.spawn("consume", "q", "--", "sh", "-c", 'sleep 0.1; echo "$(cat)"')
    node.run("enqueue", "q", "late", "--delay", "4500ms")
    wait_for(lambda: consumer.lines, "the command to end")
    consumer.stop()
    assert (consumer.lines, consumer.log) == (["late"], "")


def hurried_consumer(node, *arguments):
    command = [BINARY, "consume", "q", "--server", node.address, "--lease", "1h", *arguments]
    consumer = Process(node.lab, node.lab.name("consumer"), command)
    machine = Machine(consumer)
    return consumer.launch(), machine


def test_workers_outlast_an_outage_and_ack_what_they_finished_in_it(node, tmp_path):
    node.run("queue", "create", "q", "--unordered")
    node.run("enqueue", "q", "a")
    consumer, machine = hurried_consumer(node, "--workers", 2, "--", *GATED, tmp_path / "gate")
    wait_for(lambda: consumer.lines, "the command to start")
    node.kill()
    (tmp_path / "gate").touch()
    wait_for(lambda: consumer.lines == ["start a", "end"], "the command to end")
    machine.hurry(70)
    wait_for(lambda: "Still trying" in consumer.log, lambda: f"the notice: {consumer.log}")
    assert consumer.running, consumer.log
    node.start().run("enqueue", "q", "b")
    wait_for(lambda: node.json("queue", "show", "q")["depth"] == 0, "both acks")
    consumer.stop()
    assert consumer.lines == ["start a", "end", "start b", "end"]


def test_a_worker_that_has_never_connected_gives_up(node):
    node.kill()
    consumer, machine = hurried_consumer(node, "--", "true")
    wait_for(lambda: "cannot reach" in consumer.log, "the notice")
    machine.hurry(40)
    consumer.finish(status=1, timeout=20)


def test_a_timeout_ends_a_worker_and_a_stop_in_an_outage_is_no_failure(node):
    node.run("queue", "create", "q")
    node.run("group", "create", "q", "other")
    node.run("enqueue", "q", "a")
    bounded = node.spawn("consume", "q", "--timeout", "4s", "--", "echo")
    patient = node.spawn("consume", "q", "--group", "other", "--", "echo")
    wait_for(
        lambda: not any(it["depth"] for it in node.run("group", "list", "q", "--json").objects),
        "both acks",
    )
    node.kill()
    patient.signal(signal.SIGTERM)
    bounded.finish(status=1)
    patient.finish()


def test_a_commands_errors_come_out_after_consume_has_been_killed(node):
    node.run("enqueue", "q", "a")
    script = "trap 'echo last words >&2; exit' TERM; echo started; while :; do sleep 0.02; done"
    consumer = node.spawn("consume", "q", "--", "sh", "-c", script)
    wait_for(lambda: consumer.lines, "the command to start")
    (relay,) = wait_for(lambda: helpers(consumer, "stderr-relay"), "the relay")
    consumer.signal(signal.SIGKILL)
    wait_for(lambda: "last words" in consumer.log, "the command's last words")
    wait_for(lambda: not is_running(relay), "the relay to end")


def test_commands_share_our_standard_error_once_the_relay_is_gone(node):
    node.run("queue", "create", "q", "--max-deliveries", 1)
    consumer = node.spawn("consume", "q", "--", "sh", "-c", "echo no luck >&2; exit 5")
    (relay,) = wait_for(lambda: helpers(consumer, "stderr-relay"), "the relay")
    os.kill(relay, signal.SIGKILL)
    wait_for(lambda: not is_running(relay), "the relay to end")
    node.run("enqueue", "q", "a")
    reason = wait_for(lambda: node.json("peek", "q").get("reason"), "the nack")
    assert reason == "the command exited with 5" and "no luck" in consumer.log
