"""Logging in by SASL with access keys, and the rights that follow."""

import asyncio
import base64
import hashlib
import hmac
import subprocess
from contextlib import closing

import aiokafka
import pytest
from confluent_kafka import KafkaError, KafkaException, Producer
from confluent_kafka.admin import (
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    NewTopic,
)
from harness import Lab, Security, wait_for
from harness.kafka import client_settings, consume, deliver, produce
from harness.kafka_member import SASL_AUTHENTICATE, SASL_HANDSHAKE, Member, Refused
from harness.kafka_share import ShareMember, acknowledge, acquire, share_consumer
from harness.kafka_wire import API_VERSIONS, METADATA, Connection, array, batch, blob, string
from harness.waiting import TIMEOUT_S

import kafka

SCRAM = ["SCRAM-SHA-256", "SCRAM-SHA-512"]


def start(lab, tls):
    security = Security(lab)
    keys = {
        "root": security.root,
        "writer": security.key("writer", produce="topic-*"),
        "reader": security.key("reader", consume="topic-*"),
    }
    guard = {"security": security} if tls else {"auth_file": security.auth_file}
    node = lab.standalone(kafka=True, **guard)
    node.keys, node.ca = keys, str(security.authority.cert) if tls else None
    return node


@pytest.fixture(scope="module")
def tls_node(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("tls")) as lab:
        yield start(lab, tls=True)


@pytest.fixture(scope="module")
def clear_node(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("clear")) as lab:
        yield start(lab, tls=False)


def login(node, key, mechanism=SCRAM[0]):
    """librdkafka's settings, for the name of one of the node's keys or for any ID:SECRET."""
    user, password = node.keys.get(key, key).split(":")
    tls = {"security_protocol": "SASL_SSL", "ssl_ca_location": node.ca}
    settings = {"sasl_mechanism": mechanism, "sasl_username": user, "sasl_password": password}
    return settings | (tls if node.ca else {"security_protocol": "SASL_PLAINTEXT"})


def login_error(node, settings):
    errors = []
    producer = Producer(client_settings(node, **settings) | {"error_cb": errors.append})
    wait_for(lambda: producer.poll(0.05) and errors, "an error")
    return errors[0].str()


def handshake(connection, mechanism, version=1):
    connection.ask(SASL_HANDSHAKE, version, string(mechanism))
    return connection.answer().numbers("h")[0]


def authenticate(connection, token):
    connection.ask(SASL_AUTHENTICATE, 0, blob(token.encode()))
    reader = connection.answer()
    (error,) = reader.numbers("h")
    reader.take(max(*reader.numbers("h"), 0))
    return error, reader.sized("i").decode()


def prove(connection, key, head="c=biws,r={}"):
    """Begins SCRAM-SHA-256, and returns the final message."""
    user, secret = key.split(":")
    assert handshake(connection, SCRAM[0]) == 0
    first = f"n={user},r=nonce"
    _, challenge = authenticate(connection, "n,," + first)
    fields = dict(field.split("=", 1) for field in challenge.split(","))
    salt = base64.b64decode(fields["s"])
    salted = hashlib.pbkdf2_hmac("sha256", secret.encode(), salt, int(fields["i"]))
    client_key = hmac.digest(salted, b"Client Key", "sha256")
    final = head.format(fields["r"])
    signed = f"{first},{challenge},{final}".encode()
    signature = hmac.digest(hashlib.sha256(client_key).digest(), signed, "sha256")
    proof = bytes(a ^ b for a, b in zip(client_key, signature, strict=True))
    return f"{final},p={base64.b64encode(proof).decode()}"


def logged_in(connection, key):
    assert authenticate(connection, prove(connection, key))[0] == 0
    return connection


@pytest.mark.parametrize(
    ("kind", "mechanism"),
    [
        *[("tls_node", name) for name in [*SCRAM, "PLAIN"]],
        *[("clear_node", name) for name in SCRAM],
    ],
)
def test_a_key_logs_in_and_a_wrong_one_does_not(request, kind, mechanism, topic):
    node = request.getfixturevalue(kind)
    assert produce(node, topic, [b"a"], **login(node, "writer", mechanism)) == [1]
    assert consume(node, topic, 1, **login(node, "reader", mechanism))[0].value() == b"a"
    secret = node.keys["writer"].split(":")[1]
    for wrong in f"reader:{secret}", f"{secret}:{secret}":
        assert "the password its secret" in login_error(node, login(node, wrong, mechanism))
    assert "reason=wrong_secret key_id=reader address=127.0.0.1 protocol=kafka" in node.log
    assert "reason=unknown_key address=127.0.0.1 protocol=kafka" in node.log
    assert secret not in node.log


def test_the_other_clients_log_in(tls_node, topic):
    node = tls_node
    user, password = node.keys["writer"].split(":")
    usual = {
        "bootstrap_servers": node.kafka,
        "security_protocol": "SASL_SSL",
        "ssl_context": node.security.authority.context(),
        "sasl_plain_username": user,
        "sasl_plain_password": password,
    }

    async def send(mechanism):
        async with aiokafka.AIOKafkaProducer(**usual, sasl_mechanism=mechanism) as producer:
            await producer.send_and_wait(topic, b"aiokafka")

    for mechanism in SCRAM[1], "PLAIN":
        with closing(kafka.KafkaProducer(**usual, sasl_mechanism=mechanism)) as producer:
            producer.send(topic, b"kafka-python").get(TIMEOUT_S)
        asyncio.run(send(mechanism))
    settings = client_settings(node, **login(node, "writer"))
    options = [f"-X{name}={value}" for name, value in settings.items()]
    subprocess.run(
        ["kcat", "-P", "-t", topic, *options], input=b"kcat", check=True, timeout=TIMEOUT_S
    )
    assert node.run("dequeue", topic, "--all").lines == ["kafka-python", "aiokafka"] * 2 + ["kcat"]


def test_plain_is_not_offered_without_tls(clear_node):
    error = login_error(clear_node, login(clear_node, "writer", "PLAIN"))
    assert "supported mechanisms: SCRAM-SHA-512,SCRAM-SHA-256" in error


def test_plain_cannot_act_as_another_key(tls_node):
    token = tls_node.keys["reader"].replace(":", "\0")
    for bad in f"root\0{token}", token, "", "\0\0", "\0" + "x" * 500:
        with closing(Member("g", "t", ca=tls_node.ca).connect(tls_node.kafka)) as member:
            member.ask(SASL_HANDSHAKE, 1, "PLAIN").check()
            with pytest.raises(Refused, match=str(KafkaError.SASL_AUTHENTICATION_FAILED)):
                member.ask(SASL_AUTHENTICATE, 0, bad.encode()).check()


def test_a_key_has_only_its_rights(tls_node, topic):
    node = tls_node
    produce(node, topic, [b"a"], **login(node, "writer"))
    ((error, _),) = deliver(node, topic, [b"b"], **login(node, "reader"))
    assert error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED
    admin = AdminClient(client_settings(node, **login(node, "reader")))
    (broker,) = admin.list_topics(timeout=TIMEOUT_S).brokers
    entry = ConfigEntry("retention.ms", "1", incremental_operation=AlterConfigOpType.SET)
    configs = ConfigResource("topic", topic, incremental_configs=[entry])
    assert "retention.ms" in admin.describe_configs([configs])[configs].result()
    for futures in (
        admin.create_topics([NewTopic("topic-new")]),
        admin.delete_topics([topic]),
        admin.incremental_alter_configs([configs]),
        admin.describe_configs([ConfigResource("topic", "other")]),
        admin.describe_configs([ConfigResource("broker", str(broker))]),
    ):
        (future,) = futures.values()
        with pytest.raises(KafkaException, match="AUTHORIZATION_FAILED"):
            future.result()
    with share_consumer(node, topic, **login(node, "reader")) as consumer:
        assert acknowledge(consumer, acquire(consumer, 1)) == []


def test_only_the_versions_are_told_before_a_login(clear_node):
    for steps in range(3):
        with Connection(clear_node) as connection:
            connection.ask(API_VERSIONS, 0, b"")
            assert connection.answer().numbers("h") == (0,)
            if steps == 1:
                assert handshake(connection, SCRAM[0]) == 0
            if steps == 2:
                prove(connection, clear_node.keys["root"])
            connection.ask(METADATA, 0, array([]))
            assert connection.is_closed()


def test_a_login_that_goes_astray_closes_the_connection(clear_node):
    key = clear_node.keys["root"]
    failed = KafkaError.SASL_AUTHENTICATION_FAILED

    def refused(attempt, expected=failed):
        with Connection(clear_node) as connection:
            assert attempt(connection) == expected
            assert connection.is_closed()

    refused(lambda it: authenticate(it, "n,,n=root,r=x")[0], KafkaError.ILLEGAL_SASL_STATE)
    refused(lambda it: handshake(it, SCRAM[0], version=0), KafkaError.UNSUPPORTED_VERSION)
    refused(lambda it: handshake(logged_in(it, key), SCRAM[0]), KafkaError.ILLEGAL_SASL_STATE)
    for first in "", ",", "n,,n=root", "p=tls-unique,,n=root,r=x", "n,a=root,n=reader,r=x":
        refused(lambda it, first=first: handshake(it, SCRAM[0]) or authenticate(it, first)[0])
    for head in "c=biws,r=nonce", "c=eSws,r={}", "c=biws,r={},x=" + "x" * 2000, "r={}":
        refused(lambda it, head=head: authenticate(it, prove(it, key, head))[0])
    refused(lambda it: authenticate(it, prove(it, key)[:-4])[0])
    with Connection(clear_node) as earlier:
        recorded = prove(earlier, key)
        refused(lambda it: prove(it, key) and authenticate(it, recorded)[0])
        assert authenticate(earlier, recorded)[0] == 0


def test_a_reload_applies_to_open_connections(lab):
    node = start(lab, tls=False)
    auth_file = node.settings["auth_file"]

    def edit(old, new):
        auth_file.write_text(auth_file.read_text().replace(old, new))
        node.reload()

    denied = KafkaError.TOPIC_AUTHORIZATION_FAILED
    produce(node, "topic-a", [b"a", b"b"], **login(node, "writer"))
    with Connection(node) as writer, ShareMember(node) as reader:
        logged_in(writer, node.keys["writer"])
        logged_in(reader, node.keys["reader"]).join("topic-a")
        assert reader.share_fetch(count=1).values == [b"a"]
        edit("consume=topic-*", "monitor=topic-*")
        assert reader.share_fetch().fetch_error == denied
        assert reader.acknowledge((1, 1, 1)).acknowledge_error == denied
        assert reader.heartbeat(1)[0] == denied
        assert writer.produce("topic-a", batch([b"c"])) == (0, 3)
        edit(node.keys["writer"], "writer:" + "s" * 20)
        writer.send_records("topic-a", batch([b"d"]))
        assert writer.is_closed()
    assert "the password its secret" in login_error(node, login(node, "writer"))
    assert produce(node, "topic-a", [b"e"], **login(node, "writer:" + "s" * 20)) == [4]
