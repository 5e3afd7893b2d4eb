"""Makes the calls of driver.py with the Python package's public API.

Usage: python_driver.py [AsyncClient]
"""

import re
import sys
from contextlib import suppress

import shardq
from harness.awaiting import client_class

PADDED_BYTES = 300 << 10


def outcome(call, *arguments):
    try:
        result = call(*arguments)
    except shardq.OutcomeUnknown:
        return "unknown"
    except shardq.Refused as refusal:
        return re.sub("(?<=.)([A-Z])", r"_\1", type(refusal).__name__).lower()
    return "ok" if result is None else result


def bodies(messages):
    return " ".join(message.body.decode() for message in messages)


class Calls:
    def open(self, servers, timeout_s):
        self._client = client_class(*sys.argv[1:])(servers, timeout=int(timeout_s))
        self._queue = self._client.queue("q")

    def close(self):
        self._client.close()

    def create(self):
        self._queue.create()

    def enqueue(self, body):
        return self._queue.enqueue(body).seq

    def producer(self):
        self._producer = self._queue.producer()

    def send(self, *texts):
        self._tickets = [self._producer.send(text.ljust(PADDED_BYTES)) for text in texts]

    def flush(self):
        with suppress(shardq.Error):
            self._producer.flush()
        return " ".join(outcome(lambda it: str(it.result().seq), it) for it in self._tickets)

    def dequeue(self):
        return bodies(self._queue.dequeue())

    def receive(self):
        return bodies(self._queue.receive())

    def peek(self):
        return bodies(self._queue.peek())

    def ack(self, receipt):
        self._queue.ack(receipt)

    def nack(self, receipt):
        self._queue.nack(receipt)


if __name__ == "__main__":
    calls = Calls()
    for line in sys.stdin:
        name, *arguments = line.split()
        print(outcome(getattr(calls, name), *arguments), flush=True)
