"""Who may use /v1: access keys and their rights, and no other site's page."""

import pytest
from harness import Lab, Security, wait_for
from harness.api import Api

MESSAGE = {"messages": [{"body": "a"}]}
BROWSER = {"User_Agent": "Mozilla/5.0", "Accept_Language": "en"}
FOREIGN = [
    {"Origin": "http://site.test"},
    {"Origin": "null"},
    {"Origin": "http://127.0.0.1:1"},
    {"Referer": "http://site.test/page"},
    {"Sec_Fetch_Site": "cross-site"},
    {"Sec_Fetch_Site": "same-site"},
]


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    """A client for each key, and one without, on a node with TLS."""
    with Lab(tmp_path_factory.mktemp("secured")) as lab:
        security = Security(lab)
        keys = {
            "root": security.root,
            "producer": security.key("producer", produce="q"),
            "email": security.key("email", consume="q/email"),
            "watcher": security.key("watcher", monitor="q"),
            "wrong": "root:" + "x" * 40,
            "nobody": None,
        }
        node = lab.standalone(security=security)
        clients = {name: Api(node, key) for name, key in keys.items()}
        for path in "queues/q", "queues/q/groups/email", "queues/hidden":
            clients["root"].put(path)
        yield clients


def operations(api):
    """The method and a path of each operation in the document."""
    for path, item in api.get("openapi.json")["paths"].items():
        named = path.removeprefix("/v1/").format(queue="q", group="email", seq=1)
        yield from ((method.upper(), named) for method in item if method != "parameters")


def test_every_route_but_the_document_needs_a_key(secured):
    for method, path in operations(secured["nobody"]):
        for name in "nobody", "wrong":
            answer = secured[name].call(method, path)
            if path != "openapi.json":
                assert (answer.status, answer.code) == (401, "unauthenticated"), path
                assert answer.headers["WWW-Authenticate"] == 'Basic realm="shardq"'


@pytest.mark.parametrize(
    ("method", "path", "body", "allowed"),
    [
        ("POST", "queues/q/messages", MESSAGE, "producer"),
        ("POST", "queues/q/receive", {"group": "email"}, "email"),
        ("POST", "queues/q/dequeue", {}, ""),
        ("GET", "queues/q/messages?group=email", None, "email"),
        ("GET", "queues/q/messages", None, ""),
        ("GET", "queues/q/blocked?group=email", None, "email"),
        ("GET", "queues/q", None, "producer email watcher"),
        ("GET", "queues/hidden", None, ""),
        ("POST", "queues/hidden/messages", MESSAGE, ""),
        ("PATCH", "queues/q", {"lease": 5}, ""),
        ("POST", "queues/q/purge", {"group": "email"}, ""),
        ("POST", "queues/q/skip", {"seq": 1}, ""),
        ("POST", "queues/q/redrive", {}, ""),
        ("POST", "queues/q/unmirror", {}, ""),
        ("POST", "queues/q/groups/email/seek", {"start": True}, ""),
        ("POST", "queues/q/resume", {"group": "email"}, ""),
        ("GET", "cluster", None, ""),
        ("GET", "ring", None, ""),
    ],
)
def test_a_key_has_its_native_rights(secured, method, path, body, allowed):
    for name in "root", "producer", "email", "watcher":
        answer = secured[name].call(method, path, body)
        assert answer.code == (None if name == "root" or name in allowed else "denied"), name


def test_a_key_sees_only_its_own_queues_rights_and_retries(secured):
    for path in "queues", "stats":
        assert [each["name"] for each in secured["watcher"].get(path)["queues"]] == ["q"]
    email = secured["email"]
    assert email.get("whoami", queue="q", group="email")["rights"] == ["monitor", "consume"]
    assert email.get("whoami", queue="q", group="default")["rights"] == ["monitor"]
    assert (email.get("whoami")["key"], email.get("whoami")["rights"]) == ("email", [])
    for name in "root", "producer":
        assert not secured[name].having(Idempotency_Key="1").enqueue("q", "a")[0]["duplicate"]


def test_an_act_is_one_event_with_the_key_and_the_address(secured):
    root = secured["root"]
    root.put("queues/logged", partitions=4)
    root.post("queues/logged/purge")

    def events():
        return [line for line in root.node.log.splitlines() if "purge" in line and "logged" in line]

    (event,) = wait_for(events, "the purge's event")
    assert all(word in event for word in ("root", "127.0.0.1", "http"))


@pytest.mark.parametrize("headers", FOREIGN, ids=str)
def test_another_site_s_page_is_refused_everywhere_even_with_a_login(api, secured, headers):
    for client in api, secured["root"]:
        page = client.having(Content_Type="text/plain", **headers)
        for method, path in [*operations(client), ("OPTIONS", "queues/q/messages")]:
            answer = page.call(method, path)
            assert (answer.status, answer.code) == (403, "cross_site"), path
            assert "Access-Control-Allow-Origin" not in answer.headers
    assert api.call("GET", "queues/q").code == "no_queue"


def test_a_name_that_a_site_has_pointed_at_a_keyless_node_is_refused(api):
    for host in "site.test:7471", "localhost.site.test", "127.0.0.1.site.test":
        rebound = api.having(Host=host, **BROWSER)
        assert rebound.call("GET", "queues").code == "cross_site"
        # A page's script may set these two headers.
        disguised = api.having(Host=host, User_Agent="curl", Accept_Language="")
        assert disguised.call("GET", "queues").code == "cross_site"
        posted = api.having(Host=host, Origin=f"http://{host}").call("PUT", "queues/rebound")
        assert posted.code == "cross_site" and "--http-hosts" in posted.message
    assert api.call("GET", "queues/rebound").code == "no_queue"


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "any.example.org:7471"},
        {"Host": "any.example.org", "Accept_Language": "*", "Sec_Fetch_Mode": "cors"},
        {"Host": "localhost:7471", "Origin": "http://localhost:7471", **BROWSER},
        {"Host": "[::1]:7471", "Origin": "http://[::1]:7471", **BROWSER},
        {"Host": "node1:7471", "Origin": "http://node1:7471", **BROWSER},
        {"Host": "other.example.com", "Origin": "http://other.example.com", **BROWSER},
        {"Origin": "http://MQ.example.com", "X_Forwarded_Host": "mq.example.com", **BROWSER},
        {"Origin": "https://any.example.org", "Sec_Fetch_Site": "same-origin", **BROWSER},
    ],
    ids=str,
)
def test_programs_proxies_and_the_node_s_own_page_are_served(api, headers):
    client = api.having(**headers)
    assert client.enqueue("own", "a") and client.get("queues/own")["depth"]
