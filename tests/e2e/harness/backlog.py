"""A numbered backlog, for tests that put messages in, do harm, and want the same ones out."""

from harness.waiting import TIMEOUT_S

# A large backlog takes long on a busy machine. This only decides when a test gives up.
SLOWEST_BYTES_PER_S = 250_000


class Backlog:
    def __init__(self, target, queue="kept", count=5000, size=100):
        self.queue = queue
        self.size = size
        self.bodies = []
        self.acknowledged = 0
        self.extend(target, count)

    @property
    def bytes(self):
        return len(self.bodies) * self.size

    @property
    def timeout(self):
        return TIMEOUT_S + self.bytes / SLOWEST_BYTES_PER_S

    def extend(self, target, count):
        seqs = range(len(self.bodies) + 1, len(self.bodies) + count + 1)
        bodies = [f"{seq} ".ljust(self.size, "x") for seq in seqs]
        self.bodies += bodies
        done = target.run("enqueue", self.queue, stdin="\n".join(bodies), timeout=self.timeout)
        assert done.lines == [str(seq) for seq in seqs]
        self.acknowledged = len(self.bodies)

    def drain(self, target):
        """Dequeues everything, which must be exactly what went in."""
        done = target.run("dequeue", self.queue, "--all", timeout=self.timeout)
        assert done.lines == self.bodies
