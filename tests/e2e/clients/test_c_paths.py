"""The ways from a C client to a live server, when another way is dead or leads elsewhere."""

import socket
import subprocess
from contextlib import ExitStack

import pytest
from harness import Authority, Node, Security, wait_for
from harness.tunnel import Tunnel

from clients.driver import Driver

OTHER_LOOPBACK = "127.0.0.2"


def port_of(node):
    return int(node.address.rpartition(":")[2])


def test_a_tunnel_that_drops_does_not_lead_to_the_server_at_the_advertised_address(
    lab, shared_node
):
    far = lab.standalone(advertise=shared_node.address)
    with Tunnel(far.address) as tunnel, Driver("c") as client:
        client.call("open", tunnel.address, 30)
        assert client.call("enqueue", "a") == "1"
        tunnel.cut()
        assert client.call("enqueue", "b") == "2"
        tunnel.cut()
        assert [client.call(*call) for call in (["producer"], ["send", "c"])] == ["ok", "ok"]
        assert client.call("flush") == "3"
    assert far.json("queue", "show", "q")["depth"] == 3
    assert "q" not in shared_node.run("queue", "list").lines


def test_a_client_whose_address_now_leads_to_another_cluster_says_so(shared_node, node, queue):
    node.run("queue", "create", queue)
    with Tunnel(node.address) as tunnel:
        arguments = ["--server", tunnel.address, "--timeout", "4s"]
        producer = node.spawn("enqueue", queue, *arguments, stdin=subprocess.PIPE)
        producer.stdin.write(b"a\n")
        producer.stdin.flush()
        wait_for(lambda: producer.lines, "the first seq_id")
        tunnel.upstream = shared_node.address
        node.kill()
        producer.stdin.write(b"b\n")
        producer.stdin.close()
        assert producer.wait() in (1, 4)
    assert "another cluster" in producer.log
    assert queue not in shared_node.run("queue", "list").lines


def test_a_balancer_is_dialed_again_when_its_node_cannot_serve(lab, shared_node, queue):
    without_etcd = Node(lab, "stray", etcd=f"http://127.0.0.1:{lab.port()}").start()
    with Tunnel(without_etcd.address) as balancer:
        arguments = ["--server", balancer.address, "--timeout", "10s"]
        producer = shared_node.spawn("enqueue", queue, "a", *arguments)
        wait_for(lambda: balancer.connections, "the first connection")
        balancer.upstream = shared_node.address
        assert producer.finish() == ["1"]


@pytest.mark.parametrize("fault", ["drops connection requests", "accepts and is silent"])
def test_a_name_is_reached_though_its_first_address_is_dead(shared_node, fault):
    dead = (OTHER_LOOPBACK, port_of(shared_node))
    with ExitStack() as stack:
        drops = fault.startswith("drops")
        stack.enter_context(socket.create_server(dead, backlog=0 if drops else 8))
        if drops:  # Once its backlog is full, the kernel ignores the rest.
            stack.enter_context(socket.create_connection(dead))
        names = {"TEST_ADDRESSES": f"{OTHER_LOOPBACK},127.0.0.1"}
        client = stack.enter_context(Driver("c", names))
        client.call("open", f"queue.test:{dead[1]}", 2 if drops else 5)
        assert client.call("create") == "ok"


class Intermediate(Authority):
    def __init__(self, root):
        self.lab = root.lab
        signed = ["-CA", root.cert, "-CAkey", root._key]
        rights = ["-addext", "keyUsage=critical,keyCertSign"]
        self.cert, self._key = self._make(self.lab.name("intermediate"), *signed, *rights)


def test_tls_takes_a_name_with_its_dot_and_trust_in_an_intermediate_alone(lab):
    security = Security(lab)
    intermediate = Intermediate(security.authority)
    cert, key = intermediate.issue("n1.queue.test", "127.0.0.1")
    cert.write_text(cert.read_text() + intermediate.cert.read_text())
    node = lab.standalone(security=security, tls_cert=cert, tls_key=key)

    def create(host, trusted):
        env = {"TEST_ADDRESSES": "127.0.0.1", "SHARDQ_TLS_CA": str(trusted.cert)}
        with Driver("c", node.credentials | env) as client:
            client.call("open", f"{host}:{port_of(node)}", 30)
            return client.call("create")

    assert create("n1.queue.test.", security.authority) == "ok"
    assert create("n1.queue.test", intermediate) == "ok"
    assert create("n2.queue.test.", security.authority) == "denied"
    assert create("n1.queue.test", Intermediate(security.authority)) == "denied"
