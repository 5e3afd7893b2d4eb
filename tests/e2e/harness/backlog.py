"""A numbered backlog, for tests that put messages in, do harm, and want the same ones out."""


class Backlog:
    def __init__(self, target, queue="kept", count=5000, size=100):
        self.queue = queue
        self.size = size
        self.bodies = []
        self.extend(target, count)

    @property
    def bytes(self):
        return len(self.bodies) * self.size

    def extend(self, target, count):
        seqs = range(len(self.bodies) + 1, len(self.bodies) + count + 1)
        bodies = [f"{seq} ".ljust(self.size, "x") for seq in seqs]
        acknowledged = target.run("enqueue", self.queue, stdin="\n".join(bodies)).lines
        assert acknowledged == [str(seq) for seq in seqs]
        self.bodies += bodies

    def drain(self, target):
        """Dequeues everything, which must be exactly what went in."""
        assert target.run("dequeue", self.queue, "--all").lines == self.bodies
