"""A queue that has been looked up: which partitions a call goes to, and what it does there."""

import asyncio
import itertools
import time
from collections.abc import Sequence
from dataclasses import replace

from shardq import _wire as wire
from shardq._errors import Error, Invalid, NoQueue, OutcomeUnknown
from shardq._exchange import Path
from shardq._messages import Enqueued, Message, Receipt, Row, milliseconds, pack, results, unpack
from shardq._nodes import Nodes, pause_after
from shardq._partition import Partition

TURN_GRACE_S = 0.05  # a partition that is slower to answer than this loses its turn
AWAIT_S = 1  # short, because nothing withdraws the awaits of a call that has ended
ANSWER_MESSAGES = 1 << 16


class Listing:
    def __init__(self, queue: wire.Queue, nodes: Nodes, client_name: bytes) -> None:
        self.id = queue.id
        self.partitions = [
            Partition(index, Path(nodes, wire.Route(queue.id + index)), client_name)
            for index in range(queue.settings.partitions)
        ]
        self._enqueue_turns = itertools.cycle(self.partitions)
        self._take_turns = itertools.cycle(self.partitions)
        self.learn(queue)

    def learn(self, queue: wire.Queue) -> None:
        for partition, route in zip(self.partitions, queue.routes, strict=False):
            partition.path.learn(route)
            partition.path.version = max(partition.path.version, queue.version)

    async def enqueue(self, rows: Sequence[Row]) -> list[Enqueued]:
        places = {row.partition(len(self.partitions)) for row in rows}
        bound = [self.partitions[place] for place in places if place is not None]
        if len(bound) > 1:
            raise Invalid(
                "an atomic batch must go to one partition, but its keys (or dedup ids) belong to "
                "several; give it one key, or use a producer"
            )
        partition = bound[0] if bound else next(self._enqueue_turns)
        response = await partition.ask_once(wire.Request(enqueue=pack(rows)))
        return results(response.enqueued, partition.index, len(rows))

    async def take(self, group: bytes, take: wire.Take, until: float) -> list[Message]:
        """Only awaits wait, never a take: one that is abandoned would go on to take messages."""

        async def take_from(partition: Partition) -> list[Message]:
            response = await partition.ask_once(wire.Request(group=group, take=take))
            return unpack(response.messages, partition.index, partition.id, taken=True)

        turn, alone = next(self._take_turns), len(self.partitions) == 1
        if (alone or await self._has_at_once(turn, group)) and (messages := await take_from(turn)):
            return messages
        if alone and time.monotonic() >= until:
            return []
        watches = {self._watch(each, group, until): each for each in self.partitions}
        try:
            while watches:
                done, _ = await asyncio.wait(watches, return_when=asyncio.FIRST_COMPLETED)
                watch = done.pop()
                partition = watches.pop(watch)
                if not watch.result():
                    continue
                if messages := await take_from(partition):
                    return messages
                if time.monotonic() < until:
                    watches[self._watch(partition, group, until)] = partition
            return []
        finally:
            for watch in watches:
                abandon(watch)

    async def _has_at_once(self, partition: Partition, group: bytes) -> bool:
        try:
            return await asyncio.wait_for(self._watch(partition, group, 0), TURN_GRACE_S)
        except TimeoutError:
            return False

    def _watch(self, partition: Partition, group: bytes, until: float) -> asyncio.Task[bool]:
        """Whether the partition comes to have something by then."""

        async def watch() -> bool:
            while True:
                wait_ms = milliseconds(max(min(until - time.monotonic(), AWAIT_S), 0))
                request = wire.Request(group=group, await_=wire.Await(wait_ms))
                if (await partition.path.ask(request)).count:
                    return True
                if time.monotonic() >= until:
                    return False

        return asyncio.create_task(watch())

    async def peek(self, group: bytes, count: int) -> list[Message]:
        found: list[Message] = []
        for partition in self.partitions:
            after, more = 0, True
            while more and len(found) < count:
                peek = wire.Peek(min(count - len(found), ANSWER_MESSAGES), after)
                answer = (await partition.path.ask(wire.Request(group=group, peek=peek))).messages
                found += unpack(answer, partition.index, partition.id, taken=False)
                after, more = sum(answer.seq_steps), answer.more and bool(answer.seq_steps)
        return found

    def holds(self, receipt: Receipt) -> bool:
        return 0 <= receipt.partition_id - self.id < len(self.partitions)

    async def settle(self, settle: wire.Settle, receipts: Sequence[Receipt]) -> set[Receipt]:
        """Returns those that are stale."""
        stale = {receipt for receipt in receipts if not self.holds(receipt)}
        lots: dict[tuple[int, int], list[Receipt]] = {}
        for receipt in filter(self.holds, receipts):
            lots.setdefault((receipt.partition_id, receipt.group_id), []).append(receipt)
        for done, ((partition_id, group_id), lot) in enumerate(lots.items()):
            seqs, deliveries = [each.seq for each in lot], [each.delivery for each in lot]
            asked = replace(settle, group_id=group_id, seqs=seqs, deliveries=deliveries)
            try:
                path = self.partitions[partition_id - self.id].path
                response = await path.ask(wire.Request(settle=asked))
            except Error as error:
                if done:
                    raise OutcomeUnknown(f"only some receipts were settled: {error}") from error
                raise
            stale.update(lot[index] for index in response.settled.stale_indexes)
        return stale

    async def describe(self) -> list[wire.PartitionState]:
        """When this returns, the latest version that it has learnt is in force."""
        request = wire.Request(describe=wire.Empty())
        return [(await partition.path.ask(request)).partition for partition in self.partitions]

    async def wait_until_gone(self) -> None:
        for partition in self.partitions:
            for failures in itertools.count():
                try:
                    await partition.path.ask(wire.Request(describe=wire.Empty()))
                except NoQueue:
                    break
                await asyncio.sleep(pause_after(failures))


def abandon(task: asyncio.Task[object]) -> None:
    """Cancels it, and keeps asyncio from logging a failure that nobody cares about."""
    task.cancel()
    task.add_done_callback(lambda _: task.cancelled() or task.exception())
