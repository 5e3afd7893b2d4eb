"""Judges a whole history: one in which every client has finished and every group was drained.

Faults heal long before a patient client's timeout, so a failure of its call is itself a violation.
What the other clients' failed calls did is worked out from what was read (verdicts.py). The history
is then cut up by partition (partitions.py), and each part is held to exact rules.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass

from chaos import partitions, stream_rules, verdicts, work_rules
from chaos.history import Violation
from chaos.log_rules import Log


@dataclass(frozen=True)
class Queue:
    """With `max_deliveries` its groups receive and settle; without, they dequeue and peek.

    Its dead-letter queue has as many partitions, so a key has the same one in both.
    """

    name: str
    groups: tuple = ("default",)
    max_deliveries: int | None = None
    dead_letter: str | None = None
    partitions: int = 1
    rate: int = 0  # messages a second; 0 for no limit


def check(queues, calls):
    violations = [
        Violation("failed", f"{call}: {call.error}")
        for call in calls
        if call.error and not verdicts.may_fail(call)
    ]
    by_queue = calls_by_queue(calls)
    for queue in queues:
        found = queue_violations(queue, by_queue[queue.name], by_queue[queue.dead_letter])
        violations += [Violation(rule, f"{queue.name}: {detail}") for rule, detail in found]
    return violations


def calls_by_queue(calls):
    """It leaves out the failures that are violations in themselves."""
    by_queue = defaultdict(list)
    for call in calls:
        if not call.error or verdicts.may_fail(call):
            by_queue[call.queue].append(call)
    return by_queue


def queue_violations(queue, calls, dead_letter_calls):
    calls, untrue = verdicts.resolve(calls, queue.partitions)
    yield from untrue
    yield from partitions.violations(calls, queue.partitions)
    for index in range(queue.partitions):
        own, letters = (partitions.project(each, index) for each in (calls, dead_letter_calls))
        for rule, detail in partition_violations(queue, own, letters):
            yield Violation(rule, f"partition {index}: {detail}")


def partition_violations(queue, calls, dead_letter_calls):
    log = Log(calls)
    yield from log.violations()
    by_group = [[call for call in calls if call.group == name] for name in queue.groups]
    if queue.max_deliveries is None:
        for group_calls in by_group:
            unseen = verdicts.unseen_dequeues(log, group_calls)
            yield from stream_rules.violations(log, group_calls + unseen)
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
