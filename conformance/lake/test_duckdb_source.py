"""Rows inlined in a DuckDB file arrive whole, wherever in the world the import runs."""

import os
import sys
from pathlib import Path

import pytest

from harness import duck, program
from harness.contents import Contents
from harness.served_lake import reading

DOCUMENTS = r"""['{"a":1,"b":2}', '"x,y"', 'null', NULL, '[1, [2]]', '"it''s \\ \""', ' 1 ']"""
OLD = "'1800-01-01 00:00:00+00'"
# A column's type, and its values.
JSONS = {
    "alone": ("JSON", ["""'{"a": [1, "x,y"]}'""", "'null'"]),
    "commas": ("JSON[]", ["""['{"a":1,"b":2}', '"x,y"']"""]),
    "list": ("JSON[]", [DOCUMENTS, "[]"]),
    "lists": ("JSON[][]", [f"[{DOCUMENTS}, NULL, []]"]),
    "struct": ("STRUCT(one JSON, many JSON[])", [f"""{{one: '"x,y"', many: {DOCUMENTS}}}"""]),
    "structs": ("STRUCT(one JSON)[]", ["""[{one: '{"a":1,"b":2}'}, NULL]"""]),
    "map": ("MAP(JSON, JSON)", ["""MAP {'"a=b"': '{"a":1,"b":2}'}"""]),
    "map_of_lists": ("MAP(VARCHAR, JSON[])", [f"MAP {{'k': {DOCUMENTS}}}"]),
    "names": (
        'STRUCT("JSON" JSON[], "a ""JSON[]" JSON[])',
        [f"""{{'JSON': {DOCUMENTS}, 'a "JSON[]': ['"x,y"']}}"""],
    ),
}
TIMES = {
    "time": ("TIMESTAMPTZ", [OLD, "'0044-03-15 (BC) 12:00:00+00'", "'2024-07-01 12:00:00.5+00'"]),
    "times": ("STRUCT(made TIMESTAMPTZ[])", [f"{{made: [{OLD}, 'infinity']}}"]),
}
PLACES = {
    # Its offset had seconds until 1883, and DuckDB prints none.
    "new_york": {"TZ": "America/New_York"},
    # DuckDB takes its calendar from the locale.
    "persian": {"TZ": "UTC", "LC_ALL": "fa_IR.UTF-8"},
}
SNAPSHOTS = "SELECT snapshot_id, snapshot_time FROM {}"


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """The file, and what DuckDB reads from each table."""
    directory = tmp_path_factory.mktemp("duckdb")
    file = directory / "lake.duckdb"
    with duck.connect() as con:
        con.execute(f"ATTACH 'ducklake:{file}' AS lake (DATA_PATH '{directory}/data/'); USE lake")
        for name, (kind, values) in (JSONS | TIMES).items():
            con.execute(f"CREATE TABLE t_{name} (v {kind})")
            for value in [*values, "NULL"]:
                con.execute(f"INSERT INTO t_{name} VALUES ({value})")
        answers = {name: con.execute(f"FROM t_{name}").fetchall() for name in JSONS}
        answers |= {name: Contents.of(con, f"FROM t_{name}") for name in TIMES}
        answers["snapshots"] = Contents.of(con, SNAPSHOTS.format("lake.snapshots()"))
    assert not list(directory.rglob("*.parquet"))
    return file, answers


def imported(file, catalog, place):
    # The duckdb program is installed beside Python.
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    program.run("import", f"duckdb:{file}", catalog, env={"PATH": path} | place)
    return reading(catalog)


@pytest.fixture(scope="module")
def reader(source, tmp_path_factory):
    with imported(source[0], tmp_path_factory.mktemp("json") / "catalog", {}) as reader:
        yield reader


@pytest.mark.parametrize("name", JSONS)
def test_json_keeps_its_text_at_any_depth(source, reader, name):
    """Compared as values, because DuckDB's text for a list of JSON is ambiguous."""
    column = reader.query(f"SELECT v FROM t_{name}").column(0)
    found = [(value,) for value in column.to_pylist(maps_as_pydicts="strict")]
    assert sorted(found, key=repr) == sorted(source[1][name], key=repr)


@pytest.mark.parametrize("place", PLACES)
def test_times_do_not_depend_on_the_zone_or_the_locale(source, tmp_path, place):
    file, answers = source
    with imported(file, tmp_path / "catalog", PLACES[place]) as reader:
        for name in TIMES:
            reader.check(f"SELECT * FROM t_{name}", answers[name])
        reader.check(SNAPSHOTS.format("ducklake.snapshots"), answers["snapshots"])
