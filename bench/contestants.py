"""The rows of a comparison. Each is a system, and a way of using it."""

import json
import resource
import secrets
import subprocess
import tempfile
from argparse import Namespace
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from bench import servers
from bench.lab import BINARY, Lab, environment, flags
from bench.lines import TIMEOUT_S, LineQueue, time_writing
from bench.scores import BULK_WORKLOADS, CONCURRENT_WORKLOADS, WORKLOADS, Case, RunFailed, Score
from bench.servers import LOOPBACK, Server

PAGE_BYTES = 1 << 20
KAFKA_BATCH_BYTES = 990_000  # within librdkafka's default batch.size
KAFKA_RECORD_BYTES = 12  # what a record adds to its value
PEER_WORKLOADS = tuple(name for name in WORKLOADS if name != "keyed")

Phases = list[dict[str, Any]]  # the lines of `shardq bench --json`


@dataclass(frozen=True)
class System:
    name: str
    start: Callable[..., Server] | None = None
    program: str | None = None  # that must be installed
    load_program: str | None = None
    standalone: bool = False
    clustered: bool = True


SHARDQ = System("shardq", servers.start_shardq, standalone=True)
SHARDQ_KAFKA = System("shardq", servers.start_shardq_for_kafka, None, "bench_kafka", True)
RELEASE = System("the release", servers.start_shardq, standalone=True)
NATS_FSYNC = System("NATS", partial(servers.start_nats, fsync=True), "nats-server", "bench_nats")
NATS = System("NATS", partial(servers.start_nats, fsync=False), "nats-server", "bench_nats")
RABBITMQ = System("RabbitMQ", servers.start_rabbitmq, "rabbitmq-server", "bench_rabbitmq")
REDIS = System(
    "Redis", servers.start_redis, "redis-server", "bench_redis", standalone=True, clustered=False
)
LMDB = System("LMDB", load_program="bench_ceiling", standalone=True)
TCP = System("TCP", load_program="bench_sockets", standalone=True)
FILE = System("a file", standalone=True)


@dataclass(frozen=True)
class Trial:
    """One run, before it is made."""

    contestant: "Contestant"
    server: Server | None
    case: Case
    count: int
    options: Namespace
    folder: Path

    def settings(self) -> dict[str, Any]:
        """The flags that `shardq bench` and the load programs have in common."""
        case = self.case
        tuning = {"connections": "connections", "keyed": "keys", "rate": "rate"}.get(case.workload)
        own = {tuning: getattr(self.options, tuning)} if tuning else {}
        return {"workload": case.workload, "size": case.size, "count": self.count} | own

    def run(self) -> list[Score]:
        before = children_cpu_seconds()
        phases = self.contestant.play(self)
        overall = max if self.case.workload in CONCURRENT_WORKLOADS else sum
        cores = (children_cpu_seconds() - before) / overall(each["seconds"] for each in phases)
        return [self.score(phase, cores) for phase in phases if phase["phase"] != "check"]

    def score(self, phase: dict[str, Any], cores: float) -> Score:
        latency = phase.get("latency_ms") or {}
        work = phase["phase"], phase["messages"], phase["seconds"]
        name = self.contestant.name
        return Score(self.case, name, *work, cores, latency.get("p50"), latency.get("p99"))


def children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def phases_of(*command: str | Path) -> Phases:
    done = subprocess.run(
        command, capture_output=True, text=True, env=environment(), timeout=TIMEOUT_S, check=False
    )
    if done.returncode:
        raise RunFailed(done.stderr.strip().split("\n")[-1] or f"exit status {done.returncode}")
    return [json.loads(line) for line in done.stdout.splitlines()]


def play_library(trial: Trial) -> Phases:
    assert trial.server
    aim = {"server": trial.server.addresses, "json": True}
    return phases_of(trial.server.program, "bench", *flags(trial.settings() | aim))


def play_commands(trial: Trial) -> Phases:
    assert trial.server
    lines = min(trial.count, max(1, PAGE_BYTES // trial.case.size))
    pages = trial.count // lines
    queue = LineQueue(trial.server.addresses, secrets.token_hex(8), [trial.case.size] * lines)
    seconds = {"enqueue": queue.enqueue(pages), "dequeue": queue.dequeue(pages)}
    queue.delete()
    return [
        {"phase": name, "messages": pages * lines, "seconds": seconds[name]} for name in seconds
    ]


def play_file(trial: Trial) -> Phases:
    seconds = time_writing(trial.count * (trial.case.size + 1))
    return [{"phase": "dequeue", "messages": trial.count, "seconds": seconds}]


def run_load_program(trial: Trial, aim: dict[str, Any]) -> Phases:
    program = trial.options.programs / trial.contestant.system.load_program
    settings = trial.settings() | aim | {"replicas": trial.case.replicas} | trial.contestant.mode
    return phases_of(program, *flags(settings))


def play_peer(trial: Trial) -> Phases:
    assert trial.server
    return run_load_program(trial, {"host": LOOPBACK, "port": trial.server.port})


def play_kafka(trial: Trial) -> Phases:
    assert trial.server
    window = 5 * max(1, KAFKA_BATCH_BYTES // (trial.case.size + KAFKA_RECORD_BYTES))
    phases = run_load_program(
        trial, {"host": LOOPBACK, "port": trial.server.port, "window": window}
    )
    aim = {"server": trial.server.addresses, "yes": True, "json": True}
    phases_of(BINARY, "queue", "delete", "bench-kafka", *flags(aim))
    return phases


def play_ceiling(trial: Trial) -> Phases:
    with tempfile.TemporaryDirectory(dir=trial.folder) as folder:
        return run_load_program(trial, {"host": folder})


@dataclass(frozen=True)
class Contestant:
    name: str
    about: str
    system: System
    workloads: tuple[str, ...] = PEER_WORKLOADS
    play: Callable[[Trial], Phases] = play_peer
    mode: dict[str, Any] = field(default_factory=dict)

    def enters(self, case: Case) -> bool:
        fits = self.system.standalone if case.nodes == 1 else self.system.clustered
        return fits and case.workload in self.workloads

    def start(self, lab: Lab, nodes: int, options: Namespace) -> Server:
        assert self.system.start
        own = {"program": options.release} if self.system is RELEASE else {}
        return self.system.start(lab, nodes, **own)

    def missing(self, options: Namespace) -> str | None:
        """Why it cannot take part, with the remedy."""
        system, programs = self.system, options.programs
        if system is RELEASE and not (options.release and options.release.exists()):
            return "The release is not built. scripts/bench builds it, given the git history."
        if system.program and (reason := servers.missing(system.program)):
            return reason
        if system.load_program and not (programs / system.load_program).exists():
            return (
                f"{programs / system.load_program} is not built. scripts/bench builds it, given "
                "librdkafka-dev, libnats-dev, librabbitmq-dev and libhiredis-dev."
            )
        return None


FILL = ("fill-drain",)
BATCHED = {"batched": True}

CONTESTANTS = {
    each.name: each
    for each in (
        Contestant("shardq", "libshardq, by `shardq bench`", SHARDQ, WORKLOADS, play_library),
        Contestant("shardq-cli", "`enqueue`, then `dequeue --all`", SHARDQ, FILL, play_commands),
        Contestant(
            "release", "the last release, with its own client", RELEASE, WORKLOADS, play_library
        ),
        Contestant(
            "shardq-kafka",
            "the Kafka port, by librdkafka: idempotent, in batches of 1 MB",
            SHARDQ_KAFKA,
            FILL,
            play_kafka,
        ),
        Contestant("nats-fsync", "JetStream work queue, `sync_interval: always`", NATS_FSYNC),
        Contestant(
            "nats-fsync-batch",
            "as nats-fsync, with fast-ingest publishing and one ack for each pull",
            NATS_FSYNC,
            BULK_WORKLOADS,
            mode=BATCHED,
        ),
        Contestant("rabbitmq", "quorum queue with confirms; AMQP 0-9-1 has no batches", RABBITMQ),
        Contestant("nats", "JetStream's default, which acks before any fsync", NATS),
        Contestant("nats-batch", "as nats, batched", NATS, BULK_WORKLOADS, mode=BATCHED),
        Contestant("redis", "Streams with a consumer group, `appendfsync always`", REDIS),
        Contestant("redis-batch", "as redis, in MULTI/EXEC", REDIS, BULK_WORKLOADS, mode=BATCHED),
        Contestant(
            "redis-8",
            "as redis, from 8 connections, each ordered by itself",
            REDIS,
            BULK_WORKLOADS,
            mode={"connections": 8},
        ),
        Contestant(
            "ceiling", "an LMDB writer for each replica, no network", LMDB, FILL, play_ceiling
        ),
        Contestant(
            "sockets",
            "loopback TCP alone: no storage, replicas or protocol",
            TCP,
            ("fill-drain", "connections"),
            play_ceiling,
        ),
        Contestant("file", "only writing the lines that shardq-cli prints", FILE, FILL, play_file),
    )
}
