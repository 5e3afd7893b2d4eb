"""A client that makes no call while every node that it knows is replaced."""

import pytest
from harness import Cluster
from harness.wire import ID, PING, Wire

from clients.driver import COMMANDS, Driver


@pytest.fixture
def lone_cluster(lab):
    return Cluster(lab, replicas=1).form(1)


@pytest.mark.parametrize("client", COMMANDS)
def test_an_idle_client_finds_the_nodes_that_replace_all_that_it_knew(lone_cluster, client):
    (old,) = lone_cluster.nodes
    with Driver(client) as driver:
        assert driver.call("open", old.address, 10) == "ok"
        assert driver.call("enqueue", "before") == "1"
        lone_cluster.form(1).run("node", "drain", old.name, "--yes")
        old.finish()
        assert driver.call("enqueue", "after") == "2"
        assert driver.call("close") == "ok"


def test_a_client_that_has_not_asked_gets_nothing_but_answers(lone_cluster):
    with Wire(lone_cluster.nodes[0].address) as connection:
        lone_cluster.form(1)
        assert connection.ask({ID: 2, PING: {}})[ID] == 2
