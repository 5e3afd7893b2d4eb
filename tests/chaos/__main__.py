"""Runs a cluster under faults and load, and checks what its clients saw."""

import argparse
import random
import shutil
import signal
import sys
import tempfile
from collections import Counter

from harness import Lab

from chaos import network, starvation
from chaos.faults import CPU_FAULTS, NETWORK_FAULTS
from chaos.mirror.run import KINDS as MIRROR_KINDS
from chaos.mirror.run import MirrorRun
from chaos.run import KINDS, Run
from chaos.workload import EVERY_QUEUE


def duration(text):
    units = {"s": 1, "m": 60, "h": 3600}
    return float(text[:-1]) * units[text[-1]] if text[-1:] in units else float(text)


def parse():
    parser = argparse.ArgumentParser(
        prog="scripts/chaos",
        description=__doc__,
        epilog="Example: scripts/chaos --nodes 5 --duration 20m --seed 7",
    )
    parser.add_argument("--nodes", type=int, default=3, help="at least 3 (default 3)")
    parser.add_argument("--duration", type=duration, default="1m", help="such as 90s or 20m")
    parser.add_argument("--seed", type=int, default=random.getrandbits(32))
    own_kinds = [kind for kind in MIRROR_KINDS if kind not in KINDS]
    parser.add_argument(
        "--faults",
        nargs="+",
        metavar="KIND",
        help=f"{', '.join(KINDS)}; with --mirror, not full-disk but {', '.join(own_kinds)}",
    )
    parser.add_argument(
        "--mirror",
        nargs="?",
        type=int,
        choices=[1, 2],
        const=2,
        help="run two clusters, with so many mirror processes between them (default 2)",
    )
    parser.add_argument("--secure", action="store_true", help="use TLS and access keys")
    parser.add_argument("--no-kafka", action="store_true", help="leave Kafka's clients out")
    parser.add_argument("--keep", action="store_true", help="keep the logs of a run that passes")
    options = parser.parse_args()
    if options.nodes < 3:
        parser.error("--nodes must be at least 3")
    kinds = MIRROR_KINDS if options.mirror else KINDS
    options.faults = options.faults or kinds
    if unknown := [kind for kind in options.faults if kind not in kinds]:
        parser.error(f"this run has no fault {unknown[0]}; choose from {', '.join(kinds)}")
    if options.mirror and not network.available():
        parser.error("--mirror needs namespaces: run as root")
    if NETWORK_FAULTS.keys() & options.faults and not network.available():
        parser.error("network faults need namespaces: run as root, or name others with --faults")
    if CPU_FAULTS.keys() & options.faults and not starvation.available():
        parser.error("starvation needs CAP_SYS_NICE: run as root, or name others with --faults")
    return options


def start(lab, options):
    common = lab, options.nodes, options.seed, options.faults
    if options.mirror:
        return MirrorRun(*common, echo=True, secure=options.secure, mirrors=options.mirror)
    load = {"queues": EVERY_QUEUE, "failures": True, "python": True}
    return Run(*common, echo=True, secure=options.secure, kafka=not options.no_kafka, **load)


def main():
    options = parse()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    folder = tempfile.mkdtemp(prefix="shardq-chaos-")
    print(f"seed {options.seed}, {options.nodes} nodes; logs and histories in {folder}", flush=True)
    try:
        with Lab(folder, keep_data=True) as lab:
            run = start(lab, options)
            run.play(options.duration)
            calls = run.finish()
    except AssertionError as failure:
        sys.exit(f"FAILED with seed {options.seed}; see {folder}\n{failure}")
    except KeyboardInterrupt:
        sys.exit(f"interrupted; see {folder}")
    messages = Counter()
    for call in calls:
        messages[call.kind] += 0 if call.error else len(call.messages)
    failures = Counter(f"{call.kind} {call.status}" for call in calls if call.error)
    print("faults:", ", ".join(f"{count} {kind}" for kind, count in sorted(run.dealt.items())))
    print("messages:", ", ".join(f"{count} {kind}" for kind, count in sorted(messages.items())))
    print("failed calls:", ", ".join(f"{count} {kind}" for kind, count in sorted(failures.items())))
    events = run.looks if options.mirror else run.kafka_events
    if options.mirror:
        print("looks at the copies:", run.describe_looks())
    elif events:
        kinds = Counter(each.kind + " in vain" * bool(each.error) for each in events)
        print("Kafka:", ", ".join(f"{count} {kind}" for kind, count in sorted(kinds.items())))
    print(f"no violation in {len(calls) + len(events)} calls")
    if not options.keep:
        shutil.rmtree(folder)


main()
