"""One chaos run: a cluster under load, dealt faults from a shuffled deck until the time is up.

The seed fixes the order of the faults and their lengths. What a fault meets depends on timing, so a
seed repeats a run only roughly. events.log has every fault, on the clock of the histories.
"""

import random
import time
from collections import Counter
from contextlib import ExitStack, contextmanager, nullcontext

from harness import LOOPBACK, Cluster, Etcd, Security

from chaos.changes import CHANGES
from chaos.faults import CPU_FAULTS, NETWORK_FAULTS, PROCESS_FAULTS
from chaos.full_disk import full_disk
from chaos.kafka.workload import KafkaWorkload
from chaos.network import Network
from chaos.workload import Workload

FAULTS = PROCESS_FAULTS | CPU_FAULTS | NETWORK_FAULTS
# These begin on a healthy cluster, and end when it is healthy again.
EPISODES = CHANGES | {"full-disk": full_disk}
KINDS = [*FAULTS, *EPISODES]
SETTLE_S = 180
MOVE_RATE = "2MiB"  # slow enough for a fault to meet a move


class Run:
    """`kafka` adds Kafka's clients. `load` has further options of the Workload."""

    def __init__(self, lab, size, seed, kinds=KINDS, echo=False, secure=False, kafka=False, **load):
        self.lab = lab
        self.size = size
        self.kinds = list(kinds)
        self.echo = echo
        self.random = random.Random(seed)
        self.dealt = Counter()
        self.network = Network(lab) if NETWORK_FAULTS.keys() & self.kinds else None
        security = Security(lab) if secure else None
        flags = {"security": security} if secure else {"allow_anonymous": True}
        flags |= {"kafka": True} if kafka else {}
        self.etcd = Etcd(lab, [self._host() for _ in range(3)], security).start()
        self.cluster = Cluster(lab, etcd=self.etcd, host=self._host(), move_rate=MOVE_RATE, **flags)
        self.client_hosts = [self._host(), self._host()]
        self.members = []
        for _ in range(size):
            self.add_node()
        self.cluster.wait_healthy()
        self.workload = Workload(self.cluster, seed=seed, hosts=self.client_hosts, **load).start()
        self.kafka = KafkaWorkload(self.cluster, seed, self.client_hosts).start() if kafka else None
        self.kafka_events = []
        self.owners = []

    def _host(self):
        return self.network.add_host() if self.network else LOOPBACK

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
        # A queue's partitions take turns.
        self.owners = [
            self.cluster.owner(queue.name, self.dealt.total() % queue.partitions)
            for queue in self.workload.queues
        ]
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
        for node in self.members:
            assert node.running, f"{node} exited with {node.wait()}: see {node.log_path}"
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

    def settle(self):
        self.cluster.wait_healthy(self.members, timeout=SETTLE_S)
        for node in self.cluster.others(*self.members):
            node.kill()
        self.lab.check()

    # What the faults draw on.

    def add_node(self):
        self.members.append(self.cluster.add(host=self._host()))
        return self.members[-1]

    @contextmanager
    def refusals_allowed(self):
        kafka = self.kafka.refusals_allowed() if self.kafka else nullcontext()
        with self.workload.refusals_allowed(), kafka:
            yield

    def owner(self):
        return self.random.choice(self.owners)

    def node_but(self, other):
        return self.random.choice([node for node in self.members if node is not other])

    def some_of(self, processes):
        return self.random.sample(processes, self.random.randint(1, len(processes)))

    def hosts(self):
        return [process.host for process in self.members + self.etcd.members] + self.client_hosts

    def host_names(self, hosts):
        names = {process.host: process.name for process in self.members + self.etcd.members}
        names |= {host: f"clients{index + 1}" for index, host in enumerate(self.client_hosts)}
        return ",".join(names[host] for host in hosts)

    def pause(self, least_s, most_s):
        time.sleep(self.random.uniform(least_s, most_s))

    def note(self, *words):
        line = " ".join([f"{time.monotonic():.3f}", time.strftime("%H:%M:%S"), *map(str, words)])
        with (self.lab.folder / "events.log").open("a") as events:
            print(line, file=events)
        if self.echo:
            print(line, flush=True)
