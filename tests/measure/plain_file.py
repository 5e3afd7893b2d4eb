"""Whether this machine takes ten times as long for ten times the work. Where it does not, the
multiples of waiting.py depend on the machine too, though not by the same amount."""

import os
import time

from measure.stage import scaled

PIECE_BYTES = 256 << 10  # about what a yielding partition commits at once
PIECES = 32_000  # about as much as `dedup` leaves in a store


def append_and_read(lab, options):
    """8 GB appended to a file with fdatasync, and read from an emptied page cache"""
    piece = bytearray(os.urandom(PIECE_BYTES))
    with (lab.folder / "plain").open("w+b", buffering=0) as file:
        since = time.monotonic()
        for _ in range(scaled(options, PIECES)):
            file.write(piece)
            os.fdatasync(file)
        print(f"append: {time.monotonic() - since:.2f} s")

        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        file.seek(0)
        since = time.monotonic()
        while file.readinto(piece):
            pass
        print(f"read: {time.monotonic() - since:.2f} s")
