"""What the commands say of messages: their ids, and which of them are stored or gone."""

import json
import re
import subprocess

from harness import Security, wait_for


def jsonl(*messages):
    return "".join(json.dumps(message) + "\n" for message in messages)


def test_a_message_shows_its_id_and_dedup_id_everywhere(node):
    node.run("enqueue", "q", "--jsonl", stdin=jsonl({"body": "a", "dedup_id": "p1"}, {"body": "b"}))
    first, second = node.run("peek", "q", "--all", "--json").objects
    assert re.fullmatch("[0-9a-f]{32}", first["id"]) and first["id"] != second["id"]
    assert (first["dedup_id"], second["dedup_id"]) == ("p1", "")
    script = 'echo "$SHARDQ_MESSAGE_ID,$SHARDQ_MESSAGE_DEDUP_ID"; cat'
    lines = node.run("consume", "q", "--json", "--wait", "100ms", "--", "sh", "-c", script).lines
    assert lines[::2] == [f"{first['id']},p1", f"{second['id']},"]
    assert [json.loads(line)["id"] for line in lines[1::2]] == [first["id"], second["id"]]


def test_a_printed_message_is_not_dropped_as_a_repeat_of_itself(node):
    node.run("enqueue", "q", "a", "--dedup-id", b"\xff")
    printed = node.run("dequeue", "q", "--json").raw
    assert not node.json("enqueue", "q", "--jsonl", stdin=printed)["duplicate"]
    copies = node.run("enqueue", "copy", "--jsonl", "--json", stdin=printed * 2).objects
    assert [copy["duplicate"] for copy in copies] == [False, True]


def test_jsonl_hints_at_plain_lines_when_it_is_given_other_json(node):
    for other in ('{"order":7}', '{"id":7,"body":"a"}', '{"body":{"a":1}}', "[1]", "7", "{}"):
        refusal = node.run("enqueue", "q", "--jsonl", stdin=other, status=1).stderr
        assert "leave out --jsonl" in refusal
    mistake = node.run("enqueue", "q", "--jsonl", stdin='{"body":"a","delay":"x"}', status=1)
    assert "leave out --jsonl" not in mistake.stderr


def test_a_seek_warns_of_what_is_no_longer_retained(node):
    def warning(queue, *target):
        return node.run("group", "seek", queue, *target).stderr

    node.run("queue", "create", "kept", "--retain", "1h")
    for queue in ("q", "kept"):
        node.run("enqueue", queue, *"abcd")
        node.run("dequeue", queue, "--count", 2)
    assert "messages 1 to 2 are no longer retained" in warning("q", "--seq", 1)
    assert "messages up to 2 are no longer retained" in warning("q", "--time", "1h ago")
    assert warning("q", "--seq", 3) == warning("q", "--start") == ""
    assert warning("q", "--time", "0s ago") == ""
    assert warning("kept", "--seq", 1) == warning("kept", "--time", "2h ago") == ""


def test_a_right_that_is_revoked_in_mid_stream_leaves_a_true_count(lab):
    security = Security(lab)
    without_the_key = security.auth_file.read_text()
    key = security.key("shop", produce="q")
    node = lab.standalone(security=security)
    source = subprocess.Popen(["yes", "x" * 1000], stdout=subprocess.PIPE)
    with source, source.stdout:
        producer = node.spawn("enqueue", "q", env=security.env(key), stdin=source.stdout)
        wait_for(lambda: producer.lines, "the first seq_id")
        line = security.auth_file.read_text().removeprefix(without_the_key)
        security.auth_file.write_text(without_the_key + line.replace("produce=q", "produce=other"))
        node.reload()
        status = producer.wait()
    stored = node.json("queue", "show", "q")["depth"]
    assert f"messages acknowledged: {len(producer.lines)};" in producer.log
    assert status == 4 or (status, stored) == (1, len(producer.lines)), producer.log
