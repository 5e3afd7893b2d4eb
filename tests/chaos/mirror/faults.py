"""Faults of the mirror processes, and of their links to a site. Each heals by itself."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from harness import Host

from chaos.faults import cut, frozen, killed
from chaos.site import Site

if TYPE_CHECKING:
    from chaos.mirror.run import MirrorRun


def some_link(run: "MirrorRun") -> tuple[Site, list[Host], list[Host]]:
    """A site, the hosts of some mirrors, and those of the site's nodes."""
    site = run.random.choice([run.source, run.target])
    near = [mirror.host for mirror in run.some_of(run.mirrors)]
    return site, near, [node.host for node in site.members]


@contextmanager
def stalled(run: "MirrorRun") -> Iterator[None]:
    """Requests, answers or both are held up. TCP delivers them late, once the link is back."""
    site, near, far = some_link(run)
    outwards, inwards = run.random.choice([(True, True), (True, False), (False, True)])
    with cut(site, near, far, outwards, inwards):
        yield


@contextmanager
def severed(run: "MirrorRun") -> Iterator[None]:
    """What was on its way never arrives, and the nodes are not told that the connections ended."""
    site, near, far = some_link(run)
    with cut(site, near, far):
        yield
        for host in near:
            run.network.reset(host, far)


@contextmanager
def reset(run: "MirrorRun") -> Iterator[None]:
    site, near, far = some_link(run)
    run.note("reset", site.host_names(near), "<->", site.host_names(far))
    for _ in range(run.random.randint(1, 6)):
        for host in near:
            run.network.reset(host, far)
        run.pause(0, 0.3)
    yield


MIRROR_FAULTS = {
    "kill-mirror": lambda run: killed(run, run.some_of(run.mirrors)),
    "freeze-mirror": lambda run: frozen(run, run.some_of(run.mirrors)),
    "stall-mirror": stalled,
    "cut-mirror": severed,
    "reset-mirror": reset,
}
