"""The arguments of consume(), and the calls that begin and end its worker."""

import inspect
import math
from collections.abc import Callable
from typing import Protocol

from shardq._calls.arguments import wait_seconds, whole_number
from shardq._calls.handles import QueueHandle
from shardq._core.cached_queue import ANSWER_MESSAGES
from shardq._core.client import HASTE_S, Call, Core
from shardq._core.worker import Worker, WorkerOptions
from shardq._errors import Invalid
from shardq._messages import DELAY_S, Message, lease_milliseconds
from shardq._options import checked_timeout

MOST_HANDLERS = 10_000

Handler = Callable[[Message], object]


class Flag(Protocol):
    """A threading.Event, an asyncio.Event or the like."""

    def is_set(self) -> bool: ...


def worker_options(
    queue: QueueHandle,
    handler: Handler,
    concurrency: int,
    prefetch: int | None,
    wait: float,
    stop: Flag | None,
    lease: float,
    backoff: float,
    max_backoff: float,
    timeout: float | None,
) -> WorkerOptions:
    _check_handler(handler)
    if whole_number("concurrency", concurrency, 1) > MOST_HANDLERS:
        raise Invalid(f"concurrency may be at most {MOST_HANDLERS}")
    if prefetch is not None and whole_number("prefetch", prefetch, 0) > ANSWER_MESSAGES:
        raise Invalid(f"prefetch may be at most {ANSWER_MESSAGES}")
    if max_backoff == math.inf:
        max_backoff = DELAY_S
    for name, seconds in ("backoff", backoff), ("max_backoff", max_backoff):
        if not 0 <= seconds <= DELAY_S:
            raise Invalid(f"{name} must be from 0 s to a year (366 days), the longest delay")
    if stop is not None and not callable(getattr(stop, "is_set", None)):
        raise TypeError("stop must be an event, such as a threading.Event")
    if timeout is None:
        options = queue._home.options
        is_service = wait == math.inf and not options.given_timeout
        timeout = math.inf if is_service else options.timeout
    return WorkerOptions(
        queue=queue._name,
        group=queue._group,
        concurrency=concurrency,
        prefetch=prefetch,
        wait=wait_seconds(wait),
        should_stop=(lambda: False) if stop is None else stop.is_set,
        lease_ms=lease_milliseconds(lease),
        backoff=backoff,
        max_backoff=max_backoff,
        timeout=checked_timeout(timeout),
    )


def start(options: WorkerOptions) -> Call[Worker]:
    return Call(
        lambda core: core.start_worker(options),
        lambda core, worker: core.scheduler.spawn(core.finish_worker(worker, HASTE_S)),
    )


def wait_for_run(worker: Worker) -> Call[bool]:
    return Call(lambda _: worker.runs.wait())


def finish(worker: Worker, seconds: float) -> Call[None]:
    """It goes on even if its caller is cancelled."""

    async def run(core: Core) -> None:
        await core.scheduler.spawn(core.finish_worker(worker, seconds))

    return Call(run)


def _check_handler(handler: Handler) -> None:
    """A handler that cannot be called would fail every message, and use up their deliveries."""
    if not callable(handler):
        raise TypeError(f"the handler must be a function, not {type(handler).__name__}")
    try:
        signature = inspect.signature(handler, follow_wrapped=False)
    except ValueError:  # some that are written in C have none
        return
    try:
        signature.bind(None)
    except TypeError as error:
        raise TypeError(f"the handler must take one message: {error}") from None
