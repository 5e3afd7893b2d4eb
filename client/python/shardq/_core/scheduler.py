"""Runs the core's coroutines, on a clock that it is given.

The core cannot use asyncio for this. An asyncio loop owns its sockets and its clock, and a thread
has room for only one such loop, whereas under gevent all clients and the program share one thread.
"""

import heapq
import itertools
import logging
import math
from collections import deque
from collections.abc import Callable, Coroutine, Generator, Iterable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar, cast

from shardq._errors import Error

FEW_TIMERS = 256

T = TypeVar("T")

log = logging.getLogger("shardq")


class Cancelled(BaseException):
    """Raised in a task that has been cancelled, at the point where it waits."""


class Future(Generic[T]):
    """A value or an error that comes later. Only the first outcome that it is given counts."""

    __slots__ = ("_callbacks", "_value", "done", "error")

    def __init__(self) -> None:
        self.done = False
        self.error: BaseException | None = None
        self._value: T | None = None
        self._callbacks: list[Callable[[], object]] = []

    def resolve(self, value: T) -> None:
        self._end(value, None)

    def fail(self, error: BaseException) -> None:
        self._end(None, error)

    def result(self) -> T:
        """Any thread may call this once the future is done."""
        if self.error:
            raise self.error
        return cast(T, self._value)

    def on_done(self, callback: Callable[[], object]) -> None:
        if self.done:
            callback()
        else:
            self._callbacks.append(callback)

    def forget(self, callback: Callable[[], object]) -> None:
        if not self.done:
            self._callbacks.remove(callback)

    def __await__(self) -> Generator["Future[T]", None, T]:
        if not self.done:
            yield self
        return self.result()

    def _end(self, value: T | None, error: BaseException | None) -> None:
        if self.done:
            return
        self._value, self.error = value, error
        self.done = True
        callbacks, self._callbacks = self._callbacks, []
        for callback in callbacks:
            callback()


class Task(Future[T]):
    """A running coroutine. Cancelling it does not cancel a task that it waits for."""

    __slots__ = ("_awaited", "_cancelling", "_coroutine", "_scheduler")

    def __init__(self, scheduler: "Scheduler", coroutine: Coroutine[Any, Any, T]) -> None:
        super().__init__()
        self._scheduler = scheduler
        self._coroutine = coroutine
        self._cancelling = False
        self._awaited: Future[Any] | None = None
        self._wake()

    def cancel(self) -> None:
        self._cancelling = True
        if self._awaited:
            self._awaited.forget(self._wake)
            self._wake()

    def _wake(self) -> None:
        self._awaited = None
        self._scheduler.call_soon(self._step)

    def _step(self) -> None:
        cancelled, self._cancelling = self._cancelling, False
        try:
            awaited = (
                self._coroutine.throw(Cancelled()) if cancelled else self._coroutine.send(None)
            )
        except StopIteration as end:
            self.resolve(end.value)
        except (Error, Cancelled) as error:
            self.fail(error)
        except Exception as error:
            log.exception("a task of the client has failed unexpectedly")
            self.fail(error)
        else:
            self._awaited = awaited
            awaited.on_done(self._wake)
            if self._cancelling:
                self.cancel()


@dataclass(slots=True)
class Timer:
    callback: Callable[[], object] | None  # None once it has been cancelled


class Scheduler:
    """`wake` must make the driver call run() soon, and be safe in any thread."""

    def __init__(self, clock: Callable[[], float], wake: Callable[[], None]) -> None:
        self.now = clock
        self._wake = wake
        self._ready: deque[Callable[[], object]] = deque()
        self._timers: list[tuple[float, int, Timer]] = []
        self._timer_order = itertools.count()
        self._sweep_at = FEW_TIMERS

    def call_soon(self, callback: Callable[[], object]) -> None:
        """Another thread may call this if it then wakes the driver."""
        self._ready.append(callback)

    def post(self, callback: Callable[[], object]) -> None:
        """call_soon() for any thread. It takes no lock, so signal handlers and finalizers may
        use it too."""
        self._ready.append(callback)
        self._wake()

    def spawn(self, coroutine: Coroutine[Any, Any, T]) -> Task[T]:
        return Task(self, coroutine)

    async def sleep(self, seconds: float) -> None:
        await self.wait((), seconds)

    async def wait(self, futures: Iterable[Future[Any]], seconds: float = math.inf) -> None:
        """Returns once any of the futures is done, or the time is up."""
        futures = list(futures)
        if any(future.done for future in futures):
            return
        woken = Future[None]()

        def wake() -> None:
            woken.resolve(None)

        timer = self._start_timer(seconds, wake)
        for future in futures:
            future.on_done(wake)
        try:
            await woken
        finally:
            timer.callback = None
            for future in futures:
                future.forget(wake)

    async def wait_all(self, futures: Iterable[Future[Any]], seconds: float = math.inf) -> None:
        until = self.now() + seconds
        for future in list(futures):
            await self.wait([future], until - self.now())

    async def gather(self, coroutines: Iterable[Coroutine[Any, Any, T]]) -> list[Task[T]]:
        """Runs them side by side, and returns their tasks once all have succeeded or failed."""
        tasks = [self.spawn(coroutine) for coroutine in coroutines]
        try:
            await self.wait_all(tasks)
        finally:
            for task in tasks:
                task.cancel()
        return tasks

    def run(self) -> float:
        """Does all that can be done now, and returns the seconds until the next timer."""
        now = self.now()
        while self._timers and (self._timers[0][0] <= now or not self._timers[0][2].callback):
            if callback := heapq.heappop(self._timers)[2].callback:
                self._ready.append(callback)
        while self._ready:
            self._ready.popleft()()
        return max(self._timers[0][0] - self.now(), 0) if self._timers else math.inf

    def _start_timer(self, seconds: float, callback: Callable[[], object]) -> Timer:
        if len(self._timers) >= self._sweep_at:
            self._timers = [entry for entry in self._timers if entry[2].callback]
            heapq.heapify(self._timers)
            self._sweep_at = 2 * len(self._timers) + FEW_TIMERS
        timer = Timer(callback)
        if seconds < math.inf:
            heapq.heappush(self._timers, (self.now() + seconds, next(self._timer_order), timer))
        return timer


class Notifier:
    """Lets tasks wait for the next change of something."""

    def __init__(self) -> None:
        self.next = Future[None]()

    def notify(self) -> None:
        waited_for, self.next = self.next, Future()
        waited_for.resolve(None)
