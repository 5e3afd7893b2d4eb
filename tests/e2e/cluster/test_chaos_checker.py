"""The checker passes what a correct queue can do, and names each thing that it cannot.

Times here are in seconds. Message n has the body n, and a lease lasts 10 s.
"""

from dataclasses import replace

import pytest

from chaos import model
from chaos.checker import Queue, check
from chaos.made_up import ack, call, dead, lease, m, nack, peek, put, settle, take

STREAM = Queue("q")
WORK = Queue("q", max_deliveries=2, dead_letter="dead")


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


UNKNOWN = {"error": "outcome unknown: no answer", "patient": False}
REFUSED = {"error": "full: no room", "patient": False}


def unanswered(body, **fields):
    return m(0, body=body, **fields)


def pipe(when, *messages, **fields):
    return call("pipeline", when, messages, **fields)


A, B = unanswered(1), unanswered(2)

GOOD_VERDICTS = {
    "refused and absent": [put(0, unanswered(9), **REFUSED), put(1, 1), take(2, 1)],
    "unknown and absent": [put(0, unanswered(9), **UNKNOWN), put(1, 1), take(2, 1)],
    "unknown and stored": [put(0, A, B, **UNKNOWN), put(1, 3), take(2, 1, 2, 3)],
    "stored after it was given up": [
        put(0, B, **UNKNOWN),
        put(1, 1),
        take(2, 1),
        take(3),
        take(4, 2),
    ],
    "a pipeline is refused midway": [pipe(0, 1, B, **REFUSED), take(1, 1)],
    "a pipeline is cut short": [pipe(0, 1, B, unanswered(3), **UNKNOWN), take(1, 1, 2)],
    "a retry repeats it": [
        put(0, unanswered(1, dedup_id=7), **UNKNOWN),
        put(1, REPEAT),
        take(2, 1),
    ],
    "a part of it was a repeat": [
        put(0, FIRST),
        put(1, unanswered(9, dedup_id=7), B, **UNKNOWN),
        take(2, 1, 2),
    ],
    "a refused dequeue is not empty": [put(0, 1), take(1, **REFUSED), take(2, 1)],
    "an unknown dequeue took nothing": [put(0, 1), take(1, **UNKNOWN), take(2, 1)],
    "an unknown dequeue took more": [
        put(0, 1, 2, 3),
        take(1, 1, max_count=2, **UNKNOWN),
        peek(2, 3),
        take(3, 3),
    ],
    "an unknown dequeue took the last": [take(0, **UNKNOWN), put(1, 1), take(2)],
}

BAD_VERDICTS = [
    ("failed", [put(0, A, error="full: no room")]),
    ("failed", [put(0, A, error="damaged: a checksum is wrong", patient=False)]),
    ("refused but stored", [put(0, A, **REFUSED), take(1, 1)]),
    ("refused but stored", [pipe(0, 1, B, **REFUSED), take(1, 1, 2)]),
    ("stored twice", [put(0, A, **UNKNOWN), take(1, 1, m(2, body=1))]),
    ("torn batch", [put(0, A, B, **UNKNOWN), take(1, 1)]),
    ("torn batch", [put(0, A, unanswered(2, dedup_id=7), **UNKNOWN), take(1, 1)]),
    ("torn batch", [put(0, A, unanswered(3), **UNKNOWN), put(1, 2), take(2, 1, 2, 3)]),
    ("gap in pipeline", [pipe(0, unanswered(9), A, **UNKNOWN), take(1, 1)]),
    ("lost", [pipe(0, 1, B, **UNKNOWN)]),
    ("phantom", [put(0, unanswered(9), **UNKNOWN), take(1, 1)]),
    ("phantom", [take(0, 1), put(1, A, **UNKNOWN)]),
    ("reordered", [put(0, 2), put(1, A, **UNKNOWN), take(2, 1, 2)]),
    ("dedup", [put(0, unanswered(9, dedup_id=7), **REFUSED), put(1, REPEAT)]),
    ("lost", [put(0, 1, 2), take(1, **REFUSED), take(2, 2)]),
    ("lost", [put(0, 1, 2, 3), take(1, max_count=1, **UNKNOWN), take(2, 3)]),
    ("lost", [put(0, 1, 2), take(1, 2), take(2, **UNKNOWN)]),
    ("duplicate", [put(0, 1), take(1, 1, **UNKNOWN), take(2, 1)]),
    ("stale empty", [put(0, 1), take(1), take(2, **UNKNOWN)]),
]


@pytest.mark.parametrize("name", GOOD_VERDICTS)
def test_true_verdicts_pass(name):
    assert check([STREAM], GOOD_VERDICTS[name]) == []


@pytest.mark.parametrize(("rule", "calls"), BAD_VERDICTS)
def test_an_untrue_verdict_breaks_its_rule(rule, calls):
    assert broken_rules(STREAM, calls) == {rule}


def test_an_unknown_ack_may_have_acted_and_a_refused_one_has_not():
    again = [lease(12, 1, nth=2), ack(13, 1, nth=2)]
    assert check([WORK], [*ONE, ack(2, 1, **UNKNOWN)]) == []
    assert check([WORK], [*ONE, ack(2, 1, **UNKNOWN), *again]) == []
    assert check([WORK], [*ONE, ack(2, 1, **REFUSED), *again]) == []
    assert broken_rules(WORK, [*ONE, ack(2, 1, **REFUSED)]) == {"lost"}


SPLIT = Queue("q", partitions=2)


def other(seq, **fields):
    """A message of the second partition."""
    return m(seq, **{"body": 100 + seq, "partition": 1} | fields)


BOTH = [put(0, 1), put(1, other(1))]
KEYED = [unanswered(9, key=5), unanswered(101, key=6)]

GOOD_PARTITIONS = {
    "each has its own order": [*BOTH, peek(2, 1, other(1)), take(3, other(1)), take(4, 1), take(5)],
    "a take passes one over": [*BOTH, take(2, 1, max_count=5), take(3, other(1))],
    "a pipeline spans them": [pipe(0, 1, other(1), 2), take(1, other(1), 1, 2)],
    "each has its own dedup ids": [
        put(0, FIRST),
        put(1, other(1, dedup_id=7)),
        take(2, 1, other(1)),
    ],
    "a pipeline fails in one": [pipe(0, *KEYED, **UNKNOWN), take(1, other(1, key=6))],
}

BAD_PARTITIONS = [
    ("lost", [*BOTH, take(2, 1)]),
    ("duplicate", [*BOTH, take(2, 1, other(1)), take(3, other(1))]),
    ("hole", [put(0, 1), put(1, other(2)), take(2, 1, other(2))]),
    ("reordered", [put(0, other(1), other(2)), take(1, other(2)), take(2, other(1))]),
    ("stale empty", [*BOTH, take(2, 1), take(3), take(4, other(1))]),
    ("stale empty", [*BOTH, peek(2, 1, max_count=5), take(3, 1, other(1))]),
    ("too many", [*BOTH, take(2, 1, other(1), max_count=1)]),
    ("torn batch", [put(0, 1, other(1)), take(1, 1, other(1))]),
    ("key moved", [pipe(0, m(1, key=5), other(1, key=5)), take(1, m(1, key=5), other(1, key=5))]),
    ("phantom", [take(0, m(1, partition=2))]),
    ("stored twice", [pipe(0, A, **UNKNOWN), take(1, 1, other(1, body=1))]),
    (
        "gap in pipeline",
        [pipe(0, unanswered(9, key=6), KEYED[1], **UNKNOWN), take(1, other(1, key=6))],
    ),
]


@pytest.mark.parametrize("name", GOOD_PARTITIONS)
def test_good_partitions_pass(name):
    assert check([SPLIT], GOOD_PARTITIONS[name]) == []


@pytest.mark.parametrize(("rule", "calls"), BAD_PARTITIONS)
def test_bad_partitions_break_their_rule(rule, calls):
    assert broken_rules(SPLIT, calls) == {rule}


@pytest.mark.parametrize(("rule", "calls"), BAD_WORK)
def test_bad_work_is_found_in_any_partition(rule, calls):
    moved = [
        each._replace(messages=[message._replace(partition=1) for message in each.messages])
        for each in calls
    ]
    assert broken_rules(replace(WORK, partitions=2), moved) == {rule}


def test_every_group_must_get_every_message():
    queue = Queue("q", groups=("default", "audit"), max_deliveries=2, dead_letter="dead")
    calls = [*ONE, ack(2, 1)]
    assert broken_rules(queue, calls) == {"lost"}
    assert check([queue], [*calls, lease(1, 1, group="audit"), ack(2, 1, group="audit")]) == []


@pytest.mark.parametrize("seed", range(10))
def test_whatever_a_correct_queue_does_passes(seed):
    assert check(model.QUEUES, model.Model(seed).play(turns=3000)) == []
