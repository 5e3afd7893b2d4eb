"""A TLS connection whose greeting is made by hand, a step at a time."""

import hmac
import os
import re
import socket

from harness.wire import HELLO, Fixed64, Wire, connect, decode

PROVE, WELCOME, CHALLENGE = 32, 16, 28
DENIED = 13


class Caller(Wire):
    def __init__(self, node, source=""):
        self.node = node
        context = node.security.authority.context()
        self.socket = context.wrap_socket(
            connect(node.address, source), server_hostname=node.host.ip
        )
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def _challenge(self, hello):
        return decode(self.ask({HELLO: hello})[CHALLENGE])[1]

    def claim(self, key):
        """Says Hello as a client, and returns the request that answers the challenge."""
        name, secret = key.encode().split(b":")
        signed = b"shardq client\n" + self._challenge({1: 1, 4: name})
        return {PROVE: {1: hmac.digest(secret, signed, "sha256")}}

    def peer_hello(self):
        """As the node `guest`, which knows the cluster's id."""
        identity = (self.node.data / "identity").read_text()
        cluster_id = bytes.fromhex(re.search(r"^cluster = (\w+)", identity, re.MULTILINE)[1])
        return {1: 1, 2: b"guest", 3: Fixed64(cluster_id[::-1])}

    def claim_as_peer(self, key, callee=None):
        name, secret = key.encode().split(b":")
        nonce = os.urandom(32)
        heading = f"shardq caller\nguest\n{callee or self.node.name}\n".encode()
        signed = heading + nonce + self._challenge(self.peer_hello() | {4: name, 5: nonce})
        return {PROVE: {1: hmac.digest(secret, signed, "sha256")}}

    def log_in(self, key):
        assert WELCOME in self.ask(self.claim(key))
        return self

    def last_words(self, *requests):
        """Sends these at once, and returns all that comes before the node hangs up."""
        self.send(*requests)
        answers = []
        try:
            while True:
                answers.append(self.receive())
        except ConnectionError:
            return answers
