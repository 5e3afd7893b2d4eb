"""A TCP relay on loopback, as a tunnel or a balancer is."""

import socket
import socketserver
import threading
from contextlib import suppress

from harness import LOOPBACK, wire


def copy(source, sink):
    with suppress(OSError):
        while data := source.recv(1 << 20):
            sink.sendall(data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)


class Relay(socketserver.BaseRequestHandler):
    def handle(self):
        with suppress(OSError), wire.connect(self.server.target) as upstream:
            self.server.accepted.append(self.request)
            answers = threading.Thread(target=copy, args=[upstream, self.request], daemon=True)
            answers.start()
            copy(self.request, upstream)
            answers.join()


class Tunnel(socketserver.ThreadingTCPServer):
    """New connections to `address` lead to `target`. Use it in a `with` statement."""

    daemon_threads = True

    def __init__(self, target):
        super().__init__((LOOPBACK.ip, 0), Relay)
        self.target = target
        self.accepted = []
        self.address = f"{LOOPBACK.ip}:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.drop()
        self.server_close()

    def drop(self):
        for connection in self.accepted:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
