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
NUMBERED = (
    "enqueue",
    "take",
    "purge",
    "skip",
    "seek",
    "redrive",
    "skip_selected",
    "redrive_selected",
)
MUTATING = (
    *NUMBERED,
    *("settle", "pause_group", "close_session", "accept_loss", "change_cluster"),
    *("create_queue", "update_queue", "delete_queue", "create_group", "delete_group"),
)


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


class BlockedReason(IntEnum):
    LEASED = 0
    DELAYED = 1
    OUT_OF_DELIVERIES = 2
    DEAD_LETTER_QUEUE_MISSING = 3


class CopyStage(IntEnum):
    FOLLOWING = 0
    ASKED = 1
    SWITCHING = 2
    PROMOTED = 3
    FORCED = 4


class ClusterAction(IntEnum):
    DRAIN = 0
    REMOVE = 1
    REWEIGHT = 2
    CANCEL = 3
    RESEED = 4
    FINALIZE_UPGRADE = 5
    REHASH = 6


@dataclass(frozen=True)
class Empty:
    pass


@dataclass(frozen=True)
class Hello:
    version: Annotated[Uint32, 1] = 0
    key_id: Annotated[str, 4] = ""
    newest_version: Annotated[Uint32, 6] = 0
    follow_members: Annotated[bool, 7] = False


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
    cluster_id: Annotated[Fixed64, 6] = 0


@dataclass(frozen=True)
class Route:
    partition: Annotated[Fixed64, 1] = 0
    term: Annotated[Uint64, 2] = 0
    owner: Annotated[str, 3] = ""
    address: Annotated[str, 4] = ""


@dataclass(frozen=True)
class Group:
    name: Annotated[bytes, 2] = b""
    paused: Annotated[bool, 4] = False


@dataclass(frozen=True)
class Copy:
    source_deleted: Annotated[bool, 4] = False
    state: Annotated[Uint32, 5] = 0


@dataclass(frozen=True)
class Queue:
    name: Annotated[bytes, 1] = b""
    id: Annotated[Fixed64, 2] = 0
    version: Annotated[Uint64, 3] = 0
    settings: Annotated[WireSettings, 4] = NO_SETTINGS
    groups: Annotated[Sequence[Group], 5] = ()
    routes: Annotated[Sequence[Route], 6] = ()
    created_at_ms: Annotated[Uint64, 7] = 0
    copy: Annotated[Copy | None, 12] = None


@dataclass(frozen=True)
class Lookup:
    name: Annotated[bytes, 1] = b""
    create: Annotated[bool, 2] = False
    cached: Annotated[bool, 3] = False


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
class ListQueues:
    prefix: Annotated[bytes, 1] = b""
    after: Annotated[bytes, 2] = b""


@dataclass(frozen=True)
class Queues:
    queues: Annotated[Sequence[Queue], 1] = ()
    more: Annotated[bool, 2] = False


@dataclass(frozen=True)
class ChangeGroup:
    queue: Annotated[bytes, 1] = b""
    group: Annotated[bytes, 2] = b""


@dataclass(frozen=True)
class PauseGroup:
    queue: Annotated[bytes, 1] = b""
    group: Annotated[bytes, 2] = b""
    paused: Annotated[bool, 3] = False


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
class Selector:
    seq: Annotated[Uint64, 1] = 0
    key: Annotated[bytes | None, 2] = None
    origin_group: Annotated[bytes, 3] = b""
    text: Annotated[bytes, 4] = b""


@dataclass(frozen=True)
class Find:
    selector: Annotated[Selector, 1] = Selector()
    max_count: Annotated[Uint32, 2] = 0
    after_seq: Annotated[Uint64, 3] = 0


@dataclass(frozen=True)
class Read:
    first_seq: Annotated[Uint64, 1] = 0
    max_count: Annotated[Uint32, 2] = 0
    wait_ms: Annotated[Uint32, 4] = 0


@dataclass(frozen=True)
class Origin:
    index: Annotated[Uint32, 1] = 0
    queue: Annotated[bytes, 2] = b""
    seq: Annotated[Uint64, 5] = 0
    reason: Annotated[Uint32, 6] = 0
    group: Annotated[bytes, 7] = b""
    deliveries: Annotated[Uint32, 8] = 0
    failure: Annotated[bytes, 9] = b""


@dataclass(frozen=True)
class Failure:
    index: Annotated[Uint32, 1] = 0
    reason: Annotated[bytes, 2] = b""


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
    id_counts: Annotated[Sequence[Uint32], 11] = ()
    id_births: Annotated[Sequence[Fixed64], 12] = ()
    id_shifts: Annotated[Sequence[Uint64], 13] = ()
    tail: Annotated[Uint64, 14] = 0
    through: Annotated[Uint64, 16] = 0
    failures: Annotated[Sequence[Failure], 17] = ()


@dataclass(frozen=True)
class Settle:
    action: Annotated[Uint32, 1] = 0
    duration_ms: Annotated[Uint32, 2] = 0
    group_id: Annotated[Uint32, 3] = 0
    seqs: Annotated[Sequence[Uint64], 4] = ()
    deliveries: Annotated[Sequence[Uint64], 5] = ()
    long_delay_ms: Annotated[Uint64, 6] = 0
    reason: Annotated[bytes, 8] = b""


@dataclass(frozen=True)
class Settled:
    stale_indexes: Annotated[Sequence[Uint32], 1] = ()


@dataclass(frozen=True)
class GroupState:
    name: Annotated[bytes, 1] = b""
    pointer: Annotated[Uint64, 2] = 0
    depth: Annotated[Uint64, 3] = 0
    leased: Annotated[Uint64, 4] = 0
    oldest_age_ms: Annotated[Uint64, 5] = 0
    expired: Annotated[Uint64, 6] = 0
    dead_lettered: Annotated[Uint64, 7] = 0
    redriving: Annotated[Uint64, 8] = 0
    delayed: Annotated[Uint64, 9] = 0


@dataclass(frozen=True)
class TenantState:
    name: Annotated[bytes, 1] = b""
    enqueued: Annotated[Uint64, 2] = 0
    delivered: Annotated[Uint64, 3] = 0


@dataclass(frozen=True)
class MirrorState:
    copy_id: Annotated[Fixed64, 1] = 0
    name: Annotated[bytes, 2] = b""
    lag_messages: Annotated[Uint64, 3] = 0
    lag_ms: Annotated[Uint64, 4] = 0
    kept_bytes: Annotated[Uint64, 5] = 0
    keep_bytes: Annotated[Uint64, 6] = 0
    broken: Annotated[Uint32, 7] = 0
    handed_over: Annotated[bool, 8] = False


@dataclass(frozen=True)
class CopyState:
    whole: Annotated[bool, 6] = False
    broken: Annotated[Uint32, 9] = 0
    lag_messages: Annotated[Uint64, 11] = 0
    lag_ms: Annotated[Uint64, 12] = 0
    silent_ms: Annotated[Uint64, 13] = 0


@dataclass(frozen=True)
class PartitionState:
    route: Annotated[Route, 1] = Route()
    tail: Annotated[Uint64, 2] = 0
    oldest_stored: Annotated[Uint64, 3] = 0
    groups: Annotated[Sequence[GroupState], 4] = ()
    holds: Annotated[Uint32, 6] = 0
    stored_bytes: Annotated[Uint64, 7] = 0
    tenants: Annotated[Sequence[TenantState], 8] = ()
    mirrors: Annotated[Sequence[MirrorState], 9] = ()
    copy: Annotated[CopyState, 10] = CopyState()


@dataclass(frozen=True)
class ListBlocked:
    max_count: Annotated[Uint32, 1] = 0
    after_seq: Annotated[Uint64, 2] = 0
    worst_first: Annotated[bool, 3] = False


@dataclass(frozen=True)
class BlockedKey:
    key: Annotated[bytes, 1] = b""
    seq: Annotated[Uint64, 2] = 0
    deliveries: Annotated[Uint32, 3] = 0
    waiting: Annotated[Uint64, 4] = 0
    reason: Annotated[Uint32, 5] = 0
    holder: Annotated[bytes, 6] = b""
    free_in_ms: Annotated[Uint64, 7] = 0
    failure: Annotated[bytes, 8] = b""


@dataclass(frozen=True)
class BlockedKeys:
    keys: Annotated[Sequence[BlockedKey], 1] = ()
    more: Annotated[bool, 2] = False


@dataclass(frozen=True)
class Purge:
    forget_dedup_ids: Annotated[bool, 1] = False


@dataclass(frozen=True)
class Skip:
    seq: Annotated[Uint64, 1] = 0
    key: Annotated[bytes | None, 2] = None
    damaged: Annotated[bool, 3] = False


@dataclass(frozen=True)
class Seek:
    seq: Annotated[Uint64, 1] = 0
    time_ms: Annotated[Uint64, 2] = 0
    end: Annotated[bool, 3] = False


@dataclass(frozen=True)
class Redrive:
    cancel: Annotated[bool, 1] = False
    destination: Annotated[bytes, 3] = b""
    rate: Annotated[Uint32, 4] = 0


@dataclass(frozen=True)
class RedriveSelected:
    redrive: Annotated[Redrive, 1] = Redrive()
    selector: Annotated[Selector, 2] = Selector()


@dataclass(frozen=True)
class AcceptLoss:
    id: Annotated[Fixed64, 1] = 0


@dataclass(frozen=True)
class NodeState:
    id: Annotated[str, 1] = ""
    address: Annotated[str, 2] = ""
    zone: Annotated[str, 3] = ""
    weight: Annotated[Uint32, 4] = 0
    state: Annotated[str, 5] = ""
    up: Annotated[bool, 6] = False
    partitions: Annotated[Uint32, 11] = 0
    stored_bytes: Annotated[Uint64, 12] = 0
    version: Annotated[str, 16] = ""


@dataclass(frozen=True)
class Cluster:
    healthy: Annotated[bool, 1] = False
    problems: Annotated[Sequence[str], 2] = ()
    warnings: Annotated[Sequence[str], 3] = ()
    epoch: Annotated[Uint64, 4] = 0
    under_replicated: Annotated[Uint32, 6] = 0
    nodes: Annotated[Sequence[NodeState], 7] = ()
    changing: Annotated[bool, 12] = False
    format: Annotated[Uint32, 15] = 0


@dataclass(frozen=True)
class ChangeCluster:
    action: Annotated[Uint32, 1] = 0
    node: Annotated[bytes, 2] = b""
    value: Annotated[Uint64, 3] = 0


@dataclass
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
    list_queues: Annotated[ListQueues | None, 22] = None
    create_group: Annotated[ChangeGroup | None, 23] = None
    delete_group: Annotated[ChangeGroup | None, 24] = None
    get_cluster: Annotated[Empty | None, 25] = None
    change_cluster: Annotated[ChangeCluster | None, 27] = None
    pause_group: Annotated[PauseGroup | None, 29] = None
    prove: Annotated[Proof | None, 32] = None
    open_session: Annotated[OpenSession | None, 40] = None
    close_session: Annotated[Empty | None, 41] = None
    enqueue: Annotated[Batch | None, 42] = None
    take: Annotated[Take | None, 43] = None
    await_: Annotated[Await | None, 44] = None
    peek: Annotated[Peek | None, 45] = None
    settle: Annotated[Settle | None, 46] = None
    describe: Annotated[Empty | None, 47] = None
    list_blocked: Annotated[ListBlocked | None, 48] = None
    purge: Annotated[Purge | None, 49] = None
    skip: Annotated[Skip | None, 50] = None
    seek: Annotated[Seek | None, 51] = None
    redrive: Annotated[Redrive | None, 52] = None
    accept_loss: Annotated[AcceptLoss | None, 56] = None
    read: Annotated[Read | None, 57] = None
    find: Annotated[Find | None, 60] = None
    skip_selected: Annotated[Selector | None, 61] = None
    redrive_selected: Annotated[RedriveSelected | None, 62] = None

    @property
    def numbered(self) -> bool:
        """Whether it carries a session and a number, so that it runs at most once."""
        return any(getattr(self, operation) for operation in NUMBERED)

    @property
    def mutates(self) -> bool:
        """Whether an attempt without an answer may have changed something."""
        return any(getattr(self, operation) for operation in MUTATING)


@dataclass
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
    queues: Annotated[Queues, 18] = Queues()
    cluster: Annotated[Cluster, 19] = Cluster()
    session: Annotated[Uint64, 21] = 0
    enqueued: Annotated[Enqueued, 22] = Enqueued()
    messages: Annotated[Messages, 23] = Messages()
    settled: Annotated[Settled, 24] = Settled()
    partition: Annotated[PartitionState, 25] = PartitionState()
    blocked: Annotated[BlockedKeys, 26] = BlockedKeys()
    count: Annotated[Uint64, 27] = 0
    challenge: Annotated[Challenge, 28] = Challenge()
