"""What waits in pages, from format 2 on. `check` must pass at any date, so it has no dedup ids."""

import json

MAX_MEMORY = "1MiB"  # so little that nearly all of it is written to pages
KEYS = [f"tenant{number % 3}/key{number}" for number in range(30)]
BEHIND = 100
TIMED = 600  # delayed messages, and as many leases
DELAY_S = 10


def lines_of(messages):
    return "".join(json.dumps(message) + "\n" for message in messages)


def fill(node):
    """The node must be stopped soon afterwards, while the delays and leases last."""
    run = node.run
    run("queue", "create", "stuck", "--fair", "--max-deliveries", 1)
    messages = [{"key": key, "body": str(number)} for number in range(BEHIND + 1) for key in KEYS]
    run("enqueue", "stuck", "--jsonl", stdin=lines_of(messages[: len(KEYS)]))
    for _ in KEYS:
        run("nack", "stuck", node.json("receive", "stuck")["receipt"])
    run("enqueue", "stuck", "--jsonl", stdin=lines_of(messages[len(KEYS) :]))
    run("dequeue", "stuck", status=3)

    run("queue", "create", "delayed", "--unordered")
    messages = ({"body": str(number), "delay": DELAY_S} for number in range(TIMED))
    run("enqueue", "delayed", "--jsonl", stdin=lines_of(messages))
    assert node.json("queue", "show", "delayed")["delayed"] == TIMED

    # An index that cannot be read is built again, but delivery counts are only in their pages.
    run("queue", "create", "leased", "--unordered", "--lease", f"{DELAY_S}s")
    run("enqueue", "leased", *range(TIMED))
    assert len(run("receive", "leased", "--count", TIMED, "--json").objects) == TIMED


def check(node):
    run = node.run
    run("enqueue", "stuck", "new", "--key", KEYS[0])
    run("enqueue", "stuck", "free", "--key", "another")
    assert run("dequeue", "stuck", "--all").lines == ["free"]
    run("queue", "update", "stuck", "--max-deliveries", 2)
    found = run("dequeue", "stuck", "--all", "--json").objects
    for key in KEYS:
        expected = [(str(number), 1 if number else 2) for number in range(BEHIND + 1)]
        expected += [("new", 1)] * (key == KEYS[0])
        assert [(m["body"], m["deliveries"]) for m in found if m["key"] == key] == expected

    for queue, deliveries in {"delayed": 1, "leased": 2}.items():
        wait = ["--wait", f"{2 * DELAY_S}s"]
        found = run("dequeue", queue, "--count", TIMED, *wait, "--json").objects
        assert sorted(int(m["body"]) for m in found) == list(range(TIMED))
        assert {m["deliveries"] for m in found} == {deliveries}
