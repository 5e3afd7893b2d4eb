"""CPU starvation of chosen processes, in which any thread may lose the CPU at any point for long.

Their threads get the idle scheduling policy on one CPU, which a busy loop holds. The loop itself is
niced, so it takes little from the machine's other processes. Undoing the policy needs root.
"""

import os
import subprocess
import sys
from contextlib import contextmanager, suppress

# The loop ends by itself if the run is killed.
BUSY_LOOP = "import time\nend = time.monotonic() + 30\nwhile time.monotonic() < end: pass"


def available():
    there_and_back = ["chrt", "--idle", "0", "chrt", "--other", "0", "true"]
    return subprocess.run(there_and_back, capture_output=True).returncode == 0


def schedule(process, policy, cpus):
    """Goes on until no thread is left, since a new one inherits from the one that made it."""
    done = set()
    while process.running and (threads := set(os.listdir(f"/proc/{process.pid}/task")) - done):
        for thread in threads:
            with suppress(ProcessLookupError):
                os.sched_setscheduler(int(thread), policy, os.sched_param(0))
                os.sched_setaffinity(int(thread), cpus)
        done |= threads


@contextmanager
def starved(run, victims):
    run.note("starve", victims)
    cpus = os.sched_getaffinity(0)
    cpu = run.random.choice(sorted(cpus))
    busy = run.lab.spawn("nice", "-n", 10, sys.executable, "-c", BUSY_LOOP, name="busy")
    os.sched_setaffinity(busy.pid, {cpu})
    for victim in victims:
        schedule(victim, os.SCHED_IDLE, {cpu})
    yield
    busy.kill()
    for victim in victims:
        schedule(victim, os.SCHED_OTHER, cpus)
