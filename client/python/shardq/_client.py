"""The Client class, which holds the servers' addresses and the credentials."""

import os
import socket
import ssl
from collections.abc import Iterable
from typing import Self

from shardq._connection import Credentials, host_and_port
from shardq._engine import Engine
from shardq._errors import Invalid
from shardq._messages import to_bytes
from shardq._pool import ConnectionPool
from shardq._queue import Queue


class Client:
    """A client connects when first used. Threads may share it, and a forked child connects anew.

    servers:    "HOST:PORT[,HOST:PORT...]", or a list. One live node is enough.
    timeout:    how long a call retries without progress.
    access_key: "ID:SECRET", for servers that have --auth-file.
    tls:        True to trust the system's authorities, the path of a file of others, or a context.
    name:       shown as the holder of its leases; "host:pid" by default.
    """

    def __init__(
        self,
        servers: str | Iterable[str] = "127.0.0.1:7470",
        *,
        timeout: float = 30,
        access_key: str | None = None,
        tls: bool | str | os.PathLike[str] | ssl.SSLContext = False,
        name: str | None = None,
    ) -> None:
        words = servers.split(",") if isinstance(servers, str) else servers
        self._addresses = [word.strip() for word in words if word.strip()]
        for address in self._addresses or [""]:
            host_and_port(address)
        self._credentials = Credentials(_tls_context(tls), *_id_and_secret(access_key))
        self._timeout = timeout
        self._name = name
        # Each process has its own engine. A forked child also keeps its parent's, because garbage
        # collection of that one would disturb the sockets that the two processes share.
        self._engines: dict[int, Engine] = {}

    def queue(self, name: str, group: str = "default") -> Queue:
        """Returns a handle for the queue, which consumes as `group`. No server is contacted."""
        return Queue(self._engine, name, group)

    def close(self) -> None:
        """Ends calls in other threads with OutcomeUnknown. It flushes no producer."""
        self._engine().close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _engine(self) -> Engine:
        pid = os.getpid()
        if pid not in self._engines:
            pool = ConnectionPool(self._addresses, self._credentials, self._timeout)
            engine = Engine(pool, to_bytes(self._name or f"{socket.gethostname()}:{pid}"))
            if self._engines.setdefault(pid, engine) is not engine:
                engine.close()  # another thread was quicker
        return self._engines[pid]


def _tls_context(tls: bool | str | os.PathLike[str] | ssl.SSLContext) -> ssl.SSLContext | None:
    if isinstance(tls, ssl.SSLContext):
        return tls
    if isinstance(tls, bool):
        return ssl.create_default_context() if tls else None
    try:
        return ssl.create_default_context(cafile=os.fspath(tls))
    except OSError as error:
        raise Invalid(f"cannot read certificates from {tls}: {error}") from None


def _id_and_secret(access_key: str | None) -> tuple[str, str]:
    """Accepts a key file's whole text, with any byte order mark and line ending."""
    if access_key is None:
        return "", ""
    key_id, _, secret = access_key.removeprefix("\ufeff").strip().partition(":")
    if not key_id or not secret:
        raise Invalid("an access key is written ID:SECRET")
    return key_id, secret
