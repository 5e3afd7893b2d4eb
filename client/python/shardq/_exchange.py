"""One request, attempted until it is answered for good or the timeout has passed.

An exchange remembers whether an attempt may have run unseen, which is what tells a refusal from an
unknown outcome.
"""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass, field, replace

from shardq import _errors as errors
from shardq import _wire as wire
from shardq._link import QUIET_S, Link
from shardq._nodes import Nodes, pause_after
from shardq._wire import Status

ATTEMPT_S = 5  # a node that is alive and sits on a request this long is asked again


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
    """Enqueues that wait for each other, so that progress for one is progress for all."""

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
class Path:
    """The way to a partition's owner, or with no partition to any node."""

    nodes: Nodes
    route: wire.Route = field(default_factory=wire.Route)
    version: int = 0  # of the queue
    link: Link | None = None  # the last one that served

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
        return await Exchange(self, request, pipeline).run()


class Exchange:
    def __init__(self, path: Path, request: wire.Request, pipeline: Pipeline | None) -> None:
        self._path = path
        self._pipeline = pipeline
        self._request = request
        self._wait = request.await_.wait_ms / 1000 if request.await_ else 0
        self._may_have_run = False
        self._explained = False
        self._problem: errors.Refused = errors.Unavailable("no answer in time; see `shardq status`")

    async def run(self) -> wire.Response:
        seconds = self._path.nodes.timeout + self._wait
        try:
            async with self._pipeline.timeout() if self._pipeline else asyncio.timeout(seconds):
                response = await self._persist()
        except TimeoutError:
            raise self._doubted(self._problem) from None
        if response.status == Status.OK:
            return response
        if response.status not in REFUSALS:
            self._may_have_run = True
            raise self._doubted(errors.Unsupported("the server is newer than this package"))
        refusal = REFUSALS[response.status](response.error)
        only_leases = self._request.take and self._request.take.lease  # they end with the queue
        if isinstance(refusal, errors.NoQueue) and (only_leases or not self._request.number):
            raise refusal
        # These say nothing of what an earlier attempt did. Any other holds for all attempts.
        if isinstance(refusal, SessionLost | errors.NoQueue | errors.Denied):
            raise self._doubted(refusal)
        raise refusal

    def _doubted(self, refusal: errors.Refused) -> errors.Error:
        asked = self._request
        harmless = (
            asked.lookup or asked.open_session or asked.await_ or asked.peek or asked.describe
        )
        if self._may_have_run and not harmless:
            return errors.OutcomeUnknown(f"it may or may not have been done: {refusal}")
        return refusal

    async def _persist(self) -> wire.Response:
        path, avoid, failures = self._path, None, 0
        while True:
            link = await path.nodes.choose(path.route, avoid)
            term = path.route.term
            response = await self._attempt(link) if link else None
            if not link:
                self._problem = path.nodes.explain()
                if not isinstance(self._problem, errors.Unavailable):
                    raise self._doubted(self._problem)
            if response:
                path.learn(response.route)
                if self._pipeline and (response.status == Status.OK or response.throttled):
                    self._pipeline.note_progress(response.retry_after_ms / 1000)
                if response.status not in (Status.MOVED, Status.BUSY, Status.UNAVAILABLE):
                    path.link = link
                    return response
                self._note(response)
            # A node that is cut off does not know of the new owner, so another is asked next.
            busy = response is not None and response.status == Status.BUSY
            avoid = None if busy or path.route.term > term else link
            if path.route.term == term:
                asked_for = response.retry_after_ms / 1000 if response else 0
                await asyncio.sleep(asked_for or pause_after(failures))
                failures += 1

    def _note(self, response: wire.Response) -> None:
        """What is missing says more than a redirection does."""
        self._explained |= response.status != Status.MOVED
        if response.error and (response.status != Status.MOVED or not self._explained):
            self._problem = errors.Unavailable(response.error)

    async def _attempt(self, link: Link) -> wire.Response | None:
        path = self._path
        term, overdue = path.route.term, time.monotonic() + self._wait + ATTEMPT_S
        answer = link.send(path.addressed(self._request))
        earlier, self._may_have_run = self._may_have_run, True
        while not answer.done():
            await asyncio.wait([answer], timeout=QUIET_S)
            if answer.done():
                break
            link.watch()
            if path.route.term > term or (link.healthy and time.monotonic() > overdue):
                return None
            if not link.healthy and await path.nodes.any_but(link):
                return None
        response = answer.result()
        if response and response.status != Status.UNAVAILABLE:
            self._may_have_run = earlier
        return response
