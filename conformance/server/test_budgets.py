"""Past each budget: a refusal that names the flag, while other work carries on."""

import pyarrow as pa
import pytest

from harness import accounts, ipc, program, seed
from harness.observe import eventually, metric
from harness.protocol import refused


@pytest.fixture(scope="module")
def tight(catalog):
    flags = {
        "--query-memory": "64MiB",
        "--max-result-size": "1MiB",
        "--max-prepared": 3,
        "--max-sql-size": "4KiB",
        "--max-message-size": "64KiB",
    }
    with program.serve(catalog, *(f"{flag}={value}" for flag, value in flags.items())) as server:
        yield server


def exhausted(flag):
    return refused("RESOURCE_EXHAUSTED", naming=flag)


def wait_until_idle(server):
    eventually(lambda: metric(server.metrics_url, "lakeflight_queries_running") == 0, "no queries")


@pytest.mark.parametrize(
    ("flag", "sql"),
    [
        # One group's state, which cannot be spilled.
        (
            "--query-memory",
            "SELECT cardinality(array_agg(repeat('x', 1000) || CAST(n AS VARCHAR))) FROM numbers",
        ),
        ("--query-memory", "SELECT length(repeat('x', 150000000))"),
        ("--query-memory", "SELECT cardinality(range(10000000000))"),
        ("--max-result-size", "SELECT n FROM numbers"),
        ("--max-sql-size", f"SELECT '{'x' * 5000}'"),
    ],
    ids=lambda value: value[:18],
)
def test_a_query_past_a_budget_is_refused_and_the_next_one_runs(tight, connect, flag, sql):
    client = connect(tight)
    with exhausted(flag):
        client.run(sql)
    assert client.run("SELECT * FROM orders ORDER BY amount").num_rows == seed.ORDERS


def test_bound_values_count_against_the_memory_budget(start, connect):
    client = connect(start("--query-memory", "16MiB"))
    handle = client.prepare("SELECT length(?)").handle
    repeated = pa.DictionaryArray.from_arrays([0] * 1000, ["x" * 300_000])
    with exhausted("--query-memory"):
        client.bind(handle, ipc.parameters(repeated))


def test_a_sort_larger_than_the_memory_budget_spills(tight, connect):
    # About 90 MB of sort keys.
    sql = """SELECT count(*), sum(n * place) FROM (
        SELECT n, row_number() OVER (
            ORDER BY CAST(n + 1000000 AS VARCHAR) || repeat('x', 300) DESC) AS place
        FROM numbers)"""
    expected = sum(n * (seed.NUMBERS - n) for n in range(seed.NUMBERS))
    assert connect(tight).rows(sql) == [(seed.NUMBERS, expected)]


@pytest.mark.parametrize("path", ["prepare", "update"])
def test_the_sql_size_holds_on_the_other_paths(tight, connect, path):
    with exhausted("--max-sql-size"):
        getattr(connect(tight), path)(f"SET schema = '{'x' * 5000}'")


def test_an_oversized_message_is_refused(tight, connect):
    client = connect(tight)
    handle = client.prepare("SELECT count(*) FROM orders WHERE customer = ?").handle
    with refused("OUT_OF_RANGE", "RESOURCE_EXHAUSTED"):
        client.bind(handle, ipc.parameters(["x" * 100_000]))
    client.bind(handle, ipc.parameters(["x" * 50_000]))
    assert ipc.rows(client.execute(handle)) == [(0,)]


@pytest.mark.parametrize("use", ["execute", "bind"])
def test_a_full_session_drops_its_least_recently_used_statement(tight, connect, use):
    client, other = connect(tight), connect(tight)
    elsewhere = other.prepare("SELECT 9").handle
    oldest = client.prepare("SELECT CAST(? AS BIGINT)").handle
    client.bind(oldest, ipc.parameters([0]))
    unused, newer = (client.prepare(f"SELECT {n}").handle for n in (1, 2))
    if use == "bind":
        client.bind(oldest, ipc.parameters([0]))
    else:
        client.execute(oldest)
    newest = client.prepare("SELECT 3").handle

    with refused("NOT_FOUND", naming="prepare it again"):
        client.execute(unused)
    client.release(unused)
    # A closed statement gives its place back.
    client.release(newest)
    kept = [oldest, newer, client.prepare("SELECT 4").handle]
    assert [ipc.rows(client.execute(handle)) for handle in kept] == [[(0,)], [(2,)], [(4,)]]
    assert ipc.rows(other.execute(elsewhere)) == [(9,)]


def test_the_query_timeout_ends_a_slow_query_and_one_that_nobody_reads(start, connect):
    server = start("--query-timeout", "3s")
    client = connect(server)
    with refused("DEADLINE_EXCEEDED", naming="--query-timeout"):
        client.run(seed.SLOW)

    unread = client.get(client.info(seed.ENDLESS))
    eventually(
        lambda: metric(server.metrics_url, "lakeflight_queries_total", outcome="failed") == 2,
        "the unread query to fail",
    )
    wait_until_idle(server)
    with refused("DEADLINE_EXCEEDED"):
        for _ in unread:
            pass


def test_concurrent_queries_are_limited_and_a_place_is_given_back(start, connect):
    server = start("--max-queries", 2)
    busy, other = connect(server), connect(server)
    calls = [busy.get(busy.info(seed.ENDLESS)) for _ in range(2)]
    for call in calls:
        next(call)
    with exhausted("--max-queries"):
        other.value("SELECT 1")
    calls[0].cancel()
    eventually(lambda: metric(server.metrics_url, "lakeflight_queries_running") == 1, "a place")
    assert other.value("SELECT 1") == 1
    assert next(calls[1]).header


def test_sessions_are_limited_and_a_place_is_given_back(start, connect):
    server = start("--max-sessions", 2, env=accounts.alice_only())

    def open_session():
        client = connect(server).log_in("alice", accounts.PASSWORDS["alice"])
        client.update("USE sales")
        return client

    first, second = open_session(), open_session()
    with exhausted("--max-sessions"):
        open_session()
    assert first.value("SELECT * FROM orders") == 7
    second.action("CloseSession")
    assert open_session().value("SELECT * FROM orders") == 7
