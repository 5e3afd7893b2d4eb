"""The dashboard, in a browser: what it shows, what it does, and for whom."""

import base64
import contextlib
import json
import subprocess

import pytest
from harness import Cluster, Node, Security, wait_for
from harness.browser import Browser

from chaos import network

BODY = '<img src=x onerror="document.title=1"><script>alert(1)</script>&amp; "\\ é'
KEY = '"><svg onload=alert(1)>'


def fetch(node, path, key=None, body=None):
    headers = {}
    if key:
        headers["Authorization"] = "Basic " + base64.b64encode(key.encode()).decode()
    connection = node.connect_http()
    try:
        connection.request("POST" if body else "GET", path, body, headers)
        response = connection.getresponse()
        return response.status, response.read().decode(), response.headers
    finally:
        connection.close()


def post(node, path, **request):
    key = node.security and node.security.root
    status, text, _ = fetch(node, f"/v1/queues/{path}", key, json.dumps(request))
    assert status == 200, text
    return json.loads(text)


def receive(node, queue, count, **options):
    """The receipts of that many messages, which stay leased."""
    receipts = []
    while len(receipts) < count:
        answer = post(node, f"{queue}/receive", count=count - len(receipts), wait=30, **options)
        assert answer["messages"]
        receipts += [each["receipt"] for each in answer["messages"]]
    return receipts


def wait_depth(node, queue, depth, group="default"):
    def reached():
        return node.json("queue", "show", queue, "--group", group)["depth"] == depth

    wait_for(reached, f"{depth} messages in {queue} for {group}")


@contextlib.contextmanager
def dashboard(node, place="", key=None):
    """A browser at the node's page. An exception or a breach of its policy fails the test."""
    with Browser(node.lab.folder) as browser:
        browser.call("Security.setIgnoreCertificateErrors", ignore=True)
        site = f"https://{key}@{node.http}" if key else f"http://{node.http}"
        browser.open(f"{site}/ui/#{place}")
        yield browser
        assert not browser.reported("Runtime.exceptionThrown")
        assert not [e for e in browser.reported("Log.entryAdded") if "Policy" in str(e)]


def search(browser, **fields):
    for name, text in fields.items():
        browser.type(f"#search-{name}", text)
    browser.click("#search button", "Search")


def act(browser, where, label, says, report):
    """Presses a button, and agrees to a confirmation that says that."""
    browser.click(f"{where} button", label)
    browser.wait_text("#confirm", says)
    browser.click("#confirm [type=submit]")
    browser.wait_text("#report", report)
    browser.click("#report button", "Dismiss")


def wait_bodies(browser, bodies):
    def listed():
        return browser.texts("#messages pre")

    wait_for(lambda: listed() == bodies, lambda: f"{bodies}, and not {listed()}")


def test_on_call_frees_a_stuck_key_and_redrives_one_dead_letter_and_the_log_says_who(lab):
    security = Security(lab)
    oncall = security.key("oncall", admin="*")
    node = lab.standalone(security=security)
    settings = ["--partitions", "8", "--max-deliveries", "1", "--lease", "1h"]
    node.run("queue", "create", "orders", *settings)
    node.run("group", "create", "orders", "ledger")
    busy = [{"key": f"customer-{i}", "body": "fine"} for i in range(300)]
    post(node, "orders/messages", messages=busy)
    receive(node, "orders", 300, group="ledger")
    post(node, "orders/messages", messages=busy)
    late = [{"key": "acme", "body": body} for body in ("amount: -1", "amount: 2")]
    stuck, behind = post(node, "orders/messages", messages=late)["results"]
    assert stuck["partition"] != 0
    receipts = receive(node, "orders", 1, group="ledger")
    post(node, "orders/nack", receipts=receipts, reason="ValueError: a negative amount")

    node.run("queue", "create", "mail", *settings, "--unordered", "--dead-letter", "mail-dead")
    post(node, "mail/messages", messages=[{"body": f"invoice {i:04}"} for i in range(1000)])
    post(node, "mail/nack", receipts=receive(node, "mail", 1000), reason="SMTP 451")
    wait_depth(node, "mail-dead", 1000)

    with dashboard(node, key=oncall) as browser:
        browser.wait_text("#queues .name", "1 stuck key")
        browser.click("#queues .name a", "orders")
        worst, *others = browser.wait_text("#blocked li")
        assert worst.startswith("acmeout of deliveries") and "a negative amount" in worst
        assert others and all(each.startswith("customer-") for each in others)
        browser.click("#blocked li button", "Read")
        assert browser.wait_text("#message .body") == ["amount: -1"]
        assert browser.texts("#message .reason") == ["ValueError: a negative amount"]
        which = (
            f"ledger of orders gives up message #{stuck['seq']} in partition {stuck['partition']}"
        )
        act(browser, "#message", "Skip", which, "Skipped 1 message")
        wait_for(lambda: "acme" not in browser.texts("#blocked .name"), "the key to be freed")

        browser.click("h2 a", "Queues")
        browser.click("#queues .name a", "mail-dead")
        first = browser.wait_text("#messages pre", "invoice")
        browser.click("#messages .pager button", "Next")
        browser.wait_text("#messages .pager", "21–40")
        assert len({*first, *browser.texts("#messages pre")}) == 40
        search(browser, text="invoice 0777")
        wait_bodies(browser, ["invoice 0777"])
        browser.wait_text("#messages .reason", "SMTP 451")
        act(browser, "#messages li", "Redrive", "moves to the end of mail", "Sending 1 dead letter")
        browser.wait_text("#messages", "No message")

    (freed,) = post(node, "orders/receive", group="ledger", count=10, wait=30)["messages"]
    assert (freed["key"], freed["seq"]) == ("acme", behind["seq"])
    wait_depth(node, "orders", 602)
    wait_depth(node, "mail-dead", 999)
    assert node.run("dequeue", "mail", "--all").lines == ["invoice 0777"]
    who = "result=ok key_id=oncall address=127.0.0.1 protocol=http"
    events = [
        f"act=skip {who} queue=orders group=ledger count=1 ",
        f"act=redrive_selected {who} queue=mail-dead count=1 ",
    ]
    wait_for(lambda: all(each in node.log for each in events), lambda: f"{events} in {node.log}")
    assert node.log.count("key_id=oncall") == 2
    assert "no_right" not in node.log


def test_each_act_does_what_its_confirmation_says_and_no_more(node):
    settings = ["--unordered", "--max-deliveries", "1", "--dead-letter", "dead"]
    node.run("queue", "create", "q", *settings)
    node.run("group", "create", "q", "mail")
    keys = [{"key_base64": "/w=="}, {"key": "b"}, {"key": "c"}]
    post(node, "q/messages", messages=[key | {"body": f"m{i}"} for i, key in enumerate(keys)])
    for depth, group in (3, "default"), (6, "mail"):
        post(node, "q/nack", receipts=receive(node, "q", 3, group=group))
        wait_depth(node, "dead", depth)

    with dashboard(node, "queue=dead") as browser:
        browser.click("#messages li button", "Read")
        act(browser, "#message", "Redrive all of this key", "with the key \\xff", "Sending 2 dead")
        wait_bodies(browser, ["m1", "m2", "m1", "m2"])
        search(browser, origin_group="mail")
        wait_bodies(browser, ["m1", "m2"])
        act(browser, "#messages", "Redrive all matches", "the group mail failed", "Sending 2 dead")
        wait_depth(node, "q", 3, "mail")
        wait_depth(node, "q", 1)
        browser.click("#search button", "Clear")
        wait_for(lambda: "Clear" not in browser.texts("#search button"), "the search to end")
        wait_bodies(browser, ["m1", "m2"])
        search(browser, seq=" #3 ")
        wait_bodies(browser, ["m2"])
        act(browser, "#queue", "Redrive all", "every dead letter moves", "Sending 2 dead")
        wait_depth(node, "q", 3)

        browser.open(f"http://{node.http}/ui/#queue=q&group=default")
        browser.wait_text("#groups", "mail")
        browser.click("#queue button", "Purge queue")
        browser.click("#confirm button", "Cancel")
        mail = "#groups tr:nth-child(2)"
        act(browser, mail, "Pause", "no messages to the group mail", "Paused the group mail")
        assert not post(node, "q/receive", group="mail")["messages"]
        act(browser, "#queue", "Pause queue", "no messages to any group", "Paused q")
        assert not post(node, "q/receive")["messages"]
        act(browser, "#queue", "Resume queue", "every group that is not itself paused", "Resumed q")
        act(browser, mail, "Resume", "to the group mail again", "Resumed the group mail")
        assert post(node, "q/receive", group="mail")["messages"]

        search(browser, key="b")
        act(browser, "#messages", "Skip all matches", "every message with the key b", "Skipped 1")
        act(browser, mail, "Purge", "The group mail of q gives up every message", "Purged 3")
        wait_depth(node, "q", 2)
        act(browser, "#queue", "Purge queue", "Every group of q", "Purged 2")
        wait_depth(node, "q", 0)


def test_a_poll_leaves_what_is_typed_and_a_lost_answer_is_called_unknown(node):
    node.run("queue", "create", "q", "--max-deliveries", "1")
    node.run("enqueue", "q", "first")

    with dashboard(node, "queue=q") as browser:
        browser.type("#search-text", "half a wor")
        post(node, "q/nack", receipts=receive(node, "q", 1))
        browser.wait_text("#limits", "Held back")
        browser.wait_text("#blocked", "out of deliveries")
        assert browser.evaluate("document.activeElement.value") == "half a wor"

        browser.click("#queue button", "Send a test message")
        browser.type("#confirm [name=key]", "k" * 129)
        browser.type("#confirm textarea", BODY)
        browser.click("#confirm button", "Send")
        refused = {"messages": [{"key": "k" * 129, "body": BODY}]}
        error = json.loads(fetch(node, "/v1/queues/q/messages", body=json.dumps(refused))[1])[
            "error"
        ]
        (verdict,) = browser.wait_text("#verdict", "It was not done")
        assert error["message"][1:] in verdict and error["remedy"][1:] in verdict

        # The node stores the message, and the browser drops its answer.
        browser.type("#confirm [name=key]", "k")
        lost = {"urlPattern": "*/messages", "requestStage": "Response"}
        browser.call("Fetch.enable", patterns=[lost])
        browser.click("#confirm button", "Send")
        (held,) = browser.wait_events("Fetch.requestPaused")
        browser.call("Fetch.failRequest", requestId=held["requestId"], errorReason="Failed")
        browser.call("Fetch.disable")
        browser.wait_text("#verdict", "The outcome is unknown")
        wait_bodies(browser, ["first", BODY])
        browser.click("#confirm button", "Send")
        browser.wait_text("#report", "Stored as #2")
    assert node.json("queue", "show", "q")["depth"] == 2


def test_a_redrive_is_stopped_and_a_group_called_dot_dot_is_not_taken_for_its_queue(node):
    node.run("queue", "create", "q", "--unordered", "--max-deliveries", "1", "--dead-letter", "d")
    post(node, "q/messages", messages=[{"body": "x"}] * 500)
    post(node, "q/nack", receipts=receive(node, "q", 500))
    wait_depth(node, "d", 500)
    post(node, "d/redrive", rate=1)
    node.run("group", "create", "d", "..")

    with dashboard(node, "queue=d&group=default") as browser:
        act(browser, "#queue", "Stop redrive", "have not left d stay", "No redrive of d")
        browser.click("#groups tr:has(a) button", "Pause")
        browser.click("#confirm [type=submit]")
        browser.wait_text("#report", "Paused the group ..")
    shown = node.json("queue", "show", "d")
    assert shown["depth"] and not shown["redriving"] and not shown["paused"]


def test_a_message_is_read_whole_whatever_its_bytes(node, tmp_path):
    large = "é" * (1 << 19)
    binary = bytes(range(256)) * 4096
    post(node, "q/messages", messages=[{"body": '{"id":12345678901234567890,"a":[],"b":"x,y"}'}])
    post(node, "q/messages", messages=[{"body": large}])
    post(node, "q/messages", messages=[{"body_base64": base64.b64encode(binary).decode()}])

    with dashboard(node, "queue=q") as browser:

        def read(row):
            browser.click(f"#messages li:nth-child({row}) button", "Read")
            return browser.wait_text("#message .body")[0]

        assert read(1) == '{\n  "id": 12345678901234567890,\n  "a": [],\n  "b": "x,y"\n}'
        browser.click("#message button", "Close")
        assert large.startswith(read(2))
        browser.click("#message button", "Show all 1.0 MiB")
        assert browser.texts("#message .body") == [large]
        browser.click("#message button", "Close")
        assert (
            "\n000040  40 41 42 43 44 45 46 47 48 49 4a 4b 4c 4d 4e 4f  @ABCDEFGHIJKLMNO\n"
            in read(3)
        )
        browser.call("Browser.setDownloadBehavior", behavior="allow", downloadPath=str(tmp_path))
        browser.click("#message button", "Download")
        saved = tmp_path / "q-0-3.bin"
        wait_for(lambda: saved.exists() and saved.read_bytes() == binary, "the download")


def test_the_page_shows_a_cluster_as_text_and_says_when_its_node_is_gone(lab):
    cluster = Cluster(lab, shards=64).form(3)
    hostile = {"body": BODY, "key": KEY, "headers": {"<b>": "</li>"}}
    binary = {"body_base64": base64.b64encode(b"\xff\x1b\n" + b"y" * 5000).decode(), "key": KEY}
    cluster.run("enqueue", "jobs", "--jsonl", stdin=f"{json.dumps(hostile)}\n{json.dumps(binary)}")
    receipt = cluster.json("receive", "jobs")["receipt"]
    post(cluster["n1"], "jobs/nack", receipts=[receipt], reason=BODY, delay="1h")
    cluster.run("queue", "create", "other", "--partitions", "3")
    owner = cluster.owner("jobs")
    viewed, spare = cluster.others(owner)

    with dashboard(viewed) as browser:
        browser.resize(360, 700)
        browser.wait_text("#queues .number", "2")
        browser.wait_text("#ring svg", "64 × 3 replicas")
        assert set(browser.texts("#ring path title")) == {"n1", "n2", "n3"}
        assert browser.texts("#queues .name a") == ["jobs", "other"]
        browser.type("input[name=filter]", "JOB")
        assert browser.texts("#queues .name a") == ["jobs"]

        browser.click("#queues .name a")
        bodies = browser.wait_text("#messages pre")
        assert bodies == [BODY, "\\xff\\x1b\n" + "y" * 297]
        assert browser.texts("#messages .given") == [KEY, BODY, KEY]
        assert browser.wait_text("#blocked .given") == [KEY, BODY]
        browser.click("#blocked button", "Read")
        assert browser.wait_text("#message pre") == [BODY, BODY]
        assert browser.texts("#message .headers") == ["<b>: </li>"]
        browser.click("#message button", "Skip")
        assert browser.wait_text("#confirm .given") == [KEY]
        assert not browser.texts(":is(#messages, #blocked, dialog) :is(img, script, svg)")
        assert browser.evaluate("document.documentElement.scrollWidth") <= 360
        browser.click("#confirm button", "Cancel")
        browser.click("#message button", "Close")

        browser.click(".brand")
        spare.kill()
        browser.wait_text("#nodes .badge", "down")
        browser.wait_text("#ring figcaption", "replica down: 64 shards")

        viewed.kill()
        browser.wait_text("#silence", f"Node {viewed.name} does not answer")
        viewed.start()
        wait_for(lambda: not browser.texts("#silence"), "the page to recover")
        urls = {each["request"]["url"] for each in browser.reported("Network.requestWillBeSent")}
        assert all(url.startswith(f"http://{viewed.http}/") for url in urls), urls


def test_the_ring_marks_the_shards_that_a_join_moves(lab):
    cluster = Cluster(lab, shards=64, move_rate="1KiB").form(3)
    cluster.run("enqueue", "jobs", stdin=("x" * 1000 + "\n") * 8000)
    with dashboard(cluster["n1"]) as browser:
        browser.wait_text("#health", "healthy")
        cluster.add()
        browser.wait_text("#ring .epoch", "epoch 1 → 2")
        moved = sum("n4" in replicas for replicas in cluster.placement())
        browser.wait_text("#ring figcaption", f"moving: {moved} shards")
        browser.wait_text("#ring .migration", "left")
        browser.wait_text("#nodes .badge", "copying")
        browser.wait_text("#health", "migrating")


def test_a_key_is_offered_only_what_its_rights_allow(lab):
    security = Security(lab)
    logins = [None, "watcher:wrong", security.key("watcher", monitor="*")]
    logins += [security.key("writer", produce="mine"), security.key("reader", consume="mine/mail")]
    mender = security.key("mender", admin="dead")
    node = lab.standalone(security=security)
    node.run("queue", "create", "theirs", "--max-deliveries", "1", "--dead-letter", "dead")
    for queue in ("mine", "theirs"):
        node.run("enqueue", queue, "private")
    node.run("group", "create", "mine", "mail")
    expected = {
        "/readyz": [200, 200, 200, 200, 200],
        "/metrics": [401, 401, 200, 403, 403],
        "/ui/": [401, 401, 200, 200, 200],
    }
    assert {path: [fetch(node, path, key)[0] for key in logins] for path in expected} == expected

    with dashboard(node, key=logins[-2]) as browser:
        assert browser.wait_text("#queues .name a") == ["mine"]
        browser.wait_text("#nodes", "lacks the right monitor=*")
        browser.click("#queues .name a")
        browser.wait_text("#messages", "lacks the right consume=mine")
        browser.wait_text("#groups button")
        assert browser.texts("main button:enabled") == ["Send a test message"]

    # The page opens on the one group that this key may read.
    with dashboard(node, "queue=mine", logins[-1]) as browser:
        browser.click("#messages button", "Read")
        assert browser.wait_text("#message .body") == ["private"]
        browser.wait_text("#rights", "lacks the right produce=mine")
        browser.wait_text("#message", "lacks the right admin=mine")
        browser.wait_text("#groups button")
        refused = {"Send a test message", "Pause queue", "Purge queue", "Pause", "Purge", "Skip"}
        assert set(browser.texts("button:disabled")) == refused

    post(node, "theirs/nack", receipts=receive(node, "theirs", 1))
    wait_depth(node, "dead", 1)
    with dashboard(node, "queue=dead", mender) as browser:
        browser.click("#messages button", "Read")
        browser.wait_text("#message", "lacks the right produce=theirs")
        assert "Deliveries here" in browser.texts("#message dt")
        assert "Redrive" in browser.texts("#message :disabled")
        assert "Skip" in browser.texts("#message :enabled")

    # The node logs each denial, so the page must not ask what its key may not.
    assert "act=peek" not in node.log and "act=get_cluster" not in node.log
    assert "key_id=mender" not in node.log


@pytest.mark.skipif(not network.available(), reason="network namespaces need root")
def test_no_login_is_taken_from_afar_without_tls(lab):
    security = Security(lab)
    host = network.Network(lab).add_host()
    plain = dict.fromkeys(["tls_cert", "tls_key", "tls_ca"])
    node = Node(lab, "plain", host=host, security=security, **plain).launch()
    wait_for(lambda: "the dashboard is at" in node.log, "the node to be ready")
    curl = [*host.enter, "curl", "--silent", "--include", "--noproxy", "*", "--user", security.root]
    for path in ("/metrics", "/ui/", "/v1/stats"):
        answer = subprocess.check_output([*curl, f"http://{node.http}{path}"], text=True)
        assert answer.startswith("HTTP/1.1 403") and "--tls-cert" in answer


def test_the_bare_address_leads_to_the_page(node):
    for path in "/", "/ui":
        status, _, headers = fetch(node, path)
        assert (status, headers["Location"]) == (301, "ui/")


def test_only_the_pages_files_are_served_and_under_a_strict_policy(node):
    assert fetch(node, "/ui/../server.c")[0] == 404
    policy = fetch(node, "/ui/")[2]["Content-Security-Policy"]
    assert "default-src 'none'" in policy and "trusted-types 'none'" in policy
    assert "unsafe" not in policy
