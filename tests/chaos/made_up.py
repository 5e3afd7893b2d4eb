"""Calls for the made-up histories that test the checkers.

Times are in seconds. Message n has the body n, and a lease lasts 10 s.
"""

from chaos.history import Call, Message

SECOND = 1_000_000


def span(when):
    """`when` is (start, end), or the start of a call that takes half a second."""
    start, end = when if isinstance(when, tuple) else (when, when + 0.5)
    return start * SECOND, end * SECOND


def call(kind, when, messages, duration=0, **fields):
    messages = [each if isinstance(each, Message) else m(each) for each in messages]
    fields.setdefault("max_count", max(1, len(messages)))
    return Call(kind, *span(when), messages, duration=duration * SECOND, **fields)


def m(seq, **fields):
    return Message(seq, **{"body": seq} | fields)


def put(when, *messages, **fields):
    return call("enqueue", when, messages, **fields)


def take(when, *messages, **fields):
    return call("dequeue", when, messages, **fields)


def peek(when, *messages, **fields):
    return call("peek", when, messages, **fields)


def lease(when, *seqs, nth=1, key=0, **fields):
    messages = [m(seq, deliveries=nth, receipt=nth, key=key) for seq in seqs]
    return call("receive", when, messages, duration=10, **fields)


def settle(kind, when, *seqs, nth=1, stale=False, **fields):
    return call(kind, when, [m(seq, receipt=nth, ignored=stale) for seq in seqs], **fields)


def ack(when, *seqs, **fields):
    return settle("ack", when, *seqs, **fields)


def nack(when, *seqs, **fields):
    return settle("nack", when, *seqs, **fields)


def dead(when, *origins):
    letters = [m(seq, body=origin, origin=origin) for seq, origin in enumerate(origins, 1)]
    return take(when, *letters, queue="dead")
