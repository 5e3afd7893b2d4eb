"""The end-to-end tests' harness, which owns every process and port. It has no type annotations."""

from harness import BINARY, Cluster, Lab, wait_for  # type: ignore[import-not-found]
from harness.commands import flags  # type: ignore[import-not-found]
from harness.node import evict  # type: ignore[import-not-found]
from harness.process import environment  # type: ignore[import-not-found]

__all__ = ["BINARY", "Cluster", "Lab", "environment", "evict", "flags", "wait_for"]
