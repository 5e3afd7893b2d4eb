"""Writes VERSION.tar.xz: two standalone folders, a backup, and a cluster's folders and etcd."""

import argparse
import json
import sys
import tarfile
import tempfile
from pathlib import Path

from harness import Cluster, Lab, shardq

from old_stores import contents, paged


def anonymous(member):
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return None if member.name.endswith(("/lock", "/lock.mdb")) else member


def write_standalone(lab):
    node = lab.standalone()
    contents.fill(node, new_term=node.restart)
    backup = lab.folder / "backup.shardq"
    node.run("export", "--output", backup)
    node.stop()
    return {"standalone": node.data, backup.name: backup}


def write_paged(lab):
    node = lab.standalone(max_memory=paged.MAX_MEMORY)
    paged.fill(node)
    node.stop()
    return {"paged": node.data}


def write_cluster(lab):
    cluster = Cluster(lab).form(3)

    def new_term_and_epoch():
        cluster.owner("plain").restart()
        cluster.wait_healthy()
        cluster.run("node", "reweight", "n1", 2)
        cluster.wait_healthy()

    contents.fill(cluster, new_term=new_term_and_epoch)
    cluster.wait_healthy()
    for node in cluster.nodes:
        node.kill()
    records = lab.folder / "etcd.json"
    records.write_text(json.dumps(cluster.etcd.records()))
    return {node.name: node.data for node in cluster.nodes} | {records.name: records}


def main():
    argparse.ArgumentParser(prog="scripts/keep-store", description=__doc__).parse_args()
    version = shardq("version", "--json").objects[0]["version"]
    path = Path(__file__).with_name(f"{version}.tar.xz")
    if path.exists():
        sys.exit(f"{path} exists. Raise the version in CMakeLists.txt first.")
    with tempfile.TemporaryDirectory() as folder, Lab(folder) as lab:
        parts = write_standalone(lab) | write_paged(lab) | write_cluster(lab)
        with tarfile.open(path, "w:xz") as archive:
            for name, part in parts.items():
                archive.add(part, name, filter=anonymous)
    print(f"wrote {path}: {path.stat().st_size} bytes")


main()
