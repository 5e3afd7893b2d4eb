"""Running shardq's commands, as a user would."""

import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from harness.process import CRASHES, DEFECT, LOOPBACK, environment
from harness.waiting import TIMEOUT_S

ROOT = Path(__file__).resolve().parents[3]
BINARY = Path(os.environ.get("SHARDQ_BIN", ROOT / "build" / "shardq")).resolve()
# Makes a Python program find this tree's package and the tests' own modules.
PYTHON_PATH = os.pathsep.join(str(ROOT / it) for it in ("client/python", "tests", "tests/e2e"))


@dataclass(frozen=True)
class Result:
    status: int
    raw: bytes
    stderr: str

    @property
    def stdout(self):
        return self.raw.decode()

    @property
    def lines(self):
        return self.stdout.split("\n")[:-1]

    @property
    def objects(self):
        return [json.loads(line) for line in self.lines]


def flags(settings):
    """max_disk="1GB" is --max-disk 1GB. True is a bare flag, and None leaves one out."""
    words = []
    for name, value in settings.items():
        if value is not None:
            words.append("--" + name.replace("_", "-"))
            words += [] if value is True else [str(value)]
    return words


def shardq(
    *arguments,
    stdin=b"",
    status=0,
    env=None,
    cwd=None,
    host=LOOPBACK,
    timeout=TIMEOUT_S,
    program=BINARY,
):
    """Runs a command to its end. It must exit with `status`, unless that is None."""
    words = [word if isinstance(word, bytes) else str(word) for word in arguments]
    done = subprocess.run(
        [*host.enter, program, *words],
        input=stdin.encode() if isinstance(stdin, str) else stdin,
        capture_output=True,
        env=environment(env),
        cwd=cwd,
        timeout=timeout,
        check=False,
    )
    result = Result(done.returncode, done.stdout, done.stderr.decode(errors="replace"))
    report = f"shardq {words!s:.300} exited with {result.status}:\n{result.stderr[-4000:]}"
    assert result.status not in CRASHES and not DEFECT.search(result.stderr), report
    assert status in (None, result.status), report
    return result


class Client:
    """Commands aimed at `self.servers`, from `self.host`, with `self.program` or the one given."""

    security = None
    program = BINARY

    @property
    def credentials(self):
        """The environment that admits a client."""
        return self.security.env(self.security.root) if self.security else {}

    def run(self, *arguments, env=None, program=None, **options):
        program = program or self.program
        return shardq(*arguments, env=self._aimed(env), host=self.host, program=program, **options)

    def json(self, *arguments, **options):
        """The one object that the command prints with --json."""
        (value,) = self.run(*arguments, "--json", **options).objects
        return value

    def spawn(self, *arguments, env=None, program=None, **options):
        """Starts a command in the background, and returns its Process."""
        program = program or self.program
        return self.lab.spawn(program, *arguments, env=self._aimed(env), host=self.host, **options)

    def _aimed(self, env):
        return {"SHARDQ_SERVER": self.servers} | self.credentials | (env or {})
