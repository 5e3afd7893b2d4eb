"""The core's Network, on sockets that never block. A name is looked up in a thread of its own.

The standard library's classes are named only when they are used, so that gevent may patch them
after this package has been imported.
"""

import contextlib
import errno
import os
import selectors
import socket
import ssl
import threading
from collections.abc import Callable
from typing import cast

from shardq._core.network import Receiver, SocketAddress
from shardq._core.scheduler import Future
from shardq._errors import Denied, Refused

READ_BYTES = 256 << 10
LONGEST_WAIT_S = 3600
# A program may have given SIGPIPE its default action, which ends the process.
SEND_FLAGS = getattr(socket, "MSG_NOSIGNAL", 0)


class Tls:
    """Encrypts one connection, in memory."""

    def __init__(self, context: ssl.SSLContext, host: str) -> None:
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        # The dot that ends a fully qualified name is in no certificate.
        name = host.removesuffix(".")
        self._session = context.wrap_bio(self._incoming, self._outgoing, server_hostname=name)
        self._established = False
        self._early = bytearray()  # what was written during the handshake

    def encrypt(self, data: bytes) -> bytes:
        """Returns all that is now to be sent, which includes the handshake's messages."""
        self._early += data
        if not self._established:
            with contextlib.suppress(ssl.SSLWantReadError):
                self._session.do_handshake()
                self._established = True
        while self._established and self._early:
            del self._early[: self._session.write(self._early)]
        return self._outgoing.read()

    def feed(self, data: bytes) -> None:
        self._incoming.write(data)

    def decrypt(self) -> bytes:
        parts = []
        with contextlib.suppress(ssl.SSLWantReadError, ssl.SSLZeroReturnError):
            while self._established and (part := self._session.read(READ_BYTES)):
                parts.append(part)
        return b"".join(parts)


class SocketStream:
    def __init__(self, network: "SocketNetwork", receiver: Receiver) -> None:
        self.socket: socket.socket | None = None
        self._network = network
        self._receiver = receiver
        self._tls: Tls | None = None
        self._output = bytearray()
        self._connected = False
        self._events = selectors.EVENT_WRITE
        self._failure: OSError | ValueError | None = None  # to be reported by flush()

    def open(self, place: SocketAddress, tls: Callable[[], Tls | None]) -> None:
        try:
            self._tls = tls()
            self.socket = socket.socket(place.family, socket.SOCK_STREAM)
            self._network.selector.register(self.socket, self._events, self)
            self.socket.setblocking(False)
            self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if (code := self.socket.connect_ex(place.address)) not in (0, errno.EINPROGRESS):
                raise OSError(code, os.strerror(code))
        except (OSError, ValueError) as error:
            self._failure = error
        self._network.unflushed.add(self)

    def write(self, data: bytes) -> None:
        try:
            self._output += self._tls.encrypt(data) if self._tls else data
        except OSError as error:
            self._failure = self._failure or error
        self._network.unflushed.add(self)

    def close(self) -> None:
        self._network.unflushed.discard(self)
        if self.socket:
            self._network.selector.unregister(self.socket)
            self.socket.close()
            self.socket = None

    def flush(self) -> int:
        """Returns how many bytes it has sent."""
        sent = 0
        if self.socket and self._connected and self._output and not self._failure:
            try:
                sent = self.socket.send(self._output, SEND_FLAGS)
                del self._output[:sent]
            except BlockingIOError:
                pass
            except OSError as error:
                self._failure = error
                self._read()  # the node may have said why it hung up
                if not self.socket:
                    return 0
        if self._failure:
            self._fail(self._failure)
        elif self.socket and self._connected:
            events = selectors.EVENT_READ | (selectors.EVENT_WRITE if self._output else 0)
            if events != self._events:
                self._network.selector.modify(self.socket, events, self)
                self._events = events
        return sent

    def on_ready(self, events: int) -> None:
        if self.socket and not self._connected:
            if code := self.socket.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
                self._failure = OSError(code, os.strerror(code))
            self._connected = True
            self.flush()
            return
        if events & selectors.EVENT_READ:
            self._read()
        if self.socket and events & selectors.EVENT_WRITE and self.flush() and self.socket:
            self._receiver.on_progress()

    def _read(self) -> None:
        if not self.socket:
            return
        try:
            if not (data := self.socket.recv(READ_BYTES)):
                raise ConnectionError("it closed the connection")
            if self._tls:
                self._tls.feed(data)
                self.write(b"")
                data = self._tls.decrypt()
        except BlockingIOError:
            return
        except OSError as error:
            self._fail(self._failure or error)
            return
        self._receiver.on_data(data)

    def _fail(self, error: OSError | ValueError) -> None:
        self.close()
        refusal: type[Refused] | None = None
        problem = getattr(error, "strerror", None) or str(error)
        if isinstance(error, ssl.SSLCertVerificationError):
            refusal, problem = Denied, f"its certificate is not trusted: {error.verify_message}"
        self._receiver.on_closed(problem, refusal)


class SocketNetwork:
    """`tls` gives the context, or None for none. `post` runs a function on the core's thread."""

    def __init__(
        self,
        tls: Callable[[], ssl.SSLContext | None],
        post: Callable[[Callable[[], object]], None],
    ) -> None:
        # This is not epoll, whose registrations a forked child would share with its parent.
        self.selector = getattr(selectors, "PollSelector", selectors.SelectSelector)()
        self.unflushed: set[SocketStream] = set()
        self._tls = tls
        self._post = post
        self._alarm, self._bell = socket.socketpair()
        for end in self._alarm, self._bell:
            end.setblocking(False)
        self.selector.register(self._alarm, selectors.EVENT_READ)

    def resolve(self, host: str, port: int) -> Future[list[SocketAddress]]:
        places = Future[list[SocketAddress]]()

        def look_up() -> None:
            try:
                found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
            except (OSError, UnicodeError) as error:
                failure = OSError(getattr(error, "strerror", None) or str(error))
                self._post(lambda: places.fail(failure))
            else:
                distinct = dict.fromkeys(SocketAddress(each[0], each[4]) for each in found)
                self._post(lambda: places.resolve(list(distinct)))

        for family in socket.AF_INET, socket.AF_INET6:
            with contextlib.suppress(OSError, ValueError):
                socket.inet_pton(family, host)
                places.resolve([SocketAddress(family, (host, port))])
                return places
        try:
            threading.Thread(target=look_up, name="shardq-lookup", daemon=True).start()
        except RuntimeError:  # some versions of Python start no thread while they exit
            look_up()
        return places

    def connect(self, host: str, place: SocketAddress, receiver: Receiver) -> SocketStream:
        stream = SocketStream(self, receiver)
        stream.open(place, lambda: Tls(context, host) if (context := self._tls()) else None)
        return stream

    def wake(self) -> None:
        """Ends wait(). Any thread may call this."""
        with contextlib.suppress(OSError):  # it is full, and so will wake, or it is closed
            self._bell.send(b"\0", SEND_FLAGS)

    def flush(self) -> bool:
        """Sends what has been written, and returns whether there was any."""
        had_any = bool(self.unflushed)
        while self.unflushed:
            self.unflushed.pop().flush()
        return had_any

    def wait(self, seconds: float) -> list[tuple[selectors.SelectorKey, int]]:
        return list(self.selector.select(min(seconds, LONGEST_WAIT_S)))

    def serve(self, ready: list[tuple[selectors.SelectorKey, int]]) -> None:
        for key, events in ready:
            if key.data:
                key.data.on_ready(events)
            else:
                with contextlib.suppress(BlockingIOError):
                    self._alarm.recv(4096)

    def close(self) -> None:
        """Closes this process's descriptors. It sends nothing, so a forked child may call it."""
        for key in list(self.selector.get_map().values()):
            with contextlib.suppress(OSError):
                cast(socket.socket, key.fileobj).close()
        self._bell.close()
