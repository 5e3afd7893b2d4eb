"""A child process that can be killed, frozen and started again, with its output kept in files."""

import os
import re
import signal
import subprocess
from dataclasses import dataclass
from pathlib import Path

from harness.waiting import TIMEOUT_S

DEFECT = re.compile(r"^.*(?:\w+Sanitizer|runtime error:|broken invariant).*$", re.MULTILINE)
CRASHES = {-signal.SIGABRT, -signal.SIGBUS, -signal.SIGFPE, -signal.SIGILL, -signal.SIGSEGV}


@dataclass(frozen=True)
class Host:
    """Where a process runs: its address, and the command prefix that enters its network."""

    ip: str
    enter: tuple = ()


LOOPBACK = Host("127.0.0.1")


def environment(extra=None):
    """Ours, without the settings that would redirect or reconfigure the process.

    ASAN_OPTIONS in `extra` are added to ours, where any other variable replaces ours.
    """
    extra = extra or {}
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("SHARDQ_", "ETCD")) and not name.lower().endswith("_proxy")
    }
    options = [each["ASAN_OPTIONS"] for each in (kept, extra) if "ASAN_OPTIONS" in each]
    return kept | extra | {"ASAN_OPTIONS": ":".join(options)}


class Process:
    """Standard output goes to NAME.out and standard error to NAME.log, over all its starts."""

    def __init__(self, lab, name, command=(), host=LOOPBACK, env=None):
        self.name = name
        self.command = command
        self.host = host
        self.env = env
        self.output_path = lab.folder / f"{name}.out"
        self.log_path = lab.folder / f"{name}.log"
        self.frozen = False
        self.starts = []
        lab.processes.append(self)

    def __repr__(self):
        return self.name

    def launch(self, stdin=subprocess.DEVNULL):
        assert not self.running, f"{self} is already running"
        with self.output_path.open("ab") as output, self.log_path.open("ab") as log:
            self.starts.append(
                subprocess.Popen(
                    [*self.host.enter, *map(str, self.command)],
                    stdin=stdin,
                    stdout=output,
                    stderr=log,
                    env=environment(self.env),
                )
            )
        return self

    @property
    def pid(self):
        return self.starts[-1].pid

    @property
    def stdin(self):
        return self.starts[-1].stdin

    @property
    def running(self):
        return bool(self.starts) and self.starts[-1].poll() is None

    @property
    def log(self):
        return self.log_path.read_text(errors="replace")

    @property
    def lines(self):
        """The whole lines printed so far."""
        return self.output_path.read_text(errors="replace").split("\n")[:-1]

    def signal(self, number):
        self.starts[-1].send_signal(number)

    def wait(self, timeout=TIMEOUT_S):
        """Returns the exit status."""
        return self.starts[-1].wait(timeout)

    def finish(self, status=0, timeout=TIMEOUT_S):
        """Waits for the process to end with `status`, and returns its lines."""
        actual = self.wait(timeout)
        assert actual == status, f"{self} exited with {actual}:\n{self.log[-4000:]}"
        return self.lines

    def kill(self):
        if self.running:
            self.signal(signal.SIGKILL)
            self.wait()
        self.frozen = False

    def stop(self):
        """Sends SIGTERM and demands a clean exit."""
        self.signal(signal.SIGTERM)
        self.finish()

    def freeze(self):
        self.signal(signal.SIGSTOP)
        self.frozen = True

    def thaw(self):
        self.signal(signal.SIGCONT)
        self.frozen = False

    def memory(self, field="RssAnon"):
        """Bytes by /proc/PID/status. The default leaves out mapped files."""
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(re.search(rf"^{field}:\s*(\d+) kB", status, re.MULTILINE)[1]) * 1024

    def cpu_seconds(self):
        fields = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def defects(self):
        """Crashes, sanitizer reports and broken invariants, a line for each."""
        if not self.starts:
            return []
        crashes = [signal.Signals(-run.poll()).name for run in self.starts if run.poll() in CRASHES]
        return [f"{self.log_path}: {found}" for found in DEFECT.findall(self.log) + crashes]
