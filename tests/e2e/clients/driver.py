"""Runs a program that makes a client's calls, so that one test serves every client.

It reads a call a line, on the queue "q", and prints each one's result on a line:

    open SERVERS TIMEOUT_S, close, create   ok
    enqueue BODY                            the seq_id
    producer, send BODY...                  ok. Each body is padded with spaces to fill a batch.
    flush                                   each message's result
    dequeue, receive, peek                  the body
    ack RECEIPT, nack RECEIPT               ok

A failure is `unknown`, or the refusal, such as `no_queue`. The programs are python_driver.py and
tests/clients/driver.c.
"""

import os
import subprocess
import sys
from pathlib import Path

from harness import BINARY
from harness.commands import PYTHON_PATH
from harness.process import environment
from harness.waiting import TIMEOUT_S

C_PROGRAMS = BINARY.parent / "tests" / "clients"
COMMANDS = {
    "c": [C_PROGRAMS / "client_driver"],
    "python": [sys.executable, Path(__file__).with_name("python_driver.py")],
    "asyncio": [sys.executable, Path(__file__).with_name("python_driver.py"), "AsyncClient"],
}


class Driver:
    def __init__(self, client, env=None):
        env = environment({"PYTHONPATH": PYTHON_PATH} | (env or {}))
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = subprocess.Popen(COMMANDS[client], env=env, bufsize=0, **pipes)
        self.output = self.process.stdout
        self.results = []
        self._text = ""

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        """It must end cleanly, which under the sanitizers means that it has leaked nothing."""
        if failure:
            self.process.kill()
        self.process.communicate(timeout=TIMEOUT_S)
        assert failure or self.process.returncode == 0

    def start(self, *call):
        self.process.stdin.write(" ".join(map(str, call)).encode() + b"\n")

    def read(self):
        data = os.read(self.output.fileno(), 4096)
        assert data, f"the driver exited with {self.process.wait()}"
        *lines, self._text = (self._text + data.decode()).split("\n")
        self.results += lines

    def call(self, *call):
        """For real servers. The client's timeout bounds the wait."""
        self.start(*call)
        while not self.results:
            self.read()
        return self.results.pop(0)
