"""The SQS API without an SDK."""

import http.client
import json

from harness.waiting import TIMEOUT_S


def headers(action):
    return {"X-Amz-Target": f"AmazonSQS.{action}", "Content-Type": "application/x-amz-json-1.0"}


def post(node, action, parameters):
    """Calls an action in the JSON encoding, unsigned. It must succeed."""
    connection = http.client.HTTPConnection(node.http, timeout=TIMEOUT_S)
    try:
        connection.request("POST", "/", json.dumps(parameters), headers(action))
        response = connection.getresponse()
        text = response.read()
    finally:
        connection.close()
    assert response.status == 200, text
    return json.loads(text)
