"""What the clients of a run saw. Times are microseconds on the clock that all processes share.

A call took effect at one instant between its start and its end. The checker objects only when no
choice of those instants explains the history.
"""

import json
import math
from bisect import bisect_left
from itertools import accumulate, pairwise
from typing import NamedTuple


class Message(NamedTuple):
    seq: int  # 0 in an enqueue that was not acknowledged
    body: int = 0  # a fingerprint, as are key and dedup_id; 0 is none
    key: int = 0
    dedup_id: int = 0
    deliveries: int = 0
    receipt: int = 0
    origin: int = 0  # a dead letter's seq_id in the queue it came from
    ignored: bool = False  # a repeated dedup id, or a stale receipt
    partition: int = 0


class Call(NamedTuple):
    kind: str  # enqueue (atomic), pipeline, dequeue, peek, receive, ack, nack or extend
    start: int
    end: int
    messages: list
    queue: str = "q"
    group: str = "default"
    max_count: int = 0
    duration: int = 0  # of the lease or the delay
    error: str = ""  # "STATUS: cause", if it failed
    patient: bool = True  # its timeout outlasts every fault
    source: str = ""  # file and line

    def __str__(self):
        return f"{self.kind} at {self.source} ({self.start / 1e6:.3f} to {self.end / 1e6:.3f} s)"

    @property
    def status(self):
        return self.error.partition(":")[0]

    @property
    def unknown(self):
        """Whether it failed and may yet have been done. Any other failure is a refusal."""
        return self.status == "outcome unknown"

    @property
    def short(self):
        """Whether it claims that there was nothing more to be had."""
        return not self.error and len(self.messages) < self.max_count


class Violation(NamedTuple):
    rule: str
    detail: str


def read(paths, call_type=Call, message_type=Message):
    calls = []
    for path in paths:
        with path.open() as file:
            for number, line in enumerate(file, 1):
                if line.endswith("\n"):
                    fields = json.loads(line)
                    fields["messages"] = [message_type(*row) for row in fields["messages"]]
                    calls.append(call_type(**fields, source=f"{path.name}:{number}"))
    return calls


def longest_gap(calls, since=0):
    """The longest time, in seconds, between two answers of which the later came after `since`."""
    ends = sorted(call.end for call in calls)
    return max(later - earlier for earlier, later in pairwise(ends) if later > since) / 1e6


class HighWater:
    """The highest value reached before a time, given (time, value) pairs."""

    def __init__(self, pairs):
        pairs = sorted(pairs)
        self.times = [time for time, _ in pairs]
        self.values = list(accumulate((value for _, value in pairs), max, initial=0))

    def before(self, time):
        return self.values[bisect_left(self.times, time)]


def against_real_time(calls_by_seq):
    """A call that ended before another began must have the lower seq_ids."""
    latest = Call("nothing", -math.inf, -math.inf, [])
    for seq in sorted(calls_by_seq):
        call = calls_by_seq[seq]
        if call.end < latest.start:
            yield Violation("reordered", f"{call} has {seq}, but the later {latest} has less")
        if call.start > latest.start:
            latest = call
