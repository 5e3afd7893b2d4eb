"""A certificate that is about to expire shows in the metrics, in `status` and in the log."""

import base64
import re
import shutil
import time
from contextlib import closing

from harness import Cluster, Security, wait_for

DAY = 86400


def days_left(node):
    login = base64.b64encode(node.security.root.encode()).decode()
    with closing(node.connect_http()) as connection:
        connection.request("GET", "/metrics", headers={"Authorization": f"Basic {login}"})
        page = connection.getresponse().read().decode()
    series = re.findall(r'shardq_certificate_expiry_timestamp_seconds{file="(.*)"} (\d+)', page)
    return {file: round((int(at) - time.time()) / DAY) for file, at in series}


def test_the_dates_and_the_warning_follow_a_reload(lab):
    security = Security(lab)
    cluster = Cluster(lab, security=security, replicas=2).form(2)
    node, other = cluster.nodes

    def renew(days):
        cert, key = security.authority.issue(node.host.ip, days=days)
        shutil.copy(cert, node.settings["tls_cert"])
        shutil.copy(key, node.settings["tls_key"])

    def warnings():
        return [each for each in other.json("status")["warnings"] if "certificate" in each]

    assert days_left(node) == dict.fromkeys(["tls-cert", "tls-ca", "etcd-cert", "etcd-ca"], 30)
    assert not warnings()

    renew(days=3)
    assert days_left(node)["tls-cert"] == 30
    node.reload()
    assert days_left(node)["tls-cert"] == 3
    assert "warning a certificate in --tls-cert expires at" in node.log
    [warning] = wait_for(warnings, "a warning on the other node")
    assert warning.startswith(f"on node {node.name}, a certificate in --tls-cert expires at")

    # A reload that fails leaves the old certificate in use, and so its date too.
    renew(days=90)
    node.settings["tls_key"].write_text("damaged")
    node.reload()
    assert days_left(node)["tls-cert"] == 3

    # A chain ends with the first of its certificates to expire.
    renew(days=90)
    with node.settings["tls_cert"].open("a") as chain:
        chain.write(security.authority.cert.read_text())
    node.reload()
    assert days_left(node)["tls-cert"] == 30
    wait_for(lambda: not warnings(), "the warning to end")
