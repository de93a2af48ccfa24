"""Catalogs that RockLake wrote are served as they are stored, and are never written to."""

import json
import shutil
from datetime import datetime

import pytest

from harness import program

from . import client, lakes, stored

FIXTURES = program.FIXTURES / "rocklake"


def snapshots_of(name):
    return json.loads((FIXTURES / name / "stored.json").read_text())["snapshots"]


def serve(root):
    return program.serve(root / "catalog", "--data-path", f"{root}/data/")


def listing(sql):
    """The session's tables, in the form of stored.json."""
    columns = sql.query("SELECT * FROM ducklake.columns").to_pylist()
    files = sql.query("SELECT * FROM ducklake.files").to_pylist()
    tables = sql.query("SELECT * FROM ducklake.tables").to_pylist()
    assert {row["table_id"] for row in columns + files} <= {row["table_id"] for row in tables}
    return sorted(
        (
            f"{table['schema_name']}.{table['table_name']}",
            table["table_id"],
            lakes.duckdb_columns([row for row in columns if row["table_id"] == table["table_id"]]),
            sorted(row["path"] for row in files if row["table_id"] == table["table_id"]),
        )
        for table in tables
    )


@pytest.mark.parametrize("name, count", [("basic", 27), ("basic-damaged", 31), ("duckdb155", 5)])
def test_every_snapshot_lists_what_is_stored_and_no_byte_changes(name, count, tmp_path):
    root = shutil.copytree(FIXTURES / name, tmp_path / name)
    before, snapshots = client.tree(root), snapshots_of(name)
    assert len(snapshots) == count
    with serve(root) as server, server.session() as sql:
        history = "SELECT snapshot_id, snapshot_time, schema_version FROM ducklake.snapshots"
        assert sorted(sql.rows(history)) == [
            (
                one["snapshot_id"],
                datetime.fromisoformat(one["snapshot_time"]),
                one["schema_version"],
            )
            for one in snapshots
        ]
        for snapshot in snapshots:
            at = f"at snapshot {snapshot['snapshot_id']}"
            sql.query(f"SET snapshot = {snapshot['snapshot_id']}")
            schemas = sql.rows("SELECT schema_name FROM ducklake.schemas ORDER BY 1")
            assert [schema for (schema,) in schemas] == sorted(snapshot["schemas"]), at
            assert listing(sql) == sorted(
                (key, one["table_id"], one["columns"], sorted(f"{root}/{f}" for f in one["files"]))
                for key, one in snapshot["tables"].items()
            ), at
    assert client.tree(root) == before


@pytest.fixture(scope="module")
def damaged(tmp_path_factory):
    root = shutil.copytree(FIXTURES / "basic-damaged", tmp_path_factory.mktemp("damaged") / "lake")
    with serve(root) as server, server.session() as sql:
        yield sql


def test_a_damaged_catalog_lists_its_tables_to_a_driver(damaged):
    [catalog] = damaged.connection.adbc_get_objects(depth="all").read_all().to_pylist()
    listed = {
        f"{schema['db_schema_name']}.{table['table_name']}": [
            column["column_name"] for column in table["table_columns"] or []
        ]
        for schema in catalog["catalog_db_schemas"]
        if schema["db_schema_name"] not in ("ducklake", "information_schema")
        for table in schema["db_schema_tables"]
    }
    tables = snapshots_of("basic-damaged")[-1]["tables"]
    assert listed == {key: [name for name, _ in one["columns"]] for key, one in tables.items()}


@pytest.mark.parametrize("view", ["views", "delete_files"])
def test_placeholder_rows_stay_out_of_the_views(damaged, view):
    assert damaged.rows(f"SELECT * FROM ducklake.{view}") == []


def test_rocklakes_statistics_are_never_trusted(damaged):
    states = damaged.rows("SELECT state FROM column_stats('sales.orders', 'order_id')")
    assert states == [("missing",), ("missing",)]


def test_snapshots_below_the_retention_floor_are_refused(tmp_path):
    root = shutil.copytree(FIXTURES / "basic", tmp_path / "basic")
    stored.write(root / "catalog", {b"\xffretain-from": stored.ENVELOPE + (20).to_bytes(8)})
    with serve(root) as server, server.session() as sql:
        count = "SELECT count(*) FROM customers AT (VERSION => {})"
        rows = snapshots_of("basic")[19]["tables"]["main.customers"]["rows"]
        assert sql.rows(count.format(20)) == [(len(rows),)]
        refusal = sql.refusal(count.format(19))
        assert refusal.code == "OutOfRange"
        assert "20" in refusal.message and "27" in refusal.message
