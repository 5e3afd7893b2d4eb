"""A cluster under load, in which one replica after another has its store damaged.

Each round ends once the cluster is healthy again. One queue is read only at the end, so damage that
was left unmended would add up over the replicas, and lose messages there.
"""

import mmap
import random
import struct
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress

from harness import Cluster, wait_for

from chaos.workload import Workload
from disks.killing import kill

PAGE = mmap.PAGESIZE
PAGE_HEADER = 16
BRANCH, LEAF = 1, 2
BLOCK_KEY_BYTES = 25


def data_file(node):
    return node.data / "store" / "data.mdb"


def tree_pages(content):
    """The offsets of LMDB's branch and leaf pages, which begin with their own number."""
    for number in range(2, len(content) // PAGE):
        if struct.unpack_from("<Q2xH", content, number * PAGE) in (
            (number, BRANCH),
            (number, LEAF),
        ):
            yield number * PAGE


def some_offset(content, random):
    """LMDB's own structure is a small part of the file, and gets more than its share."""
    page = random.choice([0, *tree_pages(content)])
    node = struct.unpack_from("<H", content, page + 16)[0] % (PAGE - 80)
    return random.choice(
        [
            random.randrange(len(content)),
            random.randrange(len(content)),
            random.choice([0, PAGE]) + random.randrange(152),
            page + random.randrange(32),
            page + node + random.randrange(80),
        ]
    )


def flip(file, content, at, random):
    file.seek(at)
    file.write(bytes([content[at] ^ 1 << random.randrange(8)]))


def flip_bits(file, random):
    content = file.read()
    for _ in range(random.choice([1, 4, 30, 200])):
        flip(file, content, some_offset(content, random), random)


def blocks_in(content, page):
    kind, lower = struct.unpack_from("<HH", content, page + 10)
    count = (lower - PAGE_HEADER) // 2 if kind == LEAF else 0
    for node in struct.unpack_from(f"<{count}H", content, page + PAGE_HEADER):
        size, overflows, key_size = struct.unpack_from("<IHH", content, page + node)
        at = page + node + 8 + key_size
        if overflows:
            at = struct.unpack_from("<Q", content, at)[0] * PAGE + PAGE_HEADER
        if key_size == BLOCK_KEY_BYTES and at < at + size <= len(content):
            yield at, size


def blocks(content):
    """Offsets and sizes. Free pages count too, and may bear the damage of an earlier round."""
    for page in tree_pages(content):
        with suppress(struct.error):
            yield from blocks_in(content, page)


def flip_in_blocks(file, random):
    """Leaves LMDB's structure whole, so the store is mended in place."""
    content = file.read()
    for start, size in random.choices(list(blocks(content)), k=random.choice([1, 10, 100])):
        flip(file, content, start + random.randrange(size), random)


def zero_pages(file, random):
    content = file.read()
    for _ in range(random.choice([1, 3, 20])):
        size = random.choice([512, PAGE])
        file.seek(some_offset(content, random) // size * size)
        file.write(bytes(size))


def misplace_pages(file, random):
    content = file.read()
    for _ in range(random.choice([1, 3, 20])):
        source, target = (some_offset(content, random) // PAGE * PAGE for _ in range(2))
        file.seek(target)
        file.write(content[source : source + PAGE])


def truncate(file, random):
    file.truncate(random.choice([0, PAGE, some_offset(file.read(), random)]))


def damage_wal(file, random):
    """The commits that are not folded yet are in the first pages."""
    content = file.read()
    at = random.randrange(random.choice([1, 4, 40]) * PAGE)
    how = random.choice(["flip", "zero", "truncate"])
    if how == "flip":
        flip(file, content, at, random)
    elif how == "zero":
        file.seek(at // PAGE * PAGE)
        file.write(bytes(random.choice([1, 100]) * PAGE))
    else:
        file.truncate(at)


EDITS = {
    "flip": flip_bits,
    "zero": zero_pages,
    "misplace": misplace_pages,
    "truncate": truncate,
    "flip-blocks": flip_in_blocks,
}
KINDS = [*EDITS, "old-file", "wal"]


class Damage:
    def __init__(self, lab, size, seed):
        self.random = random.Random(seed)
        self.cluster = Cluster(lab).form(size)
        self.nodes = self.cluster.nodes
        self.workload = Workload(self.cluster, seed=seed).start()

    def deal(self, kind):
        victim = self.random.choice(self.nodes)
        if kind in EDITS:
            self._edit(victim, EDITS[kind])
        elif kind == "wal":
            self._damage_wal(victim)
        else:
            self._put_back_old_file(victim)
        self.workload.wait_progress()
        self.cluster.wait_healthy(self.nodes)

    def finish(self):
        """Returns the history, or fails with what was wrong with it."""
        absent = self.random.choice(self.nodes)
        absent.kill()
        before = self._damage_found()
        with ThreadPoolExecutor() as pool:
            verdict = pool.submit(self.workload.finish)
            # Some damage to LMDB's pages shows only at a write. That is a second fault, under which
            # the queues rightly stop until the node is back.
            while wait([verdict], timeout=0.2).not_done:
                if not absent.running and self._damage_found() > before:
                    absent.launch()
        return verdict.result()

    def _damage_found(self):
        return sum(node.log.count("is damaged: ") for node in self.nodes)

    def _edit(self, victim, edit):
        wait_for(lambda: any(blocks(data_file(victim).read_bytes())), "a fold into its new store")
        # Blocks can be found only in a file that stands still.
        ends = [victim.kill, victim.stop] + [lambda: None] * (edit is not flip_in_blocks)
        self.random.choice(ends)()
        with data_file(victim).open("r+b", buffering=0) as file:
            edit(file, self.random)
        if not victim.running:
            victim.launch()
        self.workload.wait_progress()
        # It has served from the damaged store. Now it verifies all of it, as after any crash.
        kill(victim)
        with suppress(FileNotFoundError):
            (victim.data / "clean").unlink()
        victim.start()

    def _damage_wal(self, victim):
        """Only a crash leaves commits there, and the next start is the only one to read them."""
        wal = victim.data / "store" / "wal"
        wait_for(wal.exists, "the write-ahead file")
        self.workload.wait_progress()
        victim.kill()
        with wal.open("r+b", buffering=0) as file:
            damage_wal(file, self.random)
        victim.start()

    def _put_back_old_file(self, victim):
        self.random.choice([victim.kill, victim.stop])()
        old = data_file(victim).read_bytes()
        victim.start()
        self.cluster.wait_healthy(self.nodes)
        self.workload.wait_progress()
        victim.kill()
        data_file(victim).write_bytes(old)
        logged = len(victim.log)
        victim.start()
        assert "store aside" in victim.log[logged:]
