"""One address, and the dialing that keeps a live connection to it.

An address may stand for several paths, of which some are dead: a name has several IP addresses, a
balancer has several nodes behind it, or it has forgotten a connection. So dials overlap, and the
first to be welcomed wins.
"""

import math
import random
from dataclasses import dataclass

from shardq._core.connection import TIMEOUT_S, AccessKey, Connection
from shardq._core.identity import ClusterIdentity
from shardq._core.network import Network, SocketAddress, host_and_port
from shardq._core.scheduler import Future, Scheduler, Task
from shardq._errors import Invalid, Refused

STAGGER_S = 0.1  # between the IP addresses of one name
OVERLAP_S = 0.5  # after which an unanswered dial is joined by another; it doubles with each
LOOKUP_GRACE_S = 0.25  # after which a name's earlier IP addresses are tried
SECOND_OPINION_EVERY_S = 1


def backoff(failures: int) -> float:
    """Seconds to wait before the next attempt. The first waits are short, as a takeover is."""
    return min(0.01 * 1.3 ** min(failures, 20), 0.5) * random.uniform(1, 2)


@dataclass(frozen=True)
class Dialer:
    """What a client's endpoints share."""

    scheduler: Scheduler
    network: Network
    key: AccessKey
    identity: ClusterIdentity


class Endpoint:
    def __init__(self, dialer: Dialer, address: str, given: bool) -> None:
        self.address = address
        self.given = given  # by the program, rather than by a node
        self.connection: Connection | None = None  # the last that was welcomed
        self.dials: set[Task[None]] = set()
        self.dialed_at = -math.inf
        self.failures = 0  # of dials in a row
        self.refusal: type[Refused] | None = None  # if the last dial met one
        self._dial_problem = "no answer"
        self._dialer = dialer
        self._scheduler = dialer.scheduler
        self._next_dial_at = self.dialed_at
        self._replaced: list[Connection] = []
        self._lookup: Future[list[SocketAddress]] | None = None
        self._places: list[SocketAddress] = []

    @property
    def problem(self) -> str:
        """Why it has no healthy connection."""
        if self.connection and not self.failures:
            return self.connection.problem
        return self._dial_problem

    def dial(self) -> Task[None] | None:
        """Starts a dial, unless the connection is healthy or it is too soon for another."""
        if self.connection and self.connection.healthy:
            return None
        if self.connection:
            self.connection.watch()
        return self._start_dial()

    def seek_second_opinion(self) -> None:
        """Dials in spite of a healthy connection, in case the address leads to another node too."""
        if self._scheduler.now() >= self.dialed_at + SECOND_OPINION_EVERY_S:
            self._start_dial()

    def close(self) -> None:
        for dial in self.dials:
            dial.cancel()
        for connection in filter(None, [self.connection, *self._replaced]):
            connection.close("the client is closed")

    def _start_dial(self) -> Task[None] | None:
        now = self._scheduler.now()
        if now < self._next_dial_at:
            return None
        self.dialed_at, self.refusal = now, None
        self._next_dial_at = now + OVERLAP_S * 2 ** len(self.dials)
        dial = self._scheduler.spawn(self._dial())
        self.dials.add(dial)
        dial.on_done(lambda: self.dials.remove(dial))
        return dial

    async def _dial(self) -> None:
        until = self._scheduler.now() + TIMEOUT_S
        try:
            host, port = host_and_port(self.address)
            tried = await self._race(host, await self._resolve(host, port), until)
        except (OSError, Invalid) as error:
            self._fail(str(error), None)
            return
        telling = max(tried, key=lambda it: (not it.closed, it.refusal is not None))
        if telling.closed:
            self._fail(telling.problem, telling.refusal)
        else:
            self._adopt(telling)

    async def _resolve(self, host: str, port: int) -> list[SocketAddress]:
        """Each dial asks anew, but a name server that fails does not hide a node that is known."""
        if not self._lookup or self._lookup.done:
            self._lookup = self._dialer.network.resolve(host, port)
        lookup = self._lookup
        await self._scheduler.wait([lookup], LOOKUP_GRACE_S if self._places else TIMEOUT_S)
        if lookup.done and not (lookup.error and self._places):
            self._places = lookup.result()
        if not self._places:
            raise OSError("its name could not be looked up in time")
        # The place that served last is the one in doubt, so those after it come first.
        last = self.connection.place if self.connection else None
        first = self._places.index(last) + 1 if last and last in self._places else 0
        return self._places[first:] + self._places[:first]

    async def _race(self, host: str, places: list[SocketAddress], until: float) -> list[Connection]:
        """Returns the connections that it has tried. All are closed but the winner, if any."""
        scheduler, winner = self._scheduler, None
        greetings: dict[Connection, Task[None]] = {}
        try:
            while not winner and scheduler.now() < until:
                if places:
                    connection = Connection(scheduler, self._dialer.network, host, places.pop(0))
                    greetings[connection] = scheduler.spawn(self._greet(connection))
                if not (waiting := [task for task in greetings.values() if not task.done]):
                    break
                await scheduler.wait(waiting, STAGGER_S if places else until - scheduler.now())
                winner = next((it for it in greetings if greetings[it].done and it.healthy), None)
        finally:
            for connection in greetings:
                if connection is not winner:
                    connection.close("no answer")
        if not greetings:
            raise OSError("its name could not be looked up in time")
        return list(greetings)

    async def _greet(self, connection: Connection) -> None:
        await connection.greet(self._dialer.key)
        if not connection.closed:
            await self._dialer.identity.check(connection, self.given)

    def _fail(self, problem: str, refusal: type[Refused] | None) -> None:
        self._dial_problem, self.refusal = problem, refusal
        self._next_dial_at = self._scheduler.now() + backoff(self.failures)
        self.failures += 1

    def _adopt(self, connection: Connection) -> None:
        self.failures, self.refusal, self._next_dial_at = 0, None, self._scheduler.now()
        old = self.connection
        if old and old.healthy and old.welcome.node_id == connection.welcome.node_id:
            connection.close("it is not needed")
            return
        self.connection = connection
        if old:
            old.retire()
            self._replaced = [it for it in [*self._replaced, old] if not it.closed]
