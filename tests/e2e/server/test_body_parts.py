"""An answer that sends its bodies from the stored blocks has no more of those than it should."""

import random

import pytest
from harness import wire

MESSAGES, BATCH = 23, 1
BODIES, BODY_PARTS = 2, 15
MAX_COUNT, ALLOWS_BODY_PARTS = 1, 10
BODY_BYTES = 1000
BATCHES, BATCH_MESSAGES = 6, 100


@pytest.mark.parametrize("allowed", [False, True])
def test_parts_come_only_if_allowed_and_never_name_a_producers_session(node, allowed):
    node.run("queue", "create", "q")
    generator = random.Random(1)
    sent = [generator.randbytes(BATCH_MESSAGES * BODY_BYTES) for _ in range(BATCHES)]
    sizes = wire.varint(BODY_BYTES) * BATCH_MESSAGES
    with wire.Wire(node.address) as client:
        producer = client.open_session("q")
        # Batches that arrive together share a round, so a trailer lies between two bodies.
        client.send(
            *(
                producer | {wire.NUMBER: number, wire.ENQUEUE: {1: sizes, BODIES: bodies}}
                for number, bodies in enumerate(sent, 1)
            )
        )
        assert all(wire.STATUS not in client.receive() for _ in sent)
        take = {MAX_COUNT: BATCHES * BATCH_MESSAGES, ALLOWS_BODY_PARTS: int(allowed)}
        answer = client.ask(client.open_session("q") | {wire.NUMBER: 1, wire.TAKE: take})

    batch = wire.decode(answer[MESSAGES])[BATCH]
    fields = wire.decode(batch)
    assert (BODY_PARTS in fields, BODIES in fields) == (allowed, not allowed)
    assert producer[wire.SESSION].to_bytes(8, "little") not in batch
    everything, at = b"".join(sent), 0
    for start in range(0, len(everything), BODY_BYTES):
        at = batch.index(everything[start : start + BODY_BYTES], at)


def test_bodies_of_mixed_sizes_come_back_whole_from_memory_and_from_the_disk(node):
    generator = random.Random(2)
    sizes = [900] + [generator.choice([1, 40, 600, 600, 2000, 70_000]) for _ in range(299)]
    lines = [generator.randbytes(size).hex()[:size] for size in sizes] * 2
    node.run("enqueue", "q", stdin="\n".join(lines) + "\n")
    assert node.run("dequeue", "q", "--count", len(sizes)).lines == lines[: len(sizes)]
    node.kill()
    node.start()
    assert node.run("dequeue", "q", "--all").lines == lines[len(sizes) :]
