"""The Grafana dashboard's queries, asked of a real Prometheus that scrapes a real cluster."""

import json
import math
import re
import shutil
import urllib.error
import urllib.parse
import urllib.request

from harness import ROOT, Cluster, Security, wait_for
from harness.sites import Sites, wait_said

DASHBOARD = json.loads((ROOT / "packaging" / "grafana.json").read_text())
PROMETHEUS = shutil.which("prometheus") or ROOT / ".venv" / "bin" / "prometheus"
VARIABLES = {"$job": "shardq", "$queue": ".*", "$__rate_interval": "5m"}


class Prometheus:
    def __init__(self, lab, cluster, security):
        user, password = security.root.split(":")
        job = {
            "job_name": "shardq",
            "scrape_interval": "1s",
            "static_configs": [{"targets": [node.http for node in cluster.nodes]}],
            "scheme": "https",
            "tls_config": {"ca_file": str(security.authority.cert)},
            "basic_auth": {"username": user, "password": password},
        }
        config = lab.folder / "prometheus.yml"
        config.write_text(json.dumps({"scrape_configs": [job]}))
        self.address = f"127.0.0.1:{lab.port()}"
        self.process = lab.spawn(
            PROMETHEUS,
            f"--config.file={config}",
            f"--storage.tsdb.path={lab.folder / 'prometheus.data'}",
            f"--web.listen-address={self.address}",
        )
        wait_for(lambda: "ready to receive web requests" in self.process.log, "Prometheus")

    def query(self, expression):
        for name, value in VARIABLES.items():
            expression = expression.replace(name, value)
        url = f"http://{self.address}/api/v1/query?{urllib.parse.urlencode({'query': expression})}"
        try:
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as answer:
                return json.load(answer)["data"]["result"]
        except urllib.error.HTTPError as error:
            raise AssertionError(f"{expression}: {error.read().decode()}") from None


def queries():
    """Each query, with the labels that Grafana reads from its series."""
    for variable in DASHBOARD["templating"]["list"]:
        if variable["type"] == "query":
            series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
            yield series, {label}
    for panel in DASHBOARD["panels"]:
        for target in panel.get("targets", []):
            yield target["expr"], set(re.findall(r"{{(\w+)}}", target.get("legendFormat", "")))


def test_every_query_gives_numbers_with_the_labels_of_its_legend(lab):
    security = Security(lab)
    stranger = security.env(security.key("stranger", monitor="other"))
    cluster = Cluster(lab, security=security, shards=64).form(3)
    prometheus = Prometheus(lab, cluster, security)
    cluster.run("queue", "create", "stuck", "--max-deliveries", 1)
    cluster.run("enqueue", "stuck", "a", "b", "--key", "k")
    cluster.run("nack", "stuck", cluster.json("receive", "stuck")["receipt"])
    with Sites(cluster, lab.standalone()) as sites:
        wait_said(sites.mirror("stuck"), "caught up")
    wait_for(lambda: len(prometheus.query("shardq_ready")) == 3, "a scrape of every node")

    # A rate needs its counter to rise between two scrapes.
    cluster.run("enqueue", "q", "a")
    cluster.run("queue", "show", "missing", status=1)
    cluster.run("enqueue", "q", "a", env=stranger, status=1)
    unanswered = dict(queries())

    def all_answered():
        for expression, labels in list(unanswered.items()):
            found = prometheus.query(expression)
            assert all(labels <= set(series["metric"]) for series in found), (expression, found)
            if any(math.isfinite(float(series["value"][1])) for series in found):
                del unanswered[expression]
        return not unanswered

    wait_for(all_answered, lambda: f"series from {list(unanswered)}")
