"""What a cluster mends with no operator, and what it leaves alone."""

from harness import Backlog, Cluster

from chaos.workload import Workload


def is_up(status, node):
    return any(member["id"] == node.name and member["up"] for member in status["nodes"])


def test_a_dead_broker_is_replaced_by_a_spare(lab):
    cluster = Cluster(lab, replace_after="2s").form(4)
    backlog = Backlog(cluster, count=8000, size=1000)
    cluster["n1"].kill()
    cluster.wait_healthy()
    assert all(replicas == {"n2", "n3", "n4"} for replicas in cluster.placement())
    assert all(node.disk_bytes() > backlog.bytes for node in cluster.others())
    cluster["n2"].kill()
    backlog.drain(cluster)


def test_without_a_spare_a_dead_broker_keeps_its_place_until_one_comes(lab):
    cluster = Cluster(lab, replace_after="1s").form(3)
    backlog = Backlog(cluster)
    before = cluster.status()
    cluster["n1"].kill()
    overdue_ms = cluster.status()["epoch_age_ms"] + 3000
    after = cluster.wait_status(lambda status: status["epoch_age_ms"] > overdue_ms, "time to pass")
    assert (after["epoch"], len(after["nodes"]), after["healthy"]) == (before["epoch"], 3, False)
    cluster.form(1)
    backlog.drain(cluster)


def test_an_operator_need_not_wait_to_remove_a_dead_broker(cluster):
    backlog = Backlog(cluster.form(1))
    cluster["n1"].kill()
    cluster.wait_status(lambda status: not is_up(status, cluster["n1"]), "n1 to be missed")
    cluster.run("node", "remove", "n1", "--yes")
    cluster.wait_healthy()
    cluster["n2"].kill()
    backlog.drain(cluster)


def test_a_flapping_broker_moves_nothing(lab):
    cluster = Cluster(lab, replace_after="6s").form(4)
    backlog = Backlog(cluster)
    flapping = cluster["n4"]
    before = cluster.status()
    while cluster.status()["epoch_age_ms"] < before["epoch_age_ms"] + 8000:
        flapping.kill()
        cluster.wait_status(lambda status: not is_up(status, flapping), "n4 to be missed")
        flapping.start()
        cluster.wait_status(lambda status: is_up(status, flapping), "n4 to be back")
        assert cluster.status()["epoch"] == before["epoch"]
    backlog.drain(cluster)


def test_every_disk_in_turn_may_be_wiped(cluster):
    backlog = Backlog(cluster)
    for node in cluster.nodes:
        node.kill()
        node.wipe()
        node.start()
        cluster.wait_healthy()
        backlog.extend(cluster, 100)
    backlog.drain(cluster)


def test_losing_a_zone_loses_nothing_and_stops_nothing(lab):
    cluster = Cluster(lab)
    zones = {cluster.add(zone=zone).name: zone for zone in "abcabc"}
    cluster.wait_healthy()
    assert all(len({zones[name] for name in replicas}) == 3 for replicas in cluster.placement())
    backlog = Backlog(cluster)
    load = Workload(cluster).start()
    lost = zones[cluster.owner("stream").name]
    for name, zone in zones.items():
        if zone == lost:
            cluster[name].kill()
    load.wait_progress()
    load.finish()
    backlog.drain(cluster)
