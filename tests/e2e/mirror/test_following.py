"""A copy has all that its source has, is changed by nothing else, and outlasts every process."""

import json
import shutil

from harness import Security, wait_for
from harness.sites import Sites, standing, wait_said


def peek(site, queue, *options):
    return site.run("peek", queue, "--count", 1000, "--json", *options, status=None).objects


def jsonl(*messages):
    return "".join(json.dumps(message) + "\n" for message in messages)


def fail(site, queue, *options):
    (message,) = site.run("receive", queue).objects
    site.run("nack", queue, message["receipt"], *options)


def work_on(site, queue, tag):
    """Leaves a message that is done, one that waits for a retry, and one that is delayed."""
    messages = [
        {"body": "done", "key": f"a{tag}", "dedup_id": f"done{tag}"},
        {"body": "failing", "key": f"b{tag}", "headers": {"h": "v"}},
        {"body": "later", "key": f"c{tag}", "delay": "1h"},
    ]
    site.run("enqueue", queue, "--jsonl", stdin=jsonl(*messages))
    assert site.run("dequeue", queue).lines == ["done"]
    fail(site, queue, "--delay", "1h", "--reason", f"declined {tag}")


def test_a_copy_has_what_came_before_its_mirror_and_what_came_after(sites):
    source, target = sites.source, sites.target
    source.run("queue", "create", "alike", "--dedup-window", "1d")
    work_on(source, "alike", 1)
    sites.mirror("alike")
    sites.wait_level("alike")
    source.run("group", "create", "alike", "audit")
    source.run("queue", "update", "alike", "--lease", "77s")
    work_on(source, "alike", 2)
    for group in "default", "audit":
        wait_for(
            lambda group=group: (
                peek(target, "alike", "--group", group) == peek(source, "alike", "--group", group)
            ),
            f"the same messages in {group}",
        )
    assert [each["reason"] for each in peek(target, "alike") if "reason" in each] == [
        "declined 1",
        "declined 2",
    ]
    target.run("queue", "promote", "alike", "--force")
    settings = [site.json("queue", "show", "alike")["settings"] for site in (source, target)]
    assert settings[0] == settings[1]
    target.run("dequeue", "alike", status=3)
    for tag, seq in (1, "1"), (2, "4"):
        assert target.run("enqueue", "alike", "again", "--dedup-id", f"done{tag}").lines == [seq]
    assert target.run("enqueue", "alike", "new").lines == ["7"]


def test_a_copy_refuses_every_change_and_can_be_exported(sites, tmp_path):
    source, target = sites.source, sites.target
    source.run("enqueue", "still", "a", "b")
    (leased,) = source.run("receive", "still").objects
    sites.mirror("still")
    sites.wait_level("still")
    for change in [
        ("enqueue", "still", "c"),
        ("dequeue", "still"),
        ("receive", "still"),
        ("queue", "purge", "still"),
        ("queue", "skip", "still", "1"),
        ("queue", "redrive", "still"),
        ("queue", "pause", "still"),
        ("queue", "update", "still", "--ttl", "1s"),
        ("group", "create", "still", "other"),
        ("group", "seek", "still", "default", "--end"),
    ]:
        assert "copy" in target.run(*change, status=1).stderr, change
    target.run("ack", "still", leased["receipt"], status=1)
    assert standing(target, "still") == standing(source, "still")
    target.run("export", "still", "--output", tmp_path / "backup")
    target.run("queue", "delete", "still")
    source.run("queue", "delete", "still")
    source.run("import", tmp_path / "backup")
    assert source.run("dequeue", "still", "--all").lines == ["a", "b"]


def test_all_queues_are_followed_as_they_come_and_are_kept_when_they_go(own_sites):
    source, target = own_sites.source, own_sites.target
    target.run("enqueue", "taken", "mine")
    mirror = own_sites.mirror()
    for queue in "taken", "passing":
        source.run("enqueue", queue, "first")
    own_sites.wait_level("passing")
    wait_said(mirror, "taken: the target has another queue of that name")
    source.run("queue", "delete", "passing")
    wait_said(mirror, "passing: it has been deleted")
    source.run("enqueue", "passing", "second")
    wait_said(mirror, "made again at the source")
    assert target.run("peek", "passing", "--count", 9).lines == ["first"]
    assert target.run("peek", "taken", "--count", 9).lines == ["mine"]
    target.run("queue", "delete", "passing")
    wait_for(lambda: target.run("peek", "passing", status=None).lines == ["second"], "the new one")


def test_two_mirrors_go_on_through_kills_of_everything(own_sites):
    source, target = own_sites.source, own_sites.target
    source.run("queue", "create", "q", "--partitions", 2)
    mirrors = [own_sites.mirror(), own_sites.mirror()]
    for turn, victim in enumerate([mirrors[0], target, source, mirrors[1]]):
        lines = jsonl(*({"body": f"{turn}-{n}", "key": f"k{n % 7}"} for n in range(2000)))
        source.run("enqueue", "q", "--jsonl", stdin=lines)
        source.run("dequeue", "q", "--count", 1900)
        victim.kill()
        victim.launch() if victim in mirrors else victim.start()
    own_sites.wait_level("q")
    copied, original = (sorted(peek(site, "q"), key=str) for site in (target, source))
    assert copied == original and len(copied) == 400


def test_a_mirror_that_falls_too_far_behind_breaks_and_starts_anew(sites):
    source, target = sites.source, sites.target
    source.run("enqueue", "bounded", "first")
    mirror = sites.mirror("bounded", keep="256KiB")
    sites.wait_level("bounded")
    mirror.kill()
    source.run("enqueue", "bounded", stdin=("x" * 1000 + "\n") * 400)
    assert len(source.run("dequeue", "bounded", "--count", 400).lines) == 400
    mirror.launch()
    wait_said(mirror, "further behind than --keep allows")
    assert target.run("peek", "bounded", "--count", 9).lines == ["first"]
    assert "broken" in target.run("queue", "promote", "bounded", status=1).stderr
    target.run("queue", "delete", "bounded")
    sites.wait_level("bounded")


def test_a_source_that_was_put_back_from_old_folders_is_not_merged(own_sites, tmp_path):
    source, target = own_sites.source, own_sites.target
    source.run("enqueue", "q", "common")
    mirror = own_sites.mirror()
    own_sites.wait_level("q")
    source.stop()
    shutil.copytree(source.data, tmp_path / "saved")
    source.start()
    source.run("enqueue", "q", "lost")
    own_sites.wait_level("q")
    mirror.kill()
    source.stop()
    source.wipe()
    shutil.copytree(tmp_path / "saved", source.data)
    source.start()
    for body in range(12):
        source.run("enqueue", "q", body)
    mirror.launch()
    wait_said(mirror, "another history")
    assert target.run("peek", "q", "--count", 99).lines == ["common", "lost"]


def test_a_copy_that_was_put_back_from_old_folders_is_called_broken(own_sites, tmp_path):
    source, target = own_sites.source, own_sites.target
    source.run("enqueue", "q", "kept")
    first = own_sites.mirror()
    wait_said(first, "caught up")
    target.stop()
    first.kill()
    shutil.copytree(target.data, tmp_path / "saved")
    target.start()
    source.run("enqueue", "q", "lost")
    second = own_sites.mirror()
    wait_for(lambda: source.json("queue", "show", "q")["mirrors"][0]["lag_messages"] == 0, "no lag")
    target.stop()
    target.wipe()
    shutil.copytree(tmp_path / "saved", target.data)
    target.start()
    wait_said(second, "has lost some of what it had stored")
    assert "broken" in target.run("queue", "promote", "q", status=1).stderr


def test_each_site_has_its_own_tls_and_key(lab):
    source, target = (lab.standalone(security=Security(lab)) for _ in range(2))
    source.run("enqueue", "q", "a")
    trust = {"SHARDQ_TO_TLS_CA": str(target.security.authority.cert)}
    wrong_key = trust | {"SHARDQ_TO_ACCESS_KEY": source.security.root}
    refused = source.run("mirror", "--to", target.servers, env=wrong_key, status=1)
    assert "at the target" in refused.stderr
    with Sites(source, target) as sites:
        sites.mirror()
        sites.wait_level("q")


def test_a_site_is_not_mirrored_onto_itself(sites):
    refused = sites.source.run("mirror", "--to", sites.source.servers, status=2)
    assert "same cluster" in refused.stderr
