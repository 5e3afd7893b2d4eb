"""Lets a program that was written for shardq.Client drive shardq.AsyncClient."""

import asyncio
import inspect

import shardq


class Awaiting:
    """Stands for an object of the asyncio API, and runs each of its calls to its end."""

    def __init__(self, target, loop):
        self._target = target
        self._loop = loop

    def __getattr__(self, name):
        def call(*arguments, **options):
            result = getattr(self._target, name)(*arguments, **options)
            if inspect.isawaitable(result):
                result = self._loop.run_until_complete(result)
            is_asynchronous = type(result).__name__.startswith("Async")
            return Awaiting(result, self._loop) if is_asynchronous else result

        return call


def client_class(name="Client"):
    if name == "Client":
        return shardq.Client
    loop = asyncio.new_event_loop()
    return lambda *arguments, **options: Awaiting(shardq.AsyncClient(*arguments, **options), loop)
