"""TLS for clients, HTTP, other nodes and etcd: whom each trusts, and new certificates."""

import http.client
import random
import shutil

import pytest
from harness import Authority, Cluster, Node, Security, wait_for
from harness.caller import Caller
from harness.wire import PING


@pytest.fixture
def security(lab):
    return Security(lab)


def complaint(node, *more, **env):
    """The long timeout shows that the command does not retry."""
    return node.run("status", "--timeout", "1h", *more, env=env, status=1).stderr


def test_messages_of_every_size_cross_a_cluster_intact(lab, security):
    cluster = Cluster(lab, security=security).form(3)
    draw = random.Random(1)
    sizes = [1, 8191, 8192, 8193, 500_000] * 12 + [draw.randrange(1, 99) for _ in range(5000)]
    lines = [draw.randbytes(size).hex() for size in sizes]
    cluster.run("enqueue", "q", stdin="\n".join(lines))
    cluster.owner("q").kill()
    assert cluster.run("dequeue", "q", "--all").lines == lines


def test_a_client_accepts_only_its_authority_and_the_name_that_it_called(lab, security):
    node = lab.standalone(security=security)
    by_name = node.address.replace("127.0.0.1", "localhost")
    assert "hostname mismatch" in complaint(node, "--server", by_name)
    assert "not accepted" in complaint(node, "--tls-ca", Authority(lab).cert)
    assert "not accepted" in complaint(node, "--tls", SHARDQ_TLS_CA="")
    system = {"SHARDQ_TLS_CA": "", "SSL_CERT_FILE": str(security.authority.cert)}
    node.run("status", "--tls", env=system)

    node.settings["tls_cert"], node.settings["tls_key"] = security.authority.issue("localhost")
    node.kill()
    node.launch().run("status", "--server", by_name)
    assert "IP address mismatch" in complaint(node)


def test_tls_at_one_end_alone_is_named_as_the_cause(lab, security, node):
    assert "does not speak TLS" in complaint(node, "--tls-ca", security.authority.cert)
    secured = lab.standalone(security=security)
    assert "takes only TLS" in complaint(secured, SHARDQ_TLS_CA="")
    plain = http.client.HTTPConnection(secured.http)
    with pytest.raises((OSError, http.client.HTTPException)):
        plain.request("GET", "/healthz")
        plain.getresponse()
    assert secured.get("/healthz") == (200, "ok\n")


def test_nodes_verify_each_other_and_etcd(lab, security):
    cluster = Cluster(lab, security=security, replicas=1).form(1)
    by_name = cluster.etcd.urls.replace("127.0.0.1", "localhost")
    for settings in ({"etcd_ca": Authority(lab).cert}, {"etcd": by_name}):
        doubter = cluster.add(**settings)
        wait_for(lambda node=doubter: "certificate" in node.get("/readyz")[1], "etcd's refusal")
        doubter.kill()
    plain = cluster.add(etcd=cluster.etcd.urls.replace("https", "http"))
    plain.finish(1)
    assert "https://" in plain.log

    cert, key = security.authority.issue("elsewhere")
    misnamed = cluster.add(tls_cert=cert, tls_key=key)
    wait_for(lambda: "IP address mismatch" in cluster["n1"].log, "n1 to refuse the certificate")
    for new, path in zip(security.authority.issue("127.0.0.1"), (cert, key), strict=True):
        shutil.copy(new, path)
    misnamed.reload()
    cluster.wait_healthy()


def test_sighup_changes_the_certificate_and_a_bad_one_changes_nothing(lab, security):
    node = lab.standalone(security=security)
    successor = Authority(lab)
    cert, key = successor.issue("127.0.0.1")
    with Caller(node).log_in(security.root) as connected:
        shutil.copy(cert, node.settings["tls_cert"])
        said = node.reload()
        assert "private key" in said and "The old certificates stay in force" in said
        node.run("status")

        shutil.copy(key, node.settings["tls_key"])
        assert "reloaded the certificates" in node.reload()
        assert connected.ask({PING: {}}) == {}
    assert "not accepted" in complaint(node)
    security.authority = successor
    node.run("status")
    assert node.get("/healthz")[0] == 200


def test_a_node_names_what_is_wrong_with_its_certificate(lab, security):
    cert, key = security.authority.issue("127.0.0.1")
    for settings, cause in [
        ({"tls_key": None}, "needs both"),
        ({"tls_cert": lab.folder / "missing"}, "No such file"),
        ({"tls_cert": key}, "not a usable certificate"),
        ({"tls_key": cert}, "private key"),
        ({"tls_ca": key}, "authorities"),
    ]:
        node = Node(lab, lab.name("refused"), **({"tls_cert": cert, "tls_key": key} | settings))
        node.launch().finish(1)
        assert cause in node.log
