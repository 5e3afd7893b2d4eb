"""A copy of a numbered request that arrives after a takeover does not run in the new term.

Refusals and empty answers are kept only in the memory of the owner that gave them. The client has
acted on them, so a copy that was delayed on its way must not get another outcome.
"""

from harness.wire import NUMBER, OK, STATUS, TAKE, Wire

MOVED = 1


def status_of(node, request):
    with Wire(node.address) as wire:
        return wire.ask(request).get(STATUS, OK)


def first_request(node, operation):
    with Wire(node.address) as wire:
        return wire.open_session("q") | {NUMBER: 1} | operation


def test_a_dequeue_that_found_nothing_takes_nothing_under_a_new_owner(node):
    node.run("queue", "create", "q")
    node.run("peek", "q", status=3)  # which waits until the queue has an owner
    dequeue = first_request(node, {TAKE: {1: 1}})
    assert status_of(node, dequeue) == OK

    node.restart()
    node.run("enqueue", "q", "a")
    assert status_of(node, dequeue) == MOVED
    assert node.run("dequeue", "q").lines == ["a"]
