"""The AsyncProducer class and its tickets."""

from collections.abc import Generator, Mapping
from datetime import datetime
from typing import Any, Self

from shardq._calls.producing import ProducerHandle, TicketHandle
from shardq._io import lifetime
from shardq._messages import Enqueued, Row


class AsyncTicket(TicketHandle):
    """Stands for one message that was given to an AsyncProducer."""

    __slots__ = ()

    async def result(self) -> Enqueued:
        """Waits until the message is on disk, or raises what became of it."""
        if not self.done():
            with self._unless_done():
                await self._engine.run_async(self._wait())
        return self._pipeline.result_of(self)


class AsyncProducer(ProducerHandle):
    """Made by AsyncQueue.producer(). It has the calls of Producer, as coroutines."""

    async def send(
        self,
        body: bytes | str,
        *,
        key: str = "",
        dedup_id: str = "",
        delay: float = 0,
        headers: Mapping[str, str] | None = None,
        at: datetime | None = None,
    ) -> AsyncTicket:
        """As Producer.send(). If it is cancelled, the message is not sent."""
        row, engine = Row(body, key, dedup_id, delay, headers, at), self._home.engine()
        pipeline = self._with_room(engine) or await engine.run_async(self._reserve(engine))
        pipeline.add(ticket := AsyncTicket(row, engine, pipeline), row.size)
        if lifetime.exiting:
            await self.flush()
        return ticket

    async def flush(self) -> None:
        """Waits until every message is on disk, or else raises the failure."""
        with self._flushing() as (engine, drain):
            await engine.run_async(drain)

    async def __aenter__(self) -> Self:
        engine = self._home.engine()
        await engine.run_async(self._reserve(engine))
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        """If its task is being cancelled it waits for only 2 s, and the sending goes on."""
        with self._flushing(error) as (engine, drain):
            await engine.run_async(drain)

    def __await__(self) -> Generator[Any, None, Self]:
        return self.__aenter__().__await__()
