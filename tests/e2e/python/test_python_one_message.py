"""Finding one message, learning why it failed, and mending it."""

import asyncio
import zlib

import pytest
import shardq
from harness import wait_for


def bodies(messages):
    return [message.body.decode() for message in messages]


def enqueue(queue, text):
    for word in text.split():
        queue.enqueue(word, key=word[0])


def test_peek_selects_and_shows_the_last_reason(queue):
    queue.create(partitions=4)
    enqueue(queue, "a1 a2")
    (first,) = queue.receive()
    enqueue(queue, "b1 d2")
    with pytest.raises(shardq.TooLarge, match="1024"):
        queue.nack(first, reason="é" * 513)
    queue.nack(first, reason="not now \udcff")
    assert [it.reason for it in queue.peek(9, key="a")] == ["not now \\xff", ""]
    assert sorted(bodies(queue.peek(9, text="2"))) == ["a2", "d2"]
    assert bodies(queue.peek(seq=2, partition=zlib.crc32(b"a") % 4)) == ["a2"]
    assert queue.peek(key="") == []
    with pytest.raises(shardq.Invalid, match="partition"):
        queue.peek(seq=2)


def test_dead_letters_are_redriven_and_skipped_by_selection(client, queue):
    dead = client.queue(queue.name + ".dead")
    queue.create(max_deliveries=1, dead_letter=dead.name)
    enqueue(queue, "a1 a2 b1 b2 c1 d1")
    queue.nack(*queue.receive(9), reason="declined")
    wait_for(lambda: len(dead.peek(9)) == 6, "the dead letters")
    origin = dead.peek(failed_in="default")[0].origin
    assert (origin.group, origin.deliveries, origin.reason) == ("default", 1, "declined")
    assert (dead.redrive(seq=5), dead.redrive(key="a"), dead.redrive(failed_in="x")) == (1, 2, 0)
    assert bodies(queue.peek(9)) == ["c1", "a1", "a2"]
    for wrong in {"failed_in": ""}, {"all": True, "seq": 3}:
        with pytest.raises(shardq.Invalid):
            dead.skip(**wrong)
    assert (dead.skip(key="b", all=True), dead.skip(failed_in="default")) == (2, 1)


def test_one_group_is_paused(client, queue):
    enqueue(queue, "a1")
    queue.create_group("mail")
    mail = client.queue(queue.name, group="mail")
    queue.pause(group="mail")
    assert [it.paused for it in queue.groups()] == [False, True]
    assert (mail.show().group_paused, queue.show().group_paused) == (True, False)
    assert (bodies(mail.dequeue()), bodies(queue.dequeue())) == ([], ["a1"])
    queue.resume(group="mail")
    assert bodies(mail.dequeue()) == ["a1"]


class Unprintable(Exception):
    def __str__(self):
        raise RuntimeError


@pytest.mark.parametrize("kind", ["blocking", "asyncio"])
def test_the_worker_loop_gives_the_exception_as_the_reason(node, queue, kind, caplog):
    caplog.set_level("CRITICAL", "shardq")  # pytest cannot report a log with a lone surrogate
    failures = [
        *((ValueError(number), f"ValueError: {number}") for number in range(100)),
        (TimeoutError(), "TimeoutError"),
        (Unprintable(), "Unprintable"),
        (OSError("\ud800"), "OSError: \\ud800"),
        (OSError("é" * 600), "OSError: " + "é" * 507),
    ]
    queue.create(unordered=True, max_deliveries=1)
    queue.enqueue_batch(["job"] * len(failures))

    def fail(message):
        raise failures[message.seq - 1][0]

    async def consume():
        async with shardq.AsyncClient(node.address) as client:
            await client.queue(queue.name).consume(fail, concurrency=100, wait=0)

    if kind == "asyncio":
        asyncio.run(consume())
    else:
        queue.consume(fail, concurrency=4, wait=0)
    assert [it.reason for it in queue.peek(999)] == [reason for _, reason in failures]
