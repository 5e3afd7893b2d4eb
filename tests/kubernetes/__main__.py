"""Installs the Helm chart, and takes it through an update, evictions, new keys and more nodes."""

import argparse
import base64
import json
import re
import shutil
import tempfile
import time
from pathlib import Path

from harness import Lab, Security, wait_for

from kubernetes.control_plane import ZONES, ControlPlane
from kubernetes.docker import Docker
from kubernetes.kubelet import Kubelet

NAMESPACE = "queues"
OBJECTS = f"/api/v1/namespaces/{NAMESPACE}"
DOMAIN = f"{NAMESPACE}.svc.cluster.local"
TIMEOUT_S = 300
SECURED = {
    "auth": {"secret": "keys"},
    "tls": {"secret": "certificate"},
    "kafka": {"enabled": True},
    "monitoring": {
        "serviceMonitor": {"enabled": True, "keySecret": "prometheus"},
        "alerts": {"enabled": True},
        "dashboard": {"enabled": True},
    },
}
SMALL = {"auth": {"allowAnonymous": True}, "nodes": 1, "settings": {"replicas": 1}}
# It enqueues 1, 2, 3, ... until it is told to stop, or for about 20 minutes.
PRODUCER = """
for ((n = 0; n < 1200000; n += 100)); do
    [[ -e /tmp/enough ]] && break
    seq $((n + 1)) $((n + 100)); sleep 0.1
done | shardq enqueue orders
"""


def secret_data(files):
    return {name: base64.b64encode(text.encode()).decode() for name, text in files.items()}


class Check:
    def __init__(self, lab, api, kubelet):
        self.api, self.docker, self.kubelet = api, api.docker, kubelet
        self.security = Security(lab)
        restricted = {f"pod-security.kubernetes.io/{m}": "restricted" for m in ("enforce", "warn")}
        api.create("/api/v1/namespaces", {"name": NAMESPACE, "labels": restricted})
        names = [f"shardq.{DOMAIN}", f"*.shardq-nodes.{DOMAIN}", f"*.shardq-etcd.{DOMAIN}"]
        files = [*self.security.authority.issue(*names), self.security.authority.cert]
        user, password = self.security.key("prometheus", monitor="*").split(":")
        for name, data in {
            "certificate": dict(
                zip(("tls.crt", "tls.key", "ca.crt"), map(Path.read_text, files), strict=True)
            ),
            "keys": {"keys": self.security.auth_file.read_text()},
            "prometheus": {"username": user, "password": password},
        }.items():
            api.create(f"{OBJECTS}/secrets", {"name": name}, data=secret_data(data))
        self.client = self.start_client("client", "sleep 1h")

    def start_client(self, name, script):
        options = [
            f"--env=SHARDQ_SERVER=shardq.{DOMAIN}:7470",
            f"--env=SHARDQ_ACCESS_KEY={self.security.root}",
            "--env=SHARDQ_TLS_CA=/ca.crt",
            f"--volume={self.security.authority.cert}:/ca.crt:ro",
        ]
        return self.docker.start(
            name, self.docker.images["shardq"], ["bash", "-c", script], options
        )

    def shardq(self, *arguments):
        return self.docker.execute(self.client, "shardq", *arguments).stdout

    def status(self):
        return json.loads(self.shardq("status", "--json"))

    def in_pod(self, name, *command, **options):
        return self.docker.execute(self.kubelet.pods[name].container, *command, **options)

    def wait(self, condition, what):
        def met():
            assert not self.kubelet.failures, "\n".join(self.kubelet.failures)
            return condition() or time.sleep(1)

        wait_for(met, what, TIMEOUT_S)

    def wait_rolled_out(self):
        def rolled_out(each):
            status, wanted = each["status"], each["spec"]["replicas"]
            counts = {status.get(n) for n in ("replicas", "updatedReplicas", "availableReplicas")}
            current = status.get("observedGeneration") == each["metadata"]["generation"]
            return current and counts == {wanted}

        sets = "/apis/apps/v1/statefulsets"
        self.wait(lambda: all(map(rolled_out, self.api.get(sets)["items"])), "the StatefulSets")

    def deploy(self, release, values, *options):
        notes = self.api.helm(NAMESPACE, release, values, *options)
        self.wait_rolled_out()
        return notes

    # ---- The steps

    def a_secured_cluster_forms_over_three_zones(self):
        notes = self.deploy("shardq", SECURED, "--wait")
        pod, command = re.search(r"exec -i (\S+) -c shardq -- (.*) <", notes).groups()
        said = self.in_pod(pod, *command.split(), "--json", stdin=self.security.root).stdout
        zones = {node["id"]: node["zone"] for node in json.loads(said)["nodes"]}
        pods = self.kubelet.pods
        assert zones == {name: ZONES[pods[name].spec["nodeName"]] for name in zones}
        assert len(set(zones.values())) == 3
        assert len({pods[f"shardq-etcd-{n}"].spec["nodeName"] for n in range(3)}) == 3
        self.shardq("queue", "create", "orders")
        self.producer = self.start_client("producer", PRODUCER)

    def metrics_answer_as_the_service_monitor_asks_and_kafka_has_its_port(self):
        monitors = f"/apis/monitoring.coreos.com/v1/namespaces/{NAMESPACE}/servicemonitors"
        (endpoint,) = self.api.get(f"{monitors}/shardq")["spec"]["endpoints"]
        pod = self.kubelet.pods["shardq-1"]
        login = [endpoint["basicAuth"][part] for part in ("username", "password")]
        user = b":".join(pod.read("secrets", each["name"])[each["key"]] for each in login).decode()
        (port,) = (p["containerPort"] for p in pod.main["ports"] if p["name"] == endpoint["port"])
        host = f"{endpoint['tlsConfig']['serverName']}:{port}"
        curl = ["curl", "--fail", "--cacert", "/ca.crt", "--resolve", f"{host}:{pod.address}"]
        url = f"{endpoint['scheme']}://{host}{endpoint['path']}"
        assert 'node="shardq-1"' in self.docker.execute(self.client, *curl, "-u", user, url).stdout

        kafka = f"shardq-1.shardq-nodes.{DOMAIN}"
        verify = ["-CAfile", "/ca.crt", "-verify_return_error", "-verify_hostname", kafka]
        self.docker.execute(self.client, "openssl", "s_client", *verify, f"{kafka}:9092")

    def an_update_stops_a_node_only_when_the_others_have_everything(self):
        stopped = []

        def before_stop(pod):
            if "etcd" in pod.name:
                return
            stopped.append(pod.name)
            status = self.status()
            assert all(node["up"] for node in status["nodes"]), status
            assert status["under_replicated"] == 0, status

        self.kubelet.before_stop = before_stop
        changed = {"settings": {"max-memory": "600MiB"}, "etcd": {"podAnnotations": {"a": "b"}}}
        self.values = SECURED | changed
        self.deploy("shardq", self.values)
        self.kubelet.before_stop = lambda pod: None
        assert stopped == ["shardq-2", "shardq-1", "shardq-0"]

    def the_budget_allows_one_eviction_at_a_time(self):
        def evict(name):
            eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
            return self.api.request("POST", f"{OBJECTS}/pods/{name}/eviction", eviction)[0]

        evicted = self.kubelet.pods["shardq-0"]
        assert [evict(name) for name in ("shardq-0", "shardq-1")] == [201, 429]
        assert [evict(name) for name in ("shardq-etcd-0", "shardq-etcd-1")] == [201, 429]
        self.wait(lambda: self.kubelet.pods["shardq-0"] is not evicted, "a new pod")
        self.wait_rolled_out()

    def a_new_key_works_without_a_restart(self):
        key = self.security.key("late", monitor="*")
        keys = secret_data({"keys": self.security.auth_file.read_text()})
        self.api.ask("PATCH", f"{OBJECTS}/secrets/keys", {"data": keys})
        status = ["shardq", "status", "--access-key-file", "/dev/stdin"]

        def admitted(pod):
            return self.in_pod(pod, *status, stdin=key, check=False).returncode == 0

        self.wait(lambda: all(admitted(f"shardq-{n}") for n in range(3)), "the new key")

    def a_node_whose_volume_is_replaced_is_refilled_before_it_is_ready(self):
        old = self.kubelet.pods["shardq-1"]
        self.api.ask("DELETE", f"{OBJECTS}/persistentvolumeclaims/data-shardq-1")
        self.api.ask("DELETE", old.path)
        pods = self.kubelet.pods
        self.wait(lambda: pods["shardq-1"] is not old and pods["shardq-1"].ready, "a new pod")
        assert pods["shardq-1"].folders["data"] != old.folders["data"]
        assert self.status()["under_replicated"] == 0
        self.wait_rolled_out()

    def a_fourth_node_joins_and_is_drained(self):
        self.deploy("shardq", self.values | {"nodes": 4})
        assert [node["state"] for node in self.status()["nodes"]] == ["active"] * 4
        self.kubelet.pods["shardq-3"].may_exit = True
        self.shardq("node", "drain", "shardq-3", "--yes")
        self.deploy("shardq", self.values)
        self.wait(lambda: self.status()["healthy"], "a healthy cluster")
        assert len(self.status()["nodes"]) == 3

    def no_message_was_lost_repeated_or_reordered(self):
        self.docker.execute(self.producer, "touch", "/tmp/enough")
        self.wait(lambda: not self.docker.inspect(self.producer)["State"]["Running"], "the load")
        assert self.docker.inspect(self.producer)["State"]["ExitCode"] == 0
        acknowledged = self.docker.remove(self.producer).split()
        assert acknowledged and acknowledged == [str(n + 1) for n in range(len(acknowledged))]
        assert self.shardq("dequeue", "orders", "--all").split() == acknowledged
        print(f"  {len(acknowledged)} messages")

    def small_releases_run_on_a_given_etcd_and_without_tls(self):
        given = {
            "endpoints": [f"https://shardq-etcd-{n}.shardq-etcd.{DOMAIN}:2379" for n in range(3)],
            "tlsSecret": "certificate",
            "clientCertificate": True,
        }
        guest = {"etcd": {"external": given}, "settings": {"replicas": 1, "cluster": "guest"}}
        self.api.helm(NAMESPACE, "guest", SMALL | guest)
        self.deploy("plain", SMALL | {"etcd": {"members": 1}, "zones": {"label": ""}})
        for pod in "guest-shardq-0", "plain-shardq-0":
            assert self.in_pod(pod, "shardq", "enqueue", "q", "hello").stdout == "1\n"

    def a_machine_without_the_zones_label_is_named(self):
        zones = {"label": "example.com/rack", "whenUnsatisfiable": "ScheduleAnyway"}
        self.api.helm(NAMESPACE, "lost", SMALL | {"zones": zones, "etcd": {"members": 1}})
        (failure,) = wait_for(lambda: self.kubelet.failures, "the pod to fail", TIMEOUT_S)
        assert "has no label example.com/rack" in failure

    STEPS = (
        a_secured_cluster_forms_over_three_zones,
        metrics_answer_as_the_service_monitor_asks_and_kafka_has_its_port,
        an_update_stops_a_node_only_when_the_others_have_everything,
        the_budget_allows_one_eviction_at_a_time,
        a_new_key_works_without_a_restart,
        a_node_whose_volume_is_replaced_is_refilled_before_it_is_ready,
        a_fourth_node_joins_and_is_drained,
        no_message_was_lost_repeated_or_reordered,
        small_releases_run_on_a_given_etcd_and_without_tls,
        a_machine_without_the_zones_label_is_named,
    )


def main():
    argparse.ArgumentParser(prog="scripts/helm-check", description=__doc__).parse_args()
    folder = Path(tempfile.mkdtemp(prefix="shardq-helm-"))
    print(f"If this fails, the containers' logs are in {folder}", flush=True)
    with Lab(folder) as lab, Docker(folder) as docker:
        api = ControlPlane(lab, docker)
        print(f"Kubernetes {api.get('/version')['gitVersion']}", flush=True)
        with Kubelet(api) as kubelet:
            check = Check(lab, api, kubelet)
            for step in Check.STEPS:
                began = time.monotonic()
                step(check)
                seconds = time.monotonic() - began
                print(f"{step.__name__.replace('_', ' ')}: {seconds:.0f} s", flush=True)
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
