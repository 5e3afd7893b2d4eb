"""The rules of retrying in docs/protocol.md, which every client must keep."""

from contextlib import ExitStack

import pytest

from clients.driver import COMMANDS, Driver
from clients.fake_nodes import FakeNodes
from clients.transcript import Player, read_transcripts

TRANSCRIPTS = read_transcripts()
PYTHON_FAILS = {
    "an_owner_whose_address_leads_to_another_cluster_is_forwarded_to",
    "another_cluster_behind_the_only_address_is_sent_nothing",
    "a_forgotten_connection_is_replaced",
    "a_repeat_carries_the_latest_settled_across_a_restart",
    "full_after_unavailable_is_unknown",
    "no_group_after_a_lost_dequeue_is_unknown",
    "a_stale_nack_after_a_lost_one_is_unknown",
    "exists_after_a_lost_creation_is_unknown",
}


@pytest.fixture(scope="module")
def idle_drivers():
    """A driver that has passed a transcript is used for the next, which saves starting another."""
    drivers = {}
    yield drivers
    for driver in drivers.values():
        driver.__exit__(None)


@pytest.mark.parametrize("name", TRANSCRIPTS)
@pytest.mark.parametrize("client", COMMANDS)
def test_transcript(client, name, idle_drivers, request):
    if client == "python" and name in PYTHON_FAILS:
        request.applymarker(pytest.mark.xfail(strict=True))
    with FakeNodes() as nodes, ExitStack() as on_failure:
        driver = on_failure.enter_context(idle_drivers.pop(client, None) or Driver(client))
        Player(nodes, driver).play(TRANSCRIPTS[name])
        on_failure.pop_all()
    idle_drivers[client] = driver
