"""Certificates and access keys for a lab's servers.

security = Security(lab)
cluster = Cluster(lab, security=security).form(3)    # TLS and keys, for etcd too; also standalone()
cluster.run("enqueue", "q", "a")                     # as the key `root`, which may do anything
cluster.run("peek", "q", env=security.env(security.key("reader", consume="q")))
"""

import ssl
import subprocess

from harness.commands import flags, shardq


class Authority:
    """With a `parent`, it is an intermediate authority."""

    def __init__(self, lab, parent=None):
        self.lab = lab
        signed = ["-CA", parent.cert, "-CAkey", parent._key] if parent else []
        usage = ["-addext", "keyUsage=critical,keyCertSign"]
        self.cert, self._key = self._make(lab.name("authority"), *signed, *usage)

    def _make(self, name, *options, days=30):
        cert, key = self.lab.folder / f"{name}.pem", self.lab.folder / f"{name}.key"
        command = "openssl req -x509 -noenc -newkey ec -pkeyopt ec_paramgen_curve:P-256"
        files = ["-days", str(days), "-subj", f"/O={name}", "-out", cert, "-keyout", key]
        subprocess.run([*command.split(), *files, *options], check=True, capture_output=True)
        return cert, key

    def issue(self, *hosts, days=30):
        """The paths of a new certificate for these names and IPv4 addresses, and of its key."""
        names = ",".join(("IP:" if host[0].isdigit() else "DNS:") + host for host in hosts)
        signed = ["-CA", self.cert, "-CAkey", self._key]
        leaf = ["-addext", "basicConstraints=CA:FALSE", "-addext", f"subjectAltName={names}"]
        return self._make(self.lab.name("certificate"), *signed, *leaf, days=days)

    def context(self):
        return ssl.create_default_context(cafile=self.cert)


class Security:
    def __init__(self, lab):
        self.authority = Authority(lab)
        self.auth_file = lab.folder / lab.name("keys")
        self.member = self.key("nodes", member=True)
        self.root = self.key("root", admin="*")

    def key(self, name, **rights):
        """Adds a key, and returns its ID:SECRET. Running nodes know it only after a SIGHUP."""
        made = shardq("key", "create", name, "--auth-file", self.auth_file, *flags(rights))
        return made.stdout.strip()

    def env(self, key):
        """For a client with this key."""
        return {"SHARDQ_ACCESS_KEY": key, "SHARDQ_TLS_CA": str(self.authority.cert)}

    def settings(self, host):
        """For a node there."""
        cert, key = self.authority.issue(host.ip)
        tls = {"tls_cert": cert, "tls_key": key, "tls_ca": self.authority.cert}
        return tls | {"auth_file": self.auth_file}
