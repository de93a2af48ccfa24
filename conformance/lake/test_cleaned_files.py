"""A file that DuckDB has cleaned up is no loss: a newer state of the lake has its rows."""

from itertools import chain

import grpc
import pytest

from harness import ipc, program
from harness.observe import eventually
from harness.protocol import Client
from harness.served_lake import NO_INLINING, Lake, reading

MERGE = "CALL ducklake_merge_adjacent_files('lake')"
EXPIRE = "CALL ducklake_expire_snapshots('lake', older_than => now() + INTERVAL 1 DAY)"
CLEAN = "CALL ducklake_cleanup_old_files('lake', cleanup_all => true)"
IDS = "SELECT id FROM t"
# Each removes a file that the state before it needs.
MAINTENANCE = {
    "merged": [MERGE, CLEAN],
    "deleted_again": ["DELETE FROM t WHERE id = 2", CLEAN],
    "rewritten": [
        "CALL ducklake_rewrite_data_files('lake', delete_threshold => 0.01)",
        EXPIRE,
        CLEAN,
    ],
}


@pytest.fixture
def lake(tmp_path):
    lake = Lake(tmp_path, NO_INLINING)
    lake.run(
        "CREATE TABLE t AS FROM range(10) r(id)",
        "INSERT INTO t FROM range(10, 20)",
        "INSERT INTO t FROM range(20, 30)",
        "DELETE FROM t WHERE id = 1",
    )
    return lake


def source(lake):
    return f"sqlite:{lake.directory / 'lake.sqlite'}"


def following(lake):
    """A server that does not look at its source again by itself."""
    return reading(lake.directory / "catalog", "--follow", source(lake), "--poll", "1h")


@pytest.mark.parametrize("name", MAINTENANCE)
def test_a_server_that_is_behind_answers_from_the_newer_state(lake, name):
    with following(lake) as reader:
        before = lake.answer(IDS)
        reader.check(IDS, before)
        files = lake.files("t") + lake.files("t", "delete_file")
        lake.run(*MAINTENANCE[name])
        assert not all(file.exists() for file in files)
        # The query may keep to the snapshot at which it began, if that is still there.
        answer = reader.query(IDS)
        assert not before.differences(answer) or not lake.answer(IDS).differences(answer)


def test_a_file_that_the_newer_state_needs_too_is_lost(lake):
    with following(lake) as reader:
        lost = lake.files("t")[-1]
        lake.run("INSERT INTO t FROM range(30, 40)")
        lost.unlink()
        message = reader.refusal(IDS).message
        assert "DataLoss" in message and lost.name in message


def test_a_result_that_has_begun_is_finished_or_aborted(tmp_path):
    lake, catalog = Lake(tmp_path, NO_INLINING), tmp_path / "catalog"
    lake.run("CREATE TABLE t (id BIGINT)")
    # The first file gives far more than buffers hold, so the last is not opened until we read on.
    lake.run("INSERT INTO t SELECT 1 FROM range(400000)", *["INSERT INTO t VALUES (0)"] * 12)
    program.run("import", source(lake), catalog)
    with program.serve(catalog, "--poll", "100ms") as server, Client(server.url) as client:
        stream = client.get(client.info("SELECT id, repeat('x', 500) AS padding FROM t"))
        begun = [next(stream), next(stream)]  # the schema, and the first rows
        merged = lake.run(MERGE, CLEAN)
        program.run("import", source(lake), catalog)
        newest = "SELECT max(snapshot_id) FROM ducklake.snapshots"
        eventually(lambda: server.rows(newest) == [(merged,)], "the merge")
        try:
            rows = sum(ipc.decode([begun[0], m]).num_rows for m in chain(begun[1:], stream))
            assert rows == 400012  # with many cores, the scan can have read that far ahead
        except grpc.RpcError as error:
            assert error.code().name == "ABORTED", error.details()
        assert server.rows("SELECT count(id) FROM t") == [(400012,)]
