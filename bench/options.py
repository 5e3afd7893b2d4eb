"""The command line of scripts/bench."""

import argparse
import math
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from bench.contestants import CONTESTANTS
from bench.endurance import RUNS
from bench.lab import BINARY
from bench.scores import WORKLOADS

FULL = {
    "systems": list(CONTESTANTS),
    "workloads": list(WORKLOADS),
    "sizes": [100, 1024, 65536],
    "nodes": [3, 5, 1],
    "seconds": 3,
    "time_limit": math.inf,
}
QUICK = {
    "systems": ["shardq", "shardq-cli", "release", "nats-fsync", "rabbitmq", "ceiling"],
    "workloads": ["fill-drain", "keyed", "connections", "single"],
    "sizes": [100, 1024],
    "nodes": [3],
    "seconds": 1.5,
    "time_limit": 260,
}
ALONE = {"systems": ["shardq"], "nodes": [3]}


def within(kind: Callable[[str], float], least: float, most: float) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not least <= kind(text) <= most:
            raise argparse.ArgumentTypeError(f"{text} is not from {least} to {most}")
        return kind(text)

    return number


def one_of(choices: Iterable[Any]) -> Callable[[str], Any]:
    named = {str(choice): choice for choice in choices}

    def choice(text: str) -> Any:
        if text.lower() not in named:
            raise argparse.ArgumentTypeError(f"'{text}' is not one of {', '.join(named)}")
        return named[text.lower()]

    return choice


def list_of(item: Callable[[str], Any]) -> Callable[[str], list[Any]]:
    def comma_separated(text: str) -> list[Any]:
        return list(dict.fromkeys(item(word.strip()) for word in text.split(",")))

    return comma_separated


def description() -> str:
    runs = "".join(f"\n  {name:<18}{run.__doc__}" for name, run in RUNS.items())
    systems = "".join(f"\n  {name:<18}{each.about}" for name, each in CONTESTANTS.items())
    return (
        "Measures shardq on this machine, on loopback. Prints Markdown, and saves it in --output "
        f"with\nJSON and a chart.\n\nRuns:\n  {'compare':<18}beside its peers (the default){runs}"
        f"\n\nSystems:{systems}\n\nWorkloads, as in `shardq bench --help`: {', '.join(WORKLOADS)}"
    )


def parse(arguments: list[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="scripts/bench",
        description=description(),
        epilog="Example: scripts/bench --quick --path ~/nats/usr/sbin --path ~/rabbitmq/bin",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    count = within(int, 1, 10**9)
    add("run", nargs="?", type=one_of(["compare", *RUNS]), default="compare", metavar="RUN")
    add("--quick", action="store_true", help="only the headline ratios, in about 4 minutes")
    add("--path", type=Path, action="append", default=[], help="a folder with a peer's programs")
    add("--systems", type=list_of(one_of(CONTESTANTS)), help="comma-separated (default: all)")
    add("--workloads", type=list_of(one_of(WORKLOADS)), help="comma-separated (default: all)")
    add(
        "--sizes",
        type=list_of(within(int, 8, 1 << 19)),
        help="in bytes; past fill-drain and together, only the first (default: 100,1024,65536)",
    )
    add("--nodes", type=list_of(one_of([1, 3, 5])), help="1 is standalone (default: 3,5,1; or 3)")
    add("--repeats", type=count, default=3, help="of each measurement (default: 3)")
    add("--seconds", type=within(float, 0.01, 86400), help="of a run's slower phase (default: 3)")
    add("--count", type=count, help="messages in every run, instead of --seconds")
    add("--time-limit", type=within(float, 0, 86400), help="seconds after which no case starts")
    add("--connections", type=within(int, 1, 4096), default=256, help="(default: 256)")
    add("--keys", type=within(int, 1, 10**6), default=10000, help="(default: 10000)")
    add("--rate", type=count, default=5000, help="offered messages a second (default: 5000)")
    add("--backlog-mb", type=count, default=10000, help="on each replica (default: 10000)")
    add("--data", type=Path, help="a folder on the disk to test (default: the temporary folder)")
    add("--output", type=Path, default=BINARY.parent / "bench-results", help="(%(default)s)")
    add("--programs", type=Path, default=BINARY.parent / "bench", help=argparse.SUPPRESS)
    add("--release", type=Path, help="the program of the system `release` (default: the last)")
    options = parser.parse_args(arguments)
    if options.data and not options.data.is_dir():
        parser.error(f"--data: {options.data} is not a folder")
    if options.run != "compare" and len(options.nodes or ()) > 1:
        parser.error(f"--nodes: {options.run} takes one number")
    if options.run != "compare" and not set(options.systems or ()) <= {"shardq", "release"}:
        parser.error(f"--systems: {options.run} takes shardq and release")
    preset = ALONE if options.run != "compare" else QUICK if options.quick else FULL
    for name, value in preset.items():
        if getattr(options, name) is None:
            setattr(options, name, value)
    return options
