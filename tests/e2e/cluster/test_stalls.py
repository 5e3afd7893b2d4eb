"""An owner that has lost etcd or its disk hands over, and `status` names the cause."""

import pytest
from harness import Backlog, Cluster, Node, wait_for
from harness.machine import Machine, on_machines

CHANGES = {
    "update": ["queue", "update", "kept", "--lease", "1m"],
    "group": ["group", "create", "kept", "audit"],
}


@pytest.fixture
def blind_owner(lab):
    """A cluster in which each node has an etcd member of its own, and the owner's has died."""
    cluster = Cluster(lab, etcd_members=3)
    members = {cluster.add(etcd=member.url): member for member in cluster.etcd.members}
    cluster.wait_healthy()
    backlog = Backlog(cluster, count=100)
    owner = cluster.owner("kept")
    members[owner].kill()
    return cluster, owner, backlog


@pytest.mark.parametrize("change", CHANGES)
def test_a_queue_serves_through_a_change_that_its_owner_cannot_read(blind_owner, change):
    cluster, owner, backlog = blind_owner
    other = cluster.others(owner)[0]
    other.run(*CHANGES[change])
    for node in cluster.nodes:
        backlog.extend(node, 10)
    backlog.drain(other)
    warning = f"node {owner.name} cannot use etcd"
    wait_for(lambda: warning in str(other.json("status")["warnings"]), warning)


def test_an_owner_that_alone_has_lost_etcd_hands_over_unasked(blind_owner):
    cluster, owner, backlog = blind_owner
    other = cluster.others(owner)[0]
    wait_for(
        lambda: other.json("queue", "show", "kept")["partitions"][0]["owner"] != owner.name,
        "a takeover",
    )
    backlog.drain(cluster)


@pytest.mark.parametrize("change", CHANGES)
def test_an_owner_whose_disk_hangs_hands_over_and_is_called_that(lab, change):
    cluster = Cluster(lab)
    machines = on_machines(cluster)
    backlog = Backlog(cluster, count=100)
    owner = cluster.owner("kept")
    other = cluster.others(owner)[0]
    machines[owner].hang_disk()
    other.run(*CHANGES[change])
    backlog.extend(other, 10)

    problem = f"the disk of node {owner.name} hangs"
    for node in cluster.nodes:
        wait_for(lambda node=node: problem in str(node.json("status")["problems"]), problem)
    status = other.json("status")
    assert not status["healthy"]
    assert "etcd" not in str(status["problems"] + status["warnings"])
    assert "shardq_disk_hung 1" in owner.get("/metrics")[1]
    backlog.drain(other)

    machines[owner].hang_disk(False)
    cluster.wait_healthy()


def test_two_hung_disks_are_named_to_the_producer(lab):
    cluster = Cluster(lab)
    machines = on_machines(cluster)
    cluster.run("enqueue", "q", "before")
    for node in cluster.others(cluster.owner("q")):
        machines[node].hang_disk()

    def complaint():
        return cluster.run("enqueue", "q", "x", "--timeout", "2s", status=None).stderr

    wait_for(lambda: "the disks of these nodes hang" in complaint(), complaint)


def test_a_standalone_node_says_that_its_disk_hangs(lab):
    node = Node(lab, "standalone")
    machine = Machine(node)
    node.start().run("enqueue", "q", "before")
    machine.hang_disk()
    producer = node.spawn("enqueue", "q", "waits", "--timeout", "10m")
    wait_for(lambda: "hangs" in str(node.json("status")["problems"]), "a problem")
    machine.hang_disk(False)
    assert producer.finish() == ["2"]
    wait_for(lambda: node.json("status")["healthy"], "health")
