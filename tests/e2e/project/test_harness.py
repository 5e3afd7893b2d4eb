"""What the tests' own harness must stand, or other tests would fail by chance."""

import os

from harness import Node


def test_a_node_may_replace_a_folder_while_its_files_are_listed(lab, monkeypatch):
    node = Node(lab, "unstarted")
    kept, replaced = node.data / "store", node.data / "metadata-copy.new"
    scandir = os.scandir

    def scandir_too_late(path):
        if str(path) == str(replaced):
            replaced.rename(lab.folder / "elsewhere")
        return scandir(path)

    monkeypatch.setattr(os, "scandir", scandir_too_late)
    for folder in (kept, replaced):
        folder.mkdir(parents=True)
        (folder / "data.mdb").write_bytes(b"12345")
    assert node.disk_bytes() == 5
