"""The AsyncProducer class and its tickets."""

import asyncio
from collections.abc import Generator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Self

from shardq._calls.producing import ProducerHandle, TicketHandle
from shardq._core.producer import Pipeline
from shardq._io import lifetime
from shardq._io.engine import Engine
from shardq._io.lifetime import Home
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


@dataclass
class _Line:
    """The sends of one event loop that are waiting for room. The lock serves them in turn."""

    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    length: int = 0


class AsyncProducer(ProducerHandle):
    """Made by AsyncQueue.producer(). It has the calls of Producer, as coroutines."""

    def __init__(self, home: Home, queue: bytes) -> None:
        super().__init__(home, queue)
        self._lines: dict[asyncio.AbstractEventLoop, _Line] = {}

    async def _reserve_in_turn(self, engine: Engine) -> Pipeline:
        """Its caller has added its message before the next in line runs."""
        loop = asyncio.get_running_loop()
        line = self._lines.setdefault(loop, _Line())
        line.length += 1
        try:
            async with line.lock:
                return self._with_room(engine) or await engine.run_async(self._reserve(engine))
        finally:
            line.length -= 1
            if not line.length:
                del self._lines[loop]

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
        at_once = None if self._lines else self._with_room(engine)
        pipeline = at_once or await self._reserve_in_turn(engine)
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
