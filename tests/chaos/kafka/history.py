"""What Kafka's clients saw. Times are microseconds on the clock that all processes share.

A tenure is one member's hold on one partition, from the assignment until it is revoked or lost. Its
name is the metadata of its commits, so whoever fetches an offset also learns who put it there.
"""

import json
import time
from typing import NamedTuple


class Event(NamedTuple):
    """One of these kinds:

    sent       a producer's delivery report. The value is PRODUCER:NUMBER, numbered as sent.
    stored     a record that was in the log when the run was over
    read       a record that a member of a consumer group was handed
    commit     a member's commit of `offset`
    fetched    the group's committed offset, and the tenure that it names
    delivered  a record that a member of a share group was handed
    accepted   that member's acknowledgement of it
    """

    kind: str
    partition: int
    offset: int
    value: str = ""
    key: str = ""
    group: str = ""
    tenure: str = ""
    deliveries: int = 0
    start: int = 0
    end: int = 0
    error: str = ""
    source: str = ""  # file and line

    def __str__(self):
        return f"{self.kind} {self.partition}/{self.offset} at {self.source}"


def now_us():
    return time.monotonic_ns() // 1000


def write(kind, partition, offset, **fields):
    line = {"kind": kind, "partition": partition, "offset": offset, "end": now_us()} | fields
    print(json.dumps(line, separators=(",", ":")), flush=True)


def read(paths):
    events = []
    for path in paths:
        with path.open() as file:
            for number, line in enumerate(file, 1):
                if line.endswith("\n"):
                    events.append(Event(**json.loads(line), source=f"{path.name}:{number}"))
    return events
