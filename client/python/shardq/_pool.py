"""The addresses that a client knows, and which connection a request should go through."""

import asyncio
import random
import time
from collections.abc import Iterable

from shardq import _wire as wire
from shardq._connection import Connection, Credentials
from shardq._errors import Refused, Unavailable
from shardq._warnings import WarningLog

DIAL_GRACE_S = 0.1  # how long a dial is waited for, before another way is tried meanwhile
DIALS_AT_ONCE = 3
ENOUGH_CONNECTIONS = 4


def backoff(failures: int) -> float:
    """Seconds to wait before the next attempt. The first waits are short, as a takeover is."""
    return min(0.01 * 1.3 ** min(failures, 20), 0.5) * random.uniform(1, 2)


class ConnectionPool:
    def __init__(self, addresses: Iterable[str], credentials: Credentials, timeout: float) -> None:
        self.timeout = timeout
        self.warnings = WarningLog()
        self._credentials = credentials
        self._seeds = list(addresses)
        self._connections: dict[str, Connection] = {}

    async def choose(self, route: wire.Route, avoid: Connection | None) -> Connection | None:
        """Returns the connection to the owner, or else one to any node. It returns `avoid` only if
        there is no other."""
        if not self._of_owner(route) and route.address:
            connection = self._dial(route.address)
            if connection and not connection.failures:
                await asyncio.wait([connection.dial], timeout=DIAL_GRACE_S)
        owner = self._of_owner(route)
        if owner and owner is not avoid:
            return owner
        if avoid or not self._healthy():
            await self._dial_more(avoid)
        others = [it for it in self._healthy() if it is not avoid] or self._healthy()
        if not others:
            return None
        # While all is well the choice is steady, so that pipelined requests arrive in order.
        return random.choice(others) if avoid else others[0]

    async def has_other_than(self, connection: Connection) -> bool:
        await self._dial_more(connection)
        return any(other is not connection for other in self._healthy())

    def explain(self) -> Refused:
        """Says why no node can be used. The error is Unavailable unless every node refused."""
        known = self._connections
        tried = ", ".join(f"{address} ({it.problem})" for address, it in known.items())
        refusals = [it.refusal for it in known.values()]
        if refusals and refusals[0] and all(refusals) and known.keys() >= set(self._seeds):
            return refusals[0](f"turned away by {tried}")
        return Unavailable(
            f"cannot reach a server at {tried}; start one with `shardq serve`, or check the address"
        )

    def close(self) -> None:
        for connection in self._connections.values():
            connection.close("the client is closed")

    def _healthy(self) -> list[Connection]:
        return [connection for connection in self._connections.values() if connection.healthy]

    def _of_owner(self, route: wire.Route) -> Connection | None:
        usable = self._healthy()
        return next((it for it in usable if it.welcome and it.welcome.node_id == route.owner), None)

    def _dial(self, address: str) -> Connection | None:
        """Starts a connection, unless one is open or it is too soon to try again."""
        old = self._connections.get(address)
        if old and old.closed_at is None:
            if old.welcome:
                old.watch()
            return None
        if old and old.closed_at and time.monotonic() < old.closed_at + backoff(old.failures):
            return None
        failures = old.failures if old else 0
        self._connections[address] = Connection(address, self._credentials, failures)
        return self._connections[address]

    async def _dial_more(self, avoid: Connection | None) -> None:
        """Dials the addresses that were tried longest ago, and waits if there is no other way."""
        known = dict.fromkeys(self._seeds, 0.0)
        for connection in self._connections.values():
            known |= dict.fromkeys(connection.welcome.addresses if connection.welcome else (), 0.0)
        known |= {address: it.dialed_at for address, it in self._connections.items()}
        dialed = 0
        for address in sorted(known, key=known.__getitem__):
            if dialed < DIALS_AT_ONCE and len(self._healthy()) < ENOUGH_CONNECTIONS:
                dialed += self._dial(address) is not None
        dials = [it.dial for it in self._connections.values() if not it.dial.done()]
        if dials and all(connection is avoid for connection in self._healthy()):
            await asyncio.wait(dials, timeout=DIAL_GRACE_S, return_when=asyncio.FIRST_COMPLETED)
