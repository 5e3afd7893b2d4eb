"""Sends a worker's acks and nacks in batches.

Each partition has one round of requests in flight, and what comes meanwhile goes in the next. So a
lone ack is sent at once, and batches grow with the load. Only nacks with the same delay and reason
can share a request, so a round has several, or many different failures would hold the acks up.
"""

import itertools
from collections.abc import Callable, Coroutine
from typing import Any, Generic, TypeVar

from shardq import _wire as wire
from shardq._core.scheduler import Scheduler, Task

ROUND_REQUESTS = 64

T = TypeVar("T")


class Settler(Generic[T]):
    """`send` settles a batch of items, and deals with its own failures."""

    def __init__(
        self,
        scheduler: Scheduler,
        send: Callable[[wire.Settle, list[T]], Coroutine[Any, Any, None]],
    ) -> None:
        self.senders: dict[int, Task[None]] = {}  # by partition
        self._scheduler = scheduler
        self._send = send
        self._waiting: dict[int, dict[wire.Settle, list[T]]] = {}

    def add(self, partition: int, settle: wire.Settle, item: T) -> None:
        self._waiting.setdefault(partition, {}).setdefault(settle, []).append(item)
        if partition not in self.senders:
            self.senders[partition] = self._scheduler.spawn(self._send_all(partition))

    async def _send_all(self, partition: int) -> None:
        waiting = self._waiting[partition]
        while waiting:
            oldest = [(it, waiting.pop(it)) for it in [*itertools.islice(waiting, ROUND_REQUESTS)]]
            if len(oldest) == 1:
                await self._send(*oldest[0])
                continue
            for sent in await self._scheduler.gather(self._send(*each) for each in oldest):
                sent.result()
        del self.senders[partition]
