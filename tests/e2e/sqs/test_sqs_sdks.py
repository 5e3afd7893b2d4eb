"""The SQS API of a cluster, as AWS's documentation describes it, through AWS's own clients."""

import json
import sys
import time
import urllib.parse
import urllib.request
from xml.etree import ElementTree

import pytest
from harness import ROOT, wait_for
from harness.sdk import (
    Boto,
    Queue,
    bodies,
    entry,
    failure,
    numbered,
    redrive_policy,
    sealed_environment,
)

from measure.sqs import load


@pytest.fixture
def name(shared_cluster):
    return shared_cluster.lab.name("q")


@pytest.fixture
def sqs(shared_cluster, boto):
    return boto(shared_cluster.nodes[0].http)


def test_any_node_takes_any_url_and_names_itself_in_its_own(shared_cluster, boto, name):
    first, *others = [boto(node.http) for node in shared_cluster.nodes]
    queue = first.create(name)
    for node, sdk in zip(shared_cluster.nodes[1:], others, strict=True):
        url = sdk.get_queue_url(QueueName=name)["QueueUrl"]
        assert url == f"http://{node.http}/000000000000/{name}"
        Queue(sdk, queue.url).send(node.name)
    assert sorted(bodies(queue.receive())) == ["n2", "n3"]


def test_errors_raise_the_exceptions_that_programs_catch(sqs, name):
    queue = sqs.create(name)
    legacy = "AWS.SimpleQueueService."
    for error, exception, code in [
        (failure(sqs.get_queue_url, QueueName="no"), "QueueDoesNotExist", "NonExistentQueue"),
        (failure(queue.send_message_batch, Entries=[]), "EmptyBatchRequest", "EmptyBatchRequest"),
    ]:
        assert (error.status, error.name, error.code) == (400, exception, legacy + code)
    error = failure(sqs.create, name=name, VisibilityTimeout=5)
    assert (error.status, error.name, error.code) == (400, "QueueNameExists", "QueueAlreadyExists")
    error = failure(queue.delete_message, ReceiptHandle="nonsense")
    assert (error.name, error.code) == ("ReceiptHandleIsInvalid",) * 2


def test_lists_come_in_pages(sqs, name):
    dead = sqs.create(f"{name}-dead")
    policy = redrive_policy(dead, 3)
    urls = [sqs.create(f"{name}-live{number}", RedrivePolicy=policy).url for number in range(5)]
    for call, field, asked in [
        (sqs.list_queues, "QueueUrls", {"QueueNamePrefix": f"{name}-live"}),
        (dead.list_dead_letter_source_queues, "queueUrls", {}),
    ]:
        pages = [call(MaxResults=2, **asked)]
        while "NextToken" in pages[-1]:
            pages.append(call(MaxResults=2, NextToken=pages[-1]["NextToken"], **asked))
        assert [page[field] for page in pages] == [urls[:2], urls[2:4], urls[4:]]
        assert call(**asked) == {field: urls}


def test_system_attributes_tell_a_messages_history(sqs, name):
    queue, start = sqs.create(f"{name}.fifo"), time.time() * 1000
    trace = "Root=1-5759e988-bd862e3fe1be46a994272793;Sampled=1"
    system = {"AWSTraceHeader": {"DataType": "String", "StringValue": trace}}
    sent = queue.send("A", "g", "p1", MessageSystemAttributes=system)
    assert len(sent["MD5OfMessageSystemAttributes"]) == 32
    (first,) = queue.receive(VisibilityTimeout=0)
    (second,) = queue.receive(wait=20)
    assert first["ReceiptHandle"] != second["ReceiptHandle"]
    assert first["MessageId"] == second["MessageId"] == sent["MessageId"]
    told = first["Attributes"]
    assert second["Attributes"] == told | {"ApproximateReceiveCount": "2"}
    times = [int(told.pop(key)) for key in ("SentTimestamp", "ApproximateFirstReceiveTimestamp")]
    assert start - 1 <= times[0] <= times[1] <= time.time() * 1000 + 1
    assert told.pop("SenderId") and "MessageAttributes" not in first
    assert told == {
        "AWSTraceHeader": trace,
        "ApproximateReceiveCount": "1",
        "MessageDeduplicationId": "p1",
        "MessageGroupId": "g",
        "SequenceNumber": sent["SequenceNumber"],
    }


def test_dedup_goes_by_content_or_by_group_if_asked(sqs, name):
    by_content = sqs.create(f"{name}-content.fifo", ContentBasedDeduplication="true")
    for body, group in ("A", "g"), ("A", "h"), ("B", "g"):
        by_content.send_message(MessageBody=body, MessageGroupId=group)
    by_content.send("A", "g", "overrides-the-content")
    assert bodies(by_content.receive()) == ["A", "B", "A"]

    by_group = sqs.create(f"{name}-group.fifo", DeduplicationScope="messageGroup")
    long = "i" * 128
    by_group.send_all([entry("A", "g", long), entry("B", "h" * 128, long), entry("C", "g", long)])
    received = by_group.receive()
    assert sorted(bodies(received)) == ["A", "B"]
    assert {message["Attributes"]["MessageDeduplicationId"] for message in received} == {long}


def test_a_repeated_receive_gets_the_same_messages_from_any_node(shared_cluster, boto, sqs, name):
    queue = sqs.create(f"{name}.fifo", VisibilityTimeout=600)
    queue.send_all([entry("A", "g"), entry("B", "g"), entry("X", "h")])
    first = queue.receive(2, ReceiveRequestAttemptId="one")
    elsewhere = Queue(boto(shared_cluster.nodes[1].http), queue.url)
    assert elsewhere.receive(2, ReceiveRequestAttemptId="one") == first
    assert bodies(first + queue.receive(ReceiveRequestAttemptId="two")) == ["A", "B", "X"]


def test_the_largest_message_fits_however_it_is_escaped(sqs, name):
    queue = sqs.create(name)
    for body in "<" * 2**20, "\n" * 2**20, "é" * 2**19:
        queue.send(body)
        assert bodies(queue.receive()) == [body]
    assert failure(queue.send, body="x" * (2**20 + 1)).code == "InvalidParameterValue"
    halves = numbered([entry("x" * 2**19), entry("x" * (2**19 + 1))])
    assert failure(queue.send_message_batch, Entries=halves).name == "BatchRequestTooLong"


def test_fifty_of_the_longest_tags_fit(sqs, name):
    queue, tags = sqs.create(name), {f"{number:0128}": "v" * 256 for number in range(50)}
    queue.tag_queue(Tags=tags)
    assert queue.list_queue_tags()["Tags"] == tags


def test_what_is_left_out_is_refused_rather_than_pretended(sqs, name):
    queue = sqs.create(name)
    grant = {"Label": "x", "AWSAccountIds": ["111111111111"], "Actions": ["SendMessage"]}
    policy = json.dumps({"Statement": [{"Effect": "Deny", "Principal": "*", "Action": "SQS:*"}]})
    for error in [
        failure(queue.add_permission, **grant),
        failure(queue.set_queue_attributes, Attributes={"Policy": policy}),
        failure(queue.set_queue_attributes, Attributes={"KmsMasterKeyId": "alias/mine"}),
        failure(sqs.create, name=f"{name}-secret", SqsManagedSseEnabled="true"),
    ]:
        assert (error.status, error.name) == (400, "UnsupportedOperation")


def test_a_move_task_sends_dead_letters_back_or_elsewhere(shared_cluster, name):
    sqs = Boto(shared_cluster.nodes[0].http)  # Debian's is older than these actions
    dead, elsewhere = sqs.create(f"{name}-dead"), sqs.create(f"{name}-elsewhere")
    queue = sqs.create(name, RedrivePolicy=redrive_policy(dead, 1))

    def task():
        return sqs.list_message_move_tasks(SourceArn=dead.arn)["Results"][0]

    for target, asked in (queue, {}), (elsewhere, {"DestinationArn": elsewhere.arn}):
        queue.send_all([entry("A"), entry("B")])
        for message in queue.receive():
            queue.hide(message, 0)
        wait_for(lambda: dead.attributes()["ApproximateNumberOfMessages"] == "2", "dead letters")
        handle = sqs.start_message_move_task(SourceArn=dead.arn, **asked)["TaskHandle"]
        wait_for(lambda: task()["Status"] == "COMPLETED", task)
        expected = {"SourceArn": dead.arn, "ApproximateNumberOfMessagesMoved": 2} | asked
        assert expected.items() <= task().items()
        moved = target.receive()
        assert sorted(bodies(moved)) == ["A", "B"] and dead.receive() == []
        target.delete(*moved)
        assert failure(sqs.cancel_message_move_task, TaskHandle=handle).status == 400
    missing = failure(sqs.start_message_move_task, SourceArn=f"{dead.arn}-not")
    assert missing.name == "ResourceNotFoundException"


def test_a_form_posted_to_the_queues_url_needs_no_queue_url(shared_cluster, name):
    """Older Celery does this."""
    queue = Boto(shared_cluster.nodes[0].http).create(name)
    queue.send("a&b")
    form = urllib.parse.urlencode({"Action": "ReceiveMessage", "Version": "2012-11-05"})
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(queue.url, form.encode()) as answer:
        assert ElementTree.parse(answer).findtext(".//{*}Message/{*}Body") == "a&b"


def test_debians_command_line_sends_and_receives(shared_cluster, name):
    def aws(*arguments, status=0):
        endpoint = f"--endpoint-url=http://{shared_cluster.nodes[0].http}"
        env = sealed_environment() | {"AWS_MAX_ATTEMPTS": "1", "AWS_PAGER": ""}
        process = shared_cluster.lab.spawn("/usr/bin/aws", endpoint, "sqs", *arguments, env=env)
        return json.loads("".join(process.finish(status)) or "{}")

    created = aws("create-queue", f"--queue-name={name}.fifo", "--attributes=FifoQueue=true")
    url = f"--queue-url={created['QueueUrl']}"
    aws("send-message-batch", url, "--entries", json.dumps(numbered([entry("<é>", "g", "1")])))
    (message,) = aws("receive-message", url)["Messages"]
    assert message["Body"] == "<é>"
    aws("delete-message", url, f"--receipt-handle={message['ReceiptHandle']}")
    assert shared_cluster.json("queue", "show", f"{name}.fifo")["depth"] == 0


def test_the_example_runs(shared_cluster):
    example, endpoint = ROOT / "examples" / "sqs.py", f"http://{shared_cluster.nodes[0].http}"
    process = shared_cluster.lab.spawn(sys.executable, example, endpoint, env=sealed_environment())
    assert process.finish() == ["pay", "pack", "ship"]
    assert shared_cluster.json("queue", "show", "orders.fifo")["depth"] == 0


def test_the_load_program_gets_every_message_back_in_order(shared_cluster, name):
    report = load(shared_cluster, f"{name}.fifo", count=3005, groups=50, senders=4, receivers=8)
    assert report["messages"] == 3005
