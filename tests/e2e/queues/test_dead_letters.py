"""A dead-letter queue comes back when it is missing, and a redrive shows in one group's depth."""

import re

import pytest
from harness import Cluster, Security, wait_for
from harness.censor import Censor

CREATE = ("queue", "create", "q", "--lease", "9s", "--dead-letter", "dead")
REQUESTS = {
    "an update that names it again": ("queue", "update", "q", "--dead-letter", "dead"),
    "an update that changes nothing": ("queue", "update", "q", "--lease", "9s"),
    "an update of something else": ("queue", "update", "q", "--ttl", "1h"),
    "the same create": CREATE,
    "a create that keeps it": ("queue", "create", "q"),
    "the create of another queue": ("queue", "create", "other", "--dead-letter", "dead"),
}


def queues(client):
    return {queue["name"] for queue in client.run("queue", "list", "--json").objects}


def delete_dead(client):
    client.run("queue", "delete", "dead", "--yes")
    assert "dead" not in queues(client)


def test_any_create_or_update_brings_a_deleted_dead_letter_queue_back(node):
    node.run(*CREATE)
    for what, request in REQUESTS.items():
        delete_dead(node)
        node.run(*request)
        assert "dead" in queues(node), what


def test_a_refused_create_and_an_update_that_drops_it_do_not_bring_it_back(node):
    node.run(*CREATE)
    delete_dead(node)
    node.run("queue", "create", "q", "--lease", "1s", status=1)
    node.run("queue", "update", "q", "--dead-letter", "")
    assert queues(node) == {"q"}


@pytest.fixture
def stale(lab):
    """A cluster of two nodes, and the censor through which n2 reaches etcd."""
    cluster = Cluster(lab, replicas=1).form(1)
    with Censor(cluster.etcd) as censor:
        cluster.form(1, etcd=censor.url)
        yield cluster, censor


def test_a_node_that_has_not_heard_of_the_deletion_brings_it_back(stale):
    cluster, censor = stale
    cluster["n2"].run(*CREATE)
    censor.hide_queues("dead")
    for what, request in REQUESTS.items():
        delete_dead(cluster["n1"])
        assert "dead" in queues(cluster["n2"])
        with censor.allowing_reads():
            cluster["n2"].run(*request)
        assert "dead" in queues(cluster["n1"]), what


def test_a_node_that_does_not_know_which_queue_is_kept_brings_it_back(stale):
    cluster, censor = stale
    for name in ("q", "dead"):
        cluster["n2"].run("queue", "create", name)
    censor.hide_queues("q", "dead")
    with censor.allowing_reads():  # An update waits for the queue's owner, which may be n2.
        cluster["n1"].run("queue", "update", "q", "--dead-letter", "dead")
    delete_dead(cluster["n1"])
    assert "dead" in queues(cluster["n2"])
    with censor.allowing_reads():
        cluster["n2"].run("queue", "update", "q", "--ttl", "1h")
    assert "dead" in queues(cluster["n1"])


def test_bringing_it_back_needs_the_right_that_naming_it_needs(lab):
    security = Security(lab)
    narrow = security.env(security.key("narrow", admin="q"))
    wide = security.env(security.key("wide", admin="q", produce="dead"))
    node = lab.standalone(security=security)
    node.run(*CREATE)
    node.run("queue", "update", "q", "--ttl", "1h", env=narrow)
    delete_dead(node)
    update = ("queue", "update", "q", "--ttl", "2h")
    assert "produce=dead" in node.run(*update, env=narrow, status=1).stderr
    assert queues(node) == {"q"}
    node.run(*update, env=wide)
    assert queues(node) == {"q", "dead"}


def test_a_redriven_message_is_in_no_other_groups_depth(node):
    def depth(group):
        return node.json("queue", "show", "q", "--group", group)["depth"]

    def metric():
        found = re.search(
            r'^shardq_queue_messages\{.*"late".* (\d+)$', node.get("/metrics")[1], re.M
        )
        return found and int(found[1])

    node.run(*CREATE, "--max-deliveries", 1, "--retain", "1h")
    node.run("enqueue", "q", "failed")
    node.run("nack", "q", node.json("receive", "q")["receipt"])
    wait_for(lambda: depth("default") == 0, "the dead letter to leave")
    node.run("queue", "redrive", "dead", "--yes")
    node.run("enqueue", "q", "fresh")

    node.run("group", "create", "q", "late")
    assert (depth("default"), depth("late")) == (2, 2)
    wait_for(lambda: metric() == 2, lambda: f"a depth of 2 in the metrics, not {metric()}")
    assert node.run("dequeue", "q", "--all", "--group", "late").lines == ["failed", "fresh"]
    node.run("group", "seek", "q", "late", "--seq", 1, "--yes")
    assert depth("late") == 2
    node.restart()
    assert (depth("default"), depth("late")) == (2, 2)


@pytest.mark.parametrize("names", ["ab", "abc"])
def test_a_message_that_goes_round_a_circle_of_queues_does_not_multiply(node, names):
    for name in names:
        node.run("queue", "create", name)
        node.run("group", "create", name, "second")
    for name, following in zip(names, names[1:] + names[0], strict=True):
        node.run("queue", "update", name, "--ttl", "20ms", "--dead-letter", following)
    node.run("enqueue", "a", "once")

    def tail():
        return node.json("queue", "show", "a")["partitions"][0]["tail"]

    # It is new to both groups of each queue, so it doubles once in each.
    copies = 2 ** len(names)
    wait_for(lambda: tail() > 10 * copies, "it to go round ten times")
    node.run("queue", "update", "a", "--ttl", 0)

    def depths():
        return [sum(each["depth"] for each in groups_of(node, name)) for name in names]

    wait_for(lambda: depths() == [copies] + [0] * (len(names) - 1), "it to come to rest")


def groups_of(node, queue):
    return node.run("group", "list", queue, "--json").objects
