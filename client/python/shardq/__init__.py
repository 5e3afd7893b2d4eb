"""The client of shardq, a replicated and strictly ordered message queue.

    with shardq.Client("127.0.0.1:7470") as client:
        jobs = client.queue("jobs")
        jobs.enqueue("ship it", key="order-7")
        for job in jobs.receive(wait=5):
            print(job.body)
            jobs.ack(job)

Calls find a queue's owner, reconnect and retry by themselves, and a retry is never a duplicate.
AsyncClient has the same calls as coroutines. Durations are seconds. docs/python.md is the guide.
"""

from shardq._asyncio.client import AsyncClient
from shardq._asyncio.producer import AsyncProducer, AsyncTicket
from shardq._asyncio.queue import AsyncQueue
from shardq._blocking.client import Client
from shardq._blocking.producer import Producer, Ticket
from shardq._blocking.queue import Queue
from shardq._errors import (
    Damaged,
    Denied,
    Error,
    Exists,
    Full,
    Invalid,
    NoGroup,
    NoQueue,
    OutcomeUnknown,
    Refused,
    Stale,
    TooLarge,
    Unavailable,
    Unsupported,
)
from shardq._messages import Enqueued, Message, Origin, Outgoing
from shardq._mirrors import CopyState, MirrorState
from shardq._settings import Settings
from shardq._states import (
    BlockedKey,
    ClusterState,
    GroupState,
    NodeState,
    PartitionState,
    QueueState,
    TenantState,
)

__version__ = "0.2.0"

__all__ = [
    "AsyncClient",
    "AsyncProducer",
    "AsyncQueue",
    "AsyncTicket",
    "BlockedKey",
    "Client",
    "ClusterState",
    "CopyState",
    "Damaged",
    "Denied",
    "Enqueued",
    "Error",
    "Exists",
    "Full",
    "GroupState",
    "Invalid",
    "Message",
    "MirrorState",
    "NoGroup",
    "NoQueue",
    "NodeState",
    "Origin",
    "OutcomeUnknown",
    "Outgoing",
    "PartitionState",
    "Producer",
    "Queue",
    "QueueState",
    "Refused",
    "Settings",
    "Stale",
    "TenantState",
    "Ticket",
    "TooLarge",
    "Unavailable",
    "Unsupported",
]
