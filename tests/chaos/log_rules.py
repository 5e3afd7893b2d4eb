"""The log as its producers were told it: one dense order, whole batches, one message a dedup id."""

from itertools import pairwise

from chaos.history import HighWater, Violation, against_real_time

WRITES = ("enqueue", "pipeline")
READS = ("dequeue", "peek", "receive")


class Log:
    def __init__(self, calls):
        self.writes = [call for call in calls if call.kind in WRITES]
        self.reads = [call for call in calls if call.kind in READS]
        self.messages = {}
        self.writers = {}
        for call in self.writes:
            for message in stored(call):
                self.messages.setdefault(message.seq, message)
                self.writers.setdefault(message.seq, call)
        self.committed = HighWater(
            (call.end, max(message.seq for message in call.messages))
            for call in self.writes + self.reads
            if call.messages
        )

    def batch_end(self, seq):
        """The last seq_id that became visible together with this one."""
        call = self.writers.get(seq)
        return stored(call)[-1].seq if call and call.kind == "enqueue" else seq

    def violations(self):
        yield from self._numbering()
        yield from against_real_time(self.writers)
        yield from self._dedup()
        yield from self._sightings()

    def _numbering(self):
        for call in self.writes:
            messages = stored(call)
            for message in messages:
                if self.messages[message.seq] is not message:
                    first = self.writers[message.seq]
                    yield Violation("seq reused", f"{message.seq} went to {first} and {call}")
            for earlier, later in pairwise(messages):
                if later.seq < earlier.seq:
                    yield Violation("reordered", f"{call} has {later.seq} after {earlier.seq}")
                elif call.kind == "enqueue" and later.seq > earlier.seq + 1:
                    yield Violation("torn batch", f"{call} has {later.seq} after {earlier.seq}")
        for earlier, later in pairwise([0, *sorted(self.messages)]):
            if later != earlier + 1:
                yield Violation("hole", f"no producer was given {earlier + 1} to {later - 1}")

    def _dedup(self):
        firsts = {}
        for seq, message in self.messages.items():
            if message.dedup_id and firsts.setdefault(message.dedup_id, seq) != seq:
                yield Violation("dedup", f"{firsts[message.dedup_id]} and {seq} share a dedup id")
        for call in self.writes:
            for message in call.messages:
                if message.ignored and (
                    firsts.get(message.dedup_id) != message.seq
                    or call.end < self.writers[message.seq].start
                ):
                    yield Violation("dedup", f"{call} was wrongly told it repeats {message.seq}")

    def _sightings(self):
        for call in self.reads:
            for seen in call.messages:
                sent = self.messages.get(seen.seq)
                if sent is None or call.end < self.writers[seen.seq].start:
                    yield Violation("phantom", f"{call} has {seen.seq}, which nobody had sent")
                elif (seen.body, seen.key) != (sent.body, sent.key):
                    yield Violation("altered", f"{call} has other bytes as {seen.seq}")


def stored(call):
    return [message for message in call.messages if not message.ignored]
