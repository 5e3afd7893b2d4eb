"""Every example in the guide prints what the guide says it prints."""

import os
import re
import subprocess

import pytest
from harness import BINARY, ROOT
from harness.process import environment
from harness.waiting import TIMEOUT_S

GUIDE = (ROOT / "docs" / "work-queues.md").read_text()
EXAMPLES = {
    title: (script, output)
    for title, script, output in re.findall(
        r"^### ([^\n]+)\n.*?```sh\n(.*?)```\n\n```text\n(.*?)```", GUIDE, re.DOTALL | re.MULTILINE
    )
}


@pytest.mark.parametrize("title", ["A job queue", "Ordered webhooks", "An outbox"])
def test_an_example_runs_as_written(node, tmp_path, title):
    script, output = EXAMPLES[title]
    folder = tmp_path / "example"
    folder.mkdir()
    path = f"{BINARY.parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["sh", "-ec", script],
        cwd=folder,
        env=environment({"SHARDQ_SERVER": node.servers, "PATH": path}),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=TIMEOUT_S,
        check=False,
    )
    assert (done.returncode, done.stdout) == (0, output), done.stderr
