"""Lets a worker outlast an outage, and logs it."""

import logging
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from shardq._core.pool import ConnectionPool
from shardq._errors import Error, Full, OutcomeUnknown, Unavailable

LOG_AFTER_S = 1
RETRY_PAUSE_S = 1

T = TypeVar("T")

log = logging.getLogger("shardq")


class OutageGuard:
    """A client that has never connected probably has a wrong address, so it gives up."""

    def __init__(self, pool: ConnectionPool, queue: str, timeout: float) -> None:
        self.retrying = True
        self._pool = pool
        self._scheduler = pool.scheduler
        self._queue = queue
        self._timeout = timeout
        self._connected_at = pool.scheduler.now()
        self._logged = False

    def watch(self) -> None:
        """Logs the beginning and the end of a time in which no server answers."""
        now = self._scheduler.now()
        if self._pool.connected or not self._pool.has_connected:
            if self._logged:
                log.warning("%s: a server answers again", self._queue)
            self._connected_at, self._logged = now, False
        elif not self._logged and now > self._connected_at + LOG_AFTER_S:
            log.warning("%s: %s; still trying", self._queue, self._pool.explain())
            self._logged = True

    async def persist(
        self, attempt: Callable[[], Coroutine[Any, Any, T]], overdue: type[Error], wait: float = 0
    ) -> T:
        """Repeats the attempt through failures that may pass, until the worker's timeout. It raises
        `overdue` if that comes in the middle of an attempt. `wait` does not count towards it."""
        until = self._scheduler.now() + wait + self._timeout
        while True:
            task = self._scheduler.spawn(attempt())
            try:
                await self._scheduler.wait([task], until - self._scheduler.now())
            finally:
                task.cancel()
            if not task.done:
                cause = "see `shardq status`" if self._pool.connected else self._pool.explain()
                raise overdue(f"no answer within {self._timeout:g} s: {cause}")
            may_pass = isinstance(task.error, Unavailable | OutcomeUnknown | Full)
            if not (may_pass and self.retrying and self._pool.has_connected):
                return task.result()
            if self._scheduler.now() + RETRY_PAUSE_S >= until:
                return task.result()
            log.warning("%s: %s; still trying", self._queue, task.error)
            await self._scheduler.sleep(RETRY_PAUSE_S if isinstance(task.error, Full) else 0)
