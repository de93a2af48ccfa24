"""An error names its real cause and place, in words that are safe to print."""

import re
import sqlite3
import unicodedata
from contextlib import closing

import pytest

from harness import accounts, program, tls
from harness.observe import eventually

from .commands import copy_fixture, failure

# Sets the window's title, and then clears the screen in both its 7-bit and 8-bit forms.
ESCAPES = "\x1b]0;title\x07\x1b[2J\x9b2J"


@pytest.fixture(scope="module")
def catalog(tmp_path_factory):
    """Has a table `t`. Its source, `lake.sqlite`, is beside it."""
    catalog, _ = copy_fixture("ducklake-0.3", tmp_path_factory.mktemp("messages"))
    program.run("import", catalog.with_name("lake.sqlite"), catalog)
    return catalog


@pytest.fixture(scope="module")
def server(catalog):
    with program.serve(catalog, env=accounts.alice_only()) as server:
        yield server


@pytest.fixture(params=["catalog", "server"])
def sql(request):
    """The arguments that start `lakeflight sql` on a catalog, and on a server of it."""
    if request.param == "catalog":
        return "sql", request.getfixturevalue("catalog")
    url = request.getfixturevalue("server").url
    return "sql", url, "--user", "alice", "--password", accounts.PASSWORDS["alice"]


def assert_is_harmless(text):
    assert "title" in text
    assert {letter for letter in text if unicodedata.category(letter) == "Cc"} <= {"\n"}


@pytest.mark.parametrize("query", ["SELECT CAST('{}' AS INT)", 'SELECT "{}" FROM t'])
def test_an_error_in_a_query_has_no_terminal_escapes(sql, query):
    assert_is_harmless(failure(*sql, query.format(ESCAPES)))


def test_nor_has_a_name_from_the_lake_in_an_error_a_finding_or_the_log(lake):
    def plant(sql):
        with closing(sqlite3.connect(lake.file, isolation_level=None, timeout=120)) as lite:
            lite.execute(sql, [ESCAPES])

    plant("UPDATE ducklake_data_file SET path = ?")
    program.run("import", lake.source, lake.catalog)
    assert_is_harmless(failure("sql", lake.catalog, "SELECT sum(n) FROM t"))
    assert_is_harmless(program.run("verify", lake.catalog, check=False).stdout)
    with program.serve(lake.source, "--poll", "50ms") as follower:
        plant("UPDATE ducklake_metadata SET value = ? WHERE key = 'version'")
        eventually(lambda: "title" in follower.log(), "a warning")
        assert_is_harmless(follower.log())


def test_nor_has_an_argument_that_is_repeated(catalog, tmp_path):
    odd = tmp_path / ESCAPES
    assert_is_harmless(failure("verify", odd))
    assert_is_harmless(program.run("backup", catalog, odd).stdout)


@pytest.mark.parametrize("content", ["nothing", "words", "the other kind", "cut"])
@pytest.mark.parametrize(
    "flag",
    ["--tls-cert", "--tls-key", "--tls-client-ca", "--tls-ca", "--client-cert", "--client-key"],
)
def test_a_bad_pem_file_is_named(flag, content, catalog, server, tmp_path):
    authority = tls.Authority(tmp_path)
    own = authority.server()
    served = {"--tls-cert": own.cert, "--tls-key": own.key, "--tls-client-ca": authority.cert}
    asked = {"--client-cert": own.cert, "--client-key": own.key, "--tls-ca": authority.cert}
    command, files = ["serve", catalog], served
    if flag in asked:
        command, files = ["health", server.url.replace("grpc", "grpc+tls")], asked
    lines = files[flag].read_text().splitlines(keepends=True)
    files[flag] = bad = tmp_path / "bad-file"
    texts = {
        "nothing": "",
        "words": "This is no PEM file.\n",
        "the other kind": (own.cert if flag.endswith("key") else own.key).read_text(),
        "cut": "".join(lines[:2] + lines[-1:]),
    }
    bad.write_text(texts[content])
    message = failure(*command, *(word for pair in files.items() for word in pair))
    assert "peer" not in message
    assert bad.name in message or re.findall(r"--[a-z-]+", message) == [flag]


def test_a_refused_log_in_gives_the_servers_reason_alone(server):
    message = failure("sql", server.url, "SELECT 1", "--user", "alice", "--password", "wrong")
    assert "password is wrong" in message
    assert not re.search("Arrow|Ipc|Status|metadata|code", message, re.IGNORECASE)


@pytest.mark.parametrize(
    ("script", "line", "column"),
    [
        ("SELECT 1;\nSELECT 2;\n\n-- A comment.\nSELECT 3\n  + );\n", 6, 5),
        ("SELECT 'two\nlines'; SELECT 'é' + );", 2, 22),
        ("\ufeffSELECT 1;\r\nSELECT 2;\r\nSELECT );\r\n", 3, 8),
        ("SELECT 1;\nSELECT 2;\nSELECT 'open;\n", 3, 8),
    ],
    ids=["later lines", "in a line", "from Windows", "an open string"],
)
def test_a_syntax_error_has_its_place_in_the_script(sql, script, line, column):
    done = program.run(*sql, stdin=script, check=False)
    assert done.returncode == 1
    assert re.findall(r"(?i)line:? (\d+), column:? (\d+)", done.stderr) == [
        (f"{line}", f"{column}")
    ]


@pytest.mark.parametrize("source", ["sqlite:lake.sqlite", "ducklake:lake.sqlite", "lake.sqlite"])
def test_a_source_in_the_place_of_a_catalog_is_told_apart(source, catalog, tmp_path):
    program.run("backup", catalog, tmp_path / "backup")
    (tmp_path / "lake.sqlite").symlink_to(catalog.with_name("lake.sqlite"))
    before = set(tmp_path.iterdir())
    for args in (
        ["verify", source],
        ["repair", source],
        ["upgrade", source],
        ["backup", source, "new"],
        ["restore", "backup", source],
        ["import", "lake.sqlite", source],
    ):
        done = program.run(*args, cwd=tmp_path, check=False)
        assert done.returncode == 1 and "directory" in done.stderr, done
        assert "does not exist" not in done.stderr
    assert set(tmp_path.iterdir()) == before
