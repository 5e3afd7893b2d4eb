"""When two of three stores are lost, the cause is named, and an operator can go on without them."""

import mmap
import shutil

from harness import Backlog, Cluster, wait_for
from harness.wire import ACCEPT_LOSS, COUNT, Fixed64, Wire

from disks.damage import data_file

RECOVER = ["queue", "recover", "kept", "--accept-loss"]


def flip_a_header_bit(node):
    with data_file(node).open("r+b") as file, mmap.mmap(file.fileno(), 0) as content:
        for header in (0, mmap.PAGESIZE):
            content[header + 128] ^= 1


def lose(cluster, *nodes, how=flip_a_header_bit):
    for node in cluster.others():
        node.kill()
    for node in nodes:
        how(node)
    for node in cluster.nodes:
        node.launch()
    return cluster.wait_status(lambda status: "queue recover" in str(status["problems"]), "advice")


def wipe(node):
    node.wipe()


def test_the_cause_is_named_and_the_survivor_is_enough(cluster):
    backlog = Backlog(cluster, count=1000)
    assert cluster.run("dequeue", "kept", "--count", 10).lines == backlog.bodies[:10]
    cluster.wait_healthy()
    for node in cluster.nodes:
        node.stop()
    status = lose(cluster, cluster["n1"], cluster["n2"])
    cause = "these nodes have lost their stores: n1, n2"
    assert cause in str(status["problems"])
    refusal = cluster.run("peek", "kept", "--timeout", "2s", status=1).stderr
    assert cause in refusal
    assert "bring" not in refusal

    assert "--accept-loss" in cluster.run(*RECOVER[:-1], status=2).stderr
    assert cluster.json(*RECOVER) == {"name": "kept", "recovered": 1}
    healthy_at_ms = cluster.wait_healthy()["epoch_age_ms"]
    assert cluster.json(*RECOVER)["recovered"] == 0
    cluster.wait_status(
        lambda status: status["epoch_age_ms"] > healthy_at_ms + 5000, "time to pass"
    )
    assert (cluster["n1"].data / "store.damaged" / "keep").exists()
    backlog.extend(cluster, 10)
    cluster["n3"].kill()
    assert cluster.run("dequeue", "kept", "--all").lines == backlog.bodies[10:]


def test_a_survivor_that_was_away_gives_the_log_its_end(cluster):
    cluster.run("queue", "create", "kept", "--max-deliveries", 1, "--dead-letter", "dead")
    cluster.run("enqueue", "kept", "a", "b", "c")
    cluster.wait_healthy()
    cluster["n3"].stop()

    def fail_one():
        (message,) = cluster.run("receive", "kept", "--wait", "1m").objects
        cluster.run("nack", "kept", message["receipt"])
        return message["body"]

    assert fail_one() == "a"
    assert cluster.run("enqueue", "kept", "lost", "--dedup-id", "d").lines == ["4"]
    lose(cluster, cluster["n1"], cluster["n2"], how=wipe)
    recovered = cluster.run("queue", "recover", "--all", "--accept-loss", "--json").objects
    assert recovered == [{"name": name, "recovered": 1} for name in ("dead", "kept")]
    cluster.wait_healthy()

    assert cluster.run("enqueue", "kept", "again", "--dedup-id", "d").lines == ["4"]
    assert fail_one() == "a"
    assert cluster.run("dequeue", "dead", "--wait", "1m").lines == ["a"]
    assert cluster.run("dequeue", "kept", "--all").lines == ["b", "c", "again"]


def test_a_repeated_attempt_is_told_of_the_recovery_too(cluster):
    Backlog(cluster, count=10)
    cluster.wait_healthy()
    lose(cluster, cluster["n1"], cluster["n2"], how=wipe)

    def answer(call_id):
        """The owner's, once it serves."""
        for node in cluster.nodes:
            with Wire(node.address) as wire:
                loss = {ACCEPT_LOSS: {1: Fixed64(call_id.to_bytes(8, "little"))}}
                if COUNT in (response := wire.ask(wire.aim("kept") | loss)):
                    return [response[COUNT]]
        return None

    counts = [wait_for(lambda each=each: answer(each), "an answer") for each in (7, 7, 8)]
    assert counts == [[1], [1], [0]]


def test_a_queue_with_no_survivor_goes_on_empty(cluster):
    Backlog(cluster, count=10)
    owner = cluster.owner("kept")
    owner.kill()
    cluster.run("enqueue", "kept", "in a second term")
    lose(cluster, *cluster.nodes, how=wipe)
    cluster.run(*RECOVER)
    assert cluster.run("enqueue", "kept", "new").lines == ["11"]
    wait_for(
        lambda: cluster.run("queue", "skip", "kept", "--damaged", status=None).status == 0, "damage"
    )
    assert cluster.run("dequeue", "kept", "--all").lines == ["new"]
    cluster.wait_healthy()


def leave_one_holder(cluster, lost, holder, behind):
    """Kills every node. Only the holder's store then has the last messages of the backlog."""
    backlog = Backlog(cluster, count=10)
    behind.kill()
    backlog.extend(cluster, 10)
    holder.kill()
    lost.kill()
    lost.wipe()
    return backlog


def test_nothing_is_given_up_while_a_node_that_may_have_it_is_only_down(cluster):
    lost, holder, behind = cluster.nodes
    backlog = leave_one_holder(cluster, lost, holder, behind)
    lost.start()
    behind.start()
    cluster.wait_status(lambda status: "lost their stores" in str(status["problems"]), "a cause")
    refusal = cluster.run(*RECOVER, "--timeout", "2s", status=1).stderr
    assert "these nodes are missing: n2" in refusal
    holder.start()
    backlog.drain(cluster)


def test_a_removed_node_keeps_a_store_whose_loss_was_accepted(cluster):
    Backlog(cluster, count=10)
    cluster.wait_healthy()
    gone, wiped, survivor = cluster.nodes
    for node in cluster.nodes:
        node.kill()
    wiped.wipe()
    for node in (wiped, survivor):
        node.launch()
    cluster.add()
    cluster.wait_status(lambda status: len(status["nodes"]) == 4, "the new node to join")
    cluster.run("node", "remove", gone.name, "--no-wait")
    cluster.wait_status(lambda status: "queue recover" in str(status["problems"]), "advice")
    cluster.run(*RECOVER)
    cluster.wait_healthy()
    gone.launch()
    wait_for(lambda: "keeps its store" in gone.log, lambda: gone.log)
    assert data_file(gone).exists()


def test_draining_a_node_that_is_down_gives_up_none_of_its_copies(cluster):
    lost, holder, behind = cluster.nodes
    backlog = leave_one_holder(cluster, lost, holder, behind)
    for node in (lost, behind):
        node.launch()
    cluster.add()
    cluster.wait_status(lambda status: len(status["nodes"]) == 4, "the new node to join")
    cluster.run("node", "drain", holder.name, "--no-wait")
    cluster.wait_status(lambda status: "lost their stores" in str(status["problems"]), "a cause")
    refusal = cluster.run(*RECOVER, "--timeout", "2s", status=1).stderr
    assert "these nodes are missing: n2" in refusal
    holder.launch()
    backlog.drain(cluster)


def test_a_store_that_is_put_back_needs_no_recovery(lab, cluster):
    backlog = Backlog(cluster, count=10)

    def unmount(node):
        shutil.move(node.data, lab.folder / f"{node.name}.unmounted.data")

    lose(cluster, cluster["n1"], cluster["n2"], how=unmount)
    back = cluster["n1"]
    back.stop()
    back.wipe()
    shutil.move(lab.folder / "n1.unmounted.data", back.data)
    back.start()
    backlog.drain(cluster)
    cluster.wait_healthy()


def test_on_five_nodes_one_replica_of_each_shard_is_enough(lab):
    cluster = Cluster(lab, shards=64).form(5)
    cluster.run("queue", "create", "kept", "--partitions", 4)
    bodies = [f"m{number}" for number in range(2000)]
    cluster.run("enqueue", "kept", "--key", "k", stdin="\n".join(bodies))
    cluster.wait_healthy()
    for node in cluster.nodes:
        node.stop()
    for node in cluster.nodes[:2]:
        node.wipe()
    for node in cluster.nodes:
        node.launch()
    cluster.run(*RECOVER)
    cluster.wait_healthy()
    assert cluster.run("dequeue", "kept", "--all").lines == bodies
