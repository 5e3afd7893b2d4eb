"""What `cmake --install` leaves. scripts/package-check goes on from here, in clean containers."""

import os
import re
import subprocess

import pytest
from harness import BINARY, ROOT, shardq
from harness.process import environment
from harness.sites import wait_said

pytestmark = pytest.mark.release


def output_of(*command, env=None, **options):
    done = subprocess.run(
        command, env=environment(env), capture_output=True, text=True, check=False, **options
    )
    assert (done.returncode, done.stderr) == (0, ""), done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    output_of("cmake", "--install", BINARY.parent, "--prefix", folder)
    return folder


@pytest.fixture(scope="module")
def options():
    """Each command's options, by its own help."""
    listing = shardq("--help").stdout.partition("Commands:\n")[2].partition("\n\n")[0]
    names = re.findall(r"^  (\S+(?: \S+)?)  ", listing, re.MULTILINE)
    assert {"serve", "queue create"} <= set(names)
    helps = {name: shardq(*name.split(), "--help").stdout for name in names}
    return {name: set(re.findall(r"^  (--\S+)", helps[name], re.MULTILINE)) for name in names}


def test_the_program_and_the_libraries_work_outside_the_tree(prefix, node, tmp_path):
    env = {
        "PATH": f"{prefix}/bin{os.pathsep}{os.environ['PATH']}",
        "PKG_CONFIG_PATH": str(next(prefix.rglob("pkgconfig"))),
        "LD_LIBRARY_PATH": str(next(prefix.rglob("libshardq.so")).parent),
        "SHARDQ_SERVER": node.servers,
    }
    assert "works" in output_of(ROOT / "tests/install/use.sh", env=env, cwd=tmp_path)


@pytest.mark.parametrize(("library", "table"), [("libshardq.so", "-D"), ("libshardq.a", "-g")])
def test_a_library_exports_what_the_header_declares_and_nothing_else(prefix, library, table):
    header = output_of("cc", "-E", "-P", prefix / "include/shardq.h")
    declared = set(re.findall(r"\b(shardq_\w+)\(", re.sub(r"typedef [^;]*", "", header)))
    listing = output_of("nm", table, "--defined-only", "-j", next(prefix.rglob(library)))
    assert "shardq_open" in declared
    assert set(listing.split()) == declared


def test_the_man_page_has_every_command_and_option(prefix, options):
    page = prefix / "share/man/man1/shardq.1"
    text = output_of("groff", "-man", "-ww", "-Tascii", "-P-cbou", "-rLL=300n", page)
    shared, *sections = re.split(r"^   shardq ", text, flags=re.MULTILINE)
    assert len(sections) == len(options)
    for (name, flags), section in zip(options.items(), sections, strict=True):
        assert section.startswith(name)
        assert flags <= set(re.findall(r"^ {7}(--\S+)", shared + section, re.MULTILINE))


def test_bash_completes_commands_and_their_options(prefix, options):
    def offers(line):
        script = """source "$0"; COMP_WORDS=(shardq "$@"); COMP_CWORD=$#
                    _shardq shardq "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[*]}"
                 """
        completion = prefix / "share/bash-completion/completions/shardq"
        return set(output_of("bash", "-c", script, completion, *line.split(" ")).split())

    assert offers("") == {name.split()[0] for name in options}
    assert offers("--server a:1 queue p") == {"pause", "promote", "purge"}
    for name, flags in options.items():
        assert offers(f"{name} --") == flags
    assert offers("enqueue queue --ato") == {"--atomic"}
    for line in ("enqueue q --file ", "enqueue q --key -", "consume q -- cat -", "peek "):
        assert not offers(line)


def test_the_sample_settings_start_a_node_and_name_only_real_settings(prefix, lab, options):
    sample = prefix / "share/shardq/shardq.conf"
    names = re.findall(r"^#?([\w-]+) = ", sample.read_text(), re.MULTILINE)
    assert "etcd" in names and {f"--{name}" for name in names} <= options["serve"]
    assert lab.standalone(config=sample).run("enqueue", "q", "a").lines == ["1"]
    assert (prefix / "lib/systemd/system/shardq.service").exists()


def test_the_mirror_s_service_and_sample_settings_copy_a_queue(prefix, lab, node, options):
    sample = prefix / "share/shardq/mirror.conf"
    names = re.findall(r"^#?([\w-]+) = ", sample.read_text(), re.MULTILINE)
    assert "to" in names and {f"--{name}" for name in names} <= options["mirror"]
    unit = (prefix / "lib/systemd/system/shardq-mirror.service").read_text()
    command = re.search(r"^ExecStart=shardq (.*) /etc/shardq/mirror.conf$", unit, re.MULTILINE)[1]
    assert "--to" in node.run(*command.split(), sample, status=2).stderr
    node.run("enqueue", "q", "a")
    mirror = node.spawn(*command.split(), sample, "--to", lab.standalone().servers)
    wait_said(mirror, "q: the copy has caught up")
    mirror.stop()
