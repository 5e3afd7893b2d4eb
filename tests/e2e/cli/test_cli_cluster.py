"""status, and the node and ring commands."""

import re

from harness import Cluster, wait_for


def test_a_standalone_node_describes_itself(lab):
    node = lab.standalone(node_id="solo", zone="a", shards=10)
    status = node.json("status")
    assert (status["healthy"], status["under_replicated"]) == (True, 0)
    expected = {"id": "solo", "address": node.address, "zone": "a", "weight": 1, "state": "active"}
    assert status["nodes"][0].items() >= (expected | {"up": True}).items()
    assert node.run("node", "list").lines[1].split()[:3] == ["solo", node.address, "a"]

    ring = node.json("ring", "show")
    assert (ring["epoch"], ring["shards"]) == (status["epoch"], [["solo"]] * 10)
    assert node.run("ring", "show").lines[-1].split() == ["solo", "a", "1", "10", "100.0%"]
    assert "shard 3, on solo" in node.run("ring", "locate", 123).stdout


def test_status_names_a_dead_node_and_a_refused_change_says_why(cluster):
    assert "replica" in cluster.run("node", "drain", "n3", status=1).stderr
    assert "node list" in cluster.run("node", "reweight", "n9", 2, status=1).stderr
    cluster["n3"].kill()
    cluster.wait_status(lambda status: not status["nodes"][2]["up"], "n3 to be down")
    lines = cluster.run("status").lines
    assert "NOT HEALTHY" in lines[0]
    assert any(line.startswith("problem") and "n3" in line for line in lines)


def test_a_ring_change_is_done_when_its_command_returns(lab):
    cluster = Cluster(lab, shards=64).form(5)
    bodies = [str(number) for number in range(2000)]
    cluster.run("enqueue", "q", stdin="\n".join(bodies))

    def members():
        ring = cluster.json("ring", "show")
        assert cluster.json("ring", "locate", 70)["replicas"] == ring["shards"][6]
        return {member["id"]: member["weight"] for member in ring["members"]}

    cluster.run("node", "reweight", "n1", 2)
    assert members()["n1"] == 2
    cluster.run("ring", "reseed", 42)
    assert cluster.json("ring", "show")["seed"] == 42
    assert cluster["n5"].json("node", "drain", "n5")["done"]
    cluster["n4"].kill()
    cluster.wait_status(lambda status: not status["nodes"][3]["up"], "n4 to be down")
    cluster.run("node", "remove", "n4")
    assert members() == {"n1": 2, "n2": 1, "n3": 1}
    assert cluster.run("dequeue", "q", "--all").lines == bodies


def test_a_drain_shows_what_it_waits_for_and_can_be_cancelled(lab):
    cluster = Cluster(lab, shards=64).form(5)
    cluster.run("enqueue", "q", stdin="x\n" * 1000)
    cluster["n1"].kill()
    cluster.wait_status(lambda status: not status["nodes"][0]["up"], "n1 to be down")
    drain = cluster.spawn("node", "drain", "n5")
    progress = re.compile(r"n5 is draining: \S+B left.*; n1 is down")
    wait_for(lambda: progress.search(drain.log), lambda: f"progress: {drain.log}")
    assert not cluster.json("node", "cancel", "--no-wait")["done"]
    cluster["n1"].start()
    drain.finish(status=1)
    assert "cancelled" in drain.log
    cluster.wait_healthy()
