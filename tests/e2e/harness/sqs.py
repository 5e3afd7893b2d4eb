"""The SQS API without an SDK."""

import http.client
import json

from harness.waiting import PATIENCE_S


def post(node, action, parameters):
    """Calls an action in the JSON encoding, unsigned. It must succeed."""
    headers = {"X-Amz-Target": f"AmazonSQS.{action}", "Content-Type": "application/x-amz-json-1.0"}
    connection = http.client.HTTPConnection(node.http, timeout=PATIENCE_S)
    try:
        connection.request("POST", "/", json.dumps(parameters), headers)
        response = connection.getresponse()
        text = response.read()
    finally:
        connection.close()
    assert response.status == 200, text
    return json.loads(text)
