"""The checker of Kafka's histories passes what a correct broker can do, and names what it cannot.

A history here has one partition, whose record n is producer p's n-th. Times are small numbers.
"""

import pytest

from chaos.kafka.checker import check
from chaos.kafka.history import Event


def record(kind, offset, number=None, **fields):
    return Event(kind, 0, offset, f"p:{number or offset}", **{"key": "k"} | fields)


def log(*numbers):
    """Records with these numbers, stored in this order, each acknowledged at its first copy."""
    stored = [record("stored", offset, number) for offset, number in enumerate(numbers, 1)]
    return stored + [record("sent", numbers.index(each) + 1, each) for each in set(numbers)]


def read(tenure, *offsets):
    return [record("read", offset, group="g", tenure=tenure) for offset in offsets]


def commit(when, tenure, offset, error="", kind="commit"):
    start, end = when if isinstance(when, tuple) else (when, when + 1)
    return Event(kind, 0, offset, group="g", tenure=tenure, start=start, end=end, error=error)


def fetched(when, tenure, offset):
    return commit(when, tenure, offset, kind="fetched")


def delivered(when, offset, deliveries=1, kind="delivered", error=""):
    return record(kind, offset, group="s", end=when, deliveries=deliveries, error=error)


def accepted(when, offset, error=""):
    return delivered(when, offset, kind="accepted", error=error)


def broken(events, **groups):
    return {violation.rule for violation in check(events, **groups)}


WRITES = {
    "all in order": (log(1, 2, 3), set()),
    "an acknowledged record is gone": ([*log(1, 2), record("sent", 3)], {"lost"}),
    "another record has its offset": ([*log(1, 2), record("sent", 2, 7)], {"lost"}),
    "a retry was stored again": (log(1, 2, 2, 3), {"stored twice"}),
    "a batch overtook another": (log(1, 3, 2), {"reordered"}),
    "an offset is missing": ([*log(1), record("stored", 3), record("sent", 3)], {"hole"}),
    "nobody sent a record": ([*log(1), record("stored", 2)], {"phantom"}),
    "a producer gave up": ([*log(1), record("sent", -1, 2, error="fatal")], {"failed"}),
}


@pytest.mark.parametrize(("events", "rules"), WRITES.values(), ids=WRITES)
def test_writes(events, rules):
    assert broken(events) == rules


READS = {
    "a new member reads again what was not committed": (read("a", 1, 2) + read("b", 2, 3), set()),
    "a record falls between two members": (read("a", 1) + read("b", 3), {"lost"}),
    "a member reads out of order": (read("a", 1, 3, 2), {"reordered"}),
    "a member reads a record twice": (read("a", 1, 2, 2, 3), {"reordered"}),
    "a member reads past the log": (read("a", 1, 2, 3, 4), {"phantom"}),
}


@pytest.mark.parametrize(("events", "rules"), READS.values(), ids=READS)
def test_reads(events, rules):
    assert broken(log(1, 2, 3) + events, consumer_groups=["g"]) == rules


HANDED_ON = [commit(0, "a", 2), commit(10, "b", 3)]
COMMITS = {
    "a partition is handed on": ([*HANDED_ON, fetched(20, "b", 3)], set()),
    "a deposed member is refused": ([*HANDED_ON, commit(20, "a", 2, "refused")], set()),
    "an answer is slow": ([*HANDED_ON, commit((5, 30), "a", 2)], set()),
    "a deposed member moves on": ([*HANDED_ON, commit(20, "a", 4)], {"deposed member"}),
    "a deposed member is told no, in vain": (
        [*HANDED_ON, commit(20, "a", 4, "refused"), fetched(30, "a", 4)],
        {"deposed member"},
    ),
    "a commit is held up past a rebalance": (
        [*HANDED_ON, commit(5, "a", 3, "unknown"), fetched(30, "a", 3)],
        {"deposed member"},
    ),
    "a deposed member's first commit rewinds": (
        [commit(10, "b", 3), commit(20, "a", 2)],
        {"offset went back"},
    ),
    "a commit is forgotten": ([*HANDED_ON, fetched(20, "", -1)], {"offset went back"}),
    "a member's abandoned commit passes its next": (
        [commit(0, "a", 2, "unknown"), commit(10, "a", 3), fetched(20, "a", 2)],
        set(),
    ),
    "nobody committed an offset": ([*HANDED_ON, fetched(20, "b", 4)], {"phantom"}),
}


@pytest.mark.parametrize(("events", "rules"), COMMITS.values(), ids=COMMITS)
def test_commits(events, rules):
    assert broken(log(1, 2, 3) + read("a", 1, 2, 3) + events, consumer_groups=["g"]) == rules


IN_ORDER = [delivered(0, 1), delivered(5, 2)]
SHARES = {
    "a lease lapses": ([*IN_ORDER, accepted(1, 1, "stale"), delivered(3, 1, 2)], set()),
    "two members accept a record": ([*IN_ORDER, delivered(3, 1, 2), accepted(4, 1)], set()),
    "a record never comes": ([delivered(0, 2)], {"lost"}),
    "a key is out of order": ([delivered(0, 2), delivered(5, 1)], {"reordered"}),
    "an accepted record comes again": (
        [*IN_ORDER, accepted(1, 1), delivered(9, 1, 2)],
        {"came back"},
    ),
}


@pytest.mark.parametrize(("events", "rules"), SHARES.values(), ids=SHARES)
def test_share_groups(events, rules):
    assert broken(log(1, 2) + events, share_groups=["s"]) == rules
