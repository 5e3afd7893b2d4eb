"""What the archives hold. `check` must pass on all of them, at any date."""

LARGE = "0123456789" * 10_000  # more than a round
KEYS = [f"key{number}" for number in range(6)]


def fill(target, new_term):
    run = target.run
    run("enqueue", "plain", "taken", "second")
    run("group", "create", "plain", "audit")
    run("enqueue", "plain", "marked", "--key", "k", "--header", "colour=red", "--dedup-id", "once")
    run("dequeue", "plain")

    run("queue", "create", "dead")
    run("queue", "create", "work", "--unordered", "--max-deliveries", 2, "--dead-letter", "dead")
    run("queue", "update", "work", "--lease", "1h")
    run("enqueue", "work", "hopeless", "leased", "acked", "waiting")
    for _ in range(2):
        run("nack", "work", target.json("receive", "work")["receipt"])
    leased, acked = (target.json("receive", "work") for _ in range(2))
    assert (leased["body"], acked["body"]) == ("leased", "acked")
    run("ack", "work", acked["receipt"])
    run("enqueue", "receipts", leased["receipt"])

    run("queue", "create", "wide", "--partitions", 3, "--stripe", 2)
    for key in KEYS:
        run("enqueue", "wide", f"{key}-1", f"{key}-2", "--key", key)
    run("queue", "pause", "wide")
    run("enqueue", "gone", "x")
    run("queue", "delete", "gone", "--yes")

    new_term()
    run("enqueue", "plain", LARGE)


def check(target, keeps_leases=True):
    run = target.run
    assert sorted(run("queue", "list").lines) == ["dead", "plain", "receipts", "wide", "work"]

    assert run("enqueue", "plain", "new").lines == ["5"]
    found = run("dequeue", "plain", "--all", "--json").objects
    assert [each["seq"] for each in found] == [2, 3, 4, 5]
    assert [each["body"] for each in found] == ["second", "marked", LARGE, "new"]
    assert (found[1]["key"], found[1]["headers"]) == ("k", {"colour": "red"})
    assert run("dequeue", "plain", "--group", "audit", "--count", 2).lines == ["taken", "second"]

    assert run("dequeue", "dead", "--all").lines == ["hopeless"]
    free = ["waiting"] if keeps_leases else ["leased", "waiting"]
    assert run("dequeue", "work", "--all").lines == free
    if keeps_leases:
        run("ack", "work", *run("dequeue", "receipts").lines)
    assert target.json("queue", "show", "work")["depth"] == 0

    run("dequeue", "wide", status=3)
    run("queue", "resume", "wide")
    for key in KEYS:
        run("enqueue", "wide", f"{key}-3", "--key", key)
    found = run("dequeue", "wide", "--all").lines
    for key in KEYS:
        assert [each for each in found if each.startswith(key)] == [f"{key}-{n}" for n in (1, 2, 3)]
