"""Decides how many messages a worker receives ahead of its handlers.

Receiving ahead is what makes quick handlers quick. It has two costs. Other workers cannot have the
messages meanwhile, so a worker holds only what it will finish in a moment. And each receive counts
as a delivery, even of a message that no handler gets to, so a queue that limits deliveries is not
received from ahead unless the program asks for that.
"""

from shardq._settings import WireSettings

AHEAD_S = 0.05  # of work for all the handlers
MOST = 2000
SMOOTHING = 0.05


class Prefetch:
    def __init__(self, concurrency: int, fixed: int | None) -> None:
        self.automatic = fixed is None and concurrency > 1
        self._concurrency = concurrency
        self._fixed = fixed or 0
        self._successes = 0  # in a row; so the size at most doubles from one receive to the next
        self._handler_s = 0.0

    def note_success(self, seconds: float) -> None:
        self._successes += 1
        self._handler_s += (seconds - self._handler_s) * max(SMOOTHING, 1 / self._successes)

    def start_over(self) -> None:
        self._successes = 0

    def size(self, settings: WireSettings) -> int:
        if not self.automatic or settings.max_deliveries:
            return self._fixed
        if self._handler_s >= AHEAD_S:
            return 0
        in_time = self._concurrency * AHEAD_S / max(self._handler_s, 1e-6)
        return min(int(in_time), self._successes, MOST)
