"""What the blocking and the asyncio producer have in common."""

import contextlib
from collections.abc import Iterator

from shardq._calls.handles import Handle
from shardq._core.client import Call, Core
from shardq._core.producer import Entry, Pipeline
from shardq._errors import Error
from shardq._io.engine import Engine
from shardq._io.lifetime import Home, flush_seconds, outranked_by
from shardq._messages import Row


class TicketHandle(Entry):
    __slots__ = ("_engine", "_pipeline")

    def __init__(self, row: Row, engine: Engine, pipeline: Pipeline) -> None:
        super().__init__(row)
        self._engine = engine
        self._pipeline = pipeline

    def _wait(self) -> Call[None]:
        return Call(lambda _: self._pipeline.wait_for(self))

    @contextlib.contextmanager
    def _unless_done(self) -> Iterator[None]:
        """Closing the client ends the wait, but it also gives the message its own outcome."""
        try:
            yield
        except Error:
            if not self.done():
                raise


class ProducerHandle(Handle):
    """Each process has a pipeline of its own, so a forked child neither sends nor waits for the
    messages that its parent has given."""

    def __init__(self, home: Home, queue: bytes) -> None:
        self._home = home
        self._queue = queue
        self._pipelines: dict[Engine, Pipeline] = {}

    def _reserve(self, engine: Engine) -> Call[Pipeline]:
        async def run(core: Core) -> Pipeline:
            if engine not in self._pipelines:
                self._pipelines.setdefault(engine, await core.open_pipeline(self._queue))
            await self._pipelines[engine].reserve()
            return self._pipelines[engine]

        return Call(run)

    def _with_room(self, engine: Engine) -> Pipeline | None:
        pipeline = self._pipelines.get(engine)
        return pipeline if pipeline and pipeline.credit > 0 else None

    @contextlib.contextmanager
    def _flushing(
        self, leaving: BaseException | None = None
    ) -> Iterator[tuple[Engine, Call[None]]]:
        """Gives the call that waits for the answers, and raises the failure after it. `leaving` is
        the exception with which the program leaves a `with` block."""
        engine = self._home.engine()
        pipeline = self._pipelines.get(engine)

        async def drain(_: Core) -> None:
            if pipeline:
                await pipeline.drain(flush_seconds(leaving))

        with contextlib.suppress(Error):  # the client has been closed, which ends every batch
            yield engine, Call(drain)
        if pipeline:
            with outranked_by(leaving):
                pipeline.raise_failure()
