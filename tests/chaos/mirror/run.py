"""A chaos run of two sites: the load is at the source, and an observer reads the target's copies.

The source, the target and the mirrors take turns to suffer, each from a shuffled deck of its own.
The run ends with level copies, and then a planned switch under load.
"""

import itertools
import random
import sys
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack

from harness import BINARY, Host, Lab, Process, wait_for
from harness.commands import PYTHON_PATH
from harness.sites import Sites

from chaos import history
from chaos.changes import CHANGES
from chaos.checker import Queue, summary
from chaos.mirror import checker
from chaos.mirror.faults import MIRROR_FAULTS
from chaos.mirror.history import Look, Seen
from chaos.mirror.workload import MovingWorkload
from chaos.network import Network
from chaos.run import FAULTS
from chaos.site import Site, Stage
from chaos.workload import PLAIN_QUEUES, SPLIT, SPLIT_WORK

QUEUES = (*PLAIN_QUEUES, SPLIT, SPLIT_WORK)
# A full disk is missing, because a source may then break its mirror.
KINDS_AT = {
    "source": [*FAULTS, *CHANGES],
    "target": [*FAULTS, *CHANGES],
    "mirror": [*MIRROR_FAULTS, "recopy", "switch"],
}
KINDS = [*KINDS_AT["source"], *KINDS_AT["mirror"]]


class Mirror(Process):
    """At each start it goes from the run's present source to its present target."""

    def __init__(self, run: "MirrorRun", host: Host) -> None:
        super().__init__(run.lab, run.lab.name("mirror"), host=host)
        self.run = run

    def launch(self) -> Process:
        source, target = self.run.source.cluster, self.run.target.cluster
        self.command = [BINARY, "mirror", "--server", source.servers, "--to", target.servers]
        self.env = source.credentials | {
            name.replace("SHARDQ_", "SHARDQ_TO_"): value
            for name, value in target.credentials.items()
        }
        return super().launch()


class MirrorRun(Stage):
    def __init__(
        self,
        lab: Lab,
        size: int,
        seed: int,
        kinds: Sequence[str] = KINDS,
        echo: bool = False,
        secure: bool = False,
        mirrors: int = 2,
        queues: Sequence[Queue] = QUEUES,
    ) -> None:
        shared = lab, random.Random(seed), Network(lab), echo
        super().__init__(*shared)
        self.kinds = kinds
        self.queues = queues
        self.names = [name for queue in queues for name in (queue.name, queue.dead_letter) if name]
        self.dealt: Counter[str] = Counter()
        self.mirrors = [Mirror(self, self.new_host()) for _ in range(mirrors)]
        guests = [mirror.host for mirror in self.mirrors]
        self.source, self.target = (Site(*shared, size, secure, guests) for _ in range(2))
        self.workload = MovingWorkload(self.source, queues, seed).start()
        # A pair for each time that the copies were made: one at the source, and one at the target.
        self.observers: list[tuple[Process, Process]] = []
        self.looks: list[Look] = []
        self._start_copying()

    def play(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        decks = [self._deck(place) for place in KINDS_AT if self._kinds_at(place)]
        for deck in itertools.cycle(decks):
            if time.monotonic() >= deadline:
                return
            self.deal(*next(deck))

    def _kinds_at(self, place: str) -> list[str]:
        return [kind for kind in KINDS_AT[place] if kind in self.kinds]

    def _deck(self, place: str) -> Iterator[tuple[str, str]]:
        kinds = self._kinds_at(place)
        while True:
            yield from ((place, kind) for kind in self.random.sample(kinds, len(kinds)))

    def deal(self, place: str, kind: str) -> None:
        self._find_owners()
        self.note(f"-- {kind} at the {place}; the owners are", *(it.owners for it in self._sites()))
        if kind in FAULTS or kind in MIRROR_FAULTS:
            self._suffer(place, kind)
        else:
            self.dealt[kind] += 1
            self._settle()
            self._episode(place, kind)
            self._settle()
        self.workload.wait_progress()
        self._check_running()
        # Otherwise the next fault meets copies that may still be catching up.
        if self.random.random() < 0.5:
            self._wait_copied(self.random.choice(self.names))

    def finish(self) -> list[history.Call]:
        """Returns the clients' history, or fails with what was wrong with it or with a copy."""
        self._settle()
        self.note("waiting for level copies")
        with self.workload.resting():
            Sites(self.source.cluster, self.target.cluster).wait_level(*self.names)
        self.workload.wait_progress()
        self._find_owners()
        self._switch()
        self._settle()
        self.note("draining the queues")
        calls = self.workload.finish()
        self._stop_copying()
        at_sources, copies = (
            [history.read([observer.output_path], Look, Seen) for observer in side]
            for side in zip(*self.observers, strict=True)
        )
        self.looks = list(itertools.chain(*copies))
        violations = checker.check(self.queues, calls, copies, list(itertools.chain(*at_sources)))
        assert not violations, f"in {self.lab.folder}:\n{summary(violations)}"
        return calls

    def describe_looks(self) -> str:
        kinds = Counter(look.kind for look in self.looks)
        read = sum(len(look.messages) for look in self.looks if look.kind == "read")
        counts = ", ".join(f"{count} {kind}" for kind, count in sorted(kinds.items()))
        return f"{counts}; {read} messages read; {len(self.workload.switches)} switches"

    # Faults

    def _sites(self) -> tuple[Site, Site]:
        return self.source, self.target

    def _at(self, place: str) -> Stage:
        return {"source": self.source, "target": self.target, "mirror": self}[place]

    def _find_owners(self) -> None:
        queue = self.random.choice(self.queues)
        for site in self._sites():
            site.find_owners([queue], self.dealt.total())

    def _fault(self, place: str, kind: str) -> AbstractContextManager[None]:
        self.dealt[kind] += 1
        return (FAULTS | MIRROR_FAULTS)[kind](self._at(place))

    def _any_fault(self, faults: ExitStack) -> None:
        """Adds one that heals by itself, if the run has such."""
        healing = {
            place: [kind for kind in self._kinds_at(place) if kind in FAULTS | MIRROR_FAULTS]
            for place in KINDS_AT
        }
        if places := [place for place, kinds in healing.items() if kinds]:
            place = self.random.choice(places)
            faults.enter_context(self._fault(place, self.random.choice(healing[place])))
            self.pause(0.1, 2)

    def _suffer(self, place: str, kind: str) -> None:
        with ExitStack() as faults:
            faults.enter_context(self._fault(place, kind))
            self.pause(0.1, 3)
            if self.random.random() < 0.5:
                self._any_fault(faults)
        self.note("healed")

    def _disturb(self, within_s: float) -> None:
        """Has a fault meet what has just been begun, at any of its stages."""
        self.pause(0, within_s)
        with ExitStack() as faults:
            self._any_fault(faults)

    def _episode(self, place: str, kind: str) -> None:
        if kind in CHANGES:
            CHANGES[kind](self._at(place))
            return
        # After a switch, making the copies anew is how the old site comes to follow the new one.
        if kind == "switch":
            self._switch()
            self._settle()
        self._stop_copying()
        self.note("deleting the target's queues")
        for name in self.names:
            self.target.cluster.run("queue", "delete", name, "--yes")
        self._start_copying(disturbed=True)

    def _switch(self) -> None:
        """A switch that a fault has interrupted is asked for again, as an operator would."""
        self.note("switching")
        target, promote = self.target.cluster, ["queue", "promote", *self.names, "--yes"]
        with self.workload.switching_to(self.target):
            first = target.spawn(*promote, name="promote")
            self._disturb(within_s=1.5)
            if first.wait(timeout=180):
                self.note("switching again, after:", first.log.strip())
                target.run(*promote, timeout=180)
        self.source, self.target = self.target, self.source
        self.note("switched")
        self.workload.wait_progress()

    # Mirrors and observers

    def _start_copying(self, disturbed: bool = False) -> None:
        self.observers.append((self._observe("source"), self._observe("copy")))
        for mirror in self.mirrors:
            mirror.launch()
        if disturbed:
            self._disturb(within_s=0.3)
        watcher = self.observers[-1][1]

        def unseen() -> set[str]:
            self._check_running()
            looks = history.read([watcher.output_path], Look, Seen)
            return set(self.names) - {look.queue for look in looks}

        wait_for(lambda: not unseen(), lambda: f"whole copies of {unseen()}")

    def _observe(self, side: str) -> Process:
        cluster = (self.source if side == "source" else self.target).cluster
        command = [sys.executable, "-P", "-m", "chaos.mirror.observer", cluster.servers, side]
        env = cluster.credentials | {"PYTHONPATH": PYTHON_PATH}
        options = {"name": f"{side}-observer", "host": cluster.host, "env": env}
        return self.lab.spawn(*command, *self.names, **options)

    def _stop_copying(self) -> None:
        self._check_running()
        for process in [*self.mirrors, *self.observers[-1]]:
            process.kill()

    def _check_running(self) -> None:
        for site in self._sites():
            site.check_running()
        for process in [*self.mirrors, *self.observers[-1]]:
            assert process.running, f"{process} exited:\n{process.log[-4000:]}"

    def _settle(self) -> None:
        for site in self._sites():
            site.settle()

    def _wait_copied(self, name: str) -> None:
        """Waits until the copy has the messages and pointers that its source has now."""

        def marks(site: Site) -> list[int]:
            partitions = site.cluster.json("queue", "show", name)["partitions"]
            return [each[field] for each in partitions for field in ("tail", "pointer")]

        goal = marks(self.source)
        wait_for(
            lambda: all(a >= b for a, b in zip(marks(self.target), goal, strict=True)),
            lambda: f"the copy of {name} to go from {marks(self.target)} to {goal}",
        )
