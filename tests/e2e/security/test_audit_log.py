"""Who did what, and who was denied: one event for each, by every protocol."""

import http.client
import json
import re
from contextlib import closing

import pytest
from confluent_kafka.admin import AdminClient, NewTopic
from harness import Cluster, Lab, Security, wait_for
from harness.api import Api
from harness.caller import DENIED, Caller
from harness.kafka import client_settings
from harness.sdk import Boto, failure
from harness.wire import COUNT, NUMBER, PING, STATUS

FORWARD, FANOUT, PURGE = 3, 10, 49
ELSEWHERE = "127.0.0.9"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("audit")) as lab:
        security = Security(lab)
        keys = {name: security.key(name, consume="*", produce="*") for name in ("app", "noisy")}
        keys["narrow"] = security.key("narrow", monitor="nothing")
        keys["ledger"] = security.key("ledger", consume="pay/ledger")
        cluster = Cluster(lab, security=security, kafka=True, log_format="json").form(3)
        cluster.keys = keys
        yield cluster


def logged(cluster, **wanted):
    lines = [json.loads(line) for node in cluster.nodes for line in node.log.split("\n")[:-1]]
    audited = [line for line in lines if line["message"] == "audit"]
    return [event for event in audited if wanted.items() <= event.items()]


def the_event(cluster, **wanted):
    """There must be just one. It comes without the fields that were asked for."""
    wait_for(lambda: logged(cluster, **wanted), f"an event with {wanted}")
    [event] = logged(cluster, **wanted)
    return {name: event[name] for name in event.keys() - {"time", "level", "message", *wanted}}


def by(key_id, protocol="native", address="127.0.0.1"):
    return {"key_id": key_id, "protocol": protocol, "address": address}


def get(node, path, key, source="127.0.0.1"):
    context = node.security.authority.context()
    with closing(
        http.client.HTTPSConnection(node.http, context=context, source_address=(source, 0))
    ) as connection:
        connection.request("GET", path, headers=Api(node, key).headers)
        response = connection.getresponse()
        return response.status, response.read().decode()


def denials(cluster, protocol):
    pages = (get(node, "/metrics", cluster.security.root)[1] for node in cluster.nodes)
    series = rf'shardq_denials_total{{protocol="{protocol}"}} (\d+)'
    return sum(int(re.search(series, page)[1]) for page in pages)


def test_a_command_to_eight_partitions_on_three_nodes_is_one_event(cluster):
    cluster.run("queue", "create", "wide", "--partitions", 8, "--dead-letter", "wide-dead")
    messages = "".join(f'{{"body": "private", "key": "k{i}"}}\n' for i in range(40))
    cluster.run("enqueue", "wide", "--jsonl", stdin=messages)
    assert len({each["owner"] for each in cluster.json("queue", "show", "wide")["partitions"]}) > 1

    app = cluster.security.env(cluster.keys["app"])
    cluster.run("queue", "purge", "wide", "--yes", env=app, status=1)
    cluster.run("queue", "skip", "wide", "--key", "k7", "--yes")
    cluster.run("queue", "purge", "wide", "--yes")
    cluster.run("queue", "resume", "wide")

    done = by("root") | {"result": "ok", "queue": "wide"}
    assert the_event(cluster, act="purge", **done) == {"count": 39, "partitions": 8}
    assert the_event(cluster, **done, count=1)["details"] == {"key": "k7"}
    assert the_event(cluster, act="purge", **by("app"), queue="wide") == {
        "result": "denied",
        "reason": "no_right",
    }
    settings = {"partitions": "8", "dead_letter": "wide-dead"}
    assert the_event(cluster, act="create_queue", **done) == {"details": settings}
    assert the_event(cluster, queue="wide-dead")["details"] == {"implicit": "true"}
    resumed = the_event(cluster, act="update_queue", queue="wide", result="unchanged")
    assert resumed["details"] == {"paused": "false"}
    assert len(logged(cluster, queue="wide")) == 5
    assert not any("private" in node.log for node in cluster.nodes)


def test_an_export_and_an_import_are_not_an_event_for_each_part(cluster, tmp_path):
    cluster.run("queue", "create", "saved", "--partitions", 3)
    cluster.run("enqueue", "saved", "a", "b")
    cluster.run("export", "saved", "--output", tmp_path / "backup")
    cluster.run("queue", "delete", "saved", "--yes")
    cluster.run("import", tmp_path / "backup")
    assert the_event(cluster, act="export_partition", queue="saved")["count"] == 2
    acts = sorted(event["act"] for event in logged(cluster, queue="saved"))
    assert acts == ["create_queue", "delete_queue", "export_partition", *["import_queue"] * 2]


def test_a_redirected_forwarded_and_repeated_act_is_one_event_with_its_clients_address(cluster):
    cluster.run("enqueue", "retried", "a", "b")
    owner = cluster.owner("retried")
    with Caller(owner).log_in(cluster.security.root) as root:
        purge = root.open_session("retried") | {NUMBER: 1, PURGE: {}, FANOUT: 64}
    with Caller(cluster.others(owner)[0], ELSEWHERE).log_in(cluster.security.root) as root:
        assert COUNT not in root.ask(purge)
        assert [root.ask(purge | {FORWARD: 1})[COUNT] for _ in range(2)] == [2, 2]
    cluster.run("queue", "delete", "retried", "--yes")
    the_event(cluster, act="delete_queue", queue="retried")
    assert the_event(cluster, act="purge", queue="retried") == by("root", address=ELSEWHERE) | {
        "result": "ok",
        "count": 2,
        "partitions": 1,
    }


def test_an_act_is_logged_with_its_count_although_its_client_has_hung_up(cluster):
    cluster.run("enqueue", "left", "a", "b", "c")
    owner = cluster.owner("left")
    brokers, before = cluster.others(owner), len(owner.log)
    with Caller(owner).log_in(cluster.security.root) as root:
        purge = root.open_session("left") | {NUMBER: 1, PURGE: {}}
        # The purge cannot commit before the client has gone. It has run by the second pong.
        for node in brokers:
            node.freeze()
        root.send(purge)
        root.ask({PING: {}})
        root.ask({PING: {}})
    owner.get("/healthz")
    for node in brokers:
        node.thaw()
    event = the_event(cluster, act="purge", queue="left")
    # A starved node may lose its partition meanwhile, and then cannot know the outcome.
    assert (event["result"], event.get("count")) == ("ok", 3) or "is down" in owner.log[before:]
    cluster.wait_healthy()


def test_sqs_and_kafka_are_logged_with_their_protocol(cluster):
    node, ca = cluster.nodes[0], str(cluster.security.authority.cert)
    Boto(node.http, cluster.security.root, ca).create("by-sqs").purge_queue()
    assert the_event(cluster, act="purge", queue="by-sqs").items() > by("root", "sqs").items()
    failure(Boto(node.http, cluster.keys["app"], ca).create, "not-by-sqs")
    assert the_event(cluster, queue="not-by-sqs", **by("app", "sqs"))["reason"] == "no_right"
    failure(Boto(node.http, "app:" + "wrong" * 4, ca).list_queues)
    assert the_event(cluster, act="login", **by("app", "sqs"))["reason"] == "wrong_secret"

    for key, result in (cluster.security.root, "ok"), (cluster.keys["app"], "denied"):
        user, password = key.split(":")
        login = {"sasl_mechanism": "PLAIN", "sasl_username": user, "sasl_password": password}
        settings = client_settings(node, security_protocol="SASL_SSL", ssl_ca_location=ca, **login)
        admin = AdminClient(settings)
        admin.create_topics([NewTopic(f"by-{user}", 1)])[f"by-{user}"].exception()
        assert the_event(cluster, queue=f"by-{user}", **by(user, "kafka"))["result"] == result


def test_the_send_that_makes_a_queue_fair_is_an_act(cluster):
    node, ca = cluster.nodes[0], str(cluster.security.authority.cert)
    queue = Boto(node.http, cluster.security.root, ca).create("shared")
    for tenant in "ab":
        queue.send_message(MessageBody="x", MessageGroupId=tenant)
    assert the_event(cluster, act="update_queue", queue="shared", **by("root", "sqs")) == {
        "result": "ok",
        "details": {"implicit": "true", "fair": "true"},
    }


def test_each_act_and_denial_of_the_http_api_is_one_event(cluster):
    root, app = (Api(cluster.nodes[1], key) for key in (cluster.security.root, cluster.keys["app"]))
    root.put("queues/v1", partitions=8)
    root.put("queues/v1/groups/g")
    app.post("queues/v1/messages", messages=[{"body": "private", "key": f"k{i}"} for i in range(9)])
    root.post("queues/v1/pause", group="g")
    root.post("queues/v1/skip", text="private", group="g")
    root.post("queues/v1/groups/g/seek", end=True)
    assert app.call("POST", "queues/v1/purge").code == "denied"
    root.post("queues/v1/purge")
    root.call("DELETE", "queues/v1")

    done = by("root", "http") | {"queue": "v1", "result": "ok"}
    for act in "create_group", "pause_group", "seek":
        assert the_event(cluster, act=act, **done)["group"] == "g"
    for act in "skip_selected", "purge":
        assert the_event(cluster, act=act, **done)["count"] == 9
    for act in "create_queue", "delete_queue":
        the_event(cluster, act=act, **done)
    assert the_event(cluster, queue="v1", **by("app", "http"))["reason"] == "no_right"
    assert len(logged(cluster, queue="v1")) == 8
    assert not any("private" in node.log for node in cluster.nodes)


def test_a_denied_receive_names_its_client_and_its_group(cluster):
    key = cluster.keys["ledger"]
    Api(cluster.nodes[0], cluster.security.root).put("queues/pay", partitions=8)
    assert Api(cluster.nodes[0], key).call("POST", "queues/pay/receive", {}).code == "denied"
    event = the_event(cluster, key_id="ledger")
    assert event.items() >= {"protocol": "http", "address": "127.0.0.1", "group": "default"}.items()


def test_a_challenge_is_routine_until_there_are_many(cluster):
    node, browser, before = cluster.nodes[0], "127.0.0.10", denials(cluster, "http")
    for path in "/ui/", "/v1/whoami":
        assert get(node, path, None, browser)[0] == 401
    wait_for(lambda: len(logged(cluster, address=browser)) == 2, "both challenges")
    assert len(logged(cluster, address=browser, level="info", result="challenged")) == 2
    assert denials(cluster, "http") == before

    assert Api(node).call("POST", "queues/q/purge").code == "unauthenticated"
    the_event(cluster, protocol="http", reason="no_key", result="denied", level="warning")

    def probes_are_counted():
        assert {get(node, "/ui/", None, browser)[0] for _ in range(10)} == {401}
        return denials(cluster, "http") > before + 1

    wait_for(probes_are_counted, "challenges beyond the allowance")


def test_failed_logins_are_logged_without_what_may_be_a_secret(cluster):
    node, secret = cluster.nodes[0], cluster.keys["app"].partition(":")[2]
    for key in f"narrow:{secret}", f"{secret}:{secret}":
        with Caller(node, ELSEWHERE) as caller:
            assert caller.ask(caller.claim(key))[STATUS] == DENIED
        assert get(node, "/metrics", key, ELSEWHERE)[0] == 401
    assert get(node, "/metrics", cluster.keys["narrow"], ELSEWHERE)[0] == 403
    for protocol in "native", "http":
        the_event(cluster, act="login", reason="wrong_secret", **by("narrow", protocol, ELSEWHERE))
        unknown = the_event(cluster, reason="unknown_key", protocol=protocol, address=ELSEWHERE)
        assert unknown == {"act": "login", "result": "denied"}
    the_event(cluster, reason="no_right", **by("narrow", "http", ELSEWHERE))
    assert secret not in node.log


def test_a_noisy_client_is_counted_and_hides_no_other(cluster):
    node, before = cluster.nodes[0], denials(cluster, "native")
    delete = {21: {1: b"any"}}
    with Caller(node).log_in(cluster.keys["noisy"]) as noisy:
        noisy.send(*[delete] * 300)
        assert {noisy.receive()[STATUS] for _ in range(300)} == {DENIED}
    with Caller(node).log_in(cluster.keys["app"]) as quiet:
        assert quiet.ask(delete)[STATUS] == DENIED
    the_event(cluster, key_id="app", queue="any")
    assert denials(cluster, "native") == before + 301

    def accounted_for():
        return sum(event.get("left_out", 1) for event in logged(cluster, key_id="noisy"))

    wait_for(lambda: accounted_for() == 300, "the count of those left out")
    assert len(logged(cluster, key_id="noisy")) <= 22


def test_a_reload_is_an_act(cluster):
    cluster.nodes[0].reload()
    assert the_event(cluster, act="reload_keys", result="ok", protocol="signal") == {"count": 6}
    the_event(cluster, act="reload_certificates", result="ok")


def test_a_plain_log_has_the_acts_of_a_node_without_keys_and_no_text_can_forge_a_field(node):
    forged = 'k\n2030-01-01T00:00:00.000Z info audit act=purge queue=other "\\'
    for _ in range(2):
        node.run("enqueue", "q", "body", "--key", forged)
        node.run("group", "create", "q", "g")
    node.run("queue", "skip", "q", "--key", forged, "--group", "g", "--yes")
    node.stop()
    who = "result=ok address=127.0.0.1 protocol=native queue=q"
    assert re.findall(r"(?m)^\S+ info audit (.*)", node.log) == [
        f"act=create_queue {who} details.implicit=true",
        f"act=create_group {who} group=g",
        f"act=skip {who} group=g count=1 partitions=1 details.key=k\\x0a2030-01-01T00:00:00.000Z"
        r"\x20info\x20audit\x20act\x3dpurge\x20queue\x3dother\x20\x22\x5c",
    ]
