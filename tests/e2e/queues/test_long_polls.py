"""A waiting consumer is woken by a message. Each wait here is far longer than a test's timeout."""

from harness import wait_for


def waiting(target, *arguments):
    """A consumer that has had a first message, and so is known to be asking for more."""
    consumer = target.spawn("dequeue", "q", "--wait", "1h", *arguments)
    target.run("enqueue", "q", "first")
    wait_for(lambda: consumer.lines == ["first"], "the first message")
    return consumer


def test_a_message_ends_the_wait(node):
    node.run("queue", "create", "q")
    consumer = waiting(node, "--count", 2)
    node.run("enqueue", "q", "second", "third")
    assert consumer.finish() == ["first", "second"]
    assert node.run("dequeue", "q", "--all").lines == ["third"]


def test_a_wait_that_runs_out_returns_nothing(node):
    node.run("queue", "create", "q")
    assert node.run("dequeue", "q", "--wait", "200ms", status=3).lines == []


def test_each_message_wakes_one_of_many_consumers(node):
    node.run("queue", "create", "q")
    consumers = [node.spawn("dequeue", "q", "--wait", "1h") for _ in range(8)]
    bodies = [f"m{index}" for index in range(8)]
    for body in bodies:
        node.run("enqueue", "q", body)
    assert sorted(consumer.finish() for consumer in consumers) == [[body] for body in bodies]


def test_a_consumer_that_died_waiting_is_given_nothing(node):
    node.run("queue", "create", "q")
    waiting(node, "--count", 2).kill()
    node.run("enqueue", "q", "second")
    assert node.run("dequeue", "q").lines == ["second"]


def test_a_wait_outlasts_a_restart(node):
    node.run("queue", "create", "q")
    consumer = waiting(node, "--count", 2)
    node.restart().run("enqueue", "q", "second")
    assert consumer.finish() == ["first", "second"]


def test_a_wait_follows_the_queue_away_from_a_frozen_owner(cluster):
    cluster.run("queue", "create", "q")
    consumer = waiting(cluster, "--count", 2)
    cluster.owner("q").freeze()
    cluster.run("enqueue", "q", "second")
    assert consumer.finish() == ["first", "second"]
