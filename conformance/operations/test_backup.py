"""A backup is whole and in Fluss's layout, and a restore takes nothing less."""

import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import accumulate

import pytest

from harness import program, raw_tables, record_batch
from harness.history import History

from . import kills
from .commands import (
    LIVE,
    catch_up,
    copy_fixture,
    entries,
    failure,
    in_small_batches,
    kinds,
    listing,
    select,
    served_tables,
    verify,
)

ENVELOPE = b"\x01SDKV"
# Written by fluss-rs 1.0.0: schema 1, writer 100, sequence 5; puts k1 and deletes k2.
FLUSS_VECTOR = bytes.fromhex(
    "28000000 00 06bbda23 0100 00 6400000000000000 05000000 02000000"
    "05000000 02 6b31 002a 03000000 02 6b32"
)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """A history, and the directory with its `catalog` and `backup`."""
    directory = tmp_path_factory.mktemp("original")
    history = History(0, f"sqlite:{directory}/lake.sqlite", directory)
    for _ in range(20):
        history.step()
    program.run("import", directory / "lake.sqlite", directory / "catalog")
    before = listing(directory / "catalog")
    program.run("backup", directory / "catalog", directory / "backup")
    assert listing(directory / "catalog") == before
    yield history, directory
    history.close()


@pytest.fixture
def backup(original):
    return original[1] / "backup"


def test_a_restored_catalog_is_the_same_lake(original, backup, tmp_path):
    (history, directory), catalog = original, tmp_path / "catalog"
    program.run("restore", backup, catalog)
    with program.serve(catalog) as server:
        assert raw_tables.of_server(server) == raw_tables.of_source(history.con)
        for table, contents in history.current.items():
            assert contents.differences(server.query(f"SELECT * FROM {table}")) == ""
    assert verify(catalog)["errors"] == 0

    before = listing(catalog)
    assert "already restored" in program.run("restore", backup, catalog).stdout
    assert "up to date" in program.run("import", directory / "lake.sqlite", catalog).stdout
    assert listing(catalog) == before


@pytest.mark.parametrize("name", ["basic", "basic-damaged", "duckdb155"])
def test_a_backup_of_rocklakes_catalog_restores_to_the_same_answers(name, tmp_path):
    catalog, flags = copy_fixture(f"rocklake/{name}", tmp_path)
    before, restored = listing(catalog), tmp_path / "restored"
    program.run("backup", catalog, tmp_path / "backup")
    assert listing(catalog) == before
    program.run("restore", tmp_path / "backup", restored)
    with program.serve(catalog, *flags) as old, program.serve(restored, *flags) as new:
        assert raw_tables.of_server(new) == raw_tables.of_server(old)
        names = "SELECT schema_name, table_name FROM ducklake.columns GROUP BY 1, 2"
        for schema, table in old.rows(names):
            sql = f"SELECT * FROM {schema}.{table}"
            assert sorted(map(repr, new.rows(sql))) == sorted(map(repr, old.rows(sql)))
    # The origin is kept, so RockLake's statistics stay untrusted.
    assert "untrusted_statistics" in kinds(verify(restored, *flags), "warning")
    assert "already" in program.run("upgrade", restored).stdout


def test_the_parser_of_these_tests_agrees_with_fluss():
    batch = record_batch.Batch(1, 100, 5, [(b"k1", b"\x00\x2a"), (b"k2", b"")])
    assert list(record_batch.decode(FLUSS_VECTOR)) == [batch]
    assert batch.encode() == FLUSS_VECTOR


def test_a_backup_is_a_series_of_fluss_batches(original, backup):
    batches = list(record_batch.decode(backup.read_bytes()))
    assert b"".join(batch.encode() for batch in batches) == backup.read_bytes()
    assert [batch.sequence for batch in batches] == list(range(len(batches)))
    assert {(b.schema_id, b.writer_id) for b in batches} == {(100, batches[0].writer_id)}
    assert batches[0].writer_id >= 0

    *records, end = [record for batch in batches for record in batch.records]
    assert end == (b"\xffbackup-end", ENVELOPE + len(records).to_bytes(8, "big"))
    assert len(dict(records)) == len(records)
    assert all(value.startswith(ENVELOPE) for _, value in records)
    # A tag below 0xFE is a table, and each row is one record.
    tables = raw_tables.of_source(original[0].con)
    sizes = [sum(key[0] == tag for key, _ in records) for tag in range(0xFE)]
    for name, rows in tables.items():
        assert rows.total() in sizes, name
        sizes.remove(rows.total())


@pytest.mark.parametrize("order", [[0, 1, 1, 2, 3], [0, 1, 2, 0, 3], [0, 1, 2, 3] * 2], ids=str)
def test_a_repeated_batch_is_applied_once(order, original, backup, tmp_path):
    batches, written = in_small_batches(backup, 4), []
    for at, sequence in enumerate(order):
        # Only the number counts. Applied, this repeat would delete what the batch first put.
        (batch,) = record_batch.decode(batches[sequence])
        repeat = replace(batch, records=[(key, b"") for key, _ in batch.records])
        written.append(repeat.encode() if sequence in order[:at] else batches[sequence])
    (tmp_path / "backup").write_bytes(b"".join(written))
    program.run("restore", tmp_path / "backup", tmp_path / "catalog")
    assert entries(tmp_path / "catalog") == entries(original[1] / "catalog")


def edited(batch, **changes):
    (decoded,) = record_batch.decode(batch)
    return replace(decoded, **changes).encode()


def flipped(batch, at):
    return batch[:at] + bytes([batch[at] ^ 1]) + batch[at + 1 :]


# From four batches: the pieces of a bad file, the piece at fault, the offset in it, the reason.
DAMAGE = {
    "gap": lambda a, b, c, d: ([a, c, d], 1, 0, "gap"),
    "no first batch": lambda a, b, c, d: ([b, c, d], 0, 0, "gap"),
    "swapped": lambda a, b, c, d: ([a, c, b, d], 1, 0, "gap"),
    "bit in a record": lambda a, b, c, d: ([a, b, flipped(c, 99), d], 2, 5, "checksum"),
    "bit in the header": lambda a, b, c, d: ([a, flipped(b, 20), c, d], 1, 5, "checksum"),
    "magic": lambda a, b, c, d: ([a, flipped(b, 4), c, d], 1, 4, "magic"),
    "length": lambda a, b, c, d: ([a, b"\xff" * 4 + b[4:], c, d], 1, 0, "length"),
    "empty": lambda a, b, c, d: ([], 0, 0, "cut short"),
    "cut between batches": lambda a, b, c, d: ([a, b, c], 3, 0, "cut short"),
    "cut in a length": lambda a, b, c, d: ([a, b[:2]], 1, 2, "cut short"),
    "cut in a batch": lambda a, b, c, d: ([a, b, c[:50]], 2, 50, "cut short"),
    "last byte lost": lambda a, b, c, d: ([a, b, c, d[:-1]], 3, len(d) - 1, "cut short"),
    "other writer": lambda a, b, c, d: ([a, edited(b, writer_id=7), c, d], 1, 0, "another backup"),
    "records lost": lambda a, b, c, d: ([a, edited(b, records=[]), c, d], 3, 0, "end marker"),
    "not ours": lambda a, b, c, d: ([edited(a, schema_id=1), b, c, d], 0, 0, "did not write"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_backup_is_refused_with_its_offset_and_creates_nothing(damage, backup, tmp_path):
    pieces, piece, within, reason = DAMAGE[damage](*in_small_batches(backup, 4))
    (tmp_path / "bad").write_bytes(b"".join(pieces))
    offset = [0, *accumulate(map(len, pieces))][piece] + within
    message = failure("restore", tmp_path / "bad", tmp_path / "catalog")
    assert re.search(rf"at offset {offset}, .*{reason}", message)
    assert not (tmp_path / "catalog").exists()


def test_a_restore_overwrites_no_catalog(original, backup, lake, tmp_path):
    rocklake, _ = copy_fixture("rocklake/basic", tmp_path)
    program.run("backup", lake.catalog, tmp_path / "other")
    program.run("restore", tmp_path / "other", tmp_path / "restored")
    for catalog in lake.catalog, rocklake, tmp_path / "restored", original[1] / "catalog":
        before = listing(catalog)
        assert "never overwrites" in failure("restore", backup, catalog)
        assert listing(catalog) == before


def test_a_backup_overwrites_no_other_kind_of_file(lake, tmp_path):
    (notes := tmp_path / "notes").write_text("not a backup")
    assert "not a backup" in failure("backup", lake.catalog, notes)
    assert notes.read_text() == "not a backup"


def test_half_a_restore_is_not_served_and_only_its_own_backup_finishes_it(
    original, backup, lake, tmp_path
):
    (history, directory), catalog, long = original, tmp_path / "catalog", tmp_path / "long"
    # Progress is committed every 16 batches, so this one has far to go at its third commit.
    long.write_bytes(b"".join(in_small_batches(backup, 16 * 150)))
    with kills.started("restore", long, catalog) as process:
        kills.wait_until(lambda: len(list(catalog.glob("compacted/*.sst"))) >= 3, process)
    for args in [
        ("serve", catalog),
        ("sql", catalog, "SELECT 1"),
        ("backup", catalog, tmp_path / "again"),
        ("import", directory / "lake.sqlite", catalog),
    ]:
        assert "restore is unfinished" in failure(*args)
    program.run("backup", lake.catalog, tmp_path / "other")
    assert "never overwrites" in failure("restore", tmp_path / "other", catalog)
    program.run("restore", long, catalog)
    assert served_tables(catalog) == raw_tables.of_source(history.con)


def test_a_backup_under_a_running_writer_is_one_state(lake, tmp_path):
    states = [raw_tables.joined(lake.con)]
    backups = [tmp_path / f"{number}.backup" for number in range(3)]
    with (
        program.serve(lake.catalog, "--follow", lake.source, *LIVE) as writer,
        ThreadPoolExecutor(1) as pool,
    ):
        for file in backups:
            running = pool.submit(program.run, "backup", lake.catalog, file)
            while not running.done():
                lake.con.execute("INSERT INTO t FROM range(20)")
                states.append(raw_tables.joined(lake.con))
            running.result()
        catch_up(writer, lake.con)
    for file in backups:
        program.run("restore", file, catalog := file.with_suffix(""))
        assert raw_tables.Rows(select(catalog, raw_tables.SERVED_JOIN)) in states
        assert verify(catalog)["findings"] == []
