"""A queue that has been looked up, with its partitions, and how each call is spread over them."""

import asyncio
import itertools
import time
from collections.abc import Sequence
from dataclasses import replace

from shardq import _wire as wire
from shardq._errors import Error, Invalid, NoQueue, OutcomeUnknown
from shardq._messages import Enqueued, Message, Receipt, Row, milliseconds, pack, results, unpack
from shardq._partition import Partition
from shardq._pool import ConnectionPool, backoff
from shardq._retry import Target

TURN_GRACE_S = 0.05  # a partition that is slower to answer than this loses its turn
AWAIT_S = 1  # short, because nothing withdraws the awaits of a call that has ended
ANSWER_MESSAGES = 1 << 16


class CachedQueue:
    def __init__(self, queue: wire.Queue, pool: ConnectionPool, client_name: bytes) -> None:
        self.id = queue.id
        self.partitions = [
            Partition(index, Target(pool, wire.Route(queue.id + index), queue.name), client_name)
            for index in range(queue.settings.partitions)
        ]
        self._enqueue_turns = itertools.cycle(self.partitions)
        self._take_turns = itertools.cycle(self.partitions)
        self.learn(queue)

    def learn(self, queue: wire.Queue) -> None:
        for partition, route in zip(self.partitions, queue.routes, strict=False):
            partition.target.learn(route)
            partition.target.version = max(partition.target.version, queue.version)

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
        """Takes from the partition whose turn it is, or else from the first that has something.

        All waiting is done with Await requests, which take nothing. A Take that waited on the
        server would go on to take messages after this call had abandoned it.
        """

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
        """The task's result is whether the partition has a message to hand out by `until`."""

        async def watch() -> bool:
            while True:
                wait_ms = milliseconds(max(min(until - time.monotonic(), AWAIT_S), 0))
                request = wire.Request(group=group, await_=wire.Await(wait_ms))
                if (await partition.target.ask(request)).count:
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
                answer = (await partition.target.ask(wire.Request(group=group, peek=peek))).messages
                found += unpack(answer, partition.index, partition.id, taken=False)
                after, more = sum(answer.seq_steps), answer.more and bool(answer.seq_steps)
        return found

    def holds(self, receipt: Receipt) -> bool:
        return 0 <= receipt.partition_id - self.id < len(self.partitions)

    async def settle(self, settle: wire.Settle, receipts: Sequence[Receipt]) -> set[Receipt]:
        """Sends one request for each partition and group, and returns the stale receipts."""
        stale = {receipt for receipt in receipts if not self.holds(receipt)}
        grouped: dict[tuple[int, int], list[Receipt]] = {}
        for receipt in filter(self.holds, receipts):
            grouped.setdefault((receipt.partition_id, receipt.group_id), []).append(receipt)
        for done, ((partition_id, group_id), batch) in enumerate(grouped.items()):
            seqs, deliveries = [each.seq for each in batch], [each.delivery for each in batch]
            asked = replace(settle, group_id=group_id, seqs=seqs, deliveries=deliveries)
            try:
                target = self.partitions[partition_id - self.id].target
                response = await target.ask(wire.Request(settle=asked))
            except Error as error:
                if done:
                    raise OutcomeUnknown(f"only some receipts were settled: {error}") from error
                raise
            stale.update(batch[index] for index in response.settled.stale_indexes)
        return stale

    async def describe(self) -> list[wire.PartitionState]:
        """Each request names the queue's latest known version, and an owner answers only once it
        has that version. So this is also how a change is waited for."""
        request = wire.Request(describe=wire.Empty())
        return [(await partition.target.ask(request)).partition for partition in self.partitions]

    async def wait_until_gone(self) -> None:
        for partition in self.partitions:
            for failures in itertools.count():
                try:
                    await partition.target.ask(wire.Request(describe=wire.Empty()))
                except NoQueue:
                    break
                await asyncio.sleep(backoff(failures))


def abandon(task: asyncio.Task[object]) -> None:
    """Cancels the task, and keeps asyncio from logging a failure that nobody cares about."""
    task.cancel()
    task.add_done_callback(lambda _: task.cancelled() or task.exception())
