"""A write that cannot succeed is reported. A limit on files' size stands in for a full disk."""

import random
import resource
import signal
import subprocess

import pytest

from harness import program
from harness.observe import eventually

from .commands import LIVE, entries

CAUSE = "File too large"
# Room for a manifest or a log's lines, but not for a note.
ROOM = 20_000


@pytest.fixture(autouse=True)
def no_signal():
    """Programs inherit the mask, so a write past the limit fails and does not kill them."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGXFSZ])
    yield
    signal.pthread_sigmask(signal.SIG_SETMASK, before)


def add_note(lake):
    note = random.Random(0).randbytes(2 * ROOM).hex()
    lake.con.execute(f"COMMENT ON TABLE t IS '{note}'")


def assert_fails_for_room(room, *args):
    done = subprocess.run(
        [program.BINARY, *args],
        env=program.environment(),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert (done.returncode, done.stdout) == (1, ""), done
    assert CAUSE in done.stderr.splitlines()[-1]


@pytest.mark.parametrize("command", ["import", "restore"])
def test_a_new_catalog_fails_and_is_finished_once_there_is_room(command, lake, tmp_path):
    add_note(lake)
    program.run("import", lake.source, lake.catalog)
    backup, new = tmp_path / "backup", tmp_path / "new"
    program.run("backup", lake.catalog, backup)
    args = command, lake.source if command == "import" else backup, new
    assert_fails_for_room(ROOM, *args)
    assert program.run("sql", new, "FROM t", check=False).returncode == 1
    program.run(*args)
    assert entries(new) == entries(lake.catalog)


def test_a_later_import_and_a_backup_fail_and_change_nothing(lake, tmp_path):
    before = entries(lake.catalog)
    add_note(lake)
    assert_fails_for_room(ROOM, "import", lake.source, lake.catalog)
    assert entries(lake.catalog) == before

    program.run("import", lake.source, lake.catalog)
    (backups := tmp_path / "backups").mkdir()
    assert_fails_for_room(ROOM, "backup", lake.catalog, backups / "backup")
    assert list(backups.iterdir()) == []


def test_a_follower_says_why_it_is_behind_and_catches_up_once_there_is_room(lake):
    notes = "SELECT count(*) FROM ducklake_tag"
    with program.serve(lake.catalog, "--follow", lake.source, *LIVE) as writer:
        usual = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.prlimit(writer.process.pid, resource.RLIMIT_FSIZE, (ROOM, usual[1]))
        add_note(lake)
        eventually(lambda: CAUSE in writer.log(), "a warning", 60)
        assert writer.rows(notes) == [(0,)]
        resource.prlimit(writer.process.pid, resource.RLIMIT_FSIZE, usual)
        eventually(lambda: writer.rows(notes) == [(1,)], "the commit")
