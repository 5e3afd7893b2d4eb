"""What people and monitoring are told of mirrors and copies, at both sites."""

import dataclasses
import json
import os
import pty
import subprocess

import jsonschema_rs
import pytest
import shardq
from harness import ROOT, wait_for
from harness.api import Api
from harness.browser import Browser
from harness.commands import BINARY
from harness.process import environment
from harness.sites import Sites
from shardq import _mirrors, _wire

DOCUMENT = json.loads((ROOT / "gateway" / "http" / "openapi.json").read_text())
# The source of "lagging" is left out, because time alone changes its state.
AT_SOURCE = {"broken": "broken", "live": "following", "switched": "handed_over"}
AT_COPY = {
    "broken": "broken",
    "deleted": "source_deleted",
    "lagging": "silent",
    "live": "following",
    "switched": "promoted",
}


def documented(answer, name):
    schema = DOCUMENT["components"]["responses"][name]["content"]["application/json"]["schema"]
    jsonschema_rs.validate(schema | {"components": DOCUMENT["components"]}, answer)
    return answer


def wait_copy(site, queue, state):
    def reached():
        copy = Api(site).call("GET", f"queues/{queue}").body.get("copy")
        return copy and copy["state"] == state

    wait_for(reached, f"the copy of {queue} to be {state}")


def facts(shown):
    """The one mirror of a source, or the copy."""
    return shown["copy"] or shown["mirrors"][0]


@pytest.fixture(scope="module")
def scene(shared_sites):
    """Two sites with a queue in each state. No test changes these queues."""
    with Sites(*shared_sites) as sites:
        source = Api(sites.source)
        for queue in *AT_COPY, "plain":
            source.put(f"queues/{queue}", partitions=2)
            source.enqueue(queue, "first")
        sites.mirror("live", "switched", "deleted", "broken", name="standby", keep="256KiB")
        doomed = sites.mirror("lagging", name="doomed")
        for queue in AT_COPY:
            wait_copy(sites.target, queue, "following")
        wait_for(lambda: not facts(source.get("queues/lagging"))["lag_messages"], "no lag")
        doomed.kill()
        for key in "abcdefg":
            source.enqueue("lagging", "x" * 1000, key=key)
        source.enqueue("broken", *["x" * 1000] * 200, key="k")
        Api(sites.target).post("queues/switched/promote")
        source.call("DELETE", "queues/deleted")
        wait_for(lambda: "queue lagging: the copy has not heard" in sites.target.log, "a log line")
        for queue, state in AT_COPY.items():
            wait_copy(sites.target, queue, state)
        yield sites


@pytest.mark.parametrize(("side", "states"), [("source", AT_SOURCE), ("target", AT_COPY)])
def test_the_command_the_api_and_python_say_the_same(scene, side, states):
    site = getattr(scene, side)
    listed = {it["name"]: it for it in site.run("queue", "list", "--mirrors", "--json").objects}
    assert "plain" not in listed
    surveyed = {it["name"]: it for it in documented(Api(site).get("stats"), "StatsPage")["queues"]}
    with shardq.Client(site.servers) as client:
        for queue, state in states.items():
            shown = documented(Api(site).get(f"queues/{queue}"), "Queue")
            python = dataclasses.asdict(client.queue(queue).show())
            assert facts(shown)["state"] == state
            assert shown["is_copy"] == (side == "target" and state != "promoted")
            assert shown["handed_over"] == (state == "handed_over")
            for other in listed[queue], surveyed[queue], python:
                assert other["handed_over"] == shown["handed_over"]
                steady = facts(other).keys() - {"lag", "lag_ms", "silent", "silent_ms"}
                for name in steady - {"kept_bytes", "fullest_percent"}:
                    assert facts(other)[name] == facts(shown)[name], (queue, name)


def test_a_source_shows_the_lag_of_all_partitions_and_why_a_mirror_broke(scene):
    shown = scene.source.json("queue", "show", "lagging")
    (mirror,) = shown["mirrors"]
    assert all(partition["tail"] > 1 for partition in shown["partitions"])
    assert (mirror["name"], mirror["lag_messages"]) == ("doomed", 7) and mirror["lag_ms"] > 0
    assert 7000 < mirror["kept_bytes"] < mirror["keep_bytes"] == 10 << 30
    with shardq.Client(scene.source.servers) as client:
        (mirror,) = client.queue("lagging").show().mirrors
    assert mirror.lag_messages == 7 and mirror.lag > 0 and mirror.kept_bytes > 7000
    text = scene.source.run("queue", "show", "lagging").stdout
    assert "7 messages, " in text and "KiB of 10GiB" in text
    text = scene.source.run("queue", "show", "broken").stdout
    assert "standby is broken, because it fell further behind" in text and "delete the copy" in text
    assert "switched (handed over)" in scene.source.run("queue", "show", "switched").stdout


def test_a_copy_shows_its_silence_and_its_deleted_source(scene):
    text = scene.target.run("queue", "show", "lagging").stdout
    assert "lagging (copy)" in text and "last heard" in text and "promote --force" in text
    assert "source deleted" in scene.target.run("queue", "show", "deleted").stdout
    copy = Api(scene.target).get("queues/lagging")["copy"]
    assert copy["lag"] >= copy["silent"] > 5


def test_a_list_marks_copies_for_people_and_not_for_scripts(scene):
    assert scene.target.run("queue", "list", "li").lines == ["live"]
    screen, terminal = pty.openpty()
    command = [BINARY, "queue", "list", "li", "--server", scene.target.servers]
    subprocess.run(command, stdout=terminal, env=environment(None), check=True, timeout=60)
    assert os.read(screen, 100).startswith(b"live (copy)")
    os.close(screen)
    os.close(terminal)
    _, line = scene.source.run("queue", "list", "sw", "--mirrors").lines
    assert " ".join(line.split()) == "switched source of standby handed over -"


def test_status_names_each_trouble_and_stays_healthy(scene):
    source, target = (Api(site).get("cluster") for site in (scene.source, scene.target))
    assert source["healthy"] and target["healthy"]
    broken = "queue broken: the mirror is broken"
    assert broken in "\n".join(source["warnings"])
    for expected in broken, "lagging: the copy has not heard", "queue deleted: the source has been":
        assert expected in "\n".join(target["warnings"])
    assert not [it for it in source["warnings"] + target["warnings"] if "switched" in it]


def samples(site, family, role):
    """By queue, summed over its partitions."""
    found = {}
    for line in site.get("/metrics")[1].splitlines():
        if line.startswith(f"shardq_{family}{{") and f'role="{role}"' in line:
            labels = line.split('"')[1::2]
            key = (labels[0], *labels[3:]) if labels[3:] else labels[0]
            found[key] = found.get(key, 0) + float(line.split()[-1])
    return found


def test_the_metrics_show_a_dead_mirror_at_both_sites(scene):
    sides = (scene.source, "source", AT_SOURCE), (scene.target, "copy", AT_COPY)
    for site, role, states in sides:
        assert states.items() <= samples(site, "mirror_state", role).keys()
        lags = samples(site, "mirror_lag_seconds", role)
        assert lags["lagging"] > 0 and "live" in lags and not lags.keys() & {"switched", "deleted"}
    assert samples(scene.source, "mirror_lag_messages", "source")["lagging"] == 7
    assert samples(scene.source, "mirror_kept_bytes", "source")["lagging"] > 7000
    assert samples(scene.source, "mirror_keep_bytes", "source")["live"] == 256 << 10
    assert samples(scene.source, "queue_read_only", "source").keys() & AT_COPY == {"switched"}
    assert AT_COPY.keys() - samples(scene.target, "queue_read_only", "copy") == {"switched"}


def test_the_dashboard_shows_the_lag_and_offers_a_copy_no_change(scene):
    with Browser(scene.source.lab.folder) as browser:
        browser.open(f"http://{scene.target.http}/ui/")
        browser.wait_text("#queues .name", "deletedcopy: source deleted")
        browser.click("#queues .name a", "lagging")
        browser.wait_text("#mirrors", "Last heard")
        browser.wait_text("#messages pre", "first")
        browser.wait_text("#groups td", "default")
        assert set(browser.texts("main button")) == {"Refresh", "Search", "Read"}
        assert not browser.texts("#blocked")
        browser.open(f"http://{scene.source.http}/ui/#queue=lagging")
        browser.wait_text("#mirrors", "7 messages")
        browser.wait_text("main button", "Purge queue")
        assert not browser.reported("Runtime.exceptionThrown")


def test_the_api_asks_for_a_switch_cancels_it_forces_it_and_takes_a_source_back(sites):
    source, target = Api(sites.source), Api(sites.target)
    for queue in "forced", "planned":
        source.enqueue(queue, "a")
    mirror = sites.mirror("forced", "planned")
    for queue in "forced", "planned":
        wait_copy(sites.target, queue, "following")
    assert "no mirror's copy" in source.call("POST", "queues/planned/promote").message

    target.post("queues/planned/promote", drain="1s")
    wait_copy(sites.target, "planned", "promoted")
    assert "too late" in target.call("POST", "queues/planned/promote/cancel").message
    assert "handed over" in source.call("POST", "queues/planned/promote").message
    mirror.kill()
    assert not source.post("queues/planned/promote", force=True)["handed_over"]
    source.enqueue("planned", "b")

    assert documented(target.post("queues/forced/promote"), "Promotion")["copy"]["switching"]
    assert "--cancel" in sites.target.run("queue", "show", "forced").stdout
    assert not target.post("queues/forced/promote/cancel")["copy"]["switching"]
    assert target.post("queues/forced/promote", force=True)["copy"]["forced"]
    assert target.enqueue("forced", "b")[0]["seq"] == 2
    assert documented(source.post("queues/forced/unmirror"), "Unmirrored") == {"unmirrored": 1}
    assert source.get("queues/forced")["mirrors"] == []


def test_python_names_the_states_that_take_long_to_reach():
    def state(*copies):
        partitions = [_wire.PartitionState(copy=copy) for copy in copies]
        return _mirrors.copy_state(_wire.Copy(), partitions).state

    late = _wire.CopyState(whole=True, lag_ms=60_000)
    assert (state(late), state(late, _wire.CopyState())) == ("behind", "filling")
    assert _mirrors.mirror_state([_wire.MirrorState(lag_ms=60_000)]).state == "behind"
