"""A real etcd cluster of its own, with a member on each of the given hosts."""

import http.client
import json
import shutil
import subprocess
from base64 import b64decode, b64encode
from contextlib import closing

from harness.commands import flags
from harness.process import LOOPBACK, Process, environment
from harness.waiting import TIMEOUT_S, wait_for

PREFIX = "/shardq/shardq/"


def encoded(data):
    return b64encode(data.encode() if isinstance(data, str) else data).decode()


def key_range(prefix):
    return {"key": encoded(prefix), "range_end": encoded(prefix[:-1] + chr(ord(prefix[-1]) + 1))}


class EtcdMember(Process):
    def __init__(self, lab, host, security=None):
        super().__init__(lab, lab.name("etcd"), host=host)
        self.data = lab.folder / f"{self.name}.data"
        self.security = security
        self.url = f"http{'s' if security else ''}://{host.ip}:{lab.port()}"
        self.curl_options = []
        self.peer_url = f"http://{host.ip}:{lab.port()}"

    def configure(self, members):
        settings = {
            "name": self.name,
            "data_dir": self.data,
            "listen_client_urls": self.url,
            "advertise_client_urls": self.url,
            "listen_peer_urls": self.peer_url,
            "initial_advertise_peer_urls": self.peer_url,
            "initial_cluster": ",".join(f"{member}={member.peer_url}" for member in members),
        }
        if len(members) == 1:
            # A lone member has nobody to lose an election to, so it need not wait long for one.
            settings |= {"heartbeat_interval": 20, "election_timeout": 100}
        if self.security:
            authority = self.security.authority
            # Its JSON gateway calls the member itself, and shows this certificate as a client's.
            cert, key = authority.issue(self.host.ip)
            settings |= {"cert_file": cert, "key_file": key, "trusted_ca_file": authority.cert}
            settings |= {"client_cert_auth": True}
            self.curl_options = ["--cacert", authority.cert, "--cert", cert, "--key", key]
        self.command = ["etcd", *flags(settings)]

    def healthy(self):
        """Whether it is part of a quorum."""
        if not self.host.enter and not self.security:
            return self._answers_health()
        probe = ["curl", "--fail", "--silent", "--max-time", "2", f"{self.url}/health"]
        answer = subprocess.run(
            [*self.host.enter, *probe, *self.curl_options],
            capture_output=True,
            env=environment(),
            check=False,
        )
        return answer.returncode == 0

    def _answers_health(self):
        """Asks without curl, which takes long to start."""
        address = self.url.removeprefix("http://")
        with closing(http.client.HTTPConnection(address, timeout=2)) as connection:
            try:
                connection.request("GET", "/health")
                return connection.getresponse().status == 200
            except (OSError, http.client.HTTPException):
                return False


class Etcd:
    """With `security` it speaks TLS to its clients, and asks them for a certificate."""

    def __init__(self, lab, hosts=(LOOPBACK,), security=None):
        self.members = [EtcdMember(lab, host, security) for host in hosts]
        self.client_settings = {}
        if security:
            cert, key = security.authority.issue("node")
            ca = security.authority.cert
            self.client_settings = {"etcd_ca": ca, "etcd_cert": cert, "etcd_key": key}
        self.urls = ",".join(member.url for member in self.members)
        for member in self.members:
            member.configure(self.members)

    def start(self):
        """Starts the members that are not running, and waits for all to be healthy."""
        for member in self.members:
            if not member.running:
                member.launch()
        for member in self.members:
            wait_for(member.healthy, f"etcd to be healthy: see {member.log_path}")
        return self

    def empty(self):
        """Starts again with no data."""
        self.kill()
        for member in self.members:
            shutil.rmtree(member.data)
        self.start()

    def kill(self):
        for member in self.members:
            member.kill()

    def records(self):
        """Its revision, and each key's value in hexadecimal."""
        answer = self.ask("kv/range", key=encoded("\0"), range_end=encoded("\0"))
        pairs = {
            b64decode(each["key"]).decode(): b64decode(each.get("value", "")).hex()
            for each in answer.get("kvs", [])
        }
        return int(answer["header"]["revision"]), pairs

    def put(self, key, value):
        """Returns the new revision."""
        return int(self.ask("kv/put", key=encoded(key), value=encoded(value))["header"]["revision"])

    def delete(self, prefix):
        """Deletes the keys that begin so, of which there must be some."""
        assert self.ask("kv/deleterange", **key_range(prefix)).get("deleted")

    def ask(self, path, token=None, **fields):
        """A request to the first member's JSON gateway, which must succeed."""
        address = self.members[0].url.removeprefix("http://")
        headers = {"Authorization": token} if token else {}
        with closing(http.client.HTTPConnection(address, timeout=TIMEOUT_S)) as connection:
            connection.request("POST", f"/v3/{path}", json.dumps(fields), headers)
            response = connection.getresponse()
            assert response.status == 200, response.read()
            return json.load(response)
