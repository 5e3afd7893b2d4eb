"""A partition, and the sessions with its owner that keep a retry from running twice."""

import asyncio
import time
from collections import Counter
from dataclasses import replace

from shardq import _wire as wire
from shardq._retry import SessionLost, Target

SESSION_FRESH_S = 150  # half of the idle time after which an owner forgets a session


class Session:
    def __init__(self, session_id: int) -> None:
        self.id = session_id
        self.used_at = time.monotonic()
        self._counts = Counter[bool]()  # enqueues have a count of their own

    @property
    def fresh(self) -> bool:
        """Whether the owner surely still knows it. In an expired session, one lost answer would
        leave the outcome unknown."""
        return time.monotonic() < self.used_at + SESSION_FRESH_S

    def number(self, request: wire.Request, unanswered: int = 0) -> wire.Request:
        """`unanswered` counts the requests just before this one that are still in flight."""
        self.used_at = time.monotonic()
        self._counts[request.enqueue is None] += 1
        number = self._counts[request.enqueue is None]
        return replace(request, session=self.id, number=number, settled=number - 1 - unanswered)


class Partition:
    """A partition lends each of its sessions to one caller at a time, so callers never wait for
    each other or share a failure."""

    def __init__(self, index: int, target: Target, client_name: bytes) -> None:
        self.index = index
        self.id = target.route.partition
        self.target = target
        self._client_name = client_name
        self._idle: list[Session] = []

    async def acquire_session(self) -> Session:
        while self._idle:
            if (session := self._idle.pop()).fresh:
                return session
            self.close_session(session)
        opening = wire.Request(open_session=wire.OpenSession(self._client_name))
        return Session((await self.target.ask(opening)).session)

    def release_session(self, session: Session) -> None:
        self._idle.append(session)

    def close_session(self, session: Session) -> asyncio.Future[wire.Response | None] | None:
        """Asks the owner to close the session, without retrying: it expires in any case."""
        closing = self.target.addressed(
            wire.Request(session=session.id, close_session=wire.Empty())
        )
        return self.target.connection.send(closing) if self.target.connection else None

    def close_sessions(self) -> list[asyncio.Future[wire.Response | None]]:
        idle, self._idle = self._idle, []
        return [answer for session in idle if (answer := self.close_session(session))]

    async def ask_once(self, request: wire.Request) -> wire.Response:
        """Sends a numbered request, which runs at most once however often it is attempted."""
        while True:
            session = await self.acquire_session()
            try:
                response = await self.target.ask(session.number(request))
            except SessionLost:
                continue
            except BaseException:
                self.close_session(session)
                raise
            self.release_session(session)
            return response
