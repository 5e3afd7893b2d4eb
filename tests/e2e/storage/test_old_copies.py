"""A data folder that has gone back in time counts as a wiped disk, and a retired one stays so."""

import shutil
import signal

import pytest
from harness import Backlog, Node, wait_for

OLD_COPY = "the data folder is an old copy"


def copy_of(node):
    """As a snapshot of its disk would be."""
    copy = node.lab.folder / f"{node.lab.name('copy')}.data"
    was_running = node.running
    if was_running:
        node.freeze()
    shutil.copytree(node.data, copy)
    if was_running:
        node.thaw()
    return copy


def restore(node, copy):
    node.wipe()
    shutil.copytree(copy, node.data)


def extend_without(cluster, backlog, away):
    """Afterwards the backlog's end is on the other two nodes alone."""
    away.kill()
    for _ in range(3):
        backlog.extend(cluster, 100)


@pytest.mark.parametrize("taken", ["stopped", "running"])
def test_an_old_copy_never_outvotes_the_node_that_has_the_messages(cluster, taken):
    backlog = Backlog(cluster, count=100)
    restored, holder, away = cluster.nodes
    if taken == "stopped":
        restored.stop()
    copy = copy_of(restored)
    if taken == "stopped":
        restored.start()
    cluster.wait_healthy()
    extend_without(cluster, backlog, away)
    # Only a clean stop is sure to record the writes that followed the last start.
    if taken == "running":
        restored.stop()
    restored.kill()
    holder.kill()

    restore(restored, copy)
    restored.launch()
    away.launch()
    wait_for(lambda: OLD_COPY in restored.log, "the copy to be known")
    cluster.wait_status(lambda status: "missing" in str(status["problems"]), "the queue to wait")
    holder.start()
    cluster.wait_healthy()
    holder.kill()
    backlog.drain(cluster)


def test_etcd_knows_a_copy_from_before_a_start_that_no_peer_saw(cluster):
    cluster.wait_healthy()
    for node in cluster.nodes:
        node.stop()
    restored = cluster["n1"]
    copy = copy_of(restored)
    restored.start()
    wait_for(lambda: "missing" in restored.get("/readyz")[1], "it to register")
    restored.kill()
    assert OLD_COPY not in restored.log

    restore(restored, copy)
    restored.launch()
    wait_for(lambda: OLD_COPY in restored.log, "the copy to be known")


def test_a_peer_knows_an_old_copy_that_etcd_does_not(cluster):
    backlog = Backlog(cluster, count=100)
    holder = cluster.owner("kept")
    restored, away = cluster.others(holder)
    cluster.wait_healthy()
    copy = copy_of(restored)
    extend_without(cluster, backlog, away)
    # Frozen, it cannot record in etcd what it has heard.
    holder.freeze()
    restored.kill()
    restore(restored, copy)
    before = len(restored.log)
    restored.start()
    wait_for(lambda: "missing" in restored.get("/readyz")[1], "it to register")
    assert OLD_COPY not in restored.log[before:]
    holder.thaw()
    wait_for(lambda: OLD_COPY in restored.log, "the copy to be known")
    away.start()
    cluster.wait_healthy()
    holder.kill()
    backlog.drain(cluster)


def test_a_cluster_of_old_copies_keeps_them_and_serves_them_on_an_operators_word(cluster):
    backlog = Backlog(cluster, count=100)
    cluster.wait_healthy()
    for node in cluster.nodes:
        node.stop()
    copies = {node: copy_of(node) for node in cluster.nodes}
    for node in cluster.nodes:
        node.launch()
    cluster.run("enqueue", "kept", "only in the lost folders")
    for node in cluster.nodes:
        node.wait_until("/readyz")
    for node, copy in copies.items():
        node.stop()
        restore(node, copy)
    for node in cluster.nodes:
        node.launch()
    cluster.wait_status(lambda status: "lost their stores" in str(status["problems"]), "the loss")

    for node in cluster.nodes:
        node.stop()
        shutil.rmtree(node.data / "store")
        (node.data / "store.damaged").rename(node.data / "store")
    for node in cluster.nodes:
        node.settings["accept_old_copy"] = True
        node.launch()
    cluster.run("queue", "recover", "kept", "--accept-loss")
    drained = cluster.run("dequeue", "kept", "--all", status=None)
    assert drained.lines == backlog.bodies
    # A takeover among the stops may have noted in etcd that the lost message existed.
    if drained.status:
        assert "messages 101 to 101 are damaged" in drained.stderr
        cluster.run("queue", "skip", "kept", "--damaged")
    for node in cluster.nodes:
        del node.settings["accept_old_copy"]
        node.restart()
        cluster.wait_healthy()
        assert node.log.count(OLD_COPY) == 1


def test_a_twin_of_a_running_node_is_refused(lab, cluster):
    backlog = Backlog(cluster, count=100)
    original = cluster["n1"]
    twin = Node(lab, "twin", etcd=cluster.etcd.urls, data=copy_of(original))
    backlog.extend(cluster, 100)
    twin.launch().finish(status=1)
    assert "n1 is already running" in twin.log
    cluster.wait_healthy()
    backlog.drain(cluster)


def test_a_twin_of_a_frozen_owner_is_refilled(lab, cluster):
    backlog = Backlog(cluster, count=100)
    original = cluster.owner("kept")
    holder, away = cluster.others(original)
    cluster.wait_healthy()
    twin = Node(lab, "twin", etcd=cluster.etcd.urls, data=copy_of(original))
    extend_without(cluster, backlog, away)
    original.freeze()
    twin.launch()
    away.start()
    wait_for(lambda: OLD_COPY in twin.log, "the copy to be known")
    cluster.wait_healthy(members=cluster.nodes)
    original.signal(signal.SIGCONT)
    original.finish(status=1)
    holder.kill()
    backlog.drain(cluster)


def test_a_folder_that_was_moved_or_compacted_is_no_old_copy(lab, cluster):
    backlog = Backlog(cluster, count=100)
    moved = cluster["n1"]
    moved.stop()
    moved.run("compact", "--data", moved.data)
    restore(moved, copy_of(moved))
    # Its old address is now only another name for its new one.
    moved.settings["advertise"] = moved.address.replace("127.0.0.1", "localhost")
    moved.start()
    assert cluster.wait_healthy()["epoch"] == 1
    assert OLD_COPY not in moved.log
    backlog.drain(cluster)


def test_a_drained_node_stays_retired_until_its_folder_is_emptied(cluster):
    retired = cluster.form(1)["n4"]
    cluster.run("node", "drain", "n4", "--yes")
    retired.finish()
    epoch = cluster.wait_healthy()["epoch"]
    for _ in range(2):
        retired.launch().finish()
    assert "empty" in retired.log.splitlines()[-1]
    assert cluster.wait_healthy()["epoch"] == epoch

    retired.wipe()
    retired.launch()
    assert len(cluster.wait_healthy()["nodes"]) == 4
