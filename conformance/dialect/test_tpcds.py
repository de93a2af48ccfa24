"""The 99 TPC-DS queries under `--dialect duckdb`, against DuckDB. TPCDS_SCALE=1 is a long run."""

import os

import pytest

from harness import duck
from harness.served_lake import Lake

from .answers import Failure, Outcome, compare
from .mismatch import mismatch
from .sessions import DUCKDB

SCALE = float(os.environ.get("TPCDS_SCALE", "0.01"))


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    lake = Lake(tmp_path_factory.mktemp("tpcds"))
    with lake.con as con:
        duck.load(con, "tpcds")
        # dsdgen appends to DuckDB's own storage.
        generated = lake.directory / "generated.duckdb"
        lake.run(
            f"ATTACH {duck.quote(generated)} AS tpcds",
            f"CALL dsdgen(sf = {SCALE}, catalog = 'tpcds')",
        )
        names = lake.value(
            "SELECT list(table_name) FROM duckdb_tables() WHERE database_name = 'tpcds'"
        )
        copies = [f"CREATE TABLE {name} AS FROM tpcds.main.{name}" for name in names]
        lake.run(*copies, "DETACH tpcds")
        generated.unlink()
        assert lake.value("SELECT count(*) FROM store_sales") > 0
        yield lake


@pytest.fixture(scope="module")
def session(lake):
    with lake.serve(*DUCKDB) as session:
        yield session


@pytest.mark.parametrize("number", range(1, 100))
def test_query_agrees(lake, session, number):
    sql = lake.value(f"SELECT query FROM tpcds_queries() WHERE query_nr = {number}")
    # Rows are compared as multisets, since some of the queries' orders have ties.
    comparison = compare(lake.con, session, sql)
    assert not isinstance(comparison.theirs, Failure), comparison.theirs
    assert comparison.outcome is Outcome.AGREES, mismatch(comparison)
