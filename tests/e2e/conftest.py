"""Fixtures for tests on real processes. $SHARDQ_BIN names the program (default build/shardq)."""

from functools import partial

import pytest
from harness import Cluster, Lab
from harness.last_release import RELEASED_LOAD
from harness.sdk import Boto, DebianBoto, debian_python


def pytest_runtest_setup(item):
    if item.get_closest_marker("last_release") and not RELEASED_LOAD.exists():
        pytest.skip("`scripts/test last_release` has not built the last release from git history")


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


@pytest.fixture(scope="module")
def shared_node(tmp_path_factory):
    """A standalone node for those of a file's tests that do it no harm."""
    with Lab(tmp_path_factory.mktemp("shared")) as lab:
        yield lab.standalone()


@pytest.fixture(scope="module")
def shared_cluster(tmp_path_factory):
    """A cluster for those of a file's tests that do it no harm."""
    with Lab(tmp_path_factory.mktemp("shared")) as lab:
        yield Cluster(lab).form(3)


@pytest.fixture
def use_released_load(monkeypatch):
    """Gives every Workload the last release's load program, run with a version's libshardq.so."""

    def use(library):
        monkeypatch.setattr("chaos.workload.PROGRAM", RELEASED_LOAD)
        monkeypatch.setenv("LD_LIBRARY_PATH", str(library.program.parent))

    return use


@pytest.fixture(scope="session")
def debian_boto():
    with debian_python() as process:
        yield partial(DebianBoto, process)


@pytest.fixture(params=["json", "query"])
def boto(request):
    """Makes SQS clients: those of the current boto3, and in a second run those of Debian's."""
    return Boto if request.param == "json" else request.getfixturevalue("debian_boto")
