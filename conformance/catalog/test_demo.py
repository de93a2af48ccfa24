"""`lakeflight demo` needs nothing but the binary, and what it prints works when pasted."""

import ast
import contextlib
import re
import shutil
import subprocess
import sys
import textwrap

import pytest

from harness import duck, program

from . import client
from .lakes import bag

LAKE = program.ROOT / "examples" / "demo" / "lake"


@pytest.fixture(scope="module")
def elsewhere(tmp_path_factory):
    return tmp_path_factory.mktemp("elsewhere")


@pytest.fixture(scope="module")
def server(elsewhere, tmp_path_factory):
    scratch = {"TMPDIR": str(tmp_path_factory.mktemp("scratch"))}
    with program.serve(command="demo", cwd=elsewhere, env=scratch) as running:
        yield running


@pytest.fixture(scope="module")
def printed(server):
    """The lines after the addresses, up to the JDBC URL."""
    lines = []
    for line in server.process.stdout:
        lines.append(line)
        if "jdbc:" in line:
            return lines
    raise AssertionError(f"no JDBC URL in {lines}")


def snippet_in(lines):
    """The longest run of lines, from the first import on, that is Python."""
    start = next(n for n, line in enumerate(lines) if re.match(r"\s*(import|from) ", line))
    for end in range(len(lines), start, -1):
        text = textwrap.dedent("".join(lines[start:end]))
        with contextlib.suppress(SyntaxError):
            ast.parse(text)
            return text
    raise AssertionError(f"no Python in {lines}")


def test_the_printed_python_runs(server, printed, tmp_path):
    snippet = snippet_in(printed)
    assert server.url in snippet
    done = subprocess.run([sys.executable, "-c", snippet], capture_output=True, cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, b"")
    assert done.stdout.strip()


def test_the_jdbc_url_names_the_server_and_turns_off_tls(server, printed):
    assert f"jdbc:arrow-flight-sql://{server.url.removeprefix('grpc://')}" in printed[-1]
    assert "useEncryption=false" in printed[-1]


def test_it_reads_nothing_from_the_checkout_and_writes_nothing_beside_itself(server, elsewhere):
    paths = [path for (path,) in server.rows("SELECT path FROM ducklake.files")]
    assert paths and not any(str(LAKE) in path for path in paths)
    assert client.tree(elsewhere) == {}


def test_every_table_and_view_has_duckdbs_rows(sql, tmp_path):
    copy = shutil.copytree(LAKE, tmp_path / "lake")
    with duck.sqlite_lake(copy, "OVERRIDE_DATA_PATH true, READ_ONLY") as con:
        names = con.execute(
            "SELECT table_schema, table_name FROM information_schema.tables "
            "WHERE table_catalog = 'lake'"
        ).fetchall()
        assert {schema for schema, _ in names} == {"main", "sales", "web"}
        for schema, table in names:
            query = f"SELECT * FROM {schema}.{table}"
            expected = con.execute(query).fetchall()
            # As text, because lists and structs cannot be hashed.
            assert expected and sorted(map(repr, sql.rows(query))) == sorted(map(repr, expected))
        history = "SELECT snapshot_id, snapshot_time, author, commit_message FROM "
        expected = con.execute(history + "snapshots()").fetchall()
        assert bag(sql.rows(history + "ducklake.snapshots")) == bag(expected)
