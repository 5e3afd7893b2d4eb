"""The same calls go to a cluster and to moto, another imitation of SQS, and must give the same.

DIFFERENCES lists where the two differ, and why. The random sequences keep clear of those cases.
SHARDQ_SEEDS=1-500 runs more sequences.
"""

import json
import os
import random
import socket
import sys

import pytest
from harness import LOOPBACK, wait_for
from harness.sdk import SqsError, entry, numbered, sealed_environment

FIRST_SEED, LAST_SEED = map(int, os.environ.get("SHARDQ_SEEDS", "1-2").split("-"))
ACCOUNT = "000000000000"
UNPREDICTABLE = {
    "CreatedTimestamp",
    "LastModifiedTimestamp",
    "SentTimestamp",
    "ApproximateFirstReceiveTimestamp",
    "SenderId",
    "Message",
    "NextToken",
}
TEXTS = ["x", " a b ", "é😀", "<&>\"'", "a+b%20=", "line\nline", "{}", "0"]


@pytest.fixture(scope="module")
def moto(shared_cluster):
    lab, port = shared_cluster.lab, shared_cluster.lab.port()
    env = sealed_environment() | {"MOTO_ACCOUNT_ID": ACCOUNT}
    lab.spawn(sys.executable, "-m", "moto.server", "-H", LOOPBACK.ip, "-p", port, env=env)

    def listening():
        with socket.socket() as probe:
            return probe.connect_ex((LOOPBACK.ip, port)) == 0

    wait_for(listening, "moto")
    return f"{LOOPBACK.ip}:{port}"


class Side:
    """One server, behind names that are the same for both: a queue's name stands for its URL, and
    the number of a delivery for its receipt."""

    def __init__(self, sdk, address):
        self.sdk = sdk
        self.prefix = f"http://{address}/{ACCOUNT}/"
        self.receipts = {}
        self.sent = {}

    def call(self, action, queue=None, **parameters):
        parameters |= {"QueueUrl": self.prefix + queue} if queue else {}
        try:
            answer = self.sdk.call(action, **self._real(parameters))
        except SqsError as error:
            return error.code
        if "Messages" in answer:  # in no order but that of each group
            answer["Messages"].sort(key=self._rank)
        return self._neutral(answer)

    @staticmethod
    def _rank(message):
        return message.get("Attributes", {}).get("MessageGroupId") or message["Body"]

    def _real(self, value):
        if isinstance(value, list):
            return [self._real(item) for item in value]
        if not isinstance(value, dict):
            return value
        return {
            name: self.receipts.get(item, item) if name == "ReceiptHandle" else self._real(item)
            for name, item in value.items()
        }

    def _neutral(self, value):
        if isinstance(value, str):
            return value.removeprefix(self.prefix)
        if isinstance(value, list):
            return [self._neutral(item) for item in value]
        if not isinstance(value, dict):
            return value
        fields = {name: self._neutral(item) for name, item in value.items() if item not in ([], {})}
        for name in fields.keys() & {"QueueUrls", "queueUrls", "Successful", "Failed"}:
            fields[name].sort(key=lambda item: item if isinstance(item, str) else item["Id"])
        if "RedrivePolicy" in fields:
            fields["RedrivePolicy"] = json.loads(fields["RedrivePolicy"])
        if "MD5OfMessageBody" in fields:
            self.sent.setdefault(fields.pop("MessageId"), fields["MD5OfMessageBody"])
        if "ReceiptHandle" in fields:
            assert self.sent[fields.pop("MessageId")] == fields["MD5OfBody"]
            delivery = f"delivery {len(self.receipts)}"
            self.receipts[delivery], fields["ReceiptHandle"] = fields["ReceiptHandle"], delivery
        # moto's sequence numbers are random, and it claims an encryption that neither has.
        for name in "SequenceNumber", "SqsManagedSseEnabled":
            fields.pop(name, None)
        return fields | dict.fromkeys(fields.keys() & UNPREDICTABLE, "...")


class Both:
    def __init__(self, boto, address, moto):
        self.sides = Side(boto(address), address), Side(boto(moto), moto)
        self.history = []

    def each(self, *arguments, **parameters):
        self.history.append(f"{arguments} {parameters}"[:400])
        return tuple(side.call(*arguments, **parameters) for side in self.sides)

    def call(self, *arguments, **parameters):
        ours, theirs = self.each(*arguments, **parameters)
        assert ours == theirs, "\n".join(self.history)
        return ours


@pytest.fixture
def both(boto, shared_cluster, moto):
    return Both(boto, shared_cluster.nodes[0].http, moto)


def policy(target, receives=3):
    arn = f"arn:aws:sqs:us-east-1:{ACCOUNT}:{target}"
    return json.dumps({"deadLetterTargetArn": arn, "maxReceiveCount": receives})


class Player:
    """Random calls on one queue. No timer runs out, and at most ten messages are due, so that
    what a receive must return is never a matter of choice."""

    def __init__(self, both, rng, name):
        self.both = both
        self.rng = rng
        self.name = name
        self.fifo = name.endswith(".fifo")
        self.count = 0
        self.stored = {}  # for each body, its entry
        self.held = {}  # for each body in flight, its receipt
        self.spent = ["nonsense"]  # receipts of deleted messages, and of none
        self.create()

    def call(self, action, **parameters):
        return self.both.call(action, self.name, **parameters)

    def some(self, items, most=3):
        items = list(items)
        return self.rng.sample(items, self.rng.randint(min(1, len(items)), min(most, len(items))))

    def settings(self):
        choices = {
            "VisibilityTimeout": self.rng.randint(600, 40000),
            "MessageRetentionPeriod": self.rng.randint(3600, 1209600),
            "MaximumMessageSize": self.rng.randint(1024, 2**20),
        } | ({"ContentBasedDeduplication": self.rng.choice(["true", "false"])} if self.fifo else {})
        return {name: str(choices[name]) for name in self.some(choices)}

    def create(self):
        attributes = {"VisibilityTimeout": "600"} | self.settings()
        attributes |= {"FifoQueue": "true"} if self.fifo else {}
        self.both.call("create_queue", QueueName=self.name, Attributes=attributes)
        self.purged = False

    def message(self):
        if self.fifo and self.stored and self.rng.random() < 0.2:
            return self.rng.choice(list(self.stored.values()))
        self.count += 1
        body = f"{self.rng.choice(TEXTS)}{self.count}{self.rng.choice(TEXTS)}"
        message = entry(body, self.rng.choice("ghi") if self.fifo else None, f"id-{self.count}")
        values = {
            "colour": {"DataType": "String", "StringValue": self.rng.choice(TEXTS)},
            "size.x": {"DataType": "Number", "StringValue": str(self.rng.randint(-99, 99))},
            "size.y": {"DataType": "Number.int", "StringValue": "7"},
            "Blob": {"DataType": "Binary", "BinaryValue": self.rng.randbytes(self.count % 5 + 1)},
        }
        if self.rng.random() < 0.5:
            message["MessageAttributes"] = {name: values[name] for name in self.some(values, 4)}
        if not self.fifo and self.rng.random() < 0.1:
            return message | {"DelaySeconds": 900}
        self.stored[body] = message
        return message

    def send(self):
        if len(self.stored) < 10:
            self.call("send_message", **self.message())

    def send_batch(self):
        if len(self.stored) < 7:
            entries = [self.message() for _ in range(self.rng.randint(1, 4))]
            self.call("send_message_batch", Entries=numbered(entries))

    def receive(self):
        names = self.rng.choice([["All"], [".*"], ["size.*"], ["colour", "Blob", "absent"], []])
        system = self.rng.choice([["All"], ["MessageGroupId", "ApproximateReceiveCount"]])
        asked = {"MessageAttributeNames": names, "AttributeNames": system}
        answer = self.call("receive_message", MaxNumberOfMessages=10, **asked)
        self.held |= {each["Body"]: each["ReceiptHandle"] for each in answer.get("Messages", [])}

    def settle(self, action, entries):
        if len(entries) == 1 and self.rng.random() < 0.7:
            self.call(action, **entries[0])
        elif entries:
            self.call(f"{action}_batch", Entries=numbered(entries))

    def delete(self):
        receipts = [self.rng.choice(self.spent)] if self.rng.random() < 0.2 else []
        for body in self.some(self.held):
            del self.stored[body]
            receipts.append(self.held.pop(body))
        self.settle("delete_message", [{"ReceiptHandle": receipt} for receipt in receipts])
        self.spent += receipts

    def change_visibility(self):
        entries = []
        for body in self.some(self.held):
            seconds = self.rng.choice([0, 0, 900])
            receipt = self.held[body] if seconds else self.held.pop(body)
            entries.append({"ReceiptHandle": receipt, "VisibilityTimeout": seconds})
        self.settle("change_message_visibility", entries)

    def configure(self):
        self.call("set_queue_attributes", Attributes=self.settings())

    def name_dead_letter_queue(self):
        dead, kind = f"dead-{self.name}", {"FifoQueue": "true"} if self.fifo else {}
        self.both.call("create_queue", QueueName=dead, Attributes=kind)
        receives = self.rng.randint(100, 1000)
        self.call("set_queue_attributes", Attributes={"RedrivePolicy": policy(dead, receives)})
        self.call("get_queue_attributes", AttributeNames=["RedrivePolicy"])
        self.both.call("list_dead_letter_source_queues", dead)

    def inspect(self):
        names = ["QueueArn", "ApproximateNumberOfMessages", "DelaySeconds", "VisibilityTimeout"]
        self.call(
            "get_queue_attributes", AttributeNames=self.rng.choice([["All"], self.some(names)])
        )

    def tag(self):
        keys = self.some(["team", "Team", "cost centre", "é"])
        if self.rng.random() < 0.6:
            self.call("tag_queue", Tags={key: self.rng.choice(["a", "b c", "é"]) for key in keys})
        else:
            self.call("untag_queue", TagKeys=keys)
        self.call("list_queue_tags")

    def start_over(self):
        self.stored, self.held = {}, {}
        if self.rng.random() < 0.5 and not self.purged:
            self.call("purge_queue")
            self.purged = True
            return
        self.call("delete_queue")
        self.both.call("get_queue_url", QueueName=self.name)
        self.call("receive_message")
        self.both.call("list_queues", QueueNamePrefix=self.name.partition("-")[0] + "-")
        self.spent = ["nonsense"]
        self.create()

    def play(self):
        often = [self.send, self.send_batch, self.receive, self.delete, self.change_visibility]
        seldom = [self.configure, self.inspect, self.inspect, self.tag, self.name_dead_letter_queue]
        self.rng.choice(often * 8 + seldom * 2 + [self.start_over])()


@pytest.mark.parametrize("seed", range(FIRST_SEED, LAST_SEED + 1))
def test_random_sequences_give_the_same_results(both, shared_cluster, seed):
    rng, stem = random.Random(seed), shared_cluster.lab.name("q")
    players = [Player(both, rng, f"{stem}-{name}") for name in ("standard", "ordered.fifo")]
    for _ in range(80):
        rng.choice(players).play()
    assert both.sides[0].receipts


def attribute(name="a", kind="String", **value):
    return {"MessageAttributes": {name: {"DataType": kind} | (value or {"StringValue": "x"})}}


def edges(standard, fifo):
    """Calls at and past the limits, on a queue of each kind."""

    def create(name="new", **attributes):
        return "create_queue", None, {"QueueName": f"{standard}{name}", "Attributes": attributes}

    def configure(queue=standard, **attributes):
        return "set_queue_attributes", queue, {"Attributes": attributes}

    def send(queue=standard, body="x", **parameters):
        return "send_message", queue, {"MessageBody": body} | parameters

    def batch(action, entries, queue=standard):
        return f"{action}_batch", queue, {"Entries": entries}

    def receive(**parameters):
        return "receive_message", standard, parameters

    receipt = {"ReceiptHandle": "nonsense"}
    hiding = receipt | {"VisibilityTimeout": 5}
    many = {f"a{n}": {"DataType": "String", "StringValue": "x"} for n in range(11)}
    return {
        "a name with a slash": create("a/b"),
        "a name with a dot": create("a.b"),
        "a name of 80 characters": create("n" * (80 - len(standard))),
        "a name of 81 characters": create("n" * (81 - len(standard))),
        "FIFO without the suffix": create(FifoQueue="true"),
        "the suffix without FIFO": create("-not.fifo"),
        "the same queue again": create(""),
        "the same queue with other attributes": create("", DelaySeconds="5"),
        "a small MaximumMessageSize": create(MaximumMessageSize="1023"),
        "a large MaximumMessageSize": create(MaximumMessageSize=str(2**20 + 1)),
        "a long VisibilityTimeout": create("1", VisibilityTimeout="43201"),
        "a short MessageRetentionPeriod": create("2", MessageRetentionPeriod="59"),
        "an unknown attribute to set": configure(Colour="red"),
        "a FIFO attribute on a standard queue": configure(ContentBasedDeduplication="true"),
        "an unknown attribute to get": ("get_queue_attributes", fifo, {"AttributeNames": ["No"]}),
        "no attribute to get": ("get_queue_attributes", fifo, {}),
        "a redrive policy with no target": configure(RedrivePolicy='{"maxReceiveCount": 1}'),
        "a missing dead-letter queue": configure(RedrivePolicy=policy("missing")),
        "a dead-letter queue of the other kind": configure(fifo, RedrivePolicy=policy(standard)),
        "a missing queue": send("missing"),
        "51 tags": ("tag_queue", fifo, {"Tags": dict.fromkeys(map(str, range(51)), "x")}),
        "no tags": ("tag_queue", fifo, {"Tags": {}}),
        "no count": receive(MaxNumberOfMessages=0),
        "a count of 11": receive(MaxNumberOfMessages=11),
        "a wait of 21 s": receive(WaitTimeSeconds=21),
        "a visibility of over 12 hours": receive(VisibilityTimeout=43201),
        "an empty body": send(body=""),
        "a forbidden character": send(body="\x01"),
        "a delay of 900 s": send(DelaySeconds=900),
        "a delay of 901 s": send(DelaySeconds=901),
        "a group on a standard queue": send(MessageGroupId="tenant"),
        "no group": send(fifo, MessageDeduplicationId="1"),
        "no dedup id": send(fifo, MessageGroupId="g"),
        "a group of 129 characters": send(fifo, **entry("x", "g" * 129)),
        "a delay on a FIFO message": send(fifo, DelaySeconds=5, **entry("x", "g")),
        "an attribute's name with a space": send(**attribute("a b")),
        "an attribute's reserved name": send(**attribute("AWS.a")),
        "an attribute of no known type": send(**attribute(kind="Colour")),
        "an attribute without a value": send(**attribute(StringValue="")),
        "a number that is none": send(**attribute(kind="Number")),
        "11 attributes": send(MessageAttributes=many),
        "an empty batch": batch("send_message", []),
        "an empty batch of deletes": batch("delete_message", []),
        "a batch of 11": batch("send_message", numbered([entry("x")] * 11)),
        "a batch of 11 changes": batch("change_message_visibility", numbered([hiding] * 11)),
        "a repeated id in a batch": batch("send_message", numbered([entry("x")]) * 2),
        "a bad id in a batch": batch("send_message", [{"Id": "a b"} | entry("x")]),
        "one bad delay in a batch": batch(
            "send_message", numbered([entry("x"), entry("y") | {"DelaySeconds": 901}])
        ),
        "one receipt twice in a batch": batch("delete_message", numbered([receipt] * 2)),
        "a change with no real receipt": ("change_message_visibility", standard, hiding),
        "a purge": ("purge_queue", fifo, {}),
        "a second purge": ("purge_queue", fifo, {}),
    }


BAD_VALUE, BAD_SETTING = "InvalidParameterValue", "InvalidAttributeValue"
NO_SETTING, LEGACY = "InvalidAttributeName", "AWS.SimpleQueueService."

# shardq's answer, then moto's. Above each is what AWS says in its API reference or developer guide.
DIFFERENCES = {
    # CreateQueue: a name has no dot, but in a FIFO queue's suffix.
    "the suffix without FIFO": (BAD_VALUE, "done"),
    # SetQueueAttributes lists the attributes, their ranges, and which are for FIFO queues alone.
    "a long VisibilityTimeout": (BAD_SETTING, "done"),
    "a short MessageRetentionPeriod": (BAD_SETTING, "done"),
    "an unknown attribute to set": (NO_SETTING, "done"),
    "a FIFO attribute on a standard queue": (NO_SETTING, "done"),
    # Both refuse these, and the documentation names no code. Public reports of AWS's refusals of
    # other redrive policies show this one.
    "a missing dead-letter queue": (BAD_VALUE, LEGACY + "NonExistentQueue"),
    "a dead-letter queue of the other kind": (BAD_VALUE, "InvalidParameterCombination"),
    # SendMessage: a body has at least one character, from a given set; a group at most 128.
    "an empty body": ("MissingParameter", "done"),
    "a forbidden character": ("InvalidMessageContents", "done"),
    "a group of 129 characters": (BAD_VALUE, "done"),
    # Message metadata: ten attributes at most, none empty or named AWS.*, and a Number is one.
    "an attribute's reserved name": (BAD_VALUE, "done"),
    "an attribute without a value": (BAD_VALUE, "done"),
    "a number that is none": (BAD_VALUE, "done"),
    "11 attributes": (BAD_VALUE, "done"),
    # TooManyEntriesInBatchRequest is for all three batch actions.
    "a batch of 11 changes": (LEGACY + "TooManyEntriesInBatchRequest", "done"),
    # BatchEntryIdsNotDistinct is about the entries' Ids, which differ here.
    "one receipt twice in a batch": ("done", LEGACY + "BatchEntryIdsNotDistinct"),
    # Here AWS sides with moto: its purge may go on for 60 s. shardq's is over when it is answered.
    "a second purge": ("done", LEGACY + "PurgeQueueInProgress"),
}


def test_calls_at_the_limits_differ_only_as_listed(both, shared_cluster):
    standard = shared_cluster.lab.name("edge") + "-"
    fifo = f"{standard}.fifo"
    both.call("create_queue", QueueName=standard)
    both.call("create_queue", QueueName=fifo, Attributes={"FifoQueue": "true"})
    found = {}
    for what, (action, queue, parameters) in edges(standard, fifo).items():
        results = both.each(action, queue, **parameters)
        if results[0] != results[1]:
            found[what] = tuple(each if isinstance(each, str) else "done" for each in results)
    assert found == DIFFERENCES
