"""Damage to a store. A cluster mends it with no operator; a standalone node says what it is."""

import mmap
import os
import struct

import pytest
from harness import Cluster, wait_for

from disks.damage import PAGE_HEADER, blocks, data_file, tree_pages

PAGE = mmap.PAGESIZE
BODIES = [f"message-{number:05}-" + "x" * 500 for number in range(1000)]
MARKED = BODIES[500].encode()


def fill(target):
    for start in range(0, len(BODIES), 200):
        target.run("enqueue", "q", stdin="\n".join(BODIES[start : start + 200]))


def holds_everything(node):
    """Whether each body is in the node's file. A commit's pages are written in one piece."""
    path = data_file(node)
    content = path.read_bytes() if path.exists() else b""
    return all(body.encode() in content for body in BODIES[::50] + BODIES[-1:])


def flip_in_a_block(content):
    at = content.find(MARKED)
    assert at > 0
    while at > 0:
        content[at + 100] ^= 1
        at = content.find(MARKED, at + 1)


def undo_the_last_commit(content):
    """Clears the highest bit of the newer header's transaction id."""
    commit, at = max((struct.unpack_from("<Q", content, at)[0], at) for at in (144, PAGE + 144))
    struct.pack_into("<Q", content, at, commit ^ (1 << commit.bit_length() - 1))


def scramble_the_tree(content):
    """Points every node of every page beyond the page."""
    for at in tree_pages(content):
        content[at + 16 : at + 48] = b"\xf0\xff" * 16


def mark_pages_dirty(content):
    """LMDB reads such a page well, and crashes when it writes to it in place."""
    for at in list(tree_pages(content)):
        content[at + 10] |= 0x10


def truncate(content):
    content.resize(2 * PAGE)


def damage(node, how):
    with data_file(node).open("r+b") as file, mmap.mmap(file.fileno(), 0) as content:
        how(content)


def filled_cluster(lab, **settings):
    cluster = Cluster(lab, **settings).form(3)
    fill(cluster)
    wait_for(lambda: all(map(holds_everything, cluster.nodes)), "three copies")
    return cluster


def assert_mended(cluster, victim):
    """The victim has every message again, and the queue does without one of the others."""
    wait_for(lambda: holds_everything(victim), "the refill")
    cluster.wait_healthy()
    cluster.others(victim)[0].kill()
    assert cluster.run("dequeue", "q", "--count", len(BODIES)).lines == BODIES


@pytest.mark.parametrize(
    "how", [undo_the_last_commit, scramble_the_tree, mark_pages_dirty, truncate]
)
def test_a_cluster_node_replaces_a_store_that_was_damaged_while_it_was_down(lab, how):
    cluster = filled_cluster(lab)
    victim = cluster["n2"]
    victim.stop()
    damage(victim, how)
    victim.launch()
    cluster.run("enqueue", "q", "a write")
    kept_as = f"set the damaged store aside as {victim.data.resolve()}/store.damaged;"
    wait_for(lambda: kept_as in victim.log, lambda: victim.log)
    assert_mended(cluster, victim)


def test_a_cluster_node_outlives_lmdb_crashing_while_it_serves(lab):
    cluster = filled_cluster(lab)
    victim = cluster.owner("q")
    damage(victim, truncate)
    cluster.run("enqueue", "q", "a write")
    wait_for(lambda: "set the damaged store aside" in victim.log, lambda: victim.log)
    assert victim.running
    assert_mended(cluster, victim)
    victim.stop()


def test_the_routine_scrub_has_a_damaged_block_mended_in_place(lab):
    cluster = filled_cluster(lab, scrub_interval="200ms")
    victim = cluster["n2"]
    damage(victim, flip_in_a_block)
    wait_for(lambda: "damaged block" in victim.log, "the scrub")
    assert_mended(cluster, victim)
    assert "aside" not in victim.log


@pytest.mark.parametrize("how", [undo_the_last_commit, scramble_the_tree, truncate])
def test_a_standalone_node_refuses_a_damaged_store_and_leaves_it_alone(node, how):
    fill(node)
    node.stop()
    intact = data_file(node).read_bytes()
    damage(node, how)
    damaged = data_file(node).read_bytes()
    node.launch().finish(status=1)
    assert "is damaged" in node.log and "backup" in node.log
    assert data_file(node).read_bytes() == damaged

    data_file(node).write_bytes(intact)
    assert node.start().run("dequeue", "q", "--all").lines == BODIES


def test_a_standalone_node_can_be_told_to_accept_an_undone_commit(node):
    fill(node)
    node.run("enqueue", "q", "last")
    node.stop()
    damage(node, undo_the_last_commit)
    node.launch().finish(status=1)
    os.remove(node.data / "store" / "witness")
    assert node.start().run("dequeue", "q", "--all").lines[: len(BODIES)] == BODIES
    assert node.log.count("had no witness") == 1


def test_a_standalone_node_says_so_when_lmdb_crashes_on_its_store(node):
    fill(node)
    node.stop()
    damage(node, mark_pages_dirty)
    node.launch().finish(status=1)
    assert "LMDB crashes on it" in node.log
    assert holds_everything(node)


def test_a_standalone_node_names_a_damaged_block_and_serves_no_wrong_byte(node):
    fill(node)
    node.run("enqueue", "q", "last")
    node.kill()
    damage(node, flip_in_a_block)
    node.start()
    wait_for(lambda: "verified the store: 1 damaged" in node.log, "the verification")
    result = node.run("dequeue", "q", "--all", status=1)
    assert "damaged" in result.stderr
    assert result.lines == BODIES[: len(result.lines)] and len(result.lines) <= 500

    node.run("queue", "skip", "q", "--damaged", "--yes")
    rest = node.run("dequeue", "q", "--all").lines
    assert len(rest) > 400 and rest == [*BODIES, "last"][-len(rest) :]


def test_a_standalone_node_can_give_up_damage_in_its_very_last_round(node):
    node.run("enqueue", "q", "first")
    after = "a" * 60_000  # so that the round goes straight to LMDB
    node.run("enqueue", "q", "before", BODIES[500], after, "--atomic")
    node.kill()
    damage(node, flip_in_a_block)
    node.start()
    result = node.run("dequeue", "q", "--all", status=1)
    assert result.lines == ["first", "before"] and "damaged" in result.stderr

    node.run("queue", "skip", "q", "--damaged", "--yes")
    assert node.run("enqueue", "q", "next").lines == ["5"]
    assert node.run("dequeue", "q", "--all").lines == [after, "next"]


def miscount_the_leaves(content):
    for header in (0, PAGE):
        content[header + 107] ^= 0x40


def test_a_damaged_count_of_pages_is_found_and_does_not_fill_the_store(node):
    fill(node)
    node.stop()
    damage(node, miscount_the_leaves)
    (node.data / "store" / "witness").unlink()  # it misses damage that a commit has carried on
    node.start()
    for body in "abc":
        node.run("enqueue", "q", body)
    assert "full" not in node.log
    node.restart()
    wait_for(lambda: "is damaged" in node.log, lambda: node.log)
    assert node.run("dequeue", "q", "--all").lines == [*BODIES, *"abc"]
    assert "is damaged" in str(node.json("status")["problems"])


def overstate_large_values(content):
    for at, _ in list(blocks(content)):
        if at % PAGE == PAGE_HEADER:
            content[at - 1] |= 0x80


def test_a_block_that_names_pages_beyond_the_file_is_not_freed(lab):
    cluster = filled_cluster(lab)
    victim = cluster["n2"]
    victim.stop()
    damage(victim, overstate_large_values)
    victim.start()
    assert cluster.run("dequeue", "q", "--all").lines == BODIES
    wait_for(lambda: "store aside" in victim.log or not victim.running, "a trim")
    assert victim.running, victim.log
    cluster.wait_healthy()


def overstate_the_size(content):
    for header in (0, PAGE):
        content[header + 141] ^= 1


def test_a_header_too_large_to_map_is_damage_though_the_witness_has_missed_it(node):
    node.stop()
    damage(node, overstate_the_size)
    (node.data / "store" / "witness").write_bytes(b"")
    node.launch().finish(status=1)
    assert "is damaged" in node.log


def test_a_standalone_node_refuses_a_write_ahead_file_that_has_lost_a_commit(node):
    wal = node.data / "store" / "wal"
    sent = []
    while not sent or sent[-1].encode() in data_file(node).read_bytes():  # it has been folded
        if not node.running:
            node.start()
        sent.append(f"acknowledged-{len(sent)}")
        node.run("enqueue", "q", sent[-1])
        node.kill()
    intact = wal.read_bytes()
    wal.write_bytes(intact.replace(sent[-1].encode(), sent[-1].upper().encode()))
    node.launch().finish(status=1)
    assert "wal, is missing or damaged" in node.log and "backup" in node.log

    wal.write_bytes(intact)
    node.run("compact", "--data", node.data)
    assert node.start().run("dequeue", "q", "--all").lines == sent
