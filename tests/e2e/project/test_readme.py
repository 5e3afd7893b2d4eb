"""The README's `sh` blocks, run in order, in a private network where the default ports are free.

A command's comment says what is expected of it. "prints a, b" gives its lines, up to a semicolon.
"until Ctrl-C" marks one that goes on running. A server runs until the next one is started.
A line that begins NAME= sets that variable for the later ones.
"""

import re
import signal
import subprocess

import pytest
from harness import BINARY, ROOT, Host, shardq, wait_for

from chaos import network

pytestmark = [
    pytest.mark.release,
    pytest.mark.skipif(not network.available(), reason="network namespaces need root"),
]

SERVER = re.compile(r"scripts/run$|\S+ (serve|dev-cluster)\b")
# These change the machine or take minutes. scripts/package-check and compose-check run their like.
LEFT_OUT = re.compile(r"scripts/(?!run)|(sudo|docker|git clone|cd shardq|cpack|pip install)\b")


def commands(text):
    for block in re.findall(r"^```sh\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        for line in filter(None, block.replace("\\\n", "").splitlines()):
            command, _, comment = line.partition(" # ")
            if not LEFT_OUT.match(command):
                yield command.strip(), comment


class Terminal:
    """A folder that looks like the checkout, so that what the commands write stays out of that."""

    def __init__(self, lab):
        self.lab = lab
        self.host = Host("127.0.0.1", network.Network(lab).add_host().enter)
        self.folder = lab.folder / "checkout"
        self.folder.mkdir()
        tracked = subprocess.check_output(["git", "-C", ROOT, "ls-tree", "--name-only", "HEAD"])
        for name in [*tracked.decode().split(), "build"]:
            (self.folder / name).symlink_to(ROOT / name)
        self.setup = [f"cd '{self.folder}'", f"PATH='{BINARY.parent}':$PATH"]
        self.server = None

    def start(self, command):
        script = "\n".join([*self.setup, command])
        return self.lab.spawn("bash", "-eo", "pipefail", "-c", script, host=self.host)

    def serve(self, command):
        if self.server:
            interrupt(self.server)
        self.server = self.start(command)

        def healthy():
            assert self.server.running, self.server.log
            status = shardq("status", "--json", "--timeout", "1s", host=self.host, status=None)
            return status.lines and status.objects[0]["healthy"]

        wait_for(healthy, lambda: f"{command} to be healthy: {self.server.log}")

    def assign(self, command, name):
        self.setup.append(self.start(f"{command}\ndeclare -p {name}").finish()[-1])

    def run(self, command, comment):
        promise = re.search(r"\bprints ([^;]+)", comment)
        lines = promise[1].split(", ") if promise else None
        process = self.start(command)
        if "until Ctrl-C" in comment:
            assert lines, f"{command}: its comment must say what it prints"
            printed = process.output_path.read_text
            wait_for(lambda: printed().splitlines() == lines, printed)
            interrupt(process)
        else:
            assert lines in (None, process.finish()), command


def interrupt(process):
    process.signal(signal.SIGINT)
    process.finish()


def test_the_readme_s_commands_do_what_it_says(lab):
    steps = list(commands((ROOT / "README.md").read_text()))
    assert any("dequeue" in command and "prints" in comment for command, comment in steps)
    assert any("/ack" in command and "prints" in comment for command, comment in steps)
    terminal = Terminal(lab)
    for command, comment in steps:
        if command.startswith("export "):
            terminal.setup.append(command)
        elif variable := re.match(r"(\w+)=", command):
            terminal.assign(command, variable[1])
        elif SERVER.match(command):
            terminal.serve(command)
        else:
            terminal.run(command, comment)
    interrupt(terminal.server)
