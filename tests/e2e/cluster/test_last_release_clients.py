"""The last release's clients against this build's server, and this build's against its server."""

import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest
from harness import Cluster, Security, wait_for
from harness.last_release import RELEASED, RELEASED_LOAD, THIS_BUILD
from harness.process import environment

from chaos.workload import Workload

pytestmark = pytest.mark.last_release

across_versions = pytest.mark.parametrize(
    ("client", "server"),
    [(RELEASED, THIS_BUILD), (THIS_BUILD, RELEASED)],
    ids=["released client", "released server"],
)


@pytest.fixture(params=["open", "with keys and TLS"])
def cluster(request, lab, server):
    """Two nodes, so that clients have to find each partition's owner."""
    security = None if request.param == "open" else Security(lab)
    return Cluster(lab, program=server.program, security=security, replicas=2).form(2)


def use_messages(run):
    run("queue", "create", "q", "--max-deliveries", 1, "--dead-letter", "dead", "--retain", "1h")
    run("queue", "update", "q", "--lease", "10m")
    run("group", "create", "q", "audit")
    assert run("enqueue", "q", "--key", "k", "--header", "h=1", stdin="a\nb\n").lines == ["1", "2"]
    assert run("peek", "q", "--all").lines == ["a", "b"]

    (first,) = run("receive", "q").objects
    assert (first["body"], first["key"], first["headers"]) == ("a", "k", {"h": "1"})
    run("extend", "q", first["receipt"], "--lease", "20m")
    assert run("queue", "blocked", "q", "--json").objects[0]["waiting"] == 1
    run("nack", "q", first["receipt"])
    (second,) = run("receive", "q", "--wait", "50s").objects
    run("ack", "q", second["receipt"])
    wait_for(lambda: run("peek", "dead", status=None).lines == ["a"], "the dead letter")
    run("queue", "redrive", "dead", "--yes")
    assert run("dequeue", "q", "--all").lines == ["a"]
    run("dequeue", "q", status=3)


def use_administration(run, backup):
    run("queue", "skip", "q", 1, "--group", "audit", "--yes")
    assert run("peek", "q", "--all", "--group", "audit").lines == ["b"]
    run("group", "seek", "q", "audit", "--start", "--yes")
    run("export", "q", "--output", backup)
    run("queue", "delete", "q", "--yes")
    assert run("queue", "list").lines == ["dead"]
    run("import", backup)
    assert run("peek", "q", "--all", "--group", "audit").lines == ["a", "b"]
    run("queue", "purge", "q", "--yes")
    assert [group["depth"] for group in run("group", "list", "q", "--json").objects] == [0, 0]

    (status,) = run("status", "--json").objects
    assert [(node["id"], node["up"]) for node in status["nodes"]] == [("n1", True), ("n2", True)]
    assert "n2" in run("status").stdout
    assert set(run("ring", "show", "--json").objects[0]["shards"][0]) == {"n1", "n2"}
    run("node", "reweight", "n1", 2, "--yes")


@across_versions
def test_the_command_works_across_versions(cluster, client, tmp_path):
    run = partial(cluster.run, program=client.program)
    use_messages(run)
    use_administration(run, tmp_path / "backup")


@across_versions
def test_the_python_package_works_across_versions(cluster, client):
    tour = Path(__file__).with_name("python_tour.py")
    env = cluster.credentials | client.python_env
    process = cluster.lab.spawn(sys.executable, tour, cluster.servers, "q", env=env)
    assert process.finish() == [str(client.source / "client/python/shardq/__init__.py")]


@pytest.mark.parametrize(
    ("library", "server"),
    [(RELEASED, THIS_BUILD), (THIS_BUILD, THIS_BUILD), (THIS_BUILD, RELEASED)],
    ids=["released library", "newer library", "newer library and released server"],
)
@pytest.mark.parametrize("cluster", ["open"], indirect=True)
def test_a_released_binary_works_with_either_shared_library(cluster, library, use_released_load):
    use_released_load(library)
    linked = subprocess.check_output(["ldd", RELEASED_LOAD], env=environment(), text=True)
    assert f"{library.program.parent}/libshardq.so" in linked
    load = Workload(cluster).start()
    load.wait_progress()
    answered = {call.kind for call in load.finish() if call.messages}
    assert answered >= {"enqueue", "pipeline", "dequeue", "receive", "ack"}


@pytest.mark.parametrize(("cluster", "server"), [("open", RELEASED)], indirect=["cluster"])
def test_a_released_server_refuses_a_newer_feature_at_once(cluster):
    run = partial(cluster.run, program=THIS_BUILD.program)
    assert run("status", "--json").objects[0]["format"] == 1
    run("enqueue", "q", "a")
    for command in (["upgrade", "finalize"], ["queue", "recover", "q", "--accept-loss"]):
        # A command that went on trying until its --timeout would outlast the harness's timeout.
        refusal = run(*command, "--yes", "--timeout", "1h", status=1).stderr
        assert "upgrade" in refusal
    assert run("dequeue", "q").lines == ["a"]


def test_a_reason_is_no_trouble_to_a_released_server(lab):
    run = partial(lab.standalone(program=RELEASED.program).run, program=THIS_BUILD.program)
    run("queue", "create", "q", "--max-deliveries", 1, "--dead-letter", "dead")
    run("enqueue", "q", "a")
    assert "warning" not in run("consume", "q", "--wait", "1ms", "--", "false").stderr
    (dead,) = wait_for(lambda: run("peek", "dead", "--json", status=None).objects, "a dead letter")
    assert (dead["origin"]["reason"], dead["origin"]["group"]) == ("out_of_deliveries", None)
    assert "upgrade" in run("peek", "dead", "--seq", 1, "--timeout", "1h", status=1).stderr
