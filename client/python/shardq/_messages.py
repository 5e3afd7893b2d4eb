"""Messages as programs see them, and their way into and out of a batch's columns."""

import itertools
import math
import re
import time
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from shardq import _wire as wire
from shardq._errors import Invalid, TooLarge

MESSAGE_BYTES = 1 << 20
BATCH_BYTES = 16 << 20
BATCH_MESSAGES = 1 << 20
HEADERS = 64
KEY_CHARACTERS = 128
REASON_BYTES = 1024
LEASE_S = 12 * 3600
DELAY_S = 366 * 24 * 3600
EPOCH = datetime.fromtimestamp(0, UTC)


@dataclass(frozen=True, slots=True)
class Outgoing:
    """A message of a batch, with the arguments of Queue.enqueue()."""

    body: bytes | str
    _: KW_ONLY
    key: str = ""
    dedup_id: str = ""
    delay: float = 0
    headers: Mapping[str, str] | None = None
    at: datetime | None = None


@dataclass(frozen=True, slots=True)
class Enqueued:
    seq: int
    partition: int
    duplicate: bool  # its dedup id was known: `seq` is that of the first message with it


@dataclass(frozen=True, slots=True)
class Origin:
    """Where a dead letter came from."""

    queue: str
    seq: int
    expired: bool  # else it was out of deliveries
    # The others are empty or 0 if it died before format 2. Comparisons leave them out, since the
    # three above already say which message it was.
    group: str = field(default="", compare=False)  # that failed it
    deliveries: int = field(default=0, compare=False)  # to that group
    reason: str = field(default="", compare=False)  # the last that a nack gave


@dataclass(slots=True)
class Message:
    body: bytes
    seq: int
    partition: int
    key: str
    dedup_id: str
    headers: dict[str, str]
    enqueued_at: float  # seconds since 1970
    deliveries: int  # with this one; for a peek, those so far
    origin: Origin | None
    receipt: str  # empty unless it was received. It is good in any client.
    lease: float
    # It stays the same through dead letters, redrives and backups, and no other message ever has
    # it. It is None from a server that is too old to give ids.
    id: str | None = None
    lease_lost: bool = False  # consume() sets it once another worker may have the message
    reason: str = ""  # the last that a nack gave; only peek() sets it


class Receipt(NamedTuple):
    partition_id: int
    group_id: int
    seq: int
    delivery: int

    @classmethod
    def parse(cls, text: str) -> "Receipt":
        if not re.fullmatch(r"[0-9a-f]{1,16}-[0-9a-f]{1,8}(-[0-9a-f]{1,16}){2}", text):
            raise Invalid(f"{text!r:.80} is not a receipt; only receive() gives those")
        return cls(*(int(part, 16) for part in text.split("-")))


def to_bytes(text: str) -> bytes:
    """The inverse of to_text(), even for bytes from another client that are not UTF-8."""
    if not isinstance(text, str):
        raise TypeError(f"{text!r:.80} must be a str, not {type(text).__name__}")
    return text.encode(errors="surrogateescape")


def to_text(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def reason_text(data: bytes) -> str:
    """A reason is for people, so it can always be printed: what is not UTF-8 becomes \\xNN."""
    return data.decode(errors="backslashreplace")


def reason_of(error: BaseException) -> bytes:
    """The exception's type and text, cut to the limit at a character's boundary."""
    try:
        text = str(error)[:REASON_BYTES]
    except Exception:  # its __str__ is the program's own
        text = ""
    whole = f"{type(error).__name__}: {text}" if text else type(error).__name__
    return whole.encode(errors="backslashreplace")[:REASON_BYTES].decode(errors="ignore").encode()


def milliseconds(seconds: float) -> int:
    """Rounds up, because 0 would mean the queue's default."""
    if not 0 <= seconds < math.inf:
        raise Invalid(f"{seconds} is not a duration; give seconds, from 0 up")
    return math.ceil(round(seconds * 1000, 6))


def lease_milliseconds(seconds: float) -> int:
    if seconds > LEASE_S:
        raise Invalid("a lease may be at most 12 hours")
    return milliseconds(seconds)


def delay_milliseconds(seconds: float) -> int:
    if seconds > DELAY_S:
        raise Invalid("a delay may be at most a year (366 days)")
    return milliseconds(seconds)


def split_delay(delay_ms: int) -> tuple[int, int]:
    """The values of a field of 32 bits, and of the long_delay_ms that goes with it."""
    return (delay_ms, 0) if delay_ms < wire.DELAY_IS_A_TIME else (wire.DELAY_IS_LONG, delay_ms)


def nack_after(seconds: float, reason: bytes) -> wire.Settle:
    if len(reason) > REASON_BYTES:
        raise TooLarge(f"a reason may be at most {REASON_BYTES} bytes, not {len(reason)}")
    duration_ms, long_delay_ms = split_delay(delay_milliseconds(seconds))
    return wire.Settle(wire.Action.NACK, duration_ms, long_delay_ms=long_delay_ms, reason=reason)


def epoch_milliseconds(name: str, moment: datetime) -> int:
    """Rounds up, so that a message is never early. It is at least 1, since 0 would be no time."""
    if not isinstance(moment, datetime):
        raise TypeError(f"{name} must be a datetime, not {type(moment).__name__}")
    if moment.utcoffset() is None:
        raise Invalid(f"{name} has no time zone; give it a tzinfo, or call its astimezone()")
    return max(-((EPOCH - moment) // timedelta(milliseconds=1)), 1)


def _due_at_ms(at: datetime) -> int:
    if isinstance(at, int | float):
        raise TypeError("at must be a datetime; for a number of seconds from now, use delay")
    at_ms = epoch_milliseconds("at", at)
    if at_ms > (time.time() + DELAY_S) * 1000 + 1:
        raise Invalid("a time may be at most a year (366 days) ahead")
    return at_ms


class Row:
    """One outgoing message. It is checked against the limits here, because the server would refuse
    its whole batch."""

    __slots__ = ("body", "dedup_id", "delay_ms", "headers", "key", "long_time_ms", "size")

    def __init__(
        self,
        body: bytes | str,
        key: str = "",
        dedup_id: str = "",
        delay: float = 0,
        headers: Mapping[str, str] | None = None,
        at: datetime | None = None,
    ) -> None:
        if not isinstance(body, bytes):
            body = body.encode() if isinstance(body, str) else bytes(memoryview(body))
        self.body = body
        self.key = to_bytes(key) if key else b""
        self.dedup_id = to_bytes(dedup_id) if dedup_id else b""
        self.delay_ms, self.long_time_ms = (
            split_delay(delay_milliseconds(delay)) if delay else (0, 0)
        )
        if at is not None:
            if delay:
                raise Invalid("give a message delay or at, not both")
            self.delay_ms, self.long_time_ms = wire.DELAY_IS_A_TIME, _due_at_ms(at)
        self.headers = [to_bytes(s) for pair in headers.items() for s in pair] if headers else []
        size = len(body) + sum(map(len, self.headers))
        self.size = size + len(self.key) + len(self.dedup_id)
        if size > MESSAGE_BYTES:
            raise TooLarge(
                "a message with its headers may be at most 1 MiB; split it, or store it elsewhere "
                "and enqueue a reference"
            )
        if len(self.headers) > 2 * HEADERS:
            raise TooLarge(f"a message may have at most {HEADERS} headers")
        if len(key) > KEY_CHARACTERS or len(dedup_id) > KEY_CHARACTERS:
            raise TooLarge(f"a key or dedup id may be at most {KEY_CHARACTERS} characters")

    def partition(self, partitions: int) -> int | None:
        """The partition of its key or dedup id, or None if it has neither and may go to any."""
        routing_key = self.key or self.dedup_id
        return zlib.crc32(routing_key) % partitions if routing_key else None


def _column(values: list[int]) -> list[int]:
    return values if any(values) else []


def pack(rows: Sequence[Row]) -> wire.Batch:
    if len(rows) > BATCH_MESSAGES or sum(row.size for row in rows) > BATCH_BYTES:
        raise TooLarge(f"an atomic batch may be at most 16 MiB and {BATCH_MESSAGES} messages")
    headers = [text for row in rows for text in row.headers]
    return wire.Batch(
        body_sizes=[len(row.body) for row in rows],
        bodies=b"".join([row.body for row in rows]),
        key_sizes=_column([len(row.key) for row in rows]),
        keys=b"".join([row.key for row in rows]),
        dedup_id_sizes=_column([len(row.dedup_id) for row in rows]),
        dedup_ids=b"".join([row.dedup_id for row in rows]),
        header_counts=_column([len(row.headers) // 2 for row in rows]),
        header_sizes=[len(text) for text in headers],
        headers=b"".join(headers),
        delays_ms=_column([row.delay_ms for row in rows]),
        long_times_ms=[row.long_time_ms for row in rows if row.long_time_ms],
    )


def results(answer: wire.Enqueued, partition: int, count: int) -> list[Enqueued]:
    repeats = dict(zip(answer.duplicate_indexes, answer.duplicate_seqs, strict=True))
    fresh = itertools.count(answer.first_seq)
    return [Enqueued(repeats.get(i) or next(fresh), partition, i in repeats) for i in range(count)]


def _cut(data: bytes, sizes: Sequence[int]) -> Iterator[bytes]:
    """Splits a column into its values. A column without sizes yields empty values for ever."""
    if not sizes:
        return itertools.repeat(b"")
    bounds = itertools.pairwise(itertools.accumulate(sizes, initial=0))
    return (data[start:end] for start, end in bounds)


def _ids(answer: wire.Messages, seqs: Sequence[int]) -> Iterator[str | None]:
    rest = iter(seqs)
    for count, birth, shift in zip(
        answer.id_counts, answer.id_births, answer.id_shifts, strict=False
    ):
        for seq in itertools.islice(rest, count):
            yield f"{birth:016x}{(seq + shift) % 2**64:016x}"
    yield from itertools.repeat(None)


def unpack(answer: wire.Messages, partition: int, partition_id: int, taken: bool) -> list[Message]:
    batch = answer.batch
    bodies = _cut(batch.bodies, batch.body_sizes)
    keys = _cut(batch.keys, batch.key_sizes)
    dedup_ids = _cut(batch.dedup_ids, batch.dedup_id_sizes)
    texts = map(to_text, _cut(batch.headers, batch.header_sizes))
    headers = zip(texts, texts, strict=False)
    origins = {
        origin.index: Origin(
            to_text(origin.queue),
            origin.seq,
            origin.reason == wire.Reason.EXPIRED,
            to_text(origin.group),
            origin.deliveries,
            reason_text(origin.failure),
        )
        for origin in answer.origins
    }
    reasons = {failure.index: reason_text(failure.reason) for failure in answer.failures}
    seqs = list(itertools.accumulate(answer.seq_steps))
    ids = _ids(answer, seqs)
    rows = zip(
        seqs,
        itertools.accumulate(answer.time_steps),
        batch.header_counts or itertools.repeat(0),
        answer.earlier_deliveries or itertools.repeat(0),
        strict=False,
    )
    group = f"{partition_id:x}-{answer.group_id:x}"
    return [
        Message(
            body=next(bodies),
            seq=seq,
            partition=partition,
            key=to_text(next(keys)),
            dedup_id=to_text(next(dedup_ids)),
            headers=dict(itertools.islice(headers, header_count)) if header_count else {},
            enqueued_at=time_ms / 1000,
            deliveries=earlier + taken,
            origin=origins.get(index),
            receipt=f"{group}-{seq:x}-{answer.delivery:x}" if answer.delivery else "",
            lease=answer.lease_ms / 1000,
            id=next(ids),
            reason=reasons.get(index, ""),
        )
        for index, (seq, time_ms, header_count, earlier) in enumerate(rows)
    ]
