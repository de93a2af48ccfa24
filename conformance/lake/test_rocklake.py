"""RockLake's catalogs read as they are stored, with a warning where RockLake lost something."""

import json
import shutil
from collections import Counter
from contextlib import contextmanager

import pytest

from harness.contents import Contents
from harness.program import FIXTURES
from harness.served_lake import reading

WARNINGS = "SELECT table_name, warning FROM ducklake.tables WHERE warning IS NOT NULL"


@contextmanager
def served(name, directory):
    copy = shutil.copytree(FIXTURES / "rocklake" / name, directory / name)
    with reading(copy / "catalog", "--data-path", f"{copy}/data/") as reader:
        yield reader


def stored(name):
    """Each table at each snapshot, as a separate reader of the raw keys found it."""
    text = (FIXTURES / "rocklake" / name / "stored.json").read_text()
    return {
        (table, snapshot["snapshot_id"]): Contents(
            dict(found["columns"]), Counter(map(tuple, found["rows"]))
        )
        for snapshot in json.loads(text)["snapshots"]
        for table, found in snapshot["tables"].items()
    }


@pytest.fixture(scope="module")
def basic(tmp_path_factory):
    with served("basic", tmp_path_factory.mktemp("rocklake")) as reader:
        yield reader


@pytest.mark.parametrize("name", ["basic", "duckdb155", "basic-damaged"])
def test_every_table_at_every_snapshot(name, tmp_path):
    # A table that RockLake's rename left without columns has no rows to compare.
    tables = {key: contents for key, contents in stored(name).items() if contents.columns}
    assert any(contents.rows for contents in tables.values())
    with served(name, tmp_path) as reader:
        for (table, snapshot), contents in tables.items():
            source = f"{table} AT (VERSION => {snapshot})"
            reader.check(f"SELECT * FROM {source}", contents)
            assert reader.values(f"SELECT count(*) FROM {source}") == [contents.rows.total()], (
                source
            )


@pytest.mark.parametrize(
    ("table", "condition"),
    [
        ("sales.orders", "order_id >= 2000"),
        ("sales.orders", "placed > DATE '2024-02-01'"),
        ("sales.orders", "amount < 0"),
        ("main.customers", "id > 15"),
        ("main.customers", "score IS NOT NULL"),
        ("sales.events", "region = 'us'"),
    ],
)
def test_frozen_statistics_prune_nothing(basic, table, condition):
    expected = stored("basic")[table, 27].select(f"SELECT * FROM t WHERE {condition}")
    assert expected.rows
    basic.check(f"SELECT * FROM {table} WHERE {condition}", expected)


def test_a_sound_catalog_has_no_warning(basic):
    assert basic.rows(WARNINGS) == []


def test_a_lost_delete_is_reported(tmp_path):
    with served("basic-damaged", tmp_path) as reader:
        warnings = dict(reader.rows(WARNINGS))
        assert "delete" in warnings["orders"].lower()
        assert not warnings.keys() & {"events", "empty"}
        assert reader.query("SELECT * FROM sales.orders").num_rows == 33
        logged = [line for line in reader.server.log().lower().splitlines() if "warn" in line]
        assert any("orders" in line and "delete" in line for line in logged), logged
