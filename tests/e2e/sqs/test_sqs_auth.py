"""Signature Version 4 and rights, on a cluster with --auth-file and TLS."""

import http.client
import json
import signal
from contextlib import closing
from datetime import UTC, datetime, timedelta
from unittest import mock

import pytest
from harness import Cluster, Lab, wait_for
from harness.sdk import (
    REGION,
    Boto,
    Queue,
    bodies,
    entry,
    failure,
    numbered,
    redrive_policy,
    session,
)
from harness.security import Security
from harness.waiting import TIMEOUT_S

HOLDERS = {
    "monitor": {"monitor", "produce", "consume", "admin"},
    "produce": {"produce", "admin"},
    "consume": {"consume", "admin"},
    "admin": {"admin"},
}
BY_EVERY_KEY = {"list_queues", "add_permission", "remove_permission"}


class Guarded:
    """A cluster with a key for each right to the queues q*, and `stranger`, who has others."""

    def __init__(self, lab):
        self.security = Security(lab)
        self.keys = {right: self.security.key(right, **{right: "q*"}) for right in HOLDERS}
        self.keys["stranger"] = self.security.key("stranger", admin="other*")
        self.cluster = Cluster(lab, security=self.security).form(3)
        self.node = self.cluster.nodes[0]
        self.name = lab.name
        self.root = self.client(Boto, self.security.root)

    def client(self, boto, key):
        return boto(self.node.http, self.keys.get(key, key), self.security.authority.cert)


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("guarded")) as lab:
        yield Guarded(lab)


def calls_on(queue, held, task):
    """For each action, the right that it needs and parameters with which it succeeds."""
    url, receipt = {"QueueUrl": queue.url}, {"ReceiptHandle": held["ReceiptHandle"]}
    hiding = receipt | {"VisibilityTimeout": 900}
    return {
        "get_queue_url": ("monitor", {"QueueName": queue.name}),
        "get_queue_attributes": ("monitor", url | {"AttributeNames": ["All"]}),
        "list_queue_tags": ("monitor", url),
        "list_dead_letter_source_queues": ("monitor", url),
        "send_message": ("produce", url | entry("x")),
        "send_message_batch": ("produce", url | {"Entries": numbered([entry("x")])}),
        "receive_message": ("consume", url),
        "change_message_visibility": ("consume", url | hiding),
        "change_message_visibility_batch": ("consume", url | {"Entries": numbered([hiding])}),
        "delete_message": ("consume", url | receipt),
        "delete_message_batch": ("consume", url | {"Entries": numbered([receipt])}),
        "create_queue": ("admin", {"QueueName": f"{queue.name}-new"}),
        "set_queue_attributes": ("admin", url | {"Attributes": {"DelaySeconds": "9"}}),
        "tag_queue": ("admin", url | {"Tags": {"new": "x"}}),
        "untag_queue": ("admin", url | {"TagKeys": ["old"]}),
        "list_message_move_tasks": ("monitor", {"SourceArn": task["SourceArn"]}),
        "cancel_message_move_task": ("admin", {"TaskHandle": task["TaskHandle"]}),
        "start_message_move_task": ("admin", {"SourceArn": queue.arn}),
        "purge_queue": ("admin", url),
        "delete_queue": ("admin", url),
    }


def slow_move_task(root, name):
    source, target = root.create(f"{name}-source"), root.create(f"{name}-target")
    source.send_all([entry("x")] * 200)
    arns = {"SourceArn": source.arn, "DestinationArn": target.arn}
    return arns | root.start_message_move_task(MaxNumberOfMessagesPerSecond=1, **arns)


def test_every_action_needs_a_true_signature_and_its_right(guarded, boto):
    root = guarded.root
    queue = root.create(guarded.name("q"), VisibilityTimeout=600)
    queue.tag_queue(Tags={"old": "x"})
    queue.send_all([entry("held"), entry("waiting")])
    task = slow_move_task(root, queue.name)
    calls = calls_on(queue, *queue.receive(1), task)
    assert calls.keys() | BY_EVERY_KEY == root.client.meta.method_to_api_mapping.keys()
    if boto is not Boto:  # Debian's is older than move tasks
        calls = {action: call for action, call in calls.items() if "move_task" not in action}

    def state():
        status = root.list_message_move_tasks(SourceArn=task["SourceArn"])["Results"][0]["Status"]
        return queue.attributes(), queue.list_queue_tags(), root.list_queues(), status

    before = state()
    secret = guarded.keys["admin"].partition(":")[2]
    for key, code in [
        (None, "MissingAuthenticationToken"),
        (f"nobody:{secret}", "InvalidClientTokenId"),
        (f"admin:{secret[::-1]}", "SignatureDoesNotMatch"),
    ]:
        sdk = guarded.client(boto, key)
        for action, (_, parameters) in (dict.fromkeys(BY_EVERY_KEY, ("", {})) | calls).items():
            error = failure(sdk.call, action, **parameters)
            assert (error.status, error.code) == (403, code), action
    sdks = {key: guarded.client(boto, key) for key in guarded.keys}
    for action, (right, parameters) in calls.items():
        for key in sdks.keys() - HOLDERS[right]:
            error = failure(sdks[key].call, action, **parameters)
            assert (error.status, error.code) == (403, "AccessDenied"), (action, key)
    assert state() == before
    for action, (right, parameters) in calls.items():
        assert not sdks[right].call(action, **parameters).get("Failed"), action


def test_a_key_learns_nothing_of_other_queues_and_cannot_reach_them(guarded):
    stranger = guarded.client(Boto, "stranger")
    own, theirs = stranger.create(guarded.name("other")), guarded.root.create(guarded.name("q"))
    assert stranger.list_queues() == {"QueueUrls": [own.url]}
    for name in theirs.name, "q-missing":
        assert failure(stranger.get_queue_url, QueueName=name).code == "AccessDenied"

    theirs.send("secret")
    (held,) = theirs.receive(VisibilityTimeout=600)
    failure(own.delete_message, ReceiptHandle=held["ReceiptHandle"])
    theirs.hide(held, 0)
    assert bodies(theirs.receive()) == ["secret"]

    own.send("intruder")
    policy = redrive_policy(theirs, 1)
    for error in [
        failure(own.set_queue_attributes, Attributes={"RedrivePolicy": policy}),
        failure(stranger.start_message_move_task, SourceArn=own.arn, DestinationArn=theirs.arn),
    ]:
        assert error.code == "AccessDenied"
    # To see a queue is not enough to move messages into it.
    mover = guarded.security.key(guarded.name("mover"), admin="other*", monitor="q*")
    arns = {"SourceArn": own.arn, "DestinationArn": theirs.arn}
    reload_keys(guarded, mover)
    error = failure(guarded.client(Boto, mover).start_message_move_task, **arns)
    assert error.code == "AccessDenied"


def signed(guarded, action, parameters, age=timedelta(), key="admin"):
    """The headers and body that botocore would send."""
    credentials = session().get_credentials().get_frozen_credentials()
    from botocore import auth, awsrequest

    key_id, secret = guarded.keys.get(key, key).split(":")
    headers = {"X-Amz-Target": f"AmazonSQS.{action}", "Content-Type": "application/x-amz-json-1.0"}
    body = json.dumps(parameters)
    request = awsrequest.AWSRequest("POST", f"https://{guarded.node.http}/", headers, body)
    signer = auth.SigV4Auth(
        credentials._replace(access_key=key_id, secret_key=secret), "sqs", REGION
    )
    with mock.patch.object(auth, "get_current_datetime", lambda: datetime.now(UTC) - age):
        signer.add_auth(request)
    return dict(request.headers), body


def error_of(guarded, headers, body):
    context = guarded.security.authority.context()
    connection = http.client.HTTPSConnection(guarded.node.http, context=context)
    try:
        connection.request("POST", "/", body, headers)
        return connection.getresponse().getheader("x-amzn-query-error", "").partition(";")[0]
    finally:
        connection.close()


def test_a_signature_holds_only_for_its_own_request_and_time(guarded):
    queue = guarded.root.create(guarded.name("q"))
    parameters = {"QueueUrl": queue.url} | entry("true")
    headers, body = signed(guarded, "SendMessage", parameters)
    for changed in [
        (headers, body.replace("true", "evil")),
        (headers | {"X-Amz-Target": "AmazonSQS.DeleteQueue"}, body),
        (headers | {"Host": "localhost"}, body),
    ]:
        assert error_of(guarded, *changed) == "SignatureDoesNotMatch"
    for age in timedelta(minutes=20), timedelta(minutes=-20):
        assert (
            error_of(guarded, *signed(guarded, "SendMessage", parameters, age)) == "RequestExpired"
        )
    assert error_of(guarded, headers, body) == ""
    assert bodies(queue.receive()) == ["true"]


def reload_keys(guarded, new_key):
    """Waits until every node knows the key."""
    for node in guarded.cluster.nodes:
        node.signal(signal.SIGHUP)
        env = guarded.security.env(new_key)
        wait_for(lambda n=node, e=env: n.run("queue", "list", env=e, status=None).status != 1, node)


def test_a_key_that_is_replaced_stops_working_at_once(guarded):
    url, key_id = guarded.root.create(guarded.name("q")).url, guarded.name("changing")
    old = guarded.security.key(key_id, produce="q*")
    reload_keys(guarded, old)
    before = Queue(guarded.client(Boto, old), url)
    before.send("first")

    file = guarded.security.auth_file
    file.write_text("".join(line for line in file.read_text().splitlines(True) if old not in line))
    new = guarded.security.key(key_id, consume="q*")
    reload_keys(guarded, new)
    after = Queue(guarded.client(Boto, new), url)
    assert failure(before.send, "second").code == "SignatureDoesNotMatch"
    assert failure(after.send, "second").code == "AccessDenied"
    assert bodies(after.receive()) == ["first"]


def test_a_send_whose_right_is_revoked_on_its_way_is_not_said_to_be_refused(guarded):
    node, file = guarded.node, guarded.security.auth_file
    candidates = (guarded.root.create(guarded.name("q")) for _ in range(100))
    queue = next(each for each in candidates if guarded.cluster.owner(each.name) is not node)
    owner = guarded.cluster.owner(queue.name)
    key = guarded.security.key(guarded.name("revoked"), produce="q*")
    reload_keys(guarded, key)
    sender = Queue(guarded.client(Boto, key), queue.url)
    sender.send("first")
    headers, body = signed(guarded, "SendMessage", {"QueueUrl": queue.url} | entry("x"), key=key)
    others, _, rights = file.read_text().partition(key)
    file.write_text(others + key + rights.replace("produce=", "monitor=", 1))

    with closing(node.connect_http(TIMEOUT_S)) as connection:
        owner.freeze()
        try:
            connection.request("POST", "/", body, headers)
            for _ in range(3):  # Each takes the node more turns than it needs to pass the send on.
                sender.list_queue_tags()
            node.reload()
            response = connection.getresponse()
        finally:
            owner.thaw()
        assert response.status == 503 and b"may or may not" in response.read()
