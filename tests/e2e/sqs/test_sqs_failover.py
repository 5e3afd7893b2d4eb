"""AWS's SDKs and Celery, at work while the queue's owner is killed. None may see an error."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

from harness import wait_for
from harness.sdk import Boto, Queue, bodies, entry, sealed_environment

CELERY_APP = """
import celery, os, signal
app = celery.Celery("tasks", broker="sqs://dummy:dummy@" + os.environ["SQS_ADDRESS"])
app.conf.update(
    task_acks_late=True,
    task_publish_retry=False,
    broker_connection_retry=False,
    broker_connection_retry_on_startup=False,
    broker_transport_options={
        "region": os.environ["AWS_DEFAULT_REGION"],
        "is_secure": False,
        "polling_interval": 0.01,
        "client-config": {"retries": {"total_max_attempts": 1}},
    },
)

@app.task(name="work")
def work(number):
    if number == 15:
        os.kill(int(os.environ["OWNER_PID"]), signal.SIGKILL)
    os.write(1, f"done {number}\\n".encode())

if __name__ == "__main__":
    for number in range(50):
        work.delay(number)
"""


def test_both_sdks_make_no_retry_and_lose_or_repeat_nothing(cluster, debian_boto):
    url = Boto(cluster.nodes[0].http).create("q.fifo", VisibilityTimeout=600).url
    owner = cluster.owner("q.fifo")
    first, second = (node.http for node in cluster.others(owner))
    stop, sent, received = threading.Event(), {}, []

    def work(sdk, group):
        queue = Queue(sdk, url)
        sent[group] = []
        while not stop.is_set():
            batch = [f"{group}{len(sent[group]) + number}" for number in range(5)]
            queue.send_all([entry(body, group) for body in batch])
            sent[group] += batch
            consume(queue)

    def consume(queue):
        messages = queue.receive()
        received.extend(bodies(messages))
        queue.delete(*messages)
        return messages

    def wait_progress():
        goals = {group: len(sent.get(group, ())) + 20 for group in sdks}
        wait_for(
            lambda: (
                any(each.done() for each in workers)
                or all(len(sent.get(group, ())) > goal for group, goal in goals.items())
            ),
            "every worker to get on",
        )

    sdks = {"a": Boto(first), "b": Boto(second), "c": Boto(first), "d": debian_boto(second)}
    with ThreadPoolExecutor(len(sdks)) as pool:
        workers = [pool.submit(work, sdk, group) for group, sdk in sdks.items()]
        try:
            wait_progress()
            owner.kill()
            wait_progress()
        finally:
            stop.set()
        for worker in workers:
            worker.result()
    while consume(Queue(sdks["a"], url)):
        pass
    assert {group: [body for body in received if body[0] == group] for group in sdks} == sent


def test_a_long_poll_and_a_receipt_outlive_the_owner(cluster):
    url = Boto(cluster.nodes[0].http).create("q.fifo", VisibilityTimeout=600).url
    owner = cluster.owner("q.fifo")
    polling, holding = (Queue(Boto(node.http), url) for node in cluster.others(owner))
    holding.send_all([entry("A", "g"), entry("B", "g")])
    (held,) = holding.receive(1, ReceiveRequestAttemptId="first")
    with ThreadPoolExecutor() as pool:
        poll = pool.submit(polling.receive, wait=20)
        assert holding.receive() == []
        owner.kill()
        assert holding.receive(1, ReceiveRequestAttemptId="first") == [held]
        holding.delete(held)
        assert bodies(poll.result()) == ["B"]


def test_a_move_task_outlives_the_owner_and_a_cancelled_one_loses_nothing(cluster):
    urls = [Boto(cluster.nodes[0].http).create(name).url for name in ("from.fifo", "to.fifo")]
    owner = cluster.owner("from.fifo")
    sqs = Boto(cluster.others(owner)[0].http)
    source, target = (Queue(sqs, url) for url in urls)
    sent = [str(number) for number in range(5000)]
    cluster.run("enqueue", source.name, "--key", "g", stdin="\n".join(sent))
    arns = {"SourceArn": source.arn, "DestinationArn": target.arn}
    handle = sqs.start_message_move_task(MaxNumberOfMessagesPerSecond=20, **arns)["TaskHandle"]

    def task():
        return sqs.list_message_move_tasks(SourceArn=source.arn)["Results"][0]

    wait_for(lambda: task()["ApproximateNumberOfMessagesMoved"], task)
    owner.kill()
    before = task()["ApproximateNumberOfMessagesMoved"]
    wait_for(lambda: task()["ApproximateNumberOfMessagesMoved"] > before, task)
    sqs.cancel_message_move_task(TaskHandle=handle)
    wait_for(lambda: task()["Status"] == "CANCELLED", task)
    moved, left = (cluster.run("dequeue", each.name, "--all").lines for each in (target, source))
    assert moved + left == sent
    assert len(moved) == task()["ApproximateNumberOfMessagesMoved"]


def test_a_celery_worker_completes_its_tasks_though_one_of_them_kills_the_owner(cluster, lab):
    Boto(cluster.nodes[0].http).create("celery", VisibilityTimeout=600)
    owner = cluster.owner("celery")
    (lab.folder / "tasks.py").write_text(CELERY_APP)
    env = sealed_environment() | {
        "SQS_ADDRESS": cluster.others(owner)[0].http,
        "OWNER_PID": str(owner.pid),
        "PYTHONPATH": str(lab.folder),
        "C_FORCE_ROOT": "1",
    }
    command = ["-m", "celery", "--app", "tasks", "worker", "--concurrency", "2"]
    worker = lab.spawn(sys.executable, *command, env=env, name="worker")
    publisher = lab.spawn(sys.executable, lab.folder / "tasks.py", env=env, name="publisher")

    def done():
        assert worker.running, worker.log
        return [int(line.split()[1]) for line in worker.lines if line.startswith("done ")]

    try:
        for count in range(50):
            wait_for(lambda count=count: len(done()) > count, lambda: f"a task: {publisher.log}")
        publisher.finish()
        assert not owner.running
        wait_for(lambda: cluster.json("queue", "show", "celery")["depth"] == 0, "every task's ack")
        assert sorted(done()) == list(range(50))
        assert not any(word in worker.log for word in ("ERROR", "WARNING", "CRITICAL")), worker.log
    finally:
        worker.stop()
