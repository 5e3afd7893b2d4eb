"""Retrying one request until it has a final answer or the timeout has passed.

A call remembers whether any attempt may have run without its answer arriving. That decides whether
a failure is raised as a refusal or as an unknown outcome.
"""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass, field, replace

from shardq import _errors as errors
from shardq import _wire as wire
from shardq._connection import QUIET_S, Connection
from shardq._pool import ConnectionPool, backoff
from shardq._wire import Status

ATTEMPT_TIMEOUT_S = 5  # a request is sent again if a live node has not answered it by then


class SessionLost(errors.Unavailable):
    """No attempt has run, so the request may be sent in a new session."""


REFUSALS: dict[int, type[errors.Refused]] = {
    Status.NO_SESSION: SessionLost,
    Status.INVALID: errors.Invalid,
    Status.TOO_LARGE: errors.TooLarge,
    Status.NO_QUEUE: errors.NoQueue,
    Status.NO_GROUP: errors.NoGroup,
    Status.EXISTS: errors.Exists,
    Status.FULL: errors.Full,
    Status.DAMAGED: errors.Damaged,
    Status.UNSUPPORTED: errors.Unsupported,
    Status.DENIED: errors.Denied,
}


class Pipeline:
    """The shared timeout of pipelined enqueues. Each waits for those before it, so progress for
    one restarts the timeout of all."""

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._timers: set[asyncio.Timeout] = set()

    @contextlib.asynccontextmanager
    async def timeout(self) -> AsyncIterator[None]:
        async with asyncio.timeout(self._timeout) as timer:
            self._timers.add(timer)
            try:
                yield
            finally:
                self._timers.remove(timer)

    def note_progress(self, in_seconds: float = 0) -> None:
        for timer in self._timers:
            if not timer.expired():
                timer.reschedule(asyncio.get_running_loop().time() + in_seconds + self._timeout)


@dataclass
class Target:
    """Where requests go: to a partition's owner, or to any node if the route has no partition."""

    pool: ConnectionPool
    route: wire.Route = field(default_factory=wire.Route)
    queue: bytes = b""  # its name, if the route has a partition
    version: int = 0  # of the queue
    connection: Connection | None = None  # the last one that served

    def learn(self, route: wire.Route) -> None:
        known = self.route
        newer = route.term > known.term or (route.term == known.term and route.owner)
        if newer and route.partition == known.partition:
            self.route = route

    def addressed(self, request: wire.Request) -> wire.Request:
        if not (partition := self.route.partition):
            return request
        return replace(
            request, partition=partition, term=self.route.term, version=self.version, forward=True
        )

    async def ask(self, request: wire.Request, pipeline: Pipeline | None = None) -> wire.Response:
        return await Call(self, request, pipeline).run()


class Call:
    def __init__(self, target: Target, request: wire.Request, pipeline: Pipeline | None) -> None:
        self._target = target
        self._pipeline = pipeline
        self._request = request
        self._wait = request.await_.wait_ms / 1000 if request.await_ else 0
        self._may_have_run = False
        self._explained = False
        self._problem: errors.Refused = errors.Unavailable("no answer in time; see `shardq status`")

    async def run(self) -> wire.Response:
        seconds = self._target.pool.timeout + self._wait
        try:
            async with self._pipeline.timeout() if self._pipeline else asyncio.timeout(seconds):
                response = await self._retry()
        except TimeoutError:
            raise self._verdict(self._problem) from None
        if response.status == Status.OK:
            put = self._request.create_queue or self._request.update_queue
            self._target.pool.warnings.note(
                put.name if put else self._target.queue, response.warnings
            )
            return response
        if response.status not in REFUSALS:
            self._may_have_run = True
            raise self._verdict(errors.Unsupported("the server is newer than this package"))
        refusal = REFUSALS[response.status](response.error)
        # Leases end with their queue, so an unseen receive from a deleted queue has left nothing.
        only_leases = self._request.take and self._request.take.lease
        if isinstance(refusal, errors.NoQueue) and (only_leases or not self._request.numbered):
            raise refusal
        # These refusals say nothing of what an earlier attempt did. Any other holds for them all.
        if isinstance(refusal, SessionLost | errors.NoQueue | errors.Denied):
            raise self._verdict(refusal)
        raise refusal

    def _verdict(self, refusal: errors.Refused) -> errors.Error:
        """The refusal, unless an earlier attempt may have changed something unseen."""
        if self._may_have_run and self._request.mutates:
            return errors.OutcomeUnknown(f"it may or may not have been done: {refusal}")
        return refusal

    async def _retry(self) -> wire.Response:
        target, avoid, failures = self._target, None, 0
        while True:
            connection = await target.pool.choose(target.route, avoid)
            term = target.route.term
            response = await self._attempt(connection) if connection else None
            if not connection:
                self._problem = target.pool.explain()
                if not isinstance(self._problem, errors.Unavailable):
                    raise self._verdict(self._problem)
            if response:
                target.learn(response.route)
                if self._pipeline and (response.status == Status.OK or response.throttled):
                    self._pipeline.note_progress(response.retry_after_ms / 1000)
                if response.status not in (Status.MOVED, Status.BUSY, Status.UNAVAILABLE):
                    target.connection = connection
                    return response
                self._note_error(response)
            # A node that is cut off does not know of the new owner, so another is asked next.
            busy = response is not None and response.status == Status.BUSY
            avoid = None if busy or target.route.term > term else connection
            if target.route.term == term:
                asked_for = response.retry_after_ms / 1000 if response else 0
                await asyncio.sleep(asked_for or backoff(failures))
                failures += 1

    def _note_error(self, response: wire.Response) -> None:
        """Keeps the most useful error for a timeout: a MOVED never replaces one with a cause."""
        self._explained |= response.status != Status.MOVED
        if response.error and (response.status != Status.MOVED or not self._explained):
            self._problem = errors.Unavailable(response.error)

    async def _attempt(self, connection: Connection) -> wire.Response | None:
        """Sends the request once. It returns None if the connection closes, the owner changes, the
        answer is overdue, or the node falls silent while another can be asked."""
        target = self._target
        term, overdue = target.route.term, time.monotonic() + self._wait + ATTEMPT_TIMEOUT_S
        answer = connection.send(target.addressed(self._request))
        earlier, self._may_have_run = self._may_have_run, True
        while not answer.done():
            await asyncio.wait([answer], timeout=QUIET_S)
            if answer.done():
                break
            connection.watch()
            if target.route.term > term or (connection.healthy and time.monotonic() > overdue):
                return None
            if not connection.healthy and await target.pool.has_other_than(connection):
                return None
        response = answer.result()
        if response and response.status != Status.UNAVAILABLE:
            self._may_have_run = earlier
        return response
