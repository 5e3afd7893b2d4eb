"""The `sh` blocks of docs/security.md, as one script, with a network and processes of its own."""

import os
import re

import pytest
from harness import BINARY, ROOT, Host

from chaos import network


@pytest.mark.release
@pytest.mark.skipif(not network.available(), reason="network namespaces need root")
def test_the_guide_leads_to_a_secured_cluster(lab):
    guide = (ROOT / "docs" / "security.md").read_text()
    script = "".join(re.findall(r"^```sh\n(.*?)^```", guide, re.DOTALL | re.MULTILINE))
    shell = lab.spawn(
        *("unshare", "--pid", "--kill-child", f"--wd={lab.folder}", "bash", "-ec", script),
        host=Host("127.0.0.1", network.Network(lab).add_host().enter),
        env={"PATH": f"{BINARY.parent}:{os.environ['PATH']}"},
    )
    assert shell.finish() == re.findall(r"# prints (.*)", script) == ["1", "hello", "ok"]
    assert re.search(r"# (lacks .*)", script)[1] in shell.log
