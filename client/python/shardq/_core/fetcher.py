"""Receives as many messages as a worker has room for, and notices when the queue stays empty."""

import math
from collections.abc import Callable

from shardq import _wire as wire
from shardq._core.outages import OutageGuard
from shardq._core.reader import Reader, Taken
from shardq._core.scheduler import Cancelled, Future, Scheduler, Task
from shardq._errors import Unavailable

POLL_S = 1
MOST_AT_ONCE = 16


class Fetcher:
    """One receive at a time waits for messages. While they flow, more are sent beside it."""

    def __init__(
        self,
        scheduler: Scheduler,
        reader: Reader,
        guard: OutageGuard,
        wait: float,
        on_end: Callable[[Task[Taken], bool], None],
    ) -> None:
        self.fetches: dict[Task[Taken], int] = {}  # with the count that each has asked for
        self.exhausted = False  # the worker has held nothing, and found nothing, for `wait`
        self._scheduler = scheduler
        self._reader = reader
        self._guard = guard
        self._wait = wait
        self._on_end = on_end
        self._at_once = 1
        self._halt: Future[None] | None = None  # of the receive that waits
        self._idle_since = scheduler.now()  # infinite while the worker holds messages

    @property
    def has_room(self) -> bool:
        return len(self.fetches) < self._at_once

    def start(self, take: wire.Take, prefetching: bool) -> None:
        halt, wait, idle_since = None, 0.0, self._idle_since
        left = idle_since + self._wait - self._scheduler.now()
        if not self._halt:
            halt = self._halt = Future[None]()
            wait = min(max(left, 0), POLL_S)
        fetch = self._scheduler.spawn(self._fetch(take, wait, halt))
        self.fetches[fetch] = take.max_count

        def end() -> None:
            del self.fetches[fetch]
            if halt:
                self._halt = None
            if not fetch.error and fetch.result().messages:
                self._at_once = min(self._at_once + 1, MOST_AT_ONCE)
                self._idle_since = math.inf
            elif not fetch.error:
                self._at_once = max(self._at_once // 2, 1)
                # A message that another receive holds may have kept the rest of its key back.
                alone = idle_since == self._idle_since and not self.fetches
                self.exhausted |= alone and wait >= left
            self._on_end(fetch, prefetching)

        fetch.on_done(end)

    def note_idle(self) -> None:
        """The worker has settled all that it held."""
        self._idle_since = self._scheduler.now()
        if self._wait < POLL_S:
            self.end_wait()

    def end_wait(self) -> None:
        if self._halt:
            self._halt.resolve(None)

    def cancel(self) -> None:
        for fetch in self.fetches:
            fetch.cancel()

    async def _fetch(self, take: wire.Take, wait: float, halt: Future[None] | None) -> Taken:
        taken = Taken([])

        async def attempt() -> None:
            nonlocal taken
            taken = await self._reader.take(take, wait, halt)

        try:
            await self._guard.persist(attempt, Unavailable, wait)
        except Cancelled:
            self._reader.put_back(taken.messages)
            raise
        return taken
