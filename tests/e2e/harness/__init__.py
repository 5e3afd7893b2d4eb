"""Runs real shardq and etcd processes for end-to-end tests, chaos runs and measurements.

node = lab.standalone(max_disk="64MiB")            # keywords become flags
node.run("enqueue", "q", stdin="a\\nb\\n").lines     # fails unless it exits with `status` (0)
node.run("dequeue", "empty", status=3).stderr
node.json("queue", "show", "q")["depth"]
node.kill(); node.wipe(); node.start()             # also stop, restart, freeze, thaw

cluster = Cluster(lab, etcd_members=3, replace_after="2s").form(5)
cluster.owner("q").freeze()
cluster.add(zone="b"); cluster.wait_healthy()
cluster.add(program=other_build)                   # also for Cluster, standalone, run and spawn
wait_for(lambda: cluster.json("status")["epoch"] > 1, "a new epoch")
"""

from harness.backlog import Backlog
from harness.cluster import Cluster
from harness.commands import BINARY, ROOT, Client, Result, shardq
from harness.etcd import Etcd
from harness.lab import Lab
from harness.node import Node
from harness.process import LOOPBACK, Host, Process
from harness.security import Authority, Security
from harness.waiting import wait_for

__all__ = [
    "BINARY",
    "LOOPBACK",
    "ROOT",
    "Authority",
    "Backlog",
    "Client",
    "Cluster",
    "Etcd",
    "Host",
    "Lab",
    "Node",
    "Process",
    "Result",
    "Security",
    "shardq",
    "wait_for",
]
