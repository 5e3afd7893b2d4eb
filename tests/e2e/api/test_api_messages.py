"""Enqueuing, taking, settling and looking at messages through /v1."""

import base64
import json
import socket

import pytest
from harness import wait_for
from harness.api import bodies


def test_a_message_is_the_same_as_on_the_command_line(api):
    sent = [
        {"body": 'é😀 "\\\n\x00\x9b', "key": "k", "dedup_id": "d", "headers": {"a": "1", "é": ""}},
        {"body_base64": "/wA=", "key_base64": "/g==", "headers_base64": [["/w==", "AA=="]]},
        {"body": "", "key": None, "delay": "1h"},
    ]
    results = api.post("queues/same/messages", messages=sent)["results"]
    assert results == [{"seq": seq, "partition": 0, "duplicate": False} for seq in (1, 2, 3)]
    printed = api.node.run("peek", "same", "--count", 9, "--json").objects
    assert api.get("queues/same/messages")["messages"] == printed
    assert api.get("queues/same/messages/2") == printed[1]
    for given, shown in zip(sent[:2], printed, strict=False):
        assert shown | given == shown
    again = api.post("queues/same/messages", messages=[sent[0], *printed[:2]])["results"]
    assert [(each["seq"], each["duplicate"]) for each in again] == [(1, 1), (4, 0), (5, 0)]


def test_a_group_receives_nacks_extends_and_acks(api):
    api.put("queues/work")
    api.put("queues/work/groups/audit")
    api.enqueue("work", "a", "b", key="k")
    first = api.receive("work", group="audit", count=5, lease=600)
    assert [(each["body"], each["deliveries"]) for each in first] == [("a", 1), ("b", 1)]
    assert api.settle("work", "extend", first, lease="1h") == {"settled": 2, "stale": []}
    api.settle("work", "nack", first, reason="é" * 600)
    assert api.get("queues/work/messages", group="audit")["messages"][0]["reason"] == "é" * 512
    second = api.receive("work", group="audit", count=5)
    assert api.settle("work", "nack", first[:1])["stale"] == [first[0]["receipt"]]
    foreign = {"receipt": "1-0-1-1"}
    assert api.settle("work", "ack", [foreign, *second]) == {"settled": 2, "stale": ["1-0-1-1"]}
    assert api.settle("work", "ack", []) == {"settled": 0, "stale": []}
    assert api.get("queues/work", group="audit")["depth"] == 0
    assert bodies(api.dequeue("work", count=5)) == ["a", "b"]
    assert api.dequeue("work") == []
    assert api.call("GET", "queues/work/messages/3").code == "no_message"


def test_a_batch_is_spread_by_key_and_taken_from_every_partition(api):
    api.put("queues/spread", partitions=8)
    sent = [{"body": str(number), "key": f"k{number % 20}"} for number in range(60)]
    refused = api.call("POST", "queues/spread/messages", {"messages": sent, "atomic": True})
    assert refused.code == "invalid" and api.get("queues/spread")["depth"] == 0
    results = api.post("queues/spread/messages", messages=sent)["results"]
    native = api.node.run("enqueue", "spread", "60", "--key", "k0", "--json").objects[0]
    assert native["partition"] == results[0]["partition"]
    listed = api.pages("queues/spread/messages", "messages", count=7)
    places = {each["body"]: (each["partition"], each["seq"]) for each in listed}
    assert len(listed) == 61
    assert [places[each["body"]] for each in sent] == [(r["partition"], r["seq"]) for r in results]
    assert bodies(api.pages("queues/spread/messages", "messages", key="k3", count=2)) == [
        "3",
        "23",
        "43",
    ]
    assert bodies(api.pages("queues/spread/messages", "messages", text="57")) == ["57"]
    assert api.call("GET", "queues/spread/messages/1").code == "invalid"
    received = api.receive("spread", count=100)
    assert len(received) == 61 and api.settle("spread", "ack", received)["settled"] == 61


def test_an_answer_stops_at_its_size_and_a_list_can_cut_bodies(api):
    api.put("queues/large", partitions=2)
    for number in range(8):
        api.enqueue("large", "é" * (1 << 19), key=str(number))
    page = api.get("queues/large/messages", max_body=5)
    assert [(each["body"], each["size"]) for each in page["messages"][:2]] == [("éé", 1 << 20)] * 2
    assert 1 <= len(api.receive("large", count=100)) <= 4


@pytest.mark.parametrize(
    ("body", "code", "cause"),
    [
        (b'{"messages": [{"body": "a"}', "invalid", "not valid JSON"),
        (b'{"messages": [{"body": "\xff"}]}', "invalid", "not UTF-8"),
        (b'{"messages": [{"body": "\\ud800"}]}', "invalid", "surrogate"),
        (b"[" * 100_000, "invalid", "nested too deeply"),
        ({"messages": []}, "invalid", "at least one"),
        ({"messages": [{"body": "a"}], "atomc": True}, "invalid", '"atomc" is not a field'),
        ({"messages": [{"body": "a"}, {"body": 1}]}, "invalid", 'messages[1]: "body" must be'),
        ({"messages": [{"body": "a"}, {"body": "", "key": "k" * 129}]}, "too_large", "messages[1]"),
        ({"messages": [{"body": "a"}, {"body": "x" * 1048577}]}, "too_large", "messages[1]"),
        ({"messages": [{"body": ""}] * 10001}, "too_large", "at most 10000"),
    ],
    ids=range(10),
)
def test_a_refused_enqueue_names_its_cause_and_leaves_nothing(api, body, code, cause):
    answer = api.call("POST", "queues/refused/messages", body)
    assert (answer.status // 100, answer.code) == (4, code) and cause in answer.message
    assert answer.body["error"]["remedy"]
    assert api.call("GET", "queues/refused").code == "no_queue"


def test_a_file_with_a_byte_order_mark_is_read_whatever_its_type(api):
    body = b"\xef\xbb\xbf" + json.dumps({"messages": [{"body": "a+b&c"}]}, indent=1).encode()
    form = api.having(Content_Type="application/x-www-form-urlencoded")
    assert form.call("POST", "queues/bom/messages", body.replace(b"\n", b"\r\n")).status == 200
    assert bodies(api.dequeue("bom")) == ["a+b&c"]


def test_a_batch_that_only_some_partitions_store_is_not_called_refused(api):
    api.put("queues/half", partitions=2, max_bytes=4096)
    by_partition = {api.enqueue("half", "", key=key)[0]["partition"]: key for key in "abcdef"}
    filler = {"messages": [{"body": "x" * 1000, "key": by_partition[0]}]}
    full = wait_for(lambda: api.call("POST", "queues/half/messages", filler).code, "a full queue")
    assert full == "full"
    both = {"messages": [*filler["messages"], {"body": "kept", "key": by_partition[1]}]}
    answer = api.call("POST", "queues/half/messages", both)
    assert (answer.status, answer.code) == (504, "outcome_unknown")
    assert bodies(api.pages("queues/half/messages", "messages", text="kept")) == ["kept"]


def test_an_idempotency_key_drops_repeats_and_nothing_else(api):
    api.put("queues/once", partitions=8)
    keyed = api.having(Idempotency_Key="first")
    first = keyed.enqueue("once", "a", "a", "b")
    assert keyed.enqueue("once", "a", "a", "b") == [each | {"duplicate": True} for each in first]
    assert not keyed.enqueue("once", "other")[0]["duplicate"]
    assert not api.having(Idempotency_Key="second").enqueue("once", "a")[0]["duplicate"]
    assert api.get("queues/once")["depth"] == 5


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        ("POST", "/dequeue", {}),
        ("POST", "/purge", {}),
        ("POST", "/skip", {"key": "k"}),
        ("POST", "/redrive", {}),
        ("POST", "/groups/default/seek", {"end": True}),
        ("DELETE", "/groups/default", {}),
        ("DELETE", "", {}),
    ],
)
def test_an_idempotency_key_is_refused_where_a_retry_would_do_more(
    api, request, method, path, body
):
    queue = f"unsafe-{request.node.callspec.indices['path']}"
    api.enqueue(queue, "a", "b", key="k")
    keyed = api.having(Idempotency_Key="1")
    answer = keyed.call(method, f"queues/{queue}{path}", body)
    assert answer.code == "invalid" and "Idempotency-Key" in answer.message
    assert [keyed.post(f"queues/{queue}/skip", seq=1)["skipped"] for _ in range(2)] == [1, 0]
    assert bodies(api.dequeue(queue, count=2)) == ["b"]


def test_a_request_holds_as_much_as_a_native_batch_and_no_more(api):
    largest = {"body_base64": base64.b64encode(b"\xff" * (1 << 20)).decode()}
    whole = {"messages": [largest] * 16}
    for client, body in (
        (api, {"messages": [*whole["messages"], {"body": "a"}]}),
        (api.having(Idempotency_Key="its dedup ids count"), whole),
    ):
        assert client.call("POST", "queues/batch/messages", body).code == "too_large"
    assert api.call("GET", "queues/batch").code == "no_queue"
    assert len(api.call("POST", "queues/batch/messages", whole).value["results"]) == 16
    api.call("DELETE", "queues/batch")


@pytest.mark.parametrize("partitions", [1, 4])
@pytest.mark.parametrize("route", ["receive", "dequeue"])
def test_a_long_poll_gets_a_later_message_unless_its_client_has_gone(api, route, partitions):
    queue = f"poll-{route}-{partitions}"
    api.put(f"queues/{queue}", partitions=partitions, lease=3600)
    gone = api.begin("POST", f"queues/{queue}/{route}", {"wait": 60})
    gone.sock.shutdown(socket.SHUT_WR)
    assert api.finish(gone).value == {"messages": []}
    waiting = api.begin("POST", f"queues/{queue}/{route}", {"wait": 60})
    api.post(
        f"queues/{queue}/messages", messages=[{"body_base64": base64.b64encode(b"a").decode()}]
    )
    (message,) = api.finish(waiting).value["messages"]
    assert (message["body"], message["deliveries"]) == ("a", 1)


def test_a_common_slip_is_named(api):
    assert "not in quotes" in api.call("POST", "queues/slip/receive", {"count": "2"}).message
    assert "UTF-16" in api.call("POST", "queues/slip/receive", "{}".encode("utf-16")).message
    assert "/v1/openapi.json" in api.node.get("/queues/slip/messages")[1]
