"""Hosts with networks of their own on one bridge, and nftables rules that cut them apart.

Each namespace is held by a process of the lab and goes with it. The machine's own network is never
touched, so any number of runs can use the same addresses. It needs root.
"""

import os
import subprocess

from harness import Host, wait_for

RULES = """
table ip chaos {
    set unheard { type ipv4_addr; }
    chain input { type filter hook input priority 0; ip saddr @unheard drop; }
}
"""


def available():
    return subprocess.run(["unshare", "--net", "true"], capture_output=True).returncode == 0


def configure(host, program, script):
    command = {"ip": ["ip", "-batch", "-"], "nft": ["nft", "--file", "-"]}[program]
    subprocess.run([*host.enter, *command], input=script, text=True, check=True)


def namespace(lab, ip):
    """A host with no device yet, and the process that holds its network."""
    holder = lab.spawn("unshare", "--net", "sleep", "infinity", name="namespace")
    path = f"/proc/{holder.pid}/ns/net"
    wait_for(lambda: os.readlink(path) != os.readlink("/proc/self/ns/net"), "a namespace")
    return Host(ip, ("nsenter", f"--net={path}")), holder.pid


class Network:
    def __init__(self, lab):
        self.lab = lab
        self.hosts = []
        self.switch, _ = namespace(lab, "")
        configure(self.switch, "ip", "link add name switch up type bridge")

    def add_host(self):
        number = len(self.hosts) + 1
        host, pid = namespace(self.lab, f"10.77.{number // 250}.{number % 250 + 1}")
        cable = f"link add name port{number} up master switch type veth peer name eth0 netns {pid}"
        configure(self.switch, "ip", cable)
        configure(
            host, "ip", f"address add {host.ip}/16 dev eth0\nlink set eth0 up\nlink set lo up"
        )
        configure(host, "nft", RULES)
        self.hosts.append(host)
        return host

    def drop(self, senders, receivers):
        """Packets in this one direction vanish."""
        addresses = ", ".join(sender.ip for sender in senders)
        for receiver in receivers:
            configure(receiver, "nft", f"add element ip chaos unheard {{ {addresses} }}")

    def reset(self, host, peers):
        """Aborts the host's connections to the peers."""
        assert host in self.hosts, f"{host} is not a namespace of this network"
        chosen = " or ".join(f"dst {peer.ip}" for peer in peers)
        command = [*host.enter, "ss", "--kill", "--tcp", "--numeric", chosen]
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True)

    def restore(self, receivers):
        for receiver in receivers:
            configure(receiver, "nft", "flush set ip chaos unheard")
