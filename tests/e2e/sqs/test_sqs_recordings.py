"""What AWS's guide and published recordings of its answers show, beyond its API reference."""

import json
import urllib.parse
from contextlib import closing
from xml.etree import ElementTree

import pytest
from harness import wait_for
from harness.sdk import Boto, bodies, entry, failure, numbered, redrive_policy

BAD_VALUE = (400, "InvalidParameterValue")
TRACE = "Root=1-5759e988-bd862e3fe1be46a994272793;Sampled=1"
FORM = "application/x-www-form-urlencoded; charset=utf-8"


@pytest.fixture
def node(shared_node):
    return shared_node


@pytest.fixture
def name(node):
    return node.lab.name("q")


@pytest.fixture
def sqs(node):
    return Boto(node.http)


def refusal(call, *arguments, **parameters):
    error = failure(call, *arguments, **parameters)
    return error.status, error.code


def handle(message):
    return {"ReceiptHandle": message["ReceiptHandle"]}


def counts(queue):
    """Of the messages that are visible, and of those in flight."""
    found = queue.attributes()
    return tuple(int(found[f"ApproximateNumberOfMessages{kind}"]) for kind in ("", "NotVisible"))


def receive_twice(queue):
    (older,) = queue.receive(VisibilityTimeout=0)
    (newer,) = queue.receive(wait=20, VisibilityTimeout=600)
    return older, newer


def post(node, body, headers):
    with closing(node.connect_http()) as connection:
        connection.request("POST", "/", body, headers)
        response = connection.getresponse()
        assert response.status == 200, response.read()
        return response.read()


def test_any_handle_deletes_from_a_standard_queue(sqs, name):
    queue = sqs.create(name)
    queue.send("A")
    older, newer = receive_twice(queue)
    queue.delete_message(**handle(older))
    assert counts(queue) == (0, 0)
    queue.delete(older, newer)


def test_only_the_latest_handle_works_in_a_fifo_queue(node, boto, name):
    queue = boto(node.http).create(f"{name}.fifo")
    queue.send("A", "g")
    older, newer = receive_twice(queue)
    error = failure(queue.delete_message, **handle(older))
    assert (error.status, error.code) == BAD_VALUE and "receipt handle has expired" in error.text
    assert refusal(queue.hide, older, 0) == BAD_VALUE
    assert counts(queue) == (0, 1)
    answer = queue.delete_message_batch(Entries=numbered([handle(older), handle(newer)]))
    (failed,) = answer["Failed"]
    assert (failed["Id"], failed["Code"], failed["SenderFault"]) == ("0", BAD_VALUE[1], True)
    assert answer["Successful"] == [{"Id": "1"}] and counts(queue) == (0, 0)


@pytest.mark.parametrize("suffix", ["", ".fifo"])
def test_a_message_that_has_moved_to_its_dead_letter_queue_cannot_be_deleted(sqs, name, suffix):
    dead = sqs.create(f"{name}-dead{suffix}")
    queue = sqs.create(name + suffix, RedrivePolicy=redrive_policy(dead, 1))
    queue.send("A", "g" if suffix else None)
    (message,) = queue.receive(VisibilityTimeout=0)
    wait_for(lambda: (counts(queue), counts(dead)) == ((0, 0), (1, 0)), "the move")
    assert refusal(queue.delete_message, **handle(message)) == BAD_VALUE
    assert refusal(queue.hide, message, 5) == BAD_VALUE
    assert bodies(dead.receive()) == ["A"]


def test_visibility_changes_by_any_handle_until_a_standard_message_is_deleted(sqs, name):
    queue = sqs.create(name)
    queue.send("A")
    (older,) = queue.receive(VisibilityTimeout=0)
    wait_for(lambda: counts(queue) == (1, 0), "the timeout")
    queue.hide(older, 600)
    assert queue.receive() == []
    queue.hide(older, 0)
    (newer,) = queue.receive(VisibilityTimeout=600)
    assert newer["Attributes"]["ApproximateReceiveCount"] == "2"
    queue.hide(older, 0)
    assert counts(queue) == (1, 0)
    queue.delete(newer)
    for seconds in 0, 600:
        assert refusal(queue.hide, newer, seconds) == BAD_VALUE


def test_a_fifo_receive_takes_all_it_can_of_one_group_before_the_next(sqs, name):
    queue = sqs.create(f"{name}.fifo", VisibilityTimeout=600)
    queue.send_all([entry(body, body[0]) for body in ("a1", "b1", "a2", "a3")])
    first, second = queue.receive(3), queue.receive(3)
    assert (bodies(first), bodies(second)) == (["a1", "a2", "a3"], ["b1"])
    queue.delete(*first, *second)
    queue.send_all([entry(body, body[0]) for body in ("a4", "b2", "c1", "a5", "b3", "a6")])
    assert bodies(queue.receive()) == ["a4", "a5", "a6", "b2", "b3", "c1"]


def test_a_purge_forgets_dedup_ids(sqs, name):
    queue = sqs.create(f"{name}.fifo")
    queue.send("purged", "g", "d")
    queue.purge_queue()
    queue.send_all([entry("again", "g", "d"), entry("repeat", "g", "d")])
    assert bodies(queue.receive()) == ["again"]


def test_a_fifo_batch_that_lacks_an_id_is_refused_whole(node, boto, name):
    queue = boto(node.http).create(f"{name}.fifo")
    for lacking in {"MessageGroupId": "g"}, {"MessageDeduplicationId": "d"}:
        entries = numbered([entry("A", "g"), entry("B") | lacking])
        assert refusal(queue.send_message_batch, Entries=entries) == BAD_VALUE
    assert counts(queue) == (0, 0)


def test_a_batch_without_failures_has_no_list_of_them(sqs, name):
    queue = sqs.create(name)
    answers = [queue.send_message_batch(Entries=numbered([entry("A")]))]
    held = handle(*queue.receive())
    hiding = numbered([held | {"VisibilityTimeout": 600}])
    answers.append(queue.change_message_visibility_batch(Entries=hiding))
    answers.append(queue.delete_message_batch(Entries=numbered([held])))
    assert [list(answer) for answer in answers] == [["Successful"]] * 3


def test_a_requests_trace_goes_to_each_message_that_has_none_and_has_room(node, name):
    sqs = Boto(node.http)
    sqs.client.meta.events.register(
        "before-sign", lambda request, **_: request.headers.add_header("X-Amzn-Trace-Id", TRACE)
    )
    queue = sqs.create(name)
    own = {"AWSTraceHeader": {"DataType": "String", "StringValue": "Root=1-own"}}
    sent = queue.send_all([entry("A"), entry("B") | {"MessageSystemAttributes": own}])
    assert ["MD5OfMessageSystemAttributes" in each for each in sent] == [False, True]
    queue.send("x" * 2**20)
    traces = [message["Attributes"].get("AWSTraceHeader") for message in queue.receive()]
    assert traces == [TRACE, "Root=1-own", None]


def test_the_body_decides_the_encoding_whatever_the_headers_say(node, sqs, name):
    queue = sqs.create(name)
    target = {"X-Amz-Target": "AmazonSQS.SendMessage"}
    parameters = {"QueueUrl": queue.url, "MessageBody": "a&b"}
    named = urllib.parse.urlencode(parameters | {"Action": "SendMessage"})
    for body, content_type in [
        (named, FORM),
        (named, "application/x-amz-json-1.0"),
        (urllib.parse.urlencode(parameters), FORM),
    ]:
        answer = post(node, body, target | {"Content-Type": content_type})
        assert ElementTree.fromstring(answer).findtext(".//{*}MessageId")
    as_by_curl = post(node, f" {json.dumps(parameters)}", target | {"Content-Type": FORM})
    assert json.loads(as_by_curl)["MessageId"]
    assert bodies(queue.receive()) == ["a&b"] * 4


def test_an_attributes_name_may_have_the_letters_of_any_script(node, boto, name):
    queue, value = boto(node.http).create(name), {"DataType": "String", "StringValue": "x"}
    attributes = dict.fromkeys(["größe", "размер.1", "大小", "é" * 256], value)
    sent = queue.send("A", MessageAttributes=attributes)
    (message,) = queue.receive()
    assert message["MessageAttributes"] == attributes
    assert message["MD5OfMessageAttributes"] == sent["MD5OfMessageAttributes"]
    for bad in "a§", "a\N{NO-BREAK SPACE}b", "€", "😀", "a:b", "é" * 257:
        assert refusal(queue.send, "B", MessageAttributes={bad: value}) == BAD_VALUE, bad


def test_a_standard_queue_knows_no_attribute_of_a_fifo_queue(sqs, name):
    unknown = (400, "InvalidAttributeName")
    assert refusal(sqs.create, name, FifoQueue="false") == unknown
    standard, fifo = sqs.create(name), sqs.create(f"{name}.fifo")
    for value in "true", "false":
        assert refusal(standard.set_queue_attributes, Attributes={"FifoQueue": value}) == unknown
    assert refusal(standard.get_queue_attributes, AttributeNames=["FifoQueue"]) == unknown
    error = failure(fifo.set_queue_attributes, Attributes={"FifoQueue": "false"})
    assert error.code == "InvalidAttributeValue"


def test_a_redrive_policy_needs_its_count(sqs, name):
    policy = json.dumps({"deadLetterTargetArn": sqs.create(f"{name}-dead").arn})
    assert refusal(sqs.create, name, RedrivePolicy=policy) == BAD_VALUE


@pytest.mark.parametrize("scope", ["queue", "messageGroup"])
def test_the_native_ids_outlast_those_of_sqs_through_a_dead_letter_queue(node, sqs, name, scope):
    dead = sqs.create(f"{name}-dead.fifo")
    policy = redrive_policy(dead, 1)
    queue = sqs.create(f"{name}.fifo", RedrivePolicy=policy, DeduplicationScope=scope)
    sent = queue.send("A", "g", "d")["MessageId"]

    def ids_in(place):
        names = ["shardq.id", "shardq.dedup_id"]
        (message,) = place.receive(wait=20, MessageAttributeNames=names, VisibilityTimeout=600)
        place.hide(message, 0)
        native = [message["MessageAttributes"][each]["StringValue"] for each in names]
        return message["MessageId"], message["Attributes"]["MessageDeduplicationId"], *native

    *first, native_id, _ = ids_in(queue)
    assert first == [sent, "d"] and len(bytes.fromhex(native_id)) == 16
    assert ids_in(dead) == (sent, sent, native_id, "d")
    sqs.start_message_move_task(SourceArn=dead.arn)
    message_id, *rest = ids_in(queue)
    assert message_id != sent and rest == ["d", native_id, "d"]
