"""The messages that this package uses. proto/client.proto defines and explains every field."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Annotated

from shardq._protobuf import Fixed64, Uint32, Uint64
from shardq._settings import WireSettings

OLDEST_VERSION = 1
VERSION = 1
NO_SETTINGS = WireSettings()

# In a field of 32 bits, these say that the delay, or the time at which it ends, is elsewhere.
DELAY_IS_LONG = 2**32 - 1
DELAY_IS_A_TIME = 2**32 - 2

# The properties of Request's operations, as proto/operations.c gives them.
NUMBERED = ("enqueue", "take")
MUTATING = (*NUMBERED, "settle", "close_session", "create_queue", "update_queue", "delete_queue")


class Status(IntEnum):
    OK = 0
    MOVED = 1
    BUSY = 2
    UNAVAILABLE = 3
    NO_SESSION = 4
    INVALID = 5
    TOO_LARGE = 6
    NO_QUEUE = 7
    NO_GROUP = 8
    EXISTS = 9
    FULL = 10
    DAMAGED = 11
    UNSUPPORTED = 12
    DENIED = 13


class Action(IntEnum):
    ACK = 0
    NACK = 1
    EXTEND = 2


class Reason(IntEnum):
    OUT_OF_DELIVERIES = 0
    EXPIRED = 1


@dataclass(frozen=True)
class Empty:
    pass


@dataclass(frozen=True)
class Hello:
    version: Annotated[Uint32, 1] = 0
    key_id: Annotated[str, 4] = ""
    newest_version: Annotated[Uint32, 6] = 0


@dataclass(frozen=True)
class Challenge:
    nonce: Annotated[bytes, 1] = b""


@dataclass(frozen=True)
class Proof:
    mac: Annotated[bytes, 1] = b""


@dataclass(frozen=True)
class Welcome:
    node_id: Annotated[str, 2] = ""
    addresses: Annotated[Sequence[str], 4] = ()


@dataclass(frozen=True)
class Route:
    partition: Annotated[Fixed64, 1] = 0
    term: Annotated[Uint64, 2] = 0
    owner: Annotated[str, 3] = ""
    address: Annotated[str, 4] = ""


@dataclass(frozen=True)
class Queue:
    name: Annotated[bytes, 1] = b""
    id: Annotated[Fixed64, 2] = 0
    version: Annotated[Uint64, 3] = 0
    settings: Annotated[WireSettings, 4] = NO_SETTINGS
    routes: Annotated[Sequence[Route], 6] = ()


@dataclass(frozen=True)
class Lookup:
    name: Annotated[bytes, 1] = b""
    create: Annotated[bool, 2] = False


@dataclass(frozen=True)
class PutQueue:
    name: Annotated[bytes, 1] = b""
    settings: Annotated[WireSettings, 2] = NO_SETTINGS
    fields: Annotated[Sequence[Uint32], 3] = ()


@dataclass(frozen=True)
class DeleteQueue:
    name: Annotated[bytes, 1] = b""
    id: Annotated[Fixed64, 2] = 0


@dataclass(frozen=True)
class Batch:
    body_sizes: Annotated[Sequence[Uint32], 1] = ()
    bodies: Annotated[bytes, 2] = b""
    key_sizes: Annotated[Sequence[Uint32], 3] = ()
    keys: Annotated[bytes, 4] = b""
    dedup_id_sizes: Annotated[Sequence[Uint32], 5] = ()
    dedup_ids: Annotated[bytes, 6] = b""
    header_counts: Annotated[Sequence[Uint32], 7] = ()
    header_sizes: Annotated[Sequence[Uint32], 8] = ()
    headers: Annotated[bytes, 9] = b""
    delays_ms: Annotated[Sequence[Uint32], 10] = ()
    long_times_ms: Annotated[Sequence[Uint64], 11] = ()


@dataclass(frozen=True)
class OpenSession:
    client: Annotated[bytes, 1] = b""


@dataclass(frozen=True)
class Enqueued:
    first_seq: Annotated[Uint64, 1] = 0
    duplicate_indexes: Annotated[Sequence[Uint32], 2] = ()
    duplicate_seqs: Annotated[Sequence[Uint64], 3] = ()


@dataclass(frozen=True)
class Take:
    max_count: Annotated[Uint32, 1] = 0
    lease: Annotated[bool, 3] = False
    lease_ms: Annotated[Uint32, 4] = 0


@dataclass(frozen=True)
class Await:
    wait_ms: Annotated[Uint32, 1] = 0


@dataclass(frozen=True)
class Peek:
    max_count: Annotated[Uint32, 1] = 0
    after_seq: Annotated[Uint64, 2] = 0


@dataclass(frozen=True)
class Origin:
    index: Annotated[Uint32, 1] = 0
    queue: Annotated[bytes, 2] = b""
    seq: Annotated[Uint64, 5] = 0
    reason: Annotated[Uint32, 6] = 0


@dataclass(frozen=True)
class Messages:
    batch: Annotated[Batch, 1] = Batch()
    seq_steps: Annotated[Sequence[Uint64], 2] = ()
    time_steps: Annotated[Sequence[Uint64], 3] = ()
    earlier_deliveries: Annotated[Sequence[Uint32], 4] = ()
    origins: Annotated[Sequence[Origin], 5] = ()
    group_id: Annotated[Uint32, 6] = 0
    delivery: Annotated[Uint64, 7] = 0
    lease_ms: Annotated[Uint32, 8] = 0
    more: Annotated[bool, 9] = False


@dataclass(frozen=True)
class Settle:
    action: Annotated[Uint32, 1] = 0
    duration_ms: Annotated[Uint32, 2] = 0
    group_id: Annotated[Uint32, 3] = 0
    seqs: Annotated[Sequence[Uint64], 4] = ()
    deliveries: Annotated[Sequence[Uint64], 5] = ()
    long_delay_ms: Annotated[Uint64, 6] = 0


@dataclass(frozen=True)
class Settled:
    stale_indexes: Annotated[Sequence[Uint32], 1] = ()


@dataclass(frozen=True)
class GroupState:
    name: Annotated[bytes, 1] = b""
    pointer: Annotated[Uint64, 2] = 0
    depth: Annotated[Uint64, 3] = 0
    leased: Annotated[Uint64, 4] = 0
    delayed: Annotated[Uint64, 9] = 0


@dataclass(frozen=True)
class TenantState:
    name: Annotated[bytes, 1] = b""
    enqueued: Annotated[Uint64, 2] = 0
    delivered: Annotated[Uint64, 3] = 0


@dataclass(frozen=True)
class PartitionState:
    route: Annotated[Route, 1] = Route()
    tail: Annotated[Uint64, 2] = 0
    groups: Annotated[Sequence[GroupState], 4] = ()
    holds: Annotated[Uint32, 6] = 0
    stored_bytes: Annotated[Uint64, 7] = 0
    tenants: Annotated[Sequence[TenantState], 8] = ()


@dataclass(frozen=True)
class Request:
    id: Annotated[Uint64, 1] = 0
    partition: Annotated[Fixed64, 2] = 0
    forward: Annotated[bool, 3] = False
    version: Annotated[Uint64, 4] = 0
    group: Annotated[bytes, 5] = b""
    session: Annotated[Uint64, 6] = 0
    number: Annotated[Uint64, 7] = 0
    settled: Annotated[Uint64, 8] = 0
    term: Annotated[Uint64, 9] = 0
    hello: Annotated[Hello | None, 16] = None
    ping: Annotated[Empty | None, 17] = None
    lookup: Annotated[Lookup | None, 18] = None
    create_queue: Annotated[PutQueue | None, 19] = None
    update_queue: Annotated[PutQueue | None, 20] = None
    delete_queue: Annotated[DeleteQueue | None, 21] = None
    prove: Annotated[Proof | None, 32] = None
    open_session: Annotated[OpenSession | None, 40] = None
    close_session: Annotated[Empty | None, 41] = None
    enqueue: Annotated[Batch | None, 42] = None
    take: Annotated[Take | None, 43] = None
    await_: Annotated[Await | None, 44] = None
    peek: Annotated[Peek | None, 45] = None
    settle: Annotated[Settle | None, 46] = None
    describe: Annotated[Empty | None, 47] = None

    @property
    def numbered(self) -> bool:
        """Whether it carries a session and a number, so that it runs at most once."""
        return any(getattr(self, operation) for operation in NUMBERED)

    @property
    def mutates(self) -> bool:
        """Whether an attempt without an answer may have changed something."""
        return any(getattr(self, operation) for operation in MUTATING)


@dataclass(frozen=True)
class Response:
    id: Annotated[Uint64, 1] = 0
    status: Annotated[Uint32, 2] = 0
    error: Annotated[str, 3] = ""
    route: Annotated[Route, 4] = Route()
    retry_after_ms: Annotated[Uint32, 5] = 0
    throttled: Annotated[bool, 6] = False
    warnings: Annotated[Sequence[str], 7] = ()
    welcome: Annotated[Welcome, 16] = Welcome()
    queue: Annotated[Queue, 17] = Queue()
    session: Annotated[Uint64, 21] = 0
    enqueued: Annotated[Enqueued, 22] = Enqueued()
    messages: Annotated[Messages, 23] = Messages()
    settled: Annotated[Settled, 24] = Settled()
    partition: Annotated[PartitionState, 25] = PartitionState()
    count: Annotated[Uint64, 27] = 0
    challenge: Annotated[Challenge, 28] = Challenge()
