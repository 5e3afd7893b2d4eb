"""The AsyncQueue class."""

import math

from shardq._asyncio.consumer import AsyncConsumer
from shardq._asyncio.producer import AsyncProducer
from shardq._calls import messages, queues, repairs
from shardq._calls.consuming import Flag, Handler, worker_options
from shardq._calls.handles import QueueHandle, coroutine


class AsyncQueue(QueueHandle):
    """Made by AsyncClient.queue(). It has the calls of Queue, as coroutines."""

    enqueue = coroutine(messages.enqueue)
    enqueue_batch = coroutine(messages.enqueue_batch)
    dequeue = coroutine(messages.dequeue)
    receive = coroutine(messages.receive)
    peek = coroutine(messages.peek)
    read = coroutine(messages.read)
    ack = coroutine(messages.ack)
    nack = coroutine(messages.nack)
    extend = coroutine(messages.extend)

    create = coroutine(queues.create)
    update = coroutine(queues.update)
    pause = coroutine(queues.pause)
    resume = coroutine(queues.resume)
    delete = coroutine(queues.delete)
    show = coroutine(queues.show)
    create_group = coroutine(queues.create_group)
    delete_group = coroutine(queues.delete_group)
    groups = coroutine(queues.groups)

    blocked = coroutine(repairs.blocked)
    skip = coroutine(repairs.skip)
    seek = coroutine(repairs.seek)
    purge = coroutine(repairs.purge)
    redrive = coroutine(repairs.redrive)
    cancel_redrive = coroutine(repairs.cancel_redrive)
    recover = coroutine(repairs.recover)

    def producer(self) -> AsyncProducer:
        """For many messages. Use it with `async with`, or await it."""
        return AsyncProducer(self._home, self._name)

    async def consume(
        self,
        handler: Handler,
        *,
        concurrency: int = 1,
        prefetch: int | None = None,
        wait: float = math.inf,
        stop: Flag | None = None,
        lease: float = 0,
        backoff: float = 1,
        max_backoff: float = 300,
        timeout: float | None = None,
    ) -> None:
        """As Queue.consume(), with each handler in a task of the running loop.

        A handler is cancelled when its lease is lost. Cancelling this call cancels the handlers,
        and gives their messages back.
        """
        options = worker_options(
            self, handler, concurrency, prefetch, wait, stop, lease, backoff, max_backoff, timeout
        )
        await AsyncConsumer(self._home.engine(), handler, options).run()
