"""Sync, backup, verify, repair and upgrade. `pytest -s` prints what the seeded tests counted.

For a longer run:

    CONFORMANCE_SYNC_SEEDS    how many histories to follow from each kind of source (1)
    CONFORMANCE_SYNC_STEPS    the steps of each (25)
    CONFORMANCE_KILLS         how often to kill each of import, sync, restore and upgrade (8)
    CONFORMANCE_KILL_SEED     chooses the moments (0)
"""

from dataclasses import dataclass
from pathlib import Path

import duckdb
import pytest

from harness import duck, program

pytest.register_assert_rewrite(f"{__package__}.commands")


@dataclass
class Lake:
    con: duckdb.DuckDBPyConnection
    directory: Path

    @property
    def file(self):
        return self.directory / "lake.sqlite"

    @property
    def source(self):
        return f"sqlite:{self.file}"

    @property
    def catalog(self):
        return self.directory / "catalog"


@pytest.fixture
def lake(tmp_path):
    """A SQLite lake, imported and still open. Its table `t` has 0 to 39 in two files, less 20."""
    with duck.sqlite_lake(tmp_path / "lake") as con:
        con.execute("""
            CREATE TABLE t AS SELECT range AS n FROM range(20);
            INSERT INTO t FROM range(20, 40);
            DELETE FROM t WHERE n = 20""")
        made = Lake(con, tmp_path / "lake")
        program.run("import", made.source, made.catalog)
        yield made
