"""A client's arguments, checked."""

import os
import ssl
from collections.abc import Iterable

from shardq._core.connection import AccessKey
from shardq._core.network import host_and_port
from shardq._errors import Invalid
from shardq._messages import to_bytes

DEFAULT_TIMEOUT_S = 30

TlsOption = bool | str | os.PathLike[str] | ssl.SSLContext


class Options:
    def __init__(
        self,
        servers: str | Iterable[str],
        timeout: float | None,
        access_key: str | None,
        tls: TlsOption,
        name: str | None,
    ) -> None:
        words = servers.split(",") if isinstance(servers, str) else servers
        self.addresses = [word.strip() for word in words if word.strip()]
        for address in self.addresses or [""]:
            host_and_port(address)
        self.given_timeout = None if timeout is None else checked_timeout(timeout)
        self.timeout = self.given_timeout or DEFAULT_TIMEOUT_S
        self.key = _access_key(access_key)
        self.name = to_bytes(name or "")
        self._tls = tls if isinstance(tls, bool | ssl.SSLContext) else _trusting(os.fspath(tls))

    def tls_context(self) -> ssl.SSLContext | None:
        """The system's authorities take long to read, so that is left to the client's thread."""
        if self._tls is True:
            self._tls = _trusting(None)
        return self._tls or None


def checked_timeout(seconds: float) -> float:
    if not seconds > 0:
        raise Invalid(f"a timeout of {seconds} leaves no time; give seconds, or math.inf")
    return seconds


def _trusting(path: str | None) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=path)
    except OSError as error:
        raise Invalid(f"cannot read certificates from {path}: {error}") from None
    # An intermediate authority may be trusted without its root.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    return context


def _access_key(text: str | None) -> AccessKey:
    """Accepts a key file's whole text, with any byte order mark and line ending."""
    if text is None:
        return AccessKey()
    key_id, _, secret = text.removeprefix("\ufeff").strip().partition(":")
    if not key_id or not secret:
        raise Invalid("an access key is written ID:SECRET")
    return AccessKey(key_id, secret)
