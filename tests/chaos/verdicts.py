"""A client's verdict is true: acknowledged is stored, refused is not, unknown is at most once.

Every queue has a patient group that reads all of it, and a body names its message. So the reads
show what each failed enqueue stored, and the other rules then hold for that as for the rest.

A request may take effect after its client has given up, so a failed call's end bounds nothing.
"""

import math
from collections import defaultdict

from chaos.history import Call, HighWater, Violation
from chaos.log_rules import READS, WRITES

# What a short timeout, a full disk or a bad batch explains.
EXPECTED = ("outcome unknown", "unavailable", "full", "too large", "invalid request")


def may_fail(call):
    return not call.patient and call.status in EXPECTED and call.kind != "receive"


def resolve(calls, partitions):
    """Returns the calls as they took effect, and the violations. Refused ones are left out."""
    resolved, in_doubt = [], []
    for call in calls:
        if not call.error or (call.unknown and call.kind == "dequeue"):
            resolved.append(call)
        elif call.kind in WRITES:
            # A pipeline may have been acknowledged in part.
            if acknowledged := [message for message in call.messages if message.seq]:
                resolved.append(call._replace(messages=acknowledged, error=""))
            in_doubt.append(call._replace(messages=[m for m in call.messages if not m.seq]))
        elif call.unknown and call.kind not in READS:
            # Like a settlement that is called stale, it may or may not have acted.
            stale = [message._replace(ignored=True) for message in call.messages]
            resolved.append(call._replace(messages=stale, error=""))

    unclaimed = Unclaimed(resolved)
    found = [(call, unclaimed.as_stored(call)) for call in in_doubt]
    resolved += [stored for _, stored in found if stored.messages]
    dedup_ids = {m.dedup_id for call in resolved if call.kind in WRITES for m in call.messages}
    dedup_ids.discard(0)
    violations = []
    for call, stored in found:
        violations += enqueue_violations(call, stored.messages, dedup_ids, partitions)
    return resolved, violations


class Unclaimed:
    """The messages that were read, and whose seq_id no producer was given."""

    def __init__(self, calls):
        given = {
            (message.partition, message.seq)
            for call in calls
            if call.kind in WRITES
            for message in call.messages
            if not message.ignored
        }
        self.places = defaultdict(set)  # by body
        self.first_seen = {}  # by place
        for call in calls:
            for message in call.messages if call.kind in READS else ():
                if (place := (message.partition, message.seq)) not in given:
                    self.places[message.body].add(place)
                    self.first_seen[place] = min(call.end, self.first_seen.get(place, math.inf))

    def as_stored(self, call):
        """The failed enqueue as a success that stored what was read of it, and ended by then."""
        messages = [
            message._replace(partition=partition, seq=seq)
            for message in call.messages
            for partition, seq in sorted(self.places.get(message.body, ()))
        ]
        seen = [self.first_seen[message.partition, message.seq] for message in messages]
        return call._replace(messages=messages, end=max([call.end, *seen]), error="")


def enqueue_violations(call, stored, dedup_ids, partitions):
    if not stored:
        return
    bodies = {message.body for message in stored}
    if not call.unknown:
        yield Violation("refused but stored", f"{call} has {stored[0].seq}, yet: {call.error}")
    if len(bodies) < len(stored):
        yield Violation("stored twice", f"{call} has {[message.seq for message in stored]}")
    # A message whose dedup id is in the log may have been dropped as a repeat.
    due = [each for each in call.messages if each.body in bodies or each.dedup_id not in dedup_ids]
    if call.kind == "enqueue":
        if len(bodies) < len(due):
            yield Violation("torn batch", f"{call} stored {len(bodies)} of {len(due)} messages")
        return
    # Of a message that is missing, only its key tells which of several partitions it was for.
    broken = set()
    for message in due:
        lane = message.key if partitions > 1 else "all"
        if message.body not in bodies:
            broken.add(lane)
        elif lane and lane in broken:
            yield Violation("gap in pipeline", f"{call} stored a message behind one that it lost")
            return


def unseen_dequeues(log, calls):
    """A dequeue for each message that one with an unknown outcome can have taken from this group.

    Each begins as early as it can have, and never ends. A message that none can have taken gets
    none, and so counts as lost.
    """
    dequeues = [call for call in calls if call.kind == "dequeue"]
    # A start for each message that an unknown dequeue had room for, the earliest last.
    room = [c.start for c in dequeues if c.unknown for _ in range(c.max_count - len(c.messages))]
    room.sort(reverse=True)
    takers = {message.seq: call for call in dequeues for message in call.messages}
    latest_start = HighWater((seq, call.start) for seq, call in takers.items())
    unseen = []
    deadline, deadlines = math.inf, {}
    for seq in sorted(log.messages, reverse=True):
        if seq in takers:
            deadline = min(deadline, takers[seq].end)
        else:
            deadlines[seq] = deadline
    for seq, deadline in sorted(deadlines.items()):
        if room and room[-1] <= deadline:
            start = max(room.pop(), log.writers[seq].start, latest_start.before(seq))
            unseen.append(Call("dequeue", start, math.inf, [log.messages[seq]], source="unseen"))
    return unseen
