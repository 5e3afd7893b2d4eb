"""A stand-in for the kubelet and for the cluster's DNS, on Docker.

It runs each scheduled pod as the API server describes it: init containers, variables, volumes, the
security context, probes, the preStop hook and the grace period. It reports readiness back, so the
real controllers decide what is replaced and when. It restarts nothing: a container that exits, or
fails its liveness probe, is noted in `failures`.
"""

import base64
import os
import re
import threading
import time
import traceback
from datetime import UTC, datetime

from kubernetes.control_plane import PORT
from kubernetes.docker import run

TICK_S = 0.5
SECRET_SYNC_S = 5


def selects(selector, labels):
    return bool(selector) and selector.items() <= labels.items()


class Pod(threading.Thread):
    def __init__(self, kubelet, record):
        super().__init__(daemon=True)
        self.kubelet, self.api, self.docker = kubelet, kubelet.api, kubelet.api.docker
        self.metadata, self.spec = record["metadata"], record["spec"]
        self.name = self.metadata["name"]
        self.namespace = f"/api/v1/namespaces/{self.metadata['namespace']}"
        self.path = f"{self.namespace}/pods/{self.name}"
        (self.main,) = self.spec["containers"]
        self.deleted = threading.Event()
        self.container = self.address = None
        self.ready = False
        self.may_exit = False  # as a node does once it has been drained

    def run(self):
        try:
            self.folders = {each["name"]: self.fill(each) for each in self.spec["volumes"]}
            for each in self.spec.get("initContainers", []):
                container = self.start_container(each)
                status = int(run("docker", "wait", container).stdout)
                log = self.docker.remove(container)
                assert status == 0, log
            self.container = self.start_container(self.main)
            self.address = self.docker.address(self.container)
            self.probe_until_deleted()
            if not self.kubelet.closing.is_set():
                self.terminate()
        except Exception:
            self.kubelet.failures.append(f"{self.name}: {traceback.format_exc()}")

    # ---- Volumes

    def read(self, kind, name):
        data = self.api.get(f"{self.namespace}/{kind}/{name}")["data"]
        decode = base64.b64decode if kind == "secrets" else str.encode
        return {key: decode(value) for key, value in data.items()}

    def files_of(self, source):
        if "secret" in source:
            return self.read("secrets", source["secret"]["secretName"])
        if "configMap" in source:
            return self.read("configmaps", source["configMap"]["name"])
        if "serviceAccountToken" in source:
            account = f"{self.namespace}/serviceaccounts/{self.spec['serviceAccountName']}"
            token = self.api.ask("POST", f"{account}/token", {"spec": {}})["status"]["token"]
            return {source["serviceAccountToken"]["path"]: token.encode()}
        parts = source.get("projected", {}).get("sources", [])
        return {name: data for part in parts for name, data in self.files_of(part).items()}

    def fill(self, volume):
        """Makes or updates the volume's folder. As with fsGroup, it is root's and the group's."""
        claim = volume.get("persistentVolumeClaim", {}).get("claimName")
        if claim:
            name = self.api.get(f"{self.namespace}/persistentvolumeclaims/{claim}")["spec"]
            folder = self.api.folder / "volumes" / name["volumeName"]
        else:
            folder = self.api.folder / "volumes" / self.metadata["uid"] / volume["name"]
        group = self.spec["securityContext"]["fsGroup"]
        folder.mkdir(parents=True, exist_ok=True)
        os.chown(folder, 0, group)
        folder.chmod(0o2775)
        for name, data in self.files_of(volume).items():
            draft = folder / "..draft"
            draft.write_bytes(data)
            draft.chmod(volume.get("secret", {}).get("defaultMode", 0o644))
            draft.rename(folder / name)
        return folder

    # ---- Containers

    def environment(self, container):
        fields = {"metadata.name": self.name, "spec.nodeName": self.spec["nodeName"]}
        values = {"KUBERNETES_SERVICE_HOST": self.api.address, "KUBERNETES_SERVICE_PORT": PORT}
        for variable in container.get("env", []):
            source = variable.get("valueFrom", {})
            if "fieldRef" in source:
                value = fields[source["fieldRef"]["fieldPath"]]
            elif secret := source.get("secretKeyRef"):
                value = self.read("secrets", secret["name"])[secret["key"]].decode()
            else:
                value = expand(variable["value"], values)
            values[variable["name"]] = value
        return values

    def dns_names(self):
        """A pod has its own name only through a headless Service, and before it is ready only if
        that publishes it. Any other Service's name leads to all of its pods, ready or not."""
        domain = f"{self.metadata['namespace']}.svc.cluster.local"
        for service in self.api.get(f"{self.namespace}/services")["items"]:
            name, spec = service["metadata"]["name"], service["spec"]
            if not selects(spec.get("selector"), self.metadata["labels"]):
                continue
            if spec["clusterIP"] != "None":
                yield f"{name}.{domain}"
            elif name == self.spec["subdomain"] and spec.get("publishNotReadyAddresses"):
                yield f"{self.name}.{name}.{domain}"

    def start_container(self, container):
        user, rights = self.spec["securityContext"], container["securityContext"]
        values = self.environment(container)
        options = [
            f"--user={user['runAsUser']}:{user['runAsGroup']}",
            f"--group-add={user['fsGroup']}",
            f"--read-only={rights['readOnlyRootFilesystem']}",
            f"--security-opt=no-new-privileges={not rights['allowPrivilegeEscalation']}",
            *(f"--cap-drop={name}" for name in rights["capabilities"]["drop"]),
            *(f"--env={name}={value}" for name, value in values.items()),
            *(f"--network-alias={name}" for name in self.dns_names()),
        ]
        for mount in container["volumeMounts"]:
            mode = "ro" if mount.get("readOnly") else "rw"
            options.append(f"--volume={self.folders[mount['name']]}:{mount['mountPath']}:{mode}")
        command = [
            expand(word, values) for word in container["command"] + container.get("args", [])
        ]
        return self.docker.start(self.name, container["image"], command, options)

    def terminate(self):
        self.kubelet.before_stop(self)
        hook = self.main.get("lifecycle", {}).get("preStop")
        if hook:
            self.docker.execute(self.container, *hook["exec"]["command"], check=not self.may_exit)
        run("docker", "stop", "-t", self.spec["terminationGracePeriodSeconds"], self.container)
        status = self.docker.inspect(self.container)["State"]["ExitCode"]
        self.docker.remove(self.container)
        # etcd ends by raising the signal again.
        assert status in (0, 143), f"SIGTERM ended it with {status}"
        self.api.ask("DELETE", self.path, {"gracePeriodSeconds": 0})

    # ---- Probes

    def passes(self, probe):
        target = probe["httpGet"]
        (port,) = (each for each in self.main["ports"] if each["name"] == target["port"])
        url = f"{target['scheme']}://{self.address}:{port['containerPort']}{target['path']}"
        curl = ["curl", "--fail", "--insecure", "--max-time", probe["timeoutSeconds"], url]
        return self.docker.execute(self.kubelet.prober, *curl, check=False).returncode == 0

    def probe_until_deleted(self):
        probes = {name: probe for name, probe in self.main.items() if name.endswith("Probe")}
        due, failures = dict.fromkeys([*probes, "sync"], 0), dict.fromkeys(probes, 0)
        self.report(ready=False)
        while not self.deleted.wait(TICK_S):
            for name in ["startupProbe"] if "startupProbe" in probes else list(probes):
                if time.monotonic() < due[name]:
                    continue
                due[name] = time.monotonic() + probes[name]["periodSeconds"]
                failures[name] = 0 if self.passes(probes[name]) else failures[name] + 1
                failed = failures[name] >= probes[name]["failureThreshold"]
                if name == "readinessProbe":
                    if (failed and self.ready) or not (failures[name] or self.ready):
                        self.report(ready=not failed)
                else:
                    assert not failed, f"it failed its {name}"
                if name == "startupProbe" and not failures[name]:
                    del probes[name]
            if time.monotonic() > due["sync"]:
                due["sync"] = time.monotonic() + SECRET_SYNC_S
                running = self.docker.inspect(self.container)["State"]["Running"]
                assert running or self.may_exit, "it has exited"
                for volume in self.spec["volumes"]:
                    if "secret" in volume:
                        self.fill(volume)

    def report(self, ready):
        self.ready = ready
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        condition = {"type": "Ready", "status": str(ready), "lastTransitionTime": now}
        status = {"phase": "Running", "podIP": self.address, "conditions": [condition]}
        self.api.ask("PATCH", f"{self.path}/status", {"status": status})


def expand(text, values):
    """Kubernetes puts variables in place of $(NAME), and reads $$ as $."""

    def replace(match):
        return str(values.get(match[1], match[0])) if match[1] else "$"

    return re.sub(r"\$\$|\$\((\w+)\)", replace, text)


class Kubelet(threading.Thread):
    """`pods` has the latest pod of each name. `before_stop` is called with each that is deleted."""

    def __init__(self, api):
        super().__init__(daemon=True)
        self.api = api
        self.prober = api.docker.start("prober", api.docker.images["shardq"], ["sleep", "1h"])
        self.pods = {}
        self.failures = []
        self.before_stop = lambda pod: None
        self.closing = threading.Event()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.join()
        for pod in self.pods.values():
            pod.deleted.set()
        for pod in self.pods.values():
            pod.join()

    def run(self):
        while not self.closing.wait(TICK_S):
            for record in self.api.get("/api/v1/pods?fieldSelector=spec.nodeName!=")["items"]:
                metadata = record["metadata"]
                pod = self.pods.get(metadata["name"])
                if not pod or pod.metadata["uid"] != metadata["uid"]:
                    pod = self.pods[metadata["name"]] = Pod(self, record)
                    pod.start()
                if "deletionTimestamp" in metadata:
                    pod.deleted.set()
