import pytest
from harness import Lab
from harness.api import Api


@pytest.fixture(scope="module")
def shared_node(tmp_path_factory):
    """A standalone node for a file's tests, each of which uses queues of its own."""
    with Lab(tmp_path_factory.mktemp("api")) as lab:
        yield lab.standalone(http_hosts="mq.example.com, other.example.com")


@pytest.fixture
def api(shared_node):
    return Api(shared_node)
