"""A queue's settings, as programs see them and as they travel. A setting has a line in each class.

A field whose name ends in _ms is given to programs in seconds and without that suffix, and bytes
are given as text.
"""

from dataclasses import dataclass
from typing import Annotated, TypedDict

from shardq._protobuf import Uint32, Uint64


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
class WireSettings:
    """The message Settings of proto/client.proto, without its labels."""

    partitions: Annotated[Uint32, 1] = 0
    unordered: Annotated[bool, 2] = False
    stripe: Annotated[Uint32, 3] = 0
    lease_ms: Annotated[Uint32, 4] = 0
    max_deliveries: Annotated[Uint32, 5] = 0
    dead_letter: Annotated[bytes, 6] = b""
    dedup_window_ms: Annotated[Uint32, 7] = 0
    ttl_ms: Annotated[Uint64, 8] = 0
    retain_ms: Annotated[Uint64, 9] = 0
    paused: Annotated[bool, 10] = False
    delay_ms: Annotated[Uint32, 11] = 0
    rate: Annotated[Uint32, 13] = 0
