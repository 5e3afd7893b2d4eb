"""Keeps a worker's lease alive, and notices its loss."""

import logging
from collections.abc import Callable, Iterable

from shardq import _wire as wire
from shardq._core.catalog import Catalog
from shardq._core.reader import Taken
from shardq._core.scheduler import Future
from shardq._errors import Error
from shardq._messages import Message, Receipt, milliseconds, to_text

RENEWALS_PER_LEASE = 3
RETRY_PAUSE_S = 0.1

log = logging.getLogger("shardq")


class Lease:
    """The messages of one receive that no handler has finished yet."""

    def __init__(
        self, catalog: Catalog, queue: bytes, taken: Taken, on_lost: Callable[[Message], None]
    ) -> None:
        self.messages = {message.seq: message for message in taken.messages}
        self.length = taken.messages[0].lease
        # The owner starts a lease after the client has asked for it, so it surely lasts until then.
        self.ends_at = taken.asked_at + self.length
        self.confirmed = Future[None]()  # done once enough of it is left to begin work
        self._catalog = catalog
        self._scheduler = catalog.pool.scheduler
        self._queue = queue
        self._on_lost = on_lost
        self._receipt = Receipt.parse(taken.messages[0].receipt)
        self._keeper = self._scheduler.spawn(self._keep_alive())

    def receipt_of(self, message: Message) -> Receipt:
        partition_id, group_id, _, delivery = self._receipt
        return Receipt(partition_id, group_id, message.seq, delivery)

    def release(self, message: Message) -> bool:
        """Returns False if it has been released before."""
        held = self.messages.pop(message.seq, None) is not None
        if not self.messages:
            self._keeper.cancel()
        return held

    def abandon(self) -> None:
        self._keeper.cancel()
        self._lose(self.messages.values())

    async def _keep_alive(self) -> None:
        """It goes on after the lease may have ended, since a new owner restarts every lease."""
        while True:
            due_in = self._time_left() - self.length * (1 - 1 / RENEWALS_PER_LEASE)
            if due_in > 0:
                self.confirmed.resolve(None)
            await self._scheduler.sleep(due_in)
            renewal = self._scheduler.spawn(self._renew())
            try:
                await self._scheduler.wait([renewal], self._time_left())
                if not renewal.done and self.confirmed.done:
                    self._lose(self.messages.values())
                still_held = await renewal
                if not still_held or self._time_left() > 0:
                    self.confirmed.resolve(None)
                if not still_held:
                    return
            finally:
                renewal.cancel()

    async def _renew(self) -> bool:
        """Returns whether any message is still held."""
        while True:
            asked_at = self._scheduler.now()
            receipts = [self.receipt_of(message) for message in self.messages.values()]
            extension = wire.Settle(wire.Action.EXTEND, milliseconds(self.length))
            try:
                stale = await self._catalog.settle(self._queue, extension, receipts)
                break
            except Error as error:
                log.warning("%s: cannot extend a lease: %s", to_text(self._queue), error)
                await self._scheduler.sleep(max(self.length / RENEWALS_PER_LEASE, RETRY_PAUSE_S))
        self.ends_at = asked_at + self.length
        self._lose(self.messages[it.seq] for it in stale if it.seq in self.messages)
        return len(stale) < len(receipts)

    def _time_left(self) -> float:
        return self.ends_at - self._scheduler.now()

    def _lose(self, messages: Iterable[Message]) -> None:
        for message in messages:
            if not message.lease_lost:
                message.lease_lost = True
                self._on_lost(message)
