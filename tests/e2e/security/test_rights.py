"""Every operation against every kind of caller, on one cluster that has keys and TLS."""

import re

import pytest
from harness import ROOT, Cluster, Lab, Security
from harness.caller import DENIED, WELCOME, Caller
from harness.wire import HELLO, NUMBER, STATUS, decode, encode

# The queue `kept` is only ever refused, and `used` takes what is allowed.
KEYS = {
    "monitor": {"monitor": "kept,used"},
    "produce": {"produce": "kept,used"},
    "consume": {"consume": "kept,used"},
    "admin": {"admin": "kept,used"},
    "neighbour": {"admin": "kep,kept-*,*-used"},
    "observer": {"monitor": "*"},
}
SEE = {"monitor", "produce", "consume", "admin", "observer", "root"}
ADMIN = {"admin", "root"}
PRODUCE = ADMIN | {"produce"}
CONSUME = ADMIN | {"consume"}
ANYONE = {*KEYS, "root", "nodes"}

QUEUE = object()  # stands for the queue's name
# Who may, and a request's body. The deletion is last, so that the others find their queue.
OPERATIONS = {
    "ping": (ANYONE, {}),
    "list_queues": (ANYONE, {}),
    "lookup": (SEE, {1: QUEUE}),
    "lookup, creating": (PRODUCE, {1: QUEUE, 2: 1}),
    "lookup, making fair": (PRODUCE, {1: QUEUE, 4: 1}),
    "create_queue": (ADMIN, {1: QUEUE}),
    "update_queue": (ADMIN, {1: QUEUE, 2: {4: 1234}, 3: b"\4"}),
    "update_queue, to a dead-letter queue": ({"root"}, {1: QUEUE, 2: {6: b"other"}, 3: b"\6"}),
    "import_queue": (ADMIN, {1: {1: QUEUE}}),
    "create_group": (CONSUME, {1: QUEUE, 2: b"new"}),
    "delete_group": (ADMIN, {1: QUEUE, 2: b"audit"}),
    "get_cluster": ({"observer", "root"}, {}),
    "get_ring": ({"observer", "root"}, {}),
    "change_cluster": ({"root"}, {1: 3}),
    "open_session": (PRODUCE | CONSUME, {}),
    "close_session": (PRODUCE | CONSUME, {}),
    "enqueue": (PRODUCE, {1: b"\1", 2: b"x"}),
    "take": (CONSUME, {1: 1}),
    "await": (CONSUME, {}),
    "peek": (CONSUME, {1: 1}),
    "settle": (CONSUME, {}),
    "describe": (SEE, {}),
    "list_blocked": (CONSUME, {}),
    "purge": (ADMIN, {}),
    "skip": (ADMIN, {1: 1}),
    "seek": (ADMIN, {3: 1}),
    "redrive": (ADMIN, {}),
    "export_partition": (ADMIN, {}),
    "import_partition": (ADMIN, {}),
    "accept_loss": (ADMIN, {}),
    "read": (CONSUME, {}),
    "produce": (PRODUCE, {}),
    "commit": (CONSUME, {}),
    "pause_group": (ADMIN, {1: QUEUE, 2: b"default"}),
    "find": (CONSUME, {}),
    "skip_selected": (ADMIN, {1: 1}),
    "redrive_selected": (ADMIN, {}),
    "put_copy": (ADMIN, {1: {1: QUEUE}}),
    "promote": (ADMIN, {1: QUEUE}),
    "follow": (ADMIN, {}),
    "apply": (ADMIN, {}),
    "unmirror": (ADMIN, {}),
    "transfer": (set(), {}),
    "delete_queue": (ADMIN, {1: QUEUE}),
}
FORWARD = 3


def numbers(file, block):
    """The names and numbers within that block of a schema."""
    text = (ROOT / "proto" / file).read_text().partition(block + " {")[2].partition("}")[0]
    return {name: int(number) for name, number in re.findall(r"(\w+) = (\d+);", text)}


OPS = numbers("client.proto", "oneof op")
PEER = numbers("peer.proto", "oneof kind")
PEER_FRAMES = [
    *({PEER["broker_request"]: {1: op}} for op in numbers("peer.proto", "enum Op").values()),
    *({number: 1 if name in {"hung_up", "audit_logged"} else {}} for name, number in PEER.items()),
    {PEER["request"]: {1: 1, 2: encode({OPS["get_cluster"]: {}})}},
]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("rights")) as lab:
        security = Security(lab)
        keys = {name: security.key(name, **rights) for name, rights in KEYS.items()}
        cluster = Cluster(lab, security=security, replicas=2).form(2)
        cluster.keys = keys | {"root": security.root, "nodes": security.member}
        for queue in ("kept", "used"):
            cluster.run("enqueue", queue, "a", "b")
            cluster.run("group", "create", queue, "audit")
        yield cluster


def wrong_keys(cluster):
    secret = cluster.security.root.partition(":")[2]
    return [f"root:{secret[::-1]}", f"unknown:{secret}", f"monitor:{secret}"]


def named(body, queue):
    if isinstance(body, dict):
        return {field: named(value, queue) for field, value in body.items()}
    return queue.encode() if body is QUEUE else body


def requests(cluster, queue):
    """For each row, a request that lacks nothing but the right."""
    with Caller(cluster.owner(queue)).log_in(cluster.security.root) as root:
        aim = root.open_session(queue) | {NUMBER: 1, FORWARD: 1}
    return {
        row: aim | {OPS[row.partition(",")[0]]: named(body, queue)}
        for row, (_, body) in OPERATIONS.items()
    }


@pytest.fixture
def kept(cluster):
    """Requests for that queue. It must be as it was after them."""

    def state():
        shown = cluster.json("queue", "show", "kept")
        groups = [group["name"] for group in cluster.run("group", "list", "kept", "--json").objects]
        messages = cluster.run("peek", "kept", "--count", 9).lines
        return shown["depth"], shown["settings"], groups, messages

    before = state()
    yield requests(cluster, "kept")
    assert state() == before


def refused_once(answers):
    return [answer.get(STATUS) for answer in answers] == [DENIED]


def test_the_table_has_every_operation():
    assert {row.partition(",")[0] for row in OPERATIONS} == OPS.keys() - {"hello", "prove"}


def test_nothing_is_done_without_a_key(cluster, kept):
    node = cluster.owner("kept")
    for row, request in kept.items():
        with Caller(node) as silent, Caller(node) as keyless, Caller(node) as unproved:
            assert refused_once(silent.last_words(request)), row
            assert refused_once(keyless.last_words({HELLO: {1: 1}}, request)), row
            unproved.claim(cluster.security.root)
            assert refused_once(unproved.last_words(request)), row


def test_nothing_is_done_with_a_wrong_key(cluster, kept):
    node = cluster.owner("kept")
    for row, request in kept.items():
        for key in wrong_keys(cluster):
            with Caller(node) as caller:
                assert refused_once(caller.last_words(caller.claim(key), request)), row


def test_a_proof_is_good_for_one_connection(cluster):
    with Caller(cluster["n1"]) as first, Caller(cluster["n1"]) as second:
        proof = first.claim(cluster.security.root)
        second.claim(cluster.security.root)
        assert refused_once(second.last_words(proof))
        assert WELCOME in first.ask(proof)


def test_too_few_rights_are_refused_at_the_owner_and_on_the_way_to_it(cluster, kept):
    for node in cluster.nodes:
        for name, key in cluster.keys.items():
            with Caller(node).log_in(key) as caller:
                for row, request in kept.items():
                    if name not in OPERATIONS[row][0]:
                        assert caller.ask(request).get(STATUS) == DENIED, (row, name, node)


def test_enough_rights_are_not_refused(cluster):
    (node,) = cluster.others(cluster.owner("used"))
    for row, request in requests(cluster, "used").items():
        for name in sorted(OPERATIONS[row][0]):
            with Caller(node).log_in(cluster.keys[name]) as caller:
                answer = caller.ask(request)
                assert answer.get(STATUS) != DENIED, (row, name, answer)


def test_a_list_shows_only_the_queues_that_the_key_may_see(cluster):
    def listed(name):
        with Caller(cluster["n1"]).log_in(cluster.keys[name]) as caller:
            return b"kept" in caller.ask({OPS["list_queues"]: {}}).get(18, b"")

    assert {name for name in cluster.keys if listed(name)} == SEE


def test_only_a_member_may_send_what_nodes_send(cluster):
    node, security = cluster["n1"], cluster.security
    claims = [(key, "n1") for key in (security.root, *wrong_keys(cluster), "nodes:" + "0" * 40)]
    claims.append((security.member, "n2"))  # a proof that was meant for another node
    for frame in PEER_FRAMES:
        with Caller(node) as caller:
            assert refused_once(caller.last_words({HELLO: caller.peer_hello()}, frame)), frame
        for key, callee in claims:
            with Caller(node) as caller:
                proof = caller.claim_as_peer(key, callee)
                assert refused_once(caller.last_words(proof, frame)), frame
        # From a client it is at best a request with no operation. What follows ends the connection.
        with Caller(node).log_in(security.root) as client:
            answers = client.last_words(frame, b"\xff")
            assert all(answer.get(STATUS) for answer in answers), frame

    with Caller(node) as member:
        assert WELCOME in member.ask(member.claim_as_peer(security.member))
        reply = member.ask({PEER["broker_request"]: {1: 7, 2: 99}})
        assert decode(reply[PEER["broker_reply"]])[3] == 99
