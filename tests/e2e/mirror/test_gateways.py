"""A copy, and a source that has been handed over, can be read by every protocol, and each refuses a
change with its own final error."""

import json
from contextlib import closing

import pytest
from harness import Lab, wait_for
from harness.api import Api, bodies
from harness.kafka import deliver
from harness.kafka_member import Member
from harness.kafka_share import ShareMember
from harness.kafka_wire import Connection, batch
from harness.sdk import Boto, Queue, failure
from harness.sites import Sites, wait_said

UNKNOWN_TOPIC_OR_PARTITION, POLICY_VIOLATION = 3, 44


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    """Both queues have "a" and "b", and a commit after "a". Only `switched` has been promoted."""
    with Lab(tmp_path_factory.mktemp("gateways")) as lab:
        source, target = (lab.standalone(kafka=True, log_format="json") for _ in range(2))
        with Sites(source, target) as sites:
            mirror = sites.mirror(name="east")
            for queue in "copied", "switched":
                Api(source).enqueue(queue, "a", "b")
                wait_said(mirror, f"{queue}: the copy has caught up")
                with closing(Member("readers", queue).connect(source.kafka)) as member:
                    assert member.commit(0, 2, "note") == 0
            source.run("queue", "update", "switched", "--lease", "77s")
            target.run("queue", "promote", "switched")
            sites.wait_level("copied")
            yield sites


@pytest.fixture(params=["copy", "handed over"])
def still(request, pair):
    """A node, its queue that must not change, and the words that say why."""
    if request.param == "copy":
        return pair.target, "copied", request.param
    return pair.source, "switched", request.param


def test_kafka_fetches_and_is_refused_for_good(still):
    node, topic, _ = still
    with Connection(node) as connection:
        assert connection.fetch(topic, [1])[0].offsets == [1, 2]
        assert connection.produce(topic, batch([b"c"]))[0] == POLICY_VIOLATION
        assert connection.produce(topic, batch([b"c"]), 1)[0] == UNKNOWN_TOPIC_OR_PARTITION
    [(error, _)] = deliver(node, topic, [b"c"], enable_idempotence=True)
    assert error.code() == POLICY_VIOLATION
    for group in "readers", "newcomers":
        with closing(Member(group, topic).connect(node.kafka)) as member:
            assert member.join() == [0]
            assert member.commit(0, 3) == POLICY_VIOLATION
            assert member.committed(0) == ((2, "note") if group == "readers" else (-1, ""))
            member.leave()
    with ShareMember(node, "default") as member:
        assert member.join(topic).share_fetch().fetch_error == POLICY_VIOLATION


def test_a_share_group_cannot_be_made_on_a_copy(pair):
    with ShareMember(pair.target, "late") as member:
        assert member.heartbeat(0, ["copied"])[0] == POLICY_VIOLATION


def test_a_kafka_group_goes_on_from_its_commit_after_a_switch(pair):
    with closing(Member("readers", "switched").connect(pair.target.kafka)) as member:
        assert member.committed(0) == (2, "note")
        assert member.commit(0, 3) == 0


def test_sqs_shows_attributes_and_is_refused_for_good(still):
    node, name, why = still
    sdk = Boto(node.http)
    url = sdk.get_queue_url(QueueName=name)["QueueUrl"]
    queue = Queue(sdk, url)
    assert queue.attributes()["ApproximateNumberOfMessages"] == "2"
    errors = [failure(queue.send, "c", "g"), failure(queue.receive), failure(queue.purge_queue)]
    if why == "copy":
        errors.append(failure(queue.set_queue_attributes, Attributes={"VisibilityTimeout": "9"}))
        errors.append(failure(queue.tag_queue, Tags={"a": "b"}))
    for error in errors:
        assert error.status == 400 and why in error.text


def test_the_http_api_peeks_and_is_refused_for_good(still):
    node, queue, why = still
    api = Api(node)
    assert bodies(api.get(f"queues/{queue}/messages", count=9)["messages"]) == ["a", "b"]
    changes = {"messages": {"messages": [{"body": "c"}]}, "receive": {"wait": 5}, "purge": {}}
    for route, fields in changes.items():
        answer = api.call("POST", f"queues/{queue}/{route}", fields)
        assert answer.code == "invalid" and why in answer.message


def test_a_change_of_settings_at_the_old_site_is_told_that_it_stays_there(pair):
    assert "handed over" in pair.source.run("queue", "update", "switched", "--lease", "9s").stderr
    answer = Api(pair.source).call("PATCH", "queues/switched", {"lease": 8})
    assert "handed over" in answer.value["warnings"][0]


def test_the_audit_log_has_each_step_once_and_no_feed_or_sync(pair):
    def acts(node):
        lines = [json.loads(line) for line in node.log.split("\n")[:-1]]
        return [each for each in lines if "act" in each and each.get("queue") == "switched"]

    made, *steps = acts(pair.target)
    assert (made["act"], made["details"]["partitions"]) == ("put_copy", "1")
    assert [(each["act"], each["details"]["state"]) for each in steps] == [
        ("promote", state) for state in ("asked", "switching", "promoted")
    ]
    pair.source.run("queue", "unmirror", "switched")
    wait_for(lambda: any(each["act"] == "unmirror" for each in acts(pair.source)), "the last event")
    began, ended = (each for each in acts(pair.source) if each["act"] in ("follow", "unmirror"))
    assert began["details"].keys() == {"source_id", "copy_id", "site", "keep_bytes"}
    assert (ended["act"], ended["count"]) == ("unmirror", 0)
