"""Columnar segments make reports quick, and never change an answer, whatever has become of them."""

import json
import re
import shutil
import sqlite3
from contextlib import closing

import pytest

from harness import duck, program
from harness.observe import eventually
from harness.record_batch import crc32c
from harness.served_lake import metric

from .lakes import bag
from .large import GROW, QUERIES

FILES = 40_000
REPORT = "SELECT table_id, sum(file_size_bytes) FROM ducklake_data_file GROUP BY 1 ORDER BY 1"
SOME_QUERIES = [
    REPORT,
    "SELECT count(*), count(end_snapshot), min(record_count), max(data_file_id)"
    " FROM ducklake_data_file",
    "SELECT data_file_id, path FROM ducklake_data_file WHERE table_id IN (1003, 1590) ORDER BY 1",
    "SELECT count(*) FROM ducklake_data_file WHERE record_count > 100",
    *(own.format(files="ducklake_data_file f WHERE f.file_size_bytes > 9") for own in QUERIES[:4]),
]
CHANGES = """
    DELETE FROM ducklake_data_file WHERE data_file_id IN (10003, 25000);
    UPDATE ducklake_data_file SET record_count = 777, path = NULL WHERE data_file_id = 49999;
    INSERT INTO ducklake_data_file (data_file_id, table_id, begin_snapshot, path, file_size_bytes)
    VALUES (99000, 1003, 1, 'new', 50), (99001, NULL, 1, 'no table', 60);
"""
MANY_CHANGES = "UPDATE ducklake_data_file SET record_count = 500 WHERE table_id > 1590"


class Copy:
    """A source and its catalog."""

    def __init__(self, directory):
        self.source, self.catalog = directory / "lake.sqlite", directory / "catalog"
        self.folder = self.catalog / "segments"

    def change(self, script):
        duck.edit(self.source, script)

    def segments(self):
        """Largest first."""
        files = [own for own in self.folder.iterdir() if own.name != "index"]
        return sorted(files, key=lambda own: -own.stat().st_size)

    def check(self, *flags):
        """Returns how many rows a first report takes from the store."""
        with (
            closing(sqlite3.connect(self.source)) as lite,
            program.serve(self.catalog, *flags) as server,
            server.session() as sql,
        ):
            keys_read = metric(sql.plan(REPORT), "keys_read")
            for query in SOME_QUERIES:
                assert bag(sql.rows(query)) == bag(lite.execute(query)), query
        return keys_read

    def findings(self):
        report = program.run("verify", self.catalog, "--format", "json", check=False)
        return [
            own["kind"] for own in json.loads(report.stdout)["findings"] if "segment" in own["kind"]
        ]


@pytest.fixture(scope="module")
def original(lake, tmp_path_factory):
    directory = lake.copy_catalog(tmp_path_factory.mktemp("segments")).parent
    copy = Copy(directory)
    copy.change(f"{GROW} DELETE FROM ducklake_data_file WHERE data_file_id >= 10000 + {FILES}")
    program.run("import", copy.source, copy.catalog)
    return directory


@pytest.fixture
def copy(original, tmp_path):
    return Copy(shutil.copytree(original, tmp_path / "copy"))


@pytest.mark.parametrize("cache", ["1GiB", "100KiB"])
def test_a_report_reads_no_row_of_the_store(copy, cache):
    assert copy.check("--cache-size", cache) == 0


def test_a_scan_reads_only_the_columns_and_the_segments_that_it_needs(copy):
    size = sum(own.stat().st_size for own in copy.segments())
    with program.serve(copy.catalog) as server, server.session() as sql:
        outside = "SELECT path FROM ducklake_data_file WHERE file_size_bytes > 9000000"
        first, again = (metric(sql.plan(own), "segment_bytes_read") for own in (REPORT, REPORT))
        assert (0 < first < size / 2, again) == (True, 0)
        assert metric(sql.plan(outside), "segment_bytes_read") == 0


def test_without_them_the_store_answers_and_an_import_builds_them_again(copy):
    shutil.rmtree(copy.folder)
    assert copy.check() > FILES * 0.99
    assert "up to date" in program.run("import", copy.source, copy.catalog).stdout
    assert (copy.check(), copy.findings()) == (0, [])


def test_a_small_commit_is_laid_over_them_and_a_large_one_replaces_them(copy):
    first, old_index = copy.segments(), (copy.folder / "index").read_bytes()
    copy.change(CHANGES)
    program.run("import", copy.source, copy.catalog)
    assert 0 < copy.check() < 100
    assert copy.findings() == []
    copy.change(MANY_CHANGES)
    program.run("import", copy.source, copy.catalog)
    assert set(copy.segments()) - set(first)
    assert copy.check() < 100
    # As a release that knows no segments would leave it.
    (copy.folder / "index").write_bytes(old_index)
    assert copy.check() > 100


@pytest.mark.parametrize(
    ("victim", "damage", "finding"),
    [
        ("segment", lambda data: data[: len(data) // 50], "damaged_segment"),
        ("segment", lambda data: bytes(byte ^ 1 for byte in data), "damaged_segment"),
        ("index", lambda data: data[:20] + bytes([data[20] ^ 1]) + data[21:], "unused_segments"),
    ],
)
def test_damage_costs_only_time_and_verify_finds_it(copy, victim, damage, finding):
    file = copy.folder / "index" if victim == "index" else copy.segments()[0]
    file.write_bytes(damage(file.read_bytes()))
    assert copy.check() > 1000
    assert copy.findings() == [finding]


def test_verify_finds_a_whole_segment_that_is_not_true(copy):
    index = copy.folder / "index"
    old = index.read_bytes()
    copy.change(MANY_CHANGES)
    program.run("import", copy.source, copy.catalog)
    # The three varints that name the commit come first, and of two in a message, the last counts.
    commit = re.match(rb"(?:[\x08\x10\x18][\x80-\xff]*[\x00-\x7f]){3}", index.read_bytes())[0]
    index.write_bytes((forged := old[:-4] + commit) + crc32c(forged).to_bytes(4, "little"))
    assert set(copy.findings()) == {"wrong_segment"}


def test_a_follower_builds_them_while_it_serves(copy):
    shutil.rmtree(copy.folder)
    with (
        program.serve(copy.catalog, "--follow", copy.source, "--cache-size", "0") as server,
        server.session() as sql,
    ):
        eventually(lambda: metric(sql.plan(REPORT), "keys_read") == 0, "the segments", 300)
