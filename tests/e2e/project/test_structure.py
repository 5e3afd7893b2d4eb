"""scripts/structure finds each kind of breach, in a small tree of its own."""

import json
import subprocess

import pytest
from harness import ROOT

TREE = {
    "docs/architecture.md": """
| `base/` | memory | |
| `proto/` | frames | base's headers |
| `cluster/` | decisions | base |
| `server/` | sockets | all above |
""",
    ".dockerignore": "*\n!base/\n!proto/\n!cluster/\n!server/\n!new/",
    "base/one.h": "int one(void);",
    "base/one.c": "int one(void) { return 1; }",
    "base/now.c": "#include <time.h>\nlong now(void) { return time(0); }",
    "proto/two.h": "int two(void);",
    "proto/two.c": '#include "base/one.h"\nint two(void) { return 2; }',
    "cluster/node.c": '#include "base/one.h"\nint step(void) { return one(); }',
    "server/loop.c": "long now(void); int step(void); long turn(void) { return now() + step(); }",
}


def verdict(root, files):
    build = root / "build"
    build.mkdir()
    for name, text in files.items():
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_text(text + "\n")
    entries = []
    for source in root.glob("*/*.c"):
        command = ["cc", f"-I{root}", "-o", f"{source.stem}.o", "-c", str(source)]
        subprocess.run(command, cwd=build, check=True)
        entries.append({"directory": str(build), "file": str(source), "command": " ".join(command)})
    (build / "compile_commands.json").write_text(json.dumps(entries))
    command = [ROOT / "scripts/structure", build, "--root", root]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    return done.returncode, done.stdout


CYCLE = {
    "server/a.c": "int b(void); int a(void) { return b(); }",
    "server/b.c": "int a(void); int b(void) { return a(); }",
}
EXPLAINED = {
    "docs/architecture.md": TREE["docs/architecture.md"] + "| `server/a.c`, `server/b.c` | Why |"
}


@pytest.mark.parametrize(
    ("files", "status", "output"),
    [
        (CYCLE, 1, "these files call each other in a circle: server/a.c, server/b.c"),
        (CYCLE | EXPLAINED, 0, "7 files keep the rules"),
        (EXPLAINED, 1, "these files are listed as a cycle, and are none: server/a.c, server/b.c"),
    ],
)
def test_the_cycles_are_exactly_those_that_are_explained(tmp_path, files, status, output):
    assert verdict(tmp_path, TREE | files) == (status, output + "\n")


def test_a_tree_that_keeps_the_rules_passes(tmp_path):
    assert verdict(tmp_path, TREE) == (0, "5 files keep the rules\n")


@pytest.mark.parametrize(
    ("name", "text", "complaint"),
    [
        ("cluster/x.h", '#include "proto/two.h"', "cluster/x.h includes a header of proto/"),
        ("proto/x.c", "int one(void); int x(void) { return one(); }", "links one of base/one.c"),
        (".dockerignore", "*\n!base/\n!proto/\n!cluster/", "keeps server/ from the image"),
        ("new/x.c", "int x;", "new/ has no row"),
        ("cluster/x.c", "int close(int); int x(void) { return close(0); }", "x.c uses close"),
        ("cluster/x.c", "long now(void); long x(void) { return now(); }", "base/now.c uses time"),
    ],
)
def test_a_breach_is_named(tmp_path, name, text, complaint):
    status, output = verdict(tmp_path, TREE | {name: text})
    assert status == 1
    (line,) = output.splitlines()
    assert complaint in line
