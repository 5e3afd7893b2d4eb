import re

import pytest


@pytest.fixture
def queue(request):
    """A name that no other test of the file has."""
    return re.sub(r"\W", "-", request.node.name)[-70:].strip("-")
