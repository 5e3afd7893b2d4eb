"""Medians, spreads and ratios. Every ratio is put so that above 1 is in shardq's favour."""

import statistics
from collections import defaultdict
from dataclasses import dataclass

from bench.scores import Case, Score

DURABLE_PEERS = ("nats-fsync", "rabbitmq")


@dataclass(frozen=True)
class Spread:
    median: float
    least: float
    most: float


@dataclass(frozen=True)
class Row:
    case: Case
    phase: str
    contestant: str
    runs: int
    messages: int
    client_cores: float
    figures: dict[str, Spread]  # "rate", and with latencies "p50_ms" and "p99_ms"


@dataclass(frozen=True)
class Goal:
    """`ours` is to be `factor` times as good as the best of its rivals."""

    ours: tuple[str, int, str, str]  # workload, size, phase, contestant
    factor: float
    figure: str = "rate"
    theirs: tuple[str, str] | None = None  # workload and phase, if not ours
    rivals: tuple[str, ...] = DURABLE_PEERS
    nodes: int = 3


@dataclass(frozen=True)
class Verdict:
    title: str
    figure: str
    ours: float
    peer: str
    theirs: float
    ratio: float
    goal: float
    outcome: str


RELEASE = ("release",)
GOALS = [
    *(
        Goal(("fill-drain", size, phase, "shardq"), factor)
        for size, factor in ((100, 20), (1024, 10))
        for phase in ("enqueue", "dequeue")
    ),
    Goal(("keyed", 100, "receive+ack", "shardq"), 5, theirs=("fill-drain", "dequeue")),
    Goal(("connections", 100, "enqueue", "shardq"), 3),
    Goal(("single", 100, "enqueue", "shardq"), 1, "p50_ms"),
    Goal(("single", 100, "enqueue", "shardq"), 1, "p99_ms"),
    Goal(("rate", 100, "dequeue", "shardq"), 1, "p99_ms"),
    Goal(("single", 100, "enqueue", "shardq"), 1 / 1.2, "p50_ms", rivals=("redis",), nodes=1),
    Goal(("fill-drain", 100, "enqueue", "shardq"), 1.15, rivals=RELEASE),
    Goal(("fill-drain", 1024, "enqueue", "shardq"), 1.25, rivals=RELEASE),
    Goal(("fill-drain", 100, "dequeue", "shardq"), 1.3, rivals=RELEASE),
    Goal(("fill-drain", 1024, "dequeue", "shardq"), 2, rivals=RELEASE),
    Goal(("fill-drain", 65536, "dequeue", "shardq"), 2, rivals=RELEASE),
    Goal(("single", 100, "enqueue", "shardq"), 1 / 0.6, "p50_ms", rivals=RELEASE),
    *(
        Goal(("fill-drain", size, phase, "shardq-cli"), 0.8, rivals=("shardq",))
        for size in (100, 1024)
        for phase in ("enqueue", "dequeue")
    ),
]


def summarise(scores: list[Score]) -> list[Row]:
    groups = defaultdict(list)
    for score in scores:
        groups[score.case, score.phase, score.contestant].append(score)
    rows = []
    for key, runs in groups.items():
        figures = {}
        for name in ("rate", "p50_ms", "p99_ms"):
            values = [value for run in runs if (value := getattr(run, name)) is not None]
            if values:
                figures[name] = Spread(statistics.median(values), min(values), max(values))
        cores = statistics.median(run.client_cores for run in runs)
        rows.append(Row(*key, len(runs), runs[0].messages, cores, figures))
    return rows


def find(rows: list[Row], case: Case, phase: str, contestant: str) -> Row | None:
    wanted = case, phase, contestant
    return next((row for row in rows if (row.case, row.phase, row.contestant) == wanted), None)


def advantage(ours: Row, theirs: Row, figure: str) -> float:
    ratio = ours.figures[figure].median / theirs.figures[figure].median
    return ratio if figure == "rate" else 1 / ratio


def judge(goal: Goal, rows: list[Row]) -> Verdict | None:
    """None if this run did not measure it. Beating one rival of two meets no goal."""
    workload, size, phase, contestant = goal.ours
    their_workload, their_phase = goal.theirs or (workload, phase)
    ours = find(rows, Case(goal.nodes, workload, size), phase, contestant)
    their_case = Case(goal.nodes, their_workload, size)
    found = [find(rows, their_case, their_phase, each) for each in goal.rivals]
    peers = [row for row in found if row]
    if not ours or not peers:
        return None
    best = min(peers, key=lambda peer: advantage(ours, peer, goal.figure))
    ratio = advantage(ours, best, goal.figure)
    reached = ratio >= goal.factor if goal.figure == "rate" else ratio > goal.factor
    outcome = "met" if len(peers) == len(goal.rivals) else "a peer is absent"
    return Verdict(
        title=f"{ours.case}: {phase}, {contestant}",
        figure=goal.figure,
        ours=ours.figures[goal.figure].median,
        peer=best.contestant,
        theirs=best.figures[goal.figure].median,
        ratio=ratio,
        goal=goal.factor,
        outcome=outcome if reached else "missed",
    )


def verdicts(rows: list[Row]) -> list[Verdict]:
    return [verdict for goal in GOALS if (verdict := judge(goal, rows))]
