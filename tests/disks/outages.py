"""Nodes under load whose disks fail: power cuts on all at once, crashes and I/O errors.

A fault strikes at a chosen write or sync, counted over all nodes. None may cost an acknowledged
message, or make a node think that its store is damaged.
"""

import random
import re

from harness import Cluster, Node, wait_for

from chaos.workload import Workload
from disks.killing import kill
from disks.power import Fault, Switch, VolatileDisk

FAULTS = {
    "cut": Fault.STOP,
    "crash": Fault.STOP,  # what was not synced stays in the cache, for a later cut to take
    "write-error": Fault.WRITE_ERROR,
    "sync-error": Fault.SYNC_ERROR,
}

# Every node takes at least this many steps of each kind in its first start.
FIRST_START_STEPS = 8


class Outages:
    def __init__(self, lab, size, seed, shares_kept=(0, 0.1, 0.5, 0.9)):
        self.shares_kept = shares_kept
        self.seed = seed
        self.random = random.Random(seed)
        self.switch = Switch(lab)
        self.cluster = Cluster(lab) if size > 1 else None
        if self.cluster:
            self.nodes = [self.cluster.define() for _ in range(size)]
        else:
            self.nodes = [Node(lab, lab.name("standalone"))]
        self.target = self.cluster or self.nodes[0]
        self.disks = [VolatileDisk(node, self.switch) for node in self.nodes]
        self.workload = None

    def deal(self, kind, early=False):
        """An early fault meets the nodes as they start, and any other in full flow."""
        if not early:
            self.serve()
        most = self.random.choice([4, 20, 60]) * len(self.nodes)
        if not self.workload:
            most = FIRST_START_STEPS * len(self.nodes)
        self.strike(kind, self.random.randint(1, most))

    def strike(self, kind, steps):
        self.switch.arm(FAULTS[kind], steps)
        self._launch()
        wait_for(lambda: self.switch.struck or self._check_running(), f"the {kind}")
        if FAULTS[kind] != Fault.STOP:
            (victim,) = [node for node in self.nodes if node.pid == self.switch.struck]
            self._await_reaction(victim)
        for node in self.nodes:
            kill(node)
        self.switch.arm(Fault.NONE)
        if kind == "cut":
            self._lose_power()

    def serve(self):
        """Returns once every client is being answered."""
        self._launch()
        for node in self.nodes:
            node.wait_until("/readyz")
        if self.workload:
            self.workload.wait_progress()
        else:
            self.workload = Workload(self.target, seed=self.seed).start()

    def finish(self):
        """Returns the history, or fails with what was wrong with it."""
        self.serve()
        calls = self.workload.finish()
        for node in self.nodes:
            alarms = re.findall(r".*(?<! 0) damaged.*", node.log)
            assert not alarms, alarms
        return calls

    def _await_reaction(self, victim):
        """An error in the store stops the node. It may do without its metadata, or the copy."""

        def since():
            return victim.log.rpartition("volatile_disk: struck at ")[2]

        def complained():
            return "Input/output error" in since()

        def carries_on():
            return complained() or (self.cluster and victim.get("/readyz")[0] == 200)

        in_store = since().startswith("/folder/store")
        wait_for(lambda: not victim.running or (not in_store and carries_on()), since)
        assert victim.running or (victim.wait() == 1 and complained()), since()

    def _launch(self):
        for node in self.nodes:
            if not node.running:
                node.launch()

    def _check_running(self):
        for node in self.nodes:
            assert node.running or self.switch.struck, f"{node} exited:\n{node.log[-2000:]}"

    def _lose_power(self):
        if self.cluster and self.random.random() < 0.2:
            self.cluster.etcd.kill()
            self.cluster.etcd.start()
        for disk in self.disks:
            disk.lose_power(self.random, self.random.choice(self.shares_kept))
