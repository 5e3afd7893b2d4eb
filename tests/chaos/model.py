"""A plain, correct queue in memory, which makes random histories that the checker must accept.

Each call takes effect at one instant, and is recorded with a start and an end some way around it.
"""

import random
from collections import Counter, defaultdict

from chaos.checker import Queue
from chaos.history import Call, Message

LEASE = 1_000_000
QUEUES = [Queue("stream"), Queue("work", max_deliveries=3, dead_letter="dead")]


class Model:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.now = 0
        self.calls = []
        self.tails = Counter()
        self.pending = defaultdict(dict)  # by queue, the messages not done, by seq_id
        self.deliveries = Counter()
        self.leased_until = {}
        self.delayed_until = {}
        self.receipts = []

    def play(self, turns):
        """Returns the history, in which every queue ends up drained."""
        readers = [self.dequeue, self.dequeue, self.peek, self.receive] + [self.settle] * 4
        while turns > 0 or any(self.pending.values()):
            turns -= 1
            self.now += self.random.randint(1, 40_000)
            self.end_leases([seq for seq, end in self.leased_until.items() if end <= self.now])
            self.random.choice(readers + [self.enqueue] * (turns > 0))()
        return self.calls

    def record(self, kind, queue, messages, **fields):
        before, after = (self.random.randint(0, 10 ** self.random.randint(2, 6)) for _ in range(2))
        self.calls.append(
            Call(kind, self.now - before, self.now + after, messages, queue, **fields)
        )

    def append(self, queue, **fields):
        self.tails[queue] += 1
        message = self.pending[queue][self.tails[queue]] = Message(self.tails[queue], **fields)
        return message

    def enqueue(self):
        queue = self.random.choice(QUEUES).name
        batch = [
            self.append(queue, body=self.random.getrandbits(32), key=self.random.randint(0, 40))
            for _ in range(self.random.randint(1, 4))
        ]
        self.record("enqueue", queue, batch)

    def head(self, kind, queue):
        count = self.random.randint(1, 5)
        messages = list(self.pending[queue].values())[:count]
        self.record(kind, queue, messages, max_count=count)
        return messages

    def peek(self):
        self.head("peek", "stream")

    def dequeue(self):
        queue = self.random.choice(["stream", "dead"])
        for message in self.head("dequeue", queue):
            del self.pending[queue][message.seq]

    def receive(self):
        count, messages = self.random.randint(1, 5), []
        blocked = {self.pending["work"][seq].key for seq in self.leased_until}
        for seq, message in self.pending["work"].items():
            if self.delayed_until.get(seq, 0) > self.now:
                blocked.add(message.key)
            if message.key not in blocked and len(messages) < count:
                nth = self.deliveries[seq] = self.deliveries[seq] + 1
                self.leased_until[seq] = self.now + LEASE
                messages.append(message._replace(deliveries=nth, receipt=nth))
        self.receipts += messages
        self.record("receive", "work", messages, max_count=count, duration=LEASE)

    def settle(self):
        if not self.receipts:
            return
        held = self.receipts.pop(self.random.randrange(len(self.receipts)))
        kind = self.random.choice(["ack", "ack", "ack", "nack", "extend"])
        duration = {"ack": 0, "nack": self.random.choice([0, LEASE]), "extend": LEASE}[kind]
        stale = held.seq not in self.leased_until or self.deliveries[held.seq] != held.receipt
        self.record(kind, "work", [held._replace(ignored=stale)], duration=duration)
        if stale:
            return
        if kind == "ack":
            del self.leased_until[held.seq], self.pending["work"][held.seq]
        elif kind == "nack":
            self.delayed_until[held.seq] = self.now + duration
            self.end_leases([held.seq])
        else:
            self.leased_until[held.seq] = self.now + duration

    def end_leases(self, seqs):
        for seq in seqs:
            del self.leased_until[seq]
            if self.deliveries[seq] == QUEUES[1].max_deliveries:
                message = self.pending["work"].pop(seq)
                self.append("dead", body=message.body, key=message.key, origin=seq)
