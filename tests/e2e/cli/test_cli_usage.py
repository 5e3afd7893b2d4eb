"""Help, options, the environment and the configuration file."""

import re
import shlex

import pytest
from harness import LOOPBACK, Etcd, Node, shardq, wait_for

COMMANDS = re.findall(r"^  ([a-z -]+?)  +[A-Z]", shardq("--help").stdout, re.MULTILINE)


def test_the_help_lists_commands_of_one_and_of_two_words():
    assert {"serve", "consume", "queue redrive", "ring reseed"} <= set(COMMANDS)
    assert "queue skip" in shardq("queue", "--help").stdout
    assert shardq("help", "queue", "skip").stdout == shardq("queue", "skip", "-h").stdout


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_an_example_with_its_own_options(command):
    text = shardq(*command.split(), "--help").stdout
    example = text.partition("\nExample:\n")[2].strip()
    assert example.startswith(f"shardq {command}")
    for flag in re.findall(r" (--[a-z-]+)", example):
        assert f"\n  {flag} " in text
    assert "\n  --yes " in text


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("frobnicate", "no command 'frobnicate'"),
        ("queue frobnicate", "no command 'queue frobnicate'"),
        ("redrive q", "did you mean 'shardq queue redrive'?"),
        ("group pause q g", "did you mean 'shardq queue pause'?"),
        ("queue peek q", "did you mean 'shardq peek'?"),
        ("queue redrive q --group a --failed-in b", "not both"),
        ("dequeue", "too few arguments"),
        ("dequeue q extra", "'extra'"),
        ("dequeue q --cuont 1", "'--cuont' is not an option"),
        ("dequeue -q", "put -- before"),
        ("dequeue q --count", "--count needs a value"),
        ("dequeue q --count 0", "at least 1"),
        ("dequeue q --count 1,000", "whole number"),
        ("dequeue q --count 2 --all", "not both"),
        ("dequeue q --wait soon", "a duration such as"),
        ("dequeue q --group a/b", "1 to 80 characters"),
        ("enqueue q a --jsonl", "only one of"),
        ("enqueue q a b --dedup-id x", "names one message"),
        ("enqueue q a --header trace", "NAME=VALUE"),
        ("enqueue q a --delay 367d", "at most 366d"),
        ("enqueue q a --at 2020-01-01T00:00:00Z --delay 1s", "--delay or --at, not both"),
        ("enqueue q a --at 9999-01-01T00:00:00Z", "at most a year"),
        ("ack q nonsense", "not a receipt"),
        ("queue create q --partitions 65", "at most 64"),
        ("queue update q", "at least one setting"),
        ("queue skip q", "one of SEQ_ID"),
        ("queue skip q 1 --damaged", "one of SEQ_ID"),
        ("group seek q", "one of --seq"),
        ("group seek q --time 2025-01-31", "with its zone"),
        ("node reweight n1 0", "at least 1"),
        ("ring locate first", "whole number"),
        ("serve --roles boss", "broker, sequencer"),
        ("serve --max-disk 10G", "a size such as"),
        ("serve --config missing.ini", "cannot read"),
    ],
)
def test_wrong_usage_names_its_cause(lab, line, cause):
    nobody = {"SHARDQ_SERVER": f"127.0.0.1:{lab.port()}"}
    result = shardq(*shlex.split(line), status=2, env=nobody, cwd=lab.folder)
    assert cause in result.stderr
    assert not result.raw


def test_an_unreachable_server_is_named(lab):
    address = f"127.0.0.1:{lab.port()}"
    result = shardq("--server", address, "status", "--timeout", "200ms", status=1)
    assert address in result.stderr


@pytest.mark.parametrize("frozen", [False, True])
def test_a_command_says_once_that_it_is_waiting_for_a_server(node, frozen):
    stop, resume = (node.freeze, node.thaw) if frozen else (node.kill, node.start)
    stop()
    enqueue = node.spawn("enqueue", "q", "a", "--timeout", "1h")
    wait_for(lambda: "--timeout" in enqueue.log, "a notice")
    resume()
    enqueue.finish()
    (notice,) = enqueue.log.splitlines()
    assert node.address in notice and "shardq serve" in notice and "1h" in notice
    assert enqueue.lines == ["1"]


def test_a_flag_wins_over_the_environment(node):
    node.run("enqueue", "q", *"abcde")
    assert node.run("peek", "q", env={"SHARDQ_COUNT": "2"}).lines == ["a", "b"]
    assert node.run("peek", "q", "--count=3", env={"SHARDQ_COUNT": "x"}).lines == list("abc")
    assert node.run("peek", "q", "--count=1", env={"SHARDQ_ALL": "Yes"}).lines == ["a"]
    assert node.run("peek", "q", env={"SHARDQ_COUNT": ""}).lines == ["a"]
    assert "SHARDQ_COUNT" in node.run("peek", "q", env={"SHARDQ_COUNT": "x"}, status=2).stderr


def test_the_configuration_file_is_weakest_and_may_be_untidy(lab):
    config = lab.folder / "node.ini"
    config.write_text(
        "\ufeff# a node\r\n[Server]\r\n\r\n"
        'Node_ID = "from-file"  # its name\r\n'
        "    zone=from-file\r\n"
        "\tWEIGHT : 2 ; twice the others\r\n"
        f"; {'long ' * 100}\r\n"
        "etcd =\r\n"
        "shards = 8"
    )
    env = {"SHARDQ_ZONE": "from-environment", "SHARDQ_SHARDS": "16"}
    node = Node(lab, "configured", env=env, config=config, shards=32).start()
    status = node.json("status")
    (member,) = status["nodes"]
    assert (member["id"], member["weight"]) == ("from-file", 2)
    assert (member["zone"], status["shards"]) == ("from-environment", 32)


@pytest.mark.parametrize(
    ("typed", "value"),
    [
        (' "a ;b"', "a ;b"),
        (" 'a #b ;c'  ; why", "a #b ;c"),
        (' "a" # not "b"', "a"),
        (' " a "# why', " a "),
        (' "a"#b"', 'a"#b'),
        (""" 'a" ;b'""", 'a" ;b'),
        (' "a', '"a'),
        (r" a;b#c\n=d:e", r"a;b#c\n=d:e"),
        (" a b\t; why", "a b"),
        (" a # why", "a"),
        (";a", ";a"),
    ],
)
def test_a_value_in_the_configuration_file_arrives_as_typed(tmp_path, typed, value):
    (tmp_path / "node.ini").write_text(f"zone = ; none\netcd = # none\nweight ={typed}\n")
    said = shardq("serve", "--config", "node.ini", status=2, cwd=tmp_path).stderr
    assert f"line 3: weight must be a whole number in plain digits, not '{value}'\n" in said


def test_a_long_list_of_etcd_members_fits_a_line(lab):
    etcd = Etcd(lab, [LOOPBACK]).start()
    # Only the last one answers, so the node has read the line to its end.
    absent = [f"http://{LOOPBACK.ip}:{lab.port()}" for _ in range(10)]
    config = lab.folder / "node.ini"
    config.write_text(f"etcd = {','.join([*absent, etcd.urls])}\nreplicas = 1\n")
    assert not Node(lab, "configured", config=config).start().json("status")["standalone"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (b"zone = a\nzoen = b\n", "line 2: zoen is not a setting"),
        (b"\n\nweight = heavy\n", "line 3: weight must be a whole number"),
        (b"zone = a\nzone = b\n", "line 2: zone is set twice"),
        (b"[server]\rzoen = b\r", "line 2: zoen"),
        ("data = \u00a0folder\n".encode(), "no-break space"),
        (b"zone a\n", "line 1 is not 'name = value'"),
        (b"data = " + b"x" * 100_000, "line 1 is over 65536 bytes"),
        (b'weight = "1"x\nzoen = b\n', "line 1: weight goes on after its closing quote"),
        ("zone = a\n".encode("utf-16"), "save the file as UTF-8"),
    ],
    ids=["unknown", "value", "twice", "cr", "no-break", "syntax", "long", "quote", "utf-16"],
)
def test_a_mistake_in_the_configuration_file_is_named(tmp_path, text, cause):
    (tmp_path / "node.ini").write_bytes(text)
    assert cause in shardq("serve", "--config", "node.ini", status=2, cwd=tmp_path).stderr


def test_a_mistyped_setting_does_not_show_its_secret(tmp_path):
    secret = "c2VjcmV0cGFzc3dvcmQ"
    for flag in ("--etcd-pasword", "--etcd-pass", "--access-key"):
        said = shardq("serve", f"{flag}={secret}", status=2, cwd=tmp_path).stderr
        assert f"'{flag}' is not an option" in said and secret not in said
    for line in (f"etcd-password {secret}==", f"etcd-password\t{secret}:more"):
        (tmp_path / "node.ini").write_text(line)
        said = shardq("serve", "--config", "node.ini", status=2, cwd=tmp_path).stderr
        assert "line 1 is not 'name = value'" in said and secret not in said


def test_the_commands_that_serve_suggests_work(node):
    def suggestions():
        found = re.findall(r"shardq ((?:en|de)queue .*)", node.log)
        return len(found) == 2 and found

    outputs = [shardq(*shlex.split(line)).lines for line in wait_for(suggestions, "suggestions")]
    assert outputs == [["1"], ["hello"]]
