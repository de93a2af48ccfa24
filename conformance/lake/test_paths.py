"""A file's path joins the data path, the schema's, the table's and its own, as they are stored."""

import pytest

from harness.served_lake import NO_INLINING, Lake

LEFT = list(range(5, 20))


def lake_with_deletes(directory):
    lake = Lake(directory, NO_INLINING)
    lake.run(
        "CREATE SCHEMA s",
        "CREATE TABLE s.t AS FROM range(20) r(id)",
        "DELETE FROM s.t WHERE id < 5",
    )
    return lake


def make_absolute(lake, table, path, condition="true"):
    lake.edit(f"UPDATE ducklake_{table} SET path = {path}, path_is_relative = 0 WHERE {condition}")


@pytest.mark.parametrize("level", ["schema", "table", "file"])
@pytest.mark.parametrize("override", [False, True], ids=["recorded", "overridden"])
def test_an_absolute_level_discards_those_above(tmp_path, level, override):
    lake = lake_with_deletes(tmp_path)
    moved = tmp_path / "elsewhere"
    if level == "schema":
        (tmp_path / "data/s").rename(moved)
        make_absolute(lake, "schema", f"'{moved}/'", "schema_name = 's'")
    else:
        (tmp_path / "data/s/t").rename(moved)
        tables = {"table": ["table"], "file": ["data_file", "delete_file"]}[level]
        for table in tables:
            make_absolute(lake, table, f"'{moved}/'" + (" || path" if level == "file" else ""))
    with lake.serve(*(["--data-path", f"{tmp_path}/data/"] if override else [])) as reader:
        assert reader.values("SELECT id FROM s.t") == LEFT
        assert reader.values("SELECT path FROM ducklake.files")[0].count(f"{moved}/") == 1


@pytest.mark.parametrize("form", ["{}/", "{}", "file://{}/", "moved/"])
def test_data_path_replaces_the_recorded_one(tmp_path, form):
    """The delete file still names its data file by the old path, and must apply all the same."""
    lake = lake_with_deletes(tmp_path)
    moved = (tmp_path / "data").rename(tmp_path / "moved")
    with lake.serve("--data-path", form.format(moved), cwd=tmp_path) as reader:
        assert reader.values("SELECT id FROM s.t") == LEFT


def test_a_relative_data_path_starts_at_the_working_directory(tmp_path):
    lake = lake_with_deletes(tmp_path)
    lake.edit("UPDATE ducklake_metadata SET value = 'data/' WHERE key = 'data_path'")
    with lake.serve(cwd=tmp_path) as reader:
        assert reader.values("SELECT id FROM s.t") == LEFT


def test_levels_join_by_plain_concatenation(tmp_path):
    lake = lake_with_deletes(tmp_path)
    for file in (tmp_path / "data/s/t").iterdir():
        file.rename(tmp_path / "data/s" / f"t-{file.name}")
    lake.edit("UPDATE ducklake_table SET path = 't-'")
    with lake.serve() as reader:
        assert reader.values("SELECT id FROM s.t") == LEFT


def test_awkward_names_and_keys(tmp_path):
    keys = ["a b/c%", "%41", "A", "100%25", "é?#[x]*", "..", "k=v", "", "NULL", None]
    lake = Lake(tmp_path / "a b%20c#d", NO_INLINING)
    table = '"odd/schema"."../odd table%"'
    lake.run(
        'CREATE SCHEMA "odd/schema"',
        f"CREATE TABLE {table} (id INTEGER, k VARCHAR)",
        f"ALTER TABLE {table} SET PARTITIONED BY (k)",
    )
    for id, key in enumerate(keys):
        lake.con.execute(f"INSERT INTO {table} VALUES (?, ?)", [id, key])
    assert list(lake.directory.glob("data/*/*/k=a%20b%2Fc%25/*.parquet"))
    with lake.serve() as reader:
        assert sorted(reader.rows(f"SELECT * FROM {table}")) == list(enumerate(keys))
        for id, key in enumerate(keys):
            test = "IS NULL" if key is None else f"= '{key}'"
            assert reader.values(f"SELECT id FROM {table} WHERE k {test}") == [id]
