"""What a cluster mends with no operator, and what it leaves alone."""

import json

from harness import Backlog, Cluster, wait_for

from chaos.workload import Workload


def is_up(status, node):
    return any(member["id"] == node.name and member["up"] for member in status["nodes"])


def test_a_dead_broker_is_replaced_by_a_spare(lab):
    cluster = Cluster(lab, replace_after="2s").form(4)
    backlog = Backlog(cluster, count=8000, size=1000)
    cluster["n1"].kill()
    cluster.wait_healthy()
    assert all(replicas == {"n2", "n3", "n4"} for replicas in cluster.placement())
    wait_for(lambda: all(node.disk_bytes() > backlog.bytes for node in cluster.others()), "copies")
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


def test_losing_the_largest_zone_stops_nothing(lab):
    cluster = Cluster(lab)
    lost = [cluster.add(zone="a") for _ in range(3)]
    cluster.add(zone="b")
    cluster.form(1, zone="c")
    cluster.run("queue", "create", "spread", "--partitions", "5")
    cluster.wait_healthy()
    for node in lost:
        node.kill()
    bodies = [str(number) for number in range(40)]
    rows = "\n".join(json.dumps({"body": body, "key": body}) for body in bodies)
    cluster.run("enqueue", "spread", "--jsonl", stdin=rows)
    assert sorted(cluster.run("dequeue", "spread", "--all").lines, key=int) == bodies


def test_a_node_that_dies_while_its_drain_is_queued_holds_nothing_up(lab):
    cluster = Cluster(lab, replace_after="2s", move_rate="1MiB").form(5)
    backlog = Backlog(cluster, count=4000, size=1000)
    cluster.run("node", "drain", "n1", "--yes", "--no-wait")
    cluster.wait_status(lambda status: status["move_bytes_left"], "the first move")
    cluster.run("node", "drain", "n2", "--yes", "--no-wait")
    cluster["n2"].kill()
    cluster.wait_healthy(cluster.nodes[2:])
    backlog.drain(cluster)


def test_an_owner_that_alone_has_lost_etcd_holds_no_change_up(lab):
    cluster = Cluster(lab, etcd_members=3)
    member = cluster.etcd.members[0]
    cluster.add(etcd=member.url)
    cluster.form(2)
    cluster.run("queue", "create", "spread", "--partitions", "3")
    cluster.wait_healthy()
    member.kill()
    cluster["n2"].run("node", "reweight", "n2", "2", "--yes")
    owners = [row["owner"] for row in cluster["n2"].json("queue", "show", "spread")["partitions"]]
    assert "n1" not in owners


def test_the_mover_waits_at_a_full_disk(cluster):
    backlog = Backlog(cluster, count=40000, size=1000)
    small = cluster.add(max_disk="8MiB", move_rate="8MiB")
    cluster.wait_status(lambda status: "full disk" in str(status["warnings"]), "a full disk")
    cluster.wait_status(lambda status: not status["move_bytes_per_second"], "the mover to stop")
    assert small.disk_bytes() < backlog.bytes / 2
    backlog.drain(cluster)
    cluster.wait_healthy()
