"""The id by which a client tells its own cluster from another."""

import pytest
from harness import Cluster
from harness.wire import ID, LIST_QUEUES, Wire

CLUSTER_ID = 6


def cluster_id(node):
    with Wire(node.address) as connection:
        return connection.welcome[CLUSTER_ID]


def test_a_standalone_node_keeps_an_id_of_its_own(lab, node):
    first = cluster_id(node)
    assert cluster_id(node.restart()) == first
    assert cluster_id(lab.standalone()) != first


def test_a_cluster_serves_only_clients_that_it_has_told_its_one_id(lab):
    cluster = Cluster(lab, replicas=2)
    cluster.etcd.members[0].freeze()
    with Wire(cluster.define().start().address) as early:
        assert CLUSTER_ID not in early.welcome
        cluster.etcd.members[0].thaw()
        first, second = cluster.form(1).nodes
        with pytest.raises(ConnectionResetError):
            early.ask({ID: 2, LIST_QUEUES: {}})
    assert cluster_id(first) == cluster_id(second)
