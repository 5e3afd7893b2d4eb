"""The checker of copies passes every state that a source had, and names each that it never had.

Times here are in seconds. Message n has the body n, and a lease lasts 10 s.
"""

import pytest

from chaos import checker
from chaos.checker import Queue
from chaos.history import Message
from chaos.made_up import SECOND, ack, call, dead, lease, m, nack, put, span, take
from chaos.mirror.checker import check
from chaos.mirror.history import HANDED_OVER, Look, Seen, Switch, as_one_site

STREAM = Queue("q", groups=("default", "other"))
WORK = Queue("q", groups=("default", "other"), max_deliveries=2, dead_letter="dead")


def seen(seq, **fields):
    return Seen(seq, **{"body": seq} | fields)


def look(kind, when, messages=(), **fields):
    messages = [each if isinstance(each, Seen) else seen(each) for each in messages]
    return Look(kind, *span(when), messages, **fields)


def show(when, tail, pointer=0, **fields):
    return look("show", when, tail=tail, pointer=pointer, **{"depth": tail - pointer} | fields)


def peek(when, *messages, **fields):
    return look("peek", when, messages, **fields)


def read(when, *messages, first=1, **fields):
    return look("read", when, messages, first=first, **fields)


def broken_rules(queue, calls, *copies, at_sources=()):
    return {violation.rule for violation in check([queue], calls, copies, at_sources)}


# The group `other` takes 1 between the two takes of `default`.
TAKEN = [put(0, 1, 2), put(1, 3), take(2, 1), take(3, 1, group="other"), take(4, 2)]
GIVEN_UP = [put(0, 1, 2), take(2, error="outcome unknown", patient=False), take(4, 2)]
IN_TURN = [put(0, 1, 2, 3), lease(1, 1, 2, 3), ack(2, 2), ack(3, 3), ack(4, 1)]
AT_ONCE = [put(0, 1, 2, 3), lease(1, 1, 2, 3), ack((2, 4), 2), ack(3, 3), ack(5, 1)]
# 1 fails twice, and 2 is acked between its deliveries.
FAILING = [put(0, 1, 2), lease(1, 1, 2), nack(2, 1), ack(3, 2), lease(4, 1, nth=2)]
FAILING += [nack(5, 1, nth=2), dead(9, 1)]
ONCE, TWICE = seen(1, deliveries=1), seen(1, deliveries=2)
OTHERS = peek(9, ONCE, group="other")

GOOD = {
    "far behind": (STREAM, TAKEN, [show(9, 0), show(10, 2), read(11, 1, 2), show(12, 2, 1)]),
    "messages ahead of progress": (STREAM, TAKEN, [show(9, 3), show(10, 3, group="other")]),
    "groups in step": (STREAM, TAKEN, [show(9, 3, 1), show(10, 3, group="other"), show(11, 3, 2)]),
    "copied before the answer": (STREAM, [put((0, 9), 1), take((2, 9), 1)], [show(3, 1, 1)]),
    "trimmed": (STREAM, TAKEN, [read(9, 2, 3)]),
    "a dequeue that was given up": (STREAM, GIVEN_UP, [show(3, 2, 1)]),
    "acks in turn": (WORK, IN_TURN, [peek(9, 1, 2, 3), peek(10, 1, 3), show(11, 3, 3)]),
    "acks at once": (WORK, AT_ONCE, [show(8, 3), peek(9, 1, 2, short=True)]),
    "a peek that is cut off": (WORK, IN_TURN, [show(8, 3), peek(9, 1), peek(10, 1, 2, 3)]),
    "deliveries": (WORK, FAILING, [peek(6, ONCE, 2), peek(7, TWICE, short=True)]),
    "done while it was counted": (WORK, FAILING, [peek(6, TWICE), peek(7, 1)]),
    "a letter in both copies": (WORK, FAILING, [show(6, 1, queue="dead"), show(7, 2, depth=1)]),
    "a letter moves": (WORK, FAILING, [show(6, 0, queue="dead"), show(7, 2, 2)]),
    "a letter has moved": (WORK, FAILING, [show(6, 2, 2), show(7, 1, queue="dead")]),
}

BAD = [
    ("copy ahead", STREAM, TAKEN, [show(9, 4)]),
    ("copy ahead", STREAM, TAKEN, [show(0, 3)]),
    ("copy ahead", STREAM, TAKEN, [read(9, 3, 4, first=3)]),
    ("copy ahead", STREAM, TAKEN, [show(9, 3, 3)]),
    ("copy ahead", STREAM, TAKEN, [show(3, 3, 2)]),
    ("copy ahead", STREAM, TAKEN, [show(9, 0, 1)]),
    ("copy ahead", STREAM, GIVEN_UP, [show(1, 2, 1)]),
    ("copy ahead", WORK, IN_TURN, [peek(1, 1, 3)]),
    ("copy ahead", WORK, IN_TURN[:2], [show(99, 3, 1)]),
    ("copy ahead", WORK, IN_TURN, [peek(9, TWICE)]),
    ("copy ahead", WORK, FAILING, [peek(3, TWICE)]),
    ("copy ahead", WORK, FAILING, [show(4, 2, 2)]),
    ("copy ahead", WORK, FAILING, [show(4, 1, queue="dead")]),
    ("copy altered", STREAM, TAKEN, [read(9, seen(1, body=9))]),
    ("copy altered", STREAM, TAKEN, [read(9, seen(1, key=9))]),
    ("copy altered", STREAM, [put(0, m(1, dedup_id=7))], [read(9, 1)]),
    ("copy altered", WORK, IN_TURN, [read(8, seen(1, id="a")), peek(9, seen(1, id="b"))]),
    ("copy altered", WORK, FAILING, [read(9, seen(1, body=2), queue="dead")]),
    ("copy has half a batch", STREAM, TAKEN, [show(9, 1)]),
    ("hole in copy", STREAM, TAKEN, [read(9, 3)]),
    ("hole in copy", STREAM, TAKEN, [read(2, 2, 3)]),
    ("copy went back", STREAM, TAKEN, [show(9, 3), show(10, 2)]),
    ("copy went back", STREAM, TAKEN, [read(9, 1, 2, 3), show(10, 2)]),
    ("copy went back", STREAM, TAKEN, [show(9, 3, 2), show(10, 3, 1)]),
    ("copy went back", WORK, IN_TURN, [peek(9, 1, 3), peek(10, 1, 2, 3)]),
    ("gap in progress", STREAM, TAKEN, [show(9, 3, 2), show(10, 3, group="other")]),
    ("gap in progress", STREAM, TAKEN, [show(9, 3, depth=2)]),
    ("gap in progress", WORK, IN_TURN, [show(8, 3), peek(9, 1, 2, short=True)]),
    ("gap in progress", WORK, IN_TURN, [peek(9, 2, 3)]),
    ("gap in progress", WORK, FAILING, [peek(9, TWICE, 2), peek(10, TWICE, 2)]),
    ("gap in progress", WORK, [*FAILING, lease(6, 1, group="other")], [OTHERS, peek(10, ONCE)]),
    ("copy went back", WORK, FAILING, [peek(9, TWICE), peek(10, ONCE)]),
    ("dead letter in neither copy", WORK, FAILING, [show(6, 2, 2), show(7, 0, queue="dead")]),
]


@pytest.mark.parametrize("name", GOOD)
def test_a_state_that_the_source_had_passes(name):
    assert broken_rules(*GOOD[name]) == set()


@pytest.mark.parametrize(("rule", "queue", "calls", "looks"), BAD)
def test_a_state_that_the_source_never_had_is_named(rule, queue, calls, looks):
    assert broken_rules(queue, calls, looks) == {rule}


def test_a_copy_that_was_made_anew_may_stand_before_the_last():
    assert broken_rules(STREAM, TAKEN, [show(9, 3, 2)], [show(10, 2)]) == set()


@pytest.mark.parametrize("changed", [{}, {"id": "b"}, {"enqueued_at": 2}])
def test_ids_and_times_are_those_seen_at_the_source(changed):
    first = seen(1, id="a", enqueued_at=1)
    copy = [read(9, first._replace(**changed))]
    found = broken_rules(STREAM, TAKEN, copy, at_sources=[read(1, first)])
    assert found == ({"copy altered"} if changed else set())


def test_partitions_are_copied_each_at_its_own_pace():
    second = m(1, partition=1)
    calls = [put(0, 1), put(1, second), take(2, 1), take(3, second)]
    looks = [show(8, 1, 1, partition=1), show(9, 1)]
    assert broken_rules(Queue("q", partitions=2), calls, looks) == set()


# The switch lasts from 10 to 20 s.
REFUSED = f"invalid request: queue q {HANDED_OVER}"
DOUBTED = f"outcome unknown: queue q {HANDED_OVER}"
PLAIN, PLAIN_WORK = Queue("q"), Queue("q", max_deliveries=3, dead_letter="dead")
UNSTORED = Message(0, body=1)
LAPSED = [put(0, 1), lease(1, 1), ack(15, 1, error=REFUSED)]
AGAIN = m(1, deliveries=2, receipt=1)

SWITCHES = [
    (None, PLAIN, [put(0, 1), take(11), take(15, error=REFUSED), take(21, 1)]),
    (None, PLAIN, [put(15, UNSTORED, error=REFUSED)]),
    (None, PLAIN, [put(0, 1, 2), take(15, 1, max_count=2, error=DOUBTED), take(21, 2)]),
    (None, PLAIN_WORK, [*LAPSED, lease(16, error=REFUSED), lease(21, 1, nth=2), ack(22, 1, nth=2)]),
    (None, PLAIN_WORK, [*LAPSED, call("receive", 21, [AGAIN], 10), ack(22, 1)]),
    ("lost", PLAIN, [put(0, 1), take(15, error=DOUBTED)]),
    ("duplicate", PLAIN, [put(0, 1), take(11, 1), take(21, 1)]),
    ("seq reused", PLAIN, [put(11, 1), put(21, m(1, body=9)), take(22, 1)]),
    ("refused but stored", PLAIN, [put(15, UNSTORED, error=REFUSED), take(21, 1)]),
    ("stale empty", PLAIN, [put(11, 1), take(21), take(22, 1)]),
    ("failed", PLAIN, [take(15, error="unavailable: no owner")]),
    ("failed", PLAIN, [take(5, error=REFUSED, patient=False)]),
    ("delivery count", PLAIN_WORK, [*LAPSED, lease(21, 1), ack(22, 1)]),
]


@pytest.mark.parametrize(("rule", "queue", "calls"), SWITCHES)
def test_a_switch_excuses_only_refusals_and_deliveries_held_back(rule, queue, calls):
    joined = list(as_one_site(calls, [Switch(10 * SECOND, 20 * SECOND)]))
    assert {each.rule for each in checker.check([queue], joined)} == ({rule} if rule else set())
