"""Disks that lose what was not synced. volatile_disk.c is the half that lives in the server."""

import mmap
import os
import shutil
import struct
from enum import IntEnum

from harness import BINARY

LIBRARY = BINARY.parent / "tests" / "disks" / "libvolatile_disk.so"
SECTOR = 512


class Fault(IntEnum):
    NONE = 0
    STOP = 1
    WRITE_ERROR = 2
    SYNC_ERROR = 3


class Switch:
    """Shared by all disks, so that they fail at one instant."""

    def __init__(self, lab):
        self.path = lab.folder / lab.name("switch")
        self.path.write_bytes(bytes(4 * struct.calcsize("q")))
        with self.path.open("r+b") as file:
            self.words = memoryview(mmap.mmap(file.fileno(), 0)).cast("q")

    def arm(self, fault, steps=0):
        """The fault strikes at that many more writes or syncs."""
        self.words[1] = Fault.NONE
        self.words[2] = 0
        self.words[0] = steps
        self.words[1] = fault

    @property
    def struck(self):
        """The pid that met the fault, or 0."""
        return self.words[2]

    def ignore_syncs(self):
        self.words[3] = 1


class VolatileDisk:
    """Takes over the data folder of a node that has not yet run."""

    def __init__(self, node, switch):
        assert LIBRARY.exists(), f"{LIBRARY} is missing: build with -DSHARDQ_TESTS=ON"
        self.root = node.data.resolve()
        self.platter = self.root.with_suffix(".platter.data")
        node.data = node.settings["data"] = self.root / "folder"
        node.env = {
            "LD_PRELOAD": str(LIBRARY),
            "ASAN_OPTIONS": "verify_asan_link_order=0",
            "DISK_ROOT": str(self.root),
            "DISK_PLATTER": str(self.platter),
            "DISK_SWITCH": str(switch.path),
        }
        self._install({})

    def lose_power(self, random, kept, sectors_kept=None):
        """Each unsynced sector, file size and folder is new with the chance `kept`, or else old."""
        cached = {path.stat().st_ino: path for path in [self.root, *self.root.rglob("*")]}

        def survives(chance=kept):
            return random.random() < chance

        def sector_survives():
            return survives(kept if sectors_kept is None else sectors_kept)

        def folder(inode):
            entries = self._synced_entries(inode)
            if inode in cached and survives():
                paths = cached[inode].iterdir()
                entries = {path.name: (path.stat().st_ino, path.is_dir()) for path in paths}
            return {
                name: folder(number) if is_folder else file(number)
                for name, (number, is_folder) in sorted(entries.items())
            }

        def file(inode):
            old = self._synced_bytes(inode)
            new = cached[inode].read_bytes() if inode in cached else old
            return tear(old, new, len(new if survives() else old), sector_survives)

        tree = folder(self.root.stat().st_ino)
        shutil.rmtree(self.root)
        shutil.rmtree(self.platter)
        self._install(tree)

    def synced(self, path):
        return self._synced_bytes(path.stat().st_ino)

    def has_synced_name(self, path):
        """Whether the whole way to it would outlast a power cut."""
        if path == self.root:
            return True
        inode, _ = self._synced_entries(path.parent.stat().st_ino).get(path.name, (None, None))
        return inode == path.stat().st_ino and self.has_synced_name(path.parent)

    def _synced_bytes(self, inode):
        path = self.platter / str(inode)
        return path.read_bytes() if path.exists() else b""

    def _synced_entries(self, inode):
        path = self.platter / f"{inode}.list"
        lines = path.read_text().splitlines() if path.exists() else []
        return {name: (int(number), kind == "d") for number, kind, name in map(str.split, lines)}

    def _install(self, tree):
        self.platter.mkdir()
        self._write_synced(self.root, tree)

    def _write_synced(self, path, content):
        """Returns the line for its parent's list."""
        if isinstance(content, dict):
            path.mkdir()
            lines = [self._write_synced(path / name, each) for name, each in content.items()]
            (self.platter / f"{path.stat().st_ino}.list").write_text("".join(lines))
        else:
            path.write_bytes(content)
            (self.platter / f"{path.stat().st_ino}").write_bytes(content)
            os.link(path, self.platter / f"{path.stat().st_ino}.pin")
        return f"{path.stat().st_ino} {'d' if path.is_dir() else 'f'} {path.name}\n"


def tear(old, new, size, survives):
    torn = bytearray(old[:size].ljust(size, b"\0"))
    for at in range(0, min(size, len(new)), SECTOR):
        sector = new[at : min(at + SECTOR, size)]
        if sector != torn[at : at + len(sector)] and survives():
            torn[at : at + len(sector)] = sector
    return bytes(torn)
