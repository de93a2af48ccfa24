"""What these tests ask of the program, and how they see that it changed nothing."""

import json
import re
import shutil
import tempfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import duckdb

from harness import program, raw_tables, record_batch
from harness.observe import eventually

# Quick to follow, with a log that can be parsed.
LIVE = ("--poll", "50ms", "--log-format", "json")


def failure(*args: object, env: Mapping[str, str] | None = None) -> str:
    """Runs a command that has to fail, and returns its one line of complaint."""
    # If `serve` starts after all, it takes a free port.
    env = {"LAKEFLIGHT_LISTEN": "127.0.0.1:0", **(env or {})}
    done = program.run(*args, check=False, env=env, timeout=120)
    assert (done.returncode, done.stdout) == (1, ""), done
    assert re.fullmatch(r"lakeflight: [^\n]+\n", done.stderr), done.stderr
    return done.stderr


def listing(directory: Path) -> dict[str, tuple[int, int]]:
    """Each file's size and time. Beside a live writer, use `assert_writes_nothing`."""
    files = {path: path.stat() for path in directory.rglob("*") if path.is_file()}
    assert files, f"{directory} is empty"
    return {str(path): (found.st_size, found.st_mtime_ns) for path, found in files.items()}


def assert_writes_nothing(directory: Path, action: Callable[[], object]) -> None:
    """Checks a repeatable action on a directory that holds a catalog with a live writer.

    That writer compacts when it likes, but not for ever, so some run of the action must change no
    file. Every commit and every new writer adds to the log, so no run at all may do that.
    """
    logged = set(directory.rglob("wal/*"))
    assert logged, f"{directory} holds no catalog"

    def changes_no_file() -> bool:
        before = listing_at_rest(directory)
        action()
        added = set(directory.rglob("wal/*")) - logged
        assert not added, f"the log grew by {added}"
        return listing_at_rest(directory) == before

    eventually(changes_no_file, "a run that changes no file")


def listing_at_rest(directory: Path) -> dict[str, tuple[int, int]]:
    """Lists again if a writer's temporary file went away in the middle."""
    while True:
        with suppress(FileNotFoundError):
            return listing(directory)


def select(catalog: Path, sql: str, *flags: object) -> list[tuple[Any, ...]]:
    printed = program.run("sql", catalog, sql, "--format", "json", *flags).stdout
    return [tuple(row.values()) for row in json.loads(printed)]


def verify(catalog: Path, *flags: object) -> dict[str, Any]:
    """The JSON report, which must agree with itself and with the exit status."""
    done = program.run("verify", catalog, "--format", "json", *flags, check=False)
    report = json.loads(done.stdout)
    severities = [finding["severity"] for finding in report["findings"]]
    assert severities == ["error"] * report["errors"] + ["warning"] * report["warnings"]
    assert (done.returncode, report["sound"]) == ((1, False) if report["errors"] else (0, True))
    return report


def kinds(report: dict[str, Any], severity: str) -> list[str]:
    return sorted(found["kind"] for found in report["findings"] if found["severity"] == severity)


def entries(catalog: Path) -> dict[bytes, bytes]:
    """A catalog's rows and counters as a backup has them, less the keys that name its writer."""
    with tempfile.TemporaryDirectory() as directory:
        file = Path(directory) / "backup"
        program.run("backup", catalog, file)
        batches = list(record_batch.decode(file.read_bytes(), checksums=False))
    return {key: value for batch in batches for key, value in batch.records if key[0] != 0xFF}


def in_small_batches(backup: Path, count: int) -> list[bytes]:
    """The same backup, cut into `count` batches."""
    batches = list(record_batch.decode(backup.read_bytes(), checksums=False))
    records = [record for batch in batches for record in batch.records]
    cuts = [len(records) * part // count for part in range(count + 1)]
    schema_id, writer_id = batches[0].schema_id, batches[0].writer_id
    return [
        record_batch.Batch(schema_id, writer_id, at, records[cuts[at] : cuts[at + 1]]).encode()
        for at in range(count)
    ]


def synced(server: program.Server) -> list[dict[str, Any]]:
    """The fields of each `synced` line in a JSON log."""
    lines = [json.loads(line) for line in server.log().split("\n")[:-1] if line.startswith("{")]
    events = [line.get("fields", line) for line in lines]
    return [event for event in events if event["message"] == "synced"]


def catch_up(server: program.Server, con: duckdb.DuckDBPyConnection) -> None:
    """Waits until a server has the snapshots and files of DuckDB's `lake`."""
    wanted = raw_tables.joined(con)
    eventually(
        lambda: raw_tables.rows_of(server.query(raw_tables.SERVED_JOIN)) == wanted,
        "the server to reach the source's state",
    )


def converge(server: program.Server, wanted: dict[str, raw_tables.Rows]) -> None:
    """Waits until a server has these 28 tables, and shows the difference if it never does."""
    try:
        eventually(lambda: raw_tables.of_server(server) == wanted, "all 28 tables", patience=60)
    except TimeoutError:
        assert raw_tables.of_server(server) == wanted, server.log()


def served_tables(catalog: Path) -> dict[str, raw_tables.Rows]:
    with program.serve(catalog) as server:
        return raw_tables.of_server(server)


def copy_fixture(name: str, directory: Path) -> tuple[Path, list[str]]:
    """A copy's catalog, and the flags that lead to its files."""
    copy = shutil.copytree(program.FIXTURES / name, directory / "fixture")
    return copy / "catalog", ["--data-path", f"{copy}/data/"]
