"""A real API server, scheduler and controller manager, with three nodes that kubelet.py plays."""

import http.client
import json
import os
import secrets
import ssl
from contextlib import closing
from pathlib import Path

from harness import ROOT, Authority, wait_for

from kubernetes.docker import run

TOOLS = Path(os.environ["KUBERNETES_TOOLS"])
ZONES = {"machine-1": "eu-west-1a", "machine-2": "eu-west-1b", "machine-3": "eu-west-1c"}
VOLUMES_PER_MACHINE = 8
PORT = 6443
# Among those left out is the one that would miss the nodes' heartbeats.
CONTROLLERS = (
    "statefulset,disruption,persistentvolume-binder,pvc-protection,garbagecollector,"
    "serviceaccount,root-ca-cert-publisher,endpointslice"
)


class ControlPlane:
    def __init__(self, lab, docker):
        self.folder = lab.folder
        self.docker = docker
        self.authority = Authority(lab)
        self.token = secrets.token_hex()
        self.pod = self._start(
            "control-etcd", ["etcd"], "--tmpfs=/data", f"--publish=127.0.0.1::{PORT}"
        )
        self.address = docker.address(self.pod)
        published = docker.inspect(self.pod)["NetworkSettings"]["Ports"][f"{PORT}/tcp"]
        self.host_port = int(published[0]["HostPort"])
        self.kubeconfig = self._write_kubeconfig(self.host_port)

        self._start_api_server()
        common = [f"--kubeconfig={self._write_kubeconfig(PORT)}", "--leader-elect=false"]
        self._start_tool("kube-scheduler", *common, "--secure-port=0")
        own = [f"--controllers={CONTROLLERS}", f"--root-ca-file={self.authority.cert}"]
        self._start_tool("kube-controller-manager", *common, "--secure-port=0", *own)
        self._add_machines()
        for kind in "ServiceMonitor", "PrometheusRule":
            self._define_kind(kind)

    def _start(self, name, command, *options, beside=None):
        mounts = [f"--volume={path}:{path}:ro" for path in (TOOLS, self.folder)]
        options = ["--user=0", *mounts, *options]
        return self.docker.start(name, self.docker.images["etcd"], command, options, beside)

    def _start_tool(self, name, *arguments):
        self._start(name, [TOOLS / "bin" / name, *arguments], beside=self.pod)

    def _start_api_server(self):
        cert, key = self.authority.issue("127.0.0.1", self.address)
        tokens = self.folder / "tokens.csv"
        tokens.write_text(f"{self.token},admin,admin,system:masters\n")
        self._start_tool(
            "kube-apiserver",
            "--etcd-servers=http://127.0.0.1:2379",
            f"--advertise-address={self.address}",
            f"--tls-cert-file={cert}",
            f"--tls-private-key-file={key}",
            f"--token-auth-file={tokens}",
            "--authorization-mode=RBAC",
            "--service-account-issuer=shardq-helm-check",
            f"--service-account-key-file={cert}",
            f"--service-account-signing-key-file={key}",
            "--service-cluster-ip-range=192.0.2.0/24",
            "--disable-admission-plugins=TaintNodesByCondition",
        )

        def ready():
            try:
                return self.request("GET", "/readyz")[0] == 200
            except OSError:
                return False

        wait_for(ready, "the API server", timeout=180)

    def _write_kubeconfig(self, port):
        server = f"https://127.0.0.1:{port}"
        cluster = {"server": server, "certificate-authority": str(self.authority.cert)}
        config = {
            "clusters": [{"name": "check", "cluster": cluster}],
            "users": [{"name": "admin", "user": {"token": self.token}}],
            "contexts": [{"name": "check", "context": {"cluster": "check", "user": "admin"}}],
            "current-context": "check",
        }
        path = self.folder / f"kubeconfig-{port}"
        path.write_text(json.dumps(config))
        path.chmod(0o600)
        return path

    def _add_machines(self):
        """Each has volumes that only it can mount, as a zone has its disks."""
        local = {"provisioner": "kubernetes.io/no-provisioner"}
        default = {"storageclass.kubernetes.io/is-default-class": "true"}
        self.create(
            "/apis/storage.k8s.io/v1/storageclasses",
            {"name": "local", "annotations": default},
            volumeBindingMode="WaitForFirstConsumer",
            **local,
        )
        room = {"cpu": "16", "memory": "64Gi", "pods": "100"}
        for machine, zone in ZONES.items():
            labels = {"kubernetes.io/hostname": machine, "topology.kubernetes.io/zone": zone}
            status = {"capacity": room, "conditions": [{"type": "Ready", "status": "True"}]}
            self.create("/api/v1/nodes", {"name": machine, "labels": labels}, status=status)
            here = {"key": "kubernetes.io/hostname", "operator": "In", "values": [machine]}
            for number in range(VOLUMES_PER_MACHINE):
                name = f"{machine}-{number}"
                spec = {
                    "storageClassName": "local",
                    "capacity": {"storage": "100Gi"},
                    "accessModes": ["ReadWriteOnce"],
                    "local": {"path": f"/{name}"},
                    "nodeAffinity": {
                        "required": {"nodeSelectorTerms": [{"matchExpressions": [here]}]}
                    },
                }
                self.create("/api/v1/persistentvolumes", {"name": name}, spec=spec)

    def _define_kind(self, kind):
        """A stand-in for the Prometheus Operator's definition, which accepts any fields."""
        group, plural = "monitoring.coreos.com", f"{kind.lower()}s"
        anything = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
        version = {"name": "v1", "served": True, "storage": True}
        spec = {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [version | {"schema": {"openAPIV3Schema": anything}}],
        }
        definitions = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
        self.create(definitions, {"name": f"{plural}.{group}"}, spec=spec)

    def request(self, method, path, body=None):
        """Returns the status and the text of the answer."""
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": kind}
        context = ssl.create_default_context(cafile=self.authority.cert)
        connection = http.client.HTTPSConnection(
            "127.0.0.1", self.host_port, context=context, timeout=60
        )
        with closing(connection):
            connection.request(method, path, body and json.dumps(body), headers)
            answer = connection.getresponse()
            return answer.status, answer.read().decode()

    def ask(self, method, path, body=None):
        status, text = self.request(method, path, body)
        assert status < 300, f"{method} {path}: {text}"
        return json.loads(text)

    def get(self, path):
        return self.ask("GET", path)

    def create(self, path, metadata, **fields):
        return self.ask("POST", path, {"metadata": metadata, **fields})

    def helm(self, namespace, release, values, *options):
        """Installs or upgrades a release. A warning from the API server is a failure."""
        images = {"pullPolicy": "Never", "tag": "latest"}
        own = {"image": images | {"repository": self.docker.images["shardq"]}}
        own["etcd"] = {"image": images | {"repository": self.docker.images["etcd"]}}
        (self.folder / "images.json").write_text(json.dumps(own))
        done = run(
            *(TOOLS / "bin" / "helm", "upgrade", "--install", release, ROOT / "packaging" / "helm"),
            *("--kubeconfig", self.kubeconfig, "--namespace", namespace, "--timeout=8m"),
            *("--values", self.folder / "images.json", "--values", "-", *options),
            stdin=json.dumps(values),
        )
        assert "warning" not in done.stderr.lower(), done.stderr
        return done.stdout
