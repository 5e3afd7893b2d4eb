"""How the SQS API shares the HTTP port, and the addresses that it gives out."""

from contextlib import closing

CREATE = "Action=CreateQueue&QueueName=q"


def ask(node, method, path, body=None, **headers):
    with closing(node.connect_http()) as connection:
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        connection.request(method, path, body, named)
        response = connection.getresponse()
        return response.status, response.read().decode()


def test_a_url_has_the_account_and_the_address_that_the_client_used(lab):
    node = lab.standalone(sqs_account="123456789012")
    status, text = ask(node, "POST", "/", CREATE, Host="mq.test:8", X_Forwarded_Proto="https")
    assert status == 200 and "<QueueUrl>https://mq.test:8/123456789012/q<" in text
    status, text = ask(node, "POST", "/", CREATE, Host="<b>")
    assert status == 404 and "InvalidAddress" in text and "<b>" not in text


def test_only_a_request_for_an_action_from_a_program_has_an_effect(lab):
    node = lab.standalone()
    for header in {"Origin": "http://site.test"}, {"Sec_Fetch_Site": "cross-site"}:
        status, text = ask(node, "POST", "/", CREATE, **header)
        assert status == 403 and "web browser" in text
    # What a browser sends for an image, or for a page whose name now points here, has neither.
    for host in "site.test:7471", "localhost.site.test", "127.0.0.1.site.test", "192.0.2.1":
        status, text = ask(node, "GET", f"/?{CREATE}", Host=host)
        assert status == 403 and "use POST" in text
    for host in "localhost", "127.0.0.1:7471", "[::1]:7471":
        assert ask(node, "GET", "/?Action=ListQueues", Host=host)[0] == 200
    assert ask(node, "HEAD", f"/?{CREATE}")[0] == 404
    assert ask(node, "POST", "/elsewhere", CREATE)[0] == 404
    for body, code in [("", "MissingAction"), ("Action=No", "InvalidAction"), ("%", "Malformed")]:
        status, text = ask(node, "POST", "/", body)
        assert status == 400 and f"<Code>{code}" in text
    status, text = ask(node, "POST", "/", "Action=ListQueues")
    assert status == 200 and "QueueUrl" not in text
