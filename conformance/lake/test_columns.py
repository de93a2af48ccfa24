"""Names, ids and defaults: a stored value reaches the column that it was written to."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness.served_lake import NO_INLINING, Lake

EXPIRE_ALL = "CALL ducklake_expire_snapshots('lake', older_than => now() + INTERVAL 1 DAY)"

SETUP = """
    CREATE TABLE later (id INTEGER);
    INSERT INTO later VALUES (1), (2);
    ALTER TABLE later ADD COLUMN score INTEGER DEFAULT 7;
    ALTER TABLE later ADD COLUMN word VARCHAR DEFAULT 'NULL';
    ALTER TABLE later ADD COLUMN nothing VARCHAR;
    ALTER TABLE later ALTER score SET DEFAULT 8;
    INSERT INTO later VALUES (3, 100, 'w', 'n');
    INSERT INTO later (id, word) VALUES (4, 'w');

    CREATE TABLE swapped (id INTEGER, a INTEGER, b INTEGER, s STRUCT(x INTEGER, y INTEGER));
    INSERT INTO swapped VALUES (1, 10, 20, {x: 30, y: 40}), (2, NULL, NULL, NULL);
    ALTER TABLE swapped RENAME a TO spare;
    ALTER TABLE swapped RENAME b TO a;
    ALTER TABLE swapped RENAME spare TO b;
    ALTER TABLE swapped DROP COLUMN s.x;
    ALTER TABLE swapped ADD COLUMN s.x INTEGER;

    CREATE TABLE replaced (id INTEGER, v INTEGER);
    INSERT INTO replaced VALUES (1, 5), (2, 6);
    ALTER TABLE replaced DROP COLUMN v;
    ALTER TABLE replaced ADD COLUMN v INTEGER;

    CREATE TABLE widened (id INTEGER, n TINYINT, f FLOAT, d DATE);
    INSERT INTO widened VALUES (1, 127, 0.1, '2024-02-29');
    ALTER TABLE widened ALTER n TYPE BIGINT;
    ALTER TABLE widened ALTER f TYPE DOUBLE;
    ALTER TABLE widened ALTER d TYPE TIMESTAMP;
    INSERT INTO widened VALUES (2, 9000000000, 0.1, '2024-02-29 12:00:00');

    CREATE TABLE "MixedCase" (id INTEGER, "Total" INTEGER, "Ä" INTEGER, "ä" INTEGER, "a.b" INTEGER);
    INSERT INTO "MixedCase" VALUES (1, 2, 3, 4, 5);

    CREATE TABLE clashing (id INTEGER, file_row_number INTEGER, filename VARCHAR, pos INTEGER);
    INSERT INTO clashing VALUES (1, 50, 'mine', 60), (2, 0, 'also mine', 0);
"""


@pytest.fixture(scope="module", params=["", NO_INLINING], ids=["inlined", "parquet"])
def reader(request, tmp_path_factory):
    lake = Lake(tmp_path_factory.mktemp("columns"), request.param)
    lake.run(SETUP)
    with lake.serve() as reader:
        yield reader


@pytest.mark.parametrize(
    ("sql", "rows"),
    [
        ("SELECT id FROM later WHERE score = 7", [(1,), (2,)]),
        ("SELECT count(*) FROM later WHERE score = 7", [(2,)]),
        ("SELECT id FROM later WHERE score = 8", [(4,)]),
        ("SELECT id FROM later WHERE score IS NULL", []),
        ("SELECT min(score), max(score), count(score) FROM later", [(7, 100, 4)]),
        ("SELECT id FROM later WHERE word = 'NULL'", [(1,), (2,)]),
        ("SELECT id FROM later WHERE nothing IS NULL", [(1,), (2,), (4,)]),
        ("SELECT a, b, s FROM swapped WHERE a = 20", [(20, 10, {"y": 40, "x": None})]),
        ("SELECT id FROM swapped WHERE b = 20", []),
        ("SELECT id FROM swapped WHERE s IS NULL", [(2,)]),
        ("SELECT id FROM swapped WHERE s['x'] = 30", []),
        ("SELECT id, v FROM replaced WHERE v IS NULL", [(1, None), (2, None)]),
        ("SELECT id FROM replaced WHERE v = 5", []),
        ("SELECT id FROM widened WHERE n < 9000000000", [(1,)]),
        # As a float, 0.1 is a little above the double 0.1, though its bounds read "0.1".
        ("SELECT id FROM widened WHERE f > CAST('0.1' AS DOUBLE)", [(1,)]),
        ("SELECT id FROM widened WHERE d < TIMESTAMP '2024-02-29 06:00:00'", [(1,)]),
        ('SELECT total, "TOTAL" + 0, "Ä", "ä", "a.b" FROM mixedcase', [(2, 2, 3, 4, 5)]),
        ("SELECT * FROM clashing WHERE file_row_number = 50", [(1, 50, "mine", 60)]),
        (
            "SELECT t.table_name, l.id FROM later l, ducklake.tables t"
            " WHERE l.score = 100 AND t.table_id = l.id - 2",
            [("later", 3)],
        ),
    ],
)
def test_query(reader, sql, rows):
    assert sorted(reader.rows(sql)) == rows


def test_a_live_file_whose_first_snapshot_has_expired(tmp_path):
    lake = Lake(tmp_path)
    first = lake.run("CREATE TABLE t AS FROM range(20) r(id)")
    lake.run("INSERT INTO t VALUES (20)", "DELETE FROM t WHERE id < 12", "CREATE SCHEMA s")
    lake.run(EXPIRE_ALL, "CALL ducklake_cleanup_old_files('lake', cleanup_all => true)")
    with lake.serve() as reader:
        assert reader.values("SELECT id FROM t") == list(range(12, 21))
        assert reader.values("SELECT count(*) FROM t") == [9]
        assert reader.refusal(f"SELECT * FROM t AT (VERSION => {first})").code == "OutOfRange"


def test_rename_then_expiry(tmp_path):
    lake = Lake(tmp_path)
    lake.run(
        "CREATE TABLE old AS SELECT id, id * 2 AS before FROM range(20) r(id)",
        "INSERT INTO old VALUES (20, 40)",
        "ALTER TABLE old RENAME TO new",
        "ALTER TABLE new RENAME before TO after",
        "INSERT INTO new VALUES (21, 42)",
        EXPIRE_ALL,
    )
    with lake.serve() as reader:
        assert sorted(reader.rows("SELECT id, after FROM new")) == [(n, n * 2) for n in range(22)]
        assert reader.refusal("SELECT * FROM old").code == "NotFound"


def test_a_registered_file_is_read_by_its_mapping_and_path(tmp_path):
    lake = Lake(tmp_path)
    file = tmp_path / "region=a%20b" / "day=2024-02-29" / "part.parquet"
    file.parent.mkdir(parents=True)
    point = pa.array([{"y": 2, "x": 1}], pa.struct({"y": pa.int16(), "x": pa.int32()}))
    pq.write_table(pa.table({"point": point, "ID": [5], "tags": [["t"]]}), file)
    lake.run(
        "CREATE TABLE t (id BIGINT, region VARCHAR, day DATE, tags VARCHAR[],"
        " point STRUCT(x INTEGER, y INTEGER))",
        f"CALL ducklake_add_data_files('lake', 't', '{file}', hive_partitioning => true)",
        "ALTER TABLE t RENAME COLUMN point.x TO east",
        "ALTER TABLE t RENAME region TO area",
    )
    with lake.serve() as reader:
        for condition in ("true", "day = DATE '2024-02-29'", "area = 'a b'"):
            sql = f"SELECT * FROM t WHERE {condition}"
            expected = lake.answer("SELECT * FROM t").select(sql)
            assert expected.rows
            reader.check(sql, expected)


def test_a_file_with_neither_ids_nor_mapping_is_read_by_position(tmp_path):
    lake = Lake(tmp_path)
    pq.write_table(pa.table({"a": [1], "b": [2]}), tmp_path / "plain.parquet")
    lake.run(
        "CREATE TABLE t (a BIGINT, b BIGINT)",
        f"CALL ducklake_add_data_files('lake', 't', '{tmp_path}/plain.parquet')",
        "ALTER TABLE t RENAME a TO first",
    )
    lake.edit("UPDATE ducklake_data_file SET mapping_id = NULL")
    with lake.serve() as reader:
        assert reader.rows("SELECT first, b FROM t") == [(1, 2)]
