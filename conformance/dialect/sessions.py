"""Serves one lake twice, since typed SQL and stored views are read under different dialects."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from harness import program
from harness.adbc import Session
from harness.served_lake import Lake, reading

DUCKDB = ("--dialect", "duckdb")


class Sessions(NamedTuple):
    typed: Session
    """On the server that was given the flags."""
    default: Session
    """On a server with no flags."""


@contextmanager
def sessions_on(lake: Lake, flags: Sequence[str] = DUCKDB) -> Iterator[Sessions]:
    """Imports afresh, so that a lake that is kept holds nothing that an older build wrote."""
    with tempfile.TemporaryDirectory() as scratch:
        catalog = Path(scratch) / "catalog"
        program.run("import", f"sqlite:{lake.directory / 'lake.sqlite'}", catalog)
        with reading(catalog, *flags) as typed, reading(catalog) as default:
            yield Sessions(typed, default)
