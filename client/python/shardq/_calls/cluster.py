"""The calls on the cluster as a whole. A change of the ring returns once it is recorded, and
status() shows when it is complete."""

from shardq import _wire as wire
from shardq._calls.arguments import whole_number
from shardq._calls.handles import ClientHandle
from shardq._core.client import Call, Core
from shardq._messages import to_bytes, to_text
from shardq._states import ClusterState, cluster_state

_HASHES = ("xxh3-64", "xxh64")  # in the order of their numbers in ChangeCluster


def queues(self: ClientHandle, prefix: str = "") -> Call[list[str]]:
    """The names of the queues that begin with `prefix`, in order."""
    encoded = to_bytes(prefix)

    async def run(core: Core) -> list[str]:
        names: list[bytes] = []
        while True:
            listing = wire.ListQueues(encoded, names[-1] if names else b"")
            page = (await core.catalog.any_node.ask(wire.Request(list_queues=listing))).queues
            names += [queue.name for queue in page.queues]
            if not (page.more and page.queues):
                return [to_text(name) for name in names]

    return Call(run)


def status(self: ClientHandle) -> Call[ClusterState]:
    """The cluster's health and its nodes."""

    async def run(core: Core) -> ClusterState:
        response = await core.catalog.any_node.ask(wire.Request(get_cluster=wire.Empty()))
        return cluster_state(response.cluster)

    return Call(run)


def drain_node(self: ClientHandle, node: str) -> Call[None]:
    """Begins to move a node's data and partitions away. The node is removed when that is done."""
    return _change(wire.ClusterAction.DRAIN, node)


def remove_node(self: ClientHandle, node: str) -> Call[None]:
    """Removes a dead node, and begins to rebuild its share."""
    return _change(wire.ClusterAction.REMOVE, node)


def reweight_node(self: ClientHandle, node: str, weight: int) -> Call[None]:
    """Begins to change a node's share."""
    return _change(wire.ClusterAction.REWEIGHT, node, whole_number("weight", weight, 1))


def reseed_ring(self: ClientHandle, seed: int) -> Call[None]:
    """Begins to place every shard anew."""
    return _change(wire.ClusterAction.RESEED, value=whole_number("seed", seed, 0))


def rehash_ring(self: ClientHandle, algorithm: str) -> Call[None]:
    """Begins to place every shard anew, with the hash "xxh3-64" or "xxh64"."""
    name = str(algorithm).lower()
    if name not in _HASHES:
        raise ValueError(f"algorithm must be {' or '.join(_HASHES)}, not {algorithm!r}")
    return _change(wire.ClusterAction.REHASH, value=_HASHES.index(name))


def cancel_ring_change(self: ClientHandle) -> Call[None]:
    """Turns the current change back."""
    return _change(wire.ClusterAction.CANCEL)


def finalize_upgrade(self: ClientHandle) -> Call[None]:
    """Uses the newest format, once every node can read it. No node can be downgraded afterwards."""
    return _change(wire.ClusterAction.FINALIZE_UPGRADE)


def _change(action: int, node: str = "", value: int = 0) -> Call[None]:
    request = wire.Request(change_cluster=wire.ChangeCluster(action, to_bytes(node), value))

    async def run(core: Core) -> None:
        await core.catalog.any_node.ask(request)

    return Call(run)
