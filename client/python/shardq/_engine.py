"""A client's thread, on which all its networking runs, and the queues that it has looked up.

Everything asynchronous in this package runs there and nowhere else, so none of it needs a lock.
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
from shardq._errors import Error, Invalid, NoQueue, OutcomeUnknown, Unavailable
from shardq._exchange import Path
from shardq._listing import Listing
from shardq._nodes import Nodes, pause_after

FAREWELL_S = 1

T = TypeVar("T")


class Engine:
    def __init__(self, nodes: Nodes, client_name: bytes) -> None:
        self._nodes = nodes
        self._client_name = client_name
        self._anywhere = Path(nodes)
        self._listings: dict[bytes, Listing] = {}
        self._closed = False
        self._closing = threading.Lock()
        # Not epoll, whose registrations a forked child would share with its parent.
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
            future.cancel()  # on Ctrl-C

    def close(self) -> None:
        with self._closing:
            if self._closed:
                return
            self._closed = True
        asyncio.run_coroutine_threadsafe(self._wind_up(), self.loop).result()
        self.loop.call_soon_threadsafe(self.loop.stop)
        self._thread.join()
        self.loop.close()

    async def _wind_up(self) -> None:
        while tasks := asyncio.all_tasks() - {asyncio.current_task()}:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
        partitions = [each for listing in self._listings.values() for each in listing.partitions]
        if answers := [answer for each in partitions for answer in each.retire_all()]:
            await asyncio.wait(answers, timeout=FAREWELL_S)
        self._nodes.close()
        await asyncio.sleep(0)  # sockets are closed in the loop's next turn

    async def ask(self, name: bytes, request: wire.Request) -> tuple[wire.Queue, Listing]:
        """Sends a request that any node answers with the queue."""
        queue = (await self._anywhere.ask(request)).queue
        listing = self._listings.get(name)
        if not listing or listing.id != queue.id:
            listing = self._listings[name] = Listing(queue, self._nodes, self._client_name)
        listing.learn(queue)
        return queue, listing

    async def look_up(self, name: bytes, create: bool = False) -> tuple[wire.Queue, Listing]:
        return await self.ask(name, wire.Request(lookup=wire.Lookup(name, create)))

    async def on_queue(
        self, name: bytes, work: Callable[[Listing], Awaitable[T]], create: bool = False
    ) -> T:
        """Starts over if the queue that it knew was deleted: the name may be a new queue's."""
        gone_at = None
        for failures in itertools.count():
            listing = self._listings.get(name) or (await self.look_up(name, create))[1]
            try:
                return await work(listing)
            except NoQueue:
                self._listings.pop(name, None)
            # A node that lags may go on naming the old queue.
            gone_at = gone_at or time.monotonic()
            if time.monotonic() > gone_at + self._nodes.timeout:
                break
            await asyncio.sleep(pause_after(failures))
        raise Unavailable("the nodes go on naming a queue that was deleted; see `shardq status`")

    async def update(self, change: wire.PutQueue) -> None:
        _, listing = await self.ask(change.name, wire.Request(update_queue=change))
        with _recorded(), contextlib.suppress(NoQueue):
            await listing.describe()

    async def delete(self, name: bytes) -> None:
        _, listing = await self.look_up(name)
        with contextlib.suppress(NoQueue):  # an earlier attempt did it, or somebody else
            await self._anywhere.ask(wire.Request(delete_queue=wire.DeleteQueue(name, listing.id)))
        self._listings.pop(name, None)
        with _recorded():
            async with asyncio.timeout(self._nodes.timeout):
                await listing.wait_until_gone()


@contextlib.contextmanager
def _recorded() -> Iterator[None]:
    try:
        yield
    except (Error, TimeoutError) as error:
        cause = str(error) or "see `shardq status`"
        raise OutcomeUnknown(f"the change is recorded, but may not be in force: {cause}") from None
