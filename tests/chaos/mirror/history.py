"""What an observer saw of a site, and how a planned switch shows in the clients' history."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from chaos.history import Call

HANDED_OVER = "has been handed over to its copy"


class Seen(NamedTuple):
    seq: int
    body: int = 0  # a fingerprint, as are key and dedup_id
    key: int = 0
    dedup_id: int = 0
    id: str = ""
    enqueued_at: float = 0
    deliveries: int = 0  # only in a peek


class Look(NamedTuple):
    """One answer about one partition. An observer's looks at a partition never overlap."""

    kind: str  # show, peek or read
    start: int
    end: int
    messages: Sequence[Seen] = ()
    queue: str = "q"
    partition: int = 0
    group: str = "default"  # of a show or a peek
    tail: int = 0  # of a show, as are pointer and depth
    pointer: int = 0
    depth: int = 0
    first: int = 0  # the seq_id from which a read asked
    short: bool = False  # a peek has all that the group is not done with
    source: str = ""  # file and line

    __str__ = Call.__str__


class Switch(NamedTuple):
    start: int  # before it was asked for
    end: int  # after the last call at the old site, and before the first at the new one


def as_one_site(calls: Iterable[Call], switches: Sequence[Switch]) -> Iterator[Call]:
    """The history of clients that followed each switch, in a form that the ordinary rules judge.

    While a switch is under way a source may hold deliveries back, and may refuse a call because it
    has been handed over. Nothing else is excused. In particular, a take that was refused so has
    taken only what it returned, whatever its client feared.
    """
    for call in calls:
        # Each site numbers its own receipts.
        site = sum(switch.end <= call.start for switch in switches)
        messages = [each._replace(receipt=each.receipt + (site << 64)) for each in call.messages]
        moved = call._replace(messages=messages)
        refused = HANDED_OVER in call.error
        if not any(switch.start <= call.end and call.start < switch.end for switch in switches):
            yield moved._replace(patient=True) if refused else moved
        elif call.kind not in ("dequeue", "receive") or (call.error and not refused):
            yield moved._replace(patient=False) if refused else moved
        elif call.unknown and not call.patient:
            # Its own timeout may have cost it an answer from another partition.
            yield moved
        elif messages:
            yield moved._replace(error="", max_count=min(call.max_count, len(messages)))
