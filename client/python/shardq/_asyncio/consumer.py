"""Runs the handlers of AsyncQueue.consume(), in tasks of the running loop."""

import asyncio
import contextlib
import math
import time
from dataclasses import replace

from shardq._calls import consuming
from shardq._calls.outcomes import complete
from shardq._core.client import HASTE_S
from shardq._core.runs import Run
from shardq._core.worker import Worker, WorkerOptions
from shardq._errors import Error
from shardq._io.engine import Engine, in_this_loop
from shardq._messages import Message

# Handlers that never wait take turns, and give way to the program's other tasks after this long.
TURN_S = 0.005


class AsyncConsumer:
    def __init__(self, engine: Engine, handler: consuming.Handler, options: WorkerOptions) -> None:
        self._engine = engine
        self._handler = handler
        self._options = replace(options, on_lease_lost=in_this_loop(self._interrupt))
        self._loop = asyncio.get_running_loop()
        self._limits: dict[str, asyncio.Timeout] = {}  # of the running handlers, by receipt
        self._turn_ends_at: float | None = None

    async def run(self) -> None:
        worker = await self._engine.run_async(consuming.start(self._options))
        tasks = [asyncio.create_task(self._work(worker)) for _ in range(self._options.concurrency)]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_EXCEPTION)
            for task in done:
                task.result()
        except BaseException:
            worker.abort()
            try:
                for task in tasks:
                    task.cancel()
                await asyncio.gather(*tasks, return_exceptions=True)
            finally:
                with contextlib.suppress(Error):
                    await self._engine.run_async(consuming.finish(worker, HASTE_S))
            raise
        await self._engine.run_async(consuming.finish(worker, math.inf))

    async def _work(self, worker: Worker) -> None:
        while True:
            await self._give_way()
            if run := worker.runs.claim_next():
                await self._handle(worker, run)
            elif not await self._engine.run_async(consuming.wait_for_run(worker)):
                return

    async def _handle(self, worker: Worker, run: Run) -> None:
        try:
            for message in worker.each(run):
                error = None
                try:
                    async with asyncio.timeout(None) as self._limits[message.receipt]:
                        await complete(self._handler(message))
                except (Exception, asyncio.CancelledError) as raised:
                    error = raised
                finally:
                    interrupted = self._limits.pop(message.receipt).expired()
                # A handler may swallow its cancellation and return, with its work half done.
                if (task := asyncio.current_task()) and task.cancelling():
                    raise error or asyncio.CancelledError
                if error is not None and not interrupted:
                    worker.fail(run, message, error)
                if error is not None or interrupted:
                    return
                worker.succeed(run)
                await self._give_way()
        except BaseException:
            worker.abort()  # before the message is given back, or it would be received again
            raise
        finally:
            worker.end(run)

    async def _give_way(self) -> None:
        """All the handlers share one turn in each round of the loop."""
        while self._turn_ends_at and time.monotonic() > self._turn_ends_at:
            await asyncio.sleep(0)
        if not self._turn_ends_at:
            self._turn_ends_at = time.monotonic() + TURN_S
            self._loop.call_soon(setattr, self, "_turn_ends_at", None)

    def _interrupt(self, message: Message) -> None:
        if (limit := self._limits.get(message.receipt)) and not limit.expired():
            limit.reschedule(self._loop.time())
