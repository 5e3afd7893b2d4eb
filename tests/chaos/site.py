"""A cluster with its own etcd, and all that the faults draw on."""

import time

from harness import LOOPBACK, Cluster, Etcd, Security

SETTLE_S = 180
MOVE_RATE = "2MiB"  # slow enough for a fault to meet a move


class Stage:
    """What the parts of a run share. Without a `network`, everything runs on loopback."""

    def __init__(self, lab, random, network, echo):
        self.lab = lab
        self.random = random
        self.network = network
        self.echo = echo

    def new_host(self):
        return self.network.add_host() if self.network else LOOPBACK

    def some_of(self, processes):
        return self.random.sample(processes, self.random.randint(1, len(processes)))

    def pause(self, least_s, most_s):
        time.sleep(self.random.uniform(least_s, most_s))

    def note(self, *words):
        line = " ".join([f"{time.monotonic():.3f}", time.strftime("%H:%M:%S"), *map(str, words)])
        with (self.lab.folder / "events.log").open("a") as events:
            print(line, file=events)
        if self.echo:
            print(line, flush=True)


class Site(Stage):
    """`guests` are the hosts of further clients, which its network faults hit too."""

    def __init__(self, lab, random, network, echo, size, secure=False, guests=(), **flags):
        super().__init__(lab, random, network, echo)
        self.size = size
        security = Security(lab) if secure else None
        flags |= {"security": security} if secure else {"allow_anonymous": True}
        self.etcd = Etcd(lab, [self.new_host() for _ in range(3)], security).start()
        host = self.new_host()
        self.cluster = Cluster(lab, etcd=self.etcd, host=host, move_rate=MOVE_RATE, **flags)
        self.load_hosts = [self.new_host(), self.new_host()]
        self.client_hosts = [*self.load_hosts, *guests]
        self.members = []
        self.owners = []
        for _ in range(size):
            self.add_node()
        self.cluster.wait_healthy()

    def find_owners(self, queues, turn):
        """A queue's partitions take turns."""
        self.owners = [self.cluster.owner(queue.name, turn % queue.partitions) for queue in queues]

    def check_running(self):
        for node in self.members:
            assert node.running, f"{node} exited with {node.wait()}: see {node.log_path}"

    def settle(self):
        self.cluster.wait_healthy(self.members, timeout=SETTLE_S)
        for node in self.cluster.others(*self.members):
            node.kill()
        self.lab.check()

    def add_node(self):
        self.members.append(self.cluster.add(host=self.new_host()))
        return self.members[-1]

    def owner(self):
        return self.random.choice(self.owners)

    def node_but(self, other):
        return self.random.choice([node for node in self.members if node is not other])

    def hosts(self):
        return [process.host for process in self.members + self.etcd.members] + self.client_hosts

    def host_names(self, hosts):
        names = {process.host: process.name for process in self.members + self.etcd.members}
        names |= {host: f"clients{index + 1}" for index, host in enumerate(self.client_hosts)}
        return ",".join(names[host] for host in hosts)
