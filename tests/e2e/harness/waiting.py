"""Waiting on a condition. The timeout is generous: it only decides when a test gives up."""

import time
from pathlib import Path

TIMEOUT_S = 60


def wait_for(condition, what, timeout=TIMEOUT_S):
    """Returns the first true value of condition(). `what` is text, or a function giving text."""
    deadline = time.monotonic() + timeout
    pause = 0.01
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {timeout} s for {what() if callable(what) else what}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.2)
    return value


def unread_bytes(address):
    """What waits in the kernel at either end of the connections that have this address."""
    port = f":{int(address.rpartition(':')[2]):04X}"
    rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:]]
    queues = [row[4] for row in rows if row[1].endswith(port) or row[2].endswith(port)]
    return sum(int(size, 16) for pair in queues for size in pair.split(":"))
