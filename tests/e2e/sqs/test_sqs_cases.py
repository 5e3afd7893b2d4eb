"""What has gone wrong in other queues, tried through the SQS API of a cluster."""

import base64
import hashlib
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import shardq
from harness import wait_for
from harness.sdk import Boto, Queue, bodies, entry, redrive_policy

AWKWARD = ["&quot;", "&amp;lt;", "]]>", "a\r\nb\r", "a+b%E8", "  outer  ", "\t", "😀", '"\\u0041"']


@pytest.fixture
def name(shared_cluster):
    return shared_cluster.lab.name("q")


@pytest.fixture
def sqs(shared_cluster):
    return Boto(shared_cluster.nodes[0].http)


def bystander(cluster, queue):
    """The queue, through a node that does not own it."""
    return Queue(Boto(cluster.others(cluster.owner(queue.name))[0].http), queue.url)


def gather(queue, count, **parameters):
    messages = []

    def enough():
        messages.extend(queue.receive(wait=1, **parameters))
        return len(messages) >= count

    wait_for(enough, lambda: f"{count} messages, not {bodies(messages)}")
    return messages


def test_a_group_waits_for_all_of_its_messages_in_flight(shared_cluster, boto, name):
    queue = boto(shared_cluster.nodes[1].http).create(f"{name}.fifo", VisibilityTimeout=600)
    queue.send_all([entry("A", "g"), entry("B", "g")])
    a, b = queue.receive()
    queue.send_all([entry("C", "g"), entry("X", "h")])
    assert bodies([a, b, *queue.receive()]) == ["A", "B", "X"]
    queue.delete(a)
    assert queue.receive() == []
    queue.delete(b)
    assert bodies(queue.receive()) == ["C"]


def test_a_delayed_message_does_not_hold_up_an_earlier_one(sqs, name):
    queue = sqs.create(f"{name}.fifo", DelaySeconds=1, VisibilityTimeout=600)
    queue.send("A", "g")
    wait_for(lambda: queue.attributes()["ApproximateNumberOfMessages"] == "1", "A's delay to end")
    queue.set_queue_attributes(Attributes={"DelaySeconds": "2"})
    start = time.monotonic()
    queue.send("B", "g")
    first = queue.receive()
    assert bodies(first) == ["A"] or time.monotonic() - start >= 2
    queue.delete(*first)
    assert bodies(first + gather(queue, 2 - len(first))) == ["A", "B"]
    assert time.monotonic() - start >= 1.99


def test_a_failing_group_with_a_large_backlog_holds_up_no_other(shared_cluster, sqs, name):
    queue = sqs.create(f"{name}.fifo", VisibilityTimeout=600)
    backlog = "\n".join(map(str, range(150_000)))
    shared_cluster.run("enqueue", queue.name, "--key", "bad", stdin=backlog)
    others = [f"other-{number}" for number in range(100)]
    queue.send_all([entry(body, body) for body in others])
    failing = queue.receive()
    assert sorted(body for _ in range(10) for body in bodies(queue.receive())) == sorted(others)
    (blocked,) = shared_cluster.run("queue", "blocked", queue.name, "--json").objects
    assert (blocked["key"], blocked["seq"]) == ("bad", 1)
    for message in failing:
        queue.hide(message, 0)
    assert bodies(failing) == bodies(queue.receive()) == [str(number) for number in range(10)]


def fail_twice(sqs, name, dead, last_visibility):
    """A queue with A and B in one group, and A in flight for the second and last time."""
    queue = sqs.create(name)
    queue.set_queue_attributes(Attributes={"RedrivePolicy": redrive_policy(dead, 2)})
    queue.send_all([entry("A", "g"), entry("B", "g")])
    assert bodies(queue.receive(1, VisibilityTimeout=1)) == ["A"]
    (again,) = queue.receive(1, wait=20, VisibilityTimeout=last_visibility)
    assert (again["Body"], again["Attributes"]["ApproximateReceiveCount"]) == ("A", "2")
    return queue, again


def assert_moved_once(cluster, queue, dead, message):
    assert bodies(gather(queue, 1, VisibilityTimeout=600)) == ["B"]
    (letter,) = gather(dead, 1)
    assert (letter["Body"], letter["MessageId"]) == ("A", message["MessageId"])
    wait_for(lambda: cluster.partition(queue.name)["pointer"] == 1, "the move to end")
    assert cluster.partition(dead.name)["tail"] == 1


def test_a_message_whose_visibility_lapses_twice_is_dead_lettered_once(shared_cluster, sqs, name):
    dead = sqs.create(f"{name}-dead.fifo")
    queue, last = fail_twice(sqs, f"{name}.fifo", dead, last_visibility=1)
    assert_moved_once(shared_cluster, queue, dead, last)


def test_a_message_is_dead_lettered_once_though_the_owner_dies_during_the_move(cluster):
    sqs = Boto(cluster.nodes[0].http)
    owner = cluster.owner(sqs.create("q.fifo").name)
    candidates = (sqs.create(f"dead{number}.fifo") for number in range(100))
    dead = next(each for each in candidates if cluster.owner(each.name) is not owner)
    target = cluster.owner(dead.name)
    (third,) = cluster.others(owner, target)
    dead = Queue(Boto(third.http), dead.url)
    queue, last = fail_twice(dead.sdk, "q.fifo", dead, last_visibility=600)
    target.freeze()  # so the move cannot end, and its enqueue is read only once its sender is dead
    queue.hide(last, 0)
    owner.kill()
    target.thaw()
    assert_moved_once(cluster, queue, dead, last)


def test_messages_in_flight_come_back_in_order_after_the_owner_is_cut_off(cluster):
    queue = bystander(cluster, Boto(cluster.nodes[0].http).create("q.fifo"))
    expected = [f"{number:02}" for number in range(40)]
    queue.send_all([entry(body, f"group-{body[0]}") for body in expected])
    gather(queue, 40, VisibilityTimeout=2)
    owner = cluster.owner("q.fifo")
    owner.freeze()
    assert queue.attributes()["QueueArn"] == queue.arn
    wait_for(lambda: cluster.owner("q.fifo") is not owner, "a takeover")
    owner.thaw()
    again = gather(queue, 40, VisibilityTimeout=600)
    assert sorted(bodies(again), key=lambda body: body[0]) == expected
    queue.delete(*again)
    counts = {value for name, value in queue.attributes().items() if "NumberOf" in name}
    assert counts == {"0"}
    wait_for(lambda: cluster.partition("q.fifo")["oldest_stored"] > 40, "the space to be reused")


def test_a_dedup_id_outlives_its_message_but_not_its_window(shared_cluster, sqs, name):
    queue = sqs.create(f"{name}.fifo")
    first = queue.send("A", "g", "p1")
    queue.delete(*gather(queue, 1))
    assert queue.send("A", "g", "p1") == first
    assert queue.receive() == []
    shared_cluster.run("queue", "update", queue.name, "--dedup-window", "200ms")
    wait_for(lambda: queue.send("A", "g", "p1") != first, "the window to end")
    (new,) = queue.receive()
    assert int(new["Attributes"]["SequenceNumber"]) > int(first["SequenceNumber"])


def test_duplicates_within_a_batch_succeed_and_come_once(shared_cluster, boto, name):
    queue = boto(shared_cluster.nodes[2].http).create(f"{name}.fifo")
    first = queue.send("p1", "g")
    sent = queue.send_all([entry(body, "g") for body in ("p1", "p2", "p2", "p3")])
    received = queue.receive()
    assert bodies(received) == ["p1", "p2", "p3"]
    p1, p2, p3 = (message["MessageId"] for message in received)
    assert [each["MessageId"] for each in (first, *sent)] == [p1, p1, p2, p2, p3]


@pytest.mark.parametrize("ending", ["nack", "timeout", "delete", "delay"])
def test_a_long_poll_gets_a_message_as_soon_as_it_is_free(shared_cluster, sqs, name, ending):
    queue = sqs.create(f"{name}.fifo", VisibilityTimeout=600)
    queue.send_all([entry("A", "g"), entry("B", "g")])
    (held,) = queue.receive(1)
    elsewhere = Queue(Boto(shared_cluster.nodes[1].http), queue.url)
    with ThreadPoolExecutor() as pool:
        start = time.monotonic()
        poll = pool.submit(elsewhere.receive, 1, wait=20)
        assert queue.receive() == [] and not poll.done()
        if ending == "delay":
            queue.set_queue_attributes(Attributes={"DelaySeconds": "1"})
            queue.send("X", "h")
        elif ending == "delete":
            queue.delete(held)
        else:
            queue.hide(held, 0 if ending == "nack" else 1)
        assert bodies(poll.result()) == [{"delete": "B", "delay": "X"}.get(ending, "A")]
    assert time.monotonic() - start < 19


def test_every_protocol_reads_the_bytes_that_any_other_wrote(
    shared_cluster, debian_boto, sqs, name
):
    json = sqs.create(f"{name}.fifo")
    query = Queue(debian_boto(shared_cluster.nodes[0].http), json.url)
    with shardq.Client(shared_cluster.servers) as client:
        native = client.queue(json.name)
        for reader in json, query, native:
            for writer in json, query, native:
                if writer is native:
                    native.enqueue_batch(shardq.Outgoing(body, key="g") for body in AWKWARD)
                else:
                    ids = [shared_cluster.lab.name("id") for _ in AWKWARD]
                    writer.send_all([entry(body, "g", ids.pop()) for body in AWKWARD])
                if reader is native:
                    assert [each.body.decode() for each in native.dequeue(10)] == AWKWARD
                    continue
                received = reader.receive()
                assert bodies(received) == AWKWARD
                digests = [hashlib.md5(body.encode()).hexdigest() for body in AWKWARD]
                assert [message["MD5OfBody"] for message in received] == digests
                reader.delete(*received)


def test_a_body_that_sqs_forbids_is_read_as_base64_and_frees_its_group(shared_cluster, boto, name):
    queue = boto(shared_cluster.nodes[0].http).create(f"{name}.fifo")
    forbidden = [bytes(range(256)), b"\x00", b"\xed\xa0\x80", "\uffff".encode()]
    with shardq.Client(shared_cluster.servers) as client:
        for body in *forbidden, b"text":
            client.queue(queue.name).enqueue(body, key="g")
    for body in forbidden:
        (message,) = queue.receive(1)
        assert base64.b64decode(message["Body"], validate=True) == body
        assert message["MessageAttributes"]["shardq.encoding"]["StringValue"] == "base64"
        assert message["MD5OfBody"] == hashlib.md5(message["Body"].encode()).hexdigest()
        queue.delete(message)
    assert bodies(queue.receive()) == ["text"]


def test_the_digest_of_attributes_counts_bytes_and_is_absent_without_any(
    shared_cluster, boto, name
):
    queue = boto(shared_cluster.nodes[0].http).create(name)
    multibyte = b"\0\0\0\x03XXX" + b"\0\0\0\x06String" + b"\x01" + b"\0\0\0\x06" + "é😀".encode()
    for value, digest in [
        ("xxx", "37819bc3d58fcdbf7bc9aa49ff38a4e6"),
        ("é😀", hashlib.md5(multibyte).hexdigest()),
        (None, None),
    ]:
        attributes = {"XXX": {"DataType": "String", "StringValue": value}}
        given = {"MessageAttributes": attributes} if value else {}
        sent = queue.send("body", **given)
        (received,) = queue.receive()
        assert received.get("MessageAttributes") == given.get("MessageAttributes")
        for answer in sent, received:
            assert answer.get("MD5OfMessageAttributes") == digest
