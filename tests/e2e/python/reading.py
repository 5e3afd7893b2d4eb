"""Reads a queue's messages with the Python package."""


def bodies(messages):
    return [message.body.decode() for message in messages]


def drain(queue):
    return [message for taken in iter(lambda: queue.dequeue(10**9), []) for message in taken]
