"""The pipelined producer. Callers fill batches under a lock, and one task for each partition sends
them.

The owner runs a session's enqueues in the order of their numbers, and without a gap. So each batch
in flight may retry by itself, and none can be stored behind one that was not.
"""

import asyncio
import math
import threading
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Self

from shardq import _wire as wire
from shardq._cached_queue import abandon
from shardq._engine import Engine
from shardq._errors import Error, Invalid, OutcomeUnknown, Unavailable
from shardq._messages import Enqueued, Row, pack, results
from shardq._partition import Partition, Session
from shardq._retry import Pipeline, SessionLost

BATCH_BYTES = 256 << 10
WINDOW_BYTES = 8 << 20
ROW_BYTES = 64  # counted for each message, so that empty ones fill the window too
BATCHES_IN_FLIGHT = 4
# A rate limit lets a batch of any size through whole, so batches are cut to keep the flow even.
BATCHES_A_SECOND = 10


@dataclass
class Batch:
    partition: int
    rows: list[Row] = field(default_factory=list)
    size: int = 0
    ended: threading.Event = field(default_factory=threading.Event)
    answer: wire.Enqueued | Error | None = None
    count: int = 0
    results: list[Enqueued] | None = None  # made when first asked for


@dataclass
class Lane:
    """The batches for one partition."""

    partition: Partition
    pipeline: Pipeline
    held: deque[Batch] = field(default_factory=deque)  # under the producer's lock, as is `running`
    running: bool = False
    in_flight: deque[tuple[Batch, asyncio.Task[wire.Response]]] = field(default_factory=deque)


class Ticket:
    """Stands for one message that was given to a producer."""

    __slots__ = ("_batch", "_index")

    def __init__(self, batch: Batch, index: int) -> None:
        self._batch = batch
        self._index = index

    def done(self) -> bool:
        return self._batch.ended.is_set()

    def result(self) -> Enqueued:
        """Waits until the message is on disk, or raises what became of it."""
        batch = self._batch
        batch.ended.wait()
        if isinstance(batch.answer, Error):
            raise batch.answer.with_traceback(None)
        assert batch.answer
        batch.results = batch.results or results(batch.answer, batch.partition, batch.count)
        return batch.results[self._index]


class Producer:
    """Made by Queue.producer(). It sends in the background, and leaving `with` flushes it.

    When a batch fails, nothing behind it in its partition is stored. The failure is final: every
    later call raises it, and the tickets tell which messages it concerns.
    """

    def __init__(self, engine: Callable[[], Engine], queue: bytes) -> None:
        self._current_engine = engine
        self._engine = engine()
        found, cached = self._engine.run(self._engine.look_up(queue, create=True))
        self._lanes = [Lane(each, Pipeline(each.target.pool.timeout)) for each in cached.partitions]
        share = found.settings.rate // len(self._lanes) // BATCHES_A_SECOND + 1
        self._batch_messages = share if found.settings.rate else math.inf
        self._lock = threading.Condition()
        self._unanswered_bytes = 0
        self._turn = 0  # the partition for messages that may go anywhere
        self._failure: Error | None = None

    def send(
        self,
        body: bytes | str,
        *,
        key: str = "",
        dedup_id: str = "",
        delay: float = 0,
        headers: Mapping[str, str] | None = None,
        at: datetime | None = None,
    ) -> Ticket:
        """Blocks only while 8 MiB are unacknowledged. A message past a limit is refused alone."""
        row = Row(body, key, dedup_id, delay, headers, at)
        place = row.partition(len(self._lanes))
        self._check_process()
        with self._lock:
            while self._unanswered_bytes >= WINDOW_BYTES and not self._failure:
                self._lock.wait()
            if self._failure:
                raise self._failure.with_traceback(None)
            lane = self._lanes[self._turn if place is None else place]
            if not lane.running:
                self._engine.start(self._run_lane(lane))
                lane.running = True
            if not lane.held or self._is_full(lane.held[-1]):
                lane.held.append(Batch(lane.partition.index))
            batch = lane.held[-1]
            batch.rows.append(row)
            batch.count += 1
            batch.size += row.size + ROW_BYTES
            self._unanswered_bytes += row.size + ROW_BYTES
            return Ticket(batch, batch.count - 1)

    def flush(self) -> None:
        """Waits until every message is on disk, or else raises the failure."""
        self._check_process()
        with self._lock:
            self._lock.wait_for(lambda: not self._unanswered_bytes)
            if self._failure:
                raise self._failure.with_traceback(None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        """Ctrl-C does not wait, and leaves unknown what was not acknowledged."""
        if kind is None or issubclass(kind, Exception):
            self.flush()

    def _is_full(self, batch: Batch) -> bool:
        return batch.size >= BATCH_BYTES or batch.count >= self._batch_messages

    def _check_process(self) -> None:
        if self._current_engine() is not self._engine:
            raise Invalid("a producer does not survive a fork; make another in the child")

    # ---- On the client's thread

    async def _run_lane(self, lane: Lane) -> None:
        """Sends the lane's batches and collects their answers, until it has none left."""
        session = None
        try:
            while True:
                session = session or await lane.partition.acquire_session()
                if not self._send_held(lane, session):
                    lane.partition.release_session(session)
                    return
                try:
                    response = await lane.in_flight[0][1]
                    self._end(lane.in_flight.popleft()[0], response.enqueued)
                except SessionLost:  # the first never ran, so none behind it did
                    session = None
                    self._requeue(lane)
        except Error as error:
            self._fail(lane, error)
        except asyncio.CancelledError:
            self._fail(lane, OutcomeUnknown("the client was closed before the answer came"))
        if session:
            lane.partition.close_session(session)

    def _send_held(self, lane: Lane, session: Session) -> bool:
        """Sends the held batches, and returns whether any is in flight. A batch that is not full
        is sent only when nothing else is in flight."""
        while len(lane.in_flight) < BATCHES_IN_FLIGHT:
            with self._lock:
                if not lane.held or (lane.in_flight and not self._is_full(lane.held[0])):
                    lane.running = bool(lane.in_flight)
                    break
                batch = lane.held.popleft()
                if self._turn == batch.partition:
                    self._turn = (self._turn + 1) % len(self._lanes)
            request = session.number(wire.Request(enqueue=pack(batch.rows)), len(lane.in_flight))
            asking = lane.partition.target.ask(request, lane.pipeline)
            lane.in_flight.append((batch, asyncio.create_task(asking)))
        return bool(lane.in_flight)

    def _requeue(self, lane: Lane) -> None:
        with self._lock:
            while lane.in_flight:
                batch, task = lane.in_flight.pop()
                abandon(task)
                lane.held.appendleft(batch)

    def _fail(self, lane: Lane, error: Error) -> None:
        with self._lock:
            if not isinstance(self._failure, OutcomeUnknown):
                self._failure = error
            for batch, task in lane.in_flight:
                abandon(task)
                self._end(batch, error)
            if isinstance(error, OutcomeUnknown):
                error = Unavailable(f"it was not sent, since an earlier batch failed: {error}")
            for batch in lane.held:
                self._end(batch, error)

    def _end(self, batch: Batch, answer: wire.Enqueued | Error) -> None:
        batch.answer, batch.rows = answer, []
        batch.ended.set()
        with self._lock:
            self._unanswered_bytes -= batch.size
            self._lock.notify_all()
