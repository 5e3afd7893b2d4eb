"""Nodes named n1, n2, ... on one etcd. Commands run on a cluster are given every node's address."""

from harness.commands import BINARY, Client
from harness.etcd import Etcd
from harness.node import Node
from harness.process import LOOPBACK
from harness.waiting import TIMEOUT_S, wait_for


class Cluster(Client):
    """`settings` are flags for every node. `host` is where its commands run.

    `program` runs its commands, and each node that is not given another.
    """

    def __init__(
        self,
        lab,
        etcd_members=1,
        etcd=None,
        host=LOOPBACK,
        security=None,
        program=BINARY,
        **settings,
    ):
        self.lab = lab
        self.host = host
        self.security = security
        self.program = program
        self.etcd = etcd or Etcd(lab, [LOOPBACK] * etcd_members, security).start()
        self.settings = {"security": security} | self.etcd.client_settings | settings
        self.nodes = []

    def __getitem__(self, name):
        return {node.name: node for node in self.nodes}[name]

    @property
    def servers(self):
        """Those that can answer come first."""
        nodes = sorted(self.nodes, key=lambda node: node.frozen or not node.running)
        return ",".join(node.address for node in nodes)

    @property
    def kafka(self):
        """The nodes' Kafka addresses, as a client's bootstrap servers."""
        return ",".join(node.kafka for node in self.nodes if node.kafka)

    def define(self, **settings):
        """A further node, not yet started."""
        name = self.lab.name("n")
        common = {"etcd": self.etcd.urls, "node_id": name, "program": self.program} | self.settings
        self.nodes.append(Node(self.lab, name, **(common | settings)))
        return self.nodes[-1]

    def add(self, **settings):
        return self.define(**settings).launch()

    def form(self, count, **settings):
        """Adds `count` nodes and waits until the cluster is healthy with them."""
        for _ in range(count):
            self.add(**settings)
        self.wait_healthy()
        return self

    def status(self):
        """None if no node answers."""
        result = self.run("status", "--json", "--timeout", "3s", status=None)
        return result.objects[0] if result.lines else None

    def wait_status(self, condition, what, timeout=TIMEOUT_S):
        """Returns the first status that meets the condition."""

        def met():
            defects = [defect for node in self.nodes for defect in node.defects()]
            assert not defects, "\n".join(defects)
            status = self.status()
            return status if status and condition(status) else None

        return wait_for(met, lambda: f"{what}: {self.status()}", timeout)

    def wait_healthy(self, members=None, timeout=TIMEOUT_S):
        """Waits for health with exactly these members, by default the nodes that are running."""

        def healthy(status):
            nodes = members or [node for node in self.nodes if node.running]
            present = {member["id"] for member in status["nodes"]}
            settled = status["healthy"] and not status["changing"]
            return settled and present == {node.name for node in nodes}

        return self.wait_status(healthy, "a healthy cluster", timeout)

    def stored_bytes(self):
        return {member["id"]: member["stored_bytes"] for member in self.json("status")["nodes"]}

    def placement(self):
        """For each shard, the set of its replicas' names."""
        return [set(replicas) for replicas in self.json("ring", "show")["shards"]]

    def partition(self, queue, index=0):
        return self.json("queue", "show", queue)["partitions"][index]

    def owner(self, queue, index=0):
        return self[wait_for(lambda: self.partition(queue, index)["owner"], f"{queue}'s owner")]

    def others(self, *nodes):
        """The running nodes but for these."""
        return [node for node in self.nodes if node.running and node not in nodes]
