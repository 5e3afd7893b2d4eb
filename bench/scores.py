"""What is measured (a case), and what one run of it gives (a score for each phase)."""

from dataclasses import dataclass

WORKLOADS = ("fill-drain", "together", "single", "connections", "keyed", "rate")
BULK_WORKLOADS = ("fill-drain", "together")
CONCURRENT_WORKLOADS = ("together", "rate")
REPLICAS = 3


class RunFailed(Exception):
    """A run has no score. The text says why."""


@dataclass(frozen=True, order=True)
class Case:
    nodes: int
    workload: str
    size: int

    @property
    def replicas(self) -> int:
        return min(self.nodes, REPLICAS)

    def __str__(self) -> str:
        nodes = "standalone" if self.nodes == 1 else f"{self.nodes} nodes"
        return f"{self.workload}, {format_size(self.size)}, {nodes}"


@dataclass(frozen=True)
class Score:
    case: Case
    contestant: str
    phase: str
    messages: int
    seconds: float
    client_cores: float  # the client's CPU time over the whole run, per second measured
    p50_ms: float | None = None
    p99_ms: float | None = None

    @property
    def rate(self) -> float:
        return self.messages / self.seconds


def format_size(size: int) -> str:
    return f"{size} B" if size % 1024 else f"{size // 1024} KiB"
