"""Statistics and partition values skip the files that cannot match, and no others."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness.served_lake import NO_INLINING, Lake, metric

LONG = "x" * 300

# `typed` gets a file for each n, of ten rows.
TYPED = """
    SELECT n * 10 + i AS id, (n * 2.5 - 5)::DECIMAL(9,2) AS price, (n * 5)::DOUBLE AS ratio,
        'k' || n AS word, DATE '2024-01-01' + n::INTEGER AS day, n = 3 AS flag,
        TIMESTAMP '2024-01-01' + to_hours(n) AS moment, if(n = 7, NULL, 1) AS sparse,
        (9223372036854775800::HUGEINT + n)::UBIGINT AS huge
    FROM range(10) r(i), (SELECT {n} AS n)"""

SETUP = f"""
    CREATE TABLE nans (id INTEGER, v DOUBLE);
    INSERT INTO nans VALUES (1, 1), (2, 'nan');
    INSERT INTO nans VALUES (3, 'nan');
    INSERT INTO nans VALUES (4, 2), (5, 3);

    CREATE TABLE bounded (id INTEGER, v INTEGER);
    INSERT INTO bounded VALUES (1, 1), (2, 2);
    CREATE TABLE unbounded (id INTEGER, v INTEGER);
    INSERT INTO unbounded VALUES (1, 500), (2, NULL);
    INSERT INTO unbounded VALUES (3, NULL);
    CREATE TABLE garbled AS FROM unbounded;
    CREATE TABLE statless AS FROM unbounded;

    CREATE TABLE odd (id INTEGER, s VARCHAR, b BLOB, d DATE, i INTERVAL, t TIMETZ, l INTEGER[]);
    INSERT INTO odd VALUES (1, '{LONG}a', 'z', 'infinity', '1 day', '01:00:00+00', [NULL]);
    INSERT INTO odd VALUES (2, '{LONG}b', '\\x00', '0044-03-15 (BC)', NULL, NULL, NULL);

    CREATE TABLE trimmed AS FROM range(100) r(id);
    DELETE FROM trimmed WHERE id < 10 OR id >= 90;

    CREATE TABLE by_key (id INTEGER, region VARCHAR);
    INSERT INTO by_key VALUES (100, 'eu'), (101, 'us');
    ALTER TABLE by_key SET PARTITIONED BY (region);
    INSERT INTO by_key VALUES (1, 'eu'), (2, 'us'), (3, 'asia'), (4, NULL);

    CREATE TABLE by_year (id INTEGER, day DATE);
    ALTER TABLE by_year SET PARTITIONED BY (year(day));
    INSERT INTO by_year SELECT i, make_date(2020 + i, 6, 1) FROM range(5) r(i);

    CREATE TABLE by_month (id INTEGER, day DATE);
    ALTER TABLE by_month SET PARTITIONED BY (month(day));
    INSERT INTO by_month VALUES (1, '2023-12-31'), (2, '2024-01-01'), (3, '2025-12-01');

    CREATE TABLE by_bucket (id INTEGER, word VARCHAR);
    ALTER TABLE by_bucket SET PARTITIONED BY (bucket(4, id), bucket(2, word));
    INSERT INTO by_bucket SELECT i - 100, 'w' || i % 7 FROM range(200) r(i);

    SET TimeZone = 'Asia/Tokyo';
    CREATE TABLE by_zone (id INTEGER, seen TIMESTAMPTZ);
    ALTER TABLE by_zone SET PARTITIONED BY (year(seen), month(seen), day(seen), hour(seen));
    INSERT INTO by_zone VALUES (1, '2023-12-31 20:00:00+00'), (2, '2023-06-01 00:00:00+00');
    SET TimeZone = 'UTC';

    CREATE TABLE added (id BIGINT, v DOUBLE);
"""


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    lake = Lake(tmp_path_factory.mktemp("pruning"), NO_INLINING)
    lake.run(SETUP, f"CREATE TABLE typed AS {TYPED.format(n=0)}")
    lake.run(*(f"INSERT INTO typed {TYPED.format(n=n)}" for n in range(1, 12)))
    file = lake.directory / "added.parquet"
    pq.write_table(pa.table({"id": [1, 2], "v": [1.0, float("nan")]}), file)
    lake.run(f"CALL ducklake_add_data_files('lake', 'added', '{file}')")

    stats = "ducklake_file_column_stats"
    for table, change in [
        ("unbounded", f"UPDATE {stats} SET min_value = NULL, max_value = NULL"),
        ("garbled", f"UPDATE {stats} SET min_value = 'low', max_value = '1x'"),
        # Without statistics, only the partition values can prune these.
        *((table, f"DELETE FROM {stats}") for table in ("statless", "by_key", "by_year")),
    ]:
        lake.edit(f"{change} WHERE table_id = {lake.table_id(table)}")
    with lake.serve() as reader:
        yield reader


@pytest.mark.parametrize(
    ("table", "condition", "rows", "files"),
    [
        ("typed", "true", 120, 12),
        ("typed", "id = 95", 1, 1),
        ("typed", "id >= 95", 25, 3),  # as text, "100" would sort below "95"
        ("typed", "id < 0", 0, 0),
        ("typed", "id BETWEEN 19 AND 20", 2, 2),
        ("typed", "id IN (5, 115)", 2, 2),
        ("typed", "id = 5 OR word = 'k4'", 11, 2),
        ("typed", "id > 50 AND word = 'k4'", 0, 0),
        ("typed", "price < -2.5", 10, 1),
        ("typed", "ratio = 10", 10, 1),
        # The range of a prefix includes its end, here 'k2'.
        ("typed", "word LIKE 'k1%'", 30, 4),
        ("typed", "day = DATE '2024-01-03'", 10, 1),
        ("typed", "moment >= TIMESTAMP '2024-01-01 10:00:00'", 20, 2),
        ("typed", "flag", 10, 1),
        ("typed", "sparse IS NULL", 10, 1),
        ("typed", "huge > CAST('9223372036854775809' AS DECIMAL(20,0))", 20, 2),
        # The file from before the table was partitioned could hold any region.
        ("by_key", "region = 'eu'", 2, 2),
        ("by_key", "region IS NULL", 1, 2),
        ("by_key", "region IN ('asia', 'us')", 3, 3),
        ("by_year", "day = DATE '2022-06-01'", 1, 1),
        ("by_year", "day >= DATE '2023-03-01'", 2, 2),
    ],
)
def test_only_files_that_can_match_are_opened(reader, table, condition, rows, files):
    sql = f"SELECT * FROM {table} WHERE {condition}"
    assert reader.query(sql).num_rows == rows
    plan = reader.plan(sql)
    assert (metric(plan, "files"), metric(plan, "files_opened")) == (files, files), plan


@pytest.mark.parametrize(
    ("table", "condition", "ids"),
    [
        # Bounds leave out NaN, which sorts highest.
        ("nans", "v > 100", [2, 3]),
        ("nans", "v = CAST('NaN' AS DOUBLE)", [2, 3]),
        ("nans", "v <> 1", [2, 3, 4, 5]),
        ("nans", "NOT (v <= 3)", [2, 3]),
        ("nans", "v < 2", [1]),
        ("added", "v > 100", [2]),
        ("added", "v <> 1", [2]),
        # These tables share their column ids, and only the first has usable bounds.
        ("bounded", "v = 2", [2]),
        ("bounded", "v = 500", []),
        ("unbounded", "v = 500", [1]),
        ("unbounded", "v IS NULL", [2, 3]),
        ("unbounded", "v IS NOT NULL", [1]),
        ("garbled", "v = 500", [1]),
        ("statless", "v = 500", [1]),
        ("statless", "v IS NULL", [2, 3]),
        ("odd", f"s = '{LONG}b'", [2]),
        ("odd", f"s > '{LONG}'", [1, 2]),
        ("odd", "b = CAST('z' AS BYTEA)", [1]),
        ("odd", "d > DATE '9999-01-01'", [1]),
        ("odd", "d < DATE '0001-01-01'", [2]),
        # These report no values, though they have some.
        ("odd", "i IS NOT NULL", [1]),
        ("odd", "i = INTERVAL '1 day'", [1]),
        ("odd", "t IS NOT NULL", [1]),
        ("odd", "l IS NOT NULL", [1]),
        # A month is 1 to 12, so it does not rise with the date.
        ("by_month", "day >= DATE '2023-12-15'", [1, 2, 3]),
        ("by_month", "day < DATE '2024-02-01'", [1, 2]),
        ("by_bucket", "id IN (-100, -1, 0, 1, 99)", [-100, -1, 0, 1, 99]),
        ("by_bucket", "word = 'w3' AND id > 80", [85, 92, 99]),
        # The writer was in Tokyo, where this row is in 2024.
        ("by_zone", "seen = '2023-12-31 20:00:00+00'", [1]),
        ("by_zone", "seen < '2024-01-01 00:00:00+00'", [1, 2]),
    ],
    ids=lambda value: str(value)[:30],
)
def test_no_matching_row_is_pruned(reader, table, condition, ids):
    assert reader.values(f"SELECT id FROM {table} WHERE {condition}") == ids


@pytest.mark.parametrize(
    ("sql", "row"),
    [
        ("SELECT min(id), max(id), min(word), max(word) FROM typed", (0, 119, "k0", "k9")),
        ("SELECT min(id), max(id), count(id) FROM trimmed", (10, 89, 80)),
        ("SELECT min(s), max(s) FROM odd", (f"{LONG}a", f"{LONG}b")),
        ("SELECT min(v), max(v), count(v) FROM unbounded", (500, 500, 1)),
        ("SELECT min(v), isnan(max(v)) FROM nans", (1, True)),
        ("SELECT count(i), count(t) FROM odd", (1, 1)),
    ],
    ids=["typed", "deleted", "cut", "unbounded", "nan", "uncounted"],
)
def test_bounds_are_not_answers_to_min_and_max(reader, sql, row):
    assert reader.rows(sql) == [row]


def test_row_groups_and_pages_are_skipped(tmp_path):
    lake = Lake(tmp_path)
    rows = pa.table({"id": range(100_000), "v": range(100_000)})
    layouts = {
        "grouped": {"row_group_size": 5000},
        # DuckDB writes no page index, but a registered file can have one.
        "paged": {"write_page_index": True, "data_page_size": 8000, "use_dictionary": False},
    }
    for table, layout in layouts.items():
        pq.write_table(rows, tmp_path / f"{table}.parquet", **layout)
        lake.run(
            f"CREATE TABLE {table} (id BIGINT, v BIGINT)",
            f"CALL ducklake_add_data_files('lake', '{table}', '{tmp_path}/{table}.parquet')",
            f"DELETE FROM {table} WHERE id = 72001",
        )
    with lake.serve() as reader:
        for table in layouts:
            sql = f"SELECT v FROM {table} WHERE id BETWEEN 72000 AND 72002"
            assert reader.values(sql) == [72000, 72002]
            assert 0 < metric(reader.plan(sql), "file_rows_read") <= 5000, table


def test_bounds_in_another_form_than_the_values_prune_nothing(tmp_path):
    lake = Lake(tmp_path)
    rows = pa.table({"id": [1, 2], "b": [b"AB", b"CD"], "g": pa.array([0.7, 0.7], pa.float32())})
    pq.write_table(rows, tmp_path / "added.parquet")
    lake.run(
        "CREATE TABLE added (id BIGINT, b BLOB, g DOUBLE)",
        f"CALL ducklake_add_data_files('lake', 'added', '{tmp_path}/added.parquet')",
        "CREATE TABLE lossy (id BIGINT, h HUGEINT)",
        "ALTER TABLE lossy SET PARTITIONED BY (h)",
        "INSERT INTO lossy SELECT 1, 9007199254740993 FROM range(20)",
    )
    with lake.serve() as reader:
        assert reader.values("SELECT id FROM added WHERE b = 'AB'::BYTEA") == [1]
        assert reader.values("SELECT id FROM added WHERE g < 0.7") == [1, 2]
        (stored,) = reader.values("SELECT DISTINCT h FROM lossy")
        assert reader.values(f"SELECT count(*) FROM lossy WHERE h = {stored}") == [20]
