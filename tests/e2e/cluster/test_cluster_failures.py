"""A cluster that loses nodes, its quorum or etcd."""

import subprocess

import pytest
from harness import Backlog, Cluster, Node, wait_for

from chaos.workload import Workload


@pytest.mark.parametrize("fault", [Node.kill, Node.freeze, Node.stop])
def test_clients_ride_through_the_loss_of_the_owner(cluster, fault):
    load = Workload(cluster).start()
    owner = cluster.owner("stream")
    term = cluster.partition("stream")["term"]
    fault(owner)
    load.wait_progress()
    assert cluster.owner("stream") is not owner
    assert cluster.partition("stream")["term"] > term
    if owner.running:
        owner.thaw()
    else:
        owner.start()
    cluster.wait_healthy()
    load.finish()


def test_a_rolling_restart_shows_clients_no_error(cluster):
    load = Workload(cluster).start()
    for node in cluster.nodes:
        node.stop()
        load.wait_progress()
        node.start()
        cluster.wait_healthy()
    # As an orchestrator does it, which goes on once a node says that it is ready.
    for node in cluster.nodes:
        node.stop()
        node.start().wait_until("/readyz")
    load.finish()


def test_a_deposed_owner_gives_no_stale_answer(cluster):
    cluster.run("enqueue", "q", "old")
    deposed = cluster.owner("q")
    deposed.freeze()
    assert cluster.run("dequeue", "q").lines == ["old"]
    cluster.run("enqueue", "q", "new")
    peek = deposed.spawn("peek", "q")
    deposed.thaw()
    assert peek.finish() == ["new"]


def test_everything_killed_at_once_loses_nothing(cluster):
    load = Workload(cluster).start()
    for process in cluster.nodes + cluster.etcd.members:
        process.kill()
    for node in cluster.nodes:
        node.launch()
    cluster.etcd.start()
    load.wait_progress()
    load.finish()


def test_a_lost_quorum_names_the_missing_nodes(cluster):
    cluster.run("enqueue", "q", "before")
    missing = cluster.others(cluster.owner("q"))
    for node in missing:
        node.kill()
    result = cluster.run("enqueue", "q", "doubtful", "--timeout", "4s", status=None)
    assert result.status in (1, 4)
    assert result.lines == []
    assert all(node.name in result.stderr for node in missing), result.stderr
    assert not cluster.status()["healthy"]

    missing[0].start()
    cluster.run("enqueue", "q", "after")
    possible = [["before", "after"]] + [["before", "doubtful", "after"]] * (result.status == 4)
    assert cluster.run("dequeue", "q", "--all").lines in possible


def test_a_deletion_is_not_confirmed_while_an_owner_could_still_reach_a_quorum(cluster):
    cluster.run("enqueue", "q", "a")
    asked = cluster.others(cluster.owner("q"))[0]
    for node in cluster.others(asked):
        node.freeze()
    asked.run("queue", "delete", "q", "--yes", "--timeout", "3s", status=4)


def test_queues_run_on_without_etcd(cluster):
    backlog = Backlog(cluster)
    cluster.wait_healthy()
    cluster.etcd.kill()
    refusal = cluster.run("queue", "create", "new", "--timeout", "5s", status=None)
    assert refusal.status in (1, 4)
    assert "etcd" in refusal.stderr
    for node in cluster.nodes:
        backlog.extend(node, 100)
    backlog.drain(cluster)
    cluster.etcd.start()
    cluster.run("queue", "create", "new")


def test_a_takeover_waits_for_etcd_and_says_so(cluster):
    backlog = Backlog(cluster)
    owner = cluster.owner("kept")
    cluster.etcd.kill()
    owner.kill()
    assert "etcd" in cluster.run("peek", "kept", "--timeout", "5s", status=1).stderr
    cluster.etcd.start()
    backlog.drain(cluster)


def test_any_one_etcd_member_may_die(lab):
    cluster = Cluster(lab, etcd_members=3).form(3)
    for member in cluster.etcd.members:
        member.kill()
        assert cluster.run("enqueue", f"without-{member}", "a").lines == ["1"]
        cluster.etcd.start()


def test_a_returned_broker_catches_up(cluster):
    away = cluster["n1"]
    backlog = Backlog(cluster, count=10, size=1000)
    away.kill()
    backlog.extend(cluster, 8000)
    cluster.wait_status(lambda status: status["under_replicated"], "shards short of replicas")
    away.start()
    assert cluster.wait_healthy()["under_replicated"] == 0
    wait_for(lambda: away.disk_bytes() > backlog.bytes, "its last writes to be folded")
    cluster["n2"].kill()
    backlog.drain(cluster)


def test_a_producer_that_knows_one_address_survives_that_node(cluster):
    cluster.run("queue", "create", "q")
    owner = cluster.owner("q")
    producer = owner.spawn("enqueue", "q", stdin=subprocess.PIPE)
    producer.stdin.write(b"a\n")
    producer.stdin.flush()
    wait_for(lambda: producer.lines, "the first acknowledgement")
    owner.kill()
    producer.stdin.write(b"b\n")
    producer.stdin.close()
    assert producer.finish() == ["1", "2"]
