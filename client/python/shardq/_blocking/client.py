"""The Client class."""

import math
from typing import Self

from shardq._blocking.queue import Queue
from shardq._calls import cluster
from shardq._calls.handles import ClientHandle, blocking
from shardq._io.lifetime import flush_seconds, outranked_by


class Client(ClientHandle):
    """Threads may share a client, and a forked child connects anew."""

    queues = blocking(cluster.queues)
    status = blocking(cluster.status)
    drain_node = blocking(cluster.drain_node)
    remove_node = blocking(cluster.remove_node)
    reweight_node = blocking(cluster.reweight_node)
    reseed_ring = blocking(cluster.reseed_ring)
    rehash_ring = blocking(cluster.rehash_ring)
    cancel_ring_change = blocking(cluster.cancel_ring_change)
    finalize_upgrade = blocking(cluster.finalize_upgrade)

    def queue(self, name: str, group: str = "default") -> Queue:
        """Returns a handle for the queue, which consumes as `group`. No server is contacted."""
        return Queue(self._home, name, group)

    def close(self) -> None:
        """Flushes the producers, and raises a failure of theirs that has not been raised yet. Calls
        in other threads then end with OutcomeUnknown."""
        self._home.engine().close(math.inf)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        with outranked_by(error):
            self._home.engine().close(flush_seconds(error))
