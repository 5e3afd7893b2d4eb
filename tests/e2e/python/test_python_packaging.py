"""The Python package installs with pip, and needs nothing else to run."""

import subprocess
import sys
import tomllib

import pytest
import shardq
from harness import ROOT

PACKAGE = ROOT / "client" / "python"


def install(source, folder):
    pip = ["pip", "install", "--no-index", "--no-build-isolation", "--no-compile", "--target"]
    subprocess.run([sys.executable, "-m", *pip, folder, source], check=True)
    found = {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}
    assert {"shardq/py.typed", "shardq/_core/worker.py"} < found
    assert {name.split("/")[0] for name in found} == {
        "shardq",
        f"shardq-{shardq.__version__}.dist-info",
    }


def test_both_projects_describe_the_same_package(node):
    top, own = (tomllib.loads((it / "pyproject.toml").read_text()) for it in (ROOT, PACKAGE))
    assert (top["project"], top["build-system"]) == (own["project"], own["build-system"])
    assert shardq.__version__ in node.run("version").stdout.split()


def test_it_installs_from_its_folder(tmp_path):
    install(PACKAGE, tmp_path)


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="this copy is not a git repository")
def test_it_installs_from_the_repositorys_url_and_runs_the_examples(lab, node, tmp_path):
    install(f"git+file://{ROOT}", tmp_path / "site")

    def run(example):
        command = [sys.executable, "-S", "-W", "error", ROOT / "examples" / example, node.address]
        process = lab.spawn(*command, env={"PYTHONPATH": str(tmp_path / "site")})
        lines = process.finish()
        assert not process.log
        return lines

    assert run("produce.py") == ["on disk up to seq_id 1000"]
    node.run("dequeue", "jobs", "--count", 990)
    assert run("work.py") == [f"job {job}" for job in range(991, 1001)]
    assert node.json("queue", "show", "jobs")["depth"] == 0


def test_the_released_calls_work_without_a_warning_on_the_newest_python(lab, node, newest_python):
    tour = ROOT / "tests" / "e2e" / "cluster" / "python_tour.py"
    command = [newest_python, "-X", "dev", "-W", "error", tour, node.address, "tour"]
    process = lab.spawn(*command, env={"PYTHONPATH": str(PACKAGE)})
    assert (process.finish(), process.log) == ([str(PACKAGE / "shardq" / "__init__.py")], "")
