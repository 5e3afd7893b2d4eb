"""shardq dev-cluster: one command gives a cluster to try things on, and leaves nothing running."""

import json
import os
import signal
import socket
from pathlib import Path

import pytest
from harness import BINARY, shardq, wait_for

PORTS = 10  # for etcd and four nodes


@pytest.fixture
def port(lab):
    """The first node's. The two below it are etcd's."""
    return lab.ports(PORTS)[2]


@pytest.fixture
def command(lab, port):
    return ["dev-cluster", "--data", lab.folder / "dev cluster.data", "--port", port]


class DevCluster:
    def __init__(self, lab, command, env=None):
        self.process = lab.spawn(BINARY, *command, "--json", env=env)
        wait_for(lambda: "Ctrl-C" in self.process.log or not self.process.running, "the cluster")
        assert self.process.running, self.process.log

    @property
    def members(self):
        return {member["name"]: member for member in map(json.loads, self.process.lines)}

    def run(self, *arguments):
        servers = [member["address"] for member in self.members.values() if member["zone"]]
        return shardq(*arguments, "--server", ",".join(servers))

    def wait_healthy(self, count):
        def nodes():
            (status,) = self.run("status", "--json").objects
            return status["healthy"] and len(status["nodes"]) == count and status["nodes"]

        return wait_for(nodes, f"{count} healthy nodes")

    def any_alive(self):
        return any(is_alive(member["pid"]) for member in self.members.values())

    def interrupt(self):
        self.process.signal(signal.SIGINT)
        self.process.finish()
        assert not self.any_alive()


def is_alive(pid):
    """Its first thread may be a zombie while another, in a sync, still holds its sockets."""
    try:
        stat = Path(f"/proc/{pid}/stat").read_text()
        return stat.rpartition(")")[2].split()[0] != "Z" or len(os.listdir(f"/proc/{pid}/task")) > 1
    except (FileNotFoundError, ProcessLookupError):
        return False


def test_it_survives_a_killed_node_and_starts_it_again_when_asked(lab, command, port):
    cluster = DevCluster(lab, command, env={"ETCD_NAME": "other"})
    assert cluster.members["n1"]["address"] == f"127.0.0.1:{port}"
    assert f"SHARDQ_SERVER=127.0.0.1:{port},127.0.0.1:{port + 2}," in cluster.process.log
    assert sorted(node["zone"] for node in cluster.wait_healthy(3)) == ["a", "b", "c"]
    cluster.run("enqueue", "jobs", "one", "two")

    os.kill(cluster.members["n1"]["pid"], signal.SIGKILL)
    wait_for(lambda: "n1 is down" in cluster.process.log, "the report")
    assert cluster.run("dequeue", "jobs", "--all").lines == ["one", "two"]

    cluster.process.signal(signal.SIGUSR1)
    wait_for(lambda: len(cluster.process.lines) == 8, "the new pids")
    cluster.wait_healthy(3)
    cluster.interrupt()


def test_it_restarts_on_the_same_data_and_grows_but_does_not_shrink(lab, command):
    cluster = DevCluster(lab, command)
    cluster.run("enqueue", "jobs", "kept")
    cluster.interrupt()
    assert "a cluster of 3 nodes" in shardq(*command, "--nodes", 2, status=2).stderr

    cluster = DevCluster(lab, [*command, "--nodes", 4])
    cluster.wait_healthy(4)
    assert cluster.run("dequeue", "jobs").lines == ["kept"]
    cluster.interrupt()


def test_it_adds_a_node_while_it_serves_if_the_ports_are_free(lab, command, port):
    cluster = DevCluster(lab, [*command, "--nodes", 1])
    assert f"kill -USR2 {cluster.process.pid}" in cluster.process.log
    cluster.run("enqueue", "jobs", "kept")
    with socket.create_server(("127.0.0.1", port + 3)):
        cluster.process.signal(signal.SIGUSR2)
        wait_for(lambda: f":{port + 3}: Address already" in cluster.process.log, "the refusal")
    cluster.process.signal(signal.SIGUSR2)
    wait_for(lambda: "n2" in cluster.members, "the new node")
    cluster.wait_healthy(2)
    assert cluster.run("dequeue", "jobs").lines == ["kept"]
    cluster.interrupt()


def test_one_node_is_enough_and_nothing_outlives_the_command(lab, command):
    cluster = DevCluster(lab, [*command, "--nodes", 1])
    assert cluster.run("enqueue", "jobs", "one").lines == ["1"]
    assert "is in use" in shardq(*command, status=1).stderr
    cluster.process.kill()
    wait_for(lambda: not cluster.any_alive(), "the children to end")
    assert list(DevCluster(lab, command).members) == ["etcd", "n1"]


def test_without_etcd_it_says_how_to_install_it(lab, command):
    result = shardq(*command, env={"PATH": str(lab.folder)}, status=1)
    assert "apt-get install etcd-server" in result.stderr


def test_a_port_that_is_taken_or_given_twice_is_named(command, port):
    with socket.create_server(("127.0.0.1", port + 3)):
        assert f"127.0.0.1:{port + 3}" in shardq(*command, status=1).stderr
    assert "--etcd-port" in shardq(*command, "--etcd-port", port + 1, status=2).stderr


def test_a_node_that_cannot_start_is_quoted(command):
    result = shardq(*command, env={"SHARDQ_MAX_MEMORY": "plenty"}, status=1)
    assert "plenty" in result.stderr


def test_each_node_gets_a_kafka_port_if_asked(lab, command):
    ports = lab.ports(2)
    cluster = DevCluster(lab, [*command, "--nodes", "2", "--kafka-port", ports[0]])
    cluster.wait_healthy(2)
    listing = "\n".join(lab.spawn("kcat", "-b", f"127.0.0.1:{ports[1]}", "-L").finish())
    assert all(f"at 127.0.0.1:{port}" in listing for port in ports)
    cluster.interrupt()
