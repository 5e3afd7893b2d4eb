"""The HTTP API under /v1, with nothing but the standard library.

api = Api(node)                                       # or Api(node, key="ID:SECRET")
api.post("queues/q/messages", messages=[{"body": "a"}])["results"]    # keywords are the fields
api.get("queues/q", group="audit")["depth"]
api.call("PUT", "queues/q", {"partitions": 0}).code   # "invalid"; call() accepts any status
"""

import base64
import json
from contextlib import closing
from dataclasses import dataclass
from email.message import Message
from urllib.parse import urlencode

from harness.waiting import TIMEOUT_S


@dataclass(frozen=True)
class Answer:
    status: int
    headers: Message
    body: dict

    @property
    def code(self):
        return self.body.get("error", {}).get("code")

    @property
    def message(self):
        return self.body["error"]["message"]

    @property
    def value(self):
        assert self.status == 200, self.body
        return self.body


class Api:
    def __init__(self, node, key=None, headers=None):
        self.node = node
        self.headers = dict(headers or {})
        if key:
            self.headers["Authorization"] = "Basic " + base64.b64encode(key.encode()).decode()

    def having(self, **headers):
        """The same with more headers. Sec_Fetch_Site stands for Sec-Fetch-Site."""
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        return Api(self.node, headers=self.headers | named)

    def begin(self, method, path, body=None):
        """Sends a request, and returns its connection for finish(). Bytes are sent as they are."""
        connection = self.node.connect_http(TIMEOUT_S)
        encoded = body if body is None or isinstance(body, bytes) else json.dumps(body)
        connection.request(method, f"/v1/{path}", encoded, self.headers)
        return connection

    @staticmethod
    def finish(connection):
        with closing(connection):
            response = connection.getresponse()
            assert response.headers["Content-Type"] == "application/json", response.read()
            return Answer(response.status, response.headers, json.loads(response.read()))

    def call(self, method, path, body=None):
        return self.finish(self.begin(method, path, body))

    def get(self, path, **fields):
        return self.call("GET", f"{path}?{urlencode(fields)}").value

    def post(self, path, **fields):
        return self.call("POST", path, fields).value

    def put(self, path, **fields):
        return self.call("PUT", path, fields).value

    def pages(self, path, name, **fields):
        """All the items of a paged list."""
        page = self.get(path, **fields)
        items = page[name]
        while page["next"]:
            page = self.get(path, **fields, cursor=page["next"])
            items += page[name]
        return items

    def enqueue(self, queue, *bodies, **fields):
        messages = [{"body": body} | fields for body in bodies]
        return self.post(f"queues/{queue}/messages", messages=messages)["results"]

    def receive(self, queue, **fields):
        return self.post(f"queues/{queue}/receive", **fields)["messages"]

    def dequeue(self, queue, **fields):
        return self.post(f"queues/{queue}/dequeue", **fields)["messages"]

    def settle(self, queue, action, messages, **fields):
        receipts = [message["receipt"] for message in messages]
        return self.post(f"queues/{queue}/{action}", receipts=receipts, **fields)


def bodies(messages):
    return [message["body"] for message in messages]
