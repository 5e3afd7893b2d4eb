"""Does the jobs in the queue "jobs" until it has been empty for a second.

A job is acked only once it is done, so if this program dies the job goes to another worker.
Usage: python3 work.py [HOST:PORT]
"""

import sys

import shardq


def do_job(job: shardq.Message) -> None:
    print(job.body.decode(), flush=True)


with shardq.Client(*sys.argv[1:]) as client:
    client.queue("jobs").consume(do_job, wait=1)
