"""Killing a node at any moment of its start."""

import fcntl
from contextlib import suppress


def kill(node):
    """Returns once the folder is free: a starting node forks, and the child shares its lock."""
    node.kill()
    with suppress(FileNotFoundError), (node.data / "lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
