"""AWS's SDKs, aimed at one loopback address. A call fails the test if the SDK had to retry it.

`Boto` is the boto3 of scripts/requirements.txt, which speaks JSON. `DebianBoto` has the same calls,
but runs this file under Debian's Python, whose boto3 speaks Query and XML.
"""

import json
import os
import pickle
import subprocess
import sys
from functools import cache, partial

DUMMY_KEY = "dummy:dummy"
REGION = "us-east-1"
SEALED = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
}


class SqsError(Exception):
    """`name` is the exception class that the SDK raised, which programs catch it by."""

    def __init__(self, status, code, name, text):
        super().__init__(status, code, name, text)
        self.status, self.code, self.name, self.text = status, code, name, text


def sealed_environment(key=DUMMY_KEY):
    """For a child process, so that its SDK finds no real account."""
    key_id, secret = key.split(":")
    keys = {"AWS_ACCESS_KEY_ID": key_id, "AWS_SECRET_ACCESS_KEY": secret}
    return SEALED | keys | {"AWS_DEFAULT_REGION": REGION}


@cache
def session():
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        del os.environ[name]
    os.environ.update(SEALED)
    import boto3  # slow, and most test runs do not need it

    return boto3.Session(*DUMMY_KEY.split(":"), region_name=REGION)


class Sdk:
    """Any other attribute is an action, under boto3's name. A `key` of None signs nothing."""

    def __getattr__(self, action):
        return partial(self.call, action)

    def create(self, name, **attributes):
        texts = {name: str(value) for name, value in attributes.items()}
        if name.endswith(".fifo"):
            texts["FifoQueue"] = "true"
        return Queue(self, self.create_queue(QueueName=name, Attributes=texts)["QueueUrl"])


class Boto(Sdk):
    def __init__(self, address, key=DUMMY_KEY, ca=None):
        assert address.startswith("127."), address
        session()
        from botocore import UNSIGNED, config

        key_id, secret = (key or DUMMY_KEY).split(":")
        signing = {} if key else {"signature_version": UNSIGNED}
        self.client = session().client(
            "sqs",
            endpoint_url=f"{'https' if ca else 'http'}://{address}",
            verify=ca and str(ca),
            aws_access_key_id=key_id,
            aws_secret_access_key=secret,
            config=config.Config(proxies={}, parameter_validation=False, **signing),
        )

    def call(self, action, **parameters):
        failure = None
        try:
            answer = getattr(self.client, action)(**parameters)
        except self.client.exceptions.ClientError as error:
            answer, failure = error.response, error
        metadata = answer.pop("ResponseMetadata")
        assert metadata["RetryAttempts"] == 0, f"{action} was retried: {metadata}, {failure}"
        if failure:
            status, error = metadata["HTTPStatusCode"], answer["Error"]
            raise SqsError(status, error["Code"], type(failure).__name__, error["Message"])
        return answer


class DebianBoto(Sdk):
    """The arguments of Boto, after a process from debian_python(). One call at a time."""

    def __init__(self, process, *arguments, **options):
        self.process = process
        self.client = arguments, tuple(options.items())

    def call(self, action, **parameters):
        pickle.dump((self.client, action, parameters), self.process.stdin)
        self.process.stdin.flush()
        answer, error = pickle.load(self.process.stdout)
        if error:
            raise SqsError(*error)
        return answer


def debian_python():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return subprocess.Popen(["/usr/bin/python3", "-I", __file__], env=SEALED, **pipes)


def serve_calls():
    client_for = cache(lambda arguments, options: Boto(*arguments, **dict(options)))
    while sys.stdin.buffer.peek():
        client, action, parameters = pickle.load(sys.stdin.buffer)
        assert client_for(*client).client.meta.service_model.protocol == "query"
        try:
            outcome = client_for(*client).call(action, **parameters), None
        except SqsError as error:
            outcome = None, error.args
        pickle.dump(outcome, sys.stdout.buffer)
        sys.stdout.buffer.flush()


class Queue:
    """Any other attribute is an action on this queue."""

    def __init__(self, sdk, url):
        self.sdk = sdk
        self.url = url
        self.name = url.rpartition("/")[2]
        self.arn = f"arn:aws:sqs:{REGION}:{url.split('/')[-2]}:{self.name}"

    def __getattr__(self, action):
        return partial(self.sdk.call, action, QueueUrl=self.url)

    def send(self, body, group=None, dedup_id=None, **parameters):
        return self.send_message(**entry(body, group, dedup_id), **parameters)

    def send_all(self, entries):
        return self._in_batches(self.send_message_batch, entries)

    def receive(self, count=10, wait=0, **parameters):
        everything = {"AttributeNames": ["All"], "MessageAttributeNames": ["All"]}
        asked = {"MaxNumberOfMessages": count, "WaitTimeSeconds": wait} | everything | parameters
        return self.receive_message(**asked).get("Messages", [])

    def delete(self, *messages):
        entries = [{"ReceiptHandle": message["ReceiptHandle"]} for message in messages]
        self._in_batches(self.delete_message_batch, entries)

    def hide(self, message, seconds):
        receipt = message["ReceiptHandle"]
        self.change_message_visibility(ReceiptHandle=receipt, VisibilityTimeout=seconds)

    def attributes(self):
        return self.get_queue_attributes(AttributeNames=["All"])["Attributes"]

    def _in_batches(self, action, entries):
        results = []
        for start in range(0, len(entries), 10):
            batch = numbered(entries[start : start + 10])
            answer = action(Entries=batch)
            assert len(answer["Successful"]) == len(batch) and not answer.get("Failed"), answer
            results += sorted(answer["Successful"], key=lambda result: result["Id"])
        return results


def failure(call, *arguments, **parameters):
    """The SqsError that the call must raise."""
    try:
        answer = call(*arguments, **parameters)
    except SqsError as error:
        return error
    raise AssertionError(f"{arguments} {parameters} succeeded: {answer}"[:1000])


def entry(body, group=None, dedup_id=None):
    """A message. With a group it is a FIFO queue's, and its dedup id is by default its body."""
    fifo = {"MessageGroupId": group, "MessageDeduplicationId": dedup_id or body} if group else {}
    return {"MessageBody": body} | fifo


def redrive_policy(dead, receives):
    return json.dumps({"deadLetterTargetArn": dead.arn, "maxReceiveCount": receives})


def numbered(entries):
    return [{"Id": str(index)} | each for index, each in enumerate(entries)]


def bodies(messages):
    return [message["Body"] for message in messages]


if __name__ == "__main__":
    serve_calls()
