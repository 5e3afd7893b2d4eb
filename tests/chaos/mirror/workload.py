"""A load whose clients follow a planned switch to the other site."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from chaos.checker import Queue
from chaos.history import Call
from chaos.mirror.history import Switch, as_one_site
from chaos.python_load import now_us
from chaos.site import Site
from chaos.workload import Role, Workload


def slowed(role: Role) -> Role:
    """Two clusters must fit on one machine. Workers keep their pace, so as to catch up quickly."""
    return role if role.name == "work" else replace(role, pause_ms=3 * role.pause_ms)


class MovingWorkload(Workload):
    def __init__(self, site: Site, queues: Sequence[Queue], seed: int) -> None:
        super().__init__(site.cluster, queues, seed, site.load_hosts, failures=True)
        self.roles = [slowed(role) for role in self.roles]
        self.switches: list[Switch] = []

    @contextmanager
    def switching_to(self, site: Site) -> Iterator[None]:
        """Meanwhile the clients go on at the old site, where a patient one ends at its refusal."""
        start = now_us()
        yield
        with self.resting():
            self.switches.append(Switch(start, now_us()))
            self.target, self.hosts = site.cluster, itertools.cycle(site.load_hosts)

    def calls(self) -> list[Call]:
        return list(as_one_site(super().calls(), self.switches))
