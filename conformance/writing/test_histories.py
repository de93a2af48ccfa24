"""A random history gives the same tables whether DuckDB writes it, Lakeflight does, or both."""

import os
import re
import warnings
from contextlib import closing
from functools import cache
from random import Random

import duckdb
import pytest

from harness.adbc import FAILURES
from harness.contents import Contents, ident
from harness.history import DISTRUST_BOUNDS
from harness.history_filters import UNORDERED, random_query

from .conftest import cluster_for
from .replay import Replay, Script
from .targets import KINDS, Target, attach, patiently

STEPS = 40
AT = " AT (VERSION => "
WAYS = ("duckdb", "lakeflight", "turns")
# DuckDB takes that default for none, where Lakeflight keeps it. And only it can select a TIMETZ.
ONLY_FOR_DUCKDB = re.compile("DEFAULT 'NULL'|^CREATE TABLE .* AS SELECT .*TIME WITH TIME ZONE")
DEFAULT_RUNS = [(0, "owned", "turns"), (10, "sqlite", "turns"), (21, "postgres", "lakeflight")]


def runs():
    if "WRITE_SEEDS" not in os.environ:
        yield from DEFAULT_RUNS
        return
    for part in os.environ["WRITE_SEEDS"].split(","):
        first, _, last = part.partition("-")
        for seed in range(int(first), int(last or first) + 1):
            yield from ((seed, kind, way) for kind in KINDS for way in WAYS)


@pytest.fixture(scope="module")
def script_of(tmp_path_factory):
    return cache(lambda seed: Script(seed, STEPS, tmp_path_factory.mktemp("original")))


def our_turns(way, kind, count, rng):
    """Whether Lakeflight takes each step. An owned lake changes hands by export, so seldom."""
    if way != "turns":
        return [way == "lakeflight"] * count
    if kind != "owned":
        return [rng.random() < 0.5 for _ in range(count)]
    cuts, first = rng.sample(range(2, count), 3), rng.randrange(2)
    return [sum(cut <= at for cut in cuts) % 2 == first for at in range(count)]


def extremes(contents):
    """The count, and `min` and `max` of each column that has an order."""
    ordered = [
        ident(name)
        for name, kind in contents.columns.items()
        if kind not in UNORDERED and not kind.startswith(("STRUCT", "MAP")) and "[" not in kind
    ]
    items = [f"{f}({name}) AS {f}{at}" for at, name in enumerate(ordered) for f in ("min", "max")]
    return f"SELECT {', '.join(['count(*) AS n', *items])} FROM {{table}}"


def checks(states, rng):
    """Each table whole at each snapshot. Where it has just changed, its extremes and a filter too.

    At the head, where readers trust a table's own bounds, there are more filters.
    """
    before = {}
    for snapshot, tables in [*states.items(), (None, states[max(states)])]:
        at = "" if snapshot is None else f"{AT}{snapshot})"
        for table, contents in tables.items():
            yield f"SELECT * FROM {table}{at}", contents
            if not at or before.get(table) != contents:
                filters = [random_query(rng, contents) for _ in range(1 if at else 6)]
                for query in extremes(contents), *filters:
                    expected = contents.select(query.replace("{table}", "t"))
                    yield query.replace("{table}", table + at), expected
        before = tables


def wrong_in_lakeflight(lake, wanted):
    # One cursor serves throughout, as the driver collects all its garbage when one is closed.
    with lake.sql.connection.cursor() as cursor:
        for sql, expected in wanted:
            try:
                cursor.execute(sql)
                if differences := expected.differences(cursor.fetch_arrow_table()):
                    yield f"Lakeflight: {sql}\n{differences}"
            except FAILURES as error:
                yield f"Lakeflight: {sql}\n{error}"


def answer_of(con, sql):
    try:
        return patiently(lambda: Contents.of(con, sql))
    except duckdb.Error as error:
        return str(error)


def answer_in_original(replay, sql):
    """What DuckDB reads at the same point of the history, from the lake that it wrote alone."""
    sql = re.sub(r"(?<=VERSION => )\d+", lambda own: str(replay.originals[int(own[0])]), sql)
    with attach(replay.script.source) as con:
        return answer_of(con.execute(DISTRUST_BOUNDS), sql)


def wrong_in_duckdb(replay, con, wanted):
    # Within one transaction, DuckDB does not look up its snapshot for each statement.
    con.begin()
    for sql, expected in wanted:
        if (found := answer_of(con, sql)) == expected:
            continue
        con.rollback()
        con.begin()
        original = answer_in_original(replay, sql)
        # Its flush after its rewrite doubles rows, and which ones depends on how they lie in files.
        are_rows = isinstance(found, Contents) and isinstance(original, Contents)
        if found == original or are_rows and original != expected:
            how = found.partition("\n")[0] if isinstance(found, str) else "other rows"
            warnings.warn(f"DuckDB is wrong on its own lake too: {sql}: {how}", stacklevel=1)
        elif isinstance(found, str):
            yield f"DuckDB: {sql}\n{found}"
        else:
            missing, extra = list(expected.rows - found.rows), list(found.rows - expected.rows)
            yield f"DuckDB: {sql}\n{found.columns}\nmissing {missing[:3]}\nextra {extra[:3]}"
    con.rollback()


def write_on_top(replay):
    """DuckDB copies some rows, deletes the originals and compacts. No table may change."""
    tables = replay.states[replay.head]
    for table in tables:
        for sql in (
            f"INSERT INTO {table} SELECT * REPLACE (-1 - id AS id) FROM {table} WHERE id % 3 = 0",
            f"DELETE FROM {table} WHERE id % 3 = 0 AND id >= 0",
            f"UPDATE {table} SET id = -1 - id WHERE id < 0",
        ):
            patiently(lambda sql=sql: replay.run_in_duckdb([sql]))
    for call in "flush_inlined_data", "merge_adjacent_files", "rewrite_data_files":
        if replay.is_faulty_in_duckdb(sql := f"CALL ducklake_{call}('lake')"):
            replay.hand_to_lakeflight()
            replay.lake.execute(sql)
            replay.hand_to_duckdb()
        else:
            patiently(lambda sql=sql: replay.run_in_duckdb([sql]))
    for table, contents in tables.items():
        yield f"SELECT * FROM {table}", contents
        unique = f"SELECT count(DISTINCT rowid) AS n FROM {table}"
        yield unique, contents.select("SELECT count(*) AS n FROM t")


def assert_none(failures):
    if failures:
        pytest.fail("\n\n".join([f"{len(failures)} wrong answers", *failures[:3]]), pytrace=False)


@pytest.mark.parametrize(("seed", "kind", "way"), list(runs()))
def test_every_table_at_every_snapshot(seed, kind, way, script_of, tmp_path, request):
    script, rng = script_of(seed), Random(seed)
    lake = Target(kind, tmp_path, cluster_for(kind, request))
    with closing(Replay(script, lake)) as replay:
        turns = our_turns(way, kind, len(script.steps), rng)
        for step, is_ours in zip(script.steps, turns, strict=True):
            is_ours = is_ours or any(map(replay.is_faulty_in_duckdb, step.statements))
            is_quirk = any(ONLY_FOR_DUCKDB.search(sql) for sql in step.statements)
            replay.hand_to_lakeflight() if is_ours and not is_quirk else replay.hand_to_duckdb()
            replay.take(step)
        replay.hand_to_lakeflight()

        wanted = list(checks(replay.states, rng))
        assert_none(list(wrong_in_lakeflight(lake, wanted)))
        assert [own for own in lake.verify() if own["severity"] == "error"] == []
        with lake.duckdb() as con:
            # On such small tables, a second thread only spins.
            con.execute("SET threads = 1")
            if replay.source:
                con.execute(DISTRUST_BOUNDS)
            if script.has_buckets:
                # A filter on a bucket's key makes DuckDB pass over the files that are in no bucket.
                wanted = [own for own in wanted if not re.search(r" WHERE .*( IN |=)", own[0])]
            assert_none(
                list(wrong_in_duckdb(replay, con, [own for own in wanted if AT not in own[0]]))
            )
            if script.has_widened:
                # DuckDB fails when it meets a column's newest bounds in the type that it once had.
                con.execute(DISTRUST_BOUNDS)
            assert_none(list(wrong_in_duckdb(replay, con, [own for own in wanted if AT in own[0]])))

        replay.hand_to_duckdb()
        wanted = list(write_on_top(replay))
        assert_none(list(wrong_in_duckdb(replay, replay.con, wanted)))
        replay.hand_to_lakeflight()
        assert_none(list(wrong_in_lakeflight(lake, wanted)))
