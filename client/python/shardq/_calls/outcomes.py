"""Runs what a handler has returned in place of doing its work, so that it is not acked undone."""

import asyncio
import concurrent.futures
import inspect


def is_asynchronous(outcome: object) -> bool:
    return inspect.isawaitable(outcome) or inspect.isasyncgen(outcome)


async def complete(outcome: object) -> None:
    while outcome is not None:
        if inspect.isawaitable(outcome):
            outcome = await outcome
        elif isinstance(outcome, concurrent.futures.Future):
            outcome = asyncio.wrap_future(outcome)
        elif inspect.isasyncgen(outcome):
            async for _ in outcome:
                pass
            return
        elif inspect.isgenerator(outcome):
            for _ in outcome:
                pass
            return
        else:
            return
