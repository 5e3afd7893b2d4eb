"""The queues that a client has looked up, and the requests that change a queue's record."""

import contextlib
import itertools
from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import TypeVar

from shardq import _wire as wire
from shardq._core.cached_queue import CachedQueue
from shardq._core.connection import Answer
from shardq._core.endpoint import backoff
from shardq._core.pool import ConnectionPool
from shardq._core.retry import Target
from shardq._errors import Error, NoQueue, OutcomeUnknown, Unavailable
from shardq._messages import Receipt

T = TypeVar("T")


class Catalog:
    def __init__(self, pool: ConnectionPool, client_name: bytes) -> None:
        self.any_node = Target(pool)
        self.pool = pool
        self._client_name = client_name
        self._queues: dict[bytes, CachedQueue] = {}

    async def ask(self, name: bytes, request: wire.Request) -> CachedQueue:
        """Sends a request whose answer is the queue to any node, and caches that answer."""
        queue = (await self.any_node.ask(request)).queue
        self.pool.identity.note(queue)
        cached = self._queues.get(name)
        if not cached or cached.id != queue.id:
            cached = self._queues[name] = CachedQueue(queue, self.pool, self._client_name)
        cached.learn(queue)
        return cached

    async def look_up(self, name: bytes, create: bool = False) -> CachedQueue:
        return await self.ask(name, wire.Request(lookup=wire.Lookup(name, create)))

    async def on_queue(
        self, name: bytes, work: Callable[[CachedQueue], Awaitable[T]], create: bool = False
    ) -> T:
        """Runs `work` on the cached queue. If that was deleted, the name is looked up again, since
        a new queue may have it."""
        scheduler, gone_at = self.pool.scheduler, None
        for failures in itertools.count():
            cached = self._queues.get(name) or await self.look_up(name, create)
            try:
                return await work(cached)
            except NoQueue:
                self._queues.pop(name, None)
            # A node that lags may go on naming the old queue.
            gone_at = gone_at or scheduler.now()
            if scheduler.now() > gone_at + self.pool.timeout:
                break
            await scheduler.sleep(backoff(failures))
        raise Unavailable("the nodes go on naming a queue that was deleted; see `shardq status`")

    async def settle(
        self, name: bytes, settle: wire.Settle, receipts: Sequence[Receipt]
    ) -> set[Receipt]:
        """Returns the receipts that are stale."""

        async def work(cached: CachedQueue) -> set[Receipt]:
            if not all(map(cached.holds, receipts)):  # they may be of a newer queue of this name
                cached = await self.look_up(name)
            return await cached.settle(settle, receipts)

        return await self.on_queue(name, work)

    async def change(self, name: bytes, request: wire.Request) -> None:
        """Changes a queue's settings or groups, and waits until every partition obeys."""
        cached = await self.ask(name, request)
        with after_commit(), contextlib.suppress(NoQueue):
            await cached.describe()

    async def delete(self, name: bytes) -> None:
        cached = await self.look_up(name)
        with contextlib.suppress(NoQueue):  # an earlier attempt did it, or somebody else
            await self.any_node.ask(wire.Request(delete_queue=wire.DeleteQueue(name, cached.id)))
        self._queues.pop(name, None)
        with after_commit():
            await cached.wait_until_gone()

    def close_sessions(self) -> list[Answer]:
        partitions = [each for cached in self._queues.values() for each in cached.partitions]
        return [answer for partition in partitions for answer in partition.close_sessions()]


@contextlib.contextmanager
def after_commit() -> Iterator[None]:
    """Wraps the wait for a stored change to take effect, in which no failure is a refusal."""
    try:
        yield
    except Error as error:
        raise OutcomeUnknown(f"the change is recorded, but may not be in force: {error}") from None
