"""A queue's mirrors, and the queue as a copy, summed and named as in proto/mirroring.c."""

from collections.abc import Sequence
from dataclasses import dataclass

from shardq import _wire as wire
from shardq._messages import to_text

# The values of Break in proto/client.proto, by number.
BREAKS = {1: "keep", 2: "disk_full", 3: "loss", 4: "forgotten", 5: "forked"}
FAR_BEHIND_MS = 60_000


@dataclass(frozen=True)
class MirrorState:
    """A mirror as its source knows it. The lag is None once it is broken or handed over."""

    name: str
    state: str  # "following", "behind", "broken" or "handed_over"
    broken: str | None  # the cause, such as "keep"
    lag_messages: int | None
    lag: float | None  # the age of the oldest message or progress that the copy lacks
    kept_bytes: int
    keep_bytes: int
    fullest_percent: int  # of a partition's part of keep_bytes, past which the mirror breaks


@dataclass(frozen=True)
class CopyState:
    """A queue that is a mirror's copy. Once it is promoted, the lag is as it was then."""

    # "filling", "following", "behind", "switching", "silent", "broken", "source_deleted" or
    # "promoted"
    state: str
    broken: str | None
    lag_messages: int
    lag: float
    silent: float  # how long no mirror has been heard, once that is more than a few seconds
    whole: bool  # it is a state that the source once had
    switching: bool  # a planned switch has been asked for, and has not ended
    forced: bool  # it was promoted by force


def cause_of(parts: Sequence[wire.MirrorState | wire.CopyState]) -> str | None:
    return next((BREAKS.get(it.broken, "unknown") for it in parts if it.broken), None)


def first_that_holds(**conditions: object) -> str:
    return next((state for state, holds in conditions.items() if holds), "following")


def mirror_state(parts: Sequence[wire.MirrorState]) -> MirrorState:
    broken, lag_ms = cause_of(parts), max(it.lag_ms for it in parts)
    handed_over = any(it.handed_over for it in parts)
    ended = broken or handed_over
    percents = (100 * it.kept_bytes // max(it.keep_bytes, 1) for it in parts)
    return MirrorState(
        name=to_text(parts[0].name),
        state=first_that_holds(
            handed_over=handed_over, broken=broken, behind=lag_ms >= FAR_BEHIND_MS
        ),
        broken=broken,
        lag_messages=None if ended else sum(it.lag_messages for it in parts),
        lag=None if ended else lag_ms / 1000,
        kept_bytes=sum(it.kept_bytes for it in parts),
        keep_bytes=sum(it.keep_bytes for it in parts),
        fullest_percent=min(max(percents), 100),
    )


def mirror_states(states: Sequence[wire.PartitionState]) -> tuple[MirrorState, ...]:
    by_copy: dict[int, list[wire.MirrorState]] = {}
    for mirror in (mirror for state in states for mirror in state.mirrors):
        by_copy.setdefault(mirror.copy_id, []).append(mirror)
    return tuple(mirror_state(parts) for parts in by_copy.values())


def copy_state(record: wire.Copy, states: Sequence[wire.PartitionState]) -> CopyState:
    parts = [state.copy for state in states]
    broken, whole = cause_of(parts), all(it.whole for it in parts)
    lag_ms, silent_ms = max(it.lag_ms for it in parts), max(it.silent_ms for it in parts)
    switching = record.state in (wire.CopyStage.ASKED, wire.CopyStage.SWITCHING)
    return CopyState(
        state=first_that_holds(
            promoted=record.state >= wire.CopyStage.PROMOTED,
            source_deleted=record.source_deleted,
            broken=broken,
            silent=silent_ms,
            switching=switching,
            filling=not whole,
            behind=lag_ms >= FAR_BEHIND_MS,
        ),
        broken=broken,
        lag_messages=sum(it.lag_messages for it in parts),
        lag=lag_ms / 1000,
        silent=silent_ms / 1000,
        whole=whole,
        switching=switching,
        forced=record.state == wire.CopyStage.FORCED,
    )
