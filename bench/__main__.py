"""Checks that what is needed is installed, makes the run, and writes its results."""

import json
import shutil
import signal
import sys
import tempfile
from argparse import Namespace
from pathlib import Path

from bench import chart, report, servers
from bench.contestants import CONTESTANTS
from bench.endurance import RUNS
from bench.lab import BINARY, Lab
from bench.options import parse
from bench.race import Race, say
from bench.scores import RunFailed
from bench.summary import summarise


def check_installed(options: Namespace) -> None:
    reasons = [servers.missing("etcd")] if options.nodes != [1] else []
    reasons += [CONTESTANTS[name].missing(options) for name in options.systems]
    if problems := dict.fromkeys(filter(None, reasons)):
        sys.exit("\n".join([*problems, "To go without a peer, name the others with --systems."]))


def publish(options: Namespace, markdown: str, data: object, svg: str | None = None) -> None:
    print(markdown, end="")
    for kind, text in {"md": markdown, "json": json.dumps(data, indent=1), "svg": svg}.items():
        path = options.output / f"{options.run}.{kind}"
        path.unlink(missing_ok=True)
        if text:
            path.write_text(text)
            say(f"wrote {path}")


def compare(options: Namespace, folder: Path) -> None:
    race = Race(options, folder)
    try:
        race.run()
    finally:  # what was measured before a failure or Ctrl-C is kept
        results = race.results
        if results.scores or results.failures:
            svg = chart.as_svg(summarise(results.scores))
            publish(options, report.as_markdown(results), report.as_json(results), svg)
    if results.failures:
        raise RunFailed("\n".join(results.failures))
    if not results.scores:
        raise RunFailed("nothing ran: no chosen system has these workloads and nodes")


def run_alone(options: Namespace, folder: Path) -> None:
    rows = []
    for system in options.systems:
        program = options.release if system == "release" else BINARY
        (folder / system).mkdir()
        with Lab(folder / system) as lab:
            nodes = servers.form_shardq(lab, options.nodes[0], program=program)
            rows += [{"system": system} | row for row in RUNS[options.run](nodes, options)]
    cells = [
        [report.number(v) if isinstance(v, float) else v for v in row.values()] for row in rows
    ]
    heading = f"# {options.run}\n\n{report.machine()}. Nodes: {options.nodes[0]}.\n\n"
    data = {"machine": report.machine(), "nodes": options.nodes[0], "rows": rows}
    publish(options, heading + report.table(list(rows[0]), cells) + "\n", data)


def main() -> None:
    options = parse()
    servers.search_first(options.path)
    check_installed(options)
    options.output.mkdir(parents=True, exist_ok=True)
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)
    folder = Path(tempfile.mkdtemp(prefix="shardq-bench-", dir=options.data)).resolve()
    try:
        (compare if options.run == "compare" else run_alone)(options, folder)
    except (AssertionError, RunFailed) as failure:
        sys.exit(f"FAILED; the logs are in {folder}\n{failure}")
    except KeyboardInterrupt:
        sys.exit(f"interrupted; the logs are in {folder}")
    shutil.rmtree(folder)


main()
