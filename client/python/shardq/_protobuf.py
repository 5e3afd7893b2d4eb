"""Protobuf's encoding, for dataclasses whose fields are `Annotated[type, number]`.

It spares the package a generator at install time, and its users a pinned protobuf runtime.
"""

import dataclasses
import functools
import typing
from collections.abc import Iterable, Sequence
from typing import Annotated, Any, NamedTuple, TypeVar

from shardq._errors import Invalid

Uint32 = Annotated[int, "uint32"]
Uint64 = Annotated[int, "uint64"]
Fixed64 = Annotated[int, "fixed64"]

VARINT, EIGHT_BYTES, SIZED, FOUR_BYTES = 0, 1, 2, 5
BITS = {"bool": 1, "uint32": 32, "uint64": 64}

T = TypeVar("T")


class Field(NamedTuple):
    name: str
    kind: Any  # protobuf's name of a scalar type, or a message's class
    repeated: bool
    optional: bool  # it is of a oneof, so None is its absence, and even 0 is sent


@functools.cache
def fields_of(message: type) -> dict[int, Field]:
    fields = {}
    for field in dataclasses.fields(message):
        kind, *marks, number = typing.get_args(field.type)
        repeated = typing.get_origin(kind) is Sequence
        if typing.get_args(kind):  # a sequence of it, or it or None
            kind = typing.get_args(kind)[0]
            kind, *marks = typing.get_args(kind) or [kind]
        scalars = {bool: "bool", bytes: "bytes", str: "string"}
        kind = marks[0] if marks else scalars.get(kind, kind)
        fields[number] = Field(field.name, kind, repeated, field.default is None)
    return fields


def _varints(values: Iterable[int]) -> bytearray:
    encoded = bytearray()
    for value in values:
        while value > 0x7F:
            encoded.append(value & 0x7F | 0x80)
            value >>= 7
        encoded.append(value)
    return encoded


def _sized(number: int, data: bytes | bytearray) -> list[bytes | bytearray]:
    return [_varints((number << 3 | SIZED, len(data))), data]


def encode(message: Any) -> bytes:
    parts: list[bytes | bytearray] = []
    for number, (name, kind, repeated, optional) in fields_of(message.__class__).items():
        if (value := getattr(message, name)) is None or not (value or optional):
            continue
        values = value if repeated else (value,)
        if kind in BITS:
            if min(values) < 0 or max(values) >> BITS[kind]:
                raise Invalid(f"{name} is out of range")
            tagged = (number << 3 | VARINT, value)
            parts += _sized(number, _varints(values)) if repeated else [_varints(tagged)]
        elif kind == "fixed64":
            parts += _varints([number << 3 | EIGHT_BYTES]), value.to_bytes(8, "little")
        else:
            for item in values:
                data = item.encode() if kind == "string" else item
                parts += _sized(number, data if isinstance(kind, str) else encode(item))
    return b"".join(parts)


def _varint(data: memoryview, at: int) -> tuple[int, int]:
    value = 0
    for shift, byte in enumerate(data[at : at + 10]):
        value |= (byte & 0x7F) << 7 * shift
        if byte < 0x80:
            return value, at + shift + 1
    raise ValueError("a number has no end")


def _unpacked(data: memoryview) -> list[int]:
    values = []
    value = shift = 0
    for byte in data:
        value |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            values.append(value)
            value = shift = 0
    return values


def _next(data: memoryview, at: int) -> tuple[int, int | memoryview, int]:
    """A field's number and raw value, and where the one after it starts."""
    tag, at = _varint(data, at)
    if tag & 7 == VARINT:
        return tag >> 3, *_varint(data, at)
    if tag & 7 == SIZED:
        size, at = _varint(data, at)
    elif tag & 7 in (EIGHT_BYTES, FOUR_BYTES):
        size = 8 if tag & 7 == EIGHT_BYTES else 4
    else:
        raise ValueError("a field has an unknown wire type")
    if at + size > len(data):
        raise ValueError("a field is cut short")
    raw = data[at : at + size]
    return tag >> 3, raw if tag & 7 == SIZED else int.from_bytes(raw, "little"), at + size


def _values(field: Field, raw: int | memoryview) -> Sequence[Any]:
    if isinstance(raw, int):
        if field.kind in BITS or field.kind == "fixed64":
            return [bool(raw) if field.kind == "bool" else raw]
    elif field.kind in BITS and field.repeated:
        return _unpacked(raw)
    elif field.kind == "fixed64" and field.repeated and len(raw) % 8 == 0:
        return [int.from_bytes(raw[at : at + 8], "little") for at in range(0, len(raw), 8)]
    elif field.kind == "bytes":
        return [bytes(raw)]
    elif field.kind == "string":
        return [str(raw, errors="replace")]
    elif isinstance(field.kind, type):
        return [decode(field.kind, raw)]
    raise ValueError(f"{field.name} has the wrong wire type")


def decode(message: type[T], data: memoryview) -> T:
    """Skips unknown fields, and raises ValueError for what is not protobuf."""
    fields = fields_of(typing.cast(type, message))
    found: dict[str, Any] = {}
    at = 0
    while at < len(data):
        number, raw, at = _next(data, at)
        if field := fields.get(number):
            if field.repeated:
                found.setdefault(field.name, []).extend(_values(field, raw))
            else:
                (found[field.name],) = _values(field, raw)
    return message(**found)
