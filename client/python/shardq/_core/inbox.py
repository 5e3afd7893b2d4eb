"""Carries many small items from the program's threads to the core, without a lock."""

from collections import deque
from collections.abc import Callable
from typing import Generic, TypeVar

from shardq._core.scheduler import Scheduler

# While items keep coming, the core fetches them at this interval. To wake it for each would cost
# two switches between threads for every message.
INTERVAL_S = 0.001

T = TypeVar("T")


class Inbox(Generic[T]):
    def __init__(self, scheduler: Scheduler, accept: Callable[[list[T]], None]) -> None:
        self._scheduler = scheduler
        self._accept = accept
        self._items: deque[T] = deque()
        self._idle = True

    def put(self, item: T) -> None:
        """Any thread may call this."""
        self._items.append(item)
        if self._idle:
            self._scheduler.post(self._wake)

    def collect(self) -> bool:
        """Passes on what has come so far, and returns whether there was anything."""
        items = [self._items.popleft() for _ in range(len(self._items))]
        if items:
            self._accept(items)
        return bool(items)

    def _wake(self) -> None:
        if self._idle:
            self._idle = False
            self._scheduler.spawn(self._keep_collecting())

    async def _keep_collecting(self) -> None:
        while self.collect():
            await self._scheduler.sleep(INTERVAL_S)
        self._idle = True
        self.collect()  # an item that came just before the line above has woken nobody
