"""shardq export and import: what a backup holds, under load and through failures."""

import ctypes
import json
import os
import signal
import subprocess
import threading
from contextlib import contextmanager, suppress

import pytest
from harness import Backlog, Security, shardq, wait_for
from harness.wire import OK, STATUS, Fixed64, Wire, encode, varint

MIB = 1 << 20
CREATE_QUEUE = 19


class SlowExport:
    """An export into a pipe. It has made its cut, and stalls until the rest is read."""

    def __init__(self, source, *arguments):
        pipe = source.lab.folder / source.lab.name("pipe")
        os.mkfifo(pipe)
        self.process = source.spawn("export", "--output", pipe, *arguments)
        self.pipe = pipe.open("rb")
        self.start = self.pipe.read(64)
        assert self.start, self.process.log

    def finish(self, status=0):
        with self.pipe:
            backup = self.start + self.pipe.read()
        self.process.finish(status)
        return backup


@contextmanager
def repeating(*actions):
    """Runs each action over and over, in a thread of its own."""
    stop, failures = threading.Event(), []

    def repeat(action):
        try:
            while not stop.is_set():
                action()
        except AssertionError as failure:
            failures.append(failure)

    threads = [threading.Thread(target=repeat, args=[action]) for action in actions]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stop.set()
        for thread in threads:
            thread.join()
    assert not failures


def peek(target, queue, *options):
    found = target.run("peek", queue, "--all", "--json", *options, status=None).objects
    return sorted(found, key=lambda message: (message["partition"], message["seq"]))


def contents(target):
    """All that a user can see of every queue, but for what belongs to the machines or the hour."""
    seen = {}
    for name in target.run("queue", "list").lines:
        for group in target.json("queue", "show", name)["groups"]:
            shown = target.json("queue", "show", name, "--group", group)
            for passing in ("ready", "leased", "delayed", "oldest_age_ms"):
                del shown[passing]
            for partition in shown["partitions"]:
                del partition["owner"], partition["address"], partition["term"]
            messages = peek(target, name, "--group", group)
            for message in messages:
                message.get("origin", {}).pop("partition", None)
            seen[name, group] = shown, messages
    return seen


def stored_bytes(node):
    return node.json("status")["nodes"][0]["stored_bytes"]


def receive(target, queue, count, *options):
    messages = target.run("receive", queue, "--count", count, *options).objects
    assert len(messages) == count
    return [message["receipt"] for message in messages]


def fill_with_every_kind_of_state(node):
    settings = ["--max-deliveries", 2, "--dead-letter", "failed", "--dedup-window", "1h"]
    node.run("queue", "create", "jobs", "--lease", "1h", *settings)
    node.run("group", "create", "jobs", "audit")
    jobs = [
        {"body": "dies", "key": "a", "dedup_id": "first"},
        {"body": "is leased", "key": "b", "headers": {"trace": "4bf9", "empty": ""}},
        {"body": "is acked", "key": "c"},
        {"body": "is nacked for an hour", "key": "d"},
        {"body": "is delayed for an hour", "key": "e", "delay": "1h"},
        {"body_base64": "AP8NCg==", "key": "f"},
    ]
    node.run("enqueue", "jobs", "--jsonl", stdin="\n".join(map(json.dumps, jobs)))
    dies, _, acked, nacked = receive(node, "jobs", 4)
    node.run("ack", "jobs", acked)
    node.run("nack", "jobs", nacked, "--delay", "1h")
    node.run("nack", "jobs", dies)
    node.run("nack", "jobs", *receive(node, "jobs", 1))
    wait_for(lambda: node.json("queue", "show", "jobs")["dead_lettered"], "a dead letter")
    node.run("dequeue", "jobs", "--group", "audit", "--count", 1)

    node.run("queue", "create", "wide", "--partitions", 3, "--stripe", 100, "--ttl", "1d")
    lines = [json.dumps({"body": str(n), "key": f"k{n % 7}"}) for n in range(300)]
    node.run("enqueue", "wide", "--jsonl", stdin="\n".join(lines))
    node.run("dequeue", "wide", "--count", 100)
    node.run("queue", "pause", "wide")

    node.run("queue", "create", "history", "--retain", "1h")
    node.run("enqueue", "history", "one", "two", "three")
    node.run("dequeue", "history", "--count", 2)

    node.run("queue", "create", "holes", "--unordered", "--lease", "1h")
    node.run("enqueue", "holes", stdin="m\n" * 3000)
    for gone in (0, 1, 70, 1500):
        if gone:
            node.run("dequeue", "holes", "--count", gone)
        receive(node, "holes", 1)
    node.run("dequeue", "holes", "--all")
    wait_for(
        lambda: node.json("queue", "show", "jobs")["partitions"][0]["oldest_stored"] > 1, "trim"
    )


def test_everything_goes_from_one_machine_to_many_and_back(lab, node, cluster):
    fill_with_every_kind_of_state(node)
    expected = contents(node)
    assert [message["seq"] for message in expected["holes", "default"][1]] == [1, 3, 74, 1575]
    file = lab.folder / "backup"
    exported = node.json("export", "--output", file)
    assert (exported["queues"], exported["bytes"]) == (5, file.stat().st_size)
    assert cluster.json("import", file) == exported
    cluster.owner("holes").restart()
    cluster.wait_healthy()
    assert contents(cluster) == expected

    back = lab.standalone()
    back.run("import", stdin=cluster.run("export").raw)
    back.restart()
    assert contents(back) == expected

    assert back.run("enqueue", "holes", "next").lines == ["3001"]
    assert back.run("enqueue", "jobs", "again", "--dedup-id", "first").lines == ["1"]
    back.run("group", "seek", "history", "--start")
    assert back.run("dequeue", "history", "--all").lines == ["one", "two", "three"]
    back.run("queue", "redrive", "failed")
    ready = back.run("dequeue", "jobs", "--all", "--json").objects
    assert [(message["seq"], message["deliveries"]) for message in ready] == [
        (2, 2),
        (6, 1),
        (7, 1),
    ]

    again = lab.standalone()
    back.run("enqueue", "jobs", "for both", "--key", "g")
    again.run("import", stdin=back.run("export", "jobs").raw)
    assert [m["seq"] for m in peek(again, "jobs", "--group", "audit")] == [2, 3, 4, 5, 6, 8]


def test_an_export_under_load_imports_to_the_same_messages_and_pointers(lab, node, cluster):
    for source, target, queue in ((node, cluster, "out"), (cluster, node, "back")):
        source.run("queue", "create", queue)
        source.run("group", "create", queue, "slow")
        backlog = Backlog(source, queue, count=6000, size=1000)
        taken = {"default": [], "slow": []}

        def take(group, count, source=source, queue=queue, taken=taken):
            options = ["--group", group, "--count", count]
            taken[group] += source.run("dequeue", queue, *options, status=None).lines

        def counts(backlog=backlog, taken=taken):
            return backlog.acknowledged, len(taken["default"]), len(taken["slow"])

        def produce(backlog=backlog, source=source):
            backlog.extend(source, 100)

        with repeating(produce, lambda: take("default", 50), lambda: take("slow", 5)):
            wait_for(lambda: counts()[0] > 6000 and all(counts()), "load")
            before = counts()
            export = SlowExport(source, queue)
            after = counts()
        # All that the export has yet to read is consumed, and then its owner dies.
        take("default", 10**6)
        take("slow", 10**6)
        (cluster.owner(queue) if source is cluster else node).restart()
        target.run("import", stdin=export.finish())

        tail = target.json("queue", "show", queue)["partitions"][0]["tail"]
        assert before[0] <= tail <= after[0] + 100
        for group, least, most in zip(taken, before[1:], after[1:], strict=True):
            shown = target.json("queue", "show", queue, "--group", group)
            pointer = shown["partitions"][0]["pointer"]
            assert least <= pointer <= most + 50
            rest = target.run("dequeue", queue, "--group", group, "--all", status=None).lines
            assert taken[group][:pointer] + rest == backlog.bodies[:tail]
        assert target.run("enqueue", queue, "next").lines == [str(tail + 1)]


def test_a_dead_letter_on_its_way_is_in_exactly_one_queue(lab, node):
    """The dead-letter queue comes first by name, which is the order that could lose one."""
    node.run("queue", "create", "work", "--ttl", "1ms", "--dead-letter", "dead")
    for n in range(40):
        node.run("queue", "create", f"idle{n}")
    stream = lab.folder / "stream"
    os.mkfifo(stream)
    feed = os.open(stream, os.O_RDWR)
    with stream.open("rb") as lines:
        producer = node.spawn("enqueue", "work", stdin=lines)
    sent = iter(range(1, 10**9))

    def send():
        seq = next(sent)
        os.write(feed, b"%d\n" % seq)
        wait_for(lambda: len(producer.lines) >= seq - 20, "an acknowledgement")

    with repeating(send):
        wait_for(lambda: node.json("queue", "show", "dead")["depth"], "dead letters")
        backup = node.run("export").raw
    os.close(feed)
    target = lab.standalone()
    target.run("import", "--queue", "work", "--queue", "dead", stdin=backup)
    wait_for(lambda: target.json("queue", "show", "work")["depth"] == 0, "the rest to expire")
    tail = target.json("queue", "show", "work")["partitions"][0]["tail"]
    assert target.run("dequeue", "dead", "--all").lines == [str(n + 1) for n in range(tail)]


def test_messages_are_kept_while_an_export_lives_and_no_longer(node):
    backlog = Backlog(node, count=8000, size=1000)
    stalled = SlowExport(node, "--timeout", "4s")
    frozen = SlowExport(node, "--timeout", "4s")
    interrupted = SlowExport(node, "--timeout", "1h")
    frozen.process.freeze()
    backlog.drain(node)
    interrupted.process.signal(signal.SIGINT)
    interrupted.process.finish(1)
    assert "truncated" in shardq("import", "--check", stdin=interrupted.finish(1), status=1).stderr

    # A later export's pin lapses, so the stalled one has been silent for as long.
    before = stored_bytes(node)
    later = Backlog(node, "later", count=4000, size=1000)
    killed = SlowExport(node, "later", "--timeout", "4s")
    killed.process.kill()
    killed.finish(-signal.SIGKILL)
    later.drain(node)
    wait_for(lambda: stored_bytes(node) < before + MIB, "the dead export's messages to go")
    assert json.loads(shardq("import", "--check", "--json", stdin=stalled.finish()).stdout)[
        "messages"
    ] == len(backlog.bodies)
    wait_for(lambda: stored_bytes(node) < MIB, "the rest to go")
    frozen.process.thaw()
    frozen.finish(1)
    assert "silent for too long" in frozen.process.log


def test_a_queue_deleted_during_an_export_is_left_out(lab, node):
    Backlog(node, "doomed", count=8000, size=1000)
    node.run("enqueue", "kept", "one")
    everything, named = SlowExport(node), SlowExport(node, "doomed")
    node.run("queue", "delete", "doomed")
    node.run("enqueue", "doomed", "of another queue")
    named.finish(1)
    target = lab.standalone()
    assert target.json("import", stdin=everything.finish())["messages"] == 1
    assert "doomed was deleted" in everything.process.log
    assert target.run("queue", "list").lines == ["kept"]


def test_a_failed_export_leaves_the_last_backup_as_it_was(lab, node):
    file = lab.folder / "backups" / "latest"
    file.parent.mkdir()
    node.run("export", "--output", file)
    last = file.read_bytes()
    assert "no queue typo" in node.run("export", "typo", "--output", file, status=1).stderr
    assert [(path, path.read_bytes()) for path in file.parent.iterdir()] == [(file, last)]
    assert "No space" in node.run("export", "--output", "/dev/full", status=1).stderr


def test_a_bad_file_is_refused_by_name_and_changes_nothing(lab, node):
    node.run("enqueue", "q", "one", "two")
    good = node.run("export").raw
    node.run("queue", "delete", "q")
    flipped = bytearray(good)
    flipped[good.index(b"onetwo")] ^= 1
    cases = {
        b"": "is truncated",
        good[: len(good) // 2]: "is truncated",
        good[:-14]: "is truncated",
        bytes(flipped): "checksum does not match",
        good[:8] + (2).to_bytes(4, "little") + good[12:]: "newer backup format 2",
        good + good: "past its end mark",
        good.replace(b"\r\n", b"\n"): "is not a backup",
        b'{"body": "text"}\n': "is not a backup",
    }
    file = lab.folder / "monday"
    for data, cause in cases.items():
        file.write_bytes(data)
        error = node.run("import", file, status=1).stderr
        assert "monday" in error and cause in error
    assert node.run("queue", "list").lines == []


def test_an_existing_queue_is_never_overwritten(node):
    node.run("enqueue", "a", "old")
    node.run("enqueue", "b", "old")
    backup = node.run("export").raw
    node.run("queue", "delete", "a")
    node.run("enqueue", "b", "new")
    assert "queue b exists" in node.run("import", stdin=backup, status=1).stderr
    assert node.run("queue", "list").lines == ["b"]
    node.run("import", "--queue", "a", stdin=backup)
    assert node.run("dequeue", "a").lines == ["old"]
    assert "queue a exists" in node.run("import", "--queue", "a", stdin=backup, status=1).stderr
    node.run("dequeue", "a", status=3)
    assert node.run("dequeue", "b", "--all").lines == ["old", "new"]


def test_a_half_imported_queue_serves_nobody_until_a_second_run_finishes_it(lab, node):
    node.run("enqueue", "early", "whole in the file's first half")
    backlog = Backlog(node, count=8000, size=1000)
    backup, other = node.run("export").raw, node.run("export").raw
    target = lab.standalone()
    assert "serve nobody" in target.run("import", stdin=backup[: 5 * MIB], status=1).stderr
    target.restart()
    shown = target.json("queue", "show", "kept")
    assert shown["importing"] and 0 < shown["depth"] < 8000
    for command in (["dequeue", "early"], ["enqueue", "kept", "x"], ["queue", "pause", "kept"]):
        wait_for(
            lambda command=command: (
                "not wholly imported"
                in target.run(*command, "--timeout", "300ms", status=None).stderr
            ),
            f"a refusal of {command}",
        )
    assert target.json("export", "--output", lab.folder / "empty")["queues"] == 0
    assert "another backup" in target.run("import", stdin=other, status=1).stderr
    target.run("import", stdin=backup)
    backlog.drain(target)


def test_an_admin_of_one_queue_backs_that_up_over_tls(lab):
    security = Security(lab)
    env = security.env(security.key("owner", admin="mine"))
    node = lab.standalone(security=security)
    node.run("enqueue", "mine", "one")
    node.run("enqueue", "theirs", "two")
    own, everything = node.run("export", env=env).raw, node.run("export").raw
    assert b"theirs" in everything and b"theirs" not in own
    node.run("queue", "delete", "mine")
    node.run("queue", "delete", "theirs")
    assert "lacks the right" in node.run("import", stdin=everything, env=env, status=1).stderr
    node.run("import", "--queue", "mine", stdin=everything, env=env)
    assert node.run("queue", "list").lines == ["mine"]
    assert node.run("dequeue", "mine").lines == ["one"]


def backlog_with_holes(node):
    node.run("queue", "create", "kept", "--unordered", "--lease", "1h")
    backlog = Backlog(node, count=9000, size=1000)
    for _ in range(3):
        receive(node, "kept", 1)
        node.run("dequeue", "kept", "--count", 499)
    backlog.bodies[:1500] = backlog.bodies[:1500:500]
    return backlog


def test_an_import_and_an_export_carry_on_while_the_ring_changes(lab, node, cluster):
    backlog = backlog_with_holes(node)
    backup = node.run("export").raw
    importer = cluster.spawn("import", stdin=subprocess.PIPE)
    importer.stdin.write(backup[: 5 * MIB])
    importer.stdin.flush()
    cluster.add()
    cluster.wait_healthy()
    importer.stdin.write(backup[5 * MIB :])
    importer.stdin.close()
    importer.finish()

    # Only the export keeps these messages while they move.
    export = SlowExport(cluster)
    backlog.drain(cluster)
    cluster.add()
    cluster.wait_healthy()
    cluster.nodes[0].kill()
    target = lab.standalone()
    target.run("import", stdin=export.finish())
    backlog.drain(target)


def test_an_import_carries_on_when_its_owner_dies(lab, node, cluster):
    """The broker that was away is then sent what it missed, and asked for none of the holes."""
    backlog = backlog_with_holes(node)
    backup = node.run("export").raw
    importer = cluster.spawn("import", stdin=subprocess.PIPE)
    importer.stdin.write(backup[: 5 * MIB])
    importer.stdin.flush()
    owner = cluster.owner("kept")
    owner.kill()
    importer.stdin.write(backup[5 * MIB :])
    importer.stdin.close()
    importer.finish()
    owner.start()
    cluster.wait_healthy()
    cluster.others(owner)[0].kill()
    assert cluster.partition("kept")["damaged"] == []
    backlog.drain(cluster)


@pytest.mark.release
def test_memory_does_not_follow_the_backlog(lab):
    source, target = (lab.standalone(max_memory="32MiB") for _ in range(2))
    lines = lab.folder / "lines"
    lines.write_bytes((b"m" * 50_000 + b"\n") * 2000)
    with lines.open("rb") as stdin:
        source.spawn("enqueue", "big", stdin=stdin).finish()
    pipe = lab.folder / "pipe"
    os.mkfifo(pipe)
    processes = [
        source,
        target,
        source.spawn("export", "--output", pipe),
        target.spawn("import", pipe),
    ]
    peaks = dict.fromkeys(processes, 0)

    def measured_to_the_end():
        for process in processes:
            with suppress(OSError, TypeError):  # it has just ended
                peaks[process] = max(peaks[process], process.memory())
        return not any(process.running for process in processes[2:])

    wait_for(measured_to_the_end, "the copy")
    assert target.json("queue", "show", "big")["depth"] == 2000
    assert all(0 < peak < 40 * MIB for peak in peaks.values()), peaks


def file_of(*records):
    """A backup file, made from docs/backup-format.md alone."""
    xxh3 = ctypes.CDLL("libxxhash.so.0").XXH3_64bits_withSeed
    xxh3.argtypes = [ctypes.c_char_p, ctypes.c_size_t, ctypes.c_uint64]
    xxh3.restype = ctypes.c_uint64
    data, checksum = b"\x89SHQ\r\n\x1a\n" + (1).to_bytes(4, "little"), 1
    for record in map(encode, records):
        checksum = xxh3(record, len(record), checksum)
        data += len(record).to_bytes(4, "little") + checksum.to_bytes(8, "little") + record
    return data


def test_a_file_of_format_1_imports_however_high_its_seq_ids(lab):
    """Two thousand messages lie a billion apart, on a ring of seven shards."""
    count, step = 2000, 10**9
    tail = (count + 1) * step
    batch = {1: varint(1) * count, 2: b"m" * count}
    messages = {1: batch, 2: varint(step) * count, 3: varint(1) * count}
    settings = {1: 1, 3: 100, 4: 30000, 7: 300000}
    backup = file_of(
        {1: {1: Fixed64(b"identity"), 4: 1, 5: count}},
        {2: {1: b"old", 3: 1, 4: settings, 5: {1: 1, 2: b"default"}}},
        {3: {1: {1: tail, 2: messages}}},
        {3: {2: {1: 1, 4: varint(1) + varint(step - 1)}}},
        {3: {4: {}}},
        {5: {}},
    )
    node = lab.standalone(shards=7)
    node.run("import", stdin=backup)
    node.restart()
    assert node.run("enqueue", "old", "next").lines == [str(tail + 1)]
    seqs = [message["seq"] for message in node.run("dequeue", "old", "--all", "--json").objects]
    assert seqs == [*range(2 * step, tail, step), tail + 1]


@pytest.mark.parametrize("where", ["settings", "group"])
def test_a_queue_with_a_field_that_the_server_does_not_know_is_refused(node, where):
    """Kept, it would be ignored, and would count towards no limit."""
    given = {"settings": {1: 1, 4: 30000, 7: 300000}, "group": {1: 1, 2: b"default"}}
    given[where][99] = b"of a later version"
    backup = file_of(
        {1: {1: Fixed64(b"identity"), 4: 1}},
        {2: {1: b"later", 3: 1, 4: given["settings"], 5: given["group"]}},
        {3: {4: {}}},
        {5: {}},
    )
    assert "upgrade" in node.run("import", stdin=backup, status=1).stderr
    assert node.run("queue", "list").lines == []


def test_no_labels_keep_the_queues_from_being_listed_and_backed_up(node):
    """An empty label takes the most memory for its size."""
    with Wire(node.address) as wire:

        def create(name, labels, label=b""):
            put = {1: name, 2: encode({12: label}) * labels, 3: varint(12)}
            return wire.ask({CREATE_QUEUE: put}).get(STATUS, OK)

        assert [create(b"q%d" % n, 1024) for n in range(80)] == [OK] * 80
        backup = node.run("export").raw
        assert shardq("import", "--check", "--json", stdin=backup).objects[0]["queues"] == 80
        assert create(b"too-many", 1025) != OK
        assert create(b"stuffed", 1, encode({9: 0}) * 16000) != OK
