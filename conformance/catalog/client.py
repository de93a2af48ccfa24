"""What a user of the command line sees: a failure, and the files afterwards."""

import re
from pathlib import Path

from harness import program


def failure(*args: object, cwd: Path | None = None) -> str:
    """Runs a command that has to fail, and returns its one line of complaint."""
    done = program.run(*args, check=False, cwd=cwd, timeout=60)
    assert (done.returncode, done.stdout) == (1, ""), done
    assert re.fullmatch(r"lakeflight: [^\n]+\n", done.stderr), done.stderr
    return done.stderr


def tree(directory: Path) -> dict[Path, bytes | None]:
    """Everything under a directory, to show that a command left it alone."""
    return {path: path.read_bytes() if path.is_file() else None for path in directory.rglob("*")}
