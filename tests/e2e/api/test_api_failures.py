"""/v1 while nodes are killed, stopped and short of memory."""

import signal
from select import select

from harness import wait_for
from harness.api import Api, bodies
from harness.waiting import unread_bytes


def test_a_retry_through_another_node_after_a_takeover_repeats_nothing(cluster):
    Api(cluster.nodes[0]).put("queues/q", partitions=8, lease=3600)
    first = Api(cluster.nodes[0]).having(Idempotency_Key="a5c1")
    results = first.enqueue("q", "a", "b")
    received = first.receive("q", count=5)
    assert bodies(received) == ["a", "b"]
    others = [{"body": "other", "key": str(number)} for number in range(40)]
    Api(cluster.nodes[0]).post("queues/q/messages", messages=others)

    owner = cluster.owner("q", results[0]["partition"])
    owner.kill()
    for node in cluster.others(owner):
        retry = Api(node).having(Idempotency_Key="a5c1")
        assert retry.enqueue("q", "a", "b") == [each | {"duplicate": True} for each in results]
        assert retry.receive("q", count=5) == received
    api = Api(cluster.others(owner)[0])
    assert api.settle("q", "ack", received) == {"settled": 2, "stale": []}
    assert (api.get("queues/q")["depth"], api.get("queues/q")["leased"]) == (40, 0)
    wait_for(lambda: api.get("stats")["queues"][0]["depth"] == 40, "the survey of both owners")


def test_a_node_that_stops_answers_its_long_polls(node):
    api = Api(node)
    api.put("queues/q")
    polls = [api.begin("POST", "queues/q/receive", {"wait": 60}) for _ in range(3)]
    api.get("queues/q")  # The polls came first, so the node has them by now.
    node.signal(signal.SIGTERM)
    for poll in polls:
        answer = api.finish(poll)
        assert (answer.value, answer.headers["Connection"]) == ({"messages": []}, "close")
    node.finish()


def test_requests_past_the_port_s_memory_are_refused_in_json_and_not_stored(lab):
    api = Api(lab.standalone(max_memory="64MiB"))
    api.put("queues/q", rate=1)
    api.enqueue("q", *"abcdefghijklmnopqrst")
    # The rate limit keeps these waiting. Each is small on the wire, and is many times that as a
    # batch with dedup ids.
    batch = {"messages": [{"body": ""}] * 1000}
    held = []

    def refused():
        assert len(held) < 150, "the batches were not counted"
        keyed = api.having(Idempotency_Key=str(len(held)))
        held.append(keyed.begin("POST", "queues/q/messages", batch))
        # At its limit the port closes a request that is still arriving when another's bytes come.
        sender = held[-1].sock
        wait_for(
            lambda: (
                not unread_bytes(f":{sender.getsockname()[1]}") or select([sender], [], [], 0)[0]
            ),
            "the batch to be read, or answered",
        )
        answer = api.call("POST", "queues/other/messages", {"messages": [{"body": "a"}]})
        if answer.status == 200:
            stored.append(answer)
        return answer.status != 200 and answer

    stored = []
    while not (answer := refused()):
        pass
    assert (answer.status, answer.code, answer.headers["Retry-After"]) == (503, "unavailable", "1")
    assert api.node.json("queue", "show", "other")["depth"] == len(stored)
    api.node.run("queue", "update", "q", "--rate", 0)
    assert {api.finish(connection).status for connection in held} <= {200, 503}
