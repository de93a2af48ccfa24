"""A lake whose catalog and files are on a real S3 server, under keys with percent signs."""

from dataclasses import replace

import pytest

from harness import program, s3, s3_recorder, seed
from harness.protocol import refused

# Decoding or re-encoding either prefix would give another key.
CATALOG = "s3://lake/catalog%20a"
DATA = "data 100%25/"


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("s3")


@pytest.fixture(scope="module")
def access(directory):
    with s3.serve(directory / "server") as store:
        seed.write(directory, f"s3://lake/{DATA}", store.access)
        program.run("import", seed.source(directory), CATALOG, env=store.access.environment())
        yield store.access


@pytest.fixture(scope="module")
def recorded(access):
    with s3_recorder.record(access) as recorded:
        yield recorded


@pytest.fixture(scope="module")
def server(recorded):
    with program.serve(CATALOG, env=recorded[0].environment()) as server:
        yield server


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT * FROM orders ORDER BY id",
        f"SELECT count(*), sum(amount) FROM orders AT (VERSION => {seed.EARLY})",
        "SELECT * FROM sales.items ORDER BY id",
        "SELECT id FROM sales.items WHERE region = 'a b/c%' ORDER BY id",
        "SELECT id FROM sales.items WHERE region = '%41' ORDER BY id",
    ],
)
def test_answers_equal_duckdbs(server, access, directory, sql):
    with seed.attach(directory, f"s3://lake/{DATA}", access) as con:
        assert server.rows(sql) == con.sql(sql).fetchall() != []


def test_data_files_are_read_by_their_exact_keys_with_no_list_or_head(server, recorded):
    _, requests = recorded
    assert server.rows("SELECT sum(n) FROM numbers") == [(sum(range(seed.NUMBERS)),)]
    assert server.rows("SELECT sum(id) FROM sales.items") == [(sum(range(30)),)]
    paths = server.rows("SELECT path FROM ducklake.files WHERE table_name IN ('items', 'numbers')")

    prefix = CATALOG.removeprefix("s3://lake/")
    outside = [request for request in requests if not request.key.startswith(prefix)]
    assert {request.kind for request in outside} == {"GET"}
    assert {path for (path,) in paths} <= {f"s3://lake/{request.key}" for request in outside}
    assert any("region=a%20b%2Fc%25/" in request.key for request in outside)


def test_a_missing_file_is_data_loss_for_its_table_only(server, access, connect):
    ((path,),) = server.rows("SELECT path FROM ducklake.files WHERE table_name = 'a_b'")
    access.request("DELETE", path.removeprefix("s3://"))
    client = connect(server)
    with refused("DATA_LOSS", naming=path.rpartition("/")[2]):
        client.run("SELECT * FROM a_b")
    assert client.value("SELECT * FROM a1b") == 1


def test_wrong_keys_give_one_line_that_does_not_show_them(access):
    wrong = replace(access, secret="not-the-right-secret")
    done = program.run("sql", CATALOG, "SELECT 1", env=wrong.environment(), check=False)
    assert done.returncode == 1
    assert done.stderr.splitlines()[-1].startswith("lakeflight: ")
    assert wrong.secret not in done.stderr
