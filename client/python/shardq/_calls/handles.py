"""What the blocking and the asyncio classes have in common, and how a call becomes their method."""

import functools
import inspect
import typing
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from typing import Any, Concatenate, ParamSpec, TypeVar

from shardq._core.cached_queue import CachedQueue
from shardq._core.client import Call
from shardq._io.lifetime import Home
from shardq._messages import to_bytes
from shardq._options import Options, TlsOption

T = TypeVar("T")
P = ParamSpec("P")
H = TypeVar("H", bound="Handle")
F = TypeVar("F", bound=Callable[..., Any])


class Handle:
    _home: Home


class ClientHandle(Handle):
    def __init__(
        self,
        servers: str | Iterable[str] = "127.0.0.1:7470",
        *,
        timeout: float | None = None,
        access_key: str | None = None,
        tls: TlsOption = False,
        name: str | None = None,
    ) -> None:
        """The client connects when it is first used.

        servers:    "HOST:PORT[,HOST:PORT...]", or a list. One live node is enough.
        timeout:    how long a call retries without progress. By default that is 30 s, and
                    consume() outlasts any outage.
        access_key: "ID:SECRET", for servers that have --auth-file.
        tls:        True to trust the system's authorities, the path of others, or a context.
        name:       shown as the holder of its leases; "host:pid" by default.
        """
        self._home = Home(Options(servers, timeout, access_key, tls, name))


class QueueHandle(Handle):
    def __init__(self, home: Home, name: str, group: str) -> None:
        self.name = name
        self.group = group
        self._home = home
        self._name = to_bytes(name)
        self._group = to_bytes(group)

    def __repr__(self) -> str:
        return f"<shardq.{type(self).__name__} {self.name}, group {self.group}>"

    def _on_queue(
        self, work: Callable[[CachedQueue], Awaitable[T]], create: bool = False
    ) -> Call[T]:
        return Call(lambda core: core.catalog.on_queue(self._name, work, create))


def blocking(prepare: Callable[Concatenate[H, P], Call[T]]) -> Callable[Concatenate[H, P], T]:
    def method(self: H, /, *arguments: P.args, **keywords: P.kwargs) -> T:
        call = prepare(self, *arguments, **keywords)
        return self._home.engine().run(call)

    return _documented(method, prepare)


def coroutine(
    prepare: Callable[Concatenate[H, P], Call[T]],
) -> Callable[Concatenate[H, P], Coroutine[Any, Any, T]]:
    async def method(self: H, /, *arguments: P.args, **keywords: P.kwargs) -> T:
        call = prepare(self, *arguments, **keywords)
        return await self._home.engine().run_async(call)

    return _documented(method, prepare)


def _documented(method: F, prepare: Callable[..., Any]) -> F:
    """Makes help() show the call's own arguments and result."""
    signature = inspect.signature(prepare)
    this, *others = signature.parameters.values()
    functools.update_wrapper(method, prepare)
    vars(method)["__signature__"] = signature.replace(
        parameters=[this.replace(annotation=this.empty), *others],
        return_annotation=typing.get_args(signature.return_annotation)[0],
    )
    return method
