"""This build in one cluster with the last release, under a load whose history is judged.

The judge allows no failed call, and no message that is lost, repeated or out of order.
"""

from functools import partial

import pytest
from harness import Cluster, Security, wait_for
from harness.last_release import RELEASED, THIS_BUILD
from harness.sdk import Boto, failure

from chaos.workload import BACKLOG, EVERY_QUEUE, WORK, Workload

pytestmark = pytest.mark.last_release

RELEASED_FORMAT, NEWEST_FORMAT = 1, 2


@pytest.fixture
def cluster(lab):
    """Three released nodes, whose commands are this build's."""
    return Cluster(lab).form(3, program=RELEASED.program)


def start_as(version, node, cluster, load):
    node.program = version.program
    node.start()
    cluster.wait_healthy()
    load.wait_progress()


def assert_finalize_names(cluster, nodes):
    refusal = cluster["n1"].run("upgrade", "finalize", "--yes", status=1).stderr
    assert [node for node in cluster.nodes if node.name in refusal] == nodes, refusal
    assert cluster["n1"].json("status")["format"] == RELEASED_FORMAT


def test_a_rolling_upgrade_fails_no_call_and_is_final_only_once_it_is_finalized(
    cluster, use_released_load
):
    use_released_load(RELEASED)
    load = Workload(cluster).start()
    n1, n2, n3 = cluster.nodes

    n1.stop()
    start_as(THIS_BUILD, n1, cluster, load)
    assert_finalize_names(cluster, [n2, n3])
    formats = {node["id"]: node["format"] for node in n1.json("status")["nodes"]}
    assert formats == {"n1": NEWEST_FORMAT, "n2": RELEASED_FORMAT, "n3": RELEASED_FORMAT}
    n2.stop()
    start_as(THIS_BUILD, n2, cluster, load)
    n3.stop()
    assert_finalize_names(cluster, [n3])  # It is down, but still a member.
    start_as(THIS_BUILD, n3, cluster, load)

    refusal = cluster.run("queue", "recover", "stream", "--accept-loss", "--yes", status=1)
    assert "shardq upgrade finalize" in refusal.stderr
    refusal = cluster.run("ring", "rehash", "xxh64", "--yes", status=1)
    assert "shardq upgrade finalize" in refusal.stderr
    for flag in ("--fair", "--tenant-rate=1", "--tenant-leases=1", "--max-bytes=1GB"):
        refusal = cluster.run("queue", "update", "stream", flag, status=1)
        assert "shardq upgrade finalize" in refusal.stderr
    wals = [node.data / "store" / "wal" for node in cluster.nodes]
    assert not any(wal.exists() for wal in wals)
    for _ in range(2):
        cluster.run("upgrade", "finalize", "--yes")
        assert cluster.json("status")["format"] == NEWEST_FORMAT
    wait_for(lambda: all(wal.exists() for wal in wals), "the write-ahead files")
    load.wait_progress()

    n3.kill()  # The release would overlook what is then in the write-ahead file alone.
    logged = len(n3.log)
    n3.program = RELEASED.program
    n3.launch().finish(status=1)
    assert "has format 2, and this shardq knows format 1" in n3.log[logged:]
    start_as(THIS_BUILD, n3, cluster, load)
    load.finish()


def upgraded_but_not_final(lab):
    cluster = Cluster(lab, replicas=1).form(1, program=RELEASED.program)
    (node,) = cluster.nodes
    node.stop()
    node.program = THIS_BUILD.program
    node.start()
    cluster.wait_healthy()
    return cluster


def test_a_start_on_another_cluster_by_mistake_leaves_the_way_back_open(lab):
    (node,) = upgraded_but_not_final(lab).nodes
    node.stop()
    own_etcd, node.settings["etcd"] = (
        node.settings["etcd"],
        Cluster(lab, replicas=1).form(1).etcd.urls,
    )
    node.launch().finish(status=1)
    node.settings["etcd"], node.program = own_etcd, RELEASED.program
    node.start()


def test_consume_warns_once_that_reasons_are_not_kept_until_the_upgrade_is_final(lab):
    cluster = upgraded_but_not_final(lab)
    run = partial(cluster.run, program=THIS_BUILD.program)
    run("queue", "create", "q", "--unordered", "--max-deliveries", 1)
    run("enqueue", "q", *"abcdefgh")
    log = run("consume", "q", "--workers", 4, "--wait", "1ms", "--", "false").stderr
    assert (log.count("nacked"), log.count("upgrade finalize")) == (8, 1)


def test_a_group_id_is_stored_as_the_release_reads_it_until_the_upgrade_is_final(lab):
    cluster = upgraded_but_not_final(lab)
    queue = Boto(cluster.nodes[0].http).create("q")

    def is_fair_after_a_send():
        queue.send_message(MessageBody="x", MessageGroupId="a/b")
        return cluster.json("queue", "show", "q")["settings"]["fair"]

    assert not is_fair_after_a_send()
    assert cluster.json("peek", "q")["key"] == "a/b"
    cluster.run("upgrade", "finalize", "--yes")
    wait_for(is_fair_after_a_send, "the queue to be fair")


def test_sqs_does_not_claim_a_delete_that_a_released_owner_has_ignored(lab):
    cluster = Cluster(lab, replicas=1).form(1, program=RELEASED.program)
    gateway = cluster.add(program=THIS_BUILD.program, roles="broker")
    cluster.wait_healthy()
    queue = Boto(gateway.http).create("q")
    sent = queue.send("A")
    (older,) = queue.receive(VisibilityTimeout=0)
    (newer,) = queue.receive(wait=20, VisibilityTimeout=600, MessageAttributeNames=["shardq.id"])
    assert newer["MessageId"] == sent["MessageId"] and "MessageAttributes" not in newer
    error = failure(queue.delete_message, ReceiptHandle=older["ReceiptHandle"])
    assert error.code == failure(queue.hide, older, 0).code == "InvalidParameterValue"
    assert queue.attributes()["ApproximateNumberOfMessagesNotVisible"] == "1"
    queue.delete(newer)


def test_a_mixed_cluster_survives_kills_on_its_way_forward_and_back(cluster):
    """Each kill hands partitions, with their journals, from one version to the other."""
    load = Workload(cluster, EVERY_QUEUE).start()
    for version in (THIS_BUILD, RELEASED):
        for node in cluster.nodes:
            node.kill()
            load.wait_progress()
            start_as(version, node, cluster, load)
    load.finish()


def test_a_mixed_cluster_changes_its_ring_and_survives_the_loss_of_every_process(lab):
    """It has keys and TLS, so that each version proves itself to the other."""
    cluster = Cluster(lab, security=Security(lab)).form(3, program=RELEASED.program)
    load = Workload(cluster, [BACKLOG, WORK]).start()
    joiner = cluster.add(program=THIS_BUILD.program)
    cluster.wait_healthy()
    cluster["n1"].kill()
    cluster["n1"].program = THIS_BUILD.program
    cluster["n1"].start()
    cluster.wait_healthy()

    # Each node comes back as the other version, the joiner on a folder that this build has made.
    for node in cluster.nodes:
        node.kill()
    for node in cluster.nodes:
        was_released = node.program == RELEASED.program
        node.program = THIS_BUILD.program if was_released else RELEASED.program
        node.launch()
    assert joiner.program == RELEASED.program
    cluster.wait_healthy()
    load.wait_progress()
    load.finish()
