"""The calls that enqueue, take and settle messages."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime

from shardq import _wire as wire
from shardq._calls.arguments import wait_seconds, whole_number
from shardq._calls.handles import QueueHandle
from shardq._calls.selection import Selection
from shardq._core.cached_queue import ANSWER_MESSAGES, CachedQueue
from shardq._core.client import Call, Core
from shardq._errors import Stale
from shardq._messages import (
    Enqueued,
    Message,
    Outgoing,
    Receipt,
    Row,
    lease_milliseconds,
    nack_after,
    to_bytes,
)


def enqueue(
    self: QueueHandle,
    body: bytes | str,
    *,
    key: str = "",
    dedup_id: str = "",
    delay: float = 0,
    headers: Mapping[str, str] | None = None,
    at: datetime | None = None,
) -> Call[Enqueued]:
    """Stores a message, and creates its queue if that is missing. Text is sent as UTF-8.

    It is held back for `delay`, where 0 takes the queue's, or else until `at`, which needs a time
    zone. Either reaches a year ahead.
    """
    row = Row(body, key, dedup_id, delay, headers, at)

    async def work(cached: CachedQueue) -> Enqueued:
        return (await cached.enqueue([row]))[0]

    return self._on_queue(work, create=True)


def enqueue_batch(
    self: QueueHandle, messages: Iterable[Outgoing | bytes | str]
) -> Call[list[Enqueued]]:
    """Enqueues all or none. Their keys must belong to one partition."""
    if isinstance(messages, str | bytes):
        raise TypeError("enqueue_batch() takes a list of messages; for one, use enqueue()")
    rows = [
        Row(it.body, it.key, it.dedup_id, it.delay, it.headers, it.at)
        if isinstance(it, Outgoing)
        else Row(it)
        for it in messages
    ]

    async def nothing(_: Core) -> list[Enqueued]:
        return []

    return self._on_queue(lambda it: it.enqueue(rows), create=True) if rows else Call(nothing)


def dequeue(self: QueueHandle, count: int = 1, *, wait: float = 0) -> Call[list[Message]]:
    """Removes messages for good: what one partition has, up to `count` or about 2 MiB.

    It returns nothing only if every partition has been empty for `wait`. If it is cancelled, what
    it has taken goes to this client's next dequeue.
    """
    return _take(self, count, wait, None)


def receive(
    self: QueueHandle, count: int = 1, *, wait: float = 0, lease: float = 0
) -> Call[list[Message]]:
    """Like dequeue(), but the messages are leased, and come back unless they are acked.

    A lease of 0 is the queue's. If the call is cancelled, what it has leased is given back.
    """
    return _take(self, count, wait, lease_milliseconds(lease))


def peek(
    self: QueueHandle,
    count: int = 1,
    *,
    seq: int | None = None,
    key: str | None = None,
    text: bytes | str | None = None,
    failed_in: str | None = None,
    partition: int | None = None,
) -> Call[list[Message]]:
    """The oldest messages that the group is not done with, partition by partition.

    It gives only those that meet every condition. `text` may be in the body, key, dedup id, headers
    or origin's reason, or be the id. `failed_in` is the group that has failed a dead letter. In a
    queue of several partitions, `seq` needs `partition`.
    """
    count = whole_number("count", min(count, 2**63), 0)
    chosen = Selection(seq, key, failed_in, partition, text)
    if chosen.given:
        return self._on_queue(
            lambda it: it.find(self._group, chosen.selector, chosen.place(it), count)
        )
    return self._on_queue(lambda it: it.peek(self._group, count))


def read(
    self: QueueHandle, seq: int, count: int = 1, *, partition: int = 0, wait: float = 0
) -> Call[list[Message]]:
    """A partition's stored messages from `seq` on, up to `count` or about 2 MiB.

    It gives them whatever any group has done with them, and changes nothing. If `seq` is the next
    to be given out, it waits up to `wait`.
    """
    seq, count = whole_number("seq", min(seq, 2**63), 0), min(count, ANSWER_MESSAGES)
    count, partition = whole_number("count", count, 1), whole_number("partition", partition, 0)
    wait = wait_seconds(wait)
    return self._on_queue(lambda it: it.read(partition, seq, count, wait))


def ack(self: QueueHandle, *messages: Message | str) -> Call[None]:
    """The messages, or receipts, are done. Raises Stale if any has gone to another worker."""
    return _settle(self, messages, wire.Settle(wire.Action.ACK))


def nack(
    self: QueueHandle, *messages: Message | str, delay: float = 0, reason: str = ""
) -> Call[None]:
    """They can be delivered again after `delay`, of up to a year. Raises Stale as ack() does.

    `reason` says why they failed, in up to 1024 bytes. peek(), blocked() and a dead letter show it.
    """
    return _settle(self, messages, nack_after(delay, to_bytes(reason)))


def extend(self: QueueHandle, *messages: Message | str, lease: float = 0) -> Call[None]:
    """Their lease runs this long from now; 0 takes the queue's. Raises Stale if any has ended."""
    return _settle(self, messages, wire.Settle(wire.Action.EXTEND, lease_milliseconds(lease)))


def _take(self: QueueHandle, count: int, wait: float, lease_ms: int | None) -> Call[list[Message]]:
    count, wait = whole_number("count", min(count, ANSWER_MESSAGES), 1), wait_seconds(wait)
    take = wire.Take(count, lease_ms is not None, lease_ms or 0)

    async def run(core: Core) -> list[Message]:
        return (await core.reader(self._name, self._group).take(take, wait)).messages

    return Call(run, lambda core, taken: core.reader(self._name, self._group).put_back(taken))


def _settle(
    self: QueueHandle, messages: Sequence[Message | str], settle: wire.Settle
) -> Call[None]:
    texts = [it.receipt if isinstance(it, Message) else it for it in messages]
    if not all(isinstance(text, str) for text in texts):
        raise TypeError("give messages or receipts one by one; for a list, write ack(*messages)")
    receipts = [Receipt.parse(text) for text in texts]

    async def run(core: Core) -> None:
        if stale := await core.settle(self._name, settle, receipts):
            raise Stale(
                f"{len(stale)} of {len(texts)} receipts no longer hold their message: the lease "
                "has ended, and another worker may have it",
                [text for text, receipt in zip(texts, receipts, strict=True) if receipt in stale],
            )

    return Call(run)
