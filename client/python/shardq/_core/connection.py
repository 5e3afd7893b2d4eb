"""One connection to a node: the handshake, framing, and pings that detect a dead path."""

import hmac
import itertools
from dataclasses import dataclass, field

from shardq import _wire as wire
from shardq._core.network import Network, SocketAddress
from shardq._core.scheduler import Future, Scheduler
from shardq._errors import Denied, Refused, Unsupported
from shardq._protobuf import decode, encode

# A node that owes an answer is pinged after this much silence, and counts as unhealthy after as
# much again. A slow link gets longer, as its handshake shows the need.
QUIET_S = 0.25
LONGEST_QUIET_S = 1
TIMEOUT_S = 10
FRAME_BYTES = 32 << 20

Answer = Future[wire.Response | None]  # None if the connection closes first


@dataclass(frozen=True)
class AccessKey:
    id: str = ""
    secret: str = field(default="", repr=False)


class Connection:
    """A connection is healthy only after the handshake, because the kernel of a frozen node still
    accepts connections."""

    def __init__(
        self, scheduler: Scheduler, network: Network, host: str, place: SocketAddress
    ) -> None:
        self.place = place
        self.welcome = wire.Welcome()
        self.closed = False
        self.problem = "no answer"
        self.refusal: type[Refused] | None = None
        self.quiet_s = QUIET_S
        self._now = scheduler.now
        self._silent_since: float | None = None  # None while it owes nothing
        self._pinged_at: float | None = None
        self._retired = False
        self._input = bytearray()
        self._ids = itertools.count(1)
        self._pending: dict[int, Answer] = {}
        self._stream = network.connect(host, place, self)

    @property
    def healthy(self) -> bool:
        silent = self._pinged_at is not None and self._now() >= self._pinged_at + self.quiet_s
        return bool(self.welcome.node_id) and not self.closed and not silent

    @property
    def silence_s(self) -> float:
        return 0 if self._silent_since is None else self._now() - self._silent_since

    async def greet(self, key: AccessKey) -> None:
        """Returns with the connection either welcomed or closed."""
        began = self._now()
        hello = wire.Hello(wire.OLDEST_VERSION, key.id, wire.VERSION, follow_members=True)
        answer = await self.ask(wire.Request(hello=hello))
        if answer and answer.challenge.nonce:
            signed = b"shardq client\n" + answer.challenge.nonce
            mac = hmac.digest(key.secret.encode(), signed, "sha256")
            answer = await self.ask(wire.Request(prove=wire.Proof(mac)))
        if answer and answer.welcome.node_id:
            if not self.welcome.node_id:  # a later one may have come with it
                self.welcome = answer.welcome
            self.quiet_s = min(max(QUIET_S, self._now() - began), LONGEST_QUIET_S)
        elif answer:
            self.close("it is not a shardq node")
            self.problem = answer.error or self.problem  # even if the node hung up first
            refusals = {wire.Status.DENIED.value: Denied, wire.Status.UNSUPPORTED: Unsupported}
            self.refusal = refusals.get(answer.status)

    def ask(self, request: wire.Request) -> Answer:
        return self.send(request)[1]

    def send(self, request: wire.Request, more_fields: bytes = b"") -> tuple[int, Answer]:
        """Gives the request its id and sends it. `more_fields` is the encoding of another Request,
        which protobuf merges with this one."""
        request.id, answer = next(self._ids), Answer()
        if self.closed:
            answer.resolve(None)
            return request.id, answer
        fields = encode(request)
        self._pending[request.id] = answer
        if self._silent_since is None:
            self._silent_since = self._now()
        self._stream.write((len(fields) + len(more_fields)).to_bytes(4) + fields + more_fields)
        return request.id, answer

    def forget(self, request_id: int) -> None:
        """Nobody waits for that answer any more."""
        self._pending.pop(request_id, None)
        if self._retired:
            self.retire()

    def retire(self) -> None:
        """Closes the connection once nobody waits for an answer on it."""
        self._retired = True
        if not self._pending:
            self.close("another connection has replaced it")

    def ping(self) -> None:
        if self._pinged_at is None:
            self._pinged_at = self._now()
            self.forget(self.send(wire.Request(ping=wire.Empty()))[0])

    def watch(self) -> bool:
        """Pings a silent node, and gives up on it after TIMEOUT_S. Returns whether it pinged."""
        if self._pinged_at is None and self.silence_s >= self.quiet_s:
            self.ping()
            return True
        if self._pinged_at is not None and self._now() > self._pinged_at + TIMEOUT_S:
            self.close("no answer")
        return False

    def close(self, problem: str) -> None:
        if self.closed:
            return
        self.closed, self.problem = True, problem
        self._stream.close()
        while self._pending:
            self._pending.popitem()[1].resolve(None)

    # The network calls these.

    def on_closed(self, problem: str, refusal: type[Refused] | None) -> None:
        self.refusal = refusal
        self.close(problem)

    def on_progress(self) -> None:
        self._silent_since = self._now() if self._pending else None
        self._pinged_at = None

    def on_data(self, data: bytes) -> None:
        self._input += data
        try:
            while response := self._next_response():
                if not response.id and response.welcome.node_id:  # the members have changed
                    self.welcome = response.welcome
                elif not response.id and not self.welcome.node_id:
                    # A node may refuse a connection before it reads the Hello.
                    response.id = next(iter(self._pending), 0)
                if answer := self._pending.pop(response.id, None):
                    answer.resolve(response)
        except ValueError:
            self.close("it does not speak shardq's protocol; give the address of --listen")
        self.on_progress()

    def _next_response(self) -> wire.Response | None:
        if len(self._input) < 4:
            return None
        end = 4 + int.from_bytes(self._input[:4])
        if end - 4 > FRAME_BYTES:
            raise ValueError("a frame is too long")
        if end > len(self._input):
            return None
        frame = self._input[4:end]
        del self._input[:end]
        return decode(wire.Response, memoryview(frame))
