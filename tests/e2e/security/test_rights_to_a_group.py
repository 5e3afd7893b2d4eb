"""A key with consume=QUEUE/GROUP works in its own groups and in no other, by every protocol."""

from contextlib import closing

import pytest
from confluent_kafka import KafkaError
from harness import Lab, Security, shardq
from harness.caller import DENIED, Caller
from harness.kafka_groups import Subscriber, poll_until
from harness.kafka_member import Member, Refused
from harness.kafka_share import acknowledge, acquire, share_consumer
from harness.sdk import Boto, Queue, failure
from harness.wire import NUMBER, STATUS

GROUP = 5
IN_A_GROUP = {"take": 43, "await": 44, "peek": 45, "list_blocked": 48, "commit": 59, "find": 60}
SECRET = "0123456789abcdef"


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("groups")) as lab:
        security = Security(lab)
        email = security.key("email", consume="orders*/email*,plain/default")
        node = lab.standalone(security=security, kafka=True)
        node.email, node.ca = email, str(security.authority.cert)
        yield node


@pytest.fixture
def queue(node):
    """It has two messages, which the group `ledger` must still have afterwards."""
    name = node.lab.name("orders")
    node.run("enqueue", name, "a", "b")
    node.run("group", "create", name, "ledger")
    yield name
    assert node.run("peek", name, "--group", "ledger", "--count", 9).lines == ["a", "b"]


def test_a_key_makes_and_drains_its_own_group_and_no_other(node, queue):
    env = node.security.env(node.email)
    node.run("group", "create", queue, "email", env=env)
    own = node.run("receive", queue, "--group", "email", env=env).objects[0]
    node.run("ack", queue, own["receipt"], env=env)
    assert node.run("dequeue", queue, "--group", "email", env=env).lines == ["b"]

    receipt = node.json("receive", queue, "--group", "ledger")["receipt"]
    for command, group in [
        (("dequeue", queue, "--group", "ledger"), "ledger"),
        (("dequeue", queue), "default"),
        (("ack", queue, receipt), "ledger"),
        (("group", "create", queue, "spare"), "spare"),
    ]:
        refusal = node.run(*command, env=env, status=1).stderr
        assert f"lacks the right consume={queue}/{group};" in refusal
    assert f"protocol=native queue={queue} group=ledger" in node.log.partition("act=settle")[2]


def test_every_operation_in_a_group_needs_the_right_to_that_group(node, queue):
    node.run("group", "create", queue, "email")
    with Caller(node).log_in(node.email) as email:
        aim = email.open_session(queue)
        for number, (name, op) in enumerate(IN_A_GROUP.items(), 1):
            request = aim | {NUMBER: number, op: {}}
            assert email.ask(request | {GROUP: b"ledger"})[STATUS] == DENIED, name
            assert email.ask(request)[STATUS] == DENIED, name
            assert email.ask(request | {GROUP: b"email"}).get(STATUS) != DENIED, name


def test_sqs_needs_the_right_to_the_default_group(node, queue):
    node.run("queue", "create", "plain", "--unordered")
    node.run("enqueue", "plain", "a")
    sdk = Boto(node.http, node.email, node.ca)
    plain, orders = (
        Queue(sdk, sdk.get_queue_url(QueueName=name)["QueueUrl"]) for name in ("plain", queue)
    )
    plain.delete(*plain.receive())
    assert node.json("queue", "show", "plain")["depth"] == 0
    assert "AccessDenied" in failure(orders.receive).code


def test_kafkas_consumers_work_in_their_own_groups_and_in_no_other(node, queue):
    user, password = node.email.split(":")
    login = {"sasl_mechanism": "PLAIN", "sasl_username": user, "sasl_password": password}
    login |= {"security_protocol": "SASL_SSL", "ssl_ca_location": node.ca}
    with Subscriber(node, queue, group_id="email", **login) as subscriber:
        poll_until([subscriber], lambda: len(subscriber.values) == 2, "both records")
        subscriber.commit()
    assert node.run("peek", queue, "--group", "email", status=3).lines == []
    with share_consumer(node, queue, group_id="email-shared", **login) as consumer:
        assert acknowledge(consumer, acquire(consumer)) == []

    with closing(Member("ledger", queue, key=node.email, ca=node.ca).connect(node.kafka)) as thief:
        assert thief.commit(0, 3) == KafkaError.GROUP_AUTHORIZATION_FAILED
        with pytest.raises(Refused, match=f"error {KafkaError.GROUP_AUTHORIZATION_FAILED}"):
            thief.join()
    assert "act=JoinGroup result=denied reason=no_right key_id=email" in node.log
    with (
        share_consumer(node, queue, group_id="ledger", **login) as consumer,
        pytest.raises(Exception, match=r"(?i)group.authorization"),
    ):
        acquire(consumer)


def test_key_list_shows_the_groups(node):
    keys = shardq("key", "list", "--auth-file", node.security.auth_file, "--json").objects
    assert keys[0]["consume"] == ["orders*/email*", "plain/default"]


@pytest.mark.parametrize(
    ("right", "pattern", "cause"),
    [
        ("produce", "q/g", "only the right to consume can name a group"),
        ("admin", "q/g", "only the right to consume can name a group"),
        ("consume", "q/", "write QUEUE/GROUP"),
        ("consume", "q/g/h", "write QUEUE/GROUP"),
        ("consume", "/g", "a pattern is a queue's name"),
    ],
)
def test_a_group_in_the_wrong_place_is_refused_with_the_cause(tmp_path, right, pattern, cause):
    file = tmp_path / "keys"
    create = "key", "create", "k", "--auth-file", file, f"--{right}", pattern
    assert cause in shardq(*create, status=2).stderr
    file.write_text(f"k:{SECRET} {right}={pattern}\n")
    assert f"line 1: {cause}" in shardq("key", "list", "--auth-file", file, status=1).stderr
