"""The root of the core: one client's connections, queues, calls, producers and workers."""

import logging
import math
import weakref
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from shardq import _wire as wire
from shardq._core.catalog import Catalog
from shardq._core.connection import AccessKey
from shardq._core.endpoint import Dialer
from shardq._core.identity import ClusterIdentity
from shardq._core.network import Network
from shardq._core.pool import ConnectionPool
from shardq._core.producer import Pipeline
from shardq._core.reader import Reader
from shardq._core.scheduler import Future, Scheduler, Task
from shardq._core.worker import Worker, WorkerOptions
from shardq._errors import Invalid
from shardq._messages import Receipt, to_text

HASTE_S = 2  # how long a program that is ending waits for what is not a producer's
CLOSE_SESSIONS_S = 1

T = TypeVar("T")

log = logging.getLogger("shardq")


@dataclass(frozen=True)
class Call(Generic[T]):
    """A call whose arguments have been checked. `undo` gets a result that came too late."""

    run: Callable[["Core"], Coroutine[Any, Any, T]]
    undo: Callable[["Core", T], object] | None = None


class Core:
    def __init__(
        self,
        scheduler: Scheduler,
        network: Network,
        addresses: list[str],
        key: AccessKey,
        timeout: float,
        name: bytes,
    ) -> None:
        self.scheduler = scheduler
        self.closed = Future[None]()
        self._pool = ConnectionPool(
            Dialer(scheduler, network, key, ClusterIdentity()), addresses, timeout
        )
        self.catalog = Catalog(self._pool, name)
        self._closing = False
        self._calls: set[Task[Any]] = set()
        self._readers: dict[tuple[bytes, bytes], Reader] = {}
        self._workers: set[Worker] = set()
        # A pipeline that has work to do is kept alive by its tasks.
        self._pipelines = weakref.WeakSet[Pipeline]()
        self._failed: list[Pipeline] = []  # those whose failure the program has not been told

    def start(self, call: Call[T]) -> Task[T]:
        async def run() -> T:
            if self._closing:
                raise Invalid("the client is closed")
            return await call.run(self)

        task = self.scheduler.spawn(run())
        self._calls.add(task)
        task.on_done(lambda: self._calls.remove(task))
        return task

    def abandon(self, call: Call[T], task: Task[T]) -> None:
        """The caller no longer waits for the result."""
        task.cancel()
        if task.done and not task.error and call.undo:
            call.undo(self, task.result())

    def reader(self, queue: bytes, group: bytes) -> Reader:
        if (queue, group) not in self._readers:
            self._readers[queue, group] = Reader(self.catalog, queue, group)
        return self._readers[queue, group]

    async def open_pipeline(self, queue: bytes) -> Pipeline:
        pipeline = Pipeline(await self.catalog.look_up(queue, True), self._note_failed)
        self._pipelines.add(pipeline)
        return pipeline

    async def start_worker(self, options: WorkerOptions) -> Worker:
        worker = Worker(self.catalog, self.reader(options.queue, options.group), options)
        self._workers.add(worker)
        return worker

    async def finish_worker(self, worker: Worker, seconds: float) -> None:
        try:
            await worker.finish(seconds)
        finally:
            self._workers.discard(worker)

    async def settle(
        self, queue: bytes, settle: wire.Settle, receipts: list[Receipt]
    ) -> set[Receipt]:
        """Settles for the program, and returns the receipts that are stale."""
        if settle.action != wire.Action.EXTEND:
            for worker in self._workers:
                worker.leave_to_program(set(receipts), settle.action == wire.Action.NACK)
        return await self.catalog.settle(queue, settle, receipts)

    async def drain(self, flush_s: float) -> None:
        """Sees to all that the program has left behind, as it ends. The client stays usable."""
        await self._flush(flush_s)
        await self._finish_workers()
        await self._tidy_up()

    async def close(self, flush_s: float = math.inf) -> None:
        """Raises a producer's failure that the program has not been told."""
        await self._flush(flush_s)
        if self._closing:
            await self.closed
            return
        self._closing = True
        try:
            for pipeline in list(self._pipelines):
                pipeline.close()
            calls = list(self._calls)
            for call in calls:
                call.cancel()
            await self.scheduler.wait_all(calls)
            await self._finish_workers()
            await self._tidy_up()
        finally:
            self._pool.close()
            self.closed.resolve(None)
        for pipeline in self._failed:
            if not pipeline.failure_reported:
                pipeline.raise_failure()

    def _note_failed(self, pipeline: Pipeline) -> None:
        self._failed = [it for it in self._failed if not it.failure_reported][:1] + [pipeline]

    async def _flush(self, seconds: float) -> None:
        await self.scheduler.gather(pipeline.drain(seconds) for pipeline in list(self._pipelines))

    async def _finish_workers(self) -> None:
        await self.scheduler.gather(self.finish_worker(it, HASTE_S) for it in list(self._workers))

    async def _tidy_up(self) -> None:
        """Gives back what cancelled calls have leased, and frees the owners' memory of answers."""
        recoveries = [task for reader in self._readers.values() for task in reader.recoveries]
        await self.scheduler.wait_all(recoveries, HASTE_S)
        for (queue, _), reader in self._readers.items():
            if reader.kept:
                text = "%s: %d messages are lost, which a cancelled dequeue had taken"
                log.error(text, to_text(queue), len(reader.kept))
        await self.scheduler.wait_all(self.catalog.close_sessions(), CLOSE_SESSIONS_S)
