"""A group that dequeues and peeks: each message once, in order, and no answer from the past."""

from itertools import pairwise

from chaos.history import HighWater, Violation, against_real_time


def exactly_once(seqs, dequeues):
    takers = {}
    for call in dequeues:
        for message in call.messages:
            if message.seq in takers:
                first = takers[message.seq]
                yield Violation("duplicate", f"{message.seq} went to {first} and {call}")
            takers.setdefault(message.seq, call)
        for earlier, later in pairwise(call.messages):
            if later.seq < earlier.seq:
                yield Violation("reordered", f"{call} has {later.seq} after {earlier.seq}")
    yield from (Violation("lost", f"{seq} never came out") for seq in seqs if seq not in takers)
    yield from against_real_time(takers)


def violations(log, calls):
    dequeues = [call for call in calls if call.kind == "dequeue"]
    peeks = [call for call in calls if call.kind == "peek"]
    yield from exactly_once(log.messages, dequeues)

    # Bounds on the group's pointer at any time.
    at_most = HighWater((call.start, last(call)) for call in dequeues)
    at_least = HighWater(
        [(call.end, last(call)) for call in dequeues]
        + [(call.end, call.messages[0].seq - 1) for call in peeks if call.messages]
    )

    for call in dequeues + peeks:
        if call.short:
            reached = max(last(call), at_most.before(call.end + 1))
            if reached < (committed := log.committed.before(call.start)):
                yield Violation("stale empty", f"{call} did not see up to {committed}")
            elif reached < log.batch_end(last(call)):
                yield Violation("torn batch", f"{call} saw a batch only up to {last(call)}")

    for call in peeks:
        if call.messages:
            head = call.messages[0].seq
            if head <= at_least.before(call.start):
                yield Violation("stale peek", f"{call} shows {head}, which was already dequeued")
            elif head > at_most.before(call.end + 1) + 1:
                yield Violation("skipped", f"{call} starts at {head}, past the head of the queue")
            elif any(b.seq != a.seq + 1 for a, b in pairwise(call.messages)):
                yield Violation("skipped", f"{call} shows seq_ids that are not consecutive")


def last(call):
    return call.messages[-1].seq if call.messages else 0
