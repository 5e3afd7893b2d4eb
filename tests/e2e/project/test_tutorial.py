"""The `sh` blocks of the tutorial and of the mirroring drill, typed into one shell, print what the
`text` blocks after them show.

The shell gets free ports in place of the default ones, and the program under test in place of the
one that the tutorial's section "Set up" builds.
"""

import os
import re
import signal
import subprocess
from contextlib import suppress

import pytest
from harness import BINARY, ROOT, wait_for
from harness.process import DEFECT

STEP = re.compile(r"^```sh\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.DOTALL | re.MULTILINE)
DEFAULT_PORT = 7470
END_OF_STEP = "end of step\n"
# The shell reports a job that was killed, and a command says that it is waiting for a server.
NOTICE = re.compile(
    r"^(bash: line \d+: +\d+ Killed|shardq: .* Still (trying|waiting)).*\n", re.MULTILINE
)


class Shell:
    def __init__(self, lab):
        # dev-cluster takes two ports for etcd below the first node's, and two for each node.
        self.port = lab.ports(10)[2]
        settings = {
            "PATH": f"{BINARY.parent}{os.pathsep}{os.environ['PATH']}",
            "SHARDQ_SERVER": f"127.0.0.1:{self.port}",
            "SHARDQ_LISTEN": f"127.0.0.1:{self.port}",
            "SHARDQ_HTTP": f"127.0.0.1:{self.port + 1}",
            "SHARDQ_PORT": str(self.port),
        }
        self.folder = lab.folder / "tutorial.data"
        self.folder.mkdir()
        self.process = lab.spawn("setsid", "bash", "-e", stdin=subprocess.PIPE, env=settings)
        self.run(f"exec 2>&1; cd '{self.folder}'\n")

    def with_our_ports(self, text):
        return re.sub(r"\b747\d\b", lambda port: str(int(port[0]) - DEFAULT_PORT + self.port), text)

    def run(self, script):
        """Returns what a terminal would show."""
        printed = self.process.output_path.read_text
        start = len(printed())
        self.process.stdin.write(f"{{\n{script}}} </dev/null; echo {END_OF_STEP}".encode())
        self.process.stdin.flush()

        def finished():
            assert self.process.running, f"{script}failed after printing:\n{printed()[start:]}"
            return printed()[start:].endswith(END_OF_STEP)

        wait_for(finished, script)
        return NOTICE.sub("", printed()[start:].removesuffix(END_OF_STEP))


@pytest.fixture
def shell(lab):
    shell = Shell(lab)
    yield shell
    shell.process.stdin.close()
    with suppress(ProcessLookupError):
        os.killpg(shell.process.pid, signal.SIGKILL)


def matches(shown, output):
    """A `...` in a line stands for part of that line, and one by itself for any number of lines."""
    lines = [
        r"(.*\n)*" if line == "..." else re.escape(line).replace(r"\.\.\.", ".*") + r"\n"
        for line in shown.splitlines()
    ]
    return re.fullmatch(re.sub(r"(\\ )+", " +", "".join(lines)), output)


def follow(shell, script, shown):
    if script == "shardq status\n":
        # The cluster changes in the background, so a reader too repeats this command.
        wait_for(lambda: matches(shown, shell.run(script)), lambda: shown + shell.run(script))
    else:
        output = shell.run(script)
        assert matches(shown, output), f"{script}printed:\n{output}"


def test_the_tutorial_s_commands_print_what_it_shows(shell):
    tutorial = (ROOT / "docs" / "tutorial.md").read_text()
    _set_up, *steps = STEP.findall(shell.with_our_ports(tutorial))
    assert any("dev-cluster" in script for script, _ in steps)
    for script, shown in steps:
        follow(shell, script, shown)


def test_the_mirroring_drill_prints_what_it_shows(shell):
    steps = STEP.findall(shell.with_our_ports((ROOT / "docs" / "mirroring.md").read_text()))
    assert any("--force" in script for script, _ in steps)
    for script, shown in steps:
        follow(shell, script, shown)
    for name in "east", "west", "mirror":
        assert not DEFECT.search((shell.folder / f"{name}.log").read_text())
