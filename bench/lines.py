"""Numbered lines through `shardq enqueue` and `shardq dequeue`, timed from start to exit.

Input and output are files in memory, so that they take nothing from the disk under test."""

import os
import random
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from bench.lab import BINARY, environment
from bench.scores import RunFailed

NUMBER_MARK = b"#" * 8
ANSWER_BYTES = 2 << 20
TIMEOUT_S = 600


@contextmanager
def memory_file() -> Iterator[BinaryIO]:
    with open(os.memfd_create("bench"), "w+b") as file:
        yield file


def time_writing(size: int) -> float:
    """The seconds that one thread takes to write so many bytes to a file in memory."""
    answer = bytes(range(256)) * (ANSWER_BYTES // 256)
    with memory_file() as file:
        started = time.monotonic()
        for done in range(0, size, ANSWER_BYTES):
            file.write(answer[: size - done])
        return time.monotonic() - started


class LineQueue:
    """A queue that moves whole pages. A page has a line of each size, marked with its number."""

    def __init__(
        self, addresses: str, name: str, sizes: Sequence[int], program: Path = BINARY
    ) -> None:
        self.program = program
        self.addresses = addresses
        self.name = name
        self.lines_per_page = len(sizes)
        self.bytes_per_page = sum(sizes)
        self.pages_in = 0
        self.pages_out = 0
        generator = random.Random(0)
        self.template = b"".join(
            (NUMBER_MARK + generator.randbytes(size // 2).hex().encode())[:size] + b"\n"
            for size in sizes
        )
        self.run("queue", "create", name)

    def page(self, number: int) -> bytes:
        return self.template.replace(NUMBER_MARK, b"%08x" % number)

    def run(
        self, *words: str, stdin: BinaryIO | None = None, stdout: BinaryIO | None = None
    ) -> float:
        started = time.monotonic()
        done = subprocess.run(
            [self.program, *words, "--server", self.addresses, "--yes"],
            stdin=stdin or subprocess.DEVNULL,
            stdout=stdout or subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            env=environment(),
            timeout=TIMEOUT_S,
            check=False,
        )
        if done.returncode:
            raise RunFailed(f"shardq {words[0]}: {done.stderr.decode().strip()}")
        return time.monotonic() - started

    def enqueue(self, pages: int) -> float:
        """Returns the seconds that it took."""
        with memory_file() as bodies, memory_file() as seqs:
            bodies.writelines(map(self.page, range(self.pages_in, self.pages_in + pages)))
            bodies.seek(0)
            seconds = self.run("enqueue", self.name, stdin=bodies, stdout=seqs)
            self.pages_in += pages
            seqs.seek(0)
            printed = seqs.read()
        last = b"%d\n" % (self.pages_in * self.lines_per_page)
        if printed.count(b"\n") != pages * self.lines_per_page or not printed.endswith(last):
            raise RunFailed("shardq enqueue did not print a seq_id for each line")
        return seconds

    def dequeue(self, pages: int) -> float:
        """Returns the seconds that it took. The last pages are taken with --all."""
        numbers = range(self.pages_out, self.pages_out + pages)
        self.pages_out += pages
        everything = self.pages_out == self.pages_in
        limit = "--all" if everything else f"--count={pages * self.lines_per_page}"
        with memory_file() as bodies:
            seconds = self.run("dequeue", self.name, limit, stdout=bodies)
            bodies.seek(0)
            same = all(bodies.read(len(self.template)) == self.page(each) for each in numbers)
            if not same or bodies.read(1):
                raise RunFailed("shardq dequeue did not print what was enqueued, in order")
        return seconds

    def delete(self) -> None:
        self.run("queue", "delete", self.name)
