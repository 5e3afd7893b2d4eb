"""The AsyncClient class."""

import math
from typing import Self

from shardq._asyncio.queue import AsyncQueue
from shardq._calls import cluster
from shardq._calls.handles import ClientHandle, coroutine
from shardq._io.lifetime import flush_seconds, outranked_by


class AsyncClient(ClientHandle):
    """Client for asyncio. It is tied to no event loop, and never blocks one."""

    queues = coroutine(cluster.queues)
    status = coroutine(cluster.status)
    drain_node = coroutine(cluster.drain_node)
    remove_node = coroutine(cluster.remove_node)
    reweight_node = coroutine(cluster.reweight_node)
    reseed_ring = coroutine(cluster.reseed_ring)
    rehash_ring = coroutine(cluster.rehash_ring)
    cancel_ring_change = coroutine(cluster.cancel_ring_change)
    finalize_upgrade = coroutine(cluster.finalize_upgrade)

    def queue(self, name: str, group: str = "default") -> AsyncQueue:
        """As Client.queue(). It contacts no server, and is not a coroutine."""
        return AsyncQueue(self._home, name, group)

    async def close(self) -> None:
        """As Client.close(). If it is cancelled, the closing goes on in the background."""
        await self._home.engine().close_async(math.inf)

    aclose = close

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        with outranked_by(error):
            await self._home.engine().close_async(flush_seconds(error))
