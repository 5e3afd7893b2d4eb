"""Two standalone sites for a file's tests, each of which has queue names of its own."""

import pytest
from harness import Lab
from harness.sites import Sites


@pytest.fixture(scope="module")
def shared_sites(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("sites")) as lab:
        yield lab.standalone(), lab.standalone()


@pytest.fixture
def sites(shared_sites):
    with Sites(*shared_sites) as sites:
        yield sites


@pytest.fixture
def own_sites(lab):
    """For a test that harms a site, or mirrors all of its queues."""
    with Sites(lab.standalone(), lab.standalone()) as sites:
        yield sites
