"""The arguments with which a call chooses messages, and the partitions that they concern."""

import zlib

from shardq import _wire as wire
from shardq._calls.arguments import optional_number
from shardq._core.cached_queue import CachedQueue
from shardq._errors import Invalid, TooLarge
from shardq._messages import KEY_CHARACTERS, REASON_BYTES, to_bytes


def check_place(cached: CachedQueue, seq: int | None, partition: int | None) -> None:
    if seq and partition is None and len(cached.partitions) > 1:
        raise Invalid("the queue has several partitions, each with its own seq_ids; give partition")


class Selection:
    """The messages that meet all of the conditions that are not None."""

    def __init__(
        self,
        seq: int | None,
        key: str | None,
        failed_in: str | None,
        partition: int | None,
        text: bytes | str | None = None,
    ) -> None:
        self.given = any(it is not None for it in (seq, key, failed_in, partition, text))
        self._partition = optional_number("partition", partition, 0)
        self.selector = wire.Selector(
            optional_number("seq", seq, 1) or 0,
            None if key is None else to_bytes(key),
            b"" if failed_in is None else to_bytes(failed_in),
            text if isinstance(text, bytes) else to_bytes("" if text is None else text),
        )
        if failed_in == "":
            raise Invalid("a group's name cannot be empty; leave failed_in out for all groups")
        if len(key or "") > KEY_CHARACTERS:
            raise TooLarge(f"a key may be at most {KEY_CHARACTERS} characters")
        if len(self.selector.text) > REASON_BYTES:
            raise TooLarge(f"the text to look for may be at most {REASON_BYTES} bytes")

    def place(self, cached: CachedQueue) -> int | None:
        """The only partition that can have a match, or None. Messages with no key may be in any."""
        check_place(cached, self.selector.seq, self._partition)
        if self._partition is None and self.selector.key:
            return zlib.crc32(self.selector.key) % len(cached.partitions)
        return self._partition
