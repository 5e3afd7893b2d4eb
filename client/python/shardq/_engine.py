"""A client's background thread with its event loop, and the cache of the queues it has looked up.

The public classes hand coroutines to this thread and block for their results. Everything
asynchronous in this package runs there and nowhere else, so none of it needs a lock.
"""

import asyncio
import concurrent.futures
import contextlib
import itertools
import selectors
import threading
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from typing import Any, TypeVar

from shardq import _wire as wire
from shardq._cached_queue import CachedQueue
from shardq._errors import Error, Invalid, NoQueue, OutcomeUnknown, Unavailable
from shardq._pool import ConnectionPool, backoff
from shardq._retry import Target

CLOSE_TIMEOUT_S = 1

T = TypeVar("T")


class Engine:
    def __init__(self, pool: ConnectionPool, client_name: bytes) -> None:
        self._pool = pool
        self._client_name = client_name
        self._any_node = Target(pool)
        self._queues: dict[bytes, CachedQueue] = {}
        self._closed = False
        self._closing = threading.Lock()
        # This uses poll, because a forked child would share epoll's registrations with its parent.
        self.loop = asyncio.SelectorEventLoop(selectors.PollSelector())
        self._thread = threading.Thread(target=self.loop.run_forever, name="shardq", daemon=True)
        self._thread.start()

    def start(self, work: Coroutine[Any, Any, T]) -> concurrent.futures.Future[T]:
        with self._closing:
            if not self._closed:
                return asyncio.run_coroutine_threadsafe(work, self.loop)
        work.close()
        raise Invalid("the client is closed")

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        future = self.start(work)
        try:
            return future.result()
        except concurrent.futures.CancelledError:
            raise OutcomeUnknown("the client was closed during the call") from None
        finally:
            future.cancel()  # this stops the work if Ctrl-C has ended the wait

    def close(self) -> None:
        with self._closing:
            if self._closed:
                return
            self._closed = True
        asyncio.run_coroutine_threadsafe(self._shut_down(), self.loop).result()
        self.loop.call_soon_threadsafe(self.loop.stop)
        self._thread.join()
        self.loop.close()

    async def _shut_down(self) -> None:
        while tasks := asyncio.all_tasks() - {asyncio.current_task()}:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
        partitions = [each for cached in self._queues.values() for each in cached.partitions]
        if answers := [answer for each in partitions for answer in each.close_sessions()]:
            await asyncio.wait(answers, timeout=CLOSE_TIMEOUT_S)
        self._pool.close()
        await asyncio.sleep(0)  # sockets are closed in the loop's next turn

    async def ask(self, name: bytes, request: wire.Request) -> tuple[wire.Queue, CachedQueue]:
        """Sends a request whose answer is the queue to any node, and caches that answer."""
        queue = (await self._any_node.ask(request)).queue
        cached = self._queues.get(name)
        if not cached or cached.id != queue.id:
            cached = self._queues[name] = CachedQueue(queue, self._pool, self._client_name)
        cached.learn(queue)
        return queue, cached

    async def look_up(self, name: bytes, create: bool = False) -> tuple[wire.Queue, CachedQueue]:
        return await self.ask(name, wire.Request(lookup=wire.Lookup(name, create)))

    async def on_queue(
        self, name: bytes, work: Callable[[CachedQueue], Awaitable[T]], create: bool = False
    ) -> T:
        """Runs `work` on the cached queue. If that was deleted, the name is looked up again, since
        a new queue may have it."""
        gone_at = None
        for failures in itertools.count():
            cached = self._queues.get(name) or (await self.look_up(name, create))[1]
            try:
                return await work(cached)
            except NoQueue:
                self._queues.pop(name, None)
            # A node that lags may go on naming the old queue.
            gone_at = gone_at or time.monotonic()
            if time.monotonic() > gone_at + self._pool.timeout:
                break
            await asyncio.sleep(backoff(failures))
        raise Unavailable("the nodes go on naming a queue that was deleted; see `shardq status`")

    async def update(self, change: wire.PutQueue) -> None:
        _, cached = await self.ask(change.name, wire.Request(update_queue=change))
        with _after_commit(), contextlib.suppress(NoQueue):
            await cached.describe()

    async def delete(self, name: bytes) -> None:
        _, cached = await self.look_up(name)
        with contextlib.suppress(NoQueue):  # an earlier attempt did it, or somebody else
            await self._any_node.ask(wire.Request(delete_queue=wire.DeleteQueue(name, cached.id)))
        self._queues.pop(name, None)
        with _after_commit():
            async with asyncio.timeout(self._pool.timeout):
                await cached.wait_until_gone()


@contextlib.contextmanager
def _after_commit() -> Iterator[None]:
    """Wraps the wait for a stored change to take effect, in which no failure is a refusal."""
    try:
        yield
    except (Error, TimeoutError) as error:
        cause = str(error) or "see `shardq status`"
        raise OutcomeUnknown(f"the change is recorded, but may not be in force: {cause}") from None
