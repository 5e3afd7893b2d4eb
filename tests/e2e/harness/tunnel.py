"""A TCP proxy on loopback that fails as tunnels and balancers do. Use it in a `with` statement."""

import math
import socket
import threading
import time
from contextlib import suppress

from harness.process import LOOPBACK

CHUNK_BYTES = 16 << 10


class Link:
    def __init__(self, near, far):
        self.near, self.far = near, far
        self.forgotten = False

    def cut(self):
        for end in self.near, self.far:
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)


class Tunnel:
    """New connections go to `upstream`, or are closed at once while that is None. The first goes
    to `first`, if that is given."""

    def __init__(self, upstream, first=None):
        self.upstream = upstream
        self.request_limit = math.inf  # what comes after this many bytes is dropped
        self.bytes_per_second = None  # of requests
        self.request_bytes = 0  # that it has read, whether or not it has dropped them
        self._first = first
        self._links = []
        self._answers_pass = threading.Event()
        self._answers_pass.set()
        self._listener = socket.create_server((LOOPBACK.ip, 0))
        self.port = self._listener.getsockname()[1]
        self.address = f"{LOOPBACK.ip}:{self.port}"
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._acceptor.join()
        self._listener.close()
        self.release_answers()
        self.cut()

    @property
    def connections(self):
        """How many it has passed on so far."""
        return len(self._links)

    def cut(self):
        """Closes the connections that it has."""
        for link in list(self._links):
            link.cut()

    def forget(self):
        """The connections that it has stay open, and carry nothing any more."""
        for link in list(self._links):
            link.forgotten = True

    def hold_answers(self):
        self._answers_pass.clear()

    def release_answers(self):
        self._answers_pass.set()

    def _accept(self):
        with suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                upstream, self._first = self._first or self.upstream, None
                threading.Thread(target=self._serve, args=[near, upstream], daemon=True).start()

    def _serve(self, near, upstream):
        with near, socket.socket() as far, suppress(OSError):
            if not upstream:
                return
            host, port = upstream.rsplit(":", 1)
            far.connect((host, int(port)))
            for end in near, far:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._links.append(link := Link(near, far))
            answers = threading.Thread(target=self._pass_answers, args=[link], daemon=True)
            answers.start()
            self._pass_requests(link)
            answers.join()

    def _pass_requests(self, link):
        with suppress(OSError):
            while data := link.near.recv(CHUNK_BYTES):
                if not link.forgotten and self.request_bytes < self.request_limit:
                    link.far.sendall(data)
                self.request_bytes += len(data)
                if self.bytes_per_second:
                    time.sleep(len(data) / self.bytes_per_second)
        link.cut()

    def _pass_answers(self, link):
        with suppress(OSError):
            while data := link.far.recv(CHUNK_BYTES):
                self._answers_pass.wait()
                if not link.forgotten:
                    link.near.sendall(data)
        if not link.forgotten:
            link.cut()
