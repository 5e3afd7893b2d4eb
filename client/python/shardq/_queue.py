"""The Queue class, which has every call on one queue."""

import asyncio
import logging
import math
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from typing import Unpack

from shardq import _wire as wire
from shardq._admin import QueueState, put_queue, queue_state
from shardq._cached_queue import ANSWER_MESSAGES, CachedQueue
from shardq._engine import Engine
from shardq._errors import Error, Invalid, NoGroup, NoQueue, Stale
from shardq._messages import (
    DELAY_S,
    Enqueued,
    Message,
    Outgoing,
    Receipt,
    Row,
    milliseconds,
    split_delay,
    to_bytes,
)
from shardq._producer import Producer
from shardq._settings import Settings

STOP_POLL_S = 1  # how soon consume() notices `stop`

log = logging.getLogger("shardq")


class Queue:
    """Made by Client.queue(). Every call blocks until what it changes is on disk."""

    def __init__(self, engine: Callable[[], Engine], name: str, group: str) -> None:
        self.name = name
        self.group = group
        self._engine = engine
        self._name = to_bytes(name)
        self._group = to_bytes(group)

    def __repr__(self) -> str:
        return f"<shardq.Queue {self.name}, group {self.group}>"

    # ---- Enqueuing. A missing queue is created with the defaults.

    def enqueue(
        self,
        body: bytes | str,
        *,
        key: str = "",
        dedup_id: str = "",
        delay: float = 0,
        headers: Mapping[str, str] | None = None,
        at: datetime | None = None,
    ) -> Enqueued:
        """Text is sent as UTF-8. It is held back for `delay`, where 0 takes the queue's, or else
        until `at`, which needs a time zone. Either reaches a year ahead."""
        return self._enqueue([Row(body, key, dedup_id, delay, headers, at)])[0]

    def enqueue_batch(self, messages: Iterable[Outgoing | bytes | str]) -> list[Enqueued]:
        """Enqueues all or none. Their keys must belong to one partition."""
        if isinstance(messages, str | bytes):
            raise TypeError("enqueue_batch() takes a list of messages; for one, use enqueue()")
        rows = [
            Row(it.body, it.key, it.dedup_id, it.delay, it.headers, it.at)
            if isinstance(it, Outgoing)
            else Row(it)
            for it in messages
        ]
        return self._enqueue(rows) if rows else []

    def producer(self) -> Producer:
        """For many messages: it batches them, and keeps several batches in flight."""
        return Producer(self._engine, self._name)

    def _enqueue(self, rows: Sequence[Row]) -> list[Enqueued]:
        engine = self._engine()
        return engine.run(engine.on_queue(self._name, lambda it: it.enqueue(rows), create=True))

    # ---- Consuming. A dequeue or receive returns what one partition has, up to `count` or about
    # 2 MiB. It returns nothing only if every partition has been empty for `wait`.

    def dequeue(self, count: int = 1, *, wait: float = 0) -> list[Message]:
        """Removes messages for good."""
        return self._take(wire.Take(min(count, ANSWER_MESSAGES)), wait)

    def receive(self, count: int = 1, *, wait: float = 0, lease: float = 0) -> list[Message]:
        """Leases messages, which come back unless they are acked. A lease of 0 is the queue's."""
        return self._take(wire.Take(min(count, ANSWER_MESSAGES), True, milliseconds(lease)), wait)

    def peek(self, count: int = 1) -> list[Message]:
        """The oldest messages that the group is not done with, partition by partition."""
        engine = self._engine()
        return engine.run(engine.on_queue(self._name, lambda it: it.peek(self._group, count)))

    def _take(self, take: wire.Take, wait: float) -> list[Message]:
        if take.max_count < 1:
            raise Invalid("count must be at least 1")
        engine, until = self._engine(), time.monotonic() + wait
        return engine.run(engine.on_queue(self._name, lambda it: it.take(self._group, take, until)))

    # ---- Settling received messages, or their receipts. Each raises Stale if any no longer holds.

    def ack(self, *messages: Message | str) -> None:
        """The messages are done."""
        self._engine().run(self._settle(messages, wire.Action.ACK, 0))

    def nack(self, *messages: Message | str, delay: float = 0) -> None:
        """They can be delivered again after `delay`, of up to a year."""
        self._engine().run(self._settle(messages, wire.Action.NACK, delay))

    def extend(self, *messages: Message | str, lease: float = 0) -> None:
        """Their lease runs this long from now. 0 takes the queue's."""
        self._engine().run(self._settle(messages, wire.Action.EXTEND, lease))

    async def _settle(self, messages: Sequence[Message | str], action: int, seconds: float) -> None:
        texts = [it.receipt if isinstance(it, Message) else it for it in messages]
        receipts = [Receipt.parse(text) for text in texts]
        engine = self._engine()
        duration_ms, long_delay_ms = split_delay(milliseconds(seconds))
        asked = wire.Settle(action, duration_ms, long_delay_ms=long_delay_ms)

        async def settle(cached: CachedQueue) -> set[Receipt]:
            if not all(map(cached.holds, receipts)):  # they may be of a newer queue of this name
                _, cached = await engine.look_up(self._name)
            return await cached.settle(asked, receipts)

        if stale := await engine.on_queue(self._name, settle):
            raise Stale(
                f"{len(stale)} of {len(texts)} receipts no longer hold their message: the lease "
                "has ended, and another worker may have it",
                [text for text, receipt in zip(texts, receipts, strict=True) if receipt in stale],
            )

    # ---- A worker

    def consume(
        self,
        handler: Callable[[Message], object],
        *,
        wait: float = math.inf,
        stop: threading.Event | None = None,
        lease: float = 0,
        backoff: float = 1,
        max_backoff: float = 300,
    ) -> None:
        """Calls `handler` with one message after another, and keeps its lease alive meanwhile.

        A message is acked when the handler returns. If it raises, that is logged and the message
        is nacked, with a delay of `backoff` that doubles with each delivery. The loop ends after
        `wait` without a message, or once `stop` is set. For more workers, call it in more threads.
        """
        idle_until = time.monotonic() + wait
        while not (stop and stop.is_set()):
            left = idle_until - time.monotonic()
            if received := self.receive(wait=min(left, STOP_POLL_S), lease=lease):
                doublings = min(received[0].deliveries - 1, 64)
                self._work(handler, received[0], min(backoff * 2**doublings, max_backoff, DELAY_S))
                idle_until = time.monotonic() + wait
            elif left <= STOP_POLL_S:
                return

    def _work(self, handler: Callable[[Message], object], message: Message, delay: float) -> None:
        heartbeat = self._engine().start(self._keep_leased(message))
        action = wire.Action.NACK
        try:
            handler(message)
            action, delay = wire.Action.ACK, 0
        except Exception:
            log.exception("%s: message %d failed; retry in %g s", self.name, message.seq, delay)
        except BaseException:
            delay = 0  # the program is ending, which is not the message's fault
            raise
        finally:
            heartbeat.cancel()
            try:
                self._engine().run(self._settle([message], action, delay))
            except Stale:
                log.warning("%s: message %d went to another worker", self.name, message.seq)

    async def _keep_leased(self, message: Message) -> None:
        while True:
            await asyncio.sleep(message.lease / 3)
            try:
                await self._settle([message], wire.Action.EXTEND, message.lease)
            except Error as error:
                log.warning("%s: cannot extend message %d: %s", self.name, message.seq, error)
                if isinstance(error, Stale | NoQueue):
                    return

    # ---- The queue itself. A change holds on every partition when its call returns.

    def create(self, **settings: Unpack[Settings]) -> None:
        """Succeeds if the queue exists with these settings, and raises Exists if with others."""
        engine, change = self._engine(), put_queue(self._name, settings)
        engine.run(engine.ask(self._name, wire.Request(create_queue=change)))

    def update(self, **settings: Unpack[Settings]) -> None:
        engine = self._engine()
        engine.run(engine.update(put_queue(self._name, settings)))

    def delete(self) -> None:
        engine = self._engine()
        engine.run(engine.delete(self._name))

    def show(self) -> QueueState:
        engine = self._engine()
        queue, cached = engine.run(engine.look_up(self._name))
        states = engine.run(cached.describe())
        state = queue_state(self.name, queue.settings, states, self._group)
        if len(state.partitions) != len(states):
            raise NoGroup(f"{self.name} has no group {self.group}; see `shardq group create`")
        return state
