"""Short statements that could take all the memory or all the time: each is answered or stopped."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from harness import seed
from harness.capped import CappedServer, processor_seconds, send
from harness.hostile_sql import (
    chained,
    grouped,
    nested,
    sorted_and_cast,
    summed_ranks,
    within_itself,
)
from harness.observe import eventually
from harness.protocol import Client, refused

HUGE = 99999999999999
LARGEST = 2**63 - 1
DEPTH = 30
IDS = range(seed.ORDERS)
ALL = "SELECT a FROM @"
SOME = "(SELECT n FROM numbers WHERE n < 40000)"


@pytest.fixture(scope="module")
def patient(catalog):
    """It has little memory, and no deadline that a test could meet."""
    with closing(CappedServer(catalog, "--query-memory=128MiB")) as capped:
        yield capped


def cases(**named):
    return pytest.mark.parametrize("case", named.values(), ids=named)


@pytest.mark.parametrize("limit", [2**31 - 1, HUGE, LARGEST])
def test_a_huge_limit_takes_only_what_its_rows_need(patient, limit):
    regions = [("%41",), ("a b/c%",), ("eu",)]
    distinct = "SELECT DISTINCT region FROM sales.items ORDER BY region"
    by_max = "SELECT region FROM sales.items GROUP BY region ORDER BY max(id) DESC"
    with patient.trial() as client:
        assert client.rows(f"{distinct} LIMIT {limit}") == regions
        assert client.rows(f"{by_max} LIMIT {limit}") == regions
        assert client.rows(f"{distinct} LIMIT 1 OFFSET {limit - 1}") == []


@cases(
    scan="SELECT id FROM orders",
    sort="SELECT id FROM orders ORDER BY amount",
    union="SELECT id FROM orders WHERE id < 9 UNION ALL SELECT id FROM orders WHERE id >= 9",
    join="SELECT id FROM orders LEFT JOIN sales.items USING (id)",
)
def test_a_limit_and_an_offset_may_add_up_to_more_than_an_integer_holds(patient, case):
    with patient.trial() as client:
        assert client.run(f"{case} LIMIT {LARGEST} OFFSET 5").num_rows == seed.ORDERS - 5


@cases(
    ordered=f"approx_percentile_cont(0.5, {HUGE}) WITHIN GROUP (ORDER BY id)",
    computed="approx_percentile_cont(id, 0.5, 10000000 * 10000000)",
    weighted=f"approx_percentile_cont_with_weight(id, 1, 0.5, {HUGE})",
    window=f"approx_percentile_cont(id, 0.5, {HUGE}) OVER ()",
)
def test_a_huge_number_of_centroids_is_refused_or_not_needed(patient, case):
    sql = f"SELECT {case} FROM orders WHERE id <= 10 LIMIT 1"
    with patient.trial(sql) as client:
        if send(client, sql).code == "OK":
            assert client.value(sql) == 5


def less_one(value, times):
    return max(value - times, min(value, 1))


@pytest.mark.parametrize("alias", ["", " t"], ids=["bare", "named"])
def test_many_doublings_of_a_catalog_column_are_answered(patient, alias):
    first = "SELECT snapshot_id a FROM ducklake_snapshot"
    sql = nested(first, f"SELECT a + a a FROM @{alias}", "SELECT a FROM @ WHERE a > 0", DEPTH)
    with patient.trial(sql) as client:
        expected = [(a << DEPTH,) for (a,) in client.rows(first) if a > 0]
        assert sorted(client.rows(sql)) == sorted(expected)


DBT = "SELECT CASE WHEN a > 1 THEN a - 1 ELSE a END a FROM @"


@pytest.mark.parametrize("depth", [16, 40])
def test_a_chain_of_conditions_as_dbt_writes_them_is_answered(patient, depth):
    sql = chained("SELECT id a FROM orders", DBT, "SELECT a FROM @ WHERE a > 0 ORDER BY a", depth)
    with patient.trial(sql) as client:
        assert client.rows(sql) == [(less_one(id, depth),) for id in IDS if id > 0]


TOP = less_one(IDS[-1], DEPTH)


# Each makes a condition that the planner would move down through the chain.
@cases(
    top="SELECT a FROM @ ORDER BY a DESC LIMIT 1",
    extreme="SELECT max(a) FROM @",
    having=f"SELECT a FROM @ GROUP BY a HAVING a >= {TOP}",
    join_key=f"SELECT a FROM @ JOIN orders ON a = id WHERE amount = {TOP} * 1.25",
    equal_keys=f"SELECT a FROM @ JOIN orders ON a = id WHERE id >= {TOP}",
    join_condition="SELECT max(a) FROM sales.orders LEFT JOIN @ ON a > ticket AND a > 9",
)
def test_any_use_of_a_long_chain_is_answered(patient, case):
    sql = chained("SELECT id a FROM orders", DBT, case, DEPTH)
    with patient.trial(sql) as client:
        assert client.value(sql) == TOP


@cases(
    grouped="SELECT a + a - a AS a FROM @ GROUP BY 1",
    coalesce="SELECT coalesce(a, 1) AS a FROM @",
    between="SELECT CASE WHEN a BETWEEN 0 AND 9 THEN 7 END AS a FROM @",
    short_list="SELECT CASE WHEN a IN (6, 7, 8) THEN 7 END AS a FROM @",
    struct="SELECT named_struct('x', a, 'y', a)['x'] AS a FROM @",
)
def test_a_chain_of_other_steps_that_repeat_their_input_is_answered(patient, case):
    sql = chained("SELECT ticket a FROM sales.orders", case, f"{ALL} WHERE a > 0", DEPTH)
    with patient.trial(sql) as client:
        assert client.value(sql) == 7


@cases(
    window="SELECT array_agg(value) OVER () FROM range(40000)",
    running_window=f"SELECT array_agg(n) OVER (ORDER BY n) FROM {SOME}",
    subquery=f"SELECT n, (SELECT array_agg(n) FROM {SOME}) FROM {SOME}",
    constant=f"SELECT range(200000) FROM {SOME}",
    replace="SELECT replace(repeat('x', 60000), 'x', repeat('y', 60000))",
    separator="SELECT array_to_string(range(60000), repeat('x', 30000))",
    filler="SELECT array_resize(['a'], 60000, repeat('x', 30000))",
    doubled=nested("SELECT customer a FROM orders", "SELECT a || a a FROM @", ALL, 30),
    recursive="WITH RECURSIVE r(a) AS (SELECT 'x' UNION ALL SELECT a || a FROM r) "
    "SELECT max(length(a)) FROM r",
    joined=f"SELECT * FROM (SELECT array_agg(n) FROM {SOME}), {SOME}",
    past_any_array="SELECT array_resize(['a'], 60000, repeat('x', 60000))",
    past_any_vector=grouped("CUBE(@)", 63),
)
def test_a_value_that_outgrows_the_memory_fails_its_query(patient, case):
    with patient.trial(case) as client:
        end = send(client, case)
        assert end.code == "RESOURCE_EXHAUSTED" and "--query-memory" in end.message, end
    with patient.trial() as client:
        assert client.run("SELECT * FROM orders ORDER BY amount").num_rows == seed.ORDERS


@pytest.mark.parametrize("stack", [nested, chained])
def test_a_type_that_doubles_at_each_level_is_refused(patient, stack):
    sql = stack("SELECT id a FROM orders", "SELECT struct(a, a) a FROM @", ALL, 40)
    with patient.trial(sql) as client, refused("INVALID_ARGUMENT", naming="50000 nested fields"):
        client.run(sql)


def test_a_join_without_a_key_stops_at_the_timeout(catalog):
    sql = "SELECT count(*) FROM range(2000000) a, range(2000000) b WHERE a.value + b.value < 0"
    with (
        closing(CappedServer(catalog, "--query-timeout=2s")) as capped,
        capped.trial(sql) as client,
        refused("DEADLINE_EXCEEDED", naming="--query-timeout"),
    ):
        client.run(sql)


def drop_once_busy(capped, sql):
    """By processor time, since on a busy machine a timeout could come before the work began."""
    with capped.trial(sql), ThreadPoolExecutor(1) as pool:
        server, enough = capped.server, processor_seconds(capped.server) + 0.7
        with Client(server.url) as client:
            sent = pool.submit(send, client, sql)
            eventually(lambda: sent.done() or processor_seconds(server) > enough, "work")
            if sent.done():
                sent.result()


PAIRS = "SELECT count(*) FROM range(400000) a(n) {} JOIN range(400000) b(n) ON {}"


@cases(
    nested_loop=PAIRS.format("", "a.n + b.n < 0"),
    anti_join=PAIRS.format("LEFT ANTI", "a.n + b.n < 0"),
    one_key=PAIRS.format("", "a.n >> 30 = b.n >> 30 AND a.n + b.n < 0"),
    one_key_semi_join=PAIRS.format("LEFT SEMI", "a.n >> 30 = b.n >> 30"),
    window="SELECT max(m) FROM (SELECT median(value) OVER (ORDER BY value ROWS BETWEEN CURRENT ROW "
    "AND UNBOUNDED FOLLOWING) m FROM range(150000))",
    levenshtein="SELECT levenshtein(repeat('a', 400000), repeat('b', 400000))",
    shift="SELECT max(a) FROM (SELECT lead(nullif(n, 2), 2000000) IGNORE NULLS OVER (ORDER BY n) a "
    "FROM range(400000) t(n))",
    one_long_key="SELECT count(*) FROM (SELECT DISTINCT value % 2, (SELECT max(arrow_cast("
    "repeat('a', 8000000 + value), 'Utf8View')) FROM range(1)) FROM range(1000000))",
    recursion="WITH RECURSIVE r(a) AS (SELECT 1 UNION ALL SELECT a FROM r) SELECT count(*) FROM r",
)
def test_work_that_gives_no_rows_stops_when_it_is_dropped(patient, case):
    drop_once_busy(patient, case)


@cases(
    cube=grouped("CUBE(@)", 40),
    cube_and_key=grouped("id, CUBE(@)", 40),
    sized_list="SELECT CAST(NULL AS BIGINT[2000000000]) FROM orders",
    sized_binary="SELECT arrow_cast(NULL, 'FixedSizeBinary(2000000000)') FROM orders",
    times="SELECT range(TIMESTAMP '1700-01-01', TIMESTAMP '2200-01-01', INTERVAL '1 second')",
    any=f"SELECT {within_itself('CAST(1 <> ANY([a]) AS INT)', 16)} FROM (SELECT id a FROM orders)",
    long_product=f"SELECT id{' * 1' * 900} FROM orders",
    orders=sorted_and_cast(20),
    ranks=summed_ranks(14),
)
def test_what_multiplies_as_it_is_planned_ends_or_can_be_dropped(patient, case):
    drop_once_busy(patient, case)
