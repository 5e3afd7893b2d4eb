"""Large inputs, piped through `shardq enqueue` without being held in memory."""

import subprocess

LINES_A_WRITE = 10_000


def fill(target, queue, count, *options, size=100):
    producer = target.spawn("enqueue", queue, *options, stdin=subprocess.PIPE)
    line = b"x" * size + b"\n"
    for sent in range(0, count, LINES_A_WRITE):
        producer.stdin.write(line * min(LINES_A_WRITE, count - sent))
    producer.stdin.close()
    assert producer.wait(timeout=600) == 0, producer.log
    producer.output_path.write_bytes(b"")


def mebibytes(size):
    return f"{size / 2**20:.1f} MiB"
