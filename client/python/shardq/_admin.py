"""What Queue.show() returns, and the conversion of settings to and from the wire."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, cast

from shardq import _wire as wire
from shardq._messages import milliseconds, split_delay, to_bytes, to_text
from shardq._protobuf import fields_of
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
    name: str, stored: WireSettings, states: Sequence[wire.PartitionState], group: bytes
) -> QueueState:
    """A partition that lacks the group is left out of `partitions`."""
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
    )


def put_queue(name: bytes, settings: Settings) -> wire.PutQueue:
    given: dict[str, Any] = dict(settings)
    values: dict[str, Any] = {}
    numbers = []
    for number, field in fields_of(WireSettings).items():
        if field.name == "long_delay_ms":
            values["delay_ms"], values[field.name] = split_delay(values.get("delay_ms", 0))
        elif (value := given.pop(field.name.removesuffix("_ms"), None)) is not None:
            values[field.name] = milliseconds(value) if field.name.endswith("_ms") else value
            if field.kind == "bytes":
                values[field.name] = to_bytes(value)
            numbers.append(number)
    if given:
        raise TypeError(f"{min(given)} is no setting; choose from {list(Settings.__annotations__)}")
    return wire.PutQueue(name, WireSettings(**values), numbers)


def settings_of(stored: WireSettings) -> Settings:
    settings = {}
    values = vars(stored).copy()
    values["delay_ms"] = values.pop("long_delay_ms") or stored.delay_ms
    for name, value in values.items():
        value = value / 1000 if name.endswith("_ms") else value
        settings[name.removesuffix("_ms")] = to_text(value) if isinstance(value, bytes) else value
    return cast(Settings, settings)
