"""The programs of docs/recipes.md, as they stand there, while they and their servers are killed."""

import glob
import itertools
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections import defaultdict
from signal import SIGQUIT

import psycopg
import pytest
import shardq
from harness import LOOPBACK, ROOT, wait_for

from python.reading import drain

PAGE = (ROOT / "docs" / "recipes.md").read_text()
STAGE, SCHEMA, RELAY = re.findall(r"^```\w+\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)
KEYS = 20


def by_key(pairs):
    grouped = defaultdict(list)
    for key, body in pairs:
        grouped[key].append(body)
    return grouped


def contents(queue):
    return by_key((message.key, message.body.decode()) for message in drain(queue))


def test_the_stage_writes_each_output_once_and_in_order(lab, cluster):
    sent, numbers = [], itertools.count()

    def start_stage():
        return lab.spawn(sys.executable, "-c", STAGE, env={"SHARDQ_SERVER": cluster.servers})

    def feed_until_the_stage_is_busy():
        with orders.producer() as producer:
            for number in itertools.islice(numbers, 400):
                producer.send(str(number), key=f"key {number % KEYS}")
                sent.append((f"key {number % KEYS}", f"invoice for {number}"))
        wait_for(lambda: invoices.show().depth > len(sent) - 350, "invoices")

    def kill_between_an_enqueue_and_its_ack():
        stage = start_stage()
        feed_until_the_stage_is_busy()
        stage.kill()
        written = {message.dedup_id for message in invoices.peek(len(sent))}
        return any(message.id in written for message in orders.peek(len(sent)))

    with shardq.Client(cluster.servers) as client:
        orders, invoices = client.queue("orders"), client.queue("invoices")
        orders.create(lease=1)
        invoices.create(dedup_window=24 * 3600, partitions=2)
        wait_for(kill_between_an_enqueue_and_its_ack, "a kill that leaves an output to be repeated")
        stages = start_stage(), start_stage()
        feed_until_the_stage_is_busy()
        cluster.owner("invoices").kill()
        stages[0].kill()
        feed_until_the_stage_is_busy()
        wait_for(lambda: orders.show().depth == 0, "the last orders")
        assert contents(invoices) == by_key(sent)


class Postgres:
    """It refuses to run as root, so root runs it as `nobody`, in a folder of that user."""

    def __init__(self, lab, folder):
        self._lab, self._folder, self._port = lab, folder, lab.port()
        self.url = f"postgresql://postgres@{LOOPBACK.ip}:{self._port}/postgres"
        self._user = []
        if os.geteuid() == 0:
            shutil.chown(folder, "nobody")
            self._user = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"]
        options = ["--no-sync", "--auth=trust", "--username=postgres", "--no-locale", "-EUTF8"]
        subprocess.run([*self._command("initdb"), *options], check=True, cwd=folder)

    def _command(self, name):
        path = os.pathsep.join([*glob.glob("/usr/lib/postgresql/*/bin"), os.environ["PATH"]])
        return [*self._user, shutil.which(name, path=path), "-D", self._folder]

    def start(self):
        options = ["-h", LOOPBACK.ip, "-p", self._port, "-k", self._folder, "-F"]
        self._server = self._lab.spawn(*self._command("postgres"), *options, name="postgres")
        wait_for(lambda: "ready to accept" in self._server.log, lambda: self._server.log)

    def crash(self):
        """SIGQUIT ends all its processes at once, and the next start recovers from its log."""
        self._server.signal(SIGQUIT)
        self._server.wait()

    def connect(self):
        return psycopg.connect(self.url, autocommit=True)


@pytest.fixture
def postgres(lab):
    with tempfile.TemporaryDirectory() as folder:
        server = Postgres(lab, folder)
        server.start()
        yield server
        server.crash()


def test_the_relay_sends_each_committed_row_once_however_late_it_commits(lab, postgres):
    node, committed, numbers = lab.standalone(), [], itertools.count()

    def start_relay():
        env = {"SHARDQ_SERVER": node.address, "DATABASE_URL": postgres.url}
        return lab.spawn(sys.executable, "-c", RELAY, env=env)

    def insert(database, rows):
        with database.transaction():
            database.cursor().executemany("INSERT INTO outbox (key, body) VALUES (%s, %s)", rows)
        return rows

    def some_rows():
        return [(f"key {it % KEYS}", str(it)) for it in itertools.islice(numbers, 100)]

    def wait_until_empty(database):
        wait_for(lambda: not database.execute("SELECT 1 FROM outbox").fetchone(), "the relay")

    def hold_the_relay_before_its_delete(database):
        """The lock lasts until the caller's transaction ends."""
        database.execute("LOCK outbox IN SHARE MODE")
        relay = start_relay()
        waiting = "SELECT 1 FROM pg_locks WHERE NOT granted AND mode = 'RowExclusiveLock'"
        wait_for(lambda: database.execute(waiting).fetchone(), lambda: f"the relay: {relay.log}")
        return relay

    with postgres.connect() as database:
        database.execute(SCHEMA)
        committed += insert(database, some_rows())
        with database.transaction():
            hold_the_relay_before_its_delete(database).kill()
        node.restart()
        committed += insert(database, some_rows())
        database.execute("BEGIN")
        relay = hold_the_relay_before_its_delete(database)
        postgres.crash()
        database.close()
    relay.finish(1)
    postgres.start()

    with postgres.connect() as database, postgres.connect() as slow:
        start_relay(), start_relay()
        with slow.transaction(force_rollback=True):
            insert(slow, [("undone", "never committed")])
        with slow.transaction():
            committed += insert(slow, [("late", "has the lower id")])
            committed += insert(database, some_rows())
            wait_until_empty(database)
        wait_until_empty(database)
    with shardq.Client(node.address) as client:
        assert contents(client.queue("events")) == by_key(committed)
