"""A group that receives and settles, against this model of a work queue:

- A message is delivered 1, 2, ... times, until it is acked or has used up its deliveries. Then,
  and only then, it goes to the dead-letter queue, once.
- A delivery holds its key until it is settled or lapses, and a nack's delay holds the message.
  A takeover may make either last longer, never shorter.
- A message is handed out only with, or after the end of, all earlier ones of its key.
- A receipt acts on its own delivery alone.

A settlement may be sent twice, and then the answer describes the second attempt. So "stale" does
not prove that nothing was done, and an ack of a message that is already done may succeed.
"""

import math
from bisect import bisect_left
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import accumulate, pairwise

from chaos.history import Call, Message, Violation

# A node times a lease in whole milliseconds, from a clock that it read a moment earlier.
SLACK = 50_000


@dataclass
class Delivery:
    message: Message
    call: Call
    settlements: list = field(default_factory=list)  # (call, stale)

    def accepted(self, kind):
        return [call for call, stale in self.settlements if call.kind == kind and not stale]

    def tried(self, kind):
        return [call for call, _ in self.settlements if call.kind == kind]

    @property
    def lapses(self):
        """The earliest time at which the lease can have run out."""
        return (
            max(call.start + call.duration for call in [self.call, *self.accepted("extend")])
            - SLACK
        )

    @property
    def released(self):
        """The earliest time at which the lease can have ended in any way."""
        return min([self.lapses] + [call.start for call in self.tried("ack") + self.tried("nack")])


class Group:
    def __init__(self, log, calls, max_deliveries):
        self.log = log
        self.max_deliveries = max_deliveries
        self.receives = [call for call in calls if call.kind == "receive"]
        self.deliveries = defaultdict(list)  # by seq_id, in the order of their count
        self.runs = defaultdict(lambda: defaultdict(list))  # by key, then by receive
        by_receipt = {}
        for call in self.receives:
            for message in call.messages:
                delivery = by_receipt[message.seq, message.receipt] = Delivery(message, call)
                self.deliveries[message.seq].append(delivery)
                self.runs[message.key][id(call)].append(delivery)
        for deliveries in self.deliveries.values():
            deliveries.sort(key=lambda delivery: delivery.message.deliveries)
        for call in calls:
            if call.kind in ("ack", "nack", "extend"):
                for named in call.messages:
                    by_receipt[named.seq, named.receipt].settlements.append((call, named.ignored))

    def violations(self):
        seqs_by_key = defaultdict(list)
        for seq, message in sorted(self.log.messages.items()):
            if seq in self.deliveries:
                seqs_by_key[message.key].append(seq)
                yield from self._life(seq, self.deliveries[seq])
            else:
                yield Violation("lost", f"{seq} was never delivered")
        for key, seqs in seqs_by_key.items():
            yield from self._exclusion(self.runs[key].values())
            yield from self._order(seqs, self.runs[key].values())
        yield from self._empty_answers(seqs_by_key)

    def dead_letters(self, seq):
        """The least and the most dead letters that this group can have made of a message."""
        if len(self.deliveries.get(seq, ())) < self.max_deliveries:
            return 0, 0
        final = self.deliveries[seq][-1]
        if not final.tried("ack"):
            return 1, 1
        in_time = any(ack.end < final.lapses for ack in final.accepted("ack"))
        return 0, 0 if in_time else 1

    def _life(self, seq, deliveries):
        counts = [delivery.message.deliveries for delivery in deliveries]
        final = deliveries[-1]
        if counts != list(range(1, len(counts) + 1)) or len(counts) > self.max_deliveries:
            yield Violation("delivery count", f"{seq} was counted {counts}, last by {final.call}")
        elif len(counts) < self.max_deliveries and not final.tried("ack"):
            yield Violation("lost", f"{seq} was not acked, and never came after {final.call}")
        for earlier, later in pairwise(deliveries):
            for ack in earlier.accepted("ack"):
                if ack.end < final.released:
                    yield Violation("acked came back", f"{seq}: {ack}, yet {final.call}")
            for call in earlier.accepted("nack") + earlier.accepted("extend"):
                if later.call.end < call.start:
                    yield Violation("late receipt", f"{seq}: {call} followed {later.call}")
                elif call.kind == "nack" and later.call.end < call.start + call.duration - SLACK:
                    yield Violation("delay cut short", f"{seq}: {call}, then {later.call}")

    def _exclusion(self, runs):
        """Of two receives of a key, one must be released before the other ends."""
        held = []
        for run in sorted(runs, key=lambda run: run[0].call.end):
            call, released = run[0].call, max(delivery.released for delivery in run)
            held = [(other, until) for other, until in held if until > call.end]
            for other, _ in held:
                if other.end < released:
                    yield Violation("key shared", f"{other} and {call} hold one key at once")
            held.append((call, released))

    def _order(self, seqs, runs):
        ends = [self.deliveries[seq][-1].released for seq in seqs]
        all_ended = list(accumulate(ends, max, initial=-math.inf))
        for run in runs:
            call = run[0].call
            places = [bisect_left(seqs, delivery.message.seq) for delivery in run]
            passed_over = [end for a, b in pairwise(places) for end in ends[a + 1 : b]]
            if places != sorted(places) or call.end < max([all_ended[places[0]], *passed_over]):
                seq = run[-1].message.seq
                yield Violation("key order", f"{call} has {seq} ahead of an earlier one of its key")

    def _empty_answers(self, seqs_by_key):
        """No receive may come up empty while a new message is free from its start to its end."""
        empties = [call for call in self.receives if not call.messages]
        empties.sort(key=lambda call: call.start)
        starts = [call.start for call in empties]
        soonest = list(accumulate(reversed(empties), lambda a, b: a if a.end < b.end else b))[::-1]
        for key, seqs in seqs_by_key.items():
            key_free = 0
            for seq in seqs:
                index = bisect_left(starts, max(key_free, self.log.writers[seq].end) + 1)
                taken = min(delivery.call.start for delivery in self.deliveries[seq])
                if index < len(empties) and soonest[index].end < taken:
                    yield Violation("stale empty", f"{soonest[index]} did not see {seq}")
                key_free = self._acked_with_its_run(key, seq)

    def _acked_with_its_run(self, key, seq):
        """A time by which a message and all before it of its key were surely done, if any is."""
        run = self.runs[key].get(id(self.deliveries[seq][-1].call), [])
        finals = [self.deliveries[delivery.message.seq][-1] for delivery in run]
        acks = [final.accepted("ack") for final in finals]
        return max(each[0].end for each in acks) if acks and all(acks) else math.inf


def dead_letter_violations(log, groups, dequeues):
    """A dead letter does not name its group, so they are counted over all the groups."""
    arrived = Counter()
    for call in dequeues:
        for letter in call.messages:
            arrived[letter.origin] += 1
            sent = log.messages.get(letter.origin)
            if sent is None or (letter.body, letter.key) != (sent.body, sent.key):
                yield Violation("altered", f"{call}: {letter.seq} is not message {letter.origin}")
    for seq in log.messages:
        least, most = map(sum, zip(*(group.dead_letters(seq) for group in groups), strict=True))
        if not least <= arrived[seq] <= most:
            rule = "lost" if arrived[seq] < least else "dead letter"
            yield Violation(rule, f"{seq} has {arrived[seq]} dead letters, not {least} to {most}")
