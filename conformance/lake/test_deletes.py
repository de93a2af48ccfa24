"""Deletes are a set union of file positions, however they are stored and the file is scanned."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness.served_lake import METADATA, Lake, metric

BIG = 150_000


def ids(reader, source):
    """The table's ids, once its count is known to agree with its scan."""
    found = reader.values(f"SELECT id FROM {source}")
    assert reader.values(f"SELECT count(*) FROM {source}") == [len(found)]
    return found


def mark(lake, table, positions):
    """Adds inlined delete marks to a table's only file, as of the latest snapshot."""
    table_id, head = lake.table_id(table), lake.run()
    lake.edit(f"""
        INSERT INTO ducklake_inlined_delete_{table_id}
        SELECT data_file_id, value, {head}
        FROM ducklake_data_file, json_each('{positions}') WHERE table_id = {table_id}""")


def add_delete_file(lake, table, positions):
    """Makes one more delete file visible for a table's only file, as racing writers have."""
    (data_file,) = lake.files(table)
    path = data_file.with_name("second-delete.parquet")
    names = ["/moved/long/ago.parquet"] * len(positions)
    pq.write_table(pa.table({"file_path": names, "pos": positions}), path)
    content = path.read_bytes()
    lake.edit(f"""
        CREATE TEMP TABLE copy AS
        SELECT * FROM ducklake_delete_file WHERE table_id = {lake.table_id(table)};
        UPDATE copy SET delete_file_id = delete_file_id + 1000, path = '{path.name}',
            delete_count = {len(positions)}, file_size_bytes = {len(content)},
            footer_size = {int.from_bytes(content[-8:-4], "little")};
        INSERT INTO ducklake_delete_file SELECT * FROM copy""")


@pytest.mark.parametrize(
    ("marks", "second_file", "left"),
    [
        pytest.param([20, 20, 21, 21], [], [15, 16, 17, 18, 19, 22], id="duplicate marks"),
        pytest.param([0, 14, 15], [], [16, 17, 18, 19, 21, 22], id="marks overlap a file"),
        pytest.param([], [14, 15, 15, 16], [17, 18, 19, 21, 22], id="two delete files"),
        pytest.param(list(range(22)), list(range(22)), [22], id="more marks than rows"),
    ],
)
def test_overlapping_deletes_count_once(tmp_path, marks, second_file, left):
    lake = Lake(tmp_path)
    lake.run(
        "CREATE TABLE t AS FROM range(23) r(id)",
        "DELETE FROM t WHERE id < 15",
        "DELETE FROM t WHERE id = 20",
    )
    if marks:
        mark(lake, "t", marks)
    if second_file:
        add_delete_file(lake, "t", second_file)
    with lake.serve() as reader:
        assert ids(reader, "t") == left
        assert ids(reader, "t AT (VERSION => 1)") == list(range(23))


def test_a_flushed_delete_file_applies_by_snapshot_without_partial_max(tmp_path):
    lake = Lake(tmp_path)
    full = lake.run("CREATE TABLE t (id INTEGER)", "INSERT INTO t VALUES (1), (2), (3)")
    first = lake.run("DELETE FROM t WHERE id = 1")
    second = lake.run("DELETE FROM t WHERE id = 2")
    lake.run("CALL ducklake_flush_inlined_data('lake')")
    assert lake.value(f"SELECT partial_max FROM {METADATA}.ducklake_delete_file") is None
    with lake.serve() as reader:
        found = [ids(reader, f"t AT (VERSION => {at})") for at in (full, first, second)]
    assert found == [[1, 2, 3], [2, 3], [3]]


@pytest.mark.parametrize("info", ["partial_max:3", "1:20|2:40|3:60"])
def test_a_merged_file_of_format_0_3_hides_later_rows(tmp_path, info):
    lake = Lake(tmp_path)
    lake.run(
        "CREATE TABLE t AS FROM range(20) r(id)",
        "INSERT INTO t FROM range(20, 40)",
        "INSERT INTO t FROM range(40, 60)",
        "CALL ducklake_merge_adjacent_files('lake')",
    )
    lake.con.close()
    newer = "macro macro_impl macro_parameters sort_info sort_expression file_variant_stats"
    lake.edit(f"""
        {"".join(f"DROP TABLE ducklake_{table};" for table in newer.split())}
        ALTER TABLE ducklake_column DROP default_value_type;
        ALTER TABLE ducklake_column DROP default_value_dialect;
        ALTER TABLE ducklake_schema_versions DROP table_id;
        ALTER TABLE ducklake_delete_file DROP partial_max;
        ALTER TABLE ducklake_data_file DROP partial_max;
        ALTER TABLE ducklake_data_file ADD partial_file_info VARCHAR;
        UPDATE ducklake_data_file SET partial_file_info = '{info}';
        UPDATE ducklake_metadata SET value = '0.3' WHERE key = 'version'""")
    with lake.serve() as reader:
        for snapshot in (1, 2, 3):
            assert ids(reader, f"t AT (VERSION => {snapshot})") == list(range(20 * snapshot))


@pytest.fixture(scope="module")
def big(tmp_path_factory):
    """Files of many row groups, and over 10 MB each, so that DataFusion splits their scans."""
    lake = Lake(tmp_path_factory.mktemp("big"))
    lake.run(
        "CALL lake.set_option('parquet_row_group_size', 10240)",
        "CALL lake.set_option('parquet_compression', 'uncompressed')",
    )
    rows = f"SELECT id, repeat(md5(id::VARCHAR), 3) AS padding FROM range({BIG}) r(id)"
    for table, vectors in [("delete_file", False), ("vector", True)]:
        lake.run(
            f"CALL lake.set_option('write_deletion_vectors', {vectors})",
            f"CREATE TABLE {table} AS {rows}",
            # Sparse, dense and unbroken runs: a roaring bitmap stores each in its own way.
            f"DELETE FROM {table} WHERE id % 97 = 0 OR id BETWEEN 20000 AND 41000"
            " OR (id BETWEEN 70000 AND 100000 AND id % 2 = 0)",
            f"DELETE FROM {table} WHERE id IN (10239, 10240, 140001, {BIG - 1})",
        )
    formats = f"SELECT list(format ORDER BY format) FROM {METADATA}.ducklake_delete_file"
    assert lake.value(formats) == ["parquet", "puffin"]
    with lake.serve() as reader:
        yield lake, reader


@pytest.mark.parametrize("table", ["delete_file", "vector"])
@pytest.mark.parametrize(
    "condition",
    [
        "true",
        "id >= 139990",
        "id BETWEEN 10230 AND 10250 OR id BETWEEN 99000 AND 103000",
        "id BETWEEN 20000 AND 41000",
        "id % 1000 = 1",
        "padding LIKE 'abc%'",
    ],
)
def test_positions_survive_skipping_and_splitting(big, table, condition):
    lake, reader = big
    sql = f"SELECT id FROM {table} WHERE {condition}"
    reader.check(sql, lake.answer(sql))


@pytest.mark.parametrize("table", ["delete_file", "vector"])
def test_row_groups_are_skipped_in_a_file_with_deletes(big, table):
    plan = big[1].plan(f"SELECT * FROM {table} WHERE id BETWEEN 140000 AND 140010")
    assert 0 < metric(plan, "file_rows_read") <= 10240, plan


@pytest.mark.parametrize("table", ["delete_file", "vector"])
def test_limit_counts_rows_that_are_left(big, table):
    found = big[1].values(f"SELECT id FROM {table} WHERE id >= 20000 LIMIT 50")
    assert len(set(found)) == 50
    assert all(id > 41000 and id % 97 for id in found)
