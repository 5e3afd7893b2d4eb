"""The tests of the Python package share a node for each file, and have a queue each on it."""

import sys
import textwrap

import pytest
import shardq
from harness import ROOT

NEWEST_PYTHON = ROOT / ".venv" / "newest" / "bin" / "python"


@pytest.fixture
def node(shared_node):
    return shared_node


@pytest.fixture
def client(node):
    with shardq.Client(node.address) as client:
        yield client


@pytest.fixture
def queue(client, node):
    return client.queue(node.lab.name("q"))


@pytest.fixture
def newest_python():
    if not NEWEST_PYTHON.exists():
        pytest.skip("scripts/test installs the newest Python only if micromamba is there")
    return NEWEST_PYTHON


@pytest.fixture(params=["oldest", "newest"])
def each_python(request):
    return sys.executable if request.param == "oldest" else request.getfixturevalue("newest_python")


@pytest.fixture
def start(lab, node, queue):
    """Starts a program, which is given `shardq`, `os`, `sys`, SERVER and the name QUEUE."""

    def start(text, python=sys.executable, server=node.address):
        heading = f"import os, sys, shardq\nSERVER, QUEUE = {server!r}, {queue.name!r}\n"
        env = {"PYTHONPATH": shardq.__path__[0].removesuffix("shardq"), "PYTHONUNBUFFERED": "1"}
        return lab.spawn(python, "-c", heading + textwrap.dedent(text), env=env)

    return start
