"""An etcd that answers from the past, refuses, wants a login, is set up wrongly, or is large."""

import json
import subprocess

import pytest
from harness import Cluster, Etcd, Node, Security, wait_for, wire
from harness.etcd import PREFIX, encoded, key_range
from harness.etcd_proxy import EtcdProxy


@pytest.fixture
def etcd(lab):
    return Etcd(lab).start()


@pytest.fixture
def proxy(etcd):
    with EtcdProxy(etcd) as proxy:
        yield proxy


def lone_node(lab, etcd, endpoints=None, **settings):
    cluster = Cluster(lab, etcd=etcd, replicas=1, **settings)
    node = cluster.add(etcd=endpoints or etcd.urls)
    cluster.wait_healthy(timeout=30)
    return node


def answer_from_the_past(proxy, revision):
    """Acts as a member that stands at `revision`, for all that does not go through Raft.

    Returns the list of the requests so answered.
    """
    stale = []

    def interfere(path, request):
        operations = request.get("success", []) + request.get("failure", [])
        ranges = [each.get("request_range") for each in operations] or [request]
        if not all(ranges) or any("revision" in each for each in ranges):
            return proxy.forward(path, request)
        for each in ranges:
            each["revision"] = revision
        status, answer = proxy.forward(path, request)
        answer["header"]["revision"] = str(revision)
        stale.append(request)
        return status, answer

    proxy.interfere = interfere
    return stale


def test_stale_reads_are_neither_believed_nor_taken_for_a_loss(lab, etcd, proxy):
    node = lone_node(lab, etcd, proxy.url)
    node.run("enqueue", "jobs", "1")
    stale = answer_from_the_past(proxy, 1)
    wait_for(lambda: stale, "a stale read")
    node.run("queue", "create", "more", "--timeout", "10s")
    node.restart().wait_until("/readyz")
    assert len(node.run("queue", "list", "--json").objects) == 2
    assert "rebuild-etcd" not in node.log


def test_an_etcd_without_space_is_named_once_and_its_recovery_needs_no_restart(lab, etcd, proxy):
    node = lone_node(lab, etcd, proxy.url)
    node.run("enqueue", "jobs", "1")
    member = etcd.ask("maintenance/status")["header"]["member_id"]
    etcd.ask("maintenance/alarm", action="ACTIVATE", memberID=member, alarm="NOSPACE")
    wait_for(lambda: "NOSPACE" in node.log, "the warning", timeout=20)
    assert "NOSPACE" in node.run("status", status=None).stdout

    writes = []

    def note_writes(path, request):
        writes.extend([request] if encoded(PREFIX + "queues/more") in json.dumps(request) else [])
        return proxy.forward(path, request)

    proxy.interfere = note_writes
    refusal = node.run("queue", "create", "more", "--timeout", "2s", status=None)
    assert "HTTP 429: etcdserver: mvcc: database space exceeded" in refusal.stderr
    assert not writes
    assert node.run("enqueue", "jobs", "2").lines == ["2"]
    assert node.log.count("database space exceeded") == 1

    etcd.ask("maintenance/alarm", action="DEACTIVATE", memberID=member, alarm="NOSPACE")
    node.run("queue", "create", "more")
    wait_for(lambda: "NOSPACE" not in node.run("status", status=None).stdout, "no warning")


@pytest.mark.parametrize(
    ("status", "text"),
    [(400, "etcdserver: rpc not supported for learner"), (429, "etcdserver: too many requests")],
    ids=["learner", "overloaded"],
)
def test_a_member_that_cannot_serve_is_passed_over(lab, etcd, proxy, status, text):
    proxy.interfere = lambda *_: (status, {"message": text})
    node = lone_node(lab, etcd, f"{proxy.url},{etcd.urls}")
    assert text not in node.log


def add_user(etcd, name, token=None):
    etcd.ask("auth/user/add", token, name=name, password="secret")


@pytest.mark.parametrize("tokens", ["simple", "jwt"])
def test_a_user_works_before_through_and_after_changes_to_etcds_authentication(lab, tokens):
    etcd = Etcd(lab)
    key = lab.folder / "jwt.key"
    key.write_text("a key for this test alone")
    signing = f",sign-method=HS256,priv-key={key},ttl=1h" if tokens == "jwt" else ""
    etcd.members[0].command += ["--auth-token", tokens + signing, "--bcrypt-cost", "4"]
    etcd.start()
    login = {"etcd_user": "shardq", "env": {"SHARDQ_ETCD_PASSWORD": "secret"}}
    node = lone_node(lab, etcd, **login)

    add_user(etcd, "root")
    add_user(etcd, "shardq")
    etcd.ask("auth/user/grant", user="root", role="root")
    etcd.ask("auth/role/add", name="shardq")
    etcd.ask("auth/role/grant", name="shardq", perm={"permType": "READWRITE"} | key_range(PREFIX))
    etcd.ask("auth/user/grant", user="shardq", role="shardq")
    etcd.ask("auth/enable")

    def root():
        return etcd.ask("auth/authenticate", name="root", password="secret")["token"]

    def works(queue):
        node.run("queue", "create", queue)
        assert queue in node.run("queue", "list").stdout

    works("switched-on")
    add_user(etcd, "another", root())  # which makes every earlier token's revision old
    works("revised")
    stranger = Node(lab, "stranger", etcd=etcd.urls).start()
    wait_for(lambda: "give --etcd-user" in stranger.log, "the advice")
    etcd.ask("auth/disable", root())
    works("switched-off")
    assert "HTTP" not in node.log.replace("HTTP on", "")


def test_a_gateway_that_is_off_is_named(lab):
    etcd = Etcd(lab)
    etcd.members[0].command.append("--enable-grpc-gateway=false")
    node = Node(lab, "n1", etcd=etcd.start().urls).start()
    wait_for(lambda: "HTTP 404: 404 page not found" in node.log, "etcd's words", timeout=20)
    assert "enable-grpc-gateway: true" in node.log


def test_an_etcd_certificate_without_client_auth_is_named(lab):
    security = Security(lab)
    etcd = Etcd(lab, security=security)
    (member,) = etcd.members
    cert, key, trusted = (lab.folder / name for name in ("etcd.pem", "etcd.key", "trusted.pem"))
    make = "openssl req -x509 -noenc -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /O=etcd"
    make += " -addext extendedKeyUsage=serverAuth -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*make.split(), "-out", cert, "-keyout", key], check=True, capture_output=True)
    trusted.write_text(cert.read_text() + security.authority.cert.read_text())
    member.command += ["--cert-file", cert, "--key-file", key, "--trusted-ca-file", trusted]
    member.launch()
    node = Node(lab, "n1", etcd=etcd.urls, **etcd.client_settings | {"etcd_ca": cert}).start()

    def reason():
        return node.get("/readyz")[1]

    wait_for(lambda: "HTTP 503" in reason() and "clientAuth" in reason(), reason, timeout=30)


def tombstone(size):
    """A deleted queue's record, padded with a field that no version knows."""
    return wire.encode({2: 1, 1000: bytes(size)})


def test_a_node_starts_with_more_records_than_one_reply_can_hold(lab, etcd):
    # The JSON parser copies byte by byte, which ASan is slow to check.
    node = lone_node(lab, etcd, env={"ASAN_OPTIONS": "replace_intrin=0"})
    node.stop()
    value = encoded(tombstone(32 << 10))
    for first in range(0, 1850, 25):
        keys = [encoded(f"{PREFIX}queues/q{i}") for i in range(first, first + 25)]
        etcd.ask("kv/txn", success=[{"request_put": {"key": key, "value": value}} for key in keys])
    node.start()
    wait_for(lambda: node.get("/readyz")[0] == 200, lambda: node.log[-500:], timeout=300)
    assert (node.data / "metadata-copy" / "data.mdb").stat().st_size > 1850 * (32 << 10)


def test_a_rebuild_sends_a_large_record_alone(lab, etcd):
    node = lone_node(lab, etcd)
    node.stop()
    sizes = {"queues/a": 200_000, "queues/b": 1_400_000}
    for key, size in sizes.items():
        etcd.put(PREFIX + key, tombstone(size))
    node.start().wait_until("/readyz").stop()
    node.run("rebuild-etcd", "--etcd", etcd.urls, "--cluster", "again", node.data)
    _, records = etcd.records()
    assert all(records[f"/shardq/again/{key}"] == records[PREFIX + key] for key in sizes)
