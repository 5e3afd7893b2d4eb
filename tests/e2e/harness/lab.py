"""The owner of a run's folder, ports and processes. Leaving it ends them and reads their logs."""

import shutil
import socket
import subprocess
from collections import Counter
from contextlib import suppress
from pathlib import Path

from harness.node import Node
from harness.process import LOOPBACK, Process


class Lab:
    def __init__(self, folder, keep_data=False):
        self.folder = Path(folder)
        self.keep_data = keep_data
        self.processes = []
        self._names = Counter()
        self._reservations = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in reversed(self.processes):
            process.kill()
        for reservation in self._reservations:
            reservation.close()
        if not self.keep_data:
            for data in self.folder.glob("*.data"):
                shutil.rmtree(data)
        self.check()

    def check(self):
        defects = [defect for process in self.processes for defect in process.defects()]
        assert not defects, "\n".join(defects)

    def name(self, stem):
        self._names[stem] += 1
        return f"{stem}{self._names[stem]}"

    def port(self):
        """A free port that stays ours while its server is down.

        The kernel gives a bound port to nobody else, yet lets a server with SO_REUSEADDR listen.
        """
        reservation = socket.socket()
        reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reservation.bind((LOOPBACK.ip, 0))
        self._reservations.append(reservation)
        return reservation.getsockname()[1]

    def ports(self, count):
        """A range of consecutive free ports, each reserved as port() reserves one."""
        while True:
            first = self.port()
            with suppress(OSError, OverflowError):
                for number in range(first + 1, first + count):
                    reservation = socket.socket()
                    self._reservations.append(reservation)
                    # Without SO_REUSEADDR the bind fails on a port that another test has reserved.
                    reservation.bind((LOOPBACK.ip, number))
                    reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                return range(first, first + count)

    def spawn(self, *command, stdin=subprocess.DEVNULL, name="command", **options):
        """Starts any program. `stdin` is text, bytes, or what subprocess takes."""
        process = Process(self, self.name(name), command, **options)
        if not isinstance(stdin, str | bytes):
            return process.launch(stdin)
        path = self.folder / f"{process.name}.in"
        path.write_bytes(stdin.encode() if isinstance(stdin, str) else stdin)
        with path.open("rb") as file:
            return process.launch(file)

    def standalone(self, **settings):
        return Node(self, self.name("standalone"), **settings).start()
