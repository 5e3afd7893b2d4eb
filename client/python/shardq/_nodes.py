"""The addresses that a client knows, and which connection a request should go through."""

import asyncio
import random
import time
from collections.abc import Iterable

from shardq import _wire as wire
from shardq._errors import Refused, Unavailable
from shardq._link import Credentials, Link

DIAL_GRACE_S = 0.1  # how long a dial is waited for, before another way is tried meanwhile
DIALS_AT_ONCE = 3
ENOUGH_LINKS = 4


def pause_after(failures: int) -> float:
    """Short at first, because a takeover is quick."""
    return min(0.01 * 1.3 ** min(failures, 20), 0.5) * random.uniform(1, 2)


class Nodes:
    def __init__(self, addresses: Iterable[str], credentials: Credentials, timeout: float) -> None:
        self.timeout = timeout
        self._credentials = credentials
        self._seeds = list(addresses)
        self._links: dict[str, Link] = {}

    async def choose(self, route: wire.Route, avoid: Link | None) -> Link | None:
        """The owner's link, or else any node's. `avoid` is given only if there is no other."""
        if not self._of_owner(route) and route.address:
            link = self._dial(route.address)
            if link and not link.failures:
                await asyncio.wait([link.dial], timeout=DIAL_GRACE_S)
        owner = self._of_owner(route)
        if owner and owner is not avoid:
            return owner
        if avoid or not self._healthy():
            await self._widen(avoid)
        others = [link for link in self._healthy() if link is not avoid] or self._healthy()
        if not others:
            return None
        # While all is well the choice is steady, so that pipelined requests arrive in order.
        return random.choice(others) if avoid else others[0]

    async def any_but(self, link: Link) -> bool:
        await self._widen(link)
        return any(other is not link for other in self._healthy())

    def explain(self) -> Refused:
        """Why there is no link. It is Unavailable unless every node has turned us away."""
        tried = ", ".join(f"{address} ({link.problem})" for address, link in self._links.items())
        refusals = [link.refusal for link in self._links.values()]
        if refusals and refusals[0] and all(refusals) and self._links.keys() >= set(self._seeds):
            return refusals[0](f"turned away by {tried}")
        return Unavailable(
            f"cannot reach a server at {tried}; start one with `shardq serve`, or check the address"
        )

    def close(self) -> None:
        for link in self._links.values():
            link.close("the client is closed")

    def _healthy(self) -> list[Link]:
        return [link for link in self._links.values() if link.healthy]

    def _of_owner(self, route: wire.Route) -> Link | None:
        links = self._healthy()
        return next((it for it in links if it.welcome and it.welcome.node_id == route.owner), None)

    def _dial(self, address: str) -> Link | None:
        """A new link, unless there is one or it is too soon to try again."""
        old = self._links.get(address)
        if old and old.closed_at is None:
            if old.welcome:
                old.watch()
            return None
        if old and old.closed_at and time.monotonic() < old.closed_at + pause_after(old.failures):
            return None
        self._links[address] = Link(address, self._credentials, old.failures if old else 0)
        return self._links[address]

    async def _widen(self, avoid: Link | None) -> None:
        """Dials the addresses that were tried longest ago, and waits if there is no other way."""
        known = dict.fromkeys(self._seeds, 0.0)
        for link in self._links.values():
            known |= dict.fromkeys(link.welcome.addresses if link.welcome else (), 0.0)
        known |= {address: link.dialed_at for address, link in self._links.items()}
        dialed = 0
        for address in sorted(known, key=known.__getitem__):
            if dialed < DIALS_AT_ONCE and len(self._healthy()) < ENOUGH_LINKS:
                dialed += self._dial(address) is not None
        dials = [link.dial for link in self._links.values() if not link.dial.done()]
        if dials and all(link is avoid for link in self._healthy()):
            await asyncio.wait(dials, timeout=DIAL_GRACE_S, return_when=asyncio.FIRST_COMPLETED)
