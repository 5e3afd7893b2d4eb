"""The thread that runs one client's core in one process, and how calls reach it.

Both kinds of client use it, so a program's own thread or event loop never waits for a name, a
handshake or a socket, and leases stay alive however long the program is busy. Nothing here takes a
lock that the thread needs, so a signal handler or a finalizer may make calls too.
"""

import asyncio
import contextlib
import os
import signal
import socket
import threading
import time
import weakref
from collections.abc import Callable
from typing import Any, Generic, ParamSpec, TypeVar

from shardq._core.client import Call, Core
from shardq._core.scheduler import Cancelled, Scheduler, Task
from shardq._errors import Error, Invalid, OutcomeUnknown
from shardq._io.sockets import SocketNetwork
from shardq._messages import to_bytes
from shardq._options import Options

T = TypeVar("T")
P = ParamSpec("P")


class AlreadyClosed(Invalid):
    """The engine had stopped before it saw the call."""


class Submission(Generic[T]):
    """A task that another thread has asked for. `notify` is called once, at its end."""

    def __init__(self, start: Callable[[], Task[T]], notify: Callable[[], object]) -> None:
        self.task: Task[T] | None = None
        self._start = start
        self._notify = [notify]

    def start(self) -> None:
        self.task = self._start()
        self.task.on_done(self.end)

    def end(self) -> None:
        with contextlib.suppress(IndexError):
            self._notify.pop()()

    def result(self) -> T:
        if not self.task:
            raise AlreadyClosed("the client is closed")
        if not self.task.done or isinstance(self.task.error, Cancelled):
            raise OutcomeUnknown("the client was closed during the call")
        return self.task.result()


class Engine:
    def __init__(self, options: Options) -> None:
        self.stopped = False
        self.disowned = False
        self._pid = os.getpid()
        self._loops_about_to_wake = weakref.WeakSet[asyncio.AbstractEventLoop]()
        self._never = threading.Event()
        self._waiting: set[Submission[Any]] = set()
        self._scheduler = Scheduler(time.monotonic, lambda: self._network.wake())
        self._network = SocketNetwork(options.tls_context, self._scheduler.post)
        name = options.name or to_bytes(f"{socket.gethostname()}:{self._pid}")
        self._core = Core(
            self._scheduler, self._network, options.addresses, options.key, options.timeout, name
        )
        self._thread = threading.Thread(
            target=self._serve, args=[threading.get_native_id()], name="shardq", daemon=True
        )
        self._thread.start()

    @property
    def inherited(self) -> bool:
        """Whether this process is a forked child of the one that the engine belongs to."""
        return self.disowned or os.getpid() != self._pid

    def run(self, call: Call[T]) -> T:
        """Blocks until the call has its outcome. Ctrl-C cancels it."""
        return self._wait(lambda: self._core.start(call), call)

    async def run_async(self, call: Call[T]) -> T:
        return await self._wait_async(lambda: self._core.start(call), call)

    def drain(self, flush_s: float) -> None:
        if not self.stopped:
            with contextlib.suppress(Error):  # it has been closed meanwhile
                self._wait(lambda: self._scheduler.spawn(self._core.drain(flush_s)), None)

    def close(self, flush_s: float) -> None:
        if self._on_own_thread():  # as from a finalizer
            self.close_soon()
            return
        with contextlib.suppress(AlreadyClosed):
            self._wait(lambda: self._scheduler.spawn(self._core.close(flush_s)), None)
        self._thread.join()

    async def close_async(self, flush_s: float) -> None:
        with contextlib.suppress(AlreadyClosed):
            await self._wait_async(lambda: self._scheduler.spawn(self._core.close(flush_s)), None)

    def close_soon(self) -> None:
        """Closes in the background. A producer's failure is only logged."""
        if not self.inherited:
            self._scheduler.post(lambda: self._scheduler.spawn(self._core.close()))

    def disown(self) -> None:
        """In a forked child: lets go of the parent's sockets, so that they end when the parent
        closes them."""
        self.disowned = True
        if not self.stopped:
            self._network.close()

    def _on_own_thread(self) -> bool:
        """Another thread may get its id once it has ended."""
        return threading.get_ident() == self._thread.ident and not (self.stopped or self.inherited)

    def _submit(self, submission: Submission[T], wake: Callable[[], None]) -> None:
        if self.inherited:
            raise OutcomeUnknown("it belongs to the process that this one was forked from")
        self._waiting.add(submission)
        self._scheduler.call_soon(submission.start)
        wake()
        if self.stopped:
            submission.end()

    def _wake_after_this_round(self) -> None:
        """Waking the thread hands it the interpreter's lock. If each of a thousand tasks did that,
        their loop would wait a thousand times before it could do anything else."""
        loop = asyncio.get_running_loop()

        def wake() -> None:
            self._loops_about_to_wake.discard(loop)
            self._network.wake()

        if loop not in self._loops_about_to_wake:
            loop.call_soon(wake)
            self._loops_about_to_wake.add(loop)

    def _abandon(self, submission: Submission[T], call: Call[T] | None) -> None:
        def abandon() -> None:
            if call and submission.task:
                self._core.abandon(call, submission.task)

        if not self.inherited:
            self._scheduler.post(abandon)

    def _wait(self, start: Callable[[], Task[T]], call: Call[T] | None) -> T:
        """Without a `call`, the task goes on even if the wait is interrupted."""
        if self._on_own_thread():
            raise Invalid("a log handler or a finalizer cannot use the client on its own thread")
        ended = threading.Lock()
        ended.acquire()
        submission = Submission(start, ended.release)
        try:
            self._submit(submission, self._network.wake)
            ended.acquire()
        except BaseException:
            self._abandon(submission, call)
            raise
        finally:
            self._waiting.discard(submission)
        return submission.result()

    async def _wait_async(self, start: Callable[[], Task[T]], call: Call[T] | None) -> T:
        ended = asyncio.Event()
        submission = Submission(start, in_this_loop(ended.set))
        try:
            self._submit(submission, self._wake_after_this_round)
            await ended.wait()
        except BaseException:
            self._abandon(submission, call)
            raise
        finally:
            self._waiting.discard(submission)
        return submission.result()

    def _serve(self, starter_id: int) -> None:
        # Signals are left to the program's threads. Under gevent this is one of them.
        if threading.get_native_id() != starter_id:
            signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        try:
            self._loop()
        finally:
            self._network.close()
            self.stopped = True
            for submission in list(self._waiting):
                submission.end()

    def _loop(self) -> None:
        while True:
            seconds = self._scheduler.run()
            if self._network.flush():
                seconds = self._scheduler.run()
            if self._core.closed.done:
                return
            ready = self._network.wait(0 if self._network.unflushed else seconds)
            # A greenlet, unlike a thread, lives on in a forked child. It must not touch the
            # parent's sockets, and it cannot end, because `threading` has forgotten it there.
            if self.inherited:
                self._never.wait()
            self._network.serve(ready)


def in_this_loop(function: Callable[P, object]) -> Callable[P, None]:
    """Wraps a function, so that any thread can have it run in the calling thread's event loop."""
    loop = asyncio.get_running_loop()

    def schedule(*arguments: P.args, **keywords: P.kwargs) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has been closed
            loop.call_soon_threadsafe(lambda: function(*arguments, **keywords))

    return schedule
