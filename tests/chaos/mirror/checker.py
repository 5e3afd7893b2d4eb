"""Holds what observers saw of the copies against the history of the source's clients.

A partition of a copy has a prefix of the source's messages, which ends with a batch. Its groups all
stand where the source's stood at one instant, and that instant only moves forward. Whatever the
copy shows as done puts the instant after the start of the call that did it. Whatever it shows as
not done puts the instant before that call's end. The checker objects when no instant is left.

The rules also hold once the copy has been switched to, for its instant is then the present.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from chaos.checker import Queue
from chaos.history import Call, HighWater, Violation
from chaos.mirror.history import Look
from chaos.mirror.original import Original, originals

Violations = Iterator[Violation]


def check(
    queues: Sequence[Queue],
    calls: Sequence[Call],
    copies: Sequence[Sequence[Look]],
    at_sources: Sequence[Look] = (),
) -> list[Violation]:
    """`copies` has the looks at each set of copies, from its making to its deletion, in order."""
    known = originals(queues, calls)
    violations = list(identities([*at_sources, *(look for looks in copies for look in looks)]))
    for looks in copies:
        followed = {place: Copy(original) for place, original in known.items()}
        for look in looks:
            found = followed[look.queue, look.partition].take(look)
            violations += [placed(look, violation) for violation in found]
        violations += dead_letters(followed, looks)
    return violations


def placed(look: Look, violation: Violation) -> Violation:
    place = f"{look.queue}: partition {look.partition}"
    return Violation(violation.rule, f"{place}: {look} {violation.detail}")


def identities(looks: Iterable[Look]) -> Violations:
    """A message has one id, time and dedup id, wherever and whenever it is seen."""
    firsts = {}
    for look in looks:
        for seen in look.messages:
            mark = seen.id, seen.enqueued_at, seen.dedup_id
            first, other = firsts.setdefault((look.queue, look.partition, seen.seq), (mark, look))
            if mark != first:
                detail = f"has {seen.seq} as {mark}, and {other} as {first}"
                yield placed(look, Violation("copy altered", detail))


def dead_letters(copies: dict[tuple[str, int], "Copy"], looks: Iterable[Look]) -> Violations:
    """A dead letter leaves one copy only once the other has it."""
    owed = {
        (copy.original.dead_letter, partition): HighWater(copy.letters)
        for (_, partition), copy in copies.items()
    }
    for look in looks:
        letters = owed.get((look.queue, look.partition))
        if look.kind == "show" and letters and (seq := letters.before(look.start)) > look.tail:
            detail = f"lacks {seq}, which had already left the copy of its queue"
            yield placed(look, Violation("dead letter in neither copy", detail))


class Copy:
    """One partition, as the looks so far have shown it."""

    def __init__(self, original: Original) -> None:
        self.original = original
        self.tail = 0
        self.instant = -math.inf  # its progress is no older than this
        self.evidence = ""  # for that instant
        # Each group has been seen done with all messages up to `through`, but for those `open`.
        self.through: dict[str, int] = defaultdict(int)
        self.open: dict[str, set[int]] = defaultdict(set)
        self.counts: dict[tuple[str, int], int] = {}  # of deliveries, by group and seq_id
        self.letters: list[tuple[int, int]] = []  # when each dead letter was seen to have left

    def take(self, look: Look) -> Violations:
        return {"show": self._show, "peek": self._peek, "read": self._read}[look.kind](look)

    def _show(self, look: Look) -> Violations:
        if look.tail < self.tail:
            yield Violation("copy went back", f"ends at {look.tail}, after it had {self.tail}")
        if look.tail and not self._was_sent(look.tail, look):
            yield Violation("copy ahead", f"ends at {look.tail}, which nobody had sent")
        elif self.original.batch_end(look.tail) != look.tail:
            yield Violation("copy has half a batch", f"ends at {look.tail}")
        if look.pointer > look.tail:
            yield Violation("copy ahead", f"is done with {look.pointer}, beyond its own tail")
        elif not self.original.dead_letter and look.depth != look.tail - look.pointer:
            yield Violation("gap in progress", f"has dequeued past {look.pointer + 1}")
        self.tail = max(self.tail, look.tail)
        head = {look.pointer + 1} if look.pointer < look.tail else set()
        through = look.pointer + len(head) if look.depth > len(head) else look.tail
        yield from self._progress(look, through, head)

    def _peek(self, look: Look) -> Violations:
        yield from self._contents(look)
        pending = {seen.seq for seen in look.messages}
        through = self.tail if look.short else max(pending, default=0)
        yield from self._progress(look, through, pending)
        yield from self._deliveries(look)

    def _read(self, look: Look) -> Violations:
        """A read is not fenced, so what it passes over says nothing of later looks."""
        yield from self._contents(look)
        present = {seen.seq for seen in look.messages}
        for seq in sorted(set(range(look.first, max(present, default=0))) - present):
            if any(self.original.fate(it, seq).earliest > look.end for it in self.original.fates):
                yield Violation("hole in copy", f"lacks {seq}, which a group still needed")

    def _was_sent(self, seq: int, look: Look) -> bool:
        return self.original.sent.get(seq, math.inf) <= look.end

    def _contents(self, look: Look) -> Violations:
        for seen in look.messages:
            self.tail = max(self.tail, seen.seq)
            sent = self.original.messages.get(seen.seq)
            if not self._was_sent(seen.seq, look):
                yield Violation("copy ahead", f"has {seen.seq}, which nobody had sent")
            elif (seen.body, seen.key) != (sent.body, sent.key) or (
                self.original.has_dedup_ids and seen.dedup_id != sent.dedup_id
            ):
                yield Violation("copy altered", f"has other bytes as {seen.seq}")

    def _progress(self, look: Look, through: int, pending: set[int]) -> Violations:
        """Of the messages up to `through`, the group is done with all but those `pending`."""
        group = look.group
        undone = self.open[group] | set(range(self.through[group] + 1, through + 1))
        done = {seq for seq in undone - pending if seq <= through}
        self.through[group], self.open[group] = max(self.through[group], through), undone - done
        for seq in sorted(done):
            fate = self.original.fate(group, seq)
            self.letters += [(look.end, fate.letter)] if fate.letter else []
            yield from self._not_before(look, fate.earliest, f"{group} done with {seq}")
        for seq in sorted(pending):
            if seq not in undone:
                yield Violation("copy went back", f"has {seq} for {group}, which was done with it")
            else:
                latest = self.original.fate(group, seq).latest
                yield from self._before(latest, f"{group} done with {seq}")

    def _deliveries(self, look: Look) -> Violations:
        """A peek counts deliveries a moment after it has chosen its messages. One that the group
        has finished meanwhile has the count 0, so that count says nothing."""
        counted = [
            (seen, self.original.fate(look.group, seen.seq).receives)
            for seen in look.messages
            if seen.deliveries
        ]
        for seen, receives in counted:
            count, earlier = seen.deliveries, self.counts.get((look.group, seen.seq), 0)
            self.counts[look.group, seen.seq] = count
            if count < earlier:
                yield Violation("copy went back", f"counts {seen.seq} {count}, after {earlier}")
            start = receives[count - 1].start if count <= len(receives) else math.inf
            yield from self._not_before(look, start, f"delivery {count} of {seen.seq}")
        for seen, receives in counted:
            if (count := seen.deliveries) < len(receives):
                yield from self._before(receives[count].end, f"delivery {count + 1} of {seen.seq}")

    def _not_before(self, look: Look, time: float, event: str) -> Violations:
        """The copy has an event that began no earlier than `time`."""
        if time > look.end:
            yield Violation("copy ahead", f"has {event}, which the source had not")
        elif time > self.instant:
            self.instant, self.evidence = time, f"{event}, in {look}"

    def _before(self, time: float, event: str) -> Violations:
        """The copy lacks an event that had ended by `time`."""
        if time < self.instant:
            yield Violation("gap in progress", f"lacks {event}, yet has the later {self.evidence}")
