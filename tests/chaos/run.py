"""One chaos run: a cluster under load, dealt faults from a shuffled deck until the time is up.

The seed fixes the order of the faults and their lengths. What a fault meets depends on timing, so a
seed repeats a run only roughly. events.log has every fault, on the clock of the histories.
"""

import random
import time
from collections import Counter
from contextlib import ExitStack, contextmanager, nullcontext

from chaos.changes import CHANGES
from chaos.faults import CPU_FAULTS, NETWORK_FAULTS, PROCESS_FAULTS
from chaos.full_disk import full_disk
from chaos.kafka.workload import KafkaWorkload
from chaos.network import Network
from chaos.site import Site
from chaos.workload import Workload

FAULTS = PROCESS_FAULTS | CPU_FAULTS | NETWORK_FAULTS
# These begin on a healthy cluster, and end when it is healthy again.
EPISODES = CHANGES | {"full-disk": full_disk}
KINDS = [*FAULTS, *EPISODES]


class Run(Site):
    """`kafka` adds Kafka's clients. `load` has further options of the Workload."""

    def __init__(self, lab, size, seed, kinds=KINDS, echo=False, secure=False, kafka=False, **load):
        self.kinds = list(kinds)
        self.dealt = Counter()
        network = Network(lab) if NETWORK_FAULTS.keys() & self.kinds else None
        flags = {"kafka": True} if kafka else {}
        super().__init__(lab, random.Random(seed), network, echo, size, secure, **flags)
        self.workload = Workload(self.cluster, seed=seed, hosts=self.load_hosts, **load).start()
        self.kafka = KafkaWorkload(self.cluster, seed, self.load_hosts).start() if kafka else None
        self.kafka_events = []

    def play(self, seconds):
        deadline = time.monotonic() + seconds
        deck = []
        while time.monotonic() < deadline:
            deck = deck or self.random.sample(self.kinds, len(self.kinds))
            self.deal(deck.pop())

    def finish(self):
        """Returns the history, or fails with what was wrong with it."""
        self.settle()
        self.note("draining the queues")
        if self.kafka:
            self.kafka_events = self.kafka.finish()
        return self.workload.finish()

    def deal(self, kind):
        self.find_owners(self.workload.queues, self.dealt.total())
        self.dealt[kind] += 1
        self.note(f"-- {kind}; the owners are", self.owners)
        if kind in EPISODES:
            # Two lost disks at once are more than the replicas cover.
            self.settle()
            EPISODES[kind](self)
            self.settle()
        else:
            self._suffer(kind)
        self.workload.wait_progress()
        if self.kafka:
            self.kafka.wait_progress()
        self.check_running()
        self.pause(0, 1)

    def _suffer(self, kind):
        with ExitStack() as faults:
            faults.enter_context(FAULTS[kind](self))
            self.pause(0.1, 3)
            if self.random.random() < 0.3:
                second = self.random.choice([each for each in self.kinds if each in FAULTS])
                faults.enter_context(FAULTS[second](self))
                self.pause(0.1, 2)
        self.note("healed")

    @contextmanager
    def refusals_allowed(self):
        kafka = self.kafka.refusals_allowed() if self.kafka else nullcontext()
        with self.workload.refusals_allowed(), kafka:
            yield
