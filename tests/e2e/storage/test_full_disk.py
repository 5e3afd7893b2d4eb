"""A disk that is full, by --max-disk or in truth, and `shardq compact`."""

import shutil
import subprocess

import pytest
from harness import BINARY, Backlog, Cluster, shardq, wait_for, wire
from harness.volume import Volume

MIB = 1 << 20
ROOM_WITHIN_S = 10
BODIES = [f"{seq} ".ljust(8000, "x") for seq in range(1, 5001)]
CAUSES = {"limit": "--max-disk", "volume": "file system"}

needs_root = pytest.mark.skipif(not Volume.available(), reason="mounting needs root")


def assert_refused(result, kind):
    assert result.status == 1, result.stderr
    assert [cause for cause in CAUSES.values() if cause in result.stderr] == [CAUSES[kind]]


def fill_up(client, kind, queue="q"):
    """Enqueues until no more is taken, and returns the bodies that were.

    The first refusal may not last, because writes that are under way count as stored. It may also
    come late, because a quorum does not wait for a small broker that lags.
    """
    taken = []
    while True:
        assert len(taken) < 4 * len(BODIES), "nothing is refused"
        bodies = [f"{len(taken)} {body}" for body in BODIES]
        result = client.run("enqueue", queue, stdin="\n".join(bodies), status=None)
        if result.status or len(result.lines) < len(bodies):
            assert_refused(result, kind)
        if not result.lines:
            return taken
        taken += bodies[: len(result.lines)]


def await_room(client, queue="q"):
    """Enqueues as soon as that works again, and returns the seq_id."""
    seqs = wait_for(
        lambda: client.run("enqueue", queue, "again", status=None).lines, "room", ROOM_WITHIN_S
    )
    return int(seqs[0])


def assert_held_by_the_disk(client, nodes):
    said = "queue q is held back by disk_full"
    wait_for(lambda: any(said in node.log for node in nodes), "the owner to log the hold")
    for node in nodes:
        wait_for(lambda node=node: said in node.run("status").stdout, f"{node} to name the queue")
    (hold,) = client.json("queue", "show", "q")["holds"]
    assert (hold["limit"], hold["partitions"]) == ("disk_full", [0])
    assert hold["remedy"] in client.run("queue", "show", "q").stdout
    series = 'shardq_queue_held{queue="q",partition="0",limit="disk_full"} 1'
    assert sum(series in node.get("/metrics")[1] for node in nodes) == 1
    assert sum(node.log.count(said) for node in nodes) == 1


@pytest.mark.parametrize("shape", ["standalone", "cluster"])
@pytest.mark.parametrize("kind", ["limit", pytest.param("volume", marks=needs_root)])
def test_a_full_disk_names_its_cause_and_takes_messages_again_once_drained(lab, shape, kind):
    small = {"max_disk": "16MiB"} if kind == "limit" else Volume(lab, "32m").settings
    if shape == "standalone":
        client = full = lab.standalone(**small)
    else:
        client = Cluster(lab)
        full = client.add(**small)
        client.form(2)
    taken = fill_up(client, kind)
    assert sum(map(len, taken)) > 8 * MIB
    assert CAUSES[kind] in str(client.json("status")["warnings"])
    assert_held_by_the_disk(client, getattr(client, "nodes", [full]))

    assert full.running
    full.restart()
    assert client.run("dequeue", "q", "--all").lines == taken
    assert await_room(client) == len(taken) + 1
    wait_for(lambda: "held back" not in str(client.json("status")["warnings"]), "the hold to end")


def test_nothing_in_a_pipeline_slips_past_the_refused_batch_when_room_is_made(lab):
    node = lab.standalone(max_disk="4MiB")
    node.run("enqueue", "q", "first")
    assert len(fill_up(node, "limit", "filler")) < len(BODIES)
    with wire.Wire(node.address) as producer:
        session = producer.open_session("q")

        def status_of(number):
            request = session | {wire.NUMBER: number, wire.ENQUEUE: {1: b"\1", 2: b"x"}}
            return producer.ask(request).get(wire.STATUS)

        assert status_of(1) == wire.FULL
        node.run("queue", "delete", "filler")
        await_room(node, "other")
        assert [status_of(2), status_of(1)] == [wire.FULL, wire.FULL]
    assert node.run("dequeue", "q", "--all").lines == ["first"]


@needs_root
def test_a_file_system_that_another_program_has_filled_can_be_drained_and_compacted(lab):
    volume = Volume(lab, "64m")
    node = lab.standalone(**volume.settings)
    backlog = Backlog(node, "q", count=1500, size=8000)
    volume.fill()
    wait_for(lambda: node.json("status")["warnings"], "the node to notice")
    assert_refused(node.run("enqueue", "q", "late", status=None), "volume")
    node.kill()
    volume.fill()
    backlog.drain(node.start())
    assert await_room(node) == 1501

    node.stop()
    volume.fill()
    node.run("compact", "--data", node.data)
    assert volume.free_bytes() > 8 * MIB
    assert node.start().run("dequeue", "q").lines == ["again"]


@needs_root
def test_a_batch_that_the_file_system_cannot_hold_waits_while_consumers_make_room(lab):
    volume = Volume(lab, "30m")
    node = lab.standalone(**volume.settings)
    backlog = Backlog(node, "old", count=1200, size=8000)
    batch = "\n".join(BODIES[:2000])
    result = node.run("enqueue", "q", "--atomic", "--timeout", "2s", stdin=batch, status=4)
    assert "file system" in result.stderr
    backlog.drain(node)
    assert node.run("dequeue", "q", "--count", 2000, "--wait", "50s").lines == BODIES[:2000]


@pytest.fixture
def sparse(node):
    """A stopped node whose store is mostly free pages, and the backlog that it still has."""
    consumed = Backlog(node, "consumed", count=1000, size=8000)
    kept = Backlog(node, count=500, size=1000)
    consumed.drain(node)
    wait_for(lambda: node.json("status")["nodes"][0]["stored_bytes"] < MIB, "the trim")
    node.stop()
    return node, kept


def test_compact_gives_free_pages_back_and_keeps_all_else(sparse):
    node, kept = sparse
    sizes = node.json("compact", "--data", node.data)
    assert sizes["before_bytes"] > 7 * MIB and sizes["after_bytes"] < node.disk_bytes() < MIB
    assert not [path for path in node.file_sizes() if path.stat().st_mode & 0o077]
    kept.drain(node.start())
    assert node.run("enqueue", "consumed", "next").lines == ["1001"]
    assert "damage" not in node.log and "verif" not in node.log


@pytest.mark.skipif(not shutil.which("strace"), reason="it needs strace")
@pytest.mark.parametrize("call", ["fdatasync", "renameat2", "rmdir"])
def test_compact_can_be_killed_at_any_stage(sparse, call):
    node, kept = sparse
    first = 3 if call == "fdatasync" else 1  # opening the old store syncs its two files
    killer = ["strace", "-f", f"--trace={call}", f"--inject={call}:signal=KILL:when={first}"]
    subprocess.run([*killer, BINARY, "compact", "--data", node.data], capture_output=True)
    assert (node.data / "store.compacting").exists()
    kept.drain(node.start())
    assert not (node.data / "store.compacting").exists()


def test_compact_refuses_a_running_node_a_damaged_store_and_no_store(lab, node):
    node.run("enqueue", "q", "kept")
    assert f"process {node.pid}" in shardq("compact", "--data", node.data, status=1).stderr
    node.stop()
    file = node.data / "store" / "data.mdb"
    damaged = file.read_bytes()[:-4096]
    file.write_bytes(damaged)
    assert "cut short" in shardq("compact", "--data", node.data, status=1).stderr
    assert file.read_bytes() == damaged
    assert "--data" in shardq("compact", "--data", lab.folder / "typo", status=1).stderr
    assert not (lab.folder / "typo").exists()


def test_a_replica_sets_aside_what_a_compaction_left_without_a_store(cluster):
    Backlog(cluster, count=10)
    node = cluster["n1"]
    node.stop()
    cluster["n2"].stop()
    (node.data / "store").rename(node.data / "store.compacting")
    node.start().stop()
    node.start()
    assert (node.data / "store.damaged" / "data.mdb").exists()


def test_a_compacted_replica_is_the_same_broker(cluster):
    backlog = Backlog(cluster)
    epoch = cluster.json("status")["epoch"]
    cluster["n1"].stop()
    shardq("compact", "--data", cluster["n1"].data)
    cluster["n1"].start()
    assert cluster.wait_healthy()["epoch"] == epoch
    cluster["n2"].kill()
    backlog.extend(cluster, 10)
    backlog.drain(cluster)
