"""The Queue class."""

import math

from shardq._blocking.consumer import Consumer
from shardq._blocking.producer import Producer
from shardq._calls import messages, queues, repairs
from shardq._calls.consuming import Flag, Handler, worker_options
from shardq._calls.handles import QueueHandle, blocking


class Queue(QueueHandle):
    """Made by Client.queue(). Every call blocks until what it changes is on disk."""

    enqueue = blocking(messages.enqueue)
    enqueue_batch = blocking(messages.enqueue_batch)
    dequeue = blocking(messages.dequeue)
    receive = blocking(messages.receive)
    peek = blocking(messages.peek)
    read = blocking(messages.read)
    ack = blocking(messages.ack)
    nack = blocking(messages.nack)
    extend = blocking(messages.extend)

    create = blocking(queues.create)
    update = blocking(queues.update)
    pause = blocking(queues.pause)
    resume = blocking(queues.resume)
    delete = blocking(queues.delete)
    show = blocking(queues.show)
    create_group = blocking(queues.create_group)
    delete_group = blocking(queues.delete_group)
    groups = blocking(queues.groups)

    blocked = blocking(repairs.blocked)
    skip = blocking(repairs.skip)
    seek = blocking(repairs.seek)
    purge = blocking(repairs.purge)
    redrive = blocking(repairs.redrive)
    cancel_redrive = blocking(repairs.cancel_redrive)
    recover = blocking(repairs.recover)

    def producer(self) -> Producer:
        """For many messages: it batches them, and keeps several batches in flight."""
        return Producer(self._home, self._name)

    def consume(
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
        """Calls `handler` with one message after another, and keeps its lease alive meanwhile.

        A message is acked when the handler returns. If it raises, that is logged and the message
        is nacked, with a delay of `backoff` that doubles with each delivery. If it returns a
        coroutine, a generator or a future, that is first run to its end.

        concurrency: how many handlers run at once, each on another key. Above 1 they have threads.
        prefetch:    how many messages it receives ahead of them. By default it follows their
                     speed, but it is 0 for one handler, or if the queue has max_deliveries.
        wait:        the loop ends after this long without a message.
        stop:        it also ends once this is set, when the running handlers have returned.
        timeout:     it raises after this long without an answer. By default that is the timeout
                     that the client was given, if any.
        """
        options = worker_options(
            self, handler, concurrency, prefetch, wait, stop, lease, backoff, max_backoff, timeout
        )
        Consumer(self._home.engine(), handler, options).run()
