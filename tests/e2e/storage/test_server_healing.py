"""Healing destroys nothing: when a node gives up a store, and how long it keeps it after."""

import fcntl
import shutil
import struct

import pytest
from harness import Cluster, wait_for
from harness.volume import Volume
from test_server_damage import BODIES, assert_mended, damage, fill, filled_cluster, truncate

from disks.damage import blocks, data_file

STAMP_NODE = struct.pack("<IHH", 8, 0, 33) + bytes(33)
SERVING_ON = "serving what can still be read"


def stores_set_aside(data):
    return sorted(path.name for path in data.glob("store.damaged*"))


def damage_what_only_this_process_sees(node):
    """As bad memory would. A sound copy takes the names of the files that the node has open.

    Returns with the node frozen.
    """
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


def wait_for_reaction(node):
    def reacted():
        return not node.running or "examining the" in node.log or "store aside" in node.log

    wait_for(reacted, lambda: node.log)


def test_a_cluster_node_keeps_a_store_that_a_second_look_finds_sound(lab):
    cluster = filled_cluster(lab, scrub_interval="100ms")
    victim = cluster["n2"]
    damage_what_only_this_process_sees(victim)
    victim.thaw()
    wait_for_reaction(victim)
    victim.wait_until("/readyz")
    assert "store aside" not in victim.log
    assert_mended(cluster, victim)
    assert "is damaged" not in victim.log


def test_a_store_that_was_cleared_gets_a_second_look_the_next_time_too(lab):
    cluster = filled_cluster(lab, scrub_interval="100ms")
    victim = cluster["n2"]
    for time in (1, 2):
        shutil.rmtree(lab.folder / f"{victim}-in-use.data", ignore_errors=True)
        damage_what_only_this_process_sees(victim)
        victim.thaw()
        wait_for(lambda time=time: victim.log.count("no longer suspected") == time, "two scrubs")
    assert "store aside" not in victim.log
    assert_mended(cluster, victim)


def test_a_standalone_node_serves_on_when_a_second_look_finds_its_store_sound(lab):
    node = lab.standalone(scrub_interval="100ms")
    fill(node)
    damage_what_only_this_process_sees(node)
    node.thaw()
    node.run("enqueue", "other", "a write", "--timeout", "2s", status=None)
    wait_for_reaction(node)
    assert node.wait_until("/readyz").run("dequeue", "q", "--all").lines == BODIES


def test_an_examination_that_takes_long_gives_way_to_serving(lab):
    node = lab.standalone(scrub_interval="100ms")
    fill(node)
    damage_what_only_this_process_sees(node)
    with (node.data / "store" / "lock.mdb").open("r+b") as lock:
        fcntl.lockf(lock, fcntl.LOCK_EX)  # LMDB waits for it as it opens the store
        node.thaw()
        wait_for(lambda: "takes too long" in node.log or not node.running, lambda: node.log)
    assert node.wait_until("/readyz").run("dequeue", "q", "--all").lines == BODIES
    wait_for(lambda: "verified the store" in node.log, lambda: node.log)


def misname_a_block(content):
    """Changes the key of a block that is small enough to lie in a leaf, right behind that key."""
    found = [at for at, size in blocks(content) if b"misnamed" in content[at : at + size]]
    assert found
    for at in set(found):
        content[at - 1] ^= 0x40


def enqueue_into_files(cluster, queue, body, nodes):
    cluster.run("enqueue", queue, body)
    wait_for(lambda: all(body.encode() in data_file(each).read_bytes() for each in nodes), "copies")


def kill_and_damage_a_key(cluster, *victims):
    enqueue_into_files(cluster, "other", "misnamed", victims)
    # A commit's pages are written before its header. The next commit shows that this one has ended.
    enqueue_into_files(cluster, "later", "the next commit", victims)
    for victim in victims:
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


def test_two_damaged_stores_are_both_replaced_and_nothing_is_lost(lab):
    cluster = filled_cluster(lab)
    victims = cluster.nodes[1:]
    kill_and_damage_a_key(cluster, *victims)
    for victim in victims:
        victim.launch()
    wait_for(lambda: all("store aside" in victim.log for victim in victims), cluster.status)
    cluster.wait_healthy()
    assert cluster.run("dequeue", "q", "--all").lines == BODIES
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
