"""A partition, and the sessions with its owner that keep a retry from running twice."""

import asyncio
import time
from collections import Counter
from dataclasses import replace

from shardq import _wire as wire
from shardq._exchange import Path, SessionLost

SESSION_FRESH_S = 150  # half of what an owner allows


class Session:
    def __init__(self, session_id: int) -> None:
        self.id = session_id
        self.used_at = time.monotonic()
        self._counts = Counter[bool]()  # enqueues have a count of their own

    @property
    def fresh(self) -> bool:
        """In a session that has expired, one lost answer would leave the outcome unknown."""
        return time.monotonic() < self.used_at + SESSION_FRESH_S

    def number(self, request: wire.Request, unanswered: int = 0) -> wire.Request:
        """`unanswered` counts the requests just before this one that are still in flight."""
        self.used_at = time.monotonic()
        self._counts[request.enqueue is None] += 1
        number = self._counts[request.enqueue is None]
        return replace(request, session=self.id, number=number, settled=number - 1 - unanswered)


class Partition:
    """A session has one user at a time, so callers never wait for each other or share a failure."""

    def __init__(self, index: int, path: Path, client_name: bytes) -> None:
        self.index = index
        self.id = path.route.partition
        self.path = path
        self._client_name = client_name
        self._idle: list[Session] = []

    async def borrow(self) -> Session:
        while self._idle:
            if (session := self._idle.pop()).fresh:
                return session
            self.retire(session)
        opening = wire.Request(open_session=wire.OpenSession(self._client_name))
        return Session((await self.path.ask(opening)).session)

    def give_back(self, session: Session) -> None:
        self._idle.append(session)

    def retire(self, session: Session) -> asyncio.Future[wire.Response | None] | None:
        """Asks only once. If that is lost, the session expires."""
        closing = self.path.addressed(wire.Request(session=session.id, close_session=wire.Empty()))
        return self.path.link.send(closing) if self.path.link else None

    def retire_all(self) -> list[asyncio.Future[wire.Response | None]]:
        idle, self._idle = self._idle, []
        return [answer for session in idle if (answer := self.retire(session))]

    async def ask_once(self, request: wire.Request) -> wire.Response:
        """Sends a numbered request, which runs at most once however often it is attempted."""
        while True:
            session = await self.borrow()
            try:
                response = await self.path.ask(session.number(request))
            except SessionLost:
                continue
            except BaseException:
                self.retire(session)
                raise
            self.give_back(session)
            return response
