"""A cluster whose etcd has lost its data comes back whole from the nodes' own disks."""

import shutil

import pytest
from harness import Cluster, wait_for
from harness.etcd import PREFIX


def rebuild(cluster, nodes, *more, status=0):
    folders = [node.data for node in nodes]
    return cluster.run("rebuild-etcd", "--etcd", cluster.etcd.urls, *folders, *more, status=status)


def kill_all(cluster):
    for node in cluster.others():
        node.kill()


def start_all(cluster):
    for node in cluster.nodes:
        node.launch()
    cluster.wait_healthy()


def test_a_cluster_comes_back_whole_after_its_etcd_data_is_deleted_twice(lab):
    cluster = Cluster(lab).form(3)
    cluster.run("queue", "create", "orders", "--max-deliveries", "7")
    cluster.run("group", "create", "orders", "audit")
    cluster.run("enqueue", "gone", "x")
    cluster.run("queue", "delete", "gone", "--yes")
    cluster.run("enqueue", "orders", "1", "--dedup-id", "first")
    cluster.run("enqueue", "orders", "2", "3")
    assert cluster.run("dequeue", "orders").lines == ["1"]
    cluster.add()
    cluster.wait_healthy()
    placement = cluster.placement()

    # The node that is down has an old copy, which names neither the takeover nor its segment.
    cluster.owner("orders").kill()
    cluster.run("enqueue", "orders", "4")
    cluster.etcd.empty()
    refusal = cluster.run("queue", "create", "more", "--timeout", "2s", status=None)
    assert "rebuild-etcd" in refusal.stderr
    assert cluster.run("enqueue", "orders", "5").lines == ["5"]
    assert "in use" in rebuild(cluster, cluster.nodes, status=1).stderr
    kill_all(cluster)

    first = cluster.nodes[0]
    assert first.launch().wait() == 1
    assert "rebuild-etcd" in first.log
    assert "--without n4" in rebuild(cluster, cluster.nodes[:3], status=1).stderr
    assert rebuild(cluster, cluster.nodes, "--json").objects == [{"nodes": 4, "queues": 1}]
    assert "already" in rebuild(cluster, cluster.nodes, status=1).stderr
    start_all(cluster)
    assert cluster.placement() == placement
    assert cluster.run("enqueue", "orders", "again", "--dedup-id", "first").lines == ["1"]
    assert cluster.run("dequeue", "orders", "--count", "2").lines == ["2", "3"]

    # The new etcd's revisions are lower than the old one's, and must win all the same.
    cluster.run("enqueue", "orders", "6")
    last_known_term = cluster.partition("orders")["term"]
    kill_all(cluster)
    cluster.etcd.empty()
    first.wipe()
    rebuild(cluster, cluster.nodes[1:], "--without", first.name)
    start_all(cluster)
    assert cluster.run("dequeue", "orders", "--all").lines == ["4", "5", "6"]
    # The lost node may have gone some terms further than the others heard.
    assert cluster.partition("orders")["term"] > last_known_term + 100
    assert cluster.run("dequeue", "orders", "--all", "--group", "audit").lines == list("123456")
    assert [queue["name"] for queue in cluster.run("queue", "list", "--json").objects] == ["orders"]


def test_an_etcd_restored_from_a_backup_is_not_believed(lab):
    cluster = Cluster(lab).form(3)
    cluster.run("enqueue", "jobs", "1")
    member = cluster.etcd.members[0]
    member.kill()
    shutil.copytree(member.data, lab.folder / "backup")
    cluster.etcd.start()
    cluster.owner("jobs").restart()
    cluster.wait_healthy()
    cluster.run("enqueue", "jobs", "2")
    for node in cluster.nodes:
        node.run("status")  # which reads all of etcd
    kill_all(cluster)

    member.kill()
    shutil.rmtree(member.data)
    shutil.move(lab.folder / "backup", member.data)
    cluster.etcd.start()
    for node in cluster.nodes:
        node.start()
        wait_for(lambda node=node: "rebuild-etcd" in node.get("/readyz")[1], f"{node} to refuse")
    kill_all(cluster)

    cluster.etcd.empty()
    rebuild(cluster, cluster.nodes)
    start_all(cluster)
    assert cluster.run("dequeue", "jobs", "--all").lines == ["1", "2"]


@pytest.mark.parametrize("one_was_down", [False, True])
def test_a_rebuild_from_out_of_date_folders_is_not_believed(lab, one_was_down):
    cluster = Cluster(lab).form(3)
    cluster.run("enqueue", "jobs", "1")
    kill_all(cluster)
    old = [shutil.copytree(node.data, lab.folder / f"old-{node}") for node in cluster.nodes]
    current = cluster.nodes[1:] if one_was_down else cluster.nodes
    for node in current:
        node.launch()
    current[0].run("enqueue", "jobs", "2")
    current[0].run("enqueue", "newer", "3")
    for node in current:
        node.run("queue", "list")
    kill_all(cluster)

    cluster.etcd.empty()
    cluster.run("rebuild-etcd", "--etcd", cluster.etcd.urls, *old)
    for node in cluster.nodes:
        node.launch()
    for node in current:
        wait_for(lambda node=node: "from older copies" in node.log, f"{node} to refuse")
    first = cluster.nodes[0]
    if one_was_down:
        wait_for(lambda: "no quorum" in first.get("/readyz")[1], "the node that was down to start")
    kill_all(cluster)

    cluster.etcd.empty()
    if one_was_down:
        assert "earlier rebuild" in rebuild(cluster, cluster.nodes, status=1).stderr
        rebuild(cluster, current, "--without", first.name)
        first.wipe()
    else:
        rebuild(cluster, current)
    start_all(cluster)
    assert cluster.run("dequeue", "jobs", "--all").lines == ["1", "2"]
    assert cluster.run("dequeue", "newer", "--all").lines == ["3"]


def warnings(cluster):
    return cluster.run("status", status=None).stdout


def copies(cluster):
    return [(node.data / "metadata-copy" / "data.mdb").read_bytes() for node in cluster.nodes]


def wait_until_all_know_of_the_loss(nodes):
    for node in nodes:
        wait_for(lambda node=node: "etcd has lost" in node.log, f"{node} to notice", timeout=20)


@pytest.mark.parametrize("deleted", ["", "cluster", "partitions/"], ids=["all", "one", "some"])
def test_keys_deleted_from_a_live_etcd_are_noticed_and_restored(lab, deleted):
    cluster = Cluster(lab).form(3)
    cluster.run("enqueue", "jobs", "1")
    for node in cluster.nodes:
        node.run("queue", "list")
    cluster.etcd.delete(PREFIX + deleted)
    wait_until_all_know_of_the_loss(cluster.nodes)
    wait_for(lambda: PREFIX + "lost" in cluster.etcd.records()[1], "the mark")
    before = cluster.etcd.records(), copies(cluster)

    wait_for(lambda: "rebuild-etcd" in warnings(cluster), "a warning")
    assert cluster.run("enqueue", "jobs", "2").lines == ["2"]
    refusal = cluster.run("queue", "create", "more", "--timeout", "4s", status=None)
    assert "rebuild-etcd" in refusal.stderr
    newcomer = cluster.add()
    wait_for(lambda: "rebuild-etcd" in newcomer.get("/readyz")[1], "the new node to wait")
    newcomer.kill()
    cluster.nodes.remove(newcomer)
    assert (cluster.etcd.records(), copies(cluster)) == before
    assert [node.log.count("etcd has lost") for node in cluster.nodes] == [1, 1, 1]

    kill_all(cluster)
    rebuild(cluster, cluster.nodes)
    assert PREFIX + "lost" not in cluster.etcd.records()[1]
    start_all(cluster)
    assert cluster.run("dequeue", "jobs", "--all").lines == ["1", "2"]


def test_a_key_deleted_while_the_nodes_were_stopped_is_missed_at_their_start(lab):
    cluster = Cluster(lab, replicas=1).form(1)
    cluster.run("enqueue", "jobs", "1")
    (node,) = cluster.nodes
    node.stop()
    cluster.etcd.delete(PREFIX + "queues/jobs")
    cluster.etcd.put(PREFIX + "unheard-of", b"x")  # so that the number of keys is as it was
    node.start()
    wait_until_all_know_of_the_loss([node])
    wait_for(lambda: PREFIX + "lost" in cluster.etcd.records()[1], "the mark")
    node.stop()
    rebuild(cluster, [node])
    assert PREFIX + "unheard-of" not in cluster.etcd.records()[1]
    start_all(cluster)
    assert cluster.run("dequeue", "jobs").lines == ["1"]


def test_another_cluster_under_the_same_name_is_neither_adopted_nor_disturbed(lab):
    cluster = Cluster(lab, replicas=1).form(1)
    cluster.run("enqueue", "jobs", "1")
    (node,) = cluster.nodes
    node.freeze()  # so that it leaves no mark, like a cluster that was stopped and wiped
    cluster.etcd.delete(PREFIX)
    other = Cluster(lab, etcd=cluster.etcd, replicas=1).form(1)
    other.run("enqueue", "jobs", "foreign")
    other.run("enqueue", "theirs", "foreign")
    node.thaw()
    wait_until_all_know_of_the_loss([node])
    assert cluster.run("enqueue", "jobs", "2").lines == ["2"]
    assert [queue["name"] for queue in cluster.run("queue", "list", "--json").objects] == ["jobs"]
    other.run("queue", "create", "more")
    node.kill()
    assert "already" in rebuild(cluster, [node], status=1).stderr

    assert rebuild(cluster, [node], "--cluster", "back", "--json").objects[0]["queues"] == 1
    node.settings["cluster"] = "back"
    start_all(cluster)
    assert cluster.run("dequeue", "jobs", "--all").lines == ["1", "2"]


def test_a_new_node_says_how_to_give_a_lost_cluster_up(lab):
    old = Cluster(lab, replicas=1).form(1)
    old.etcd.delete(PREFIX)
    wait_for(lambda: old.etcd.records()[1], "the mark", timeout=20)
    kill_all(old)
    new = Cluster(lab, etcd=old.etcd, replicas=1)
    node = new.add()
    wait_for(lambda: f"delete all keys under {PREFIX}" in node.log, "the advice")
    new.etcd.delete(PREFIX)
    new.wait_healthy()


def test_a_damaged_copy_is_set_aside_and_made_again(lab):
    cluster = Cluster(lab).form(3)
    cluster.run("enqueue", "jobs", "1")
    node = cluster.nodes[0]
    node.kill()
    damaged = b"\xff" * 20000
    (node.data / "metadata-copy" / "data.mdb").write_bytes(damaged)
    node.start()
    cluster.wait_healthy()
    assert (node.data / "metadata-copy.old.1" / "data.mdb").read_bytes() == damaged
    kill_all(cluster)
    cluster.etcd.empty()
    rebuild(cluster, cluster.nodes)
    start_all(cluster)
    assert cluster.run("dequeue", "jobs").lines == ["1"]


def test_a_copy_that_was_set_aside_is_used_but_never_taken_for_complete(lab):
    cluster = Cluster(lab, replicas=1).form(1)
    cluster.run("enqueue", "jobs", "1")
    (node,) = cluster.nodes
    node.kill()
    (node.data / "metadata-copy").rename(node.data / "metadata-copy.old.1")
    cluster.etcd.empty()
    node.launch().finish(status=1)
    assert not (node.data / "metadata-copy").exists()
    assert f"--without {node}" in rebuild(cluster, [node], status=1).stderr
    rebuild(cluster, [node], "--without", node.name)
    start_all(cluster)
    assert cluster.run("dequeue", "jobs").lines == ["1"]
    assert not (node.data / "metadata-copy.old.1").exists()
