"""/metrics and the alert rules."""

import re
import shutil
import subprocess
import time

import shardq
from harness import ROOT, Cluster, wait_for

RULES = ROOT / "packaging" / "alerts.yml"
PROMTOOL = shutil.which("promtool") or ROOT / ".venv" / "bin" / "promtool"
MANUAL = ROOT / "docs" / "monitoring.md"
ALERT_TESTS = ROOT / "tests/e2e/server/alerts_test.yml"


def promtool(*arguments, stdin=None):
    done = subprocess.run(
        [PROMTOOL, *arguments], input=stdin, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr


def scrape(node):
    """Values by name and labels, as written."""
    status, text = node.get("/metrics")
    assert status == 200, text
    samples = [line.rsplit(" ", 1) for line in text.splitlines() if not line.startswith("#")]
    assert len(dict(samples)) == len(samples), "a series is there twice"
    return {series: float(value) for series, value in samples}


def figure(node, name, queue="q", group="default"):
    return scrape(node).get(f'shardq_queue_{name}{{queue="{queue}",partition="0",group="{group}"}}')


def test_the_rules_fire_for_trouble_and_only_then():
    promtool("check", "rules", RULES)
    promtool("test", "rules", ALERT_TESTS)
    alerts = set(re.findall(r"alert: (\w+)", RULES.read_text()))
    assert alerts == set(re.findall(r"`(Shardq\w+)`", MANUAL.read_text()))
    tested = ALERT_TESTS.read_text()
    assert alerts == set(re.findall(r'alertname="(\w+)"', tested))


def test_a_scrape_is_conventional_and_is_what_the_manual_and_the_rules_name(node):
    node.run("queue", "create", "q", "--partitions", "2")
    node.run("group", "create", "q", "second")
    text = node.get("/metrics")[1]
    promtool("check", "metrics", stdin=text)
    families = set(re.findall(r"^# TYPE (\w+)", text, re.MULTILINE))
    assert families == set(re.findall(r"`((?:shardq|process)_\w+)`", MANUAL.read_text()))
    assert set(re.findall(r"(shardq_\w+?)(?:_bucket)?\b", RULES.read_text())) <= families
    assert sum(series.startswith("shardq_queue_enqueued") for series in scrape(node)) == 2


def test_the_figures_follow_a_queues_messages(node):
    node.run("queue", "create", "q", "--max-deliveries", "1", "--lease", "1h")
    node.run("group", "create", "q", "idle")
    for key in "aabbcc":
        node.run("enqueue", "q", "body", "--key", key)
    node.run("dequeue", "q", "--count", "2")
    first = node.json("receive", "q")
    second = node.json("receive", "q")
    assert (figure(node, "leased_messages"), figure(node, "blocked_keys")) == (2, 2)
    node.run("ack", "q", first["receipt"])
    node.run("nack", "q", second["receipt"])
    node.run("queue", "show", "missing", status=1)

    expected = {"messages": 3, "leased_messages": 0, "blocked_keys": 1, "stuck_keys": 1}
    expected |= {"received_messages_total": 2, "released_messages_total": 1}
    expected |= {"done_messages_total": 3, "dead_lettered_messages_total": 0}
    assert {name: figure(node, name) for name in expected} == expected
    assert figure(node, "messages", group="idle") == 6
    samples = scrape(node)
    assert samples['shardq_queue_enqueued_messages_total{queue="q",partition="0"}'] == 6
    assert samples['shardq_request_duration_seconds_count{op="enqueue"}'] == 6
    assert samples['shardq_request_duration_seconds_bucket{op="settle",le="+Inf"}'] == 2
    assert samples['shardq_refusals_total{status="no_queue"}'] == 1
    assert samples["shardq_fsync_duration_seconds_count"] >= 11
    assert samples["shardq_fsync_duration_seconds_sum"] > 0

    node.run("queue", "update", "q", "--dead-letter", "dead")
    wait_for(lambda: figure(node, "dead_lettered_messages_total") == 1, "a dead letter")
    assert figure(node, "stuck_keys") == 0


def test_the_oldest_age_is_known_unasked_after_a_restart_and_a_scrape_reads_no_disk(node):
    node.run("enqueue", "q", "a", "b")
    node.restart()
    wait_for(lambda: (figure(node, "oldest_message_age_seconds") or 0) > 1, "an age")
    assert scrape(node)['shardq_queue_enqueued_messages_total{queue="q",partition="0"}'] == 0

    def quiet():
        return len({scrape(node)["shardq_broker_requests_total"] for _ in range(20)}) == 1

    wait_for(quiet, "20 scrapes that cause no request to the store")
    node.run("dequeue", "q", "--all")
    assert figure(node, "oldest_message_age_seconds") == 0


def test_a_store_has_nothing_available_when_it_is_full(lab):
    node = lab.standalone(max_disk="8MiB")
    assert 4 << 20 < scrape(node)["shardq_store_available_bytes"] < 8 << 20

    # Writes on their way count as used, so one burst may be refused before the store is full.
    def samples_once_full():
        node.run("enqueue", "q", stdin=("x" * 100_000 + "\n") * 5, status=None)
        samples = scrape(node)
        return samples if samples["shardq_store_full"] else None

    assert wait_for(samples_once_full, "a full store")["shardq_store_available_bytes"] == 0


def test_a_failure_shows_in_the_survivors_metrics_and_readiness(cluster):
    cluster.run("enqueue", "q", "a")
    owner = cluster.owner("q")
    owner.kill()
    heir = wait_for(lambda: [n for n in cluster.others() if figure(n, "messages")], "an heir")[0]
    samples = scrape(heir)
    assert samples[f'shardq_cluster_member_up{{member="{owner.name}"}}'] == 0
    assert samples["shardq_cluster_under_replicated_shards"] == 4096
    assert samples["shardq_takeovers_total"] >= 1
    assert (samples["shardq_cluster_healthy"], samples["shardq_ready"]) == (0, 1)

    problems = cluster.status()["problems"]
    assert [each for each in problems if owner.name in each] == [f"node {owner.name} is down"]

    (other,) = cluster.others(heir)
    before = scrape(other)["shardq_forwarded_requests_total"]
    wait_for(lambda: other.get("/v1/queues/q/messages")[0] == 200, "a forwarded peek")
    assert scrape(other)["shardq_forwarded_requests_total"] > before

    other.kill()
    wait_for(lambda: scrape(heir)["shardq_ready"] == 0, "the last node to be unready")
    status, why = heir.get("/readyz")
    assert status == 503 and "no quorum" in why and owner.name in why and other.name in why


def test_a_migration_shows_what_is_left_and_what_is_done(lab):
    cluster = Cluster(lab, shards=64, move_rate="1KiB").form(3)
    cluster.run("enqueue", "q", stdin=("x" * 1000 + "\n") * 8000)
    cluster.add().wait_until("/readyz")

    def total(name):
        return sum(scrape(node)[f"shardq_{name}"] for node in cluster.nodes)

    wait_for(lambda: total("migrated_bytes_total") and total("migration_backlog_bytes"), "a copy")
    wait_for(lambda: total("ring_epoch") == 2 * 4, "every node to have the epoch")
    assert total("cluster_ring_changing") == 4
    status, samples = cluster.status(), scrape(cluster["n1"])
    assert 0 <= status["skew"]["shards"] - samples['shardq_cluster_skew_ratio{of="shards"}'] < 0.002


def test_a_node_has_started_only_once_it_has_what_it_missed(lab):
    cluster = Cluster(lab, shards=64, move_rate="1KiB").form(3)
    cluster.run("enqueue", "q", "first")
    owner = cluster.owner("q")
    late, other = cluster.others(owner)
    late.stop()
    cluster.run("enqueue", "q", stdin=("x" * 1000 + "\n") * 8000)
    late.start()
    answers = []

    def catching_up():
        answers.append(late.get("/startupz"))
        return "catching up" in answers[-1][1]

    wait_for(catching_up, lambda: f"{late} to know that it is behind: {answers[-1]}")
    assert {status for status, _ in answers} == {503}
    assert late.get("/readyz")[0] == 200

    # A node that stays down must not keep the others from starting.
    other.stop()
    owner.stop()
    late.stop()
    for node in owner, late:
        node.settings["move_rate"] = "64MiB"
        node.launch()
    owner.wait_until("/startupz")
    late.wait_until("/startupz")


def test_a_hot_broker_shows_in_the_skew_of_requests_and_a_new_ring_in_its_age(lab):
    cluster = Cluster(lab, shards=64, replicas=1).form(2)
    skew, age = 'shardq_cluster_skew_ratio{of="requests"}', "shardq_ring_snapshot_age_seconds"
    assert [scrape(node)[skew] for node in cluster.nodes] == [1, 1]
    cluster.run("queue", "create", "hot", "--stripe", 1)
    with shardq.Client(cluster.servers) as client:
        queue = client.queue("hot")

        def skewed():
            for _ in range(50):
                queue.enqueue(b"x")
            return all(1.8 < scrape(node)[skew] <= 2 for node in cluster.nodes)

        wait_for(skewed, "both nodes to see that one of them has the requests")

    wait_for(lambda: scrape(cluster["n2"])[age] > 1, "the ring to age")
    began = time.time()
    cluster.run("ring", "reseed", 1, "--yes")
    wait_for(lambda: scrape(cluster["n2"])[age] <= time.time() - began + 0.001, "a younger ring")
