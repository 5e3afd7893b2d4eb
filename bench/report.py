"""A comparison as Markdown for people and as JSON for programs."""

import os
import platform
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import Any

from bench.contestants import CONTESTANTS
from bench.race import Results
from bench.scores import Case
from bench.summary import Row, Spread, Verdict, advantage, find, summarise, verdicts

FIGURES = {"rate": "messages/s", "p50_ms": "p50 ms", "p99_ms": "p99 ms"}


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.2f}"


def machine() -> str:
    gibibytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    cores = len(os.sched_getaffinity(0))
    return f"{cores} cores ({platform.machine()}), {gibibytes:.0f} GiB of memory"


def spread_cell(spread: Spread | None) -> str:
    if not spread:
        return ""
    return f"{number(spread.median)} ({number(spread.least)} to {number(spread.most)})"


def leading_figure(case: Case) -> str:
    """Where the rate is given, or is one over the latency, latency is what differs."""
    return "p50_ms" if case.workload in ("single", "rate") else "rate"


def advantage_over(row: Row, rows: list[Row]) -> float | None:
    ours = find(rows, row.case, row.phase, "shardq")
    figure = leading_figure(row.case)
    if not ours or ours is row or figure not in row.figures or figure not in ours.figures:
        return None
    return advantage(ours, row, figure)


def case_section(case: Case, rows: list[Row]) -> str:
    own = [row for row in rows if row.case == case]
    own.sort(key=lambda row: row.phase != "enqueue")
    figures = list(FIGURES) if case.workload in ("single", "connections", "rate") else ["rate"]
    ratio_heading = f"shardq's advantage in {FIGURES[leading_figure(case)]}"
    headings = ["phase", "system", *map(FIGURES.__getitem__, figures), ratio_heading]
    lines = [
        [row.phase, row.contestant]
        + [spread_cell(row.figures.get(figure)) for figure in figures]
        + [f"{ratio:.2f}x" if (ratio := advantage_over(row, rows)) else ""]
        + [f"{row.runs} of {row.messages:,}", f"{row.client_cores:.2f}"]
        for row in own
    ]
    return f"## {case}\n\n" + table([*headings, "runs", "client cores"], lines)


def goals_section(judged: list[Verdict]) -> str:
    headings = ["case", "figure", "shardq", "the best rival", "advantage", "goal", "outcome"]
    lines = [
        [each.title, FIGURES[each.figure], number(each.ours), f"{number(each.theirs)} {each.peer}"]
        + [f"{each.ratio:.2f}x", f"{each.goal:.3g}x", each.outcome]
        for each in judged
    ]
    return "## Goals\n\n" + table(headings, lines)


def as_markdown(results: Results) -> str:
    rows = summarise(results.scores)
    versions = ", ".join(f"{name} {version}" for name, version in results.versions.items())
    parts = ["# shardq beside its peers", f"{machine()}; all on loopback. {versions}."]
    if probes := results.fsync_ms:
        fsync = spread_cell(Spread(statistics.median(probes), min(probes), max(probes)))
        parts.append(f"Appending 4 KiB with fdatasync takes {fsync} ms.")
    parts.append(
        "Figures are medians, with the least and the most. In every run that counts, each message "
        "came back once, whole and in order. An advantage below 1 is a loss."
    )
    parts += [f"**Failed:** {failure}" for failure in results.failures] + results.notes
    if judged := verdicts(rows):
        parts.append(goals_section(judged))
    parts += [case_section(case, rows) for case in dict.fromkeys(row.case for row in rows)]
    names = dict.fromkeys(row.contestant for row in rows)
    legend = [[name, CONTESTANTS[name].about] for name in names]
    parts.append("## Systems\n\n" + table(["system", "how it is used"], legend))
    return "\n\n".join(parts) + "\n"


def as_json(results: Results) -> dict[str, Any]:
    rows = summarise(results.scores)
    return {
        "machine": machine(),
        "goals": [asdict(verdict) for verdict in verdicts(rows)],
        "rows": [asdict(row) | {"advantage": advantage_over(row, rows)} for row in rows],
    } | asdict(results)
