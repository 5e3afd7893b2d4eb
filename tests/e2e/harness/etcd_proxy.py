"""An endpoint in front of a real etcd, for the answers that etcd cannot be made to give."""

import http.client
import json
import threading
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from harness.process import LOOPBACK
from harness.waiting import TIMEOUT_S


class Forwarder(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        with suppress(OSError, http.client.HTTPException, ValueError):  # either side may hang up
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if self.path == "/v3/watch":
                self.stream(request)
                return
            status, answer = self.server.interfere(self.path, request)
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

    def stream(self, request):
        with closing(http.client.HTTPConnection(self.server.target)) as connection:
            connection.request("POST", self.path, json.dumps(request))
            response = connection.getresponse()
            self.send_response(response.status)
            self.end_headers()
            for line in response:
                self.wfile.write(
                    json.dumps(self.server.edit_watch(json.loads(line))).encode() + b"\n"
                )


class EtcdProxy(ThreadingHTTPServer):
    """Set `interfere(path, request)` to give each status and answer. It sees no watch."""

    def __init__(self, etcd):
        super().__init__((LOOPBACK.ip, 0), Forwarder)
        self.target = etcd.members[0].url.removeprefix("http://")
        self.url = f"http://{LOOPBACK.ip}:{self.server_port}"
        self.interfere = self.forward
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def forward(self, path, request):
        with closing(http.client.HTTPConnection(self.target, timeout=TIMEOUT_S)) as connection:
            connection.request("POST", path, json.dumps(request))
            response = connection.getresponse()
            return response.status, json.load(response)

    def edit_watch(self, message):
        """What the node gets for a message of a watch."""
        return message
