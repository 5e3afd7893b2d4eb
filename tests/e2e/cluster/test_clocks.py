"""A wrong wall clock does a queue no lasting harm, and `status` tells of it."""

import time
from datetime import datetime

import pytest
from harness import Cluster, Node, wait_for
from harness.last_release import RELEASED, THIS_BUILD
from harness.machine import DAY_S, Machine, on_machines

MONTH_S = 30 * DAY_S
HOUR_S = 3600


@pytest.fixture
def node(lab):
    node = Node(lab, "standalone")
    node.machine = Machine(node)
    return node.start()


def ages(target, queue="q"):
    """Of each waiting message, by this machine's true clock."""
    peeked = target.run("peek", queue, "--count", 100, "--json", status=None).objects
    times = {each["body"]: datetime.fromisoformat(each["enqueued_at"]) for each in peeked}
    return {body: time.time() - at.timestamp() for body, at in times.items()}


def poison(node, *settings):
    node.run("queue", "create", "q", *settings)
    node.machine.set_clock(MONTH_S)
    node.run("enqueue", "q", "early", "--dedup-id", "early")
    node.machine.set_clock(0)


def put_right(node, lab):
    return node


def restarted(node, lab):
    return node.restart()


def restored(node, lab):
    """From a backup that was taken while the clock was still wrong."""
    node.machine.set_clock(MONTH_S)
    node.run("export", "--output", lab.folder / "backup")
    other = lab.standalone()
    other.run("import", lab.folder / "backup")
    return other


@pytest.mark.parametrize("way", [put_right, restarted, restored])
def test_time_runs_again_once_a_fast_clock_is_right(lab, node, way):
    poison(node, "--dedup-window", "1h")
    node = way(node, lab)
    node.run("enqueue", "q", "later", "--dedup-id", "later")
    for _ in range(2):
        assert ages(node).keys() == {"early", "later"}
        assert all(-1 < age < HOUR_S for age in ages(node).values())
        assert node.run("enqueue", "q", "again", "--dedup-id", "early").lines == ["1"]
        node.restart()

    node.run("queue", "update", "q", "--ttl", "500ms", "--dedup-window", "500ms")
    wait_for(lambda: node.json("queue", "show", "q")["depth"] == 0, "both to expire")
    wait_for(
        lambda: node.run("enqueue", "q", "x", "--dedup-id", "later").lines == ["3"], "a new id"
    )


def test_retention_ends_once_a_fast_clock_is_right(node):
    poison(node, "--retain", "500ms")
    node.run("enqueue", "q", "later")
    node.run("dequeue", "q", "--all")

    def forgotten():
        node.run("group", "seek", "q", "default", "--seq", 1, "--yes")
        return not node.run("dequeue", "q", "--all", status=None).lines

    wait_for(forgotten, "the retained messages to go")


def test_a_delay_ends_on_time_through_restarts(node):
    poison(node)
    node.run("enqueue", "q", "delayed", "--delay", "1h", "--key", "k")
    node.machine.set_clock(2 * HOUR_S)
    node.restart()
    assert node.run("dequeue", "q", "--all").lines == ["early", "delayed"]


@pytest.mark.parametrize("restart", [False, True])
def test_a_slow_clock_expires_nothing_when_it_is_put_right(node, restart):
    node.run("queue", "create", "q", "--ttl", "1d")
    node.run("enqueue", "q", "before")
    node.machine.set_clock(-MONTH_S)
    node.run("enqueue", "q", "meanwhile", "--dedup-id", "meanwhile")
    if restart:
        node.stop()
    node.machine.set_clock(0)
    if restart:
        node.start()
    assert node.run("enqueue", "q", "again", "--dedup-id", "meanwhile").lines == ["2"]
    assert all(-3 < age < HOUR_S for age in ages(node).values())
    assert node.run("dequeue", "q", "--all").lines == ["before", "meanwhile"]


def test_a_clock_that_the_others_outvote_is_named_and_expires_nothing(lab):
    cluster = Cluster(lab)
    machines = on_machines(cluster)
    cluster.run("queue", "create", "q", "--ttl", "1d")
    cluster.run("enqueue", "q", "before")
    owner = cluster.owner("q")
    machines[owner].set_clock(MONTH_S)
    cluster.run("enqueue", "q", "meanwhile")
    assert all(-3 < age < HOUR_S for age in ages(cluster).values())

    def warned(node):
        return [text for text in node.json("status")["warnings"] if "clock" in text]

    for node in cluster.nodes:
        wait_for(lambda node=node: len(warned(node)) == 1, f"a warning from {node}")
        assert f"clock of node {owner.name} is " in warned(node)[0]
        assert "ahead" in warned(node)[0]
    assert owner.log.count("the clock of node") == 1
    assert f'clock_skew_seconds{{member="{owner.name}"}} 259' in owner.get("/metrics")[1]

    owner.kill()
    assert cluster.run("dequeue", "q", "--all").lines == ["before", "meanwhile"]
    assert not any("clock" in text for text in cluster.status()["warnings"])


@pytest.mark.last_release
def test_a_queue_that_the_release_has_poisoned_recovers_and_can_go_back(lab):
    cluster = Cluster(lab, program=RELEASED.program)
    machines = on_machines(cluster)

    def restart_as(version):
        for node in cluster.nodes:
            node.stop()
            node.program = version.program
            node.start()
        cluster.wait_healthy()

    cluster.run("queue", "create", "q")
    machine = machines[cluster.owner("q")]
    machine.set_clock(MONTH_S)
    cluster.run("enqueue", "q", "early")
    machine.set_clock(0)
    cluster.run("enqueue", "q", "poisoned")
    assert ages(cluster)["poisoned"] < -MONTH_S / 2

    for body in ("corrected", "corrected again"):
        restart_as(THIS_BUILD)
        cluster.run("enqueue", "q", body)
        assert all(-1 < age < HOUR_S for age in ages(cluster).values())
        bodies = list(ages(cluster))
        restart_as(RELEASED)
        assert list(ages(cluster)) == bodies
    assert not any("old copy" in node.log for node in cluster.nodes)
