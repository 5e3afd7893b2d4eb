"""Runs every case with every contestant. All systems of one cluster size are up together and take
turns, in an order that rotates, so that the machine's moods fall on all of them alike."""

import os
import statistics
import subprocess
import sys
import time
from argparse import Namespace
from dataclasses import dataclass, field, replace
from pathlib import Path

from bench.contestants import CONTESTANTS, Contestant, Trial
from bench.lab import Lab
from bench.scores import BULK_WORKLOADS, Case, RunFailed, Score

MOST_BYTES = 512 << 20
FIRST_BYTES = 2 << 20
FIRST_COUNTS = {"single": 200, "connections": 2560}
MOST_GROWTH = 30
FSYNC_PROBES = 200


@dataclass
class Results:
    scores: list[Score] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    versions: dict[str, str] = field(default_factory=dict)
    fsync_ms: list[float] = field(default_factory=list)


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def probe_fsync(folder: Path) -> float:
    """The median milliseconds to append 4 KiB and fdatasync it."""
    times = []
    with (folder / "fsync-probe").open("wb", buffering=0) as file:
        for _ in range(FSYNC_PROBES):
            started = time.monotonic()
            file.write(bytes(4096))
            os.fdatasync(file.fileno())
            times.append(time.monotonic() - started)
    return statistics.median(times) * 1000


def sized(trial: Trial) -> Trial:
    """Warms the system up, and finds the count for which its slower phase lasts --seconds."""
    options, case = trial.options, trial.case
    if options.count:
        return replace(trial, count=options.count)
    if case.workload == "rate":
        return replace(trial, count=max(1, int(options.rate * options.seconds)))
    most = MOST_BYTES // case.size
    count = min(most, FIRST_COUNTS.get(case.workload, FIRST_BYTES // case.size))
    while True:
        slowest = max(score.seconds for score in replace(trial, count=count).run())
        wanted = max(1, min(most, int(count * options.seconds / slowest)))
        if wanted <= count * 6:
            return replace(trial, count=wanted)
        count = min(wanted // 3, count * MOST_GROWTH)


class Race:
    def __init__(self, options: Namespace, folder: Path) -> None:
        self.options = options
        self.folder = folder
        self.results = Results()
        self.started = time.monotonic()

    def run(self) -> None:
        for nodes in self.options.nodes:
            folder = self.folder / f"{nodes}-nodes"
            folder.mkdir()
            with Lab(folder) as lab:
                self.repeat(self.line_up(lab, nodes))
            if self.out_of_time():
                self.results.notes.append("The time limit was reached; later runs are left out.")
                break

    def cases(self, nodes: int) -> list[Case]:
        sizes = self.options.sizes
        return [
            Case(nodes, workload, size)
            for workload in self.options.workloads
            for size in (sizes if workload in BULK_WORKLOADS else sizes[:1])
        ]

    def line_up(self, lab: Lab, nodes: int) -> list[list[Trial]]:
        """Starts the systems, and returns each case's trials."""
        cases = self.cases(nodes)
        contestants: list[Contestant] = [CONTESTANTS[name] for name in self.options.systems]
        servers = {}
        for each in contestants:
            system = each.system
            if system.start and system not in servers and any(map(each.enters, cases)):
                self.progress(f"starting {nodes} x {system.name}")
                servers[system] = each.start(lab, nodes, self.options)
                self.results.versions[system.name] = servers[system].version
        return [
            [
                Trial(each, servers.get(each.system), case, 0, self.options, lab.folder)
                for each in contestants
                if each.enters(case)
            ]
            for case in cases
        ]

    def repeat(self, heats: list[list[Trial]]) -> None:
        for done in range(self.options.repeats):
            self.results.fsync_ms.append(probe_fsync(self.folder))
            for trials in heats:
                if self.out_of_time():
                    return
                turn = done % max(1, len(trials))
                trials[:] = filter(None, map(self.attempt, trials[turn:] + trials[:turn]))
                trials.sort(key=lambda trial: self.options.systems.index(trial.contestant.name))

    def attempt(self, trial: Trial) -> Trial | None:
        """Returns the trial to repeat, or None if it failed."""
        title = f"{trial.case}, {trial.contestant.name}"
        try:
            trial = trial if trial.count else sized(trial)
            os.sync()  # so that nobody pays for the dirty pages of the run before
            scores = trial.run()
        except (RunFailed, subprocess.TimeoutExpired) as failure:
            self.results.failures.append(f"{title}: {failure}")
            self.progress(f"FAILED {title}: {failure}")
            return None
        self.results.scores += scores
        self.progress(f"{title}: " + ", ".join(f"{s.phase} {s.rate:,.0f}/s" for s in scores))
        return trial

    def out_of_time(self) -> bool:
        return bool(time.monotonic() - self.started > self.options.time_limit)

    def progress(self, text: str) -> None:
        say(f"[{time.monotonic() - self.started:4.0f} s] {text}")
