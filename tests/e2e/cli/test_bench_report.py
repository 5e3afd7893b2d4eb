"""scripts/bench: its arithmetic, its refusals, and small whole runs. No test asserts a speed."""

import json
import os
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from harness import ROOT

sys.path.append(str(ROOT))

from bench import chart, report
from bench.lines import LineQueue
from bench.race import Results
from bench.scores import Case, RunFailed, Score
from bench.summary import Spread, summarise, verdicts

FILL = Case(3, "fill-drain", 100)
SINGLE = Case(3, "single", 100)


def scores(contestant, *rates, case=FILL, phase="enqueue", p50_ms=None, p99_ms=None):
    return [Score(case, contestant, phase, rate, 1.0, 0.5, p50_ms, p99_ms) for rate in rates]


def judged(*groups):
    rows = summarise([score for group in groups for score in group])
    return [(each.peer, each.ratio, each.outcome) for each in verdicts(rows)]


@pytest.fixture
def bench(tmp_path):
    def run(*arguments, status=0, **env):
        done = subprocess.run(
            [sys.executable, "-m", "bench", "--data", tmp_path, "--output", tmp_path, *arguments],
            env=os.environ | {"PYTHONPATH": f"{ROOT}:{ROOT}/tests/e2e"} | env,
            cwd=ROOT,
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert done.returncode == status, done.stderr
        return done

    return run


def program(path, script):
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)


def test_a_row_has_the_median_and_the_extremes():
    (row,) = summarise(scores("shardq", 900, 100, 200))
    assert (row.runs, row.figures) == (3, {"rate": Spread(200, 100, 900)})


def test_a_goal_is_judged_against_the_better_durable_peer_alone():
    peers = scores("nats-fsync", 50) + scores("rabbitmq", 100)
    others = scores("nats", 900) + scores("nats-fsync-batch", 800)
    assert judged(scores("shardq", 2000), peers, others) == [("rabbitmq", 20, "met")]
    assert judged(scores("shardq", 1900), peers, others) == [("rabbitmq", 19, "missed")]


def test_the_release_and_the_library_are_rivals_in_goals_of_their_own():
    rivals = scores("release", 1000) + scores("shardq-cli", 900)
    assert judged(scores("shardq", 1200), rivals) == [
        ("release", 1.2, "met"),
        ("shardq", 0.75, "missed"),
    ]


def test_no_goal_is_met_while_a_peer_is_absent():
    ours = scores("shardq", 3000)
    assert judged(ours, scores("rabbitmq", 100)) == [("rabbitmq", 30, "a peer is absent")]
    assert judged(ours) == []


def test_lower_latency_is_better_and_a_tie_is_not_enough():
    assert judged(
        scores("shardq", 1, case=SINGLE, p50_ms=0.5, p99_ms=2),
        scores("nats-fsync", 1, case=SINGLE, p50_ms=1, p99_ms=3),
        scores("rabbitmq", 1, case=SINGLE, p50_ms=2, p99_ms=2),
    ) == [("nats-fsync", 2, "met"), ("rabbitmq", 1, "missed")]


def test_keyed_receiving_is_held_against_the_peers_drain():
    assert judged(
        scores("shardq", 600, case=Case(3, "keyed", 100), phase="receive+ack"),
        scores("nats-fsync", 100, phase="dequeue") + scores("nats-fsync", 999),
        scores("rabbitmq", 50, phase="dequeue"),
    ) == [("nats-fsync", 6, "met")]


def test_the_report_shows_losses_and_failures():
    results = Results(scores("shardq", 1000) + scores("nats", 3000, 4000, 5000), ["a peer broke"])
    markdown = report.as_markdown(results)
    assert "| enqueue | nats | 4,000 (3,000 to 5,000) | 0.25x |" in markdown
    assert "**Failed:** a peer broke" in markdown
    assert [row["advantage"] for row in report.as_json(results)["rows"]] == [None, 0.25]


def test_bars_are_in_proportion():
    svg = ElementTree.fromstring(
        chart.as_svg(summarise(scores("shardq", 400) + scores("nats", 100)))
    )
    _, ours, theirs = (float(bar.get("width")) for bar in svg.findall("{*}rect"))
    assert ours == 4 * theirs


def test_lines_that_do_not_come_back_fail_the_run(node):
    queue = LineQueue(node.address, "q", [20, 100])
    queue.enqueue(3)
    queue.dequeue(1)
    node.run("dequeue", "q")
    with pytest.raises(RunFailed, match="did not print what was enqueued"):
        queue.dequeue(2)


def test_missing_and_old_peers_come_with_a_remedy(bench, tmp_path):
    program(tmp_path / "nats-server", "echo nats-server: v2.9.10")
    refusal = bench("--quick", status=1, PATH=str(tmp_path)).stderr
    assert "nats-server is version 2.9.10. NATS 2.14 or later is needed" in refusal
    assert "The release is not built. scripts/bench builds it" in refusal
    assert "rabbitmq-server was not found. Run `micromamba create" in refusal


def test_a_comparison_writes_a_table_json_and_a_chart(bench, tmp_path):
    done = bench(
        *("--systems=shardq,Shardq-CLI,ceiling,sockets", "--nodes=1", "--sizes=100", "--repeats=2"),
        *("--count=40", "--connections=4", "--keys=5"),
    )
    rows = json.loads((tmp_path / "compare.json").read_text())["rows"]
    assert len(rows) == 6 * 2 + 2 + 1 + 2
    assert {(row["runs"], row["messages"]) for row in rows} == {(2, 40)}
    assert done.stdout == (tmp_path / "compare.md").read_text()
    assert ">shardq-cli<" in (tmp_path / "compare.svg").read_text()
    assert not list(tmp_path.glob("shardq-bench-*"))


def test_a_failed_run_has_no_score_and_fails_the_whole(bench, tmp_path):
    program(tmp_path / "bench_ceiling", "echo the disk is full >&2; exit 1")
    done = bench("--systems=ceiling", "--nodes=1", "--sizes=100", "--programs", tmp_path, status=1)
    assert "**Failed:** fill-drain, 100 B, standalone, ceiling: the disk is full" in done.stdout
    assert json.loads((tmp_path / "compare.json").read_text())["rows"] == []


@pytest.mark.parametrize(("run", "rows"), [("idle", 1), ("backlog", 2), ("soak", 1)])
def test_each_run_of_shardq_alone_fills_its_table(bench, tmp_path, run, rows):
    bench(run, "--nodes=1", "--seconds=0.01", "--backlog-mb=10")
    assert len(json.loads((tmp_path / f"{run}.json").read_text())["rows"]) == rows
