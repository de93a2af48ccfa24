"""Few rows and many are planned and sent in different ways. SQLite must agree with each."""

import sqlite3
from contextlib import closing

import pytest

from harness import duck, ipc, program, protocol
from harness.messages import pb

from .large import COLUMNS, GROW, QUERIES, TABLES


@pytest.fixture(scope="module")
def imported(lake, tmp_path_factory):
    source = lake.copy_catalog(tmp_path_factory.mktemp("large"))
    duck.edit(source, GROW)
    program.run("import", source, source.parent / "catalog")
    return source.parent / "catalog"


@pytest.fixture(scope="module")
def large(imported):
    with (
        closing(sqlite3.connect(imported.parent / "lake.sqlite")) as lite,
        program.serve(imported) as server,
        server.session() as sql,
    ):
        yield lite, sql, server


@pytest.mark.parametrize("filter", ["f.table_id IN (1003, 1004, 1605)", "f.file_size_bytes > 9"])
@pytest.mark.parametrize("query", QUERIES)
def test_narrow_and_wide_queries(large, query, filter):
    lite, sql, _ = large
    query = query.format(files=f"ducklake_data_file f WHERE {filter}", filter=filter)
    assert sql.rows(query) == lite.execute(query).fetchall()


@pytest.mark.parametrize(
    "query",
    [
        "SELECT count(*) FROM ducklake_data_file",
        "SELECT max(data_file_id), min(path) FROM ducklake_data_file",
        "SELECT max(snapshot_id) FROM ducklake_snapshot",
    ],
)
def test_totals_of_a_whole_table(large, query):
    lite, sql, _ = large
    assert sql.rows(query) == lite.execute(query).fetchall()


@pytest.mark.parametrize(
    "filter", ["NULL IS NOT NULL OR table_id = 1003", "NOT (table_id <> 1003)", "1003 = table_id"]
)
def test_a_filter_that_simplifies_to_a_key_reads_only_its_range(large, filter):
    _, sql, _ = large
    plan = "EXPLAIN SELECT path FROM ducklake_data_file WHERE "
    assert sql.rows(plan + filter)[-1] == sql.rows(plan + "table_id = 1003")[-1]


def test_a_join_whose_filter_drops_every_match_ends_at_the_timeout(imported):
    endless = """WITH few AS (SELECT * FROM ducklake_data_file WHERE table_id < 1200)
        SELECT count(*) FROM few a JOIN few b
        ON a.begin_snapshot / 100 = b.begin_snapshot / 100
        AND a.data_file_id + b.data_file_id < 0"""
    with (
        program.serve(imported, "--query-timeout", "1s") as server,
        server.session() as sql,
    ):
        assert sql.refusal(endless).code == "DeadlineExceeded"


@pytest.mark.parametrize("filter", ["", "WHERE table_id = 1003"])
def test_an_aggregate_gets_the_order_that_it_asks_for(large, filter):
    lite, sql, _ = large
    rows = f"FROM ducklake_data_file {filter}"
    ids = [id for (id,) in lite.execute(f"SELECT data_file_id {rows} ORDER BY 1 DESC")]
    assert sql.rows(f"SELECT array_agg(data_file_id ORDER BY data_file_id DESC) {rows}") == [(ids,)]


def test_listings_that_take_several_messages(large):
    _, sql, server = large
    expected = {
        f"wide_{table}": [f"c{table * COLUMNS + column}" for column in reversed(range(COLUMNS))]
        for table in range(TABLES)
    }
    with protocol.Client(server.url) as raw:
        wanted = pb.CommandGetTables(table="wide%", include_schema=True)
        tables = raw.run(wanted)
    assert tables["table_schema"].num_chunks > 1
    listed = {
        row["table_name"]: ipc.schema(row["table_schema"]).names for row in tables.to_pylist()
    }
    assert listed == expected
    columns = sql.rows(
        "SELECT table_name, array_agg(column_name ORDER BY ordinal_position)"
        " FROM information_schema.columns WHERE table_name LIKE 'wide%' GROUP BY 1"
    )
    assert dict(columns) == expected
