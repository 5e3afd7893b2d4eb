"""Short chaos runs, with each of a few faults once. scripts/chaos makes long ones."""

import pytest
from harness import wait_for

from chaos import network, starvation
from chaos.run import Run
from chaos.workload import SPLIT, SPLIT_WORK, STREAM, Workload


def survive(lab, *kinds, **options):
    run = Run(lab, size=3, seed=1, kinds=kinds, **options)
    for kind in kinds:
        run.deal(kind)
    calls = run.finish()
    answered = {call.kind for call in calls if call.messages and not call.error}
    assert answered >= {"enqueue", "pipeline", "dequeue", "peek", "receive", "ack", "nack"}
    return calls


def test_kills_freezes_and_ring_changes_break_no_promise(lab):
    survive(lab, "freeze-owner", "wipe", "kill-everything", "resize")


@pytest.mark.skipif(not network.available(), reason="network namespaces need root")
def test_network_partitions_break_no_promise_with_tls_and_keys(lab):
    survive(lab, "isolate-owner", "mute-owner", "split", secure=True)


def test_verdicts_are_true_in_every_partition(lab):
    kinds = ["full-disk", "starve-owner" if starvation.available() else "freeze-owner"]
    calls = survive(lab, *kinds, queues=[SPLIT, SPLIT_WORK], failures=True)
    read = [call for call in calls if call.kind in ("dequeue", "receive")]
    for queue in (SPLIT, SPLIT_WORK):
        used = {
            each.partition for call in read if call.queue == queue.name for each in call.messages
        }
        assert used == {0, 1, 2}
    assert {"full", "invalid request"} <= {call.status for call in calls}


def test_an_enqueue_that_was_given_up_is_found_stored(lab):
    node = lab.standalone()
    load = Workload(node, queues=[STREAM], failures=True).start()

    def bodies(chosen):
        return {each.body for call in load.calls() if chosen(call) for each in call.messages}

    def stored_after_a_freeze():
        node.freeze()
        before = len(bodies(lambda call: call.error))
        wait_for(lambda: len(bodies(lambda call: call.error)) > before, "a failed enqueue")
        node.thaw()
        load.wait_progress()
        unknown = bodies(lambda call: call.unknown and call.kind == "enqueue")
        return unknown & bodies(lambda call: call.kind == "dequeue")

    wait_for(stored_after_a_freeze, "an unknown outcome that was a success")
    load.finish()
