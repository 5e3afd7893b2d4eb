"""Starting where the system is not as usual: another LMDB, little address space, no SIGCHLD."""

import mmap
import struct
from pathlib import Path

import pytest
from harness import Cluster, Node, wait_for
from harness.process import LOOPBACK, Host

PAGE = mmap.PAGESIZE
MAGIC = struct.pack("<I", 0xBEEFC0DE)
MIB = 1 << 20


def in_the_other_format(content):
    """LMDB 1.0 has a commit's id after each page's number, and calls its format 3. 0.9 has 1."""
    pages = []
    for page in (content[:PAGE], content[PAGE : 2 * PAGE]):
        if page[16:20] == MAGIC:
            pages.append(page[:8] + bytes(8) + page[8:20] + struct.pack("<I", 3) + page[24:-8])
        else:
            pages.append(page[:8] + page[16:28] + struct.pack("<I", 1) + page[32:] + bytes(8))
    return b"".join(pages) + content[2 * PAGE :]


def files_of(node):
    """All but the one that holds the pid."""
    return {path: path.read_bytes() for path in node.file_sizes() if path.name != "lock"}


def assert_refuses_the_other_format(node, folder):
    path = node.data / folder / "data.mdb"
    own = path.read_bytes()
    path.write_bytes(in_the_other_format(own))
    before, logged = files_of(node), len(node.log)
    node.launch()
    wait_for(lambda: not node.running or node.get("/healthz")[0] == 200, "a start or a refusal")
    said = node.log[logged:]
    assert not node.running and node.wait() == 1, said
    assert f"/{folder}:" in said and "LMDB 1.0" in said and "LMDB 0.9" in said, said
    assert "damaged" not in said
    assert files_of(node) == before
    path.write_bytes(own)


@pytest.mark.parametrize("folder", ["store", "metadata"])
def test_a_standalone_node_names_another_lmdb_format_and_changes_nothing(node, folder):
    node.run("enqueue", "q", "kept")
    node.stop()
    assert_refuses_the_other_format(node, folder)
    assert node.start().run("dequeue", "q").lines == ["kept"]


@pytest.mark.parametrize("folder", ["store", "metadata-copy"])
def test_cluster_nodes_name_another_lmdb_format_and_change_nothing(lab, folder):
    cluster = Cluster(lab).form(3)
    cluster.run("enqueue", "q", "kept")
    for node in cluster.nodes:
        node.kill()
    for node in cluster.nodes:
        assert_refuses_the_other_format(node, folder)
    for node in cluster.nodes:
        node.launch()
    cluster.wait_healthy()
    assert cluster.run("dequeue", "q").lines == ["kept"]


@pytest.mark.parametrize("folder", ["store", "metadata"])
@pytest.mark.parametrize("page", [0, 1])
def test_one_header_that_names_another_format_is_damage(node, folder, page):
    node.stop()
    path = node.data / folder / "data.mdb"
    with path.open("r+b") as file, mmap.mmap(file.fileno(), 0) as content:
        content[content.find(MAGIC, page * PAGE) + len(MAGIC)] ^= 2
    node.launch().finish(status=1)
    assert "is damaged" in node.log


def test_metadata_that_has_lost_all_but_its_headers_is_not_made_anew(node):
    node.run("enqueue", "q", "kept")
    node.stop()
    path = node.data / "metadata" / "data.mdb"
    headers = path.read_bytes()[: 2 * PAGE]
    path.write_bytes(headers)
    (node.data / "metadata" / "witness").unlink()
    node.launch()
    wait_for(lambda: not node.running or node.get("/healthz")[0] == 200, "a start or a refusal")
    assert "is damaged" in node.log
    assert path.read_bytes() == headers


def launch_under(node, *command):
    node.host = Host(LOOPBACK.ip, command)
    node.launch()
    node.host = LOOPBACK
    return node


def test_a_node_starts_with_sigchld_ignored(lab):
    node = launch_under(Node(lab, "standalone"), "env", "--ignore-signal=CHLD")
    node.wait_until("/readyz").run("enqueue", "q", "kept")
    assert node.run("dequeue", "q").lines == ["kept"]


def stop_and_limit(node, spare_bytes):
    """Returns a launcher. The limit is on top of what a sanitizer reserves, which is terabytes."""
    used = 0
    for line in Path(f"/proc/{node.pid}/maps").read_text().splitlines():
        start, end = (int(address, 16) for address in line.split()[0].split("-"))
        used += 0 if line.endswith("data.mdb") else end - start
    node.stop()
    return lambda: launch_under(node, "prlimit", f"--as={used + spare_bytes}")


def test_a_node_with_little_address_space_stores_less_and_can_be_drained(node):
    node.run("enqueue", "q", "kept")
    # Otherwise it keeps 256 MiB of what is freed.
    node.env = {"ASAN_OPTIONS": "quarantine_size_mb=1"}
    stop_and_limit(node, 400 * MIB)().wait_until("/readyz")
    assert "address space is limited" in node.log
    assert node.run("dequeue", "q").lines == ["kept"]

    batch = ("x" * (MIB // 2) + "\n") * 16
    for _ in range(50):
        if node.run("enqueue", "q", "--timeout", "20s", stdin=batch, status=None).status:
            break
    assert "is full" in node.log and "raise `ulimit -v`" in node.log, node.log
    node.run("queue", "purge", "q", "--yes")
    wait_for(lambda: "has room again" in node.log, lambda: node.log)
    node.run("enqueue", "q", "more")
    assert node.run("dequeue", "q").lines == ["more"]


@pytest.mark.parametrize("folder", ["store", "metadata"])
def test_a_file_too_large_for_the_address_space_is_named_as_that(node, folder):
    node.run("enqueue", "q", "kept")
    launch = stop_and_limit(node, 1024 * MIB)
    with (node.data / folder / "data.mdb").open("r+b") as file:
        file.truncate(2048 * MIB)
    launch().finish(status=1)
    refusal = node.log.splitlines()[-1]
    assert f"/{folder}:" in refusal and "address space" in refusal and "ulimit -v" in refusal
    assert node.start().run("dequeue", "q").lines == ["kept"]
