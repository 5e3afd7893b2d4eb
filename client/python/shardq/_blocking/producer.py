"""The Producer class and its tickets."""

from collections.abc import Mapping
from datetime import datetime
from typing import Self

from shardq._calls.producing import ProducerHandle, TicketHandle
from shardq._io import lifetime
from shardq._io.lifetime import Home
from shardq._messages import Enqueued, Row


class Ticket(TicketHandle):
    """Stands for one message that was given to a producer."""

    __slots__ = ()

    def result(self) -> Enqueued:
        """Waits until the message is on disk, or raises what became of it."""
        if not self.done():
            with self._unless_done():
                self._engine.run(self._wait())
        return self._pipeline.result_of(self)


class Producer(ProducerHandle):
    """Made by Queue.producer(). It sends in the background, and leaving `with` flushes it.

    When a batch fails, nothing behind it in its partition is stored. The failure is final: every
    later call raises it, and the tickets tell which messages it concerns.
    """

    def __init__(self, home: Home, queue: bytes) -> None:
        super().__init__(home, queue)
        home.engine().run(self._reserve(home.engine()))

    def send(
        self,
        body: bytes | str,
        *,
        key: str = "",
        dedup_id: str = "",
        delay: float = 0,
        headers: Mapping[str, str] | None = None,
        at: datetime | None = None,
    ) -> Ticket:
        """Blocks only while 8 MiB are unacknowledged. A message past a limit is refused alone."""
        row, engine = Row(body, key, dedup_id, delay, headers, at), self._home.engine()
        pipeline = self._with_room(engine) or engine.run(self._reserve(engine))
        pipeline.add(ticket := Ticket(row, engine, pipeline), row.size)
        if lifetime.exiting:
            self.flush()
        return ticket

    def flush(self) -> None:
        """Waits until every message is on disk, or else raises the failure."""
        with self._flushing() as (engine, drain):
            engine.run(drain)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        """After Ctrl-C it waits for only 2 s."""
        with self._flushing(error) as (engine, drain):
            engine.run(drain)
