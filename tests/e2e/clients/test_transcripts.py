"""The rules of retrying in docs/protocol.md, which every client must keep."""

from contextlib import ExitStack

import pytest

from clients.driver import COMMANDS, Driver
from clients.fake_nodes import FakeNodes
from clients.transcript import Player, read_transcripts

TRANSCRIPTS = read_transcripts()


@pytest.fixture(scope="module")
def idle_drivers():
    """A driver that has passed a transcript is used for the next, which saves starting another."""
    drivers = {}
    yield drivers
    for driver in drivers.values():
        driver.__exit__(None)


@pytest.mark.parametrize("name", TRANSCRIPTS)
@pytest.mark.parametrize("client", COMMANDS)
def test_transcript(client, name, idle_drivers):
    with FakeNodes() as nodes, ExitStack() as on_failure:
        driver = on_failure.enter_context(idle_drivers.pop(client, None) or Driver(client))
        Player(nodes, driver).play(TRANSCRIPTS[name])
        on_failure.pop_all()
    idle_drivers[client] = driver
