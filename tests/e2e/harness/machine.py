"""The faults of a node's machine that tests/machine/faulty_machine.c can give it."""

import mmap
import time

from harness.commands import BINARY

LIBRARY = BINARY.parent / "tests" / "machine" / "libfaulty_machine.so"
DAY_S = 24 * 3600
HURRY = 40


class Machine:
    """Takes effect from the node's next start. Its faults can then change while the node runs."""

    def __init__(self, node):
        assert LIBRARY.exists(), f"{LIBRARY} is missing: build with -DSHARDQ_TESTS=ON"
        path = node.log_path.with_suffix(".faults")
        path.write_bytes(bytes(32))
        with path.open("r+b") as file:
            self._words = memoryview(mmap.mmap(file.fileno(), 0)).cast("q")
        node.env = {
            "LD_PRELOAD": str(LIBRARY),
            "ASAN_OPTIONS": "verify_asan_link_order=0",
            "MACHINE_FAULTS": str(path),
        }

    def set_clock(self, ahead_s):
        self._words[0] = ahead_s

    def hang_disk(self, hangs=True):
        self._words[1] = hangs

    def hurry(self, seconds):
        """Returns once that many seconds have passed for a client. It works once."""
        self._words[2] = seconds * 10**9 // HURRY
        self._words[3] = time.monotonic_ns()
        time.sleep(seconds / HURRY)


def on_machines(cluster, count=3):
    """Forms the cluster, and returns each node's machine."""
    machines = {node: Machine(node) for node in [cluster.define() for _ in range(count)]}
    for node in machines:
        node.launch()
    cluster.wait_healthy()
    return machines
