"""Takes one group's messages from a queue's partitions, and loses none to a cancelled call.

All waiting is done with Await requests, which take nothing, so most cancellations leave nothing to
undo. A Take that may have run is followed to its answer. What it has leased is then given back, and
what it has dequeued is kept for the next dequeue.
"""

import logging
import math
from collections import deque
from dataclasses import dataclass

from shardq import _wire as wire
from shardq._core.cached_queue import CachedQueue
from shardq._core.catalog import Catalog
from shardq._core.partition import Partition
from shardq._core.scheduler import Future, Task
from shardq._errors import Error
from shardq._messages import Message, Receipt, milliseconds, to_text, unpack

TURN_GRACE_S = 0.05  # a partition that is slower to answer than this loses its turn
LATE_S = 0.25  # after which a partition that has not answered holds up no other
AWAIT_S = 1  # short, because nothing withdraws the awaits of a call that has ended
RECOVERY_GRACE_S = 1

log = logging.getLogger("shardq")


@dataclass
class Taken:
    messages: list[Message]
    asked_at: float = 0  # their lease began no earlier
    ordered: bool = True  # whether their queue keeps the order of each key


class Reader:
    def __init__(self, catalog: Catalog, queue: bytes, group: bytes) -> None:
        self.recoveries: set[Task[None]] = set()
        self.kept: deque[Message] = deque()
        self._catalog = catalog
        self._scheduler = catalog.pool.scheduler
        self._queue = queue
        self._group = group
        self._turn = -1

    async def take(self, take: wire.Take, wait: float, halt: Future[None] | None = None) -> Taken:
        """Takes from the partition whose turn it is, or else from the first that has something.
        `halt` cuts the wait short."""
        until = self._scheduler.now() + wait
        # Waiting for what a cancelled call has taken keeps the messages in their order.
        await self._scheduler.wait_all(self.recoveries, RECOVERY_GRACE_S)
        if self.kept and not take.lease:
            return Taken([self.kept.popleft() for _ in range(min(take.max_count, len(self.kept)))])

        async def work(cached: CachedQueue) -> Taken:
            self._turn += 1
            turn = cached.partitions[self._turn % len(cached.partitions)]
            alone = len(cached.partitions) == 1
            if alone or await self._has_at_once(turn):
                taken = await self._take_from(cached, turn, take)
                if taken.messages or (alone and self._scheduler.now() >= until):
                    return taken
            return await self._take_from_any(cached, take, until, halt or Future())

        return await self._catalog.on_queue(self._queue, work)

    def put_back(self, messages: list[Message]) -> None:
        """Undoes a take whose caller has gone."""
        if messages and messages[0].receipt:
            self._recover(self._scheduler.spawn(self._give_back(messages)))
        else:
            self.kept += messages

    async def _take_from_any(
        self, cached: CachedQueue, take: wire.Take, until: float, halt: Future[None]
    ) -> Taken:
        partitions = cached.partitions
        watches = {partition: self._watch(partition, until) for partition in partitions}
        not_found_empty = set(partitions)
        try:
            while not_found_empty and not halt.done:
                resting = [partition for partition in partitions if partition not in watches]
                await self._scheduler.wait(
                    [*watches.values(), halt], LATE_S if resting else math.inf
                )
                partition = next((it for it, watch in watches.items() if watch.done), None)
                if not partition:
                    watches |= {each: self._watch(each, math.inf) for each in resting}
                    continue
                has_some = watches.pop(partition).result()
                if has_some and (taken := await self._take_from(cached, partition, take)).messages:
                    return taken
                if self._scheduler.now() < until:
                    watches[partition] = self._watch(partition, until)
                else:
                    not_found_empty.discard(partition)
            return Taken([])
        finally:
            for watch in watches.values():
                watch.cancel()

    async def _take_from(self, cached: CachedQueue, partition: Partition, take: wire.Take) -> Taken:
        def messages_of(response: wire.Response) -> list[Message]:
            return unpack(response.messages, partition.index, partition.id, taken=True)

        async def follow(asking: Task[wire.Response]) -> None:
            try:
                messages = messages_of(await asking)
            except Error as error:
                log.warning("%s: a cancelled call has no answer: %s", to_text(self._queue), error)
                return
            if take.lease:
                await self._give_back(messages)
            else:
                self.put_back(messages)

        asked_at = self._scheduler.now()
        response = await partition.ask_once(
            wire.Request(group=self._group, take=take),
            adopt=lambda asking: self._recover(self._scheduler.spawn(follow(asking))),
        )
        return Taken(messages_of(response), asked_at, not cached.record.settings.unordered)

    def _recover(self, recovery: Task[None]) -> None:
        self.recoveries.add(recovery)
        recovery.on_done(lambda: self.recoveries.remove(recovery))

    async def _give_back(self, messages: list[Message]) -> None:
        receipts = [Receipt.parse(message.receipt) for message in messages]
        try:
            await self._catalog.settle(self._queue, wire.Settle(wire.Action.NACK), receipts)
        except Error as error:
            name = to_text(self._queue)
            log.warning("%s: a cancelled receive's messages wait out their lease: %s", name, error)

    async def _has_at_once(self, partition: Partition) -> bool:
        watch = self._watch(partition, -math.inf)
        try:
            await self._scheduler.wait([watch], TURN_GRACE_S)
        finally:
            watch.cancel()
        return watch.done and watch.result()

    def _watch(self, partition: Partition, until: float) -> Task[bool]:
        """The task's result is whether the partition has a message to hand out by `until`."""

        async def watch() -> bool:
            while True:
                wait_ms = milliseconds(max(min(until - self._scheduler.now(), AWAIT_S), 0))
                request = wire.Request(group=self._group, await_=wire.Await(wait_ms))
                if (await partition.target.ask(request)).count:
                    return True
                if self._scheduler.now() >= until:
                    return False

        return self._scheduler.spawn(watch())
