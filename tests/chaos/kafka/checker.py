"""Judges the history of one topic, once its producers have finished and its groups have caught up.

The log as it was read at the end is the truth. Everything else is compared with that.
"""

import math
from collections import defaultdict
from itertools import pairwise

from chaos.history import HighWater, Violation


def check(events, consumer_groups=(), share_groups=()):
    violations = []
    for events_here in grouped(events, lambda event: event.partition).values():
        kinds = grouped(events_here, lambda event: (event.kind, event.group))
        log = {event.offset: event for event in kinds["stored", ""]}
        violations += log_violations(kinds["stored", ""])
        violations += producer_violations(log, kinds["sent", ""])
        for group in consumer_groups:
            violations += delivery_violations(log, kinds["read", group], group)
            violations += tenure_violations(kinds["read", group])
            violations += offset_violations(kinds["commit", group], kinds["fetched", group])
        for group in share_groups:
            violations += delivery_violations(log, kinds["delivered", group], group)
            violations += key_order_violations(log, kinds["delivered", group])
            violations += accept_violations(kinds["delivered", group], kinds["accepted", group])
    return violations


def grouped(events, key):
    groups = defaultdict(list)
    for event in events:
        groups[key(event)].append(event)
    return groups


def log_violations(stored):
    for expected, event in enumerate(stored, 1):
        if event.offset != expected:
            yield Violation("hole", f"{event} stands where {expected} should")
            break
    for value, copies in grouped(stored, lambda event: event.value).items():
        if len(copies) > 1:
            yield Violation("stored twice", f"{value} is {copies[0]} and {copies[1]}")
    for own in grouped(stored, lambda event: event.value.partition(":")[0]).values():
        for earlier, later in pairwise(own):
            if int(later.value.partition(":")[2]) < int(earlier.value.partition(":")[2]):
                yield Violation("reordered", f"{later} was sent before {earlier}")


def producer_violations(log, sent):
    """A producer retries without end, so each of its records must be acknowledged."""
    for event in sent:
        if event.error:
            yield Violation("failed", f"{event}: {event.error}")
        elif event.offset not in log or log[event.offset].value != event.value:
            yield Violation("lost", f"{event} was acknowledged, and is not there")
    values = {event.value for event in sent}
    for event in log.values():
        if event.value not in values:
            yield Violation("phantom", f"nobody sent {event}")


def delivery_violations(log, deliveries, group):
    for event in deliveries:
        if event.offset not in log or log[event.offset].value != event.value:
            yield Violation("phantom", f"{event} is not what the log has")
    for offset in sorted(log.keys() - {event.offset for event in deliveries}):
        yield Violation("lost", f"group {group} never got {log[offset]}")


def tenure_violations(reads):
    for own in grouped(reads, lambda event: event.tenure).values():
        for earlier, later in pairwise(own):
            if later.offset != earlier.offset + 1:
                yield Violation("reordered", f"{later} came straight after {earlier}")


def offset_violations(commits, fetches):
    """An acknowledged commit and a fetch each show whose offset stood at some instant of the call.

    Tenures follow each other, so none may show again after another has. And a tenure begins where
    the last one ended, so from one to the next the offset never goes back.
    """
    shown = [event for event in commits + fetches if not event.error]
    yield from comeback_violations(shown)
    offsets = {(event.tenure, event.offset) for event in commits}
    for event in fetches:
        if event.offset >= 0 and (event.tenure, event.offset) not in offsets:
            yield Violation("phantom", f"nobody committed {event}")
    # A commit that its member gave up on may arrive after that member's next one, as in Kafka.
    abandoned = {(each.tenure, each.offset) for each in commits if each.error == "unknown"}
    highest = HighWater((event.end, event.offset) for event in shown)
    for event in sorted(shown, key=lambda event: event.start):
        reached = highest.before(event.start)
        if max(event.offset, 0) < reached and not excused(event, reached, shown, abandoned):
            yield Violation("offset went back", f"{event} came after {reached} had been committed")
            return


def excused(event, reached, shown, abandoned):
    """Whether an abandoned commit of the tenure that reached that offset explains a lower one."""
    tenures = {each.tenure for each in shown if each.offset == reached}
    return any(offset <= event.offset and tenure in tenures for tenure, offset in abandoned)


def comeback_violations(shown):
    tenures = grouped([event for event in shown if event.tenure], lambda event: event.tenure)
    by_end = sorted((event for own in tenures.values() for event in own), key=lambda it: it.end)
    for tenure, own in tenures.items():
        first_end = min(event.end for event in own)
        last = max(own, key=lambda event: event.start)
        for other in by_end:
            if other.end >= last.start:
                break
            if other.tenure != tenure and other.start > first_end:
                yield Violation("deposed member", f"{last} is of {tenure}, which {other} had ended")
                break


def key_order_violations(log, deliveries):
    """A member notes a record before it accepts it, and only then is its key free for others."""
    first_at = defaultdict(lambda: math.inf)
    for event in deliveries:
        first_at[event.offset] = min(first_at[event.offset], event.end)
    for own in grouped(log.values(), lambda event: event.key).values():
        for earlier, later in pairwise(own):
            if earlier.key and first_at[later.offset] < first_at[earlier.offset] < math.inf:
                yield Violation("reordered", f"{later} was delivered before {earlier}, of its key")


def accept_violations(deliveries, accepts):
    """An acceptance also succeeds if another member has accepted the record since. Either way, the
    delivery that ended the record had been noted by then, and there can be no later one."""
    by_offset = grouped(deliveries, lambda event: event.offset)
    for accept in accepts:
        own = [] if accept.error else by_offset[accept.offset]
        last = max((event.deliveries for event in own if event.end <= accept.end), default=0)
        for event in own:
            if event.deliveries > last:
                yield Violation("came back", f"{event} had been {accept}")
