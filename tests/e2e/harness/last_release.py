"""The parts of a version of shardq: this build, or the last release as scripts/test builds it."""

from dataclasses import dataclass
from pathlib import Path

from harness.commands import BINARY, ROOT


@dataclass(frozen=True)
class Version:
    program: Path
    source: Path

    @property
    def python_env(self):
        """Makes `import shardq` find this version's package."""
        return {"PYTHONPATH": str(self.source / "client" / "python")}


FOLDER = ROOT / "build-last-release"
THIS_BUILD = Version(BINARY, ROOT)
RELEASED = Version(FOLDER / "build" / "shardq", FOLDER)
# The released chaos load, which is linked to libshardq.so.
RELEASED_LOAD = FOLDER / "build" / "chaos_load"
