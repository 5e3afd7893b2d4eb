"""Judges a whole history: one in which every client has finished and every group was drained.

Faults heal long before a client's timeout, so a failed call is itself a violation. That leaves no
call with an unknown outcome, and the rules can be exact.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass

from chaos import stream_rules, work_rules
from chaos.history import Violation
from chaos.log_rules import Log


@dataclass(frozen=True)
class Queue:
    """With `max_deliveries` its groups receive and settle; without, they dequeue and peek."""

    name: str
    groups: tuple = ("default",)
    max_deliveries: int | None = None
    dead_letter: str | None = None


def check(queues, calls):
    violations = [Violation("failed", f"{call}: {call.error}") for call in calls if call.error]
    by_queue = defaultdict(list)
    for call in calls:
        if not call.error:
            by_queue[call.queue].append(call)
    for queue in queues:
        found = queue_violations(queue, by_queue[queue.name], by_queue[queue.dead_letter])
        violations += [Violation(rule, f"{queue.name}: {detail}") for rule, detail in found]
    return violations


def queue_violations(queue, calls, dead_letter_calls):
    log = Log(calls)
    yield from log.violations()
    by_group = [[call for call in calls if call.group == name] for name in queue.groups]
    if queue.max_deliveries is None:
        for group_calls in by_group:
            yield from stream_rules.violations(log, group_calls)
        return
    groups = [work_rules.Group(log, each, queue.max_deliveries) for each in by_group]
    for group in groups:
        yield from group.violations()
    yield from work_rules.dead_letter_violations(log, groups, dead_letter_calls)
    tail = max(map(stream_rules.last, dead_letter_calls), default=0)
    yield from stream_rules.exactly_once(range(1, tail + 1), dead_letter_calls)


def summary(violations, examples=5):
    """Each broken rule, with its count and first examples."""
    lines = []
    for rule, count in Counter(violation.rule for violation in violations).items():
        lines.append(f"{rule}: {count} times")
        lines += [f"  {each.detail}" for each in violations if each.rule == rule][:examples]
    return "\n".join(lines)
