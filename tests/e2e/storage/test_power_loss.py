"""Power cuts, I/O errors and damage under real LMDB. scripts/disk-faults makes long runs."""

import itertools
import mmap
import random

import pytest
from harness import Node, wait_for

from disks import starved
from disks.damage import Damage
from disks.killing import kill
from disks.outages import Outages
from disks.power import Fault, Switch, VolatileDisk

HEADER_BYTES = 2 * mmap.PAGESIZE


class Machine:
    """A standalone node on a disk that loses what was not synced."""

    def __init__(self, lab):
        self.node = Node(lab, lab.name("standalone"))
        self.switch = Switch(lab)
        self.disk = VolatileDisk(self.node, self.switch)

    def await_stop(self, done=lambda: False):
        """Whether the node came to the step that was armed before it was done."""
        wait_for(lambda: self.switch.struck or done(), lambda: f"a stop: {self.node.log}")
        kill(self.node)
        struck = self.switch.struck
        self.switch.arm(Fault.NONE)
        return struck

    def starts_until(self, step):
        """Whether a start has that many writes and syncs. It is killed at the last."""
        self.switch.arm(Fault.STOP, step)
        self.node.launch()
        return self.await_stop(lambda: self.node.get("/readyz")[0] == 200)


@pytest.mark.parametrize("size", [1, 3])
def test_power_cuts_and_io_errors_lose_nothing(lab, size):
    run = Outages(lab, size, seed=1)
    run.deal("cut", early=True)
    for kind in ["cut", "write-error", "sync-error", "cut"]:
        run.deal(kind)
    run.finish()


def test_the_check_fails_when_syncing_is_switched_off(lab):
    run = Outages(lab, 1, seed=1, shares_kept=[0])
    run.serve()
    run.switch.ignore_syncs()
    run.workload.wait_progress()
    run.deal("cut")
    with pytest.raises(AssertionError, match="seq reused"):
        run.finish()


def test_a_node_starts_after_a_cut_at_any_step_of_its_first_start(lab):
    for step in itertools.count(1):
        machine = Machine(lab)
        if not machine.starts_until(step):
            break
        machine.disk.lose_power(random.Random(1), kept=1, sectors_kept=0)
        machine.node.start().kill()
    assert step > 10


def test_a_start_syncs_what_a_crash_in_the_first_start_left_unsynced(lab):
    for step in itertools.count(1):
        machine = Machine(lab)
        if not machine.starts_until(step):
            break
        machine.node.start().kill()
        for name in ["identity", "store/data.mdb", "metadata/data.mdb"]:
            assert machine.disk.has_synced_name(machine.node.data / name), (step, name)
    assert step > 10


@pytest.mark.parametrize(("name", "checked_bytes"), [("data.mdb", HEADER_BYTES), ("wal", None)])
def test_a_commit_that_a_crash_left_unsynced_is_synced_before_it_is_witnessed(
    lab, name, checked_bytes
):
    machine = Machine(lab)
    node = machine.node.start()
    node.run("enqueue", "q", "first")
    data, witness = (node.data / "store" / each for each in (name, "witness"))
    for step in range(1, 60):
        node.run("enqueue", "q", "the start's own commits are over")
        machine.switch.arm(Fault.STOP, step)
        producer = node.spawn("enqueue", "q", "x" * (10 if name == "wal" else 60_000))
        machine.await_stop()
        producer.kill()
        if data.read_bytes()[:checked_bytes] != machine.disk.synced(data)[:checked_bytes]:
            break
        node.start()
    else:
        pytest.fail("no crash came between the write of a commit and its sync")

    before, steps = witness.read_bytes(), itertools.count(1)
    while (after := witness.read_bytes()) == before:
        machine.starts_until(next(steps))
    machine.disk.lose_power(random.Random(1), kept=0)
    witness.write_bytes(after)
    assert node.start().run("dequeue", "q").lines == ["first"]


def test_damage_to_one_replica_after_another_loses_nothing(lab):
    run = Damage(lab, 3, seed=1)
    for kind in ["flip-blocks", "flip", "wal", "old-file"]:
        run.deal(kind)
    run.finish()


@pytest.mark.parametrize("size", [1, 3])
def test_starved_readers_suspect_no_sound_store(lab, size):
    starved.run(lab, size, seconds=4)
