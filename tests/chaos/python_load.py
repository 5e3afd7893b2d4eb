"""One client of a chaos run, on the Python package. It is to that what load/ is to libshardq: it
has the same roles and arguments, and writes the same history.

Usage: python_load.py CLASS SERVERS ROLE QUEUE GROUP MAX_COUNT PAUSE_MS SEED [TIMEOUT_MS]
"""

import ctypes
import json
import os
import random
import signal
import sys
import time
from contextlib import contextmanager, suppress

import shardq
from harness.awaiting import client_class

from chaos.history import Message

PATIENT_S = 120
LEASE_S = 1
POISON_ONE_IN = 50  # these always fail, and so become dead letters
STATUSES = {
    shardq.OutcomeUnknown: "outcome unknown",
    shardq.Unavailable: "unavailable",
    shardq.Full: "full",
    shardq.TooLarge: "too large",
    shardq.Invalid: "invalid request",
}

xxh3 = ctypes.CDLL("libxxhash.so.0").XXH3_64bits
xxh3.argtypes, xxh3.restype = [ctypes.c_char_p, ctypes.c_size_t], ctypes.c_uint64


def fingerprint(value):
    data = value.encode() if isinstance(value, str) else value
    return xxh3(data, len(data)) >> 24 if data else 0


def now_us():
    return time.monotonic_ns() // 1000


def sent(message, result):
    """`result` is None if the message was not acknowledged."""
    row = Message(0, *map(fingerprint, [message.body, message.key, message.dedup_id]))
    if not result:
        return row
    return row._replace(seq=result.seq, ignored=result.duplicate, partition=result.partition)


def held(message):
    delivery = int(message.receipt.rpartition("-")[2] or "0", 16)
    return Message(message.seq, receipt=delivery, partition=message.partition)


def taken(message):
    return held(message)._replace(
        body=fingerprint(message.body),
        key=fingerprint(message.key),
        deliveries=message.deliveries,
        origin=message.origin.seq if message.origin else 0,
    )


class Load:
    def __init__(self, kind, servers, role, queue, group, max_count, pause_ms, seed, timeout_ms=0):
        self.patient = not timeout_ms
        client = client_class(kind)(
            servers,
            timeout=int(timeout_ms) / 1000 or PATIENT_S,
            access_key=os.environ.get("SHARDQ_ACCESS_KEY"),
            tls=os.environ.get("SHARDQ_TLS_CA", False),
        )
        self.queue = client.queue(queue, group)
        self.place = {"queue": queue, "group": group}
        self.turn = getattr(self, role.removesuffix("-keyed"))
        self.keyed = role.endswith("-keyed")
        self.max_count = int(max_count)
        self.pause_s = int(pause_ms) / 1000
        self.random = random.Random(seed)
        self.producer = None
        self.abandoned = []

    def play(self):
        """It obeys SIGTERM only between turns, so that its history is whole."""
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
        self.turn()
        while not signal.sigtimedwait([signal.SIGTERM], self.random.uniform(0, 2 * self.pause_s)):
            self.turn()

    @contextmanager
    def record(self, kind, max_count=0, seconds=0):
        """Gives the list of the call's messages. The failure of a patient call ends the program."""
        start, messages, error = now_us(), [], ""
        try:
            yield messages
        except shardq.Error as failure:
            error = f"{STATUSES.get(type(failure), type(failure).__name__)}: {failure}"
        times = {"start": start, "end": now_us(), "duration": round(seconds * 1e6)}
        outcome = {"patient": self.patient, "error": error, "messages": messages}
        line = {"kind": kind, "max_count": max_count} | self.place | times | outcome
        print(json.dumps(line, separators=(",", ":")), flush=True)
        if error and self.patient:
            sys.exit(error)

    def count(self):
        return self.random.randint(1, self.max_count)

    def one_in(self, count):
        return self.random.randrange(count) == 0

    def draft(self):
        """Some bodies fill a producer's batch, so that several batches are in flight."""
        size = 300_000 if self.one_in(300) else self.random.randint(8, 200)
        key = f"k{self.random.randrange(40)}" if self.keyed else ""
        recent = now_us() // 50_000 - self.random.randrange(400)
        dedup_id = f"d{recent}" if self.keyed and self.one_in(4) else ""
        return shardq.Outgoing(self.random.randbytes(size), key=key, dedup_id=dedup_id)

    def enqueue(self):
        batch = [self.draft() for _ in range(self.count())]
        with self.record("enqueue") as messages:
            messages[:] = [sent(message, None) for message in batch]
            messages[:] = map(sent, batch, self.queue.enqueue_batch(batch))

    def pipeline(self):
        batch, tickets = [self.draft() for _ in range(self.count())], []
        with self.record("pipeline") as messages:
            messages[:] = [sent(message, None) for message in batch]
            producer, self.producer = self.producer or self.queue.producer(), None
            with suppress(shardq.Error):
                for it in batch:
                    tickets.append(producer.send(it.body, key=it.key, dedup_id=it.dedup_id))
            for index, ticket in enumerate(tickets):
                with suppress(shardq.Error):
                    messages[index] = sent(batch[index], ticket.result())
            producer.flush()
            self.producer = producer  # a failure would have been final

    def take(self, kind, **options):
        count, found = self.count(), []
        with self.record(kind, count, options.get("lease", 0)) as messages:
            found = getattr(self.queue, kind)(count, wait=0.2 * self.one_in(4), **options)
            messages += map(taken, found)
        return found

    def dequeue(self):
        self.take("dequeue")

    def settle(self, kind, leased, **duration):
        """A nack that turns out stale after a lost answer is unknown however long the timeout. That
        is how the checker takes any stale receipt."""
        if not leased:
            return
        with self.record(kind, seconds=sum(duration.values())) as messages:
            stale = []
            messages[:] = map(held, leased)
            try:
                getattr(self.queue, kind)(*leased, **duration)
            except shardq.Stale as refusal:
                stale = refusal.receipts
            except shardq.OutcomeUnknown as doubt:
                if "another worker has" not in str(doubt):
                    raise
                stale = [message.receipt for message in leased]
            messages[:] = [held(it)._replace(ignored=it.receipt in stale) for it in leased]

    def work(self):
        received = self.take("receive", lease=LEASE_S)
        failed = [it for it in received if it.seq % POISON_ONE_IN == 0 or self.one_in(20)]
        done = [it for it in received if it not in failed]
        self.settle("nack", failed, delay=0.3 * self.one_in(4))
        if self.one_in(10):
            self.settle("extend", done, lease=2 * LEASE_S)
        if self.one_in(20):  # these leases lapse, and those that were left before are acked late
            done, self.abandoned = self.abandoned, done
        self.settle("ack", done)


if __name__ == "__main__":
    Load(*sys.argv[1:]).play()
