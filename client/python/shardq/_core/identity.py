"""Keeps a client to one cluster.

An address that a node advertises may lead elsewhere from here: behind a tunnel, its 127.0.0.1:7470
is this machine's. So every connection must show that it leads to the cluster that answered first.
"""

from shardq import _wire as wire
from shardq._core.connection import Connection

KNOWN_QUEUES = 3


class ClusterIdentity:
    def __init__(self) -> None:
        self._cluster_id = 0
        self._known_queues: dict[bytes, wire.Queue] = {}  # those that were looked up last

    def note(self, queue: wire.Queue) -> None:
        self._known_queues.pop(queue.name, None)
        self._known_queues[queue.name] = queue
        if len(self._known_queues) > KNOWN_QUEUES:
            del self._known_queues[next(iter(self._known_queues))]

    async def check(self, connection: Connection, given: bool) -> None:
        """Closes a welcomed connection that is not known to lead to this client's cluster.

        A node that is too old to give its cluster's id is trusted at an address that the program
        has `given`. At any other, it must have a queue that this client has seen.
        """
        theirs = connection.welcome.cluster_id
        if not (theirs and self._cluster_id) and not given and not await self._knows(connection):
            connection.close("it cannot show that it is of the cluster that this client has used")
            return
        self._cluster_id = self._cluster_id or theirs
        if theirs not in (0, self._cluster_id):
            connection.close("it is of another cluster than the one that this client has used")

    async def _knows(self, connection: Connection) -> bool:
        for ours in list(reversed(self._known_queues.values())):
            answer = await connection.ask(wire.Request(lookup=wire.Lookup(ours.name, cached=True)))
            theirs = answer.queue if answer else wire.Queue()
            if (theirs.id, theirs.created_at_ms) == (ours.id, ours.created_at_ms):
                return True
        return False
