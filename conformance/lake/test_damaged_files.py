"""A missing or cut file is an error that names it, never a shorter result."""

import pytest

from harness.served_lake import NO_INLINING, Lake

DAMAGE = {
    "missing": lambda path: path.unlink(),
    "empty": lambda path: path.write_bytes(b""),
    "halved": lambda path: path.write_bytes(path.read_bytes()[: path.stat().st_size // 2]),
    "one_byte_short": lambda path: path.write_bytes(path.read_bytes()[:-1]),
    "zeroed": lambda path: path.write_bytes(bytes(path.stat().st_size)),
}
CASES = [(kind, how) for kind in ("data", "deletes", "vector") for how in DAMAGE]


@pytest.fixture(scope="module")
def damaged(tmp_path_factory):
    """A table for each case: ids below 100 in a sound file, the others behind the damage."""
    lake = Lake(tmp_path_factory.mktemp("damaged"), NO_INLINING)
    files = {}
    for kind, how in [*CASES, ("vector", "flipped")]:
        table = f"{kind}_{how}"
        lake.run(
            f"CALL lake.set_option('write_deletion_vectors', {kind == 'vector'})",
            f"CREATE TABLE {table} AS FROM range(100) r(id)",
            f"INSERT INTO {table} FROM range(100, 200)",
            f"DELETE FROM {table} WHERE id IN (150, 160)",
        )
        file = files[table] = lake.files(table, "data_file" if kind == "data" else "delete_file")[
            -1
        ]
        DAMAGE.get(how, flip_last_position)(file)
    with lake.serve() as reader:
        yield reader, files


def flip_last_position(path):
    """Leaves a well-formed vector that only its checksum shows to be wrong."""
    content = bytearray(path.read_bytes())
    content[-6] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize(("kind", "how"), [*CASES, ("vector", "flipped")])
def test_the_error_names_the_file(damaged, kind, how):
    reader, files = damaged
    table = f"{kind}_{how}"
    for sql in (f"SELECT * FROM {table}", f"SELECT sum(id) FROM {table} WHERE id > 120"):
        message = reader.refusal(sql).message
        assert "DataLoss" in message
        assert files[table].name in message


@pytest.mark.parametrize(("kind", "how"), CASES)
def test_a_query_that_does_not_need_the_file_still_works(damaged, kind, how):
    assert damaged[0].values(f"SELECT id FROM {kind}_{how} WHERE id < 100") == list(range(100))


def test_a_footer_is_read_once(tmp_path):
    lake, sql = Lake(tmp_path), "SELECT sum(n)::INTEGER FROM t"
    lake.run("CREATE TABLE t AS FROM range(100) r(n)")
    (file,) = lake.files("t")
    with lake.serve() as reader:
        assert reader.rows(sql) == [(4950,)]
        file.write_bytes(file.read_bytes()[:-8] + bytes(8))
        assert reader.rows(sql) == [(4950,)]
    with lake.serve() as reader:
        assert file.name in reader.refusal(sql).message
