"""The calls with which an operator moves a group, or frees a queue that is stuck."""

import logging
import secrets
from datetime import datetime

from shardq import _wire as wire
from shardq._calls.arguments import optional_number, whole_number
from shardq._calls.handles import QueueHandle
from shardq._calls.selection import Selection, check_place
from shardq._core.cached_queue import CachedQueue
from shardq._core.catalog import after_commit
from shardq._core.client import Call
from shardq._core.endpoint import backoff
from shardq._errors import Invalid, Unavailable
from shardq._messages import epoch_milliseconds, to_bytes
from shardq._states import BlockedKey, group_states

log = logging.getLogger("shardq")


def blocked(self: QueueHandle, count: int = 1000) -> Call[list[BlockedKey]]:
    """The keys whose messages wait behind one that is leased, delayed or out of deliveries.

    Those that are stuck come first, then those that have failed most often, then the busy ones.
    """
    count = whole_number("count", count, 1)
    return self._on_queue(lambda it: it.blocked(self._group, count))


def skip(
    self: QueueHandle,
    *,
    seq: int | None = None,
    key: str | None = None,
    all: bool = False,
    failed_in: str | None = None,
    damaged: bool = False,
    partition: int | None = None,
) -> Call[int]:
    """Gives up messages, and returns how many.

    They are the message `seq`; the oldest with `key`, or `all` with it; the dead letters that the
    group `failed_in` has failed; or all that are `damaged`. In a queue of several partitions, `seq`
    needs `partition`.
    """
    _one_of(
        seq=seq is not None, key=key is not None, failed_in=failed_in is not None, damaged=damaged
    )
    if all and key is None:
        raise Invalid("all goes with key; to give up a whole queue, use purge()")
    if all or failed_in is not None:
        chosen = Selection(None, key, failed_in, partition)
        request = wire.Request(group=self._group, skip_selected=chosen.selector)
        return self._on_queue(lambda it: it.count(request, chosen.place(it)))
    what = wire.Skip(
        optional_number("seq", seq, 1) or 0, None if key is None else to_bytes(key), damaged
    )
    index = optional_number("partition", partition, 0)

    async def work(cached: CachedQueue) -> int:
        check_place(cached, seq, index)
        return await cached.count(wire.Request(group=self._group, skip=what), index)

    return self._on_queue(work)


def seek(
    self: QueueHandle,
    *,
    seq: int | None = None,
    time: datetime | None = None,
    start: bool = False,
    end: bool = False,
    partition: int | None = None,
) -> Call[int]:
    """Moves the group, ends its leases, and returns its new depth.

    It goes to `seq`, to the first message enqueued at or after `time`, to the oldest stored, or
    past the newest. In a queue of several partitions, `seq` needs `partition`. It logs a warning
    if what was asked for is no longer retained.
    """
    _one_of(seq=seq is not None, time=time is not None, start=start, end=end)
    time_ms = 0 if time is None else epoch_milliseconds("time", time)
    to = wire.Seek(optional_number("seq", seq, 1) or int(start), time_ms, end)
    index = optional_number("partition", partition, 0)

    async def work(cached: CachedQueue) -> int:
        check_place(cached, seq, index)
        depth = await cached.count(wire.Request(group=self._group, seek=to), index)
        if seq or time:
            with after_commit():
                states = await cached.describe()
            for number, state in enumerate(states):
                if index in (None, number) and _fell_short(state, self._group, seq):
                    text = "%s: partition %d no longer retains the messages before seq_id %d"
                    log.warning(text, self.name, number, state.oldest_stored)
        return depth

    return self._on_queue(work)


def purge(self: QueueHandle, *, group: str | None = None) -> Call[int]:
    """Gives up every message, for all groups or for the one named, and returns how many."""
    if group == "":
        raise Invalid("a group's name cannot be empty; leave it out to purge all groups")
    request = wire.Request(group=to_bytes(group or ""), purge=wire.Purge())
    return self._on_queue(lambda it: it.count(request))


def redrive(
    self: QueueHandle,
    *,
    seq: int | None = None,
    key: str | None = None,
    failed_in: str | None = None,
    partition: int | None = None,
    destination: str = "",
    rate: int = 0,
    wait: bool = True,
) -> Call[int]:
    """Sends this queue's dead letters back where they came from, and returns their number.

    `seq`, `key`, `failed_in` and `partition` choose some of them, as in peek().

    With `destination`, every message that is not leased goes to that queue instead. `rate` limits
    the messages a second. Without `wait`, it returns while they move; groups() shows how many are
    left.
    """
    asked = wire.Redrive(False, to_bytes(destination), whole_number("rate", rate, 0))
    chosen = Selection(seq, key, failed_in, partition)
    request = wire.Request(group=self._group)
    if chosen.given:
        request.redrive_selected = wire.RedriveSelected(asked, chosen.selector)
    else:
        request.redrive = asked

    async def work(cached: CachedQueue) -> int:
        count = await cached.count(request, chosen.place(cached))
        if wait and (count or not chosen.given):
            with after_commit():
                await _follow_redrive(cached, self._home.options.timeout)
        return count

    return self._on_queue(work)


def cancel_redrive(self: QueueHandle) -> Call[None]:
    """Ends a redrive. The messages that it has not moved stay."""

    async def work(cached: CachedQueue) -> None:
        await cached.count(wire.Request(group=self._group, redrive=wire.Redrive(cancel=True)))

    return self._on_queue(work)


def recover(self: QueueHandle, *, accept_loss: bool) -> Call[int]:
    """Goes on from the surviving replicas after too many stores were lost, which may lose
    acknowledged messages. Returns how many partitions had stopped."""
    if accept_loss is not True:
        raise Invalid("recovering may lose acknowledged messages; agree with accept_loss=True")
    request = wire.Request(accept_loss=wire.AcceptLoss(secrets.randbits(64) | 1))
    return self._on_queue(lambda it: it.count(request))


def _one_of(**given: bool) -> None:
    if sum(given.values()) != 1:
        raise Invalid(f"give exactly one of {', '.join(given)}")


def _fell_short(state: wire.PartitionState, group: bytes, seq: int | None) -> bool:
    """A seek to a time may have fallen short if it ended at the oldest message that is left."""
    if seq:
        return seq < state.oldest_stored
    pointers = [it.pointer for it in state.groups if it.name == group]
    return state.oldest_stored > 1 and pointers == [state.oldest_stored - 1]


async def _follow_redrive(cached: CachedQueue, timeout: float) -> None:
    scheduler, polls = cached.scheduler, 0
    least, until = 2**64, 0.0
    while left := sum(
        group.redriving for group in group_states(cached.record, await cached.describe())
    ):
        if left < least:
            least, until = left, scheduler.now() + timeout
        if scheduler.now() > until:
            raise Unavailable("no message has moved in time; cancel_redrive() ends the redrive")
        await scheduler.sleep(backoff(polls))
        polls += 1
