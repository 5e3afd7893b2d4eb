"""The Python package's calls, against a standalone node."""

import dataclasses
import math
import re
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from functools import partial
from pathlib import Path

import pytest
import shardq
from harness import LOOPBACK, ROOT, wait_for
from shardq import _states, _wire
from shardq._messages import unpack
from shardq._protobuf import decode, fields_of

from python.reading import bodies, drain


def test_its_schema_is_that_of_the_protocol():
    proto = re.sub(r"//.*", "", (ROOT / "proto" / "client.proto").read_text())
    for name, kind in vars(_wire).items():
        if isinstance(kind, type) and dataclasses.is_dataclass(kind):
            name = name.removeprefix("Wire")
            body = re.search(rf"^message {name} \{{(\}}|.*?^\}})", proto, re.S | re.M)[1]
            body = re.sub(r"\b(Status|Action|Reason|State|Break) (?=\w+ =)", "uint32 ", body)
            theirs = re.findall(r"(repeated |)(\w+) (\w+) = (\d+);", body)
            for number, (field, of, repeated, _) in fields_of(kind).items():
                of = getattr(of, "__name__", of).removeprefix("Wire")
                assert ("repeated " * repeated, of, field.rstrip("_"), str(number)) in theirs
    enums = _wire.Status, _wire.Action, _wire.Reason, _wire.BlockedReason, _wire.ClusterAction
    for value in [value for enum in (*enums, _wire.CopyStage) for value in enum]:
        assert f" {value.name} = {value.value};" in proto


def test_it_knows_the_operations_as_their_table_has_them():
    table = (ROOT / "proto" / "operations.c").read_text()
    rows = dict(re.findall(r"^    OP\((\w+),(.*?)\),$", table, re.S | re.M))
    operations = [it.name for it in dataclasses.fields(_wire.Request) if it.default is None]
    assert {"enqueue", "peek"} < set(operations)
    for name in operations:
        row, request = rows[name.rstrip("_").upper()], _wire.Request(**{name: _wire.Empty()})
        assert request.numbered == (".numbered = true" in row), name
        assert request.mutates == (".mutates = true" in row), name


def test_it_names_the_holds_as_their_table_does():
    table = re.findall(r'D__HOLD_(\w+)\] =\s+\{"(\w+)"', (ROOT / "proto" / "holds.c").read_text())
    numbers = dict(re.findall(r"HOLD_(\w+) = (\d+);", (ROOT / "proto/client.proto").read_text()))
    assert len(table) == len(numbers)
    for value, name in table:
        assert _states.holds_of(1 << int(numbers[value])) == (name,)
        assert f"| `{name}` |" in (ROOT / "docs" / "monitoring.md").read_text()
    assert _states.holds_of(1 | 3 << len(table)) == ("max_bytes", "unknown")


def test_it_has_every_setting_of_the_servers_table(queue, node):
    queue.create()
    shown = node.json("queue", "show", queue.name)
    theirs = {
        name.removesuffix("_ms"): value / 1000 if name.endswith("_ms") else value
        for name, value in (shown["settings"] | {"paused": shown["paused"]}).items()
    }
    assert queue.show().settings == theirs
    assert shardq.Settings.__annotations__ == {name: type(value) for name, value in theirs.items()}


def test_unknown_fields_are_skipped_and_broken_ones_refused():
    unknown = b"\xf8\x07\x01" + b"\xfa\x07\x02hi" + b"\xf9\x07" + bytes(8) + b"\xfd\x07" + bytes(4)
    assert decode(_wire.Response, memoryview(unknown + b"\x08\x07")) == _wire.Response(id=7)
    for broken in (b"\x08", b"\x08\x80", b"\x1a\x05hi", b"\x0a\x01x", b"\x18\x01", b"\x0b"):
        with pytest.raises(ValueError):
            decode(_wire.Response, memoryview(broken))


def test_a_message_comes_back_as_it_went_in(queue):
    before = time.time()
    sent = [
        shardq.Outgoing(bytes(range(256)), key="é" * 128, headers={"a": "", "b": "\udcff😀"}),
        shardq.Outgoing(""),
        shardq.Outgoing("x" * (2**20 - 2), dedup_id="once", headers={"c": "d"}),
    ]
    assert [each.seq for each in queue.enqueue_batch(sent)] == [1, 2, 3]
    peeked, taken = queue.peek(9), queue.dequeue(9)
    for messages, deliveries in (peeked, 0), (taken, 1):
        assert [(m.seq, m.deliveries, m.receipt) for m in messages] == [
            (seq, deliveries, "") for seq in (1, 2, 3)
        ]
        assert [m.body for m in messages] == [sent[0].body, b"", sent[2].body.encode()]
        assert [(m.key, m.dedup_id, m.headers) for m in messages] == [
            (each.key, each.dedup_id, each.headers or {}) for each in sent
        ]
        assert all(before - 1 < m.enqueued_at < time.time() + 1 for m in messages)
    assert queue.dequeue() == []


def test_a_read_by_seq_id_gives_what_is_retained_and_waits_at_the_end(queue):
    queue.create(retain=3600)
    queue.enqueue_batch(["a", "b", "c"])
    queue.dequeue(2)
    assert [(it.seq, it.body) for it in queue.read(2, 9)] == [(2, b"b"), (3, b"c")]
    assert queue.read(4) == queue.read(99, wait=60) == []
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(queue.read, 4, wait=60)
        queue.enqueue("d", delay=3600)
        assert waiting.result()[0].body == b"d"
    assert queue.dequeue(9)[0].body == b"c"
    with pytest.raises(shardq.Invalid, match="no such partition"):
        queue.read(1, partition=1)


def test_a_repeated_dedup_id_has_the_first_seq_id(queue):
    queue.enqueue("first", dedup_id="p1")
    batch = [shardq.Outgoing(name, dedup_id=name) for name in ("p1", "p2", "p2", "p3")]
    results = [(each.seq, each.duplicate) for each in queue.enqueue_batch(batch)]
    assert results == [(1, True), (2, False), (2, True), (3, False)]


def test_leases_are_acked_nacked_and_extended(queue, node):
    queue.create(max_deliveries=2, dead_letter=f"{queue.name}-dead", unordered=True)
    queue.enqueue_batch(["a", "b", "c"])
    a, b, c = queue.receive(3, lease=600)
    assert (a.lease, queue.show().leased) == (600, 3)
    queue.extend(a, lease=3600)
    queue.nack(b)
    (again,) = queue.receive(3)
    assert (again.body, again.deliveries) == (b"b", 2)
    with pytest.raises(shardq.Stale) as stale:
        queue.ack(a, b)
    assert stale.value.receipts == [b.receipt]
    node.run("ack", queue.name, c.receipt)
    queue.nack(again.receipt)
    with shardq.Client([node.address]) as other:
        (dead,) = other.queue(f"{queue.name}-dead").dequeue(wait=60)
    assert dead.origin == shardq.Origin(queue.name, seq=2, expired=False)
    wait_for(lambda: queue.show().depth == 0, "the dead letter to leave")


def test_queues_are_created_changed_and_deleted(client, queue, node):
    with pytest.raises(shardq.NoQueue):
        queue.dequeue()
    queue.create(partitions=2, lease=1.5)
    queue.create(partitions=2)
    with pytest.raises(shardq.Exists):
        queue.create(partitions=3)
    queue.update(ttl=86400, paused=True)
    queue.enqueue("old")
    assert queue.dequeue() == []
    state = queue.show()
    assert {"partitions": 2, "lease": 1.5, "ttl": 86400}.items() <= state.settings.items()
    assert (state.depth, sorted(each.tail for each in state.partitions)) == (1, [0, 1])
    with pytest.raises(shardq.NoGroup):
        client.queue(queue.name, group="audit").show()

    node.run("queue", "delete", queue.name, "--yes")
    assert queue.enqueue("new").seq == 1
    node.run("group", "create", queue.name, "audit")
    assert bodies(queue.dequeue()) == bodies(client.queue(queue.name, "audit").dequeue()) == ["new"]
    queue.delete()
    with pytest.raises(shardq.NoQueue):
        queue.delete()


def test_a_key_goes_to_the_same_partition_as_from_c(queue, node):
    queue.create(partitions=8)
    keys = [f"clé {number}" for number in range(20)]
    lines = [f'{{"body": "c", "key": "{key}"}}' for key in keys]
    node.run("enqueue", queue.name, "--jsonl", stdin="\n".join(lines))
    placed = {key: queue.enqueue("python", key=key).partition for key in keys}
    assert len(queue.peek(100)) == 40
    assert {(m.key, m.partition) for m in drain(queue)} == set(placed.items())
    with pytest.raises(shardq.Invalid, match="one partition"):
        queue.enqueue_batch([shardq.Outgoing("x", key=key) for key in keys])


def test_a_busy_partition_does_not_starve_another(queue):
    queue.create(partitions=3)
    for _ in range(3):
        queue.enqueue_batch(["x"] * 500)
    served = set()
    wait_for(lambda: served.update(m.partition for m in queue.dequeue()) or len(served) == 3, "all")


@pytest.mark.parametrize("partitions", [1, 4])
def test_a_wait_ends_with_a_message_and_outlasts_the_timeout(queue, node, partitions):
    queue.create(partitions=partitions)
    queue.enqueue("late", delay=2.5)
    with shardq.Client(node.address, timeout=2) as hasty:
        assert bodies(hasty.queue(queue.name).dequeue(wait=60)) == ["late"]


def test_bad_input_is_refused_and_costs_a_producer_nothing(client, queue):
    with queue.producer() as producer:
        producer.send("before")
        for error, arguments in [
            (shardq.TooLarge, {"body": bytes(2**20 + 1)}),
            (shardq.TooLarge, {"body": "x", "key": "k" * 129}),
            (shardq.TooLarge, {"body": "x", "headers": dict.fromkeys(map(str, range(65)), "")}),
            (shardq.Invalid, {"body": "x", "delay": -1}),
            (shardq.Invalid, {"body": "x", "delay": 367 * 24 * 3600}),
            (TypeError, {"body": 7}),
        ]:
            for call in queue.enqueue, producer.send:
                with pytest.raises(error):
                    call(**arguments)
        producer.send("after")
    for error, call in [
        (shardq.TooLarge, lambda: queue.enqueue_batch([bytes(2**20)] * 17)),
        (shardq.Invalid, lambda: queue.receive(lease=2**32 / 1000 + 1)),
        (shardq.Invalid, lambda: queue.dequeue(0)),
        (shardq.Invalid, lambda: queue.ack(queue.peek()[0])),
        (shardq.Invalid, lambda: client.queue("a/b").enqueue("x")),
        (shardq.Invalid, lambda: shardq.Client("http://localhost:7470")),
        (TypeError, lambda: queue.create(lease_ms=5)),
    ]:
        with pytest.raises(error):
            call()
    assert bodies(drain(queue)) == ["before", "after"]


def test_threads_share_a_client(queue):
    with ThreadPoolExecutor(8) as pool:
        seqs = list(pool.map(lambda n: queue.enqueue(str(n)).seq, range(200)))
        taken = list(pool.map(lambda _: queue.dequeue()[0], range(200)))
    assert sorted(seqs) == list(range(1, 201))
    assert {m.seq: int(m.body) for m in taken} == {seq: n for n, seq in enumerate(seqs)}


def test_bad_arguments_are_refused_before_any_server_is_asked(lab):
    nowhere = f"{LOOPBACK.ip}:{lab.port()}"
    with shardq.Client(nowhere, timeout=0.1) as client:
        queue, year = client.queue("q"), 366 * 24 * 3600
        consume = partial(queue.consume, print)
        for error, call in [
            (shardq.Invalid, lambda: consume(backoff=year + 1)),
            (shardq.Invalid, lambda: consume(max_backoff=year + 1)),
            (shardq.Invalid, lambda: consume(backoff=-1)),
            (shardq.Invalid, lambda: consume(backoff=math.nan)),
            (shardq.Invalid, lambda: consume(lease=13 * 3600)),
            (shardq.Invalid, lambda: consume(concurrency=0)),
            (shardq.Invalid, lambda: consume(prefetch=-1)),
            (shardq.Invalid, lambda: consume(timeout=0)),
            (TypeError, lambda: consume(concurrency=1.5)),
            (TypeError, lambda: consume(stop=True)),
            (TypeError, lambda: queue.consume(None)),
            (TypeError, lambda: queue.consume(lambda: None)),
            (shardq.Invalid, lambda: queue.receive(wait=math.nan)),
            (shardq.Invalid, lambda: queue.nack("1-0-1-1", delay=year + 1)),
            (shardq.Invalid, lambda: queue.extend("1-0-1-1", lease=13 * 3600)),
            (TypeError, lambda: queue.ack(["1-0-1-1"])),
            (TypeError, lambda: queue.receive(2.5)),
            (TypeError, lambda: queue.enqueue("x", key=7)),
            (TypeError, lambda: queue.enqueue("x", headers={"attempt": 1})),
            (shardq.Invalid, lambda: queue.skip()),
            (shardq.Invalid, lambda: queue.skip(seq=0)),
            (shardq.Invalid, lambda: queue.seek(seq=1, end=True)),
            (shardq.Invalid, lambda: queue.seek(time=datetime(2030, 1, 1))),
            (shardq.Invalid, lambda: queue.purge(group="")),
            (shardq.Invalid, lambda: queue.recover(accept_loss=False)),
            (shardq.Invalid, lambda: shardq.Client(timeout=-1)),
        ]:
            with pytest.raises(error):
                call()


def test_a_message_keeps_its_id_and_dedup_id_as_a_dead_letter(client, queue):
    queue.create(max_deliveries=1, dead_letter=f"{queue.name}-dead")
    queue.enqueue_batch([shardq.Outgoing(name, dedup_id=name) for name in "abc"])
    first, second, third = queue.receive(3)
    assert re.fullmatch("[0-9a-f]{16}0{15}1", first.id)
    assert len({first.id, second.id, third.id}) == 3
    queue.ack(second)
    queue.nack(first, third)
    dead = client.queue(f"{queue.name}-dead")
    letters = wait_for(lambda: len(found := dead.peek(9)) == 2 and found, "the dead letters")
    assert [(m.seq, m.id, m.dedup_id) for m in letters] == [(1, first.id, "a"), (2, third.id, "c")]


def test_a_message_has_no_id_from_a_node_that_gives_none():
    answer = _wire.Messages(_wire.Batch([1], b"x"), seq_steps=[7], time_steps=[1])
    assert [m.id for m in unpack(answer, 0, 1, taken=True)] == [None]


def test_the_core_has_no_means_of_input_output_or_time():
    allowed = "collections contextlib dataclasses heapq hmac itertools logging math random typing"
    for path in (Path(shardq.__file__).parent / "_core").glob("*.py"):
        for module in re.findall(
            r"^\s*(?:from|import) (\S+)(?: import .*)?$", path.read_text(), re.M
        ):
            assert not re.match(r"shardq\._(io|calls|blocking|asyncio|options)", module), path
            assert module.split(".")[0] in [*allowed.split(), "shardq", "urllib", "weakref"], path
