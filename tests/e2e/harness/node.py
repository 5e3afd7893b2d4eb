"""One `shardq serve`, which keeps its ports and data folder from start to start."""

import http.client
import os
import shutil
import signal
from contextlib import suppress
from pathlib import Path

from harness.commands import BINARY, Client, flags
from harness.process import LOOPBACK, Process
from harness.waiting import wait_for


class Node(Process, Client):
    """`settings` are its flags. They and `program` may be changed between starts.

    With `kafka=True` it gets a Kafka port, whose address is `kafka`.
    """

    def __init__(
        self, lab, name, host=LOOPBACK, env=None, security=None, program=BINARY, **settings
    ):
        super().__init__(lab, name, host=host, env=env)
        self.lab = lab
        self.security = security
        self.program = program
        settings = (security.settings(host) if security else {}) | settings
        self.settings = {
            "data": lab.folder / f"{name}.data",
            "listen": f"{host.ip}:{lab.port()}",
            "http": f"{host.ip}:{lab.port()}",
        } | settings
        if self.settings.get("kafka") is True:
            self.settings["kafka"] = f"{host.ip}:{lab.port()}"
        self.kafka = self.settings.get("kafka")
        self.data = self.settings["data"]
        self.address = self.servers = self.settings["listen"]
        self.http = self.settings["http"]

    def launch(self):
        self.command = [self.program, "serve", *flags(self.settings)]
        return super().launch()

    def start(self):
        """Launches it and waits until it answers. A cluster's node need not be ready by then."""
        self.launch()
        return self.wait_until("/healthz" if "etcd" in self.settings else "/readyz")

    def restart(self):
        """Kills it with SIGKILL and starts it again."""
        self.kill()
        return self.start()

    def wait_until(self, path):
        def answers():
            assert self.running, f"{self} exited with {self.wait()}:\n{self.log[-4000:]}"
            return self.get(path)[0] == 200

        wait_for(answers, lambda: f"{path} of {self}: {self.get(path)}")
        return self

    def connect_http(self, timeout=5):
        if not self.settings.get("tls_cert"):
            return http.client.HTTPConnection(self.http, timeout=timeout)
        context = self.security.authority.context()
        return http.client.HTTPSConnection(self.http, timeout=timeout, context=context)

    def reload(self):
        """Sends SIGHUP, and returns what it has logged once it has dealt with every file."""
        before = len(self.log)
        self.signal(signal.SIGHUP)
        last = " certificates" if self.settings.get("tls_cert") else "--auth-file"
        wait_for(lambda: last in self.log[before:], f"{self} to reload")
        return self.log[before:]

    def get(self, path):
        """The status and text from its HTTP port. The status is None if there is no answer."""
        connection = self.connect_http()
        try:
            connection.request("GET", path)
            response = connection.getresponse()
            return response.status, response.read().decode()
        except OSError as error:
            return None, str(error)
        finally:
            connection.close()

    def wipe(self):
        assert not self.running, f"{self} is running"
        shutil.rmtree(self.data, ignore_errors=True)

    def file_sizes(self):
        """By path. A running node replaces files and folders; those that go are left out."""
        sizes = {}
        for folder, _, names in os.walk(self.data):
            for path in (Path(folder, name) for name in names):
                with suppress(FileNotFoundError):
                    sizes[path] = path.stat().st_size
        return sizes

    def disk_bytes(self):
        """The sizes of its files, without the room that is reserved past their ends, and without
        the write-ahead file, whose size is fixed."""
        return sum(size for path, size in self.file_sizes().items() if path.name != "wal")


def evict(nodes):
    """Drops their files from the page cache, which keeps pages that are dirty or mapped."""
    os.sync()
    for path in (path for node in nodes for path in node.file_sizes()):
        with suppress(FileNotFoundError), path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
