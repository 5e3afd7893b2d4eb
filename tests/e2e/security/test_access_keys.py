"""Making keys, giving them to nodes and clients, changing them, and keeping them secret."""

import re
import stat
from pathlib import Path

import pytest
import shardq as package
from harness import Cluster, Host, Node, Security, shardq, wait_for
from harness.caller import Caller
from harness.wire import PING

from chaos import network

SECRET = "0123456789abcdef"


@pytest.fixture
def security(lab):
    return Security(lab)


def refusal(lab, status=1, **settings):
    node = Node(lab, lab.name("refused"), **settings).launch()
    node.finish(status)
    return node.log


def test_keys_are_made_for_their_owner_alone_and_listed_without_secrets(tmp_path):
    file = tmp_path / "keys"
    create = ("key", "create", "--auth-file", file)
    (first,) = shardq(*create, "a", "--produce", "x-*, y", "--consume", "z").lines
    (second,) = shardq(*create, "b", "--member", "--json").objects
    assert re.fullmatch("a:[0-9a-f]{40}", first) and second["secret"] not in first
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    listed = [line.split() for line in shardq("key", "list", "--auth-file", file).lines]
    assert listed == [["a", "produce=x-*,y", "consume=z"], ["b", "member"]]

    before = file.read_text()
    assert "same id" in shardq(*create, "a", "--member", status=1).stderr
    assert "give the key a right" in shardq(*create, "c", status=2).stderr
    assert "--produce must be" in shardq(*create, "c", "--produce", "q admin=*", status=2).stderr
    assert file.read_text() == before


def test_a_command_takes_its_key_from_a_file_or_the_environment_and_says_what_it_lacks(
    lab, security
):
    writer = security.key("writer", produce="jobs")
    node = lab.standalone(security=security)
    file = lab.folder / "writer.key"
    for number, saved in enumerate([f"{writer}\n", f"\ufeff\r\n {writer} \r\n\r\n"], 1):
        file.write_text(saved)
        assert node.run("enqueue", "jobs", "a", "--access-key-file", file).lines == [str(number)]

    # The long timeout shows that a refusal is not retried.
    def complaint(key, *more, status=1):
        command = ("dequeue", "jobs", "--timeout", "1h", *more)
        return node.run(*command, env=security.env(key), status=status).stderr

    assert "lacks the right consume=jobs" in complaint(writer)
    assert "needs an access key" in complaint("")
    assert "secret is wrong" in complaint(f"writer:{SECRET}")
    assert "ID:SECRET" in complaint(SECRET, status=2)
    assert "process list" in complaint("", "--access-key", writer, status=2)
    assert writer not in complaint("", "--access-key-file", writer, status=2)
    assert "one line" in complaint("", "--access-key-file", security.auth_file, status=2)
    assert node.run("dequeue", "jobs", "--all").lines == ["a", "a"]


def test_the_python_package_has_keys_and_tls(lab, security):
    reader = security.key("reader", consume="q")
    node = lab.standalone(security=security)
    ca = security.authority.cert
    with package.Client(node.address, access_key=security.root, tls=ca) as client:
        client.queue("q").enqueue(b"x" * 100_000)
    assert node.run("peek", "q").lines == ["x" * 100_000]
    for options, cause in [
        ({"access_key": reader, "tls": ca}, "lacks the right produce=q"),
        ({"access_key": f"root:{SECRET}", "tls": ca}, "secret is wrong"),
        ({"tls": ca}, "needs an access key"),
        ({"access_key": security.root, "tls": True}, "not trusted"),
        ({"access_key": security.root}, "only TLS"),
    ]:
        client = package.Client(node.address, **options)
        with client, pytest.raises(package.Denied, match=cause):
            client.queue("q").enqueue(b"y")


def test_sighup_changes_the_keys_and_a_bad_file_changes_nothing(lab, security):
    leaver = security.key("leaver", admin="*")
    node = lab.standalone(security=security)
    with Caller(node).log_in(leaver) as leaving, Caller(node).log_in(security.root) as staying:
        joiner = security.key("joiner", admin="*")
        good = re.sub("leaver.*\n", "", security.auth_file.read_text())
        node.run("status", env=security.env(joiner), status=1)

        for bad, cause in [(f"{good}x:{SECRET} prodcue=q\n", "line 4"), ("", "it has no key")]:
            security.auth_file.write_text(bad)
            said = node.reload()
            assert cause in said and "The old keys stay in force" in said and SECRET not in said
            assert leaving.ask({PING: {}}) == {}

        security.auth_file.write_text(good)
        assert "3 access keys" in node.reload()
        assert leaving.last_words() == []
        assert staying.ask({PING: {}}) == {}
    node.run("status", env=security.env(joiner))
    node.run("status", env=security.env(leaver), status=1)


def test_a_node_without_the_member_key_gets_no_messages(lab, security):
    cluster = Cluster(lab, security=security, replicas=1).form(1)
    other = Security(lab)
    stranger = cluster.add(auth_file=other.auth_file)
    wait_for(lambda: "cannot work with node n2" in cluster["n1"].log, "n1 to refuse n2")
    wait_for(lambda: "cannot work with node n1" in stranger.log, "n2 to be refused")
    assert not cluster["n1"].json("status", status=None)["nodes"][1]["up"]

    other.auth_file.write_text(security.auth_file.read_text())
    stranger.reload()
    cluster.wait_healthy()
    assert cluster.run("enqueue", "q", "a").lines == ["1"]

    secrets = [key.partition(":")[2] for key in (security.root, security.member, other.member)]
    for node in cluster.nodes:
        visible = node.log + Path(f"/proc/{node.pid}/cmdline").read_text()
        assert not [secret for secret in secrets if secret in visible]


def test_the_member_key_changes_a_node_at_a_time(lab, security):
    cluster = Cluster(lab, security=security, replicas=2).form(2)
    old, root = f"{security.member} member", f"{security.root} admin=*"
    new = f"next:{SECRET} member"
    for lines in ([old, new], [new, old], [new]):
        security.auth_file.write_text("\n".join([root, *lines]))
        for node in cluster.nodes:
            node.reload()
            cluster.run("enqueue", "q", "a")
    assert not [node for node in cluster.nodes if "cannot work with" in node.log]


def test_a_node_names_what_is_wrong_with_its_secrets(lab):
    file = lab.folder / "keys"
    assert "No such file" in refusal(lab, auth_file=file)
    file.write_text(f"a:{SECRET} admin=*\n")
    etcd = f"http://127.0.0.1:{lab.port()}"
    assert "--member" in refusal(lab, auth_file=file, etcd=etcd)
    said = refusal(lab, status=2, etcd=etcd, etcd_user="u", etcd_password=SECRET)
    assert "--etcd-password-file" in said and SECRET not in said


@pytest.mark.skipif(not network.available(), reason="network namespaces need root")
def test_listening_beyond_loopback_needs_keys_or_a_flag(lab, security):
    host = network.Network(lab).add_host()
    inside = Host("127.0.0.1", host.enter)
    for flag, address in [("listen", f"{host.ip}:1"), ("listen", ":1"), ("http", "0.0.0.0:1")]:
        said = refusal(lab, host=inside, **{flag: address})
        assert f"--{flag} is beyond loopback" in said and "--allow-anonymous" in said
    for name, settings in [("open", {"allow_anonymous": True}), ("keyed", {"security": security})]:
        node = Node(lab, name, host=host, **settings).launch()
        assert node.run("enqueue", "q", "a").lines == ["1"]
