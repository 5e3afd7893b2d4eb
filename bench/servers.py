"""Finds and starts each system's servers. They listen on loopback only, and the lab ends them."""

import os
import re
import secrets
import shutil
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.lab import BINARY, Cluster, Lab, environment, wait_for

LOOPBACK = "127.0.0.1"
START_TIMEOUT_S = 180

HOW_TO_GET = {
    "nats-server": "NATS 2.14 or later is needed; older ones are far slower with fsync. Unpack "
    "Debian unstable's package nats-server with `dpkg-deb -x FILE DIR`, and pass "
    "--path DIR/usr/sbin.",
    "rabbitmq-server": "Run `micromamba create -p DIR -c conda-forge rabbitmq-server`, and pass "
    "--path DIR/bin.",
    "redis-server": "Install Debian's package redis-server, or pass --path with its folder.",
    "etcd": "Install Debian's package etcd-server.",
}
OLDEST_NATS = (2, 14)


@dataclass(frozen=True)
class Server:
    """A running system. A peer's client starts at `port`; shardq's is given `addresses`."""

    version: str
    port: int = 0
    addresses: str = ""
    program: Path = BINARY  # the shardq that is their client


def version_of(*command: str | Path) -> str:
    text = subprocess.run(command, capture_output=True, text=True, check=False).stdout
    found = re.search(r"\d+\.\d+\.\d+", text)
    return found[0] if found else "0.0.0"


def missing(program: str) -> str | None:
    """Why `program` cannot be used, with the remedy."""
    if not shutil.which(program):
        return f"{program} was not found. {HOW_TO_GET[program]}"
    if program == "nats-server":
        version = version_of(program, "--version")
        if tuple(map(int, version.split("."))) < OLDEST_NATS:
            return f"{program} is version {version}. {HOW_TO_GET[program]}"
    return None


def data_folder(lab: Lab, stem: str) -> Path:
    folder = Path(lab.folder, f"{lab.name(stem)}.data")
    folder.mkdir()
    return folder


def wait_for_log(processes: list[Any], pattern: str, of: Callable[[Any], bool] = all) -> None:
    def logged() -> bool:
        logs = [process.output_path.read_text() + process.log for process in processes]
        for process, log in zip(processes, logs, strict=True):
            assert process.running, f"{process} exited:\n{log[-2000:]}"
        return of(re.search(pattern, log) for log in logs)

    wait_for(logged, f"{processes} to log '{pattern}'", START_TIMEOUT_S)


def form_shardq(lab: Lab, nodes: int, **settings: Any) -> list[Any]:
    """The harness's nodes, ready for queues."""
    if nodes == 1:
        return [lab.standalone(**settings)]
    return list(Cluster(lab, **settings).form(nodes).nodes)


def addresses_of(nodes: list[Any]) -> str:
    return ",".join(node.address for node in nodes)


def start_shardq(lab: Lab, nodes: int, program: Path = BINARY) -> Server:
    formed = form_shardq(lab, nodes, program=program)
    return Server(version_of(program, "version"), addresses=addresses_of(formed), program=program)


def start_shardq_for_kafka(lab: Lab, nodes: int) -> Server:
    formed = form_shardq(lab, nodes, kafka=True)
    port = int(formed[0].kafka.rpartition(":")[2])
    return Server(version_of(BINARY, "version"), port, addresses_of(formed))


def start_nats(lab: Lab, nodes: int, fsync: bool) -> Server:
    ports = [(lab.port(), lab.port()) for _ in range(nodes)]
    routes = ", ".join(f'"nats://{LOOPBACK}:{route}"' for _, route in ports)
    processes = []
    for port, route in ports:
        folder = data_folder(lab, "nats-store")
        (folder / "nats.conf").write_text(
            f'server_name: "{port}"\n'  # the load program finds a leader by this
            f'listen: "{LOOPBACK}:{port}"\n'
            f'jetstream {{ store_dir: "{folder}"{", sync_interval: always" if fsync else ""} }}\n'
            f'cluster {{ name: bench, listen: "{LOOPBACK}:{route}", routes: [{routes}] }}\n'
        )
        processes.append(lab.spawn("nats-server", "-c", folder / "nats.conf", name="nats"))
    wait_for_log(processes, "Server is ready")
    wait_for_log(processes, "new JetStream cluster metadata leader", of=any)
    return Server(version_of("nats-server", "--version"), ports[0][0])


def erlang_environment(lab: Lab) -> dict[str, str]:
    """Starts an epmd of our own, since the one that Erlang would start outlives it."""
    home = data_folder(lab, "erlang")
    cookie = home / ".erlang.cookie"
    cookie.touch(mode=0o600)
    cookie.write_text(secrets.token_hex())
    settings = {
        "HOME": str(home),
        "ERL_EPMD_ADDRESS": LOOPBACK,
        "ERL_EPMD_PORT": str(lab.port()),
        "ERL_FLAGS": "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}",
        "ERL_CRASH_DUMP_SECONDS": "0",
        "RABBITMQ_CONF_ENV_FILE": str(home / "none"),
        "RABBITMQ_ADVANCED_CONFIG_FILE": str(home / "none.config"),
        "RABBITMQ_ENABLED_PLUGINS_FILE": str(home / "enabled_plugins"),
        "RABBITMQ_LOG_BASE": str(home),
        "RABBITMQ_LOGS": "-",
        # The start script then execs Erlang, so the process that the lab ends is the server.
        "RUNNING_UNDER_SYSTEMD": "true",
    }
    lab.spawn("epmd", name="epmd", env=settings)
    return settings


def start_rabbitmq(lab: Lab, nodes: int) -> Server:
    common = erlang_environment(lab)
    ports = [lab.port() for _ in range(nodes)]
    names = [f"rabbit{port}@localhost" for port in ports]
    processes = []
    for port, name in zip(ports, names, strict=True):
        folder = data_folder(lab, "rabbitmq-store")
        (folder / "rabbitmq.conf").write_text(
            f"listeners.tcp.1 = {LOOPBACK}:{port}\n"
            "cluster_formation.peer_discovery_backend = classic_config\n"
            + "".join(
                f"cluster_formation.classic_config.nodes.{number} = {member}\n"
                for number, member in enumerate(names, 1)
            )
        )
        own = {
            "RABBITMQ_NODENAME": name,
            "RABBITMQ_DIST_PORT": str(lab.port()),
            "RABBITMQ_CONFIG_FILE": str(folder / "rabbitmq.conf"),
            "RABBITMQ_MNESIA_BASE": str(folder),
        }
        processes.append(lab.spawn("rabbitmq-server", name="rabbitmq", env=common | own))
    wait_for_log(processes, "Server startup complete")
    # Nodes that failed to meet would each serve alone, and a queue would have one replica.
    command = ["rabbitmqctl", "--node", names[0], "await_online_nodes", str(nodes), "--timeout=60"]
    met = subprocess.run(command, env=environment(common), capture_output=True, check=False)
    assert met.returncode == 0, f"RabbitMQ's nodes formed no cluster: {met.stderr.decode()}"
    started = re.search(r"Starting RabbitMQ (\S+)", processes[0].output_path.read_text())
    return Server(started[1] if started else "unknown", ports[0])


def start_redis(lab: Lab, _nodes: int) -> Server:
    port = lab.port()
    process = lab.spawn(
        *("redis-server", "--bind", LOOPBACK, "--port", port, "--dir", data_folder(lab, "aof")),
        *("--appendonly", "yes", "--appendfsync", "always", "--save", ""),
        name="redis",
    )
    wait_for_log([process], "Ready to accept connections")
    return Server(version_of("redis-server", "--version"), port)


def search_first(folders: list[Path]) -> None:
    os.environ["PATH"] = os.pathsep.join(
        [*(str(folder.resolve()) for folder in folders), os.environ["PATH"]]
    )
