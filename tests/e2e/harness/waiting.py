"""Waiting on a condition. The timeout is generous: it only decides when a test gives up."""

import time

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
