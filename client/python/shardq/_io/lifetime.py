"""Ties engines to the lives of a client and of a process.

A client gets an engine in each process that uses it. What its producers hold is sent when it is
closed, when the last reference to it is dropped, and when the process exits.
"""

import asyncio
import atexit
import contextlib
import math
import os
import sys
import weakref
from collections.abc import Iterator
from typing import Any

from shardq._core.client import HASTE_S
from shardq._errors import Error
from shardq._io.engine import Engine
from shardq._options import Options

# Exit and fork concern the whole process, so this set does too.
_engines: set[Engine] = set()
# Once the exit has drained the engines, nothing will wait for a message that is sent later, as by
# another exit function or by a thread of a child process. So each send then waits for itself.
exiting = False


class Home:
    """A client, its queues and its producers share one. Its engines do not refer to it, so it goes
    when they all have."""

    def __init__(self, options: Options) -> None:
        self.options = options
        self._engines: dict[int, Engine] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Home, (self.options,)

    def engine(self) -> Engine:
        pid = os.getpid()
        if pid in self._engines and self._engines[pid].disowned:
            self._engines.pop(pid, None)  # an ancestor had the same process id
        if pid not in self._engines:
            engine = Engine(self.options)
            if self._engines.setdefault(pid, engine) is engine:
                _enlist(engine)
                weakref.finalize(self, engine.close_soon).atexit = False
            else:
                engine.close_soon()  # another thread was quicker
        return self._engines[pid]


def flush_seconds(error: BaseException | None) -> float:
    """How long a program that is leaving with this exception waits for its producers."""
    return HASTE_S if isinstance(error, KeyboardInterrupt | asyncio.CancelledError) else math.inf


@contextlib.contextmanager
def outranked_by(leaving: BaseException | None) -> Iterator[None]:
    """Keeps a producer's failure, which has been logged, from replacing Ctrl-C or a cancellation.
    It does replace sys.exit(), which could otherwise report success."""
    try:
        yield
    except Error:
        if flush_seconds(leaving) == math.inf:
            raise


def _enlist(engine: Engine) -> None:
    # A child of multiprocessing may end without running atexit's functions, but it runs these.
    if not _engines and (multiprocessing := sys.modules.get("multiprocessing.util")):

        def drain_at_exit(_: object = None) -> None:
            multiprocessing.Finalize(None, _drain_all, exitpriority=0)

        drain_at_exit()
        # A child forgets them as it starts, which may be after it has imported the program.
        multiprocessing.register_after_fork(_drain_all, drain_at_exit)
    _engines.difference_update([each for each in list(_engines) if each.stopped])
    _engines.add(engine)


def _drain_all() -> None:
    global exiting
    exiting = True
    for engine in list(_engines):
        if not engine.inherited:
            engine.drain(flush_seconds(getattr(sys, "last_value", None)))


def _disown_all() -> None:
    global exiting
    exiting = False
    while _engines:
        _engines.pop().disown()


atexit.register(_drain_all)
os.register_at_fork(after_in_child=_disown_all)
