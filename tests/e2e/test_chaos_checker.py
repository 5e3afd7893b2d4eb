"""The checker passes what a correct queue can do, and names each thing that it cannot.

Times here are in seconds. Message n has the body n, and a lease lasts 10 s.
"""

import pytest

from chaos import model
from chaos.checker import Queue, check
from chaos.history import Call, Message

SECOND = 1_000_000
STREAM = Queue("q")
WORK = Queue("q", max_deliveries=2, dead_letter="dead")


def call(kind, when, messages, duration=0, **fields):
    """`when` is (start, end), or the start of a call that takes half a second."""
    start, end = when if isinstance(when, tuple) else (when, when + 0.5)
    messages = [each if isinstance(each, Message) else m(each) for each in messages]
    fields.setdefault("max_count", max(1, len(messages)))
    return Call(kind, start * SECOND, end * SECOND, messages, duration=duration * SECOND, **fields)


def m(seq, **fields):
    return Message(seq, **{"body": seq} | fields)


def put(when, *messages, **fields):
    return call("enqueue", when, messages, **fields)


def take(when, *messages, **fields):
    return call("dequeue", when, messages, **fields)


def peek(when, *messages, **fields):
    return call("peek", when, messages, **fields)


def lease(when, *seqs, nth=1, key=0, **fields):
    messages = [m(seq, deliveries=nth, receipt=nth, key=key) for seq in seqs]
    return call("receive", when, messages, duration=10, **fields)


def settle(kind, when, *seqs, nth=1, stale=False, **fields):
    return call(kind, when, [m(seq, receipt=nth, ignored=stale) for seq in seqs], **fields)


def ack(when, *seqs, **fields):
    return settle("ack", when, *seqs, **fields)


def nack(when, *seqs, **fields):
    return settle("nack", when, *seqs, **fields)


def dead(when, *origins):
    letters = [m(seq, body=origin, origin=origin) for seq, origin in enumerate(origins, 1)]
    return take(when, *letters, queue="dead")


def broken_rules(queue, calls):
    return {violation.rule for violation in check([queue], calls)}


FIRST = m(1, dedup_id=7)
REPEAT = m(1, body=9, dedup_id=7, ignored=True)

GOOD_STREAMS = {
    "in turn": [put(0, 1, 2), peek(1, 1, 2), take(2, 1), peek(3, 2), take(4, 2), take(5), peek(6)],
    "producers overlap": [put((0, 3), 2), put((1, 2), 1), take(4, 1, 2)],
    "consumers overlap": [put(0, 1, 2), take((1, 4), 1), take((2, 3), 2)],
    "read before the acknowledgement": [put((0, 5), 1), take(1), take(2, 1)],
    "empty beside a slow dequeue": [put(0, 1), take((1, 9), 1), take(2), peek(3)],
    "pipelines interleave": [call("pipeline", (0, 3), [1, 3]), put(1, 2), take(4, 1, 2, 3)],
    "a dedup id repeats": [put(0, FIRST), take(1, 1), put(2, REPEAT, 2), take(3, 2)],
}

BAD_STREAMS = [
    ("failed", [put(0, 1, error="outcome unknown")]),
    ("lost", [put(0, 1, 2), take(1, 1)]),
    ("lost", [put(0, 1)]),
    ("duplicate", [put(0, 1), take(1, 1), take(2, 1)]),
    ("hole", [put(0, 1), put(1, 3), take(2, 1, 3)]),
    ("hole", [put(0, 2), take(1, 2)]),
    ("seq reused", [put(0, 1), put(1, m(1, body=9)), take(2, 1)]),
    ("reordered", [put(0, 2), put(1, 1), take(2, 1, 2)]),
    ("reordered", [call("pipeline", 0, [2, 1]), take(1, 1, 2)]),
    ("reordered", [put(0, 1, 2), take(1, 2), take(2, 1)]),
    ("reordered", [put(0, 1, 2), take(1, 2, 1)]),
    ("torn batch", [put((0, 2), 1, 3), put(1, 2), take(3, 1, 2, 3)]),
    ("torn batch", [put((0, 5), 1, 2), peek(1, 1, max_count=5), take(6, 1, 2)]),
    ("phantom", [put(0, 1), take(1, 1, 2)]),
    ("phantom", [take(0, 1), put(1, 1)]),
    ("altered", [put(0, 1), take(1, m(1, body=9))]),
    ("altered", [put(0, 1), take(1, m(1, key=9))]),
    ("too many", [put(0, 1, 2), take(1, 1, 2, max_count=1)]),
    ("stale empty", [put(0, 1), take(1), take(2, 1)]),
    ("stale empty", [put(0, 1), peek(1), take(2, 1)]),
    ("stale empty", [put((0, 9), 1), peek(1, 1), peek(2), take(3, 1)]),
    ("stale empty", [put(0, 1), put(1, 2), take(2, 1, max_count=5), take(3, 2)]),
    ("stale peek", [put(0, 1), take(1, 1), peek(2, 1)]),
    ("stale peek", [put(0, 1, 2), take((1, 9), 1), peek(2, 2), peek(3, 1), take(10, 2)]),
    ("skipped", [put(0, 1, 2), peek(1, 2), take(2, 1, 2)]),
    ("skipped", [put(0, 1, 2, 3), peek(1, 1, 3), take(2, 1, 2, 3)]),
    ("dedup", [put(0, FIRST), put(1, m(2, dedup_id=7)), take(2, 1, 2)]),
    ("dedup", [put(0, 1), put(1, REPEAT), take(2, 1)]),
    ("dedup", [put(0, REPEAT), put(1, FIRST), take(2, 1)]),
]

ONE = [put(0, 1), lease(1, 1)]
TWO = [put(0, 1, 2), lease(1, 1)]
LAPSED = [*ONE, lease(12, 1, nth=2)]

GOOD_WORK = {
    "in turn": [*TWO, lease(2), ack(3, 1), lease(4, 2), ack(5, 2), lease(6)],
    "a run": [
        put(0, 1, 2),
        lease(1, 1, 2),
        ack(2, 2),
        nack(3, 1),
        lease(4, 1, nth=2),
        ack(5, 1, nth=2),
    ],
    "keys in parallel": [put(0, 1, m(2, key=5)), lease(1, 2, key=5), lease(2, 1), ack(3, 1, 2)],
    "a late ack is stale": [*LAPSED, ack(13, 1, stale=True), ack(14, 1, nth=2)],
    "a late ack finds it done": [*LAPSED, ack(13, 1, nth=2), ack(14, 1)],
    "a repeated ack": [*ONE, ack(2, 1, stale=True)],
    "a dead letter frees its key": [
        *TWO,
        lease(12, 1, nth=2),
        lease(23, 2),
        ack(24, 2),
        dead(25, 1),
    ],
    "a delay passes": [
        *ONE,
        nack(2, 1, duration=3),
        lease(3),
        lease(5, 1, nth=2),
        ack(6, 1, nth=2),
    ],
}

BAD_WORK = [
    ("lost", [put(0, 1)]),
    ("lost", [*ONE, nack(2, 1)]),
    ("lost", LAPSED),
    ("delivery count", [*ONE, lease(12, 1), ack(13, 1)]),
    ("delivery count", [*LAPSED, lease(23, 1, nth=3), ack(24, 1, nth=3)]),
    ("acked came back", [*ONE, ack(2, 1), lease(3, 1, nth=2), ack(4, 1, nth=2)]),
    ("acked came back", [*LAPSED, ack(13, 1), ack(14, 1, nth=2)]),
    ("late receipt", [*LAPSED, nack(13, 1), ack(14, 1, nth=2)]),
    ("delay cut short", [*ONE, nack(2, 1, duration=5), lease(3, 1, nth=2), ack(4, 1, nth=2)]),
    ("key shared", [*ONE, lease(2, 1, nth=2), ack(3, 1, nth=2)]),
    ("key shared", [*LAPSED, settle("extend", 5, 1, duration=10), ack(13, 1, nth=2)]),
    ("key order", [put(0, 1, 2), lease(1, 2), ack(2, 2), lease(3, 1), ack(4, 1)]),
    ("key order", [put(0, 1, 2), lease(1, 2, 1), ack(2, 1, 2)]),
    ("key order", [put(0, 1, 2, 3), lease(1, 1, 3), ack(2, 1, 3), lease(3, 2), ack(4, 2)]),
    ("stale empty", [*TWO, ack(2, 1), lease(3), lease(4, 2), ack(5, 2)]),
    ("stale empty", [put(0, 1), lease(1), lease(2, 1), ack(3, 1)]),
    ("dead letter", [*LAPSED, dead(30, 1, 1)]),
    ("dead letter", [*LAPSED, ack(13, 1, nth=2), dead(30, 1)]),
    ("dead letter", [*ONE, ack(2, 1), dead(30, 1)]),
    ("altered", [*LAPSED, take(30, m(1, body=9, origin=1), queue="dead")]),
]


@pytest.mark.parametrize("name", GOOD_STREAMS)
def test_a_good_stream_passes(name):
    assert check([STREAM], GOOD_STREAMS[name]) == []


@pytest.mark.parametrize(("rule", "calls"), BAD_STREAMS)
def test_a_bad_stream_breaks_its_rule(rule, calls):
    assert broken_rules(STREAM, calls) == {rule}


@pytest.mark.parametrize("name", GOOD_WORK)
def test_good_work_passes(name):
    assert check([WORK], GOOD_WORK[name]) == []


@pytest.mark.parametrize(("rule", "calls"), BAD_WORK)
def test_bad_work_breaks_its_rule(rule, calls):
    assert broken_rules(WORK, calls) == {rule}


def test_every_group_must_get_every_message():
    queue = Queue("q", groups=("default", "audit"), max_deliveries=2, dead_letter="dead")
    calls = [*ONE, ack(2, 1)]
    assert broken_rules(queue, calls) == {"lost"}
    assert check([queue], [*calls, lease(1, 1, group="audit"), ack(2, 1, group="audit")]) == []


@pytest.mark.parametrize("seed", range(10))
def test_whatever_a_correct_queue_does_passes(seed):
    assert check(model.QUEUES, model.Model(seed).play(turns=3000)) == []
