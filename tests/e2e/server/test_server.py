"""`shardq serve` as a process: its folder, ports, HTTP, limits and ways of stopping."""

import resource
import shutil
import signal
import socket

import pytest
from harness import Cluster, Node, wait_for

MIB = 1 << 20
LINE = "x" * 1023 + "\n"


def refusal(node):
    """Launches the node, which must fail, and returns its last line."""
    node.launch().finish(status=1)
    return node.log.splitlines()[-1]


def connect(address):
    host, port = address.rsplit(":", 1)
    return socket.create_connection((host, int(port)), timeout=60)


def test_a_second_server_on_the_folder_names_the_first(lab, node):
    message = refusal(Node(lab, "second", **node.settings))
    assert f"process {node.pid}" in message and "--data" in message
    node.run("enqueue", "q", "unharmed")


@pytest.mark.parametrize("flag", ["listen", "http"])
def test_a_busy_port_names_the_flag_to_change(lab, node, flag):
    message = refusal(Node(lab, "second", **{flag: node.settings[flag]}))
    assert node.settings[flag] in message and f"--{flag}" in message and "in use" in message


def test_a_folder_is_one_nodes_for_life(lab, node):
    node.run("enqueue", "q", "kept")
    node.stop()
    assert "--node-id" in refusal(Node(lab, "renamed", data=node.data, node_id="other"))
    etcd = f"127.0.0.1:{lab.port()}"
    assert "standalone" in refusal(Node(lab, "joining", data=node.data, etcd=etcd))
    assert lab.standalone(data=node.data).run("dequeue", "q").lines == ["kept"]


def test_an_identity_may_be_resaved_but_not_lost_or_newer(node):
    node.stop()
    identity = node.data / "identity"
    text = identity.read_text()
    identity.write_text(text.replace("format = 2", "format = 3"))
    assert "newer shardq" in refusal(node)
    identity.unlink()
    assert "identity" in refusal(node)
    identity.write_bytes(("\ufeff" + text.replace("\n", "\r\n\r\n")).encode())
    node.start()


@pytest.mark.parametrize("part", ["store", "metadata"])
def test_a_standalone_node_does_not_start_on_half_a_folder(node, part):
    node.run("enqueue", "q", "kept")
    node.stop()
    shutil.move(node.data / part, node.data / "elsewhere")
    message = refusal(node)
    assert part in message and "is missing" in message
    shutil.move(node.data / "elsewhere", node.data / part)
    assert node.start().run("dequeue", "q").lines == ["kept"]


def test_default_node_ids_differ_and_outlast_a_wiped_disk(lab):
    cluster = Cluster(lab, node_id=None)
    nodes = [cluster.add() for _ in range(3)]
    ids = {node.address.replace(":", "-") for node in nodes}

    def whole(status):
        return status["healthy"] and {member["id"] for member in status["nodes"]} == ids

    cluster.wait_status(whole, "three nodes named after their addresses")
    cluster.run("enqueue", "q", "kept")
    nodes[0].stop()
    assert "--etcd" in refusal(Node(lab, "alone", data=nodes[0].data))
    nodes[0].wipe()
    nodes[0].start().wait_until("/readyz")
    cluster.wait_status(whole, "the wiped node under its old id")
    assert cluster.run("dequeue", "q").lines == ["kept"]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_only_an_unclean_stop_is_followed_by_verification(node, number):
    node.run("enqueue", "q", "kept")
    node.signal(number)
    node.finish()
    node.start()
    assert "verif" not in node.log
    node.restart()
    wait_for(lambda: "verified the store: 0 damaged" in node.log, "the verification")
    wait_for(lambda: node.json("status")["healthy"], "health")


def test_a_node_without_etcd_is_alive_and_says_why_it_is_not_ready(lab):
    node = Node(lab, "lonely", etcd=f"127.0.0.1:{lab.port()}").start()
    assert node.get("/readyz")[0] == 503
    wait_for(lambda: "etcd" in node.get("/readyz")[1], "the reason")
    assert node.get("/elsewhere")[0] == 404
    node.stop()


def test_http_refuses_oversized_requests(node):
    for headers in (b"Content-Length: 99999999999", b"Padding: " + b"x" * 20_000):
        with connect(node.http) as connection:
            connection.sendall(b"GET /healthz HTTP/1.1\r\n" + headers + b"\r\n\r\n")
            assert connection.recv(100).split()[1] in (b"400", b"413")
    sqs = node.connect_http(60)
    sqs.request("POST", "/", b" " * ((4 << 20) + 1))
    assert sqs.getresponse().status == 413
    sqs.close()
    assert node.get("/healthz") == (200, "ok\n")


def test_a_log_event_is_one_line_whatever_it_quotes(lab):
    node = lab.standalone(data=lab.folder / "two\nlines\x1b.data")
    assert r"two\x0alines\x1b.data" in node.log


def test_announced_frames_take_no_memory(node):
    before = node.memory("VmData")
    connections = [connect(node.address) for _ in range(100)]
    for connection in connections:
        connection.sendall((32 * MIB).to_bytes(4, "big") + b"abc")
    node.run("enqueue", "q", "served")
    assert node.memory("VmData") < before + 64 * MIB
    for connection in connections:
        connection.close()


@pytest.mark.release  # ASan keeps freed memory
def test_an_idle_node_gives_its_memory_back_though_it_has_a_backlog(node):
    node.run("enqueue", "q", stdin=LINE * 48 * 1024)
    wait_for(lambda: node.memory("VmRSS") < 16 * MIB, lambda: f"less than {node.memory('VmRSS')}")


def test_a_full_store_refuses_enqueues_until_it_is_drained(lab):
    node = lab.standalone(max_disk="16MiB")
    acknowledged = 0
    while (result := node.run("enqueue", "q", stdin=LINE * 1024, status=None)).status == 0:
        acknowledged += 1024
        assert acknowledged < 16 * 1024, "the limit was passed"
    acknowledged += len(result.lines)
    assert result.status == 1 and "full" in result.stderr
    assert acknowledged > 8 * 1024
    assert "--max-disk" in node.log

    node.restart()
    assert len(node.run("dequeue", "q", "--all").lines) == acknowledged
    wait_for(lambda: node.run("enqueue", "q", "again", status=None).status == 0, "room")
    assert node.json("dequeue", "q")["seq"] == acknowledged + 1


def test_a_failed_commit_stops_the_node_and_loses_nothing(node):
    node.run("enqueue", "q", "kept")
    resource.prlimit(node.pid, resource.RLIMIT_FSIZE, (MIB // 2, MIB // 2))
    node.run("enqueue", "q", "--timeout", "4s", stdin="x" * MIB, status=4)
    node.finish(status=1)
    assert "a commit failed" in node.log
    assert node.start().run("dequeue", "q", "--all").lines == ["kept"]


def test_a_drained_node_deletes_its_store_and_exits(cluster):
    cluster.run("enqueue", "q", "kept")
    cluster.form(1)
    cluster.run("node", "drain", "n1", "--yes")
    cluster["n1"].finish()
    assert not (cluster["n1"].data / "store").exists()
    assert cluster.run("dequeue", "q").lines == ["kept"]
