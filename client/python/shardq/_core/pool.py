"""The addresses that a client knows, and which connection a request should go through."""

import random
from collections.abc import Iterable

from shardq import _wire as wire
from shardq._core.connection import Connection
from shardq._core.endpoint import Dialer, Endpoint
from shardq._core.warnings import WarningLog
from shardq._errors import Refused, Unavailable

DIAL_GRACE_S = 0.1  # how long a dial is waited for, before another way is tried meanwhile
DIALS_AT_ONCE = 3
ENOUGH_CONNECTIONS = 4


class ConnectionPool:
    def __init__(self, dialer: Dialer, addresses: Iterable[str], timeout: float) -> None:
        self.scheduler = dialer.scheduler
        self.identity = dialer.identity
        self.timeout = timeout
        self.warnings = WarningLog()
        self._dialer = dialer
        self._endpoints = {address: Endpoint(dialer, address, given=True) for address in addresses}

    @property
    def has_connected(self) -> bool:
        return any(endpoint.connection for endpoint in self._endpoints.values())

    @property
    def connected(self) -> bool:
        return bool(self._healthy())

    async def choose(self, route: wire.Route, avoid: Connection | None) -> Connection | None:
        """Returns the connection to the owner, or else one to any node. It returns `avoid` only if
        there is no other."""
        owner = self._of_owner(route)
        if not owner and route.address:
            endpoint = self._endpoint_at(route.address)
            promising = not endpoint.failures and not endpoint.dials
            if (dial := endpoint.dial()) and promising:
                await self.scheduler.wait([dial], DIAL_GRACE_S)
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

    def watch(self, connection: Connection) -> None:
        """Whoever uses a connection or waits on it calls this. What has silenced one connection may
        have silenced all, so the others are pinged along with it."""
        if connection.watch():
            for other in self._healthy():
                other.ping()

    def doubt(self, connection: Connection) -> None:
        """Its node has been of no help for a while. An address that the program gave may be that of
        a balancer, which has better nodes behind it."""
        for endpoint in self._endpoints.values():
            if endpoint.given and endpoint.connection is connection:
                endpoint.seek_second_opinion()

    async def has_other_than(self, connection: Connection) -> bool:
        await self._dial_more(connection)
        return any(other is not connection for other in self._healthy())

    def explain(self) -> Refused:
        """Says why no node can be used. The error is Unavailable unless every node refused."""
        endpoints = list(self._endpoints.values())
        tried = ", ".join(f"{it.address} ({it.problem})" for it in endpoints)
        if endpoints[0].refusal and all(it.refusal for it in endpoints):
            return endpoints[0].refusal(f"turned away by {tried}")
        return Unavailable(
            f"cannot reach a server at {tried}; start one with `shardq serve`, or check the address"
        )

    def close(self) -> None:
        for endpoint in self._endpoints.values():
            endpoint.close()

    def _healthy(self) -> list[Connection]:
        connections = (endpoint.connection for endpoint in self._endpoints.values())
        return [connection for connection in connections if connection and connection.healthy]

    def _of_owner(self, route: wire.Route) -> Connection | None:
        return next((it for it in self._healthy() if it.welcome.node_id == route.owner), None)

    def _endpoint_at(self, address: str) -> Endpoint:
        if address not in self._endpoints:
            self._endpoints[address] = Endpoint(self._dialer, address, given=False)
        return self._endpoints[address]

    async def _dial_more(self, avoid: Connection | None) -> None:
        """Dials the addresses that were tried longest ago, and waits if there is no other way."""
        for endpoint in list(self._endpoints.values()):
            for address in endpoint.connection.welcome.addresses if endpoint.connection else ():
                self._endpoint_at(address)
        dialed = 0
        for endpoint in sorted(self._endpoints.values(), key=lambda it: it.dialed_at):
            if dialed < DIALS_AT_ONCE and len(self._healthy()) < ENOUGH_CONNECTIONS:
                dialed += endpoint.dial() is not None
        dials = [dial for endpoint in self._endpoints.values() for dial in endpoint.dials]
        if dials and all(connection is avoid for connection in self._healthy()):
            await self.scheduler.wait(dials, DIAL_GRACE_S)
