"""The rules that span a queue's partitions, and each partition's own share of a history."""

from chaos.history import Violation
from chaos.log_rules import READS, WRITES


def violations(calls, count):
    homes = {}
    for call in calls:
        used = {message.partition for message in call.messages}
        if max(used, default=0) >= count:
            yield Violation("phantom", f"{call} names partition {max(used)}")
        if call.kind == "enqueue" and len(used) > 1:
            yield Violation("torn batch", f"{call} went to the partitions {sorted(used)}")
        if call.kind in READS and len(call.messages) > call.max_count:
            yield Violation("too many", f"{call} asked for only {call.max_count}")
        for message in call.messages if call.kind in WRITES else ():
            home = homes.setdefault(message.key, message.partition)
            if message.key and home != message.partition:
                yield Violation("key moved", f"{call} put a key of {home} in {message.partition}")


def project(calls, index):
    """The calls as they would be if this partition were the whole queue."""
    projected = []
    for call in calls:
        own = [message for message in call.messages if message.partition == index]
        # A take that has messages does not wait for the other partitions to answer, so it says
        # nothing of them. An empty one, and a peek, speak for all.
        if own or not call.messages or call.kind == "peek" or call.unknown:
            elsewhere = len(call.messages) - len(own)
            projected.append(call._replace(messages=own, max_count=call.max_count - elsewhere))
    return projected
