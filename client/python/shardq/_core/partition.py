"""A partition, and the sessions with its owner that keep a retry from running twice."""

from collections.abc import Callable

from shardq import _wire as wire
from shardq._core.connection import Answer
from shardq._core.retry import Exchange, Series, SessionLost, Target
from shardq._core.scheduler import Cancelled, Task

# Half of the idle time after which an owner forgets a session. In a session that has expired, one
# lost answer would leave the outcome unknown.
SESSION_FRESH_S = 150


class Session:
    def __init__(self, session_id: int) -> None:
        self.id = session_id
        self.enqueues = Series(session_id)
        self.others = Series(session_id)


class Partition:
    """A partition lends each of its sessions to one caller at a time, so callers never wait for
    each other or share a failure."""

    def __init__(self, index: int, target: Target, client_name: bytes) -> None:
        self.index = index
        self.id = target.route.partition
        self.target = target
        self._scheduler = target.pool.scheduler
        self._client_name = client_name
        self._idle: list[tuple[Session, float]] = []  # with the time of its last use

    async def acquire_session(self) -> Session:
        while self._idle:
            session, used_at = self._idle.pop()
            if self._scheduler.now() < used_at + SESSION_FRESH_S:
                return session
            self.close_session(session)
        opening = wire.Request(open_session=wire.OpenSession(self._client_name))
        return Session((await self.target.ask(opening)).session)

    def release_session(self, session: Session) -> None:
        self._idle.append((session, self._scheduler.now()))

    def close_session(self, session: Session) -> Answer | None:
        """Asks the owner to close the session, without retrying: it expires in any case."""
        closing = self.target.envelope()
        closing.session, closing.close_session = session.id, wire.Empty()
        connection = self.target.connection
        return connection.ask(closing) if connection and connection.healthy else None

    def close_sessions(self) -> list[Answer]:
        idle, self._idle = self._idle, []
        return [answer for session, _ in idle if (answer := self.close_session(session))]

    async def ask_once(
        self, request: wire.Request, adopt: Callable[[Task[wire.Response]], None] | None = None
    ) -> wire.Response:
        """Sends a numbered request, which runs at most once however often it is attempted.

        If the caller is cancelled when the request may have run, the request goes on, and `adopt`
        is given its task.
        """
        while True:
            session = await self.acquire_session()
            series = session.enqueues if request.enqueue else session.others
            exchange = Exchange(self.target, request, series)
            asking = self._scheduler.spawn(self._run(exchange, session, series))
            try:
                return await asking
            except SessionLost:
                continue
            except Cancelled:
                if adopt and exchange.may_have_run:
                    adopt(asking)
                else:
                    asking.cancel()
                raise

    async def _run(self, exchange: Exchange, session: Session, series: Series) -> wire.Response:
        try:
            response = await exchange.run()
        except SessionLost:
            raise
        except BaseException:
            self.close_session(session)
            raise
        series.settled = exchange.number
        self.release_session(session)
        return response
