"""A proxy before etcd that keeps a node's catalog stale, as a lost watch event does.

The node hears of a hidden key from no watch and no listing, but only by reading it itself.
"""

import re
import socket
import socketserver
import threading
from base64 import b64encode
from contextlib import suppress
from urllib.parse import urlsplit

from harness.process import LOOPBACK


def without(key, answer):
    """Blanks out the key's events and records, so that the answer keeps its length."""
    record = rb'\{"key":"%s"[^{}]*\}' % re.escape(b64encode(key))
    for item in (rb'\{"kv":%s\}' % record, record):
        answer = re.sub(rb"%s,|,?%s" % (item, item), lambda found: b" " * len(found[0]), answer)
    return answer


class Relay(socketserver.BaseRequestHandler):
    censored = False

    def handle(self):
        with socket.create_connection(self.server.upstream) as etcd:
            answers = threading.Thread(target=self.pass_answers, args=[etcd], daemon=True)
            answers.start()
            with suppress(OSError):
                while data := self.request.recv(1 << 20):
                    if data.startswith(b"POST "):
                        self.censored = data.split()[1] in (b"/v3/watch", b"/v3/kv/range")
                    etcd.sendall(data)
            with suppress(OSError):
                etcd.shutdown(socket.SHUT_RDWR)
            answers.join()

    def pass_answers(self, etcd):
        with suppress(OSError):
            while data := etcd.recv(1 << 20):
                for key in self.server.hidden if self.censored else []:
                    data = without(key, data)
                self.request.sendall(data)
            self.request.shutdown(socket.SHUT_RDWR)


class Censor(socketserver.ThreadingTCPServer):
    """Give a node `url` as its etcd. Use it in a `with` statement."""

    daemon_threads = True

    def __init__(self, etcd):
        super().__init__((LOOPBACK.ip, 0), Relay)
        self.etcd = etcd
        member = urlsplit(etcd.members[0].url)
        self.upstream = (member.hostname, member.port)
        self.url = f"http://{LOOPBACK.ip}:{self.server_address[1]}"
        self.hidden = []
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def hide_queues(self, *names):
        endings = tuple(f"/queues/{name}" for name in names)
        self.hidden = [key.encode() for key in self.etcd.records()[1] if key.endswith(endings)]
        assert len(self.hidden) == len(names)
