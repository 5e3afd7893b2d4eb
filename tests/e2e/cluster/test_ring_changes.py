"""Growing, shrinking and rearranging a cluster while it serves."""

import pytest
from harness import Backlog, Cluster, wait_for

from chaos.workload import Workload


def share(placement, name):
    """The part of all replicas that a node holds."""
    return sum(name in replicas for replicas in placement) / sum(map(len, placement))


def test_three_nodes_give_way_to_three_others_under_load(cluster):
    backlog = Backlog(cluster)
    load = Workload(cluster).start()
    old = list(cluster.nodes)
    cluster.form(3)
    for node in old:
        cluster.nodes[-1].run("node", "drain", node.name, "--yes", "--no-wait")
    cluster.wait_healthy(cluster.nodes[3:])
    for node in old:
        node.finish()
    load.wait_progress()
    load.finish()
    backlog.drain(cluster)


def test_a_new_node_takes_its_share_and_nothing_else_moves(cluster):
    backlog = Backlog(cluster)
    for count in (4, 5):
        before = cluster.placement()
        after = cluster.form(1).placement()
        newcomer = f"n{count}"
        assert share(after, newcomer) == pytest.approx(1 / count, abs=0.03)
        assert all(new - old <= {newcomer} for old, new in zip(before, after, strict=True))
        backlog.extend(cluster, 1000)
    cluster["n1"].kill()
    backlog.drain(cluster)


def test_old_owners_give_their_space_back(cluster):
    backlog = Backlog(cluster, count=16_000, size=1000)
    cluster.form(3)
    wait_for(
        lambda: max(cluster.stored_bytes().values()) < 0.8 * backlog.bytes,
        lambda: f"each node to hold about half of {backlog.bytes}: {cluster.stored_bytes()}",
    )
    backlog.drain(cluster)


def test_a_weight_sets_a_node_s_share(cluster):
    backlog = Backlog(cluster.form(2))
    cluster.run("node", "reweight", "n1", 3)
    assert share(cluster.placement(), "n1") > 0.27
    backlog.drain(cluster)


def test_a_change_that_cannot_be_made_is_refused_with_the_reason(cluster):
    epoch = cluster.status()["epoch"]
    assert "replicas" in cluster.run("node", "drain", "n1", "--yes", status=1).stderr
    assert "node list" in cluster.run("node", "drain", "nobody", "--yes", status=1).stderr
    cluster["n3"].kill()
    assert "replicas" in cluster.run("node", "remove", "n3", "--yes", status=1).stderr
    assert cluster.status()["epoch"] == epoch


def test_drains_are_refused_if_together_they_leave_too_few(cluster):
    cluster.form(1)
    cluster.run("node", "drain", "n1", "--yes", "--no-wait")
    # n1 may leave at any moment, and the outcome of a request that it leaves unanswered is unknown.
    assert "replicas" in cluster["n3"].run("node", "drain", "n2", "--yes", status=1).stderr
    cluster.wait_healthy(cluster.nodes[1:])


def test_a_dead_node_is_drained_even_from_a_change_that_waits_for_it(cluster):
    backlog = Backlog(cluster.form(1))
    epoch = cluster.status()["epoch"]
    cluster["n4"].kill()
    cluster.run("node", "reweight", "n4", 3, "--no-wait")
    cluster.wait_status(lambda status: status["epoch"] > epoch, "the change to begin")
    cluster.run("node", "drain", "n4", "--no-wait")
    cluster.wait_healthy()
    backlog.drain(cluster)


def test_a_cancelled_drain_leaves_the_ring_as_it_was(cluster):
    backlog = Backlog(cluster.form(1))
    before = cluster.placement()
    leaving, target, _ = cluster.others(cluster.owner("kept"))
    target.freeze()  # so that the drain cannot end before it is cancelled
    cluster.run("node", "drain", leaving.name, "--yes", "--no-wait")
    status = cluster.wait_status(lambda status: status["move_bytes_left"], "the move to begin")
    assert {node["id"]: node["state"] for node in status["nodes"]}[leaving.name] == "draining"
    cluster.run("node", "cancel", "--no-wait")
    target.thaw()
    cluster.wait_healthy()
    assert cluster.placement() == before
    backlog.drain(cluster)


@pytest.mark.parametrize("victim", ["source", "target", "owner"])
def test_a_move_resumes_after_a_crash(lab, victim):
    cluster = Cluster(lab, move_rate="2MiB").form(3)
    backlog = Backlog(cluster, count=8000, size=1000)
    target = cluster.add()
    wait_for(lambda: target.disk_bytes() > backlog.bytes / 10, "the first copies")
    owner = cluster.owner("kept")
    nodes = {"owner": owner, "source": cluster.others(owner, target)[0], "target": target}
    nodes[victim].restart()
    cluster.wait_healthy()
    assert target.disk_bytes() > 0.6 * backlog.bytes
    nodes["source"].kill()
    backlog.drain(cluster)


def test_a_new_seed_places_everything_anew(cluster):
    backlog = Backlog(cluster.form(2))
    before = cluster.placement()
    cluster.run("ring", "reseed", 42, "--yes")
    cluster.wait_healthy()
    assert cluster.json("ring", "show")["seed"] == 42
    moved = sum(old != new for old, new in zip(before, cluster.placement(), strict=True))
    assert moved > 0.8 * len(before)
    backlog.drain(cluster)


def test_a_new_hash_places_everything_anew_under_load_and_outlasts_etcd(cluster):
    backlog = Backlog(cluster.form(1))
    before = cluster.placement()
    load = Workload(cluster).start()
    load.wait_progress()
    epoch = cluster.json("ring", "rehash", "XXH64", "--yes")["epoch"]
    load.wait_progress()
    load.finish()
    cluster.wait_healthy()
    ring = cluster.json("ring", "show")
    assert (ring["hash"], ring["epoch"]) == ("xxh64", epoch)
    moved = sum(set(old) != set(new) for old, new in zip(before, ring["shards"], strict=True))
    assert moved > 0.6 * len(before)
    located = cluster.json("ring", "locate", 5)
    assert (located["hash"], located["replicas"]) == ("xxh64", ring["shards"][5])

    for node in cluster.nodes:
        node.kill()
    cluster.etcd.empty()
    cluster.run("rebuild-etcd", "--etcd", cluster.etcd.urls, *(node.data for node in cluster.nodes))
    for node in cluster.nodes:
        node.launch()
    cluster.wait_healthy()
    assert cluster.json("ring", "show") == ring
    backlog.drain(cluster)


def test_a_cancelled_change_of_hash_goes_back_to_the_old_one(lab):
    cluster = Cluster(lab, shards=64, replicas=1, move_rate="1KiB").form(2)
    cluster.run("enqueue", "q", stdin=("x" * 1000 + "\n") * 8000)
    before = cluster.placement()
    rehash = cluster.spawn("ring", "rehash", "xxh64", "--yes")
    wait_for(lambda: cluster.json("ring", "show")["hash"] == "xxh64", "the new ring")
    cluster.run("node", "cancel", "--no-wait")
    wait_for(lambda: cluster.json("ring", "show")["hash"] == "xxh3-64", "the old hash")
    assert cluster.placement() == before
    for node in cluster.nodes:
        node.settings["move_rate"] = "64MiB"
        node.restart()
    rehash.finish(status=1)
    assert len(cluster.run("dequeue", "q", "--all").lines) == 8000


def test_a_stripe_of_one_keeps_a_queue_on_three_nodes(lab):
    cluster = Cluster(lab).form(6)
    cluster.run("queue", "create", "narrow", "--stripe", 1)
    backlog = Backlog(cluster, "narrow", count=8000, size=1000)
    assert sum(node.disk_bytes() > backlog.bytes / 4 for node in cluster.nodes) in (2, 3)
    backlog.drain(cluster)


def test_one_queue_holds_more_than_any_node_may_store(lab):
    limit = 48 * 2**20
    cluster = Cluster(lab, max_disk=limit).form(6)
    backlog = Backlog(cluster, count=56_000, size=1000)
    assert backlog.bytes > limit > max(cluster.stored_bytes().values())
    backlog.drain(cluster)
