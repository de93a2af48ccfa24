"""Finds the servers that conformance/install-tools provides."""

import os
import shutil
from pathlib import Path

from harness.program import ROOT


def find(program: str) -> Path:
    """The program on PATH, or else in target/tools/bin."""
    places = os.pathsep.join([os.environ.get("PATH", ""), str(ROOT / "target" / "tools" / "bin")])
    found = shutil.which(program, path=places)
    if found is None:
        raise RuntimeError(f"{program} is missing: run conformance/install-tools")
    return Path(found)
