"""Many SQS clients at once, which share a node's sessions and must not harm each other."""

import http.client
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest
from harness import wait_for
from harness.sdk import Boto, Queue, bodies, entry, failure, redrive_policy
from harness.waiting import TIMEOUT_S


@pytest.fixture
def name(shared_cluster):
    return shared_cluster.lab.name("q")


@pytest.fixture
def sdks(shared_cluster):
    return [Boto(node.http) for node in shared_cluster.nodes]


def at_once(call, items):
    with ThreadPoolExecutor(len(items)) as pool:
        return list(pool.map(call, items))


def connect(node):
    return http.client.HTTPConnection(node.http, timeout=TIMEOUT_S)


def start(connection, action, queue, **parameters):
    body = json.dumps({"QueueUrl": queue.url} | parameters)
    connection.request("POST", "/", body, {"X-Amz-Target": f"AmazonSQS.{action}"})
    return connection


def answer(connection):
    return json.load(connection.getresponse())


def start_poll(node, queue):
    return start(connect(node), "ReceiveMessage", queue, WaitTimeSeconds=20)


def finish_poll(connection):
    with closing(connection):
        return answer(connection)


def test_workers_that_start_together_all_create_the_queue_and_keep_their_tags(sdks, name):
    def begin(number):
        queue = sdks[number % 3].create(name, VisibilityTimeout=77)
        queue.tag_queue(Tags={str(number): "x"})
        queue.send(str(number))
        return queue

    queue, *_ = at_once(begin, range(9))
    assert sorted(queue.list_queue_tags()["Tags"]) == sorted(bodies(queue.receive()))
    assert queue.attributes()["ApproximateNumberOfMessagesNotVisible"] == "9"


def test_a_name_that_is_used_again_works_at_once_on_every_node(sdks, name):
    for sdk in sdks:
        url = sdk.create(name).url
        for each in sdks:
            Queue(each, url).send("x")
        assert [len(Queue(each, url).receive(1)) for each in sdks] == [1, 1, 1]
        sdk.delete_queue(QueueUrl=url)
    for sdk in sdks:
        assert failure(Queue(sdk, url).send, "x").name == "QueueDoesNotExist"


def test_a_refused_send_fails_no_other_clients(sdks, name):
    queue = sdks[0].create(name)
    trace = {"AWSTraceHeader": {"DataType": "String", "StringValue": "x" * 10_000}}

    def send(number):
        for _ in range(5 if number == 0 else 40):
            if number:
                queue.send("small")
            else:
                failure(queue.send, "x" * 2**20, MessageSystemAttributes=trace)

    at_once(send, range(5))
    assert queue.attributes()["ApproximateNumberOfMessages"] == "160"


def test_hundreds_of_long_polls_get_a_message_each(shared_cluster, sdks, name):
    queue = sdks[0].create(name, VisibilityTimeout=600)
    polls = [start_poll(shared_cluster.nodes[0], queue) for _ in range(600)]
    queue.send_all([entry(str(number)) for number in range(600)])
    answers = [finish_poll(poll) for poll in polls]
    assert sorted(int(each["Messages"][0]["Body"]) for each in answers) == list(range(600))


def test_a_long_poll_that_hung_up_keeps_no_message(shared_cluster, sdks, name):
    queue = sdks[0].create(f"{name}.fifo", VisibilityTimeout=600)
    polls = [start_poll(node, queue) for node in shared_cluster.nodes]
    for sdk in sdks:
        assert Queue(sdk, queue.url).receive() == []
    for poll in polls:
        poll.close()
    queue.send("A", "g")
    assert bodies(queue.receive(wait=20)) == ["A"]


def test_a_long_poll_ends_when_its_queue_is_deleted(shared_cluster, sdks, name):
    queue = sdks[0].create(name)
    polls = [start_poll(node, queue) for node in shared_cluster.nodes]
    assert queue.receive() == []
    queue.delete_queue()
    assert {finish_poll(poll)["__type"] for poll in polls} == {
        "com.amazonaws.sqs#QueueDoesNotExist"
    }


def test_a_partitioned_queue_keeps_each_groups_order(shared_cluster, sdks, name):
    shared_cluster.run("queue", "create", f"{name}.fifo", "--partitions", 4, "--lease", "10m")
    queue = Queue(sdks[0], sdks[0].get_queue_url(QueueName=f"{name}.fifo")["QueueUrl"])
    sent = [f"{group}{number}" for number in range(4) for group in "abcdefg"]
    ids = [each["MessageId"] for each in queue.send_all([entry(body, body[0]) for body in sent])]
    assert queue.attributes()["ApproximateNumberOfMessages"] == "28"
    received = [message for messages in iter(queue.receive, []) for message in messages]
    queue.delete(*received)
    assert sorted(bodies(received), key=lambda body: body[0]) == sorted(sent)
    assert {each["Body"]: each["MessageId"] for each in received} == dict(
        zip(sent, ids, strict=True)
    )
    assert shared_cluster.json("queue", "show", queue.name)["depth"] == 0


def test_a_fifo_message_goes_to_and_fro_within_its_dedup_window(sdks, name):
    sqs = sdks[0]
    dead = sqs.create(f"{name}-dead.fifo")
    queue = sqs.create(f"{name}.fifo", RedrivePolicy=redrive_policy(dead, 1))

    def tasks():
        return sqs.list_message_move_tasks(SourceArn=dead.arn)["Results"]

    colour = {"colour": {"DataType": "Number.x", "StringValue": "7"}}
    queue.send("A", "g", MessageAttributes=colour)
    for _ in range(3):
        (message,) = queue.receive(wait=20)
        assert (message["Body"], message["MessageAttributes"]) == ("A", colour)
        queue.hide(message, 0)
        wait_for(lambda: dead.attributes()["ApproximateNumberOfMessages"] == "1", "a dead letter")
        sqs.start_message_move_task(SourceArn=dead.arn)
        wait_for(lambda: tasks()[0]["Status"] == "COMPLETED", tasks)


def test_groups_on_a_standard_queue_do_not_block(sdks, name):
    queue = sdks[0].create(name)
    for body in "AB":
        queue.send_message(MessageBody=body, MessageGroupId="tenant")
    assert sorted(bodies(queue.receive(1) + queue.receive(1))) == ["A", "B"]


def test_the_first_group_id_makes_a_standard_queue_fair_once(shared_cluster, sdks, name):
    def is_fair():
        return shared_cluster.json("queue", "show", name)["settings"]["fair"]

    queue = sdks[0].create(name)
    queue.send("without a group")
    queue.delete(*queue.receive())
    assert not is_fair()
    groups = ["a/1", "a/2", "/" * 128]
    for group in groups:
        queue.send_message(MessageBody="x", MessageGroupId=group)
    wait_for(is_fair, "the queue to be fair")
    keys = [each["key"] for each in shared_cluster.run("peek", name, "--all", "--json").objects]
    assert keys == [group.replace("/", "\N{DIVISION SLASH}") for group in groups]
    received = queue.receive_message(MaxNumberOfMessages=10, AttributeNames=["MessageGroupId"])
    assert {each["Attributes"]["MessageGroupId"] for each in received["Messages"]} == set(groups)

    shared_cluster.run("queue", "update", name, "--fair=false")
    for sdk in sdks:
        Queue(sdk, queue.url).send_message(MessageBody="x", MessageGroupId="b")
    assert not is_fair()


def test_queues_work_while_etcd_is_down(cluster):
    url = Boto(cluster.nodes[0].http).create("q").url
    for node in cluster.nodes:
        Queue(Boto(node.http), url).attributes()
    for member in cluster.etcd.members:
        member.kill()
    for node in cluster.nodes:
        sdk = Boto(node.http)
        queue = Queue(sdk, url)
        queue.send_message(MessageBody="x", MessageGroupId="tenant")
        queue.delete(*queue.receive())
        assert sdk.list_queues()["QueueUrls"] == [sdk.get_queue_url(QueueName="q")["QueueUrl"]]
        assert queue.attributes()["ApproximateNumberOfMessages"] == "0"


def test_a_stopping_node_answers_every_request_that_it_has_begun(cluster):
    sqs = Boto(cluster.nodes[0].http)
    idle, busy = sqs.create("idle"), sqs.create("busy")
    acknowledged = []

    def send_until_it_fails(node):
        with closing(connect(node)) as connection, suppress(ConnectionError):
            while "MessageId" in answer(start(connection, "SendMessage", busy, MessageBody="x")):
                acknowledged.append(node)

    owner = cluster.owner("busy")
    for node in cluster.others(owner)[0], owner:
        poll = start_poll(node, idle)
        with ThreadPoolExecutor(8) as pool:
            senders = [pool.submit(send_until_it_fails, node) for _ in range(8)]
            wait_for(lambda node=node: acknowledged.count(node) > 50, "sends")
            node.stop()
        assert [sender.result() for sender in senders] == [None] * 8
        assert finish_poll(poll) == {}
        node.start()
        assert cluster.json("queue", "show", "busy")["depth"] == len(acknowledged)
        cluster.wait_healthy()
