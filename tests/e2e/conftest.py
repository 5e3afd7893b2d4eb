"""Fixtures for tests on real processes. $SHARDQ_BIN names the program (default build/shardq)."""

import pytest
from harness import Cluster, Lab


@pytest.fixture
def lab(tmp_path):
    """Owns the test's processes. A crash or a sanitizer report in any of them fails the test."""
    with Lab(tmp_path) as lab:
        yield lab


@pytest.fixture
def node(lab):
    """A standalone node that is ready."""
    return lab.standalone()


@pytest.fixture
def cluster(lab):
    """A healthy cluster of the nodes n1, n2 and n3, on one etcd member."""
    return Cluster(lab).form(3)
