"""A queue's settings and state as programs see them: with text and seconds."""

from dataclasses import dataclass
from typing import Any, TypedDict, cast

from shardq import _wire as wire
from shardq._messages import milliseconds, to_bytes, to_text
from shardq._protobuf import fields_of


class Settings(TypedDict, total=False):
    """Those of `shardq queue create`. The first three are fixed at creation."""

    partitions: int
    unordered: bool
    stripe: int
    lease: float
    max_deliveries: int  # 0 for no limit
    dead_letter: str  # a queue's name, or empty for none
    dedup_window: float
    ttl: float  # 0 for none
    retain: float
    paused: bool
    delay: float
    rate: int  # messages a second that may be enqueued; 0 for no limit


@dataclass(frozen=True)
class PartitionState:
    owner: str  # a node id
    term: int
    tail: int  # the highest seq_id
    pointer: int  # the group is done with every message up to this one
    depth: int  # messages that it is not done with, leased ones too
    leased: int


@dataclass(frozen=True)
class QueueState:
    name: str
    depth: int
    leased: int
    settings: Settings
    partitions: list[PartitionState]


def put_queue(name: bytes, settings: Settings) -> wire.PutQueue:
    given: dict[str, Any] = dict(settings)
    values: dict[str, Any] = {}
    numbers = []
    for number, field in fields_of(wire.Settings).items():
        if (value := given.pop(field.name.removesuffix("_ms"), None)) is not None:
            values[field.name] = milliseconds(value) if field.name.endswith("_ms") else value
            if field.kind == "bytes":
                values[field.name] = to_bytes(value)
            numbers.append(number)
    if given:
        raise TypeError(f"{min(given)} is no setting; choose from {list(Settings.__annotations__)}")
    return wire.PutQueue(name, wire.Settings(**values), numbers)


def settings_of(stored: wire.Settings) -> Settings:
    settings = {}
    for name, value in vars(stored).items():
        value = value / 1000 if name.endswith("_ms") else value
        settings[name.removesuffix("_ms")] = to_text(value) if isinstance(value, bytes) else value
    return cast(Settings, settings)
