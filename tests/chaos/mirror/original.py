"""What the clients' history says of each partition: what it held, and when each thing was done."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from chaos import partitions, verdicts, work_rules
from chaos.checker import Queue, calls_by_queue
from chaos.history import Call, Message
from chaos.log_rules import Log


@dataclass(frozen=True)
class Fate:
    """Of one message in one group. By default the group never got to it."""

    earliest: float = math.inf  # before this time the group cannot have been done with it
    latest: float = math.inf  # by this time it surely was
    receives: Sequence[Call] = ()  # one for each delivery
    letter: int = 0  # if it surely became a dead letter, the least seq_id that this can have


@dataclass
class Original:
    """One partition."""

    messages: dict[int, Message]
    sent: dict[int, float]  # by seq_id, a time before which the message did not exist
    fates: dict[str, dict[int, Fate]]  # by group and seq_id
    batch_end: Callable[[int], int] = field(default=lambda seq: seq)
    dead_letter: str | None = None  # its groups receive if it has one, and otherwise dequeue
    has_dedup_ids: bool = True  # the history has those only of what producers sent

    def fate(self, group: str, seq: int) -> Fate:
        return self.fates[group].get(seq) or Fate()


def originals(queues: Iterable[Queue], calls: Iterable[Call]) -> dict[tuple[str, int], Original]:
    """By queue and partition, dead-letter queues included."""
    by_queue, found = calls_by_queue(calls), {}
    for queue in queues:
        resolved, _ = verdicts.resolve(by_queue[queue.name], queue.partitions)
        for index in range(queue.partitions):
            letters = partitions.project(by_queue[queue.dead_letter], index)
            original = of_queue(queue, partitions.project(resolved, index), letters)
            found[queue.name, index] = original
            if queue.dead_letter:
                found[queue.dead_letter, index] = of_dead_letters(original, letters)
    return found


def of_queue(queue: Queue, calls: list[Call], dead_letter_calls: list[Call]) -> Original:
    log, fates = Log(calls), {}
    for name in queue.groups:
        own = [call for call in calls if call.group == name]
        if queue.max_deliveries is None:
            fates[name] = dequeued(own + verdicts.unseen_dequeues(log, own))
        else:
            group = work_rules.Group(log, own, queue.max_deliveries)
            fates[name] = settled(group, dead_letter_calls)
    sent = {seq: call.start for seq, call in log.writers.items()}
    return Original(log.messages, sent, fates, log.batch_end, queue.dead_letter)


def of_dead_letters(origin: Original, dequeues: list[Call]) -> Original:
    letters = {letter.seq: letter for call in dequeues for letter in call.messages}
    sent = {
        seq: min(origin.fate(group, letter.origin).earliest for group in origin.fates)
        for seq, letter in letters.items()
    }
    return Original(letters, sent, {"default": dequeued(dequeues)}, has_dedup_ids=False)


def dequeued(calls: Iterable[Call]) -> dict[int, Fate]:
    dequeues = (call for call in calls if call.kind == "dequeue")
    return {each.seq: Fate(call.start, call.end) for call in dequeues for each in call.messages}


def settled(group: work_rules.Group, dead_letter_calls: Iterable[Call]) -> dict[int, Fate]:
    letters = defaultdict(list)
    for letter in (letter for call in dead_letter_calls for letter in call.messages):
        letters[letter.origin].append(letter.seq)
    fates = {}
    for seq, deliveries in group.deliveries.items():
        final = deliveries[-1]
        chances = [ack.start for ack in final.tried("ack")]
        chances += [final.released] if len(deliveries) >= group.max_deliveries else []
        fates[seq] = Fate(
            earliest=min(chances, default=math.inf),
            latest=min((ack.end for ack in final.accepted("ack")), default=math.inf),
            receives=[delivery.call for delivery in deliveries],
            letter=min(letters[seq], default=0) if group.dead_letters(seq)[0] else 0,
        )
    return fates
