"""A system whose OpenSSL configuration withholds algorithms, as FIPS mode does with MD5."""

import hashlib

import pytest
from harness import sqs

# Neither leaves any algorithm: the first asks for a provider that is not loaded.
CONFIGURATIONS = {
    "fips properties": "alg_section = rules\n[rules]\ndefault_properties = fips=yes\n",
    "no default provider": "providers = list\n[list]\nbase = base\n[base]\nactivate = 1\n",
}


@pytest.fixture(params=CONFIGURATIONS)
def restricted(request, tmp_path):
    """The environment of a process on such a system."""
    path = tmp_path / "openssl.cnf"
    path.write_text(f"openssl_conf = init\n[init]\n{CONFIGURATIONS[request.param]}")
    return {"OPENSSL_CONF": str(path)}


def test_sqs_has_its_checksums_and_dedup_ids(lab, restricted):
    node = lab.standalone(env=restricted)
    attributes = {"FifoQueue": "true", "ContentBasedDeduplication": "true"}
    queue = sqs.post(node, "CreateQueue", {"QueueName": "q.fifo", "Attributes": attributes})
    sent = sqs.post(node, "SendMessage", queue | {"MessageBody": "hi", "MessageGroupId": "g"})
    (got,) = sqs.post(node, "ReceiveMessage", queue | {"AttributeNames": ["All"]})["Messages"]
    assert sent["MD5OfMessageBody"] == got["MD5OfBody"] == hashlib.md5(b"hi").hexdigest()
    assert got["Attributes"]["MessageDeduplicationId"] == hashlib.sha256(b"hi").hexdigest()
    node.stop()
