"""The loop behind consume(): it receives messages, lends them to handlers, and settles them.

The handlers run elsewhere, in threads or in asyncio tasks. Each claims a run, goes through its
messages with each(), and reports on every one. A message is acked only on such a report. What a
handler has not reached when its run ends is given back at once.

A worker stops in two steps. When it is stopping it receives no more, and when it is aborting it
starts no more handlers either. It is over when every run has ended and been settled.
"""

import contextlib
import logging
import math
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass

from shardq import _wire as wire
from shardq._core.catalog import Catalog
from shardq._core.fetcher import Fetcher
from shardq._core.inbox import Inbox
from shardq._core.lease import Lease
from shardq._core.outages import OutageGuard
from shardq._core.prefetch import Prefetch
from shardq._core.reader import Reader, Taken
from shardq._core.runs import Run, RunQueue
from shardq._core.scheduler import Task
from shardq._core.settler import Settler
from shardq._errors import Error, OutcomeUnknown, Unavailable
from shardq._messages import Message, Receipt, nack_after, reason_of, to_text
from shardq._settings import WireSettings

TICK_S = 0.1
STOP_GRACE_S = 1  # for the receives that are in flight when it stops
STALL_S = 1  # after which other workers may have what this one has prefetched and not begun
REFRESH_S = 5  # of the queue's settings
ACK = wire.Settle(wire.Action.ACK)
GIVE_BACK = wire.Settle(wire.Action.NACK)

log = logging.getLogger("shardq")

# How to settle a run's next message, or None if the run has ended; and the handler's seconds.
Report = tuple[Run, wire.Settle | None, float]


@dataclass(frozen=True)
class WorkerOptions:
    queue: bytes
    group: bytes
    concurrency: int
    prefetch: int | None
    wait: float
    should_stop: Callable[[], bool]
    lease_ms: int
    backoff: float
    max_backoff: float
    timeout: float
    on_lease_lost: Callable[[Message], None] = lambda _: None  # called on the core's thread


class Worker:
    def __init__(self, catalog: Catalog, reader: Reader, options: WorkerOptions) -> None:
        self.runs = RunQueue()
        self._catalog = catalog
        self._scheduler = scheduler = catalog.pool.scheduler
        self._options = options
        self._name = to_text(options.queue)
        self._guard = OutageGuard(catalog.pool, self._name, options.timeout)
        self._fetcher = Fetcher(scheduler, reader, self._guard, options.wait, self._on_fetched)
        self._prefetch = Prefetch(options.concurrency, options.prefetch)
        self._settler = Settler(scheduler, self._settle)
        self._reports = Inbox(scheduler, self._on_reports)
        self._settings: WireSettings | None = None
        self._unsettled_runs = 0
        self._unsettled_messages = 0
        self._stopped_at = math.inf
        self._aborting = False
        self._finished = False
        self._error: BaseException | None = None
        self._chores = [scheduler.spawn(self._tick()), scheduler.spawn(self._follow_settings())]

    # ---- Any thread may call these.

    def each(self, run: Run) -> Iterator[Message]:
        """Yields the messages that a handler may begin. Report on each before the next, leave the
        loop after a failure, and in any case call end()."""
        for message in run.messages:
            if self._aborting or run.halted or (run.prefetched and self._options.should_stop()):
                return
            # The clock shows a lapse that the core has not seen, as after a freeze of the process.
            run.began_at = self._scheduler.now()
            if message.lease_lost or run.began_at >= run.lease.ends_at:
                return
            yield message

    def succeed(self, run: Run) -> None:
        self._reports.put((run, ACK, self._scheduler.now() - run.began_at))

    def fail(self, run: Run, message: Message, error: BaseException) -> None:
        doublings = min(message.deliveries - 1, 64)
        delay = min(self._options.backoff * 2**doublings, self._options.max_backoff)
        self._reports.put((run, nack_after(delay, reason_of(error)), 0))
        text = "%s: message %d failed; retry in %g s"
        log.error(text, self._name, message.seq, delay, exc_info=error)

    def end(self, run: Run) -> None:
        self._reports.put((run, None, 0))

    def abort(self) -> None:
        self._aborting = True
        self._scheduler.post(self._advance)

    # ---- On the core's thread

    async def finish(self, seconds: float) -> None:
        """Settles what handlers have finished, for at most `seconds`, and raises what ended the
        worker, if anything. A message whose handler still runs is left to its lease."""
        self._aborting = True
        self._reports.collect()
        self._advance()
        self._finished = True
        for run in self.runs.all():
            run.lease.abandon()
        self.runs.close()
        for chore in self._chores:
            chore.cancel()
        await self._scheduler.wait_all([*self._fetcher.fetches], seconds)
        await self._scheduler.wait_all(self._settler.senders.values(), seconds)
        for sender in self._settler.senders.values():
            sender.cancel()
            self._note_error(OutcomeUnknown("the worker ended before its last acks were answered"))
        if self._error:
            raise self._error

    def leave_to_program(self, receipts: Collection[Receipt], nacked: bool) -> None:
        """A handler is about to ack or nack these itself, so its return must settle nothing."""
        seqs = {receipt.seq for receipt in receipts}
        for run in self.runs.all():
            for message in run.messages:
                if message.seq in seqs and run.lease.receipt_of(message) in receipts:
                    run.lease.release(message)
                    run.halted |= nacked

    async def _tick(self) -> None:
        while True:
            await self._scheduler.sleep(TICK_S)
            self._guard.watch()
            stalled_at = self._scheduler.now() - STALL_S
            stalled = [
                it for it in self.runs.all() if it.prefetched and it.received_at < stalled_at
            ]
            if self._prefetch.automatic and self._withdraw(stalled):
                self._prefetch.start_over()
            self._advance()

    async def _follow_settings(self) -> None:
        name = self._options.queue
        try:
            cached = await self._guard.persist(lambda: self._catalog.look_up(name), Unavailable)
        except Error as error:
            self._note_error(error)
            return
        while True:
            self._settings = cached.record.settings
            self._advance()
            await self._scheduler.sleep(REFRESH_S if self._options.concurrency > 1 else math.inf)
            with contextlib.suppress(Error):  # the receives meet the same, and deal with it
                cached = await self._catalog.look_up(name)

    def _advance(self) -> None:
        """Does whatever the worker's state now calls for."""
        now = self._scheduler.now()
        if self._aborting or self._fetcher.exhausted or self._options.should_stop():
            self._stopped_at = min(self._stopped_at, now)
        if self._stopped_at == math.inf:
            self._fetch_more()
            return
        self._guard.retrying = False
        self._aborting |= now >= self._stopped_at + STOP_GRACE_S
        self._fetcher.end_wait()
        if self._aborting:
            self._fetcher.cancel()
        self._withdraw([run for run in self.runs.all() if run.prefetched or self._aborting])
        if not self._fetcher.fetches and not self.runs.by_key:
            self.runs.close()

    def _fetch_more(self) -> None:
        concurrency, fetches = self._options.concurrency, self._fetcher.fetches
        while self._settings and self._fetcher.has_room:
            ahead = self._prefetch.size(self._settings)
            room = concurrency + ahead - self._unsettled_messages - sum(fetches.values())
            if (ahead or self._settings.unordered) and room > ahead // 2:
                count = room
            elif not self._settings.unordered and self._unsettled_runs + len(fetches) < concurrency:
                # The messages of one receive may all have one key, and so occupy one handler.
                count = 1 + ahead // concurrency
            else:
                return
            self._fetcher.start(wire.Take(count, True, self._options.lease_ms), ahead > 0)

    def _on_fetched(self, fetch: Task[Taken], prefetched: bool) -> None:
        if fetch.error and self._stopped_at == math.inf:
            self._note_error(fetch.error)
        elif not fetch.error and (taken := fetch.result()).messages:
            self._add_runs(taken, prefetched)
        self._advance()

    def _add_runs(self, taken: Taken, prefetched: bool) -> None:
        lease = Lease(self._catalog, self._options.queue, taken, self._options.on_lease_lost)
        runs: dict[object, Run] = {}
        now = self._scheduler.now()
        for message in taken.messages:
            key = (message.partition, message.key if taken.ordered else message.seq)
            if key not in runs:
                runs[key] = Run(key, lease, prefetched, now)
            runs[key].messages.append(message)
        self._unsettled_runs += len(runs)
        self._unsettled_messages += len(taken.messages)
        for run in runs.values():
            self.runs.add(run)

    def _on_reports(self, reports: list[Report]) -> None:
        for run, settle, seconds in () if self._finished else reports:
            if settle is None:
                self._end_run(run)
                continue
            if settle is ACK:
                self._prefetch.note_success(seconds)
            elif run.reported + 1 < len(run.messages):
                self._prefetch.start_over()  # those behind it have used a delivery in vain
            self._settle_next(run, settle)
        self._advance()

    def _withdraw(self, runs: list[Run]) -> bool:
        """Gives back those that no handler has claimed, and returns whether there were any."""
        unclaimed = [run for run in runs if run.claim()]
        for run in unclaimed:
            self._end_run(run)
        return bool(unclaimed)

    def _end_run(self, run: Run) -> None:
        while run.reported < len(run.messages):
            self._settle_next(run, GIVE_BACK)
        self.runs.remove(run)

    def _settle_next(self, run: Run, settle: wire.Settle) -> None:
        message = run.messages[run.reported]
        run.reported += 1
        if run.lease.release(message):
            self._settler.add(message.partition, settle, (run, message))
        else:
            self._count_settled([run])

    async def _settle(self, settle: wire.Settle, batch: list[tuple[Run, Message]]) -> None:
        receipts = [run.lease.receipt_of(message) for run, message in batch]
        try:
            stale = await self._guard.persist(
                lambda: self._catalog.settle(self._options.queue, settle, receipts), OutcomeUnknown
            )
        except Error as error:
            self._note_error(error)
        else:
            for receipt in stale if settle is not GIVE_BACK else ():
                log.warning("%s: message %d went to another worker", self._name, receipt.seq)
        self._count_settled([run for run, _ in batch])
        self._advance()

    def _count_settled(self, runs: list[Run]) -> None:
        """Each run stands once for each of its messages that has been settled."""
        for run in runs:
            run.settled += 1
            self._unsettled_runs -= run.settled == len(run.messages)
        self._unsettled_messages -= len(runs)
        if not self._unsettled_messages:
            self._fetcher.note_idle()

    def _note_error(self, error: BaseException) -> None:
        self._error = self._error or error
        self.abort()
