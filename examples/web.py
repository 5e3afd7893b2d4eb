"""A FastAPI app that takes orders, and ships each customer's in order in the background.

Usage: SHARDQ_SERVER=HOST:PORT uvicorn web:app
"""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator

import shardq
from fastapi import FastAPI

client = shardq.AsyncClient(os.environ.get("SHARDQ_SERVER", "127.0.0.1:7470"))
orders = client.queue("orders")


async def ship(order: shardq.Message) -> None:
    print(f"shipped {order.body.decode()} to {order.key}", flush=True)


@contextlib.asynccontextmanager
async def lifespan(_: FastAPI) -> AsyncIterator[None]:
    stop = asyncio.Event()
    async with client, asyncio.TaskGroup() as tasks:
        await orders.create()
        tasks.create_task(orders.consume(ship, concurrency=16, stop=stop))
        yield
        stop.set()


app = FastAPI(lifespan=lifespan)


@app.post("/orders/{customer}")
async def order(customer: str, item: str) -> dict[str, int]:
    return {"seq": (await orders.enqueue(item, key=customer)).seq}
