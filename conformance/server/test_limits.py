"""Each limit that docs/sql.md states is met at its value, and refused just past it.

SLOW_LIMITS=1 adds the statements that a debug build takes long to plan.
"""

import os

import pytest

from harness import ipc, program
from harness.hostile_sql import chained, nested
from harness.protocol import Client, refused
from harness.served_lake import NO_INLINING, Lake

ONE = "SELECT 1 AS a"


def joined(tables):
    joins = "".join(f" JOIN one t{at} ON t{at}.a = t0.a" for at in range(1, tables))
    return f"WITH one AS ({ONE}) SELECT t0.a FROM one t0{joins}"


def reused(selects):
    """A `WITH` query of 37 SELECTs, used 27 times, makes 999."""
    part = " UNION ALL ".join([ONE] * 36)
    uses = ", ".join(["part"] + [f"part p{at}" for at in range(26)])
    more = " UNION ALL SELECT 1" * (selects - 1000)
    return f"WITH part AS (SELECT max(a) a FROM ({part})) SELECT part.a FROM {uses}{more}"


# The limit, and a statement of that size whose every row is 1.
LIMITS = {
    "brackets": (100, lambda n: f"SELECT {'(' * n}1{')' * n}"),
    "calls": (100, lambda n: f"SELECT {'abs(' * n}1{')' * n}"),
    "subqueries": (100, lambda n: nested(ONE, "SELECT a FROM @ t", "SELECT a FROM @ t", n - 1)),
    "levels": (
        1000,
        lambda n: f"SELECT a FROM (SELECT 1 AS a, true AS b) WHERE b{' OR b' * (n - 1)}",
    ),
    "joined tables": (100, joined),
    "chained selects": (1000, lambda n: chained(ONE, "SELECT a FROM @", "SELECT a FROM @", n - 2)),
    "reused selects": (1000, reused),
}
if os.environ.get("SLOW_LIMITS"):
    LIMITS |= {
        "united selects": (1000, lambda n: " UNION ALL ".join([ONE] * n)),
        "levels of arithmetic": (1000, lambda n: f"SELECT a{' * 1' * (n - 1)} FROM ({ONE})"),
    }


@pytest.fixture(scope="module")
def client(catalog):
    with program.serve(catalog) as server, Client(server.url) as client:
        yield client


@pytest.mark.parametrize("shape", LIMITS)
def test_a_statement_at_a_limit_is_answered(client, shape):
    limit, statement = LIMITS[shape]
    assert set(client.rows(statement(limit))) == {(1,)}


@pytest.mark.parametrize("shape", LIMITS)
def test_a_statement_past_a_limit_is_refused(client, shape):
    limit, statement = LIMITS[shape]
    with refused("INVALID_ARGUMENT", naming="the SQL is"):
        client.info(statement(limit + 1))


def test_expressions_are_counted_threefold_for_each_subquery_around_them(client):
    def statement(items):
        return f"{'SELECT (' * 6}SELECT 1 IN ({','.join('1' * items)}){')' * 6}"

    most = 1_000_000 // 3**6
    assert client.value(statement(most - 10)) is True
    with refused("INVALID_ARGUMENT", naming="too large"):
        client.info(statement(most))


def test_the_number_of_parameters(client):
    assert len(ipc.schema(client.prepare("SELECT $65535").parameter_schema)) == 65535
    with refused("INVALID_ARGUMENT", naming="65535"):
        client.prepare("SELECT $65536")


def test_the_rows_of_parameters(client):
    handle = client.prepare("SELECT CAST(? AS BIGINT)").handle
    client.bind(handle, ipc.parameters(list(range(1000))))
    assert ipc.rows(client.execute(handle)) == [(n,) for n in range(1000)]
    with refused("RESOURCE_EXHAUSTED", naming="1000"):
        client.bind(handle, ipc.parameters(list(range(1001))))
        client.execute(handle)


@pytest.fixture(scope="module")
def deep(tmp_path_factory):
    """`v<n>` is n views deep, `d<n>` has 2 ** n copies of `d0`, and `t<n>` has n nested structs."""
    lake = Lake(tmp_path_factory.mktemp("deep"), NO_INLINING)
    twice = "SELECT a FROM d{0} UNION ALL SELECT a FROM d{0}"
    lake.run(
        "BEGIN",
        f"CREATE VIEW v1 AS {ONE}",
        *(f"CREATE VIEW v{n} AS SELECT a FROM v{n - 1}" for n in range(2, 34)),
        f"CREATE VIEW d0 AS {ONE}",
        *(f"CREATE VIEW d{n + 1} AS {twice.format(n)}" for n in range(10)),
        *(f"CREATE TABLE t{n} AS SELECT {'{f: ' * n}1{'}' * n} AS c" for n in (48, 49)),
        "COMMIT",
    )
    with lake.serve() as reader:
        yield reader


def test_views_within_views(deep):
    assert deep.values("SELECT a FROM v32") == [1]
    assert "over 32 deep" in deep.refusal("SELECT a FROM v33").message


def test_the_steps_of_a_view(deep):
    assert deep.values("SELECT count(*) FROM d8") == [2**8]
    assert "over 5000 steps" in deep.refusal("SELECT count(*) FROM d10").message


def test_the_nesting_of_a_type(deep):
    assert deep.values(f"SELECT c{'.f' * 48} FROM t48") == [1]
    assert deep.refusal("SELECT c FROM t49").code == "FailedPrecondition"
