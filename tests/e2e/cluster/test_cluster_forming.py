"""How nodes make a cluster, and which nodes it refuses."""

import pytest
from harness import Backlog, Cluster, wait_for


def test_a_cluster_takes_queues_once_it_has_enough_brokers(lab):
    cluster = Cluster(lab)
    first = cluster.add()
    cluster.add()
    assert not cluster.wait_status(lambda status: len(status["nodes"]) == 2, "two nodes")["healthy"]
    assert first.get("/readyz")[0] == 503
    assert "broker" in cluster.run("enqueue", "q", "early", "--timeout", "4s", status=1).stderr
    cluster.form(1)
    assert cluster.run("enqueue", "q", "in time").lines == ["1"]


def test_any_one_address_is_enough(cluster):
    for seq, node in enumerate(cluster.nodes, 1):
        assert node.run("enqueue", "q", node.name).lines == [str(seq)]
    assert [node.run("dequeue", "q").lines for node in cluster.nodes] == [["n1"], ["n2"], ["n3"]]


def test_partitions_spread_over_the_nodes(cluster):
    cluster.run("queue", "create", "q", "--partitions", 12)
    owners = {partition["owner"] for partition in cluster.json("queue", "show", "q")["partitions"]}
    assert owners == {"n1", "n2", "n3"}


def test_brokers_store_and_sequencers_own(lab):
    cluster = Cluster(lab)
    sequencers = [cluster.add(roles="sequencer") for _ in range(2)]
    cluster.form(3, roles="broker")
    backlog = Backlog(cluster)
    assert all(replicas == {"n3", "n4", "n5"} for replicas in cluster.placement())
    owner = cluster.owner("kept")
    assert owner in sequencers
    owner.kill()
    backlog.extend(cluster, 100)
    assert {owner, cluster.owner("kept")} == set(sequencers)
    backlog.drain(cluster)


@pytest.mark.parametrize(("setting", "value"), [("shards", 64), ("replicas", 2), ("vnodes", 16)])
def test_a_setting_that_contradicts_the_cluster_is_refused(cluster, setting, value):
    stranger = cluster.add(**{setting: value})
    stranger.finish(status=1)
    assert setting in stranger.log
    cluster.wait_healthy()


def test_later_nodes_take_the_first_one_s_settings(lab):
    cluster = Cluster(lab)
    cluster.add(shards=64)
    wait_for(lambda: (cluster.status() or {}).get("nodes"), "the first node to register")
    assert len(cluster.form(2).placement()) == 64


def test_another_cluster_s_folder_is_refused_and_left_intact(lab, cluster):
    other = Cluster(lab, etcd=cluster.etcd, cluster="other", replicas=1).form(1)
    backlog = Backlog(other)
    (home,) = other.nodes
    home.stop()
    stranger = cluster.add(data=home.data, node_id=home.name)
    stranger.finish(status=1)
    assert "another cluster" in stranger.log
    cluster.wait_healthy()
    home.start()
    backlog.drain(other)
