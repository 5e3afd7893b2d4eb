"""Runs the handlers of Queue.consume(): one in the calling thread, or several in threads."""

import asyncio
import concurrent.futures
import contextlib
import contextvars
import inspect
import math
import threading

from shardq._calls import consuming
from shardq._calls.outcomes import complete, is_asynchronous
from shardq._core.client import HASTE_S
from shardq._core.runs import Run
from shardq._core.worker import Worker, WorkerOptions
from shardq._errors import Error
from shardq._io.engine import Engine

IN_A_LOOP = "an async handler cannot run here, in an event loop; use AsyncClient"


class Unrunnable(BaseException):
    """No message could be handled, so the worker ends rather than use up their deliveries."""


class Consumer:
    def __init__(self, engine: Engine, handler: consuming.Handler, options: WorkerOptions) -> None:
        self._engine = engine
        self._handler = handler
        self._options = options
        self._errors: list[BaseException] = []  # that have ended a handler's thread

    def run(self) -> None:
        alone = self._options.concurrency == 1
        if alone and inspect.iscoroutinefunction(self._handler) and _in_a_loop():
            raise TypeError(IN_A_LOOP)
        worker = self._engine.run(consuming.start(self._options))
        try:
            if alone:
                self._work(worker)
            else:
                self._work_in_threads(worker)
        except BaseException as error:
            with contextlib.suppress(Error):
                self._engine.run(consuming.finish(worker, HASTE_S))
            if isinstance(error, Unrunnable):
                raise TypeError(IN_A_LOOP) from None
            raise
        self._engine.run(consuming.finish(worker, math.inf))

    def _work_in_threads(self, worker: Worker) -> None:
        """A thread cannot be interrupted, so Ctrl-C waits for the running handlers. A second one
        does not."""

        def work(ended: threading.Event) -> None:
            try:
                self._work(worker)
            except BaseException as error:
                self._errors.append(error)
                worker.abort()
            finally:
                ended.set()

        endings = []
        try:
            for number in range(self._options.concurrency):
                arguments = work, (ended := threading.Event())
                name, in_context = f"shardq-handler-{number}", contextvars.copy_context().run
                threading.Thread(target=in_context, args=arguments, name=name, daemon=True).start()
                endings.append(ended)
            for ended in endings:
                ended.wait()
        except BaseException:
            worker.abort()
            for ended in endings:
                ended.wait()
            raise
        if self._errors:
            raise self._errors[0]

    def _work(self, worker: Worker) -> None:
        # The loop is made only if a handler needs it.
        runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        with contextlib.closing(runner):
            while True:
                if run := worker.runs.claim_next():
                    self._handle(worker, run, runner)
                elif not self._engine.run(consuming.wait_for_run(worker)):
                    return

    def _handle(self, worker: Worker, run: Run, runner: asyncio.Runner) -> None:
        try:
            for message in worker.each(run):
                try:
                    if (outcome := self._handler(message)) is not None:
                        _complete(outcome, runner)
                except (Exception, asyncio.CancelledError) as error:
                    self._check_process()
                    worker.fail(run, message, error)
                    return
                self._check_process()
                worker.succeed(run)
        except BaseException:
            worker.abort()  # before the message is given back, or it would be received again
            raise
        finally:
            worker.end(run)

    def _check_process(self) -> None:
        if self._engine.inherited:
            raise RuntimeError("a process that a handler has forked must exit, and not return")


def _complete(outcome: object, runner: asyncio.Runner) -> None:
    """Runs what a handler has returned in place of doing its work."""
    if inspect.isgenerator(outcome):
        for _ in outcome:
            pass
    elif isinstance(outcome, concurrent.futures.Future):
        _complete(outcome.result(), runner)
    elif is_asynchronous(outcome):
        if _in_a_loop():
            if inspect.iscoroutine(outcome):
                outcome.close()
            raise Unrunnable
        runner.run(complete(outcome))


def _in_a_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
