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
    max_bytes: int  # that the queue may store; 0 for no limit
    # A message's tenant is its key up to the first "/". Each partition applies the two limits to
    # each group by itself, and 0 is no limit.
    fair: bool  # tenants are served in turn
    tenant_rate: int  # messages of one tenant that are delivered in a second
    tenant_leases: int  # messages of one tenant that are leased at once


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
    fair: Annotated[bool, 14] = False
    tenant_rate: Annotated[Uint32, 15] = 0
    tenant_leases: Annotated[Uint32, 16] = 0
    max_bytes: Annotated[Uint64, 17] = 0
    long_delay_ms: Annotated[Uint64, 18] = 0  # the rest of delay_ms, and no setting of its own
