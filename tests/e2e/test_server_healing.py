"""Healing destroys nothing: what a node does before it gives up a store, and what it keeps after."""

import shutil
import struct

import pytest
from harness import Cluster, wait_for
from harness.volume import Volume

from disks.damage import blocks, data_file
from test_server_damage import BODIES, assert_mended, damage, fill, filled_cluster, truncate

STAMP_NODE = struct.pack("<IHH", 8, 0, 33) + bytes(33)
SERVING_ON = "serving what can still be read"


def stores_set_aside(data):
    return sorted(path.name for path in data.glob("store.damaged*"))


def damage_what_only_this_process_sees(node):
    """As bad memory would. The node keeps files open that have given their names to a sound copy."""
    store, in_use = node.data / "store", node.lab.folder / f"{node}-in-use.data"
    node.freeze()
    store.rename(in_use)
    shutil.copytree(in_use, store)
    with (in_use / "data.mdb").open("r+b") as file:
        content = file.read()
        at = content.find(STAMP_NODE)
        assert at > 0
        while at > 0:
            file.seek(at + len(STAMP_NODE))
            file.write(b"\xff" * 8)
            at = content.find(STAMP_NODE, at + 1)
    node.thaw()


def wait_for_verdict(node):
    def reached():
        return not node.running or "store is kept" in node.log or "store aside" in node.log

    wait_for(reached, lambda: node.log)


def test_a_cluster_node_keeps_a_store_that_a_second_look_finds_sound(lab):
    cluster = filled_cluster(lab, scrub_interval="100ms")
    victim = cluster["n2"]
    damage_what_only_this_process_sees(victim)
    wait_for_verdict(victim)
    assert "store aside" not in victim.log
    assert_mended(cluster, victim)
    assert not stores_set_aside(victim.data)


def test_a_standalone_node_serves_on_when_a_second_look_finds_its_store_sound(lab):
    node = lab.standalone(scrub_interval="100ms")
    fill(node)
    damage_what_only_this_process_sees(node)
    node.run("enqueue", "other", "a write", "--timeout", "2s", status=None)
    wait_for_verdict(node)
    assert node.wait_until("/readyz").run("dequeue", "q", "--all").lines == BODIES


def misname_a_block(content):
    """Changes the key of a block that is small enough to lie in a leaf, right behind that key."""
    found = [at for at, size in blocks(content) if b"misnamed" in content[at : at + size]]
    assert found
    for at in set(found):
        content[at - 1] ^= 0x40


def kill_and_damage_a_key(cluster, victim):
    cluster.run("enqueue", "other", "misnamed")
    wait_for(lambda: b"misnamed" in data_file(victim).read_bytes(), "the victim's copy")
    victim.kill()
    damage(victim, misname_a_block)


def test_a_damaged_store_serves_until_the_others_hold_everything(lab):
    cluster = filled_cluster(lab)
    victim, absent = cluster["n2"], cluster["n3"]
    kill_and_damage_a_key(cluster, victim)
    absent.kill()
    victim.launch()
    wait_for(lambda: SERVING_ON in victim.log or "store aside" in victim.log, lambda: victim.log)
    assert "store aside" not in victim.log
    cluster.run("enqueue", "q", "stored by two")
    assert cluster.run("dequeue", "q", "--all").lines == [*BODIES, "stored by two"]
    cluster.wait_status(lambda status: "damaged" in str(status["problems"]), "word of the damage")
    assert not stores_set_aside(victim.data)

    absent.launch()
    wait_for(lambda: "store aside" in victim.log, lambda: victim.log)
    victim.wait_until("/readyz")
    cluster.wait_healthy()
    assert cluster.run("dequeue", "other").lines == ["misnamed"]


def test_every_store_set_aside_is_kept_until_the_cluster_is_whole(lab):
    cluster = filled_cluster(lab)
    victim, absent = cluster["n2"], cluster["n3"]
    absent.kill()
    contents = []
    for _ in range(2):
        victim.kill()
        damage(victim, truncate)
        contents.append(data_file(victim).read_bytes())
        victim.start()
    names = stores_set_aside(victim.data)
    assert [(victim.data / name / "data.mdb").read_bytes() for name in names] == contents

    shutil.copytree(victim.data / names[0], victim.data / "store.damaged.bak")
    cluster.wait_status(lambda status: "aside" in str(status), "word of the stores")
    assert "deleted" not in victim.log
    absent.launch()
    wait_for(lambda: stores_set_aside(victim.data) == ["store.damaged.bak"], lambda: victim.log)
    assert_mended(cluster, victim)
    assert "which the cluster no longer needs" in victim.log


class OnVolume:
    """A cluster whose first node has a small file system of its own."""

    def __init__(self, lab):
        self.volume = Volume(lab, "64m")
        self.cluster = Cluster(lab)
        self.victim = self.cluster.add(**self.volume.settings)
        self.victim.data = self.volume.inside / "data"
        self.cluster.form(2)
        fill(self.cluster)

    def leave_free(self, size):
        (self.volume.inside / "filler").write_bytes(bytes(self.volume.free_bytes() - size))


needs_volume = pytest.mark.skipif(not Volume.available(), reason="needs a mount namespace")


@needs_volume
def test_a_store_is_not_deleted_to_make_room_for_the_new_one(lab):
    run = OnVolume(lab)
    run.cluster.others(run.victim)[0].kill()
    run.victim.kill()
    with data_file(run.victim).open("r+b") as file:
        file.write(bytes(512))
        file.truncate(8 << 20)
    run.leave_free(6 << 20)
    run.victim.start()
    assert "store aside" in run.victim.log
    assert stores_set_aside(run.victim.data) == ["store.damaged"]


@needs_volume
def test_a_damaged_store_serves_until_a_new_one_has_room_beside_it(lab):
    run = OnVolume(lab)
    kill_and_damage_a_key(run.cluster, run.victim)
    run.leave_free(6 << 20)
    victim = run.victim.launch()
    wait_for(
        lambda: "no room for a new" in victim.log or "store aside" in victim.log, lambda: victim.log
    )
    assert "store aside" not in run.victim.log
    run.volume.make_room()
    wait_for(lambda: "store aside" in run.victim.log, lambda: run.victim.log)
    run.cluster.wait_healthy()
