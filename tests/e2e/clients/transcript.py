"""Plays a transcript of transcripts/*.txt between a client and fake nodes.

`== NAME` begins a transcript, and `#` a comment. At first there is one node, n1, which is of
cluster 1 and owns queue 1 in term 1. The client is given only its address.

    client: enqueue a              The program makes this call: see driver.py.
    result: 1                      The call returns this.
    n1 > enqueue a number:1        The node gets such a request. Fields that are left out are free.
    n1 < OK seq:1                  It answers the oldest that it has got and not answered.
    n1 < MOVED owner:n2 term:2     An answer may carry a route, which every node gives from then on.
    route: owner:n2 term:2 queue:2 Lookups and probes get this from now on.
    nodes: n1 n2                   The cluster's members.
    timeout: 1                     The client's, in seconds. It comes before the first call.
    n1 hangs up                    It closes its connections, and accepts new ones.
    n1 stops                       It closes new ones too.
    n1 forgets its connections     They stay open, and nothing comes back on them.
    n1 turns clients away          It answers hellos with DENIED.
    n1 is of cluster 2             Its welcomes say so. Any request to another cluster is a failure.
    the client hangs up on n1      It closes a connection to another cluster.

A request that the transcript does not have is a failure.
"""

from pathlib import Path

from harness import wire

from clients import fake_nodes
from clients.fake_nodes import QUEUE_ID_STEP, STATUS

RECEIPT = f"{QUEUE_ID_STEP:x}-0-1-1"


def read_transcripts():
    """Each one's lines, by its name."""
    transcripts = {}
    for path in sorted(Path(__file__).with_name("transcripts").glob("*.txt")):
        for line in path.read_text().splitlines():
            if line.startswith("== "):
                lines = transcripts[line[3:].replace(" ", "_")] = []
            elif line and not line.startswith("#"):
                lines.append(line)
    return transcripts


def split_fields(words):
    """The plain words, and the NAME:VALUE ones as a dict."""
    pairs = [word.split(":") for word in words if ":" in word]
    fields = {name: int(value) if value.isdigit() else value for name, value in pairs}
    return [word for word in words if ":" not in word], fields


def result_of(name, value):
    """The part of a response that NAME:VALUE stands for."""
    match name:
        case "seq":
            return {fake_nodes.ENQUEUED: {1: value}}
        case "duplicate":
            return {fake_nodes.ENQUEUED: {2: b"\0", 3: wire.varint(value)}}
        case "body":
            batch = {1: wire.varint(len(value)), 2: value.encode()}
            return {fake_nodes.MESSAGES: {1: batch, 2: b"\1", 3: b"\1"}}
        case "stale":
            return {fake_nodes.SETTLED: {1: bytes(range(value))}}
        case "retry_after_ms":
            return {fake_nodes.RETRY_AFTER_MS: value}
        case "throttled":
            return {fake_nodes.THROTTLED: value}
    raise AssertionError(f"an answer has no field {name}")


class Player:
    def __init__(self, nodes, driver):
        self.nodes = nodes
        self.driver = driver
        self.timeout_s = 30
        self.opened = False
        self.unanswered = []
        nodes.watch(driver.output, driver.read)

    def play(self, lines):
        for line in lines:
            try:
                self.step(line.split())
            except AssertionError as error:
                raise AssertionError(f"at `{line}`: {error}") from None
        self.ask("close")
        assert not self.nodes.requests, f"the client also sent {self.nodes.requests}"

    def step(self, words):
        nodes = self.nodes.nodes
        match words:
            case ["client:", *call]:
                self.call(*call)
            case ["result:", *expected]:
                actual = self.result()
                assert actual == " ".join(expected), f"the result is `{actual}`"
            case [name, ">", *request]:
                self.expect(nodes[name], *split_fields(request))
            case [name, "<", status, *fields]:
                self.answer(nodes[name], status, split_fields(fields)[1])
            case ["route:", *fields]:
                self.nodes.route |= split_fields(fields)[1]
            case ["nodes:", *names]:
                for name in names:
                    self.nodes.add(name)
            case ["timeout:", seconds]:
                self.timeout_s = int(seconds)
            case [name, "hangs", "up"]:
                nodes[name].hang_up()
            case [name, "stops"]:
                nodes[name].stop()
            case [name, "forgets", "its", "connections"]:
                nodes[name].forget()
            case [name, "turns", "clients", "away"]:
                nodes[name].turns_away = True
            case [name, "is", "of", "cluster", number]:
                nodes[name].cluster = int(number)
            case ["the", "client", "hangs", "up", "on", name]:
                self.nodes.run_until(lambda: nodes[name].shunned, "that")
            case _:
                raise AssertionError("a transcript has no such line")

    def result(self):
        self.nodes.run_until(lambda: self.driver.results, "the call to return")
        return self.driver.results.pop(0)

    def ask(self, *call):
        self.driver.start(*call)
        assert (result := self.result()) == "ok", f"`{call[0]}` gave `{result}`"

    def call(self, name, *arguments):
        if not self.opened:
            self.ask("open", self.nodes.nodes["n1"].address, self.timeout_s)
            self.opened = True
        if name == "produce":
            # The producer has every batch before it has a session, so all are in flight at once.
            self.ask("producer")
            self.nodes.hold_sessions()
            self.ask("send", *arguments)
            self.nodes.release_sessions()
            self.driver.start("flush")
        else:
            self.driver.start(name, *([RECEIPT] if name in ("ack", "nack") else arguments))

    def expect(self, node, words, fields):
        """Requests for different messages may come in any order."""

        def arrived():
            found = [it for it in self.nodes.requests if it.words == words]
            assert found or not self.driver.results, f"the call returned {self.driver.results}"
            return found

        request = self.nodes.run_until(arrived, "that request")[0]
        self.nodes.requests.remove(request)
        fits = request.connection.node is node and fields.items() <= request.fields.items()
        assert fits, f"the request is `{request}`"
        self.unanswered.append(request)

    def answer(self, node, status, fields):
        alive = [it for it in self.unanswered if not it.connection.dead]
        request = next(it for it in alive if it.connection.node is node)
        self.unanswered.remove(request)
        response = {wire.STATUS: int(status) if status.isdigit() else STATUS[status]}
        if "owner" in fields:
            self.nodes.route |= {"owner": fields.pop("owner"), "term": fields.pop("term")}
            response[fake_nodes.ROUTE] = self.nodes.wire_route()
        for name, value in fields.items():
            response |= result_of(name, value)
        request.answer(response)
