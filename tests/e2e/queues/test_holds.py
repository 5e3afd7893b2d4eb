"""A queue's own limits hold its work back, and `queue show`, `status` and the metrics say so."""

import json

import pytest
import shardq
from harness import wait_for


@pytest.fixture
def node(shared_node):
    return shared_node


def holds(node, queue):
    return [hold["limit"] for hold in node.json("queue", "show", queue)["holds"]]


def assert_named(node, queue, limit, press):
    """A hold is forgotten a few seconds after work has last met it, so `press` meets it again."""
    said = f"queue {queue} is held back by {limit}:"
    metric = f'_held{{queue="{queue}",partition="0",limit="{limit}"}} 1'

    def wait_pressing(condition, where):
        wait_for(lambda: press() and condition(), f"{where} to say that {limit} holds {queue}")

    wait_pressing(lambda: holds(node, queue) == [limit], "`queue show`")
    wait_pressing(lambda: said in str(node.json("status")["warnings"]), "`status`")
    wait_pressing(lambda: metric in node.get("/metrics")[1], "the metrics")
    assert node.json("status")["healthy"]
    assert node.log.count(said) == 1


def test_a_queue_at_its_max_bytes_is_named_until_it_has_room(node):
    node.run("queue", "create", "small", "--max-bytes", "64KiB")
    body = "x" * 10_000
    stored = sum(not node.run("enqueue", "small", body, status=None).status for _ in range(8))
    assert stored in (6, 7)
    assert_named(node, "small", "max_bytes", lambda: node.run("enqueue", "small", body, status=1))
    assert node.json("queue", "show", "small")["stored_bytes"] >= stored * len(body)
    node.run("dequeue", "small", "--all")
    wait_for(lambda: not node.run("enqueue", "small", body, status=None).status, "room")
    wait_for(lambda: not holds(node, "small"), "the hold to end")


@pytest.mark.parametrize("client", ["command", "python"])
def test_a_stream_fills_a_small_queue_before_it_is_refused(node, client):
    node.run("queue", "create", client, "--max-bytes", "64KiB")
    lines = ["x" * 100] * 5000
    if client == "command":
        node.run("enqueue", client, stdin="\n".join(lines), status=1)
    else:
        with (
            pytest.raises(shardq.Full),
            shardq.Client(node.address) as python,
            python.queue(client).producer() as producer,
        ):
            for line in lines:
                producer.send(line)
    assert node.json("queue", "show", client)["stored_bytes"] > 48 << 10
    node.run("queue", "delete", client, "--yes")


def test_a_tenant_at_its_leases_is_named_and_stops_no_other(node):
    node.run("queue", "create", "shared", "--tenant-leases", 2, "--lease", "1h")
    keys = [f"<busy>/{number}" for number in range(20)] + ["quiet"]
    lines = [json.dumps({"body": "x", "key": key}) for key in keys]
    node.run("enqueue", "shared", "--jsonl", stdin="\n".join(lines))
    node.run("enqueue", "shared", "later", "--key", "slow", "--delay", "1h")
    received = node.run("receive", "shared", "--count", 10).objects
    assert {message["key"] for message in received} == {"<busy>/0", "<busy>/1", "quiet"}
    assert_named(node, "shared", "tenant_leases", lambda: node.run("receive", "shared", status=3))

    shown = node.json("queue", "show", "shared")
    assert (shown["ready"], shown["delayed"], shown["leased"]) == (18, 1, 3)
    assert shown["tenants"][0] == {"name": "<busy>", "enqueued": 20, "delivered": 2}
    assert 'tenant="<busy>"} 20' in node.get("/metrics")[1]
    with shardq.Client(node.address) as client:
        assert client.queue("shared").receive() == []
        state = client.queue("shared").show()
    assert (state.ready, state.delayed, state.holds) == (18, 1, ("tenant_leases",))
    assert state.tenants[0] == shardq.TenantState("<busy>", 20, 2)


def test_what_waits_in_pages_stops_no_other_message_and_survives_a_kill(lab):
    node = lab.standalone(max_memory="4MiB")
    node.run("queue", "create", "q", "--fair", "--lease", "1h", "--dedup-window", "1d")
    rows = [{"body": f"{n}", "key": f"busy/{n % 4}", "dedup_id": f"{n}"} for n in range(30_000)]
    rows += [{"body": "late", "key": f"late/{n}", "delay": "30d"} for n in range(5_000)]
    lines = "\n".join(map(json.dumps, rows))
    seqs = node.run("enqueue", "q", "--jsonl", stdin=lines).lines
    held = node.run("receive", "q", "--count", 2).objects
    node.kill()
    node.start()

    node.run("enqueue", "q", "quiet", "--key", "quiet")
    assert "quiet" in node.run("dequeue", "q", "--count", 2).lines
    shown = node.json("queue", "show", "q")
    assert (shown["ready"], shown["delayed"], shown["leased"]) == (29_997, 5_000, 2)
    again = "\n".join(lines.split("\n")[:30_000:7])
    assert node.run("enqueue", "q", "--jsonl", stdin=again).lines == seqs[:30_000:7]
    node.run("ack", "q", *(message["receipt"] for message in held))
    bodies = [int(body) for body in node.run("dequeue", "q", "--all").lines]
    assert sorted(bodies) == list(range(3, 30_000))
    assert sorted(bodies, key=lambda n: n % 4) == sorted(bodies, key=lambda n: (n % 4, n))
