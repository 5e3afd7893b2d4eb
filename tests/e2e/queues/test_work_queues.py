"""Leases, order per key, dedup ids, dead letters, groups and partitions, on real nodes."""

import json
import time
from datetime import datetime

import pytest
from harness import wait_for, wire

NOTHING = 3
MIB = 1 << 20


def receive(client, queue, *options, count=100):
    result = client.run("receive", queue, "--count", count, *options, status=None)
    assert result.status == (0 if result.lines else NOTHING), result.stderr
    return result.objects


def await_messages(client, queue, *options, count=100):
    messages = receive(client, queue, "--wait", "50s", *options, count=count)
    assert messages
    return messages


def bodies(messages):
    return [message["body"] for message in messages]


def settle(client, action, queue, messages, *options, status=0):
    client.run(action, queue, *[each["receipt"] for each in messages], *options, status=status)


def enqueue_objects(client, queue, objects, *options):
    lines = "".join(json.dumps(each) + "\n" for each in objects)
    return client.run("enqueue", queue, "--jsonl", *options, stdin=lines).lines


def show(client, queue, *options):
    return client.json("queue", "show", queue, *options)


def enqueued_at(message):
    return datetime.fromisoformat(message["enqueued_at"]).timestamp()


def stored_bytes(client):
    return sum(member["stored_bytes"] for member in client.json("status")["nodes"])


def test_a_leased_key_holds_back_only_its_own_messages(node):
    node.run("enqueue", "q", "A", "B", "--key", "g")
    held = receive(node, "q", "--lease", "1h")
    assert bodies(held) == ["A", "B"]
    node.run("enqueue", "q", "C", "--key", "g")
    node.run("enqueue", "q", "X", "--key", "h")
    node.restart()
    assert bodies(receive(node, "q", "--lease", "1h")) == ["X"]
    settle(node, "ack", "q", held[:1])
    assert receive(node, "q") == []
    settle(node, "ack", "q", held[1:])
    assert bodies(receive(node, "q")) == ["C"]


def test_a_delayed_message_does_not_hold_up_an_earlier_one(node):
    node.run("queue", "create", "q", "--delay", "1s")
    node.run("enqueue", "q", "A", "--key", "g")
    due = enqueued_at(node.json("peek", "q")) + 1
    wait_for(lambda: time.time() > due + 0.01, "A's delay to end")
    node.run("enqueue", "q", "B", "--key", "g", "--delay", "2s")
    node.run("enqueue", "q", "C", "--key", "g", "--delay", "1h")
    first = receive(node, "q", count=1)
    assert bodies(first) == ["A"]
    settle(node, "ack", "q", first)
    (second,) = await_messages(node, "q")
    assert second["body"] == "B"
    assert time.time() >= enqueued_at(second) + 1.99


def test_a_failing_key_with_a_long_backlog_does_not_hold_up_others(node):
    node.run("enqueue", "q", "--key", "bad", stdin="".join(f"{i}\n" for i in range(150_000)))
    failed = receive(node, "q", count=1)
    settle(node, "nack", "q", failed, "--delay", "1h")
    enqueue_objects(node, "q", [{"key": f"k{i}", "body": f"ok{i}"} for i in range(100)])
    assert bodies(receive(node, "q", count=500)) == [f"ok{i}" for i in range(100)]
    blocked = node.json("queue", "blocked", "q")
    assert [blocked[name] for name in ("key", "seq", "deliveries", "waiting")] == [
        "bad",
        1,
        1,
        149_999,
    ]
    node.run("queue", "skip", "q", "--key", "bad", "--yes")
    assert bodies(receive(node, "q", count=3)) == ["1", "2", "3"]


def test_a_message_whose_leases_lapse_is_dead_lettered_and_frees_its_key(node):
    node.run("queue", "create", "q", "--max-deliveries", 2, "--dead-letter", "dead")
    node.run("enqueue", "q", "A", "B", "--key", "g", "--header", "trace=1")
    seen = [await_messages(node, "q", "--lease", "100ms", count=1)[0] for _ in range(3)]
    assert [(each["body"], each["deliveries"]) for each in seen] == [("A", 1), ("A", 2), ("B", 1)]
    letter = node.json("dequeue", "dead", "--all")
    assert (letter["body"], letter["key"], letter["headers"]) == ("A", "g", {"trace": "1"})


def test_dead_letters_move_once_through_kills(node):
    node.run("queue", "create", "q", "--max-deliveries", 1, "--dead-letter", "dead")
    expected = [str(i) for i in range(8)]
    node.run("enqueue", "q", *expected, "last", "--key", "g")
    for body in expected:
        failed = await_messages(node, "q", "--lease", "1h", count=1)
        assert bodies(failed) == [body]
        settle(node, "nack", "q", failed)
        node.restart()
    assert bodies(await_messages(node, "q")) == ["last"]
    assert node.run("dequeue", "dead", "--all").lines == expected


def test_without_a_dead_letter_queue_a_key_waits_for_an_operator(node):
    node.run("queue", "create", "q", "--max-deliveries", 1)
    node.run("enqueue", "q", "A", "B", "--key", "g")
    settle(node, "nack", "q", receive(node, "q", count=1))
    node.restart()
    assert receive(node, "q") == []
    assert node.json("queue", "blocked", "q")["waiting"] == 1
    node.run("queue", "skip", "q", 1, "--yes")
    assert bodies(receive(node, "q")) == ["B"]


def test_leased_messages_come_back_in_order_after_their_owner_is_cut_off(cluster):
    expected = [str(i).ljust(50_000, "x") for i in range(40)]
    cluster.run("enqueue", "q", stdin="\n".join(expected))
    wait_for(lambda: stored_bytes(cluster) > 5 * MIB, "every replica to report its share")
    dropped = receive(cluster, "q", "--lease", "2s")
    assert bodies(dropped) == expected
    owner = cluster.owner("q")
    owner.freeze()
    wait_for(lambda: cluster.owner("q") is not owner, "a takeover")
    owner.thaw()
    again = await_messages(cluster, "q", "--lease", "1h")
    assert bodies(again) == expected
    settle(cluster, "ack", "q", dropped[:1], status=1)
    settle(cluster, "ack", "q", again)
    state = show(cluster, "q")
    assert (state["depth"], state["leased"], state["partitions"][0]["pointer"]) == (0, 0, 40)
    wait_for(lambda: stored_bytes(cluster) < MIB // 2, "every replica to give the space back")


def test_a_dedup_id_outlives_its_message_and_a_restart_but_not_its_window(node):
    assert node.run("enqueue", "q", "A", "--dedup-id", "p1").lines == ["1"]
    assert node.run("dequeue", "q").lines == ["A"]
    node.restart()
    assert node.run("enqueue", "q", "A", "--dedup-id", "p1").lines == ["1"]
    node.run("dequeue", "q", status=NOTHING)
    node.run("queue", "update", "q", "--dedup-window", "1s")
    wait_for(lambda: node.run("enqueue", "q", "A", "--dedup-id", "p1").lines == ["2"], "a new id")


def test_duplicates_within_a_batch_succeed_and_come_once(node):
    node.run("enqueue", "q", "p1", "--dedup-id", "p1")
    batch = [{"body": name, "dedup_id": name} for name in ("p1", "p2", "p2", "p3")]
    assert enqueue_objects(node, "q", batch, "--atomic") == ["1", "2", "2", "3"]
    assert node.run("dequeue", "q", "--all").lines == ["p1", "p2", "p3"]


@pytest.mark.parametrize(
    ("ending", "body"),
    [
        (["nack"], "A"),
        (["nack", "--delay", "200ms"], "A"),
        (["extend", "--lease", "200ms"], "A"),
        (["ack"], "B"),
    ],
)
def test_a_long_poll_wakes_when_a_key_is_freed(node, ending, body):
    node.run("enqueue", "q", "A", "B")
    held = receive(node, "q", "--lease", "1h", count=1)
    waiter = node.spawn("receive", "q", "--wait", "1h")
    assert receive(node, "q", "--wait", "200ms") == []
    settle(node, ending[0], "q", held, *ending[1:])
    # Well short of the minute after which a client asks again of its own accord.
    assert json.loads(waiter.finish(timeout=20)[0])["body"] == body


def test_a_waiter_that_has_hung_up_is_given_nothing(node):
    node.run("enqueue", "q", "first")
    waiter = node.spawn("dequeue", "q", "--all", "--wait", "1h")
    wait_for(lambda: waiter.lines, "the waiter's first message")
    waiter.kill()
    node.run("enqueue", "q", "second")
    assert node.run("dequeue", "q").lines == ["second"]


def test_a_receipt_from_a_deleted_queue_cannot_harm_its_namesake(node):
    node.run("enqueue", "q", "old")
    old = receive(node, "q")
    node.run("queue", "delete", "q", "--yes")
    node.run("enqueue", "q", "new")
    receive(node, "q", "--lease", "1h")
    settle(node, "ack", "q", old, status=1)
    assert show(node, "q")["leased"] == 1


def test_endless_nacks_leave_no_more_to_store_or_to_replay(node):
    """A restart replays the journal that is stored, so its time levels off with the store."""
    node.run("queue", "create", "q", "--unordered")
    node.run("enqueue", "q", stdin="x\n" * 1000)
    stored = []
    with wire.Wire(node.address) as worker:
        session = worker.open_session("q")
        for number in range(1, 501):
            take = {wire.NUMBER: number, wire.SETTLED: number - 1, wire.TAKE: {1: 1000, 3: 1}}
            taken = wire.decode(worker.ask(session | take)[23])
            # Apart, so that the journal cannot write them as one range.
            for first in (1, 2):
                seqs = b"".join(map(wire.varint, range(first, 1001, 2)))
                nack = {1: 1, 3: taken[6], 4: seqs, 5: wire.varint(taken[7]) * 500}
                assert worker.ask(session | {wire.SETTLE: nack})[24] == b""
            if number % 10 == 0:
                stored.append(stored_bytes(node))
    # A sample is of the last fold, which may have come anywhere between two snapshots.
    assert max(stored) < MIB / 1.5, stored
    node.restart()
    assert {each["deliveries"] for each in receive(node, "q", count=1000)} == {501}


def test_space_is_reused_around_messages_that_are_never_acked(lab):
    node = lab.standalone(max_disk="64MiB")
    node.run("queue", "create", "q", "--unordered")
    for _ in range(10):
        node.run("enqueue", "q", stdin=("x" * 999 + "\n") * 10_000)
        assert len(receive(node, "q", "--lease", "1h", count=1)) == 1
        assert len(node.run("dequeue", "q", "--all").lines) == 9_999
        wait_for(lambda: stored_bytes(node) < 16 * MIB, "the consumed messages to be trimmed")
    wait_for(lambda: stored_bytes(node) < 2 * MIB, "only the ten live blocks to be left")
    assert node.disk_bytes() < 48 * MIB
    node.restart()
    assert [each["seq"] for each in node.run("peek", "q", "--all", "--json").objects] == list(
        range(1, 100_000, 10_000)
    )


def test_expired_messages_are_counted_and_dead_lettered(node):
    node.run("queue", "create", "dropping", "--ttl", "200ms")
    node.run("queue", "create", "keeping", "--ttl", "200ms", "--dead-letter", "dead")
    for queue in ("dropping", "keeping"):
        node.run("enqueue", queue, "A", "B")
        wait_for(lambda queue=queue: show(node, queue)["expired"] == 2, "expiry")
        node.run("dequeue", queue, status=NOTHING)
    assert node.run("dequeue", "dead", "--all").lines == ["A", "B"]


def test_a_paused_queue_takes_messages_and_hands_out_none(node):
    node.run("queue", "create", "q")
    node.run("queue", "pause", "q")
    waiter = node.spawn("dequeue", "q", "--wait", "1h")
    node.run("enqueue", "q", "A")
    assert receive(node, "q") == []
    node.run("queue", "resume", "q")
    assert waiter.finish(timeout=20) == ["A"]


def test_groups_read_independently_and_seek_within_retention(node):
    node.run("queue", "create", "q", "--retain", "1h")
    node.run("enqueue", "q", "A", "B")
    node.run("group", "create", "q", "audit")
    node.run("enqueue", "q", "C")
    messages = node.run("dequeue", "q", "--all", "--json").objects
    assert bodies(messages) == ["A", "B", "C"]
    node.restart()
    assert node.run("dequeue", "q", "--all", "--group", "audit").lines == ["A", "B", "C"]
    node.run("group", "seek", "q", "audit", "--seq", 2, "--yes")
    node.run("group", "seek", "q", "--time", messages[2]["enqueued_at"], "--yes")
    assert node.run("dequeue", "q", "--all", "--group", "audit").lines == ["B", "C"]
    assert node.run("dequeue", "q", "--all").lines == ["C"]


def test_a_redrive_returns_messages_in_order_to_the_group_that_failed(node):
    node.run("queue", "create", "dead", "--partitions", 3)
    node.run(
        "queue", "create", "q", "--partitions", 2, "--max-deliveries", 1, "--dead-letter", "dead"
    )
    node.run("group", "create", "q", "audit")
    sent = [{"key": f"k{i % 7}", "body": str(i)} for i in range(70)]
    enqueue_objects(node, "q", sent)
    while failed := receive(node, "q"):
        settle(node, "nack", "q", failed)
    wait_for(lambda: show(node, "q")["depth"] == 0, "the dead letters to leave")
    node.run("queue", "redrive", "dead", "--yes")
    assert show(node, "dead")["depth"] == 0
    for group in ("default", "audit"):
        got = node.run("dequeue", "q", "--all", "--json", "--group", group).objects
        by_key = sorted(got, key=lambda each: each["key"])
        assert bodies(by_key) == bodies(sorted(sent, key=lambda each: each["key"]))
        assert {each["deliveries"] for each in got} == {1}


def test_a_key_keeps_to_one_partition_and_partitions_spread_over_nodes(cluster):
    cluster.run("queue", "create", "q", "--partitions", 16)
    enqueue_objects(cluster, "q", [{"key": f"k{i % 50}", "body": str(i)} for i in range(500)])
    got = cluster.run("dequeue", "q", "--all", "--json").objects
    for key in range(50):
        own = [each for each in got if each["key"] == f"k{key}"]
        assert bodies(own) == [str(i) for i in range(key, 500, 50)]
        assert len({each["partition"] for each in own}) == 1
    assert len({each["owner"] for each in show(cluster, "q")["partitions"]}) > 1


@pytest.mark.parametrize(
    "remedy",
    [
        ("create", "dead"),
        ("update", "q", "--dead-letter", ""),
        ("update", "q", "--lease", "1m"),
        ("update", "q", "--dead-letter", "other"),
        ("skip", "q", "--key", "k"),
    ],
)
def test_a_key_held_up_by_a_deleted_dead_letter_queue_is_listed_and_freed(node, remedy):
    node.run("queue", "create", "q", "--ttl", "1ms", "--dead-letter", "dead")
    node.run("queue", "delete", "dead", "--yes")
    node.run("enqueue", "q", "--key", "k", "old")
    wait_for(lambda: node.run("queue", "blocked", "q", "--json").lines, "a blocked key")
    assert node.json("queue", "blocked", "q")["reason"] == "dead_letter_queue_missing"
    node.run("queue", *remedy)
    wait_for(lambda: node.json("queue", "show", "q")["depth"] == 0, "the message to leave")
    assert node.run("queue", "blocked", "q", "--json").lines == []
