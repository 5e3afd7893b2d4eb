"""openapi.json against the server: it has every route, and Schemathesis finds no disagreement."""

import json
import re
import sys
from pathlib import Path

from harness import ROOT

CHECKS = [
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_schema_conformance",
]
# Most requests go to a queue and a group that exist, and no poll waits, whatever was drawn.
HOOKS = """
import schemathesis

@schemathesis.hook
def before_call(context, case, kwargs):
    names = case.path_parameters or {}
    if case.method != "DELETE" and sum(map(ord, str(names))) % 4:
        names.update({name: "known" for name in ("queue", "group") if name in names})
    if isinstance(case.body, dict):
        for name in "wait", "rate", "max_bytes":
            case.body.pop(name, None)
"""


def test_the_document_has_exactly_the_routes_of_the_server(api):
    folder = ROOT / "gateway" / "http"
    document = api.get("openapi.json")
    assert document == json.loads((folder / "openapi.json").read_text())
    described = {
        (method.upper(), path.removeprefix("/v1/"))
        for path, item in document["paths"].items()
        for method in item
        if method != "parameters"
    }
    assert described == set(re.findall(r'{"([A-Z]+)", "(\S+)"', (folder / "routes.c").read_text()))


def test_schemathesis_finds_no_answer_that_the_document_does_not_allow(api):
    api.put("queues/known", partitions=2, max_deliveries=1, retain=3600)
    api.put("queues/known/groups/known")
    api.enqueue("known", *"abcdefgh", key="k", headers={"a": "b"})
    api.receive("known")
    lab = api.node.lab
    (lab.folder / "hooks.py").write_text(HOOKS)
    command = [
        *("env", "--chdir", lab.folder, Path(sys.executable).with_name("schemathesis"), "run"),
        f"http://{api.node.http}/v1/openapi.json",
        *("--seed", "17", "--max-examples", "12", "--phases", "examples,fuzzing"),
        *("--checks", ",".join(CHECKS), "--suppress-health-check", "all", "--no-shrink"),
        *("--request-timeout", "60", "--warnings", "off", "--no-color"),
    ]
    env = {"SCHEMATHESIS_HOOKS": "hooks", "PYTHONPATH": str(lab.folder), "NO_PROXY": "*"}
    run = lab.spawn(*command, env=env, name="schemathesis")
    assert run.wait(timeout=600) == 0, "\n".join(run.lines) + run.log
    assert any(re.search(r"\d{3} generated", line) for line in run.lines), run.lines
