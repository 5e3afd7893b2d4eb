"""`serve --sqs-store-unsupported`, with the calls that Terraform makes."""

import json

from harness.sdk import Boto, Queue, bodies, failure

DENY_ALL = {"Version": "2012-10-17", "Statement": [{"Effect": "Deny", "Action": "SQS:*"}]}
NAMES = ["Policy", "KmsMasterKeyId", "KmsDataKeyReusePeriodSeconds", "SqsManagedSseEnabled"]
NONE = {"SqsManagedSseEnabled": "false"}


def stored(queue):
    return queue.get_queue_attributes(AttributeNames=NAMES)["Attributes"]


def test_they_are_stored_and_returned_with_a_warning_and_have_no_effect(lab):
    node = lab.standalone(env={"SHARDQ_SQS_STORE_UNSUPPORTED": "true"})
    assert "--sqs-store-unsupported" in node.log
    sqs = Boto(node.http)
    attributes = {"SqsManagedSseEnabled": "true", "Policy": json.dumps(DENY_ALL, indent=2)}
    answer = sqs.client.create_queue(QueueName="q", Attributes=attributes)
    warning = answer["ResponseMetadata"]["HTTPHeaders"]["x-shardq-warning"]
    assert "queue q has Policy, SqsManagedSseEnabled with no effect" in warning
    assert warning in node.log
    queue = sqs.create("q", **attributes)
    assert stored(queue) == attributes | {"Policy": json.dumps(DENY_ALL, separators=(",", ":"))}
    assert failure(sqs.create, "q", **NONE).name == "QueueNameExists"
    assert queue.list_queue_tags() == {}
    queue.send("A")
    assert bodies(queue.receive()) == ["A"]

    key, reuse = {"KmsMasterKeyId": "alias/mine"}, "KmsDataKeyReusePeriodSeconds"
    for change, result in [
        (key | {"Policy": ""}, key | NONE | {reuse: "300"}),
        ({reuse: "60"}, key | NONE | {reuse: "60"}),
        ({reuse: "", "SqsManagedSseEnabled": "True"}, {"SqsManagedSseEnabled": "true"}),
    ]:
        queue.set_queue_attributes(Attributes=change)
        assert stored(queue) == result
    for change, code in [
        (key | {"SqsManagedSseEnabled": "true"}, "InvalidAttributeName"),
        ({"Policy": "{"}, "InvalidAttributeValue"),
        ({"Policy": json.dumps({"Id": "x" * 8192})}, "InvalidAttributeValue"),
        ({reuse: "59"}, "InvalidAttributeValue"),
        ({"SqsManagedSseEnabled": "yes"}, "InvalidAttributeValue"),
    ]:
        assert failure(queue.set_queue_attributes, Attributes=change).code == code


def test_a_node_without_the_setting_claims_nothing_that_was_stored(lab):
    config = lab.folder / "shardq.conf"
    config.write_text("sqs-store-unsupported = true\n")
    node = lab.standalone(config=config)
    url = Boto(node.http).create("q", SqsManagedSseEnabled="true").url
    del node.settings["config"]
    node.restart()
    queue = Queue(Boto(node.http), url)
    assert stored(queue) == NONE
    error = failure(queue.set_queue_attributes, Attributes={"SqsManagedSseEnabled": "true"})
    assert error.name == "UnsupportedOperation" and "--sqs-store-unsupported" in error.text
    queue.set_queue_attributes(Attributes=NONE | {"Policy": "", "KmsMasterKeyId": ""})
