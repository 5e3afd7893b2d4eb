"""The Python package's calls on groups, stuck messages and the cluster."""

from datetime import UTC, datetime

import pytest
import shardq
from harness import Cluster, wait_for

from python.reading import bodies, drain


def test_groups_are_made_listed_purged_and_deleted(client, queue):
    queue.create(partitions=2)
    queue.create_group("audit")
    for batch in ["a", "b"], ["c"]:
        queue.enqueue_batch(batch)
    audit = client.queue(queue.name, "audit")
    leased = len(audit.receive(9))
    counts = {group.name: (group.depth, group.leased, group.pointers) for group in queue.groups()}
    assert counts == {"default": (3, 0, (0, 0)), "audit": (3, leased, (0, 0))}
    assert queue.purge(group="audit") == 3
    assert (audit.show().depth, queue.show().depth) == (0, 3)
    queue.delete_group("audit")
    with pytest.raises(shardq.NoGroup):
        audit.receive()
    assert (queue.purge(), queue.show().depth) == (3, 0)


def test_a_paused_queue_hands_nothing_out(queue):
    queue.enqueue("a")
    queue.pause()
    assert queue.dequeue() == []
    queue.resume()
    assert bodies(queue.dequeue()) == ["a"]


def test_a_group_seeks_to_a_message_a_time_and_either_end(queue, caplog):
    queue.create(retain=3600)
    queue.enqueue_batch(["a", "b", "c"])
    assert queue.seek(end=True) == 0
    assert (queue.seek(seq=3), bodies(queue.peek(9))) == (1, ["c"])
    assert (queue.seek(start=True), bodies(queue.peek(9))) == (3, ["a", "b", "c"])
    assert queue.seek(time=datetime(2200, 1, 1, tzinfo=UTC)) == 0
    assert queue.seek(time=datetime(2000, 1, 1, tzinfo=UTC)) == 3
    assert not caplog.text


def test_a_seek_warns_of_what_is_no_longer_retained(queue, caplog):
    queue.enqueue_batch(["a", "b", "c"])
    queue.dequeue(2)
    for target in {"seq": 1}, {"time": datetime(2000, 1, 1, tzinfo=UTC)}:
        caplog.clear()
        assert queue.seek(**target) == 1
        assert "no longer retains the messages before seq_id 3" in caplog.text


def test_a_seq_id_needs_its_partition_among_several(queue):
    queue.create(partitions=2)
    place = queue.enqueue("a").partition
    for call in queue.skip, queue.seek:
        for arguments in {"seq": 1}, {"seq": 1, "partition": 2}:
            with pytest.raises(shardq.Invalid, match="partition"):
                call(**arguments)
    assert [queue.skip(seq=1, partition=each) for each in (1 - place, place)] == [0, 1]


def test_blocked_keys_are_listed_and_skipped(node, queue):
    queue.enqueue_batch([shardq.Outgoing(str(n), key=key) for n, key in enumerate(["k", ""] * 2)])
    with shardq.Client(node.address, name="worker-7") as worker:
        worker.queue(queue.name).receive(2, lease=600)
    found = [(it.key, it.seq, it.waiting, it.reason, it.holder) for it in queue.blocked()]
    assert found == [("k", 1, 1, "leased", "worker-7"), ("", 2, 1, "leased", "worker-7")]
    assert len(queue.blocked(1)) == 1
    assert [queue.skip(key="k"), queue.skip(key=""), queue.skip(damaged=True)] == [1, 1, 0]
    assert (queue.blocked(), bodies(drain(queue))) == ([], ["2", "3"])
    assert queue.recover(accept_loss=True) == 0


def test_dead_letters_are_redriven_home_or_elsewhere(client, queue):
    dead, elsewhere = client.queue(f"{queue.name}-dead"), client.queue(f"{queue.name}-elsewhere")
    queue.create(max_deliveries=1, dead_letter=dead.name)
    elsewhere.create()
    queue.enqueue_batch(["x"] * 100)

    def fail_all():
        queue.nack(*(received := queue.receive(100)))
        wait_for(lambda: dead.show().depth == 100, "the dead letters")
        return [message.id for message in received]

    ids = fail_all()
    assert dead.redrive() == 100
    assert fail_all() == ids
    assert dead.redrive(destination=elsewhere.name, rate=1, wait=False) == 100
    assert elsewhere.peek() or elsewhere.receive(wait=60)
    dead.cancel_redrive()
    wait_for(lambda: dead.groups()[0].redriving == 0, "the redrive to end")
    assert dead.show().depth > 0


def test_queues_are_listed_by_prefix(client, queue):
    for name in "ba":
        client.queue(f"{queue.name}.{name}").create()
    assert client.queues(f"{queue.name}.") == [f"{queue.name}.a", f"{queue.name}.b"]


def test_the_cluster_is_watched_and_changed(lab):
    cluster = Cluster(lab, replicas=1, shards=8).form(2)

    def wait_members(weights):
        def settled():
            status = client.status()
            members = {node.id: node.weight for node in status.nodes}
            return status.healthy and not status.changing and members == weights and status

        return wait_for(settled, lambda: f"{weights} in {client.status()}")

    with shardq.Client(cluster.servers) as client:
        client.finalize_upgrade()
        client.reweight_node("n1", 3)
        epoch = wait_members({"n1": 3, "n2": 1}).epoch
        client.reseed_ring(7)
        wait_for(lambda: client.status().epoch > epoch, "a new ring")
        wait_members({"n1": 3, "n2": 1})
        client.rehash_ring("xxh64")
        wait_for(lambda: cluster.json("ring", "show")["hash"] == "xxh64", "the other hash")
        wait_members({"n1": 3, "n2": 1})
        with pytest.raises(ValueError, match="xxh3-64 or xxh64"):
            client.rehash_ring("md5")
        for refused in client.cancel_ring_change, lambda: client.remove_node("n9"):
            with pytest.raises(shardq.Invalid):
                refused()
        client.drain_node("n2")
        assert wait_members({"n1": 3}).nodes[0].address == cluster["n1"].address


@pytest.mark.parametrize("setting", [{"fair": "false"}, {"lease": "30s"}, {"dead_letter": 7}])
def test_a_setting_of_the_wrong_type_is_named(queue, setting):
    with pytest.raises(TypeError, match=f"{min(setting)} must be"):
        queue.create(**setting)
