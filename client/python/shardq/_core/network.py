"""What the core needs of the network. No method blocks, or calls the core before it returns."""

import contextlib
from typing import Any, NamedTuple, Protocol
from urllib.parse import urlsplit

from shardq._core.scheduler import Future
from shardq._errors import Invalid, Refused


class SocketAddress(NamedTuple):
    """One of the places that a name stands for."""

    family: int
    address: tuple[Any, ...]


class Stream(Protocol):
    def write(self, data: bytes) -> None:
        """The data waits, if need be, until the stream is connected."""

    def close(self) -> None:
        """Drops what has not been sent. The receiver is told nothing more."""


class Receiver(Protocol):
    def on_data(self, data: bytes) -> None: ...

    def on_progress(self) -> None:
        """The other side has made room for data that was waiting."""

    def on_closed(self, problem: str, refusal: type[Refused] | None) -> None:
        """`refusal` is given if another attempt would fail in the same way."""


class Network(Protocol):
    def resolve(self, host: str, port: int) -> Future[list[SocketAddress]]:
        """The future fails with an OSError if the name stands for nothing."""

    def connect(self, host: str, place: SocketAddress, receiver: Receiver) -> Stream:
        """`host` is the name that a certificate must have."""


def host_and_port(address: str) -> tuple[str, int]:
    with contextlib.suppress(ValueError):
        parts = urlsplit(f"//{address}")
        if parts.hostname and parts.port and parts.netloc == address:
            return parts.hostname, parts.port
    raise Invalid(f"{address!r} is not an address; write HOST:PORT")
