"""A cluster whose etcd has lost its data comes back whole from the nodes' own disks."""

import shutil

from harness import Cluster, wait_for


def empty(etcd):
    etcd.kill()
    for member in etcd.members:
        shutil.rmtree(member.data)
    etcd.start()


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
    empty(cluster.etcd)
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
    empty(cluster.etcd)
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

    empty(cluster.etcd)
    rebuild(cluster, cluster.nodes)
    start_all(cluster)
    assert cluster.run("dequeue", "jobs", "--all").lines == ["1", "2"]


def test_a_damaged_copy_is_made_again(lab):
    cluster = Cluster(lab).form(3)
    cluster.run("enqueue", "jobs", "1")
    node = cluster.nodes[0]
    node.kill()
    (node.data / "metadata-copy" / "data.mdb").write_bytes(b"\xff" * 20000)
    node.start()
    cluster.wait_healthy()
    kill_all(cluster)
    empty(cluster.etcd)
    rebuild(cluster, cluster.nodes)
    start_all(cluster)
    assert cluster.run("dequeue", "jobs").lines == ["1"]
