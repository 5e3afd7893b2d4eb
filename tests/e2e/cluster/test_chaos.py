"""Short chaos runs, with each of a few faults once. scripts/chaos makes long ones."""

import os
import random
from types import SimpleNamespace

import pytest
from harness import wait_for

from chaos import network, starvation
from chaos.run import Run
from chaos.workload import SPLIT, SPLIT_WORK, STREAM, Role, Workload


def survive(lab, *kinds, **options):
    run = Run(lab, size=3, seed=1, kinds=kinds, **options)
    for kind in kinds:
        run.deal(kind)
    calls = run.finish()
    answered = {call.kind for call in calls if call.messages and not call.error}
    assert answered >= {"enqueue", "pipeline", "dequeue", "peek", "receive", "ack", "nack"}
    return calls


def test_kills_freezes_and_ring_changes_break_no_promise_and_no_verdict(lab):
    kinds = ["freeze-owner", "wipe", "full-disk", "kill-everything", "resize"]
    kinds += ["starve-owner"] if starvation.available() else []
    calls = survive(lab, *kinds, queues=[SPLIT, SPLIT_WORK], failures=True, python=True)
    for kind in ("dequeue", "receive"):
        taken = [message for call in calls if call.kind == kind for message in call.messages]
        assert {message.partition for message in taken} == {0, 1, 2}
    for client in ("-Client", "-AsyncClient"):
        assert any(client in call.source and call.messages and not call.error for call in calls)
    assert {"full", "invalid request"} <= {call.status for call in calls}


@pytest.mark.skipif(not network.available(), reason="network namespaces need root")
def test_network_partitions_break_no_promise_with_tls_and_keys(lab):
    survive(lab, "isolate-owner", "mute-owner", "split", secure=True, python=True)


def test_kafkas_clients_break_no_promise_through_kills_and_freezes(lab):
    kinds = ["freeze-owner", "kill-all"]
    run = Run(lab, size=3, seed=1, kinds=kinds, kafka=True, queues=[STREAM])
    for kind in kinds:
        run.deal(kind)
    run.finish()
    seen = {event.kind for event in run.kafka_events if not event.error}
    assert seen == {"sent", "stored", "read", "commit", "fetched", "delivered", "accepted"}


def test_an_enqueue_that_was_given_up_is_found_stored(lab):
    node = lab.standalone()
    load = Workload(node, queues=[STREAM])
    load.roles = [*load.roles, Role("enqueue", STREAM.name, 4, 10, timeout_ms=700)]
    load.start()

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


@pytest.mark.skipif(not starvation.available(), reason="undoing the idle policy needs root")
def test_starvation_takes_every_thread_and_ends(lab):
    node = lab.standalone()
    run = SimpleNamespace(lab=lab, random=random.Random(1), note=print)

    def scheduling():
        threads = map(int, os.listdir(f"/proc/{node.pid}/task"))
        return {(os.sched_getscheduler(each), len(os.sched_getaffinity(each))) for each in threads}

    before = scheduling()
    with starvation.starved(run, [node]):
        assert scheduling() == {(os.SCHED_IDLE, 1)}
    assert scheduling() == before
    assert [process for process in lab.processes if process.running] == [node]
