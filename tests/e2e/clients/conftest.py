import re

import pytest
from harness import Lab


@pytest.fixture(scope="module")
def shared_node(tmp_path_factory):
    """A standalone node for those of a file's tests that do it no harm."""
    with Lab(tmp_path_factory.mktemp("shared")) as lab:
        yield lab.standalone()


@pytest.fixture
def queue(request):
    """A name that no other test of the file has."""
    return re.sub(r"\W", "-", request.node.name)[-70:].strip("-")
