"""Kills the program part-way. Moments are counted in the files that it has made, not in seconds,
so that they spread over its work on a machine of any speed."""

import os
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from random import Random

from harness import program

Process = subprocess.Popen[bytes]


@contextmanager
def started(*args: object) -> Iterator[Process]:
    """Runs a command, and sends it SIGKILL when the block ends."""
    process = subprocess.Popen(
        [program.BINARY, *map(str, args)],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        env=program.environment(),
    )
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def wait_until(probe: Callable[[], object], process: subprocess.Popen) -> None:
    """Returns within a millisecond or so of the probe being true, or of the process ending."""
    deadline = time.monotonic() + 120
    while not probe() and process.poll() is None:
        if time.monotonic() > deadline:
            raise TimeoutError(f"{process.args!r} makes no progress")
        time.sleep(0.001)


def file_count(catalog: Path) -> int:
    return sum(len(files) for _, _, files in os.walk(catalog))


def files_made(catalog: Path, *args: object) -> int:
    """Runs a command to its end."""
    before = file_count(catalog)
    program.run(*args)
    return file_count(catalog) - before


def linger(rng: Random) -> None:
    """Moves a kill from the start of a write to somewhere in it, or after it."""
    time.sleep(rng.choice([0, 0.003, 0.03]) * rng.random())


def interrupt(rng: Random, catalog: Path, files: int, *args: object) -> bool:
    """Kills a command once it has made up to `files` files. False if it succeeded before that."""
    enough = file_count(catalog) + rng.randint(1, files)
    with started(*args) as process:
        wait_until(lambda: file_count(catalog) >= enough, process)
        linger(rng)
    assert process.returncode in (0, -9), f"{args} exited with {process.returncode}"
    return process.returncode != 0
