"""Sends a worker's acks and nacks in batches.

Each partition has one request in flight, and what comes meanwhile goes in the next. So a lone ack
is sent at once, and batches grow with the load.
"""

from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

from shardq import _wire as wire
from shardq._core.scheduler import Scheduler, Task

T = TypeVar("T")


class Settler(Generic[T]):
    """`send` settles a batch of items, and deals with its own failures."""

    def __init__(
        self, scheduler: Scheduler, send: Callable[[wire.Settle, list[T]], Awaitable[None]]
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
            oldest = next(iter(waiting))
            await self._send(oldest, waiting.pop(oldest))
        del self.senders[partition]
