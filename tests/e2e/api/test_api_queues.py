"""Administering queues and groups through /v1, and what it shows of the cluster."""

import re
from urllib.parse import urljoin

import pytest
from harness import wait_for
from harness.api import bodies


def test_a_queue_is_created_changed_listed_and_deleted(api):
    created = api.put("queues/life.a", partitions=2, lease=1.5, ttl="2h", dead_letter="life.dead")
    assert (created["settings"]["lease"], created["settings"]["ttl"]) == (1.5, 7200)
    assert api.put("queues/life.a", partitions=2) == created
    assert api.call("PUT", "queues/life.a", {"partitions": 3}).code == "exists"
    assert "fixed" in api.call("PATCH", "queues/life.a", {"partitions": 3}).message
    changed = api.call("PATCH", "queues/life.a", {"max_deliveries": 3}).value
    assert changed["settings"] == created["settings"] | {"max_deliveries": 3}
    api.enqueue("life.a", "a", "b")
    printed, shown = api.node.json("queue", "show", "life.a"), api.get("queues/life.a")
    assert (printed["settings"]["lease_ms"], shown["depth"]) == (1500, 2)
    assert shown["partitions"] == printed["partitions"]
    assert {name.removesuffix("_ms") for name in printed} <= set(shown)
    for path in "queues", "stats":
        listed = api.pages(path, "queues", prefix="life.", count=1)
        assert [queue["name"] for queue in listed] == ["life.a", "life.dead"]
    assert [queue["depth"] for queue in listed] == [2, 0]
    assert api.call("DELETE", "queues/life.a").value == {"name": "life.a"}
    assert api.call("POST", "queues/life.a/receive").code == "no_queue"
    assert api.enqueue("life.a", "anew") == [{"seq": 1, "partition": 0, "duplicate": False}]


def test_groups_are_paused_moved_purged_and_deleted_apart(api):
    api.put("queues/groups", retain="1h")
    assert api.put("queues/groups/groups/audit")["groups"] == ["default", "audit"]
    api.enqueue("groups", "a", "b", "c")
    assert api.post("queues/groups/pause", group="audit")["paused_groups"] == ["audit"]
    assert (api.dequeue("groups", group="audit"), bodies(api.dequeue("groups"))) == ([], ["a"])
    api.post("queues/groups/resume", group="audit")
    assert api.post("queues/groups/pause")["paused"] and not api.dequeue("groups", group="audit")
    api.post("queues/groups/resume")
    for target, depth in [({"end": True}, 0), ({"seq": 3}, 1), ({"time": "1h ago"}, 3)]:
        assert api.post("queues/groups/groups/audit/seek", **target) == {"depth": depth}
    assert api.call("POST", "queues/groups/purge?group=audit").code == "invalid"
    assert api.post("queues/groups/purge", group="audit") == {"purged": 3}
    listed = api.get("queues/groups/groups")["groups"]
    assert [(each["depth"], each["pointers"]) for each in listed] == [(2, [1]), (0, [3])]
    api.call("DELETE", "queues/groups/groups/audit")
    assert api.call("POST", "queues/groups/receive", {"group": "audit"}).code == "no_group"


def test_the_stuck_key_is_listed_first_and_can_be_skipped(api):
    api.put("queues/stuck", partitions=8, max_deliveries=1, lease=3600)
    sent = [{"body": body, "key": f"k{number}"} for body in "ab" for number in range(40)]
    api.post("queues/stuck/messages", messages=sent[:40])
    leased = api.receive("stuck", count=40)
    api.post("queues/stuck/messages", messages=sent[40:])
    failed = max(leased, key=lambda each: (each["seq"], each["partition"]))
    api.settle("stuck", "nack", [failed], reason="card declined")
    keys = api.pages("queues/stuck/blocked", "keys", count=15)
    assert len({each["key"] for each in keys}) == len(keys) == 40
    assert [each["key"] for each in keys if each["stuck"]] == [keys[0]["key"]] == [failed["key"]]
    assert keys[0]["last_nack"] == "card declined"
    for unclear in {}, {"seq": failed["seq"]}, {"text": ""}, {"key": "k1", "damaged": True}:
        assert api.call("POST", "queues/stuck/skip", unclear).code == "invalid"
    assert api.post("queues/stuck/skip", seq=failed["seq"], partition=failed["partition"]) == {
        "skipped": 1
    }
    assert [(each["key"], each["body"]) for each in api.receive("stuck")] == [(failed["key"], "b")]
    assert api.post("queues/stuck/skip", key=keys[1]["key"]) == {"skipped": 1}
    assert api.post("queues/stuck/skip", key=keys[2]["key"], all=True) == {"skipped": 2}


def test_dead_letters_say_why_and_go_back_one_or_all(api):
    api.put("queues/source", max_deliveries=1, dead_letter="dead")
    for key in "abc":
        api.enqueue("source", key, key=key)
    api.settle("source", "nack", api.receive("source", count=3), reason="timeout")
    wait_for(lambda: api.get("queues/dead")["depth"] == 3, "the dead letters")
    letters = api.get("queues/dead/messages", origin_group="default")["messages"]
    assert letters == api.node.run("peek", "dead", "--count", 3, "--json").objects
    assert letters[0]["origin"]["reason"] == "timeout"
    assert api.post("queues/dead/redrive", origin_group="other") == {"redriving": 0}
    assert api.post("queues/dead/redrive", seq=letters[1]["seq"]) == {"redriving": 1}
    assert bodies(api.dequeue("source", count=3, wait=60)) == [letters[1]["body"]]
    wait_for(lambda: api.get("queues/dead")["depth"] == 2, "the redrive to end")
    assert api.post("queues/dead/redrive/cancel") == {"cancelled": True}
    assert api.post("queues/dead/redrive") == {"redriving": 2}
    wait_for(lambda: api.get("queues/source")["depth"] == 2, "the others")


def test_the_cluster_and_the_ring_are_those_of_the_commands(api):
    status, shown = api.node.json("status"), api.get("cluster")
    assert shown["healthy"] and set(status["nodes"][0]) <= set(shown["nodes"][0])
    assert api.get("ring")["shards"] == api.node.json("ring", "show")["shards"]
    rights = ["monitor", "produce", "consume", "admin"]
    assert api.get("whoami") == {"key": None, "node": status["nodes"][0]["id"], "rights": rights}


@pytest.mark.parametrize(
    ("method", "path", "status", "code"),
    [
        ("GET", "nothing", 404, "no_route"),
        ("DELETE", "queues/q/", 404, "no_route"),
        ("GET", "queues/q/purge", 405, "wrong_method"),
        ("PUT", "queues/a%20b", 400, "invalid"),
        ("PUT", "queues/a%00b", 400, "invalid"),
        ("GET", "queues?count=0", 400, "invalid"),
        ("GET", "queues?limit=5", 400, "invalid"),
    ],
)
def test_a_wrong_address_gets_an_error_with_a_code(api, method, path, status, code):
    answer = api.call(method, path)
    assert (answer.status, answer.code) == (status, code)
    assert answer.headers["Allow"] == ("POST" if status == 405 else None)


@pytest.mark.parametrize("name", [".", ".."])
def test_a_name_of_dots_has_a_path_that_no_client_resolves(api, name):
    assert api.put(f"queues/~{name}")["name"] == name
    assert api.put(f"queues/~{name}/groups/~{name}")["groups"] == ["default", name]
    paused = api.post(f"queues/~{name}/pause", group=name)
    assert (paused["paused"], paused["paused_groups"]) == (False, [name])
    assert f"~{name}" in api.call("GET", f"queues/{name}").message


def test_no_change_to_a_group_becomes_another_when_a_client_resolves_its_dots(api):
    api.put("queues/resolved")
    for path, item in api.get("openapi.json")["paths"].items():
        for name in (".", "..") if "{group}" in path else ():
            sent = urljoin("http://node", path.format(queue="resolved", group=name))
            for method in item.keys() - {"parameters"}:
                answer = api.call(method.upper(), re.sub(".*/v1/", "", sent))
                assert answer.code in ("no_route", "wrong_method"), sent
