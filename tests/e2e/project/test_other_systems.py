"""On a system that cannot build shardq, a script's first line says why and what to do instead.

Each system is imitated by a PATH that has only its programs.
"""

import shutil
import subprocess

import pytest
from harness import ROOT

COMMON = ["bash", "dirname", "readlink", "mkdir"]
MACOS = {"uname": "echo Darwin"}
OLD_MACOS = MACOS | {"readlink": "echo 'readlink: illegal option -- f' >&2; exit 1"}
ALPINE = {"uname": "echo Linux", "ldd": "echo 'musl libc (x86_64)' >&2; exit 1", "flock": ""}
FEDORA = {"uname": "echo Linux", "ldd": "echo 'ldd (GNU libc) 2.40'", "flock": ""}
BUILD_TOOLS = dict.fromkeys(["cc", "cmake", "ninja", "pkg-config", "protoc-c", "nproc"], "")


@pytest.fixture
def run(tmp_path):
    """Runs a script from a copy of scripts/. A fake is a line of sh, or None for no program."""
    shutil.copytree(ROOT / "scripts", tmp_path / "scripts")
    path = tmp_path / "bin"
    path.mkdir()

    def run(script, fakes):
        for name in set(COMMON) - set(fakes):
            (path / name).symlink_to(shutil.which(name))
        for name, line in fakes.items():
            if line is not None:
                write_program(path / name, line)
        return subprocess.run(
            [f"scripts/{script}"],
            cwd=tmp_path,
            env={"PATH": str(path)},
            capture_output=True,
            text=True,
            check=False,
        )

    return run


def write_program(path, line):
    path.write_text(f"#!/bin/sh\n{line}\n")
    path.chmod(0o755)


def advice(done, reason):
    first, *rest = done.stderr.splitlines()
    assert (done.returncode, done.stdout) == (1, ""), done.stderr
    assert reason in first
    assert "docker compose up" in first
    return "\n".join(rest)


@pytest.mark.parametrize(
    ("system", "reason"),
    [
        (MACOS, "needs Linux with glibc, and this is Darwin"),
        (OLD_MACOS, "needs Linux with glibc, and this is Darwin"),
        (ALPINE, "needs Linux with glibc, and this one has musl"),
        (FEDORA, "cc is missing, and there is no apt"),
        (FEDORA | {"flock": None}, "flock is missing"),
    ],
)
def test_run_names_the_obstacle_docker_and_the_packages(run, system, reason):
    assert "liblmdb-dev" in advice(run("run", system), reason)


def test_run_gives_advice_without_bash(run):
    advice(run("run", ALPINE | {"bash": None}), "Linux with glibc")


@pytest.mark.parametrize("script", ["test", "simulate", "chaos", "bench", "fuzz"])
def test_the_other_scripts_give_the_same_advice(run, script):
    advice(run(script, MACOS), "needs Linux with glibc")


def test_a_linux_without_apt_builds_once_it_has_the_tools(run, tmp_path):
    (tmp_path / "build").mkdir()
    write_program(tmp_path / "build" / "shardq", 'echo "shardq $1"')
    done = run("run", FEDORA | BUILD_TOOLS)
    assert (done.returncode, done.stdout) == (0, "shardq serve\n"), done.stderr
    assert "liblmdb-dev" in done.stderr
