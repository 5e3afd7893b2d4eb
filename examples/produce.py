"""Streams 1000 numbered jobs into the queue "jobs".

Usage: python3 produce.py [HOST:PORT]
"""

import sys

import shardq

with shardq.Client(*sys.argv[1:]) as client:
    with client.queue("jobs").producer() as producer:
        for job in range(1, 1001):
            ticket = producer.send(f"job {job}")
    print("on disk up to seq_id", ticket.result().seq)
