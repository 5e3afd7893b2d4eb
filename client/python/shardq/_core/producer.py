"""The pipelined producer. It gathers messages into batches, and one task for each partition sends
them.

The owner runs a session's enqueues in the order of their numbers, and without a gap. So each batch
in flight may retry by itself, and none can be stored behind one that was not.
"""

import logging
import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

from shardq import _wire as wire
from shardq._core.cached_queue import CachedQueue
from shardq._core.inbox import Inbox
from shardq._core.partition import Partition, Session
from shardq._core.retry import Exchange, SessionLost
from shardq._core.scheduler import Cancelled, Future, Notifier, Task
from shardq._errors import Error, Invalid, OutcomeUnknown, Unavailable
from shardq._messages import Enqueued, Row, pack, results, to_text

BATCH_BYTES = 256 << 10
WINDOW_BYTES = 8 << 20
CREDIT_BYTES = 64 << 10
ROW_BYTES = 64  # counted for each message, so that empty ones fill the window too
BATCHES_IN_FLIGHT = 4
# A rate limit lets a batch of any size through whole, so batches are cut to keep the flow even.
BATCHES_A_SECOND = 10
# A batch is refused whole if it does not fit, so it is kept small beside the queue's max_bytes.
BATCHES_IN_MAX_BYTES = 16

log = logging.getLogger("shardq")


@dataclass
class Batch:
    partition: int
    rows: list[Row] = field(default_factory=list)
    size: int = 0
    count: int = 0
    answer: Future[wire.Enqueued] = field(default_factory=Future)
    results: list[Enqueued] | None = None  # made when first asked for


@dataclass
class Lane:
    """The batches for one partition."""

    partition: Partition
    held: deque[Batch] = field(default_factory=deque)
    in_flight: deque[tuple[Batch, Task[wire.Response]]] = field(default_factory=deque)
    newest: Batch | None = None
    sender: Task[None] | None = None
    failure: Error | None = None  # of each message that comes after a failed batch


class Entry:
    """One message that was given to a producer. Any thread may ask what became of it."""

    __slots__ = ("_batch", "_index", "_row")

    def __init__(self, row: Row) -> None:
        self._row: Row | None = row
        self._batch: Batch | None = None
        self._index = 0

    def done(self) -> bool:
        """Whether result() would return at once."""
        return self._batch is not None and self._batch.answer.done


class Pipeline:
    def __init__(self, cached: CachedQueue, on_failure: Callable[["Pipeline"], None]) -> None:
        self.failure: Error | None = None
        self.failure_reported = False  # to the program
        self.credit = 0  # the bytes that may be given to it before reserve() is called again
        self._scheduler = cached.scheduler
        self._queue = to_text(cached.record.name)
        self._on_failure = on_failure
        self._inbox = Inbox(self._scheduler, self._accept)
        self._lanes = [Lane(partition) for partition in cached.partitions]
        rate = cached.record.settings.rate
        self._batch_messages = (
            rate // len(self._lanes) // BATCHES_A_SECOND + 1 if rate else math.inf
        )
        share = cached.record.settings.max_bytes // len(self._lanes) or math.inf
        self._batch_bytes = min(BATCH_BYTES, share / BATCHES_IN_MAX_BYTES)
        self._unanswered_bytes = 0
        self._changed = Notifier()
        self._turn = 0  # the partition for messages that may go anywhere

    # ---- Any thread may call these.

    def add(self, entry: Entry, size: int) -> None:
        self.raise_failure()
        self.credit -= size + ROW_BYTES
        self._inbox.put(entry)

    def raise_failure(self) -> None:
        if self.failure:
            self.failure_reported = True
            raise self.failure.with_traceback(None)

    def result_of(self, entry: Entry) -> Enqueued:
        """The entry must be done."""
        batch = entry._batch
        assert batch
        if batch.answer.error:
            self.failure_reported = True
            raise batch.answer.error.with_traceback(None)
        batch.results = batch.results or results(
            batch.answer.result(), batch.partition, batch.count
        )
        return batch.results[entry._index]

    # ---- On the core's thread

    async def reserve(self) -> None:
        """Waits for room in the window. A little is granted at a time, so that a loop which does
        nothing but send still gives way to others."""
        self._inbox.collect()
        while self._unanswered_bytes >= WINDOW_BYTES and not self.failure:
            await self._changed.next
        self.credit = min(WINDOW_BYTES - self._unanswered_bytes, CREDIT_BYTES)

    async def wait_for(self, entry: Entry) -> None:
        self._inbox.collect()
        assert entry._batch
        await self._scheduler.wait([entry._batch.answer])

    async def drain(self, seconds: float = math.inf) -> None:
        """Waits until each message that it has been given so far is stored or has failed."""
        self._inbox.collect()
        newest = [lane.newest.answer for lane in self._lanes if lane.newest]
        await self._scheduler.wait_all(newest, seconds)

    def close(self) -> None:
        """Fails what is still unanswered, and all that comes later."""
        self._inbox.collect()
        for lane in self._lanes:
            if lane.sender:
                lane.sender.cancel()
                self._fail(lane, OutcomeUnknown("the client was closed before the answer came"))
            lane.failure = lane.failure or Invalid("the client is closed")
        self.credit = 0

    def _accept(self, entries: list[Entry]) -> None:
        lanes = self._lanes
        for entry in entries:
            row, entry._row = entry._row, None
            assert row
            place = row.partition(len(lanes))
            lane = lanes[self._turn if place is None else place]
            if not lane.held or self._is_full(lane.held[-1]):
                lane.newest = Batch(lane.partition.index)
                lane.held.append(lane.newest)
            batch = lane.held[-1]
            entry._index, entry._batch = batch.count, batch
            batch.rows.append(row)
            batch.count += 1
            batch.size += row.size + ROW_BYTES
            self._unanswered_bytes += row.size + ROW_BYTES
            if place is None and self._is_full(batch):
                self._pass_turn(batch)
        for lane in lanes:
            if lane.failure:
                self._fail_held(lane, lane.failure)
            elif lane.held and not lane.sender:
                lane.sender = self._scheduler.spawn(self._run_lane(lane))
        self._changed.notify()

    def _is_full(self, batch: Batch) -> bool:
        return batch.size >= self._batch_bytes or batch.count >= self._batch_messages

    def _pass_turn(self, batch: Batch) -> None:
        if self._turn == batch.partition:
            self._turn = (self._turn + 1) % len(self._lanes)

    async def _run_lane(self, lane: Lane) -> None:
        """Sends the lane's batches and collects their answers, until it has none left."""
        session = None
        try:
            while lane.held or lane.in_flight:
                session = session or await lane.partition.acquire_session()
                self._send_held(lane, session)
                batch, asking = lane.in_flight[0]
                await self._scheduler.wait([asking, self._changed.next])
                if isinstance(asking.error, SessionLost):  # it never ran, so none behind it did
                    session = None
                    self._requeue(lane)
                elif asking.done:
                    self._end(batch, asking.result().enqueued)
                    lane.in_flight.popleft()
                    session.enqueues.settled += 1
        except Error as error:
            self._fail(lane, error)
        except Cancelled:
            pass  # close() has failed the batches
        lane.sender = None
        if session and lane.failure:
            lane.partition.close_session(session)
        elif session:
            lane.partition.release_session(session)

    def _send_held(self, lane: Lane, session: Session) -> None:
        """A batch that is not full is sent only when nothing else is in flight."""
        while lane.held and len(lane.in_flight) < BATCHES_IN_FLIGHT:
            if lane.in_flight and not self._is_full(lane.held[0]):
                break
            batch = lane.held.popleft()
            if not self._is_full(batch):
                self._pass_turn(batch)
            request = wire.Request(enqueue=pack(batch.rows))
            exchange = Exchange(lane.partition.target, request, session.enqueues, pipelined=True)
            lane.in_flight.append((batch, self._scheduler.spawn(exchange.run())))

    def _requeue(self, lane: Lane) -> None:
        while lane.in_flight:
            batch, asking = lane.in_flight.pop()
            asking.cancel()
            lane.held.appendleft(batch)

    def _fail(self, lane: Lane, error: Error) -> None:
        """The oldest batch in flight has failed. If it was refused, none behind it can have run."""
        if not self.failure:
            log.error("%s: a producer has failed: %s", self._queue, error)
            self._on_failure(self)
        if not isinstance(self.failure, OutcomeUnknown):
            self.failure = error
        while lane.in_flight:
            batch, asking = lane.in_flight.popleft()
            asking.cancel()
            self._end(batch, error)
        if isinstance(error, OutcomeUnknown):
            error = Unavailable(f"it was not sent, since an earlier batch failed: {error}")
        lane.failure = error
        self._fail_held(lane, error)

    def _fail_held(self, lane: Lane, error: Error) -> None:
        while lane.held:
            self._end(lane.held.popleft(), error)

    def _end(self, batch: Batch, answer: wire.Enqueued | Error) -> None:
        batch.rows = []
        self._unanswered_bytes -= batch.size
        if isinstance(answer, Error):
            batch.answer.fail(answer)
        else:
            batch.answer.resolve(answer)
        self._changed.notify()
