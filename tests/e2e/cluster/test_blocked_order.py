"""Both clients put the worst blocked keys first, whether or not the server does."""

import zlib

import pytest
import shardq
from harness.last_release import RELEASED, THIS_BUILD

PAGE_KEYS = 10_000


@pytest.mark.parametrize(
    "server",
    [THIS_BUILD, pytest.param(RELEASED, marks=pytest.mark.last_release)],
    ids=["this server", "released server"],
)
def test_stuck_keys_come_before_failing_ones_and_those_before_busy_ones(lab, server):
    node = lab.standalone(program=server.program)
    keys = (f"k{number}" for number in range(10 * PAGE_KEYS))
    *busy, stuck = [key for key in keys if zlib.crc32(key.encode()) % 2][: PAGE_KEYS + 2]
    failing = next(key for key in "abcdef" if zlib.crc32(key.encode()) % 2 == 0)
    with shardq.Client(node.address) as client:
        queue = client.queue("q")
        queue.create(partitions=2, max_deliveries=2, lease=3600)
        queue.enqueue_batch([shardq.Outgoing("", key=key) for key in busy])
        assert len(queue.receive(len(busy))) == len(busy)
        queue.enqueue_batch([shardq.Outgoing("", key=key) for key in busy])
        for key, delays in (stuck, [0, 0]), (failing, [3600]):
            queue.enqueue_batch([shardq.Outgoing("", key=key)] * 2)
            for delay in delays:
                queue.nack(*queue.receive(), delay=delay, reason=f"{key} broke")
        in_python = [(it.key, it.last_nack or None) for it in queue.blocked(3)]
    listed = node.run("queue", "blocked", "q", "--count", 3, "--json", program=THIS_BUILD.program)
    expected = [(key, f"{key} broke" if server is THIS_BUILD else None) for key in (stuck, failing)]
    expected.append((busy[0], None))
    assert [(it["key"], it["last_nack"]) for it in listed.objects] == in_python == expected
