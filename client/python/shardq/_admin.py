"""What Queue.show() returns, and the conversion of settings to and from the wire."""

from dataclasses import dataclass
from typing import Any, cast

from shardq import _wire as wire
from shardq._messages import milliseconds, to_bytes, to_text
from shardq._protobuf import fields_of
from shardq._settings import Settings, WireSettings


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
    for number, field in fields_of(WireSettings).items():
        if (value := given.pop(field.name.removesuffix("_ms"), None)) is not None:
            values[field.name] = milliseconds(value) if field.name.endswith("_ms") else value
            if field.kind == "bytes":
                values[field.name] = to_bytes(value)
            numbers.append(number)
    if given:
        raise TypeError(f"{min(given)} is no setting; choose from {list(Settings.__annotations__)}")
    return wire.PutQueue(name, WireSettings(**values), numbers)


def settings_of(stored: WireSettings) -> Settings:
    settings = {}
    for name, value in vars(stored).items():
        value = value / 1000 if name.endswith("_ms") else value
        settings[name.removesuffix("_ms")] = to_text(value) if isinstance(value, bytes) else value
    return cast(Settings, settings)
