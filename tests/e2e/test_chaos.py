"""Short chaos runs, with each of a few faults once. scripts/chaos makes long ones."""

import pytest

from chaos import network
from chaos.run import Run


def survive(lab, *kinds, secure=False):
    run = Run(lab, size=3, seed=1, kinds=kinds, secure=secure)
    for kind in kinds:
        run.deal(kind)
    answered = {call.kind for call in run.finish() if call.messages}
    assert answered >= {"enqueue", "pipeline", "dequeue", "peek", "receive", "ack", "nack"}


def test_kills_freezes_and_ring_changes_break_no_promise(lab):
    survive(lab, "freeze-owner", "wipe", "kill-everything", "resize")


@pytest.mark.skipif(not network.available(), reason="network namespaces need root")
def test_network_partitions_break_no_promise_with_tls_and_keys(lab):
    survive(lab, "isolate-owner", "mute-owner", "split", secure=True)
