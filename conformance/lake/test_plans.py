"""How much work a query takes: counts from the catalog, early limits, streaming and spills."""

import re

import pyarrow.compute as pc
import pytest

from harness.served_lake import Lake, metric

FILES = 200
WIDE_ROWS = 300_000
"""At 416 bytes each, these are about twice the memory budget."""

SETUP = f"""
    CREATE TABLE many (id BIGINT, part BIGINT);
    ALTER TABLE many SET PARTITIONED BY (part);
    INSERT INTO many SELECT id, id // 500 FROM range({FILES * 500}) r(id);

    CREATE TABLE mixed AS FROM range(20) r(id);
    INSERT INTO mixed VALUES (20), (21), (22);
    DELETE FROM mixed WHERE id = 22;

    CREATE TABLE updated AS SELECT id, 0 AS v FROM range(40) r(id);
    UPDATE updated SET v = 1 WHERE id < 20;
    DELETE FROM updated WHERE id >= 38;

    CREATE TABLE long AS SELECT id % 10 AS id FROM range(50000) r(id);
    CREATE TABLE empty (id BIGINT);
    CREATE TABLE merged AS FROM range(20) r(id);
"""


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    lake = Lake(tmp_path_factory.mktemp("plans"))
    before = lake.run(SETUP)
    lake.run(
        "INSERT INTO merged FROM range(20, 50)",
        "CALL ducklake_merge_adjacent_files('lake', 'merged')",
    )
    assert (len(lake.files("merged")), len(lake.files("many"))) == (1, FILES)
    with lake.serve() as reader:
        yield reader, before


@pytest.mark.parametrize(
    ("table", "rows"), [("many", FILES * 500), ("mixed", 22), ("empty", 0), ("merged", 50)]
)
def test_an_exact_count_opens_no_file(served, table, rows):
    reader, _ = served
    assert reader.values(f"SELECT count(*) FROM {table}") == [rows]
    plan = reader.plan(f"SELECT count(*) FROM {table}")
    assert not re.search(r"files_opened=[1-9]", plan), plan


def test_a_count_that_the_catalog_overstates_is_still_right(served):
    reader, before = served
    assert reader.values("SELECT count(*) FROM updated") == [38]
    assert reader.values(f"SELECT count(*) FROM merged AT (VERSION => {before})") == [20]


@pytest.mark.parametrize(
    ("condition", "most"),
    # The last leaves so few files that they make one partition, on any number of cores.
    [("true", 10), ("id % 2 = 0", 20), ("id % 2 = 0 AND part < 50", 10)],
)
def test_a_limit_opens_a_few_files(served, condition, most):
    reader, _ = served
    sql = f"SELECT id FROM many WHERE {condition} LIMIT 100"
    assert len(set(reader.values(sql))) == 100
    plan = reader.plan(sql)
    # With a filter, each partition may have read ahead before the limit is reached.
    assert 1 <= metric(plan, "files_opened") <= most, plan


def test_a_limit_leaves_the_filter_of_a_long_file_on_every_core(served):
    sql = "SELECT id FROM long WHERE md5(id::VARCHAR) = '0'"
    whole, limited = (served[0].plan(own) for own in (sql, f"{sql} LIMIT 1"))
    assert ("RoundRobin" in limited) == ("RoundRobin" in whole)


def test_explain_names_the_table_its_files_and_its_inlined_rows(served):
    plan = "\n".join(row[-1] for row in served[0].rows("EXPLAIN SELECT * FROM mixed"))
    assert re.search(r"LakeScan table=main.mixed, snapshot=\d+, files=1 of 1, inlined_rows=2", plan)


@pytest.mark.parametrize("tables", ["many JOIN mixed", "mixed JOIN many"])
def test_row_counts_put_the_small_table_on_a_joins_build_side(served, tables):
    plan = served[0].plan(f"SELECT part FROM {tables} USING (id)")
    assert re.findall(r"LakeScan table=main\.(\w+)", plan) == ["mixed", "many"], plan


def test_a_result_streams(served):
    """Ten billion rows: the first can only arrive if nothing waits for the last."""
    reader, _ = served
    with reader.server.connect(autocommit=True) as connection, connection.cursor() as cursor:
        cursor.execute("SELECT a.id AS left_id, b.id AS right_id FROM many a, many b")
        assert any(batch.num_rows for batch in cursor.fetch_record_batch())
        assert reader.values("SELECT count(*) FROM mixed") == [22]


@pytest.fixture(scope="module")
def cramped(tmp_path_factory):
    lake = Lake(tmp_path_factory.mktemp("spills"))
    lake.run(
        "CALL lake.set_option('parquet_row_group_size', 10240)",
        f"""CREATE TABLE wide AS
            SELECT id, id * 7919 % {WIDE_ROWS} AS shuffled, repeat(md5(id::VARCHAR), 13) AS padding
            FROM range({WIDE_ROWS}) r(id)""",
    )
    with lake.serve("--query-memory", "64MiB") as reader:
        yield lake, reader


def test_a_large_sort_spills(cramped):
    _, reader = cramped
    sql = "SELECT shuffled, padding FROM wide ORDER BY shuffled"
    answer = reader.query(sql)
    assert answer["shuffled"].to_pylist() == list(range(WIDE_ROWS))
    assert pc.count_distinct(answer["padding"]).as_py() == WIDE_ROWS
    assert metric(reader.plan(sql), "spill_count") > 0


def test_a_large_join_spills(cramped):
    lake, reader = cramped
    sql = """
        SELECT count(*) AS pairs, count(CASE WHEN a.padding < b.padding THEN 1 END) AS rising
        FROM wide a JOIN wide b ON a.id = b.shuffled"""
    reader.check(sql, lake.answer(sql))
    assert metric(reader.plan(sql), "spill_count") > 0
