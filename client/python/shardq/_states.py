"""What the calls that describe a queue or the cluster return."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

from shardq import _wire as wire
from shardq._messages import reason_text, to_text
from shardq._mirrors import CopyState, MirrorState, copy_state, mirror_states
from shardq._settings import Settings, WireSettings

# The values of Hold in proto/client.proto, by number.
HOLDS = (
    "max_bytes",
    "disk_full",
    "rate",
    "tenant_rate",
    "tenant_leases",
    "max_deliveries",
    "dead_letter_full",
    "dead_letter_missing",
    "old_format",
    "sessions",
    "damage",
    "indexing",
    "switch",
)
BUSIEST_TENANTS = 5


@dataclass(frozen=True)
class TenantState:
    """The counts are of messages in about the last minute, over all groups. They may be low."""

    name: str
    enqueued: int
    delivered: int


@dataclass(frozen=True)
class PartitionState:
    owner: str  # a node id
    term: int
    tail: int  # the highest seq_id
    pointer: int  # the group is done with every message up to this one
    depth: int  # messages that it is not done with, leased ones too
    leased: int
    delayed: int = 0
    stored_bytes: int | None = None  # known only if the queue has max_bytes
    holds: tuple[str, ...] = ()  # the limits that hold its work back, such as "max_bytes"


@dataclass(frozen=True)
class QueueState:
    name: str
    depth: int
    leased: int
    settings: Settings
    partitions: list[PartitionState]
    ready: int = 0  # neither leased nor delayed, though they may wait behind others of their key
    delayed: int = 0
    stored_bytes: int | None = None
    holds: tuple[str, ...] = ()  # those of any partition
    tenants: tuple[TenantState, ...] = ()  # the busiest few, if the queue has a setting for tenants
    group_paused: bool = False  # the handle's group alone; settings has the whole queue's pause
    mirrors: tuple[MirrorState, ...] = ()
    handed_over: bool = False  # it has stopped for good, in favour of a mirror's copy
    copy: CopyState | None = None  # if it is a mirror's copy, or has been one


@dataclass(frozen=True)
class GroupState:
    name: str
    depth: int  # messages that it is not done with, leased and delayed ones too
    leased: int
    delayed: int
    expired: int
    dead_lettered: int
    redriving: int  # dead letters that are still to be sent back
    oldest_age: float
    pointers: tuple[int, ...]  # by partition
    paused: bool = False  # this group alone


@dataclass(frozen=True)
class BlockedKey:
    """A key whose messages wait behind the one with `seq`."""

    key: str
    partition: int
    seq: int
    deliveries: int
    waiting: int
    reason: str  # "leased", "delayed", "out_of_deliveries" or "dead_letter_queue_missing"
    holder: str  # the name of the client that had it last
    free_in: float
    last_nack: str = ""  # the last reason that a nack gave


@dataclass(frozen=True)
class NodeState:
    id: str
    address: str
    zone: str
    weight: int
    state: str  # "joining", "copying", "catching_up", "active" or "draining"
    up: bool
    partitions: int  # that it owns
    stored_bytes: int
    version: str


@dataclass(frozen=True)
class ClusterState:
    healthy: bool
    problems: tuple[str, ...]  # why it is not healthy
    warnings: tuple[str, ...]
    epoch: int
    under_replicated: int  # shards
    changing: bool  # a change of the ring is under way or queued
    format: int
    nodes: tuple[NodeState, ...]


def holds_of(bits: int) -> tuple[str, ...]:
    known = tuple(name for number, name in enumerate(HOLDS) if bits >> number & 1)
    return (*known, "unknown") if bits >> len(HOLDS) else known


def busiest_tenants(states: Sequence[wire.PartitionState]) -> tuple[TenantState, ...]:
    enqueued, delivered = Counter[bytes](), Counter[bytes]()
    for tenant in (tenant for state in states for tenant in state.tenants):
        enqueued[tenant.name] += tenant.enqueued
        delivered[tenant.name] += tenant.delivered
    busiest = (enqueued + delivered).most_common(BUSIEST_TENANTS)
    return tuple(TenantState(to_text(name), enqueued[name], delivered[name]) for name, _ in busiest)


def queue_state(
    name: str, record: wire.Queue, states: Sequence[wire.PartitionState], group: bytes
) -> QueueState:
    """A partition that lacks the group is left out of `partitions`."""
    stored = record.settings
    partitions = [
        PartitionState(
            owner=state.route.owner,
            term=state.route.term,
            tail=state.tail,
            pointer=it.pointer,
            depth=it.depth,
            leased=it.leased,
            delayed=it.delayed,
            stored_bytes=state.stored_bytes if stored.max_bytes else None,
            holds=holds_of(state.holds),
        )
        for state in states
        for it in state.groups
        if it.name == group
    ]
    return QueueState(
        name=name,
        depth=sum(it.depth for it in partitions),
        leased=sum(it.leased for it in partitions),
        settings=settings_of(stored),
        partitions=partitions,
        ready=sum(max(0, it.depth - it.leased - it.delayed) for it in partitions),
        delayed=sum(it.delayed for it in partitions),
        stored_bytes=sum(state.stored_bytes for state in states) if stored.max_bytes else None,
        holds=tuple(dict.fromkeys(hold for it in partitions for hold in it.holds)),
        tenants=busiest_tenants(states),
        group_paused=wire.Group(group, paused=True) in record.groups,
        mirrors=mirror_states(states),
        handed_over=any(it.handed_over for state in states for it in state.mirrors),
        copy=copy_state(record.copy, states) if record.copy else None,
    )


def group_states(record: wire.Queue, states: Sequence[wire.PartitionState]) -> list[GroupState]:
    by_name: dict[bytes, list[wire.GroupState]] = {}
    for group in (group for state in states for group in state.groups):
        by_name.setdefault(group.name, []).append(group)
    return [
        GroupState(
            name=to_text(name),
            depth=sum(it.depth for it in parts),
            leased=sum(it.leased for it in parts),
            delayed=sum(it.delayed for it in parts),
            expired=sum(it.expired for it in parts),
            dead_lettered=sum(it.dead_lettered for it in parts),
            redriving=sum(it.redriving for it in parts),
            oldest_age=max(it.oldest_age_ms for it in parts) / 1000,
            pointers=tuple(it.pointer for it in parts),
            paused=wire.Group(name, paused=True) in record.groups,
        )
        for name, parts in by_name.items()
    ]


def blocked_key(key: wire.BlockedKey, partition: int) -> BlockedKey:
    reasons = {reason.value: reason.name.lower() for reason in wire.BlockedReason}
    return BlockedKey(
        key=to_text(key.key),
        partition=partition,
        seq=key.seq,
        deliveries=key.deliveries,
        waiting=key.waiting,
        reason=reasons.get(key.reason, "unknown"),
        holder=to_text(key.holder),
        free_in=key.free_in_ms / 1000,
        last_nack=reason_text(key.failure),
    )


def worst_first(key: BlockedKey) -> tuple[bool, int, int, int]:
    """The order of proto/blocked.h: stuck keys, then failing ones, then busy ones."""
    stuck = key.reason in ("out_of_deliveries", "dead_letter_queue_missing")
    failures = max(key.deliveries - (key.reason == "leased"), 0)
    return not stuck, -failures, key.seq, key.partition


def cluster_state(cluster: wire.Cluster) -> ClusterState:
    return ClusterState(
        healthy=cluster.healthy,
        problems=tuple(cluster.problems),
        warnings=tuple(cluster.warnings),
        epoch=cluster.epoch,
        under_replicated=cluster.under_replicated,
        changing=cluster.changing,
        format=cluster.format or 1,
        nodes=tuple(NodeState(**vars(node)) for node in cluster.nodes),
    )


def settings_of(stored: WireSettings) -> Settings:
    settings = {}
    values = vars(stored).copy()
    values["delay_ms"] = values.pop("long_delay_ms") or stored.delay_ms
    for name, value in values.items():
        value = value / 1000 if name.endswith("_ms") else value
        settings[name.removesuffix("_ms")] = to_text(value) if isinstance(value, bytes) else value
    return cast(Settings, settings)
