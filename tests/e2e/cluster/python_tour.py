"""Uses each call of the Python package's released API once, and prints the package's path.

Usage: python_tour.py SERVERS QUEUE
"""

import os
import sys

import shardq


def bodies(messages):
    return [message.body.decode() for message in messages]


access_key, tls = os.environ.get("SHARDQ_ACCESS_KEY"), os.environ.get("SHARDQ_TLS_CA", False)
with shardq.Client(sys.argv[1], access_key=access_key, tls=tls) as client:
    queue = client.queue(sys.argv[2])
    queue.create(lease=600)
    queue.update(dedup_window=3600)
    assert queue.enqueue("a", key="k", dedup_id="once", headers={"trace": "1"}).seq == 1
    assert queue.enqueue("a", key="k", dedup_id="once").duplicate
    assert [each.seq for each in queue.enqueue_batch(["b", "c"])] == [2, 3]
    with queue.producer() as producer:
        ticket = producer.send("d")
    assert ticket.result().seq == 4
    assert bodies(queue.peek(9)) == ["a", "b", "c", "d"]

    (first,) = queue.receive()
    assert (first.key, first.deliveries) == ("k", 1)
    queue.extend(first, lease=900)
    queue.nack(first)
    (second,) = queue.receive(wait=50)
    assert (second.seq, second.deliveries) == (1, 2)
    queue.ack(second)
    assert queue.show().depth == 3
    assert bodies(queue.dequeue(9)) == ["b", "c", "d"]
    queue.delete()

print(shardq.__file__)
