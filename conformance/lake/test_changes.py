"""`table_changes` gives what DuckDB's gives, before and after each kind of maintenance."""

import pytest

from harness.served_lake import Lake

CHANGES = [
    "CREATE TABLE {t} (id INTEGER, v VARCHAR)",
    "INSERT INTO {t} SELECT i, 'file' FROM range(24) r(i)",
    "INSERT INTO {t} VALUES (30, 'inlined'), (31, 'inlined'), (32, 'inlined')",
    "UPDATE {t} SET v = 'inlined twice' WHERE id = 30",
    "DELETE FROM {t} WHERE id = 31",
    "DELETE FROM {t} WHERE id = 1",  # an inlined mark on a file
    "UPDATE {t} SET v = 'moved inline' WHERE id = 2",
    "INSERT INTO {t} SELECT i, 'file' FROM range(40, 70) r(i)",
    "DELETE FROM {t} WHERE id BETWEEN 40 AND 50",  # a delete file
    "UPDATE {t} SET v = 'new file' WHERE id BETWEEN 51 AND 62",  # which this replaces
    "INSERT INTO {t} SELECT i, 'doomed' FROM range(80, 95) r(i)",
    "DELETE FROM {t} WHERE id = 81",
    "DELETE FROM {t} WHERE id BETWEEN 80 AND 94",  # ends the file, less the row already gone
    "INSERT INTO {t} SELECT i, 'file' FROM range(100, 111) r(i)",
    "INSERT INTO {t} SELECT i, 'file' FROM range(120, 131) r(i)",
]
FLUSH = "CALL ducklake_flush_inlined_data('lake', table_name => '{name}', schema_name => 'sales')"
MERGE = "CALL ducklake_merge_adjacent_files('lake', '{name}', schema => 'sales')"
REWRITE = (
    "CALL ducklake_rewrite_data_files('lake', '{name}', schema => 'sales',"
    " delete_threshold => 0.01)"
)
ENDINGS = {
    "plain": [],
    "merged": [MERGE, "DELETE FROM {t} WHERE id BETWEEN 105 AND 125"],
    "flushed": [FLUSH, "UPDATE {t} SET v = 'after' WHERE id = 30"],
    "rewritten": [FLUSH, REWRITE, "DELETE FROM {t} WHERE id = 3"],
    "emptied": ["DELETE FROM {t}"],
    "altered": [
        "ALTER TABLE {t} ADD COLUMN extra INTEGER DEFAULT 5",
        "ALTER TABLE {t} RENAME v TO renamed",
        "UPDATE {t} SET extra = 6 WHERE id IN (3, 32)",
    ],
}

# DuckDB dates a delete from a merged or flushed file by the row's insert, so it cannot judge these.
MISDATED = {
    "merged": [("delete", id) for id in [*range(105, 111), *range(120, 126)]],
    "flushed": [("update_postimage", 30), ("update_preimage", 30)],
}


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    lake = Lake(tmp_path_factory.mktemp("changes"))
    lake.run("CREATE SCHEMA sales")
    snapshots = {
        name: [lake.run(sql.format(t=f"sales.{name}", name=name)) for sql in CHANGES + ending]
        for name, ending in ENDINGS.items()
    }
    with lake.serve() as reader:
        yield lake, reader, snapshots


@pytest.mark.parametrize("name", ENDINGS)
def test_changes_equal_duckdbs(served, name):
    lake, reader, snapshots = served
    made = snapshots[name][: -1 if name in MISDATED else None]
    for first, last in [(made[3], made[9]), (made[9], made[-1]), (0, made[-1])]:
        expected = lake.answer(
            f"FROM ducklake_table_changes('lake', 'sales', '{name}', {first}, {last})"
        )
        reader.check(f"SELECT * FROM table_changes('sales.{name}', {first}, {last})", expected)
    kinds = {row[2] for row in expected.rows}
    assert kinds == {"insert", "delete", "update_preimage", "update_postimage"}

    # Each snapshot alone gives its share of the whole, though files span many snapshots.
    columns = "SELECT snapshot_id, rowid, change_type, id"
    for at in made:
        share = expected.select(f"{columns} FROM t WHERE snapshot_id = {at}")
        reader.check(f"{columns} FROM table_changes('sales.{name}', {at}, {at})", share)


@pytest.mark.parametrize("name", MISDATED)
def test_a_delete_from_a_file_of_many_snapshots_has_its_own_date(served, name):
    _, reader, snapshots = served
    last = snapshots[name][-1]
    changes = f"table_changes('sales.{name}', 0, {last}) WHERE snapshot_id = {last}"
    assert reader.rows(f"SELECT change_type, id FROM {changes} ORDER BY 1, 2") == MISDATED[name]


def test_changes_can_be_filtered_and_projected(served):
    _, reader, snapshots = served
    changes = f"table_changes('sales.plain', 0, {snapshots['plain'][-1]})"
    found = reader.values(f"SELECT change_type FROM {changes} WHERE v = 'inlined' AND id = 30")
    assert found == ["insert", "update_preimage"]


@pytest.mark.parametrize(
    ("arguments", "code"),
    [("'sales.plain', 2, 9999", "OutOfRange"), ("'sales.absent', 2, 3", "NotFound")],
)
def test_a_bad_argument_is_an_error(served, arguments, code):
    assert served[1].refusal(f"SELECT * FROM table_changes({arguments})").code == code
