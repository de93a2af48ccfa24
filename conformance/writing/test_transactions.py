"""A transaction reads its own writes, and then commits as one snapshot or leaves nothing."""

from contextlib import ExitStack

import pytest

from harness.adbc import Session

from .loading import (
    agreed,
    execute_many,
    failing,
    ingest,
    new_name,
    numbers,
    one_snapshot,
    table_names,
    unchanged,
)
from .targets import execute

sizes = pytest.mark.parametrize("size", [4, 40], ids=["inlined", "files"])
NEWEST = """SELECT author, commit_message, commit_extra_info FROM lake.snapshots()
    ORDER BY snapshot_id DESC LIMIT 1"""


@pytest.fixture
def begin(lake):
    """Opens a connection with ADBC's default, on which each statement is in a transaction."""
    with ExitStack() as stack:
        yield lambda: Session(lake.server, stack.enter_context(lake.server.connect()))


def filled(lake, size):
    ingest(lake.sql, table := new_name(), numbers(0, size))
    return table


def run(session, *statements):
    return [execute(session, sql) for sql in statements]


@sizes
def test_it_reads_its_own_writes_and_commits_them_as_one_snapshot(lake, begin, size):
    table, own = filled(lake, size), begin()
    with one_snapshot(lake):
        assert execute(own, f"INSERT INTO {table} FROM range({size}, {2 * size})") == size
        assert ingest(own, table, numbers(2 * size, 3 * size), "append") == size
        assert execute_many(own, f"INSERT INTO {table} VALUES (?)", [(-2,), (-1,)]) == 2
        assert execute(own, f"DELETE FROM {table} WHERE n % 2 <> 0") == 3 * size // 2 + 1
        assert execute(own, f"UPDATE {table} SET n = n + 1 WHERE n >= 0") == 3 * size // 2
        assert execute(own, f"DELETE FROM {table} WHERE n = 1") == 1
        expected = [-2, *range(3, 3 * size, 2)]
        totals = f"SELECT count(DISTINCT rowid), min(n), max(n) FROM {table}"
        assert own.values(f"FROM {table}") == expected
        assert own.rows(totals) == [(len(expected), -2, 3 * size - 1)]
        assert lake.sql.values(f"FROM {table}") == list(range(size))
        own.connection.commit()
    assert agreed(lake, f"FROM {table} ORDER BY n") == [(n,) for n in expected]
    assert agreed(lake, totals) == own.rows(totals)


def test_a_rollback_erases_its_files(lake, begin):
    table, made, own = filled(lake, 100), new_name(), begin()
    files = lake.files()
    with unchanged(lake):
        run(own, f"UPDATE {table} SET n = -n WHERE n > 50", f"CREATE TABLE {made} AS FROM {table}")
        run(own, f"DROP TABLE {table}")
        assert len(lake.files() - files) >= 3
        assert table_names(own) & {table, made} == {made}
        own.connection.rollback()
    assert table_names(own) & {table, made} == {table}
    assert own.values(f"FROM {table}") == list(range(100))


@sizes
def test_definitions_and_rows_go_in_one_snapshot(lake, begin, size):
    old, schema, own = filled(lake, size), new_name(), begin()
    with one_snapshot(lake):
        run(
            own,
            f"CREATE SCHEMA {schema}",
            f"CREATE TABLE {schema}.draft (n INTEGER, spare VARCHAR)",
            f"INSERT INTO {schema}.draft SELECT n, 'x' FROM {old}",
            f"UPDATE {schema}.draft SET n = n + 100 WHERE n < 2",
            f"ALTER TABLE {schema}.draft ADD COLUMN word VARCHAR DEFAULT 'old'",
            f"ALTER TABLE {schema}.draft DROP COLUMN spare",
            f"ALTER TABLE {schema}.draft ALTER n TYPE BIGINT",
            f"INSERT INTO {schema}.draft VALUES (5000000000, 'new')",
            f"ALTER TABLE {schema}.draft RENAME n TO id",
            f"ALTER TABLE {schema}.draft RENAME TO done",
            f"DELETE FROM {schema}.done WHERE id = 100",
            f"CREATE VIEW {schema}.shown AS FROM {schema}.done",
            f"COMMENT ON TABLE {schema}.done IS 'made in one go'",
            f"CREATE TABLE {schema}.brief AS FROM {old}",
            f"DROP TABLE {schema}.brief",
            f"DROP TABLE {old}",
            f"CREATE TABLE {old} AS SELECT 'again' AS word",
        )
        expected = [(n, "old") for n in (*range(2, size), 101)] + [(5_000_000_000, "new")]
        assert own.rows(f"FROM {schema}.shown ORDER BY id") == expected
        own.connection.commit()
    assert agreed(lake, f"FROM {schema}.shown, {old} ORDER BY id") == [
        (*row, "again") for row in expected
    ]
    assert not table_names(lake.sql) & {"draft", "brief"}
    before = f"FROM {old} AT (VERSION => {lake.head() - 1}) ORDER BY n"
    assert agreed(lake, before) == [(n,) for n in range(size)]
    with lake.duckdb() as con:
        con.execute(f"INSERT INTO {schema}.done VALUES (0, 'on top')")
        distinct = con.execute(f"SELECT count(DISTINCT rowid) FROM {schema}.done").fetchall()
    assert distinct == [(size + 1,)]
    assert lake.verify() == []


def test_one_that_changes_nothing_makes_no_snapshot(lake, begin):
    table, own = filled(lake, 40), begin()
    with unchanged(lake):
        run(own, f"DELETE FROM {table} WHERE n < 0", f"INSERT INTO {table} FROM range(0)")
        own.connection.commit()


def test_a_statement_that_fails_takes_only_itself_back(lake, begin):
    table, own = new_name(), begin()
    run(own, f"CREATE TABLE {table} (n TINYINT)", f"INSERT INTO {table} VALUES (1)")
    with unchanged(lake), failing("InvalidArgument", naming="128"):
        execute(own, f"INSERT INTO {table} FROM range(200)")
    run(own, f"INSERT INTO {table} VALUES (2)")
    own.connection.commit()
    assert lake.sql.values(f"FROM {table}") == [1, 2]


def test_each_statement_sees_what_others_have_committed(lake, begin):
    table, own = filled(lake, 2), begin()
    execute(own, f"INSERT INTO {table} VALUES (2)")
    lake.execute(f"INSERT INTO {table} VALUES (3)", f"DELETE FROM {table} WHERE n = 0")
    assert own.values(f"FROM {table}") == [1, 2, 3]
    assert execute(own, f"UPDATE {table} SET n = 20 WHERE n = 2") == 1
    own.connection.commit()
    assert lake.sql.values(f"FROM {table}") == [1, 3, 20]
    assert lake.value(f"SELECT count(DISTINCT rowid) FROM {table}") == 3


@sizes
def test_a_conflict_is_told_at_the_statement_and_then_only_rollback_works(lake, begin, size):
    table, own = filled(lake, size), begin()
    assert own.rows(f"SELECT min(n) FROM {table}") == [(0,)]
    lake.execute(f"UPDATE {table} SET n = 100 WHERE n = 0")
    with unchanged(lake):
        execute(own, f"INSERT INTO {table} FROM range(200, 250)")
        with failing("Aborted", naming=table):
            execute(own, f"UPDATE {table} SET n = n + 1 WHERE n = 100")
        for sql in (f"FROM {table}", f"INSERT INTO {table} VALUES (7)"):
            assert own.refusal(sql).code == "Aborted"
        own.connection.rollback()
    assert execute(own, f"UPDATE {table} SET n = n + 1 WHERE n = 100") == 1
    own.connection.commit()
    assert lake.sql.values(f"FROM {table}") == [*range(1, size), 101]


@pytest.mark.parametrize("next_one", ["SELECT count(*) FROM {}", "COMMIT"])
def test_the_second_to_change_a_row_loses_all_of_its_work(lake, next_one):
    table = filled(lake, 40)
    with lake.server.session() as own:
        run(own, "BEGIN", f"UPDATE {table} SET n = -1 WHERE n = 0")
        files = lake.files()
        run(own, f"INSERT INTO {table} FROM range(100, 150)")
        staged = lake.files() - files
        lake.execute(f"DELETE FROM {table} WHERE n = 0")
        assert own.refusal(next_one.format(table)).code == "Aborted"
        run(own, "ROLLBACK")
        assert own.values(f"FROM {table}") == list(range(1, 40))
    assert staged and not staged & lake.files()


def test_a_second_begin_does_not_lose_the_first_ones_writes(lake):
    table = filled(lake, 1)
    with lake.server.session() as own:
        run(own, "BEGIN", f"INSERT INTO {table} VALUES (1)")
        assert own.refusal("BEGIN").code == "FailedPrecondition"
        assert own.refusal("CHECKPOINT").code == "FailedPrecondition"
        run(own, "COMMIT", "BEGIN READ ONLY")
        assert own.refusal(f"DELETE FROM {table}").code == "PermissionDenied"
    assert lake.sql.values(f"FROM {table}") == [0, 1]


def test_a_cursor_keeps_its_statement_from_one_transaction_to_the_next(lake, begin):
    table, own = filled(lake, 1), begin()
    with own.connection.cursor() as cursor:
        for n, end in enumerate(["commit", "rollback", "commit", "rollback"], 1):
            cursor.execute(f"INSERT INTO {table} VALUES (?)", (n,))
            getattr(own.connection, end)()
    assert lake.sql.values(f"FROM {table}") == [0, 1, 3]


def test_a_commit_message_goes_with_one_commit(lake, begin):
    table, own = filled(lake, 1), begin()
    sign = "CALL lake.set_commit_message('ada', 'it''s done', extra_info => '{}')"
    run(own, f"INSERT INTO {table} VALUES (1)", sign)
    own.connection.commit()
    assert agreed(lake, NEWEST) == [("ada", "it's done", "{}")]
    run(own, sign)
    own.connection.rollback()
    run(own, f"INSERT INTO {table} VALUES (2)")
    own.connection.commit()
    assert lake.sql.rows(NEWEST) == [(None, None, None)]


def test_the_lake_can_require_a_commit_message(lake):
    table = filled(lake, 1)
    insert = f"INSERT INTO {table} FROM range(1, 40)"
    lake.execute("CALL lake.set_option('require_commit_message', true)")
    try:
        with lake.server.session() as own:
            with unchanged(lake):
                assert "require_commit_message" in own.refusal(insert).message
                run(own, "BEGIN", insert)
                assert own.refusal("COMMIT").code == "FailedPrecondition"
            run(own, "BEGIN", insert, "CALL lake.set_commit_message(NULL, 'why')", "COMMIT")
    finally:
        lake.execute("CALL lake.set_option('require_commit_message', false)")
    assert lake.sql.values(f"FROM {table}") == list(range(40))


@sizes
def test_a_table_is_swapped_for_a_new_one(lake, begin, size):
    table, new, own = filled(lake, 20), filled(lake, 1), begin()
    lake.execute(f"INSERT INTO {table} FROM range({size})")
    past = f"SELECT count(n) FROM {table} AT (VERSION => {lake.head()})"
    renames = [f"ALTER TABLE {table} RENAME TO {table}_old", f"ALTER TABLE {new} RENAME TO {table}"]
    with one_snapshot(lake):
        run(own, *renames, f"DROP TABLE {table}_old")
        own.connection.commit()
    assert (agreed(lake, f"FROM {table}"), agreed(lake, past)) == ([(0,)], [(20 + size,)])


def test_an_insert_follows_a_delete_that_flushed_inlined_deletes(lake, begin):
    table, own = filled(lake, 100), begin()
    delete = f"DELETE FROM {table} WHERE n"
    lake.execute(f"{delete} BETWEEN 1 AND 20", f"{delete} = 0")
    run(own, f"{delete} = 99", f"{delete} BETWEEN 21 AND 40", f"INSERT INTO {table} VALUES (1000)")
    own.connection.commit()
    assert agreed(lake, f"SELECT count(n) FROM {table}") == [(59,)]


@sizes
def test_an_update_picks_once_among_stored_rows_and_its_own(lake, begin, size):
    table, own = filled(lake, size), begin()
    execute(own, f"INSERT INTO {table} FROM range({size}, {2 * size})")
    picked = f"SELECT n FROM {table} ORDER BY random() LIMIT {size}"
    update = f"UPDATE {table} SET n = n + 1000 WHERE n IN ({picked})"
    assert run(own, *[update] * 8) == [size] * 8
    own.connection.commit()
    totals = f"SELECT count(DISTINCT n % 1000), sum(n // 1000)::BIGINT FROM {table}"
    assert agreed(lake, totals) == [(2 * size, 8 * size)]
