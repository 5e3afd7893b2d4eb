"""What a newer shardq has written or says is refused by name, and left as it is.

The journal's and the ring's formats have unit tests, and a backup's is tested with `import`.
"""

import ctypes
import re
import socket
import struct

import pytest
from harness import BINARY, Cluster, wire
from harness.waiting import TIMEOUT_S

UNSUPPORTED = 12
WELCOME = 16

XXH3 = ctypes.CDLL("libxxhash.so.0").XXH3_64bits_withSeed
XXH3.argtypes = [ctypes.c_char_p, ctypes.c_size_t, ctypes.c_uint64]
XXH3.restype = ctypes.c_uint64


def checksum(data, seed=0):
    return XXH3(data, len(data), seed)


def raise_format(path, record, seed):
    """`record` matches a checksum, what it covers up to the format, and the rest."""
    content = path.read_bytes()
    found = 0
    for match in re.finditer(b"(?=(%s))" % record, content, re.DOTALL):
        whole, before, after = match.groups()
        if whole[:8] == struct.pack("<Q", checksum(whole[8:], seed)):
            newer = before + b"\x02" + after
            content = content.replace(whole, struct.pack("<Q", checksum(newer, seed)) + newer)
            found += 1
    assert found
    path.write_bytes(content)


def newer_folder(node):
    path = node.data / "identity"
    path.write_text(path.read_text().replace("format = 2", "format = 3"))
    return "the data folder"


def newer_store(node):
    raise_format(
        node.data / "store" / "data.mdb", rb".{8}(\x09.{8}\x28)\x01(\x31.{8}\x38.)", seed=0
    )
    return "the store"


def newer_metadata(node, folder="metadata"):
    raise_format(node.data / folder / "data.mdb", rb".{8}(.{8})\x01(\0{7}.{8})", checksum(b"\1"))
    return "the metadata"


def data_files(node):
    return {path: path.read_bytes() for path in node.data.rglob("data.mdb")}


def assert_refuses(node, what):
    before = data_files(node)
    node.launch().finish(status=1)
    known = 2 if what == "the data folder" else 1
    said = f"{what} .*has format {known + 1},? and this shardq knows format {known}"
    assert re.search(said, node.log)
    assert data_files(node) == before


@pytest.mark.parametrize("make_newer", [newer_folder, newer_store, newer_metadata])
def test_a_standalone_node_refuses_newer_data(node, make_newer):
    node.run("enqueue", "q", "kept")
    node.stop()
    assert_refuses(node, make_newer(node))


def test_a_cluster_node_refuses_newer_data_and_newer_records(lab):
    cluster = Cluster(lab).form(3)
    first, second, third = cluster.nodes
    # newer_store needs a store that has been written to, so the quorum must include the first node.
    third.stop()
    cluster.run("enqueue", "q", "kept")
    third.start()
    cluster.wait_healthy()
    first.stop()
    assert_refuses(first, newer_store(first))

    _, records = cluster.etcd.records()
    (key,) = [key for key in records if key.endswith("/cluster")]
    cluster.etcd.put(key, bytes.fromhex(records[key]) + wire.encode({1: 3}))
    for node in (second, third, cluster.add()):
        node.finish(status=1)
        assert "the metadata has format 3 and this shardq knows format 2" in node.log

    rebuild = ["rebuild-etcd", "--etcd", cluster.etcd.urls, second.data]
    assert "no cluster of format 2" in cluster.run(*rebuild, status=1).stderr
    newer_metadata(second, "metadata-copy")
    assert "metadata-copy has format 2" in cluster.run(*rebuild, status=1).stderr


@pytest.mark.parametrize("hello", [{1: 2}, {1: 2, 2: b"n2"}], ids=["client", "node"])
def test_a_node_refuses_a_newer_protocol(node, hello):
    with wire.connect(node.address) as connection:
        connection.sendall(wire.frame({wire.HELLO: hello}))
        answer = wire.decode(connection.makefile("rb").read()[4:])
    assert answer[wire.STATUS] == UNSUPPORTED
    assert re.search(rb"version 2 is not spoken.* speaks version 1", answer[wire.ERROR])


def test_a_node_picks_the_newest_protocol_that_both_speak(node):
    with wire.connect(node.address) as connection:
        connection.sendall(wire.frame({wire.HELLO: {1: 1, 6: 9}}))
        answer = wire.decode(connection.recv(1000)[4:])
    assert wire.decode(answer[WELCOME])[1] == 1


def test_what_is_new_uses_the_newest_format(node, cluster):
    version = node.json("version")["version"]
    for target in (node, cluster):
        status = target.json("status")
        assert status["format"] == 2
        assert {(each["version"], each["format"]) for each in status["nodes"]} == {(version, 2)}
        assert target.json("upgrade", "finalize") == {"format": 2}


def test_a_client_passes_on_a_newer_nodes_refusal(lab):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(TIMEOUT_S)
        address = "{}:{}".format(*server.getsockname())
        client = lab.spawn(BINARY, "peek", "q", "--server", address, "--timeout", "10m")
        with server.accept()[0] as connection:
            request = wire.decode(connection.recv(1000)[4:])
            assert wire.decode(request[wire.HELLO])[1] == 1
            refusal = {wire.STATUS: UNSUPPORTED, wire.ERROR: b"this node speaks version 2"}
            connection.sendall(wire.frame({wire.ID: request.get(wire.ID, 0)} | refusal))
            client.finish(status=1)
    assert "this node speaks version 2" in client.log
