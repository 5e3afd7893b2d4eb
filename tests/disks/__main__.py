"""Runs nodes under load on failing disks, and checks what their clients saw."""

import argparse
import random
import shutil
import signal
import sys
import tempfile
from collections import Counter

from harness import Lab

from disks import damage, starved
from disks.damage import Damage
from disks.outages import Outages

ROUNDS_PER_RUN = 20  # each run starts on empty folders, and ends with the check of its history
STARVED_SECONDS_PER_RUN = 60  # which bounds what the clients write down


def play_outages(run, kinds, rounds, dealt):
    for number in range(rounds):
        # Faults also follow each other closely, before the nodes have got over the last.
        for kind in [*run.random.choice([[], [], ["crash"]]), run.random.choice(kinds)]:
            run.deal(kind, early=number == 0 or run.random.random() < 0.4)
            dealt[kind] += 1


def play_damage(run, kinds, rounds, dealt):
    for kind in run.random.choices(kinds, k=rounds):
        run.deal(kind)
        dealt[kind] += 1


TRIALS = {
    "power": (Outages, play_outages, ["cut"]),
    "errors": (Outages, play_outages, ["write-error", "sync-error", "cut"]),
    "damage": (
        Damage,
        play_damage,
        [*damage.KINDS, *["flip", "flip-blocks"] * 2, "zero", "misplace"],
    ),
}


def parse():
    parser = argparse.ArgumentParser(
        prog="scripts/disk-faults",
        description=__doc__,
        epilog="Example: scripts/disk-faults power --rounds 200 --nodes 3 --seed 7",
    )
    parser.add_argument("trial", choices=[*TRIALS, "starved"])
    parser.add_argument("--rounds", type=int, default=200, help="default 200")
    parser.add_argument("--seconds", type=int, default=600, help="for starved (default 600)")
    parser.add_argument("--nodes", type=int, default=3, help="1 is standalone (default 3)")
    parser.add_argument("--seed", type=int, default=random.getrandbits(32))
    parser.add_argument(
        "--ignore-syncs", action="store_true", help="make the disks lie: the run must then fail"
    )
    options = parser.parse_args()
    if options.nodes < 3 and (options.nodes != 1 or options.trial == "damage"):
        parser.error("--nodes must be at least 3, or 1 for any trial but damage")
    if options.ignore_syncs and options.trial not in ("power", "errors"):
        parser.error("--ignore-syncs is for power and errors")
    return options


def run_once(options, seed, rounds, dealt):
    make, play, kinds = TRIALS[options.trial]
    folder = tempfile.mkdtemp(prefix="shardq-disks-")
    try:
        with Lab(folder, keep_data=True) as lab:
            run = make(lab, options.nodes, seed)
            if options.ignore_syncs:
                run.switch.ignore_syncs()
            play(run, kinds, rounds, dealt)
            calls = run.finish()
    except AssertionError as failure:
        sys.exit(f"FAILED with seed {seed}; see {folder}\n{failure}")
    stored = sum(len(call.messages) for call in calls if call.kind in ("enqueue", "pipeline"))
    set_aside = sum(node.log.count("store aside") for node in run.nodes)
    print(
        f"seed {seed}: {rounds} rounds, {stored} messages, {set_aside} stores set aside", flush=True
    )
    shutil.rmtree(folder)


def run_starved(options):
    for done in range(0, options.seconds, STARVED_SECONDS_PER_RUN):
        seconds = min(STARVED_SECONDS_PER_RUN, options.seconds - done)
        folder = tempfile.mkdtemp(prefix="shardq-disks-")
        try:
            with Lab(folder, keep_data=True) as lab:
                commits = starved.run(lab, options.nodes, seconds)
        except AssertionError as failure:
            sys.exit(f"FAILED; see {folder}\n{failure}")
        print(f"{seconds} s, {commits} commits", flush=True)
        shutil.rmtree(folder)
    print(f"no store was suspected and no node exited in {options.seconds} s")


def main():
    options = parse()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if options.trial == "starved":
        run_starved(options)
        return
    dealt = Counter()
    for number, done in enumerate(range(0, options.rounds, ROUNDS_PER_RUN)):
        run_once(options, options.seed + number, min(ROUNDS_PER_RUN, options.rounds - done), dealt)
    print("no violation in", ", ".join(f"{count} {kind}" for kind, count in sorted(dealt.items())))


main()
