"""One connection to a node: dialing, the handshake, framing, and pings that detect a dead node."""

import asyncio
import contextlib
import hmac
import itertools
import ssl
import time
from dataclasses import dataclass, field, replace
from typing import cast
from urllib.parse import urlsplit

from shardq import _wire as wire
from shardq._errors import Denied, Invalid, Refused, Unsupported
from shardq._protobuf import decode, encode

# A node with unanswered requests is pinged after this much silence, and counts as unhealthy after
# as much again.
QUIET_S = 0.25
TIMEOUT_S = 10
FRAME_BYTES = 32 << 20
HELLO_ID = 1


@dataclass(frozen=True)
class Credentials:
    tls: ssl.SSLContext | None
    key_id: str
    secret: str = field(repr=False)


def host_and_port(address: str) -> tuple[str, int]:
    with contextlib.suppress(ValueError):
        parts = urlsplit(f"//{address}")
        if parts.hostname and parts.port and parts.netloc == address:
            return parts.hostname, parts.port
    raise Invalid(f"{address!r} is not an address; write HOST:PORT")


class Connection(asyncio.Protocol):
    """A connection is healthy only after the handshake, because the kernel of a frozen node still
    accepts connections."""

    def __init__(self, address: str, credentials: Credentials, failures: int) -> None:
        self.failures = failures  # of dials to this address in a row
        self.welcome: wire.Welcome | None = None
        self.problem = "no answer"
        self.refusal: type[Refused] | None = None
        self.dialed_at = self._heard_at = time.monotonic()
        self.closed_at: float | None = None
        self._pinged_at: float | None = None
        self._transport: asyncio.Transport | None = None
        self._input = bytearray()
        self._ids = itertools.count(HELLO_ID)
        self._pending: dict[int, asyncio.Future[wire.Response | None]] = {}
        self.dial = asyncio.create_task(self._dial(address, credentials))

    @property
    def healthy(self) -> bool:
        silent = self._pinged_at is not None and time.monotonic() > self._pinged_at + QUIET_S
        return self.welcome is not None and self.closed_at is None and not silent

    def send(self, request: wire.Request) -> asyncio.Future[wire.Response | None]:
        """The future gets the answer, or None if the connection closes first."""
        answer = asyncio.get_running_loop().create_future()
        if self._transport is None or self._transport.is_closing():
            answer.set_result(None)
            return answer
        request = replace(request, id=next(self._ids))
        message = encode(request)
        if not self._pending:
            self._heard_at = time.monotonic()
        self._pending[request.id] = answer
        self._transport.write(len(message).to_bytes(4) + message)
        return answer

    def watch(self) -> None:
        """Pings a silent node, and gives up on it after TIMEOUT_S. Whoever waits for an answer
        calls this every QUIET_S."""
        now = time.monotonic()
        if self._pinged_at is None and now >= self._heard_at + QUIET_S:
            self._pinged_at = now
            self.send(wire.Request(ping=wire.Empty()))
        elif self._pinged_at is not None and now > self._pinged_at + TIMEOUT_S:
            self.close("no answer")

    def close(self, problem: str) -> None:
        if self.closed_at is not None:
            return
        self.closed_at, self.problem = time.monotonic(), problem
        self.failures += 1
        if self._transport:
            self._transport.abort()
        while self._pending:
            self._deliver(next(iter(self._pending)), None)

    async def _dial(self, address: str, credentials: Credentials) -> None:
        try:
            async with asyncio.timeout(TIMEOUT_S):
                await asyncio.get_running_loop().create_connection(
                    lambda: self, *host_and_port(address), ssl=credentials.tls
                )
                await self._handshake(credentials)
        except ssl.SSLCertVerificationError as error:
            self.refusal = Denied
            self.close(f"its certificate is not trusted: {error.verify_message}")
        except (OSError, UnicodeError, Invalid) as error:
            self.close(str(error) or "no answer")

    async def _handshake(self, credentials: Credentials) -> None:
        hello = wire.Hello(wire.OLDEST_VERSION, credentials.key_id, wire.VERSION)
        answer = await self.send(wire.Request(hello=hello))
        if answer and answer.challenge.nonce:
            signed = b"shardq client\n" + answer.challenge.nonce
            mac = hmac.digest(credentials.secret.encode(), signed, "sha256")
            answer = await self.send(wire.Request(prove=wire.Proof(mac)))
        if answer and answer.welcome.node_id:
            self.welcome, self.failures = answer.welcome, 0
        elif answer:
            refusals = {wire.Status.DENIED.value: Denied, wire.Status.UNSUPPORTED: Unsupported}
            self.refusal = refusals.get(answer.status)
            self.close(answer.error or "it is not a shardq node")
            self.problem = answer.error or self.problem  # even if the node hung up first

    def _deliver(self, request_id: int, response: wire.Response | None) -> None:
        answer = self._pending.pop(request_id, None)
        if answer and not answer.cancelled():
            answer.set_result(response)

    # asyncio calls these.

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def connection_lost(self, exc: Exception | None) -> None:
        self.close(str(exc or "it closed the connection"))

    def data_received(self, data: bytes) -> None:
        self._heard_at, self._pinged_at = time.monotonic(), None
        self._input += data
        try:
            while len(self._input) >= 4:
                end = 4 + int.from_bytes(self._input[:4])
                if end - 4 > FRAME_BYTES:
                    raise ValueError("a frame is too long")
                if end > len(self._input):
                    return
                response = decode(wire.Response, memoryview(self._input[4:end]))
                del self._input[:end]
                # A node may refuse a connection before it reads the Hello. That answer has no id.
                self._deliver(response.id or (0 if self.welcome else HELLO_ID), response)
        except ValueError:
            self.close("it does not speak shardq's protocol; give the address of --listen")
