"""A queue that has been looked up, with its partitions, and how each call is spread over them."""

import itertools
from collections.abc import Coroutine, Iterable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from shardq import _wire as wire
from shardq._core.endpoint import backoff
from shardq._core.partition import Partition
from shardq._core.pool import ConnectionPool
from shardq._core.retry import Target
from shardq._errors import Error, Invalid, NoQueue, OutcomeUnknown, Unavailable
from shardq._messages import Enqueued, Message, Receipt, Row, pack, results, unpack
from shardq._states import BlockedKey, blocked_key, worst_first

ANSWER_MESSAGES = 1 << 16
READ_WAIT_S = 10
ANSWER_KEYS = 10_000

T = TypeVar("T")


class CachedQueue:
    def __init__(self, queue: wire.Queue, pool: ConnectionPool, client_name: bytes) -> None:
        self.id = queue.id
        self.record = queue  # the newest that has been seen
        self.scheduler = pool.scheduler
        self.partitions = [
            Partition(index, Target(pool, wire.Route(queue.id + index), queue.name), client_name)
            for index in range(queue.settings.partitions)
        ]
        self._timeout = pool.timeout
        self._enqueue_turns = itertools.cycle(self.partitions)
        self.learn(queue)

    def learn(self, queue: wire.Queue) -> None:
        if queue.version >= self.record.version:
            self.record = queue
        for partition, route in zip(self.partitions, queue.routes, strict=False):
            partition.target.learn(route)
            partition.target.version = self.record.version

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

    async def find(
        self, group: bytes, selector: wire.Selector, index: int | None, count: int
    ) -> list[Message]:
        """An owner that runs out of time says how far it has looked, even if it found nothing."""
        found: list[Message] = []
        for partition in self._chosen(index):
            after, more = 0, True
            while more and len(found) < count:
                find = wire.Find(selector, min(count - len(found), ANSWER_MESSAGES), after)
                answer = (await partition.target.ask(wire.Request(group=group, find=find))).messages
                found += unpack(answer, partition.index, partition.id, taken=False)
                after, more = max(answer.through, sum(answer.seq_steps)), answer.more
        return found

    async def read(self, index: int, seq: int, count: int, wait: float) -> list[Message]:
        if index >= len(self.partitions):
            raise Invalid("the queue has no such partition; they are numbered from 0")
        partition = self.partitions[index]
        now = partition.target.pool.scheduler.now
        until = now() + wait
        while True:
            read = wire.Read(seq, count, round(1000 * max(min(until - now(), READ_WAIT_S), 0)))
            answer = (await partition.target.ask(wire.Request(read=read))).messages
            if answer.seq_steps or seq > answer.tail + 1 or not (answer.more or now() < until):
                return unpack(answer, index, partition.id, taken=False)
            seq = answer.through + 1

    async def blocked(self, group: bytes, count: int) -> list[BlockedKey]:
        """A released owner ignores worst_first, and answers in the order of seq_ids. So only a page
        in another order is sure to have the worst keys, and after any other the rest are listed."""
        found: list[BlockedKey] = []
        for partition in self.partitions:
            listing = wire.ListBlocked(ANSWER_KEYS, worst_first=count <= ANSWER_KEYS)
            while True:
                request = wire.Request(group=group, list_blocked=listing)
                page = (await partition.target.ask(request)).blocked
                found += [blocked_key(each, partition.index) for each in page.keys]
                found = sorted(found, key=worst_first)[:count]
                seqs = [each.seq for each in page.keys]
                if not (page.more and seqs and seqs == sorted(seqs)):
                    break
                listing = wire.ListBlocked(ANSWER_KEYS, seqs[-1])
        return found

    def holds(self, receipt: Receipt) -> bool:
        return 0 <= receipt.partition_id - self.id < len(self.partitions)

    async def settle(self, settle: wire.Settle, receipts: Sequence[Receipt]) -> set[Receipt]:
        """Sends one request for each partition and group, and returns the stale receipts."""
        stale = set()
        grouped: dict[tuple[int, int], list[Receipt]] = {}
        for receipt in receipts:
            if self.holds(receipt):
                grouped.setdefault(receipt[:2], []).append(receipt)
            else:
                stale.add(receipt)

        async def send(batch: list[Receipt]) -> None:
            seqs, deliveries = [each.seq for each in batch], [each.delivery for each in batch]
            asked = replace(settle, group_id=batch[0].group_id, seqs=seqs, deliveries=deliveries)
            target = self.partitions[batch[0].partition_id - self.id].target
            response = await target.ask(wire.Request(settle=asked))
            stale.update(batch[index] for index in response.settled.stale_indexes)

        await self._change_all(map(send, grouped.values()))
        return stale

    async def count(self, request: wire.Request, index: int | None = None) -> int:
        """Sends a change to one partition or to all, and adds up the counts that they answer."""
        chosen = self._chosen(index)
        asked = (
            it.ask_once(request) if request.numbered else it.target.ask(request) for it in chosen
        )
        return sum(response.count for response in await self._change_all(asked))

    async def describe(self) -> list[wire.PartitionState]:
        """Each request names the queue's latest known version, and an owner answers only once it
        has that version. So this is also how a change is waited for."""
        request = wire.Request(describe=wire.Empty())
        tasks = await self.scheduler.gather(it.target.ask(request) for it in self.partitions)
        return [task.result().partition for task in tasks]

    async def wait_until_gone(self) -> None:
        until = self.scheduler.now() + self._timeout
        for partition in self.partitions:
            for failures in itertools.count():
                try:
                    await partition.target.ask(wire.Request(describe=wire.Empty()))
                except NoQueue:
                    break
                if self.scheduler.now() > until:
                    raise Unavailable("an owner still serves the queue; see `shardq status`")
                await self.scheduler.sleep(backoff(failures))

    def _chosen(self, index: int | None) -> list[Partition]:
        if index is not None and index >= len(self.partitions):
            raise Invalid(f"the queue's partitions are numbered 0 to {len(self.partitions) - 1}")
        return self.partitions if index is None else [self.partitions[index]]

    async def _change_all(self, parts: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
        """Runs the parts of one change side by side. It is refused only if every part was."""
        tasks = await self.scheduler.gather(parts)
        failures = [task.error for task in tasks if isinstance(task.error, Error)]
        for failure in failures:
            if isinstance(failure, OutcomeUnknown):
                raise failure
        if 0 < len(failures) < len(tasks):
            raise OutcomeUnknown(f"it was done in only some partitions: {failures[0]}")
        return [task.result() for task in tasks]
