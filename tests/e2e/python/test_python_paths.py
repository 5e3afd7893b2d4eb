"""The Python package finds a live path to its own cluster, and uses no path to another.

A short timeout shows that a path is found well before a dead one would be given up, after 10 s.
"""

import re
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import shardq
from harness import LOOPBACK, ROOT, Authority, Cluster, Node, wait_for
from harness.last_release import RELEASED, THIS_BUILD
from harness.tunnel import Tunnel

from python.reading import bodies

SOON_S = 6


@pytest.fixture
def names(monkeypatch):
    """Names under .test, each with the ports that it stands for, or a function that gives them."""
    table, real = {}, socket.getaddrinfo

    def getaddrinfo(host, port, *arguments, **options):
        if not host.rstrip(".").endswith(".test"):
            return real(host, port, *arguments, **options)
        if not (ports := table[host]() if callable(table[host]) else table[host]):
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", (LOOPBACK.ip, it)) for it in ports]

    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
    return table


@pytest.fixture
def mute():
    """The port of something that accepts connections and says nothing, as a frozen node does."""
    with socket.create_server((LOOPBACK.ip, 0)) as listener:
        yield listener.getsockname()[1]


def launch_with_tls(lab, cert, key, ca):
    """It does not wait for the node, since the client does."""
    return Node(lab, "tls", tls_cert=cert, tls_key=key, tls_ca=ca).launch()


def port_of(node):
    return int(node.address.rpartition(":")[2])


@pytest.mark.parametrize(
    "version",
    [THIS_BUILD, pytest.param(RELEASED, marks=pytest.mark.last_release)],
    ids=["this build", "released nodes"],
)
def test_an_advertised_address_that_leads_to_another_server_is_not_used(lab, version):
    stranger = lab.standalone(program=version.program)
    stranger.run("queue", "create", "q")
    with Tunnel(stranger.address) as advertised, Tunnel(None) as tunnel:
        ours = lab.standalone(program=version.program, advertise=advertised.address)
        tunnel.upstream = ours.address
        with shardq.Client(tunnel.address) as client, ThreadPoolExecutor(1) as pool:
            queue = client.queue("q")
            queue.enqueue("a")
            tunnel.upstream = None
            tunnel.cut()
            peeking = pool.submit(queue.peek)
            wait_for(lambda: peeking.done() or advertised.connections > 2, "it to be turned down")
            tunnel.upstream = ours.address
            queue.enqueue("b")
            assert bodies(peeking.result()) == ["a"]
    assert ours.run("dequeue", "q", "--all").lines == ["a", "b"]
    stranger.run("dequeue", "q", status=3)


@pytest.mark.last_release
def test_released_nodes_that_it_has_only_heard_of_are_used_once_they_show_its_queue(lab):
    cluster = Cluster(lab, program=RELEASED.program, replicas=2).form(2)
    with Tunnel(cluster["n1"].address) as tunnel, shardq.Client(tunnel.address) as client:
        client.queue("q").enqueue("a")
        tunnel.upstream = None
        tunnel.cut()
        assert client.queue("q").enqueue("b").seq == 2
        assert [message.id for message in client.queue("q").peek(2)] == [None, None]


def test_a_connection_that_a_balancer_has_forgotten_is_replaced(lab):
    with Tunnel(None) as tunnel:
        tunnel.upstream = lab.standalone(advertise=tunnel.address).address
        with shardq.Client(tunnel.address, timeout=SOON_S) as client:
            queue = client.queue("q")
            queue.enqueue("a")
            tunnel.forget()
            assert queue.enqueue("b").seq == 2
            tunnel.forget()
            assert bodies(queue.dequeue(9)) == ["a", "b"]


def test_a_dial_that_a_balancer_sends_nowhere_is_joined_by_another(node, queue, mute):
    balancer = Tunnel(node.address, first=f"{LOOPBACK.ip}:{mute}")
    with balancer, shardq.Client(balancer.address, timeout=SOON_S) as client:
        assert client.queue(queue.name).enqueue("a").seq == 1


def test_a_balancer_is_asked_again_when_its_node_is_of_no_help(lab):
    cluster = Cluster(lab, replicas=1).form(1)
    cut_off = cluster.define(etcd=f"http://{LOOPBACK.ip}:{lab.port()}").start()
    balancer = Tunnel(cluster["n1"].address, first=cut_off.address)
    with balancer, shardq.Client(balancer.address) as client:
        assert client.queue("q").enqueue("a").seq == 1


def test_a_slow_link_is_not_taken_for_a_dead_one(lab):
    with Tunnel(None) as tunnel:
        tunnel.upstream = lab.standalone(advertise=tunnel.address).address
        tunnel.bytes_per_second = 100_000
        with shardq.Client(tunnel.address) as client:
            assert client.queue("q").enqueue(bytes(100_000)).seq == 1
            assert client.queue("q").show().depth == 1


def test_a_name_leads_to_the_one_of_its_addresses_that_answers(lab, node, queue, names, mute):
    names["queue.test"] = [mute, lab.port(), port_of(node)]
    with shardq.Client("queue.test:1", timeout=SOON_S) as client:
        assert client.queue(queue.name).enqueue("a").seq == 1


def test_a_name_that_hangs_or_is_unknown_holds_up_no_other(node, queue, names):
    done = threading.Event()
    names |= {"slow.test": lambda: done.wait() and [], "unknown.test": []}
    try:
        with shardq.Client(["slow.test:1", "unknown.test:1", node.address]) as client:
            assert client.queue(queue.name).enqueue("a").seq == 1
    finally:
        done.set()


def test_a_name_is_looked_up_again_and_remembered_while_that_fails(lab, names):
    node = lab.standalone(advertise="queue.test:1")
    with Tunnel(node.address) as old, Tunnel(node.address) as new:
        names["queue.test"] = [old.port]
        with shardq.Client("queue.test:1") as client:
            queue = client.queue("q")
            queue.enqueue("a")
            names["queue.test"], old.upstream = [new.port], None
            old.cut()
            queue.enqueue("b")
            names["queue.test"] = []
            new.cut()
            assert queue.enqueue("c").seq == 3


@pytest.mark.parametrize("case", ["a name with its dot", "only the intermediate is trusted"])
def test_tls_accepts_what_curl_does(lab, names, case):
    root = Authority(lab)
    intermediate = Authority(lab, parent=root)
    issuer, name = (root, "n1.queue.test.") if "dot" in case else (intermediate, "n1.queue.test")
    cert, key = issuer.issue("n1.queue.test")
    node = launch_with_tls(lab, cert, key, issuer.cert)
    names |= {name: [port_of(node)], "n2.queue.test.": [port_of(node)]}
    with shardq.Client(f"{name}:1", tls=issuer.cert) as client:
        assert client.queue("q").enqueue("a").seq == 1
    for server, trusted in ("n2.queue.test.:1", issuer), (f"{name}:1", Authority(lab)):
        client = shardq.Client(server, tls=trusted.cert)
        with client, pytest.raises(shardq.Denied, match="not trusted"):
            client.queue("q").peek()


def test_the_newest_python_trusts_the_security_guides_authority(lab, start, newest_python):
    guide = (ROOT / "docs" / "security.md").read_text()
    certify = re.search(r"^```sh\n(.*?)^```", guide, re.DOTALL | re.MULTILINE)[1]
    subprocess.run(["bash", "-ec", certify], cwd=lab.folder, check=True, capture_output=True)
    cert, key, ca = (lab.folder / name for name in ("n1.pem", "n1.key", "ca.pem"))
    node = launch_with_tls(lab, cert, key, ca)
    program = f"print(shardq.Client(SERVER, tls={str(ca)!r}).queue('q').enqueue('a').seq)"
    assert start(program, newest_python, node.address).finish() == ["1"]
