"""Keeps reading a site's queues, and writes each answer as a Look. It changes nothing.

At a source it only reads the messages, for their ids and times. At a copy it waits until a queue is
whole, and from then on no call may fail.

Usage: observer.py SERVERS source|copy QUEUE...
"""

import json
import os
import random
import signal
import sys
import threading
import time
import traceback

import shardq

from chaos.mirror.history import Look, Seen
from chaos.python_load import PATIENT_S, fingerprint, now_us

MEAN_PAUSE_S = 0.3
PEEK_COUNT = 100  # few enough to come from each partition in one answer
READ_COUNT = 2000


def seen(message: shardq.Message) -> Seen:
    contents = map(fingerprint, [message.body, message.key, message.dedup_id])
    return Seen(message.seq, *contents, message.id, message.enqueued_at, message.deliveries)


class Observer:
    """Of one queue."""

    def __init__(self, client: shardq.Client, name: str, output: threading.Lock) -> None:
        self.client = client
        self.queue = client.queue(name)
        self.output = output

    def watch(self, at_copy: bool) -> None:
        try:
            while not self._is_whole():
                time.sleep(MEAN_PAUSE_S / 5)
            self._watch_whole(at_copy)
        except Exception:
            traceback.print_exc()
            os._exit(1)

    def _is_whole(self) -> bool:
        try:
            for partition in range(len(self.queue.show().partitions)):
                self.queue.peek(seq=1, partition=partition)
        except (shardq.NoQueue, shardq.Invalid) as error:
            if isinstance(error, shardq.NoQueue) or "not whole yet" in str(error):
                return False
            raise
        return True

    def _watch_whole(self, at_copy: bool) -> None:
        settings = self.queue.show().settings
        names = [group.name for group in self.queue.groups()] if at_copy else []
        groups = [self.client.queue(self.queue.name, name) for name in names]
        firsts = [1] * settings["partitions"]
        while True:
            firsts = [self._read(partition, first) for partition, first in enumerate(firsts)]
            for group in groups:
                self._show(group)
                # A group that only dequeues is described in full by its pointer.
                if settings["max_deliveries"]:
                    self._peek(group, len(firsts))
            time.sleep(random.uniform(0, 2 * MEAN_PAUSE_S))

    def _read(self, partition: int, first: int) -> int:
        """Returns the seq_id from which to go on."""
        start = now_us()
        messages = [seen(each) for each in self.queue.read(first, READ_COUNT, partition=partition)]
        if not messages:
            return first
        self._write(Look("read", start, now_us(), messages, partition=partition, first=first))
        return messages[-1].seq + 1

    def _show(self, group: shardq.Queue) -> None:
        start, states, end = now_us(), group.show().partitions, now_us()
        for partition, state in enumerate(states):
            look = Look("show", start, end, partition=partition, group=group.group)
            self._write(look._replace(tail=state.tail, pointer=state.pointer, depth=state.depth))

    def _peek(self, group: shardq.Queue, partitions: int) -> None:
        start, messages, end = now_us(), group.peek(PEEK_COUNT), now_us()
        for partition in range(partitions):
            own = [seen(each) for each in messages if each.partition == partition]
            look = Look("peek", start, end, own, partition=partition, group=group.group)
            self._write(look._replace(short=len(messages) < PEEK_COUNT))

    def _write(self, look: Look) -> None:
        fields = look._replace(queue=self.queue.name)._asdict()
        del fields["source"]
        with self.output:
            print(json.dumps(fields, separators=(",", ":")), flush=True)


def main(servers: str, side: str, *queues: str) -> None:
    client = shardq.Client(
        servers,
        timeout=PATIENT_S,
        access_key=os.environ.get("SHARDQ_ACCESS_KEY"),
        tls=os.environ.get("SHARDQ_TLS_CA", False),
    )
    output = threading.Lock()
    for name in queues:
        observer = Observer(client, name, output)
        threading.Thread(target=observer.watch, args=[side == "copy"], daemon=True).start()
    signal.pause()


if __name__ == "__main__":
    main(*sys.argv[1:])
