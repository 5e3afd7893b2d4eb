"""Retrying one request until it has a final answer or the timeout has passed.

An exchange remembers whether any attempt may have run without its answer arriving. If one may have,
no later refusal shows that nothing was done, so the failure is raised as an unknown outcome.
"""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from shardq import _errors as errors
from shardq import _wire as wire
from shardq._core.connection import QUIET_S, Answer, Connection
from shardq._core.endpoint import backoff
from shardq._core.pool import ConnectionPool
from shardq._protobuf import encode
from shardq._wire import Status

ATTEMPT_TIMEOUT_S = 5  # a request is sent again if a live node has not answered it by then
DOUBT_AFTER_S = 0.5  # of answers that lead nowhere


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
NOT_RUN = {Status.MOVED, Status.BUSY, *REFUSALS}


@dataclass
class Series:
    """The enqueues of a session, or its other numbered requests."""

    session: int = 0
    last_number: int = 0
    # The client has every answer up to this one. An owner does not store a batch that is all
    # duplicates, so after a restart only this tells it that the next batch has its turn. Each
    # attempt therefore carries the latest value.
    settled: int = 0
    # Pipelined enqueues wait for each other, so progress for one restarts the timeout of all.
    progress_at: float = -math.inf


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

    def envelope(self) -> wire.Request:
        """The fields that address a request, as far as they are known now."""
        partition, term = self.route.partition, self.route.term
        return wire.Request(0, partition, bool(partition), self.version, term=term)

    async def ask(self, request: wire.Request) -> wire.Response:
        """For a request that is safe to repeat as it is."""
        return await Exchange(self, request).run()


class Attempt(NamedTuple):
    connection: Connection
    request_id: int
    answer: Answer

    @property
    def may_have_run(self) -> bool:
        response = self.answer.result()
        return not response or response.status not in NOT_RUN


class Exchange:
    """With a series, the request takes its next number, and runs at most once."""

    def __init__(
        self,
        target: Target,
        request: wire.Request,
        series: Series | None = None,
        pipelined: bool = False,
    ) -> None:
        self.number = 0
        # The attempts that have not been shown not to have run. One that is no longer waited for
        # stays here until its own answer comes.
        self._in_doubt: list[Attempt] = []
        self._target = target
        self._scheduler = target.pool.scheduler
        self._request = request
        self._encoded = encode(request)
        self._series = series or Series()
        self._pipelined = pipelined
        waiting = request.await_ or request.read
        self._wait = waiting.wait_ms / 1000 if waiting else 0
        self._began_at = self._scheduler.now()
        # This doubles whenever an attempt is given up for its slowness, so that a request gets
        # through a link that is merely slow.
        self._slack = 1
        self._explained = False
        self._problem: errors.Refused = errors.Unavailable("no answer in time; see `shardq status`")
        if series:
            self.number = series.last_number = series.last_number + 1

    @property
    def may_have_run(self) -> bool:
        return any(attempt.may_have_run for attempt in self._in_doubt)

    async def run(self) -> wire.Response:
        try:
            return self._judge(await self._retry())
        finally:
            for attempt in self._in_doubt:
                attempt.connection.forget(attempt.request_id)

    def _judge(self, response: wire.Response) -> wire.Response:
        request = self._request
        if response.status == Status.OK:
            nack = request.settle and request.settle.action == wire.Action.NACK
            repeated = any(attempt.may_have_run for attempt in self._in_doubt[:-1])
            if nack and repeated and response.settled.stale_indexes:
                raise errors.OutcomeUnknown(
                    "another worker has a message, perhaps because an unanswered attempt nacked it"
                )
            put = request.create_queue or request.update_queue
            self._target.pool.warnings.note(
                put.name if put else self._target.queue, response.warnings
            )
            return response
        if response.status not in REFUSALS:
            raise self._verdict(errors.Unsupported("the server is newer than this package"))
        refusal = REFUSALS[response.status](response.error)
        # Leases end with their queue, so an unseen receive or settle has left nothing in a deleted
        # one. To a deletion, the same answer says that its work is done.
        harmless = request.delete_queue or request.settle or (request.take and request.take.lease)
        if isinstance(refusal, errors.NoQueue) and harmless:
            raise refusal
        raise self._verdict(refusal)

    def _verdict(self, refusal: errors.Refused) -> errors.Error:
        """The refusal, unless an earlier attempt may have changed something unseen."""
        if self.may_have_run and self._request.mutates:
            return errors.OutcomeUnknown(f"it may or may not have been done: {refusal}")
        return refusal

    def _time_left(self) -> float:
        since = max(self._began_at + self._wait, self._series.progress_at)
        return since + self._target.pool.timeout - self._scheduler.now()

    async def _retry(self) -> wire.Response:
        target, pool, avoid, failures = self._target, self._target.pool, None, 0
        while self._time_left() > 0:
            connection = await pool.choose(target.route, avoid)
            term, response = target.route.term, None
            if not connection:
                self._problem = pool.explain()
                if not isinstance(self._problem, errors.Unavailable):
                    break
            elif response := await self._attempt(connection):
                self._note_answer(response, connection)
                if response.status not in (Status.MOVED, Status.BUSY, Status.UNAVAILABLE):
                    target.connection = connection
                    return response
            # A node that is cut off does not know of the new owner, so another is asked next.
            busy = response is not None and response.status == Status.BUSY
            avoid = None if busy or target.route.term > term else connection
            if target.route.term == term:
                asked_for = response.retry_after_ms / 1000 if response else 0
                await self._scheduler.sleep(min(asked_for or backoff(failures), self._time_left()))
                failures += 1
        raise self._verdict(self._problem)

    def _note_answer(self, response: wire.Response, connection: Connection) -> None:
        now, status = self._scheduler.now(), response.status
        self._target.learn(response.route)
        if self._pipelined and (status == Status.OK or response.throttled):
            progress_at = now + response.retry_after_ms / 1000
            self._series.progress_at = max(self._series.progress_at, progress_at)
        if status in (Status.MOVED, Status.UNAVAILABLE) and now > self._began_at + DOUBT_AFTER_S:
            self._target.pool.doubt(connection)
        # The most useful error is kept for a timeout: a MOVED never replaces one with a cause.
        self._explained |= status != Status.MOVED
        if response.error and (status != Status.MOVED or not self._explained):
            self._problem = errors.Unavailable(response.error)

    async def _attempt(self, connection: Connection) -> wire.Response | None:
        envelope = self._target.envelope()
        envelope.session, envelope.number = self._series.session, self.number
        envelope.settled = self._series.settled
        request_id, answer = connection.send(envelope, self._encoded)
        self._in_doubt = [attempt for attempt in self._in_doubt if attempt.may_have_run]
        self._in_doubt.append(Attempt(connection, request_id, answer))
        await self._wait_for(answer, connection)
        return answer.result()

    async def _wait_for(self, answer: Answer, connection: Connection) -> None:
        """Returns without the answer if the owner changes, the answer is overdue, or the node falls
        silent while another connection can be used."""
        target, now = self._target, self._scheduler.now
        term, overdue_at = target.route.term, now() + self._wait + ATTEMPT_TIMEOUT_S * self._slack
        while not answer.done and target.route.term == term and (left := self._time_left()) > 0:
            target.pool.watch(connection)
            if connection.healthy:
                given_up = now() > overdue_at
            else:
                too_silent = connection.silence_s >= 2 * QUIET_S * self._slack
                given_up = too_silent and await target.pool.has_other_than(connection)
            if given_up:
                self._slack *= 2
                return
            await self._scheduler.wait([answer], min(QUIET_S, left))
