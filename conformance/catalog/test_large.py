"""Few rows and many are planned and sent in different ways. SQLite must agree with each."""

import sqlite3
from contextlib import closing

import pytest

from harness import ipc, program, protocol
from harness.messages import pb

FILES, TABLES, COLUMNS = 80_000, 600, 16
GROW = f"""
CREATE TEMP TABLE numbers AS
WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i < {FILES - 1})
SELECT i FROM n;
INSERT INTO ducklake_table (table_id, table_uuid, begin_snapshot, schema_id, table_name)
SELECT 1000 + i, '00000000-0000-0000-0000-000000000000', 0, 0, 'wide_' || i
FROM numbers WHERE i < {TABLES};
INSERT INTO ducklake_column
    (column_id, begin_snapshot, table_id, column_order, column_name, column_type)
SELECT i % {COLUMNS}, 0, 1000 + i / {COLUMNS}, -i, 'c' || i, 'int64'
FROM numbers WHERE i < {TABLES * COLUMNS};
INSERT INTO ducklake_data_file
    (data_file_id, table_id, begin_snapshot, end_snapshot, path, record_count, file_size_bytes)
SELECT 10000 + i, 1000 + i * 13 % {TABLES + 9}, i % 11, nullif(i % 3, 0),
       'file-' || (i * 31 % 1009), nullif(i * 17 % 101, 5), i FROM numbers;
"""
JOINED = "ducklake_data_file f {} JOIN ducklake_table t ON t.table_id = f.table_id"
QUERIES = [
    "SELECT data_file_id, path FROM {files} ORDER BY 1",
    "SELECT data_file_id FROM {files} ORDER BY path DESC, 1 LIMIT 7 OFFSET 3",
    "SELECT * FROM (SELECT data_file_id AS id FROM {files} ORDER BY 1 DESC LIMIT 40) s"
    " WHERE id % 2 = 0 ORDER BY id",
    "SELECT count(*), count(end_snapshot), sum(record_count), max(path) FROM {files}",
    "SELECT count(DISTINCT path), count(*) FILTER (WHERE record_count > 50) FROM {files}",
    "SELECT begin_snapshot, end_snapshot, min(record_count) FROM {files}"
    " GROUP BY 1, 2 ORDER BY 1, 2 DESC NULLS FIRST",
    "SELECT path, count(*) FROM {files} GROUP BY 1 HAVING sum(record_count) > 60 ORDER BY 1",
    "SELECT coalesce(end_snapshot, 2 + 3), count(*) FROM {files} AND begin_snapshot BETWEEN 2 AND 6"
    " AND NOT (record_count IN (1, 2) OR path LIKE '%7') GROUP BY 1 ORDER BY 1",
    "SELECT count(*), max(path) FROM {files} AND 1 = 0",
    "SELECT path FROM {files} LIMIT 0",
    "SELECT max(data_file_id) FROM {files} AND record_count = NULL",
    "SELECT count(*) FROM ducklake_table t, {files} AND t.table_id = f.table_id",
    "SELECT path, path AS again, count(*) FROM {files} GROUP BY 1, 2 ORDER BY 1",
    "SELECT t.path, t.path AS again, f.path AS other FROM ducklake_table t, {files}"
    " AND t.table_id = f.table_id GROUP BY 1, 2, 3 ORDER BY 3, 1 NULLS FIRST",
    "SELECT count(*) FROM {files} HAVING 1 = 2",
    "SELECT * FROM (SELECT sum(record_count) FROM {files}) total WHERE 0 = 1",
    "SELECT * FROM (SELECT 'x' AS kind, count(*) FROM {files}) total WHERE kind = 'y'",
    "SELECT count(*) FROM ducklake_table t JOIN ducklake_data_file f"
    " ON t.table_id = f.table_id AND f.record_count > t.table_id - 1000 WHERE {filter}",
    "SELECT count(*) FROM ducklake_table t LEFT JOIN ducklake_data_file f"
    " ON t.table_id = f.table_id WHERE {filter} AND f.table_id >= 1000"
    " AND CAST(replace(f.path, 'file-', '') AS BIGINT) > 5",
    *(
        f"SELECT {outputs} FROM {JOINED.format(kind)} AND t.table_id % 2 = 1"
        f" WHERE {{filter}} {rest}"
        for kind in ("", "LEFT", "RIGHT", "FULL")
        for outputs, rest in [
            ("data_file_id, table_name", "ORDER BY 1 DESC LIMIT 300"),
            ("table_name, count(*), sum(record_count)", "GROUP BY 1 ORDER BY 1 NULLS LAST"),
        ]
    ),
]


@pytest.fixture(scope="module")
def imported(lake, tmp_path_factory):
    source = lake.copy_catalog(tmp_path_factory.mktemp("large"))
    with closing(sqlite3.connect(source)) as lite:
        lite.executescript(GROW)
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
