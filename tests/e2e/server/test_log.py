"""What a node writes to standard error."""

import json

from harness import shardq, wait_for


def test_the_log_is_json_is_quiet_and_cannot_be_forged(lab):
    forgery = 'x\n{"level":"error"}\r\x1b[2J\u2028\x85"\\é.data'
    escaped = r'x\x0a{"level":"error"}\x0d\x1b[2J\xe2\x80\xa8\xc2\x85"\é.data'
    node = lab.standalone(log_format="JSON", data=lab.folder / forgery)
    wait_for(lambda: "the dashboard is at" in node.log, "the greeting")
    greeting = node.log
    node.run("queue", "create", "q")
    started = wait_for(lambda: "create_queue" in node.log and node.log, "the audit event")
    node.run("enqueue", "q", "a")
    node.run("dequeue", "q")
    node.run("dequeue", "missing", status=None)
    node.get("/metrics")
    assert node.log == started
    events = [json.loads(line) for line in greeting.splitlines()]
    assert {(*event, event["level"]) for event in events} == {("time", "level", "message", "info")}
    assert events[0]["message"].endswith(escaped)

    node.kill()
    node.settings["log_format"] = "text"
    assert f"{escaped}\n" in node.start().log
    assert "text or json" in shardq("serve", "--log-format", "xml", status=2).stderr
