"""Hands a worker's messages to its handlers, so that no two work on one key at once."""

from collections import deque
from collections.abc import Hashable
from dataclasses import dataclass, field

from shardq._core.lease import Lease
from shardq._core.scheduler import Future
from shardq._messages import Message


@dataclass(eq=False, slots=True)
class Run:
    """Messages of one key from one receive, which one handler takes in order. In an unordered queue
    each message is a run of its own."""

    key: Hashable
    lease: Lease
    prefetched: bool
    received_at: float
    messages: list[Message] = field(default_factory=list)
    began_at: float = 0  # when the handler began its current message
    reported: int = 0  # how many the core knows the outcome of
    settled: int = 0
    halted: bool = False  # the program has nacked one itself, and the rest must not overtake it
    _unclaimed: list[bool] = field(default_factory=lambda: [True])

    def claim(self) -> bool:
        """True for only the first caller, in whichever thread: a handler's, to work on the run, or
        the core's, to give it back."""
        try:
            return self._unclaimed.pop()
        except IndexError:
            return False


class RunQueue:
    """The server hands a key out only once at a time. But when a lease is lost, the key can come
    again while a handler here still works on it, and its new run must then wait."""

    def __init__(self) -> None:
        self.by_key: dict[Hashable, deque[Run]] = {}  # the runs that have not ended
        self._ready: deque[Run] = deque()
        self._waiters: deque[Future[bool]] = deque()
        self._closed = False

    def claim_next(self) -> Run | None:
        """Any thread may call this."""
        try:
            while not (run := self._ready.popleft()).claim():
                pass
        except IndexError:
            return None
        return run

    async def wait(self) -> bool:
        """Waits until claim_next() is worth calling. Returns False if it never will be again."""
        if self._ready or self._closed:
            return not self._closed
        self._waiters.append(waiter := Future[bool]())
        return await waiter

    def all(self) -> list[Run]:
        return [run for runs in self.by_key.values() for run in runs]

    def add(self, run: Run) -> None:
        runs = self.by_key.setdefault(run.key, deque())
        runs.append(run)
        if len(runs) == 1:
            self._offer(run)

    def remove(self, run: Run) -> None:
        runs = self.by_key[run.key]
        was_first = runs[0] is run
        runs.remove(run)
        if not runs:
            del self.by_key[run.key]
        elif was_first:
            self._offer(runs[0])

    def close(self) -> None:
        self._closed = True
        while self._waiters:
            self._waiters.popleft().resolve(False)

    def _offer(self, run: Run) -> None:
        def make_ready() -> None:
            self._ready.append(run)
            if self._waiters:
                self._waiters.popleft().resolve(True)

        run.lease.confirmed.on_done(make_ready)
