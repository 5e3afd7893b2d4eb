"""A small file system that only the processes on its host can see. It needs root.

Its mount namespace is held by a process of the lab and goes with it, so nothing stays mounted.
"""

import errno
import os
import subprocess
from pathlib import Path

from harness.process import LOOPBACK, Host
from harness.waiting import wait_for


class Volume:
    @staticmethod
    def available():
        return subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode == 0

    def __init__(self, lab, size):
        self.path = lab.folder / lab.name("volume")
        self.path.mkdir()
        script = 'mount -t tmpfs -o "size=$0" tmpfs "$1" && echo mounted && exec sleep infinity'
        holder = lab.spawn("unshare", "--mount", "sh", "-c", script, size, self.path, name="mount")
        wait_for(lambda: holder.lines, lambda: f"a tmpfs: {holder.log}")
        self.host = Host(LOOPBACK.ip, ("nsenter", f"--mount=/proc/{holder.pid}/ns/mnt"))
        self.inside = Path(f"/proc/{holder.pid}/root{self.path}")

    @property
    def settings(self):
        """For a node that keeps its data here."""
        return {"host": self.host, "data": self.path / "data"}

    def free_bytes(self):
        usage = os.statvfs(self.inside)
        return usage.f_bavail * usage.f_frsize

    def fill(self):
        """Takes every free byte, as another program might."""
        with (self.inside / "filler").open("ab", buffering=0) as filler:
            try:
                while True:
                    filler.write(bytes(1 << 20))
            except OSError as error:
                assert error.errno == errno.ENOSPC

    def make_room(self):
        (self.inside / "filler").unlink()
