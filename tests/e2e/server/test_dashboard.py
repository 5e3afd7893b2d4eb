"""The dashboard: in a browser, and what its routes give to whom."""

import base64
import json
import subprocess

import pytest
from harness import Cluster, Node, Security, wait_for
from harness.browser import Browser

from chaos import network

BODY = '<img src=x onerror="document.title=1"><script>alert(1)</script>&amp; "\\ é'
KEY = '"><svg onload=alert(1)>'


def fetch(node, path, key=None, **headers):
    if key:
        headers["Authorization"] = "Basic " + base64.b64encode(key.encode()).decode()
    connection = node.connect_http()
    try:
        connection.request("GET", path, headers=headers)
        response = connection.getresponse()
        return response.status, response.read().decode(), response.headers
    finally:
        connection.close()


def test_the_page_shows_a_cluster_as_text_and_says_when_its_node_is_gone(lab):
    cluster = Cluster(lab, shards=64).form(3)
    hostile = {"body": BODY, "key": KEY, "headers": {"<b>": "</li>"}}
    binary = {"body_base64": base64.b64encode(b"\xff\x1b\n" + b"y" * 5000).decode(), "key": KEY}
    cluster.run("enqueue", "jobs", "--jsonl", stdin=f"{json.dumps(hostile)}\n{json.dumps(binary)}")
    cluster.run("receive", "jobs", "--lease", "1h")
    cluster.run("queue", "create", "other", "--partitions", "3")
    owner = cluster.owner("jobs")
    viewed, spare = cluster.others(owner)

    with Browser(lab.folder) as browser:
        browser.resize(360, 700)
        browser.open(f"http://{viewed.http}/ui")
        browser.wait_text("#queues .number", "2")
        browser.wait_text("#ring svg", "64 × 3 replicas")
        assert set(browser.texts("#ring path title")) == {"n1", "n2", "n3"}
        assert browser.texts("#queues .name a") == ["jobs", "other"]
        browser.type("input[name=filter]", "JOB")
        assert browser.texts("#queues .name a") == ["jobs"]

        browser.click("#queues .name a")
        bodies = browser.wait_text("#messages pre")
        assert bodies == [BODY, "\\xff\\x1b\n" + "y" * 2045]
        assert browser.texts("#messages .given") == [KEY, "<b>", "</li>", KEY]
        assert browser.wait_text("#blocked td.name") == [KEY]
        assert not browser.texts("main img, main script, #messages svg, #blocked svg")
        assert browser.evaluate("document.documentElement.scrollWidth") <= 360

        browser.click(".brand")
        spare.kill()
        browser.wait_text("#nodes .badge", "down")
        browser.wait_text("#ring figcaption", "replica down: 64 shards")
        assert not browser.reported("Runtime.exceptionThrown")
        assert not [e for e in browser.reported("Log.entryAdded") if "Policy" in str(e)]

        viewed.kill()
        browser.wait_text("#silence", f"Node {viewed.name} does not answer")
        viewed.start()
        wait_for(lambda: not browser.texts("#silence"), "the page to recover")
        urls = {each["request"]["url"] for each in browser.reported("Network.requestWillBeSent")}
        assert all(url.startswith(f"http://{viewed.http}/ui") for url in urls), urls


def test_the_ring_marks_the_shards_that_a_join_moves(lab):
    cluster = Cluster(lab, shards=64, move_rate="1KiB").form(3)
    cluster.run("enqueue", "jobs", stdin=("x" * 1000 + "\n") * 8000)
    with Browser(lab.folder) as browser:
        browser.open(f"http://{cluster['n1'].http}/ui/")
        browser.wait_text("#health", "healthy")
        cluster.add()
        browser.wait_text("#ring .epoch", "epoch 1 → 2")
        moved = sum("n4" in replicas for replicas in cluster.placement())
        browser.wait_text("#ring figcaption", f"moving: {moved} shards")
        browser.wait_text("#ring .migration", "left")
        browser.wait_text("#nodes .badge", "copying")
        browser.wait_text("#health", "migrating")
        assert not browser.reported("Runtime.exceptionThrown")


def test_a_key_sees_what_it_would_natively(lab):
    security = Security(lab)
    logins = [None, "watcher:wrong", security.key("watcher", monitor="*")]
    logins += [security.key("writer", produce="mine"), security.key("reader", consume="mine")]
    node = lab.standalone(security=security)
    for queue in ("mine", "theirs"):
        node.run("enqueue", queue, "private")
    expected = {
        "/readyz": [200, 200, 200, 200, 200],
        "/metrics": [401, 401, 200, 403, 403],
        "/ui/": [401, 401, 200, 200, 200],
        "/ui/api/queues": [401, 401, 200, 200, 200],
        "/ui/api/get_cluster": [401, 401, 200, 403, 403],
        "/ui/api/rings": [401, 401, 200, 403, 403],
        "/ui/api/describe?queue=mine": [401, 401, 200, 200, 200],
        "/ui/api/lookup?queue=theirs": [401, 401, 200, 403, 403],
        "/ui/api/peek?queue=mine": [401, 401, 403, 403, 200],
        "/ui/api/list_blocked?queue=mine": [401, 401, 403, 403, 200],
        "/ui/api/peek?queue=theirs": [401, 401, 403, 403, 403],
    }
    assert {path: [fetch(node, path, key)[0] for key in logins] for path in expected} == expected
    listing = fetch(node, "/ui/api/queues", logins[-1])[1]
    assert '"mine"' in listing and "theirs" not in listing

    with Browser(lab.folder) as browser:
        browser.call("Security.setIgnoreCertificateErrors", ignore=True)
        browser.open(f"https://{logins[-2]}@{node.http}/ui/")
        assert browser.wait_text("#queues .name a") == ["mine"]
        browser.wait_text("#nodes", "lacks the right monitor=*")
        browser.click("#queues .name a")
        browser.wait_text("#messages", "lacks the right consume=mine")


@pytest.mark.skipif(not network.available(), reason="network namespaces need root")
def test_no_login_is_taken_from_afar_without_tls(lab):
    security = Security(lab)
    host = network.Network(lab).add_host()
    plain = dict.fromkeys(["tls_cert", "tls_key", "tls_ca"])
    node = Node(lab, "plain", host=host, security=security, **plain).launch()
    wait_for(lambda: "the dashboard is at" in node.log, "the node to be ready")
    curl = [*host.enter, "curl", "--silent", "--include", "--noproxy", "*", "--user", security.root]
    for path in ("/metrics", "/ui/", "/ui/api/queues"):
        answer = subprocess.check_output([*curl, f"http://{node.http}{path}"], text=True)
        assert answer.startswith("HTTP/1.1 403") and "--tls-cert" in answer


def test_the_bare_address_leads_to_the_page(node):
    for path in "/", "/ui":
        status, _, headers = fetch(node, path)
        assert (status, headers["Location"]) == (301, "ui/")


def test_the_routes_refuse_what_the_page_never_asks(node):
    node.run("enqueue", "q", "a")
    expected = {
        "/ui/../server.c": 404,
        "/ui/api/": 404,
        "/ui/api/purge?queue=q": 404,
        "/ui/api/peek": 400,
        "/ui/api/peek?queue": 400,
        "/ui/api/peek?queue=%3Cb%3E": 400,
        "/ui/api/peek?queue=missing": 404,
        "/ui/api/peek?queue=q&group=missing": 404,
        "/ui/api/peek?queue=q&partition=4294967296": 400,
    }
    assert {path: fetch(node, path)[0] for path in expected} == expected
    assert fetch(node, "/ui/api/peek?queue=q", Host="rebound.example")[0] == 403
    assert fetch(node, "/ui/api/peek?queue=q", Host="localhost:7471")[0] == 200
    assert "default-src 'none'" in fetch(node, "/ui/")[2]["Content-Security-Policy"]
