"""Logs how a call that has succeeded may keep a message from being delivered."""

import logging
from collections.abc import Iterable

from shardq._messages import to_text

REMEMBERED = 256

log = logging.getLogger("shardq")


class WarningLog:
    """One client's. It does not repeat a warning, unless it has had many others since."""

    def __init__(self) -> None:
        self._logged: set[tuple[bytes, str]] = set()

    def note(self, queue: bytes, warnings: Iterable[str]) -> None:
        for warning in warnings:
            if (queue, warning) in self._logged:
                continue
            if len(self._logged) == REMEMBERED:
                self._logged.clear()
            self._logged.add((queue, warning))
            log.warning("queue %s: %s", to_text(queue), warning)
