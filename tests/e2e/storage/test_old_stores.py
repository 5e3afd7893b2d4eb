"""This version opens what each release has written. scripts/keep-store adds an archive."""

import json
import tarfile

import pytest
from harness import ROOT, Cluster, shardq, wire

from old_stores import contents, paged

ARCHIVES = ROOT / "tests" / "old_stores"
WITH_PAGES = sorted(set(ARCHIVES.glob("*.tar.xz")) - {ARCHIVES / "0.1.0.tar.xz"})


@pytest.fixture(params=sorted(ARCHIVES.glob("*.tar.xz")), ids=lambda path: path.name)
def old(request, tmp_path):
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path / "old.data")
    return tmp_path / "old.data"


def test_this_version_has_its_archive():
    version = shardq("version", "--json").objects[0]["version"]
    assert (ARCHIVES / f"{version}.tar.xz").exists(), "run scripts/keep-store"


def test_a_standalone_folder(lab, old):
    node = lab.standalone(data=old / "standalone")
    contents.check(node)


@pytest.mark.parametrize("old", WITH_PAGES, ids=lambda path: path.name, indirect=True)
def test_a_folder_with_pages(lab, old):
    paged.check(lab.standalone(data=old / "paged"))


def test_a_backup(node, old):
    node.run("import", old / "backup.shardq")
    contents.check(node, keeps_leases=False)


def test_a_clusters_folders_and_records(lab, old):
    cluster = Cluster(lab)
    nodes = [cluster.define(data=old / name) for name in ("n1", "n2", "n3")]
    rebuild = ["rebuild-etcd", "--etcd", cluster.etcd.urls, "--cluster", "from-the-copies"]
    assert cluster.json(*rebuild, *(node.data for node in nodes)) == {"nodes": 3, "queues": 5}

    revision, records = json.loads((old / "etcd.json").read_text())
    # The nodes refuse an etcd that has gone back in time.
    while cluster.etcd.put("filler", b"") < revision:
        pass
    for key, text in records.items():
        value = bytes.fromhex(text)
        for node in nodes:
            if key.endswith(f"/nodes/{node.name}"):  # its old port is not ours
                value += wire.encode({1: node.address.encode()})
        cluster.etcd.put(key, value)

    for node in nodes:
        node.launch()
    cluster.wait_healthy()
    assert not any("store aside" in node.log for node in nodes)
    nodes[0].kill()
    contents.check(cluster)
