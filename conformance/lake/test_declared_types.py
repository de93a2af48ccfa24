"""The lake's own types outlast planning: a UUID compares as one, and DESCRIBE names them."""

import pytest

from harness.served_lake import NO_INLINING, Lake

FIRST = "0A1B2C3D-0000-4000-8000-00000000000F"
SETUP = f"""
    CREATE TABLE keys (n INTEGER, u UUID, s STRUCT(u UUID), l UUID[]);
    INSERT INTO keys SELECT n, u, {{'u': u}}, [u] FROM (VALUES
        (1, '{FIRST}'::UUID), (2, 'b0000000-0000-4000-8000-000000000000'), (3, NULL)) v(n, u);
    CREATE TABLE texts AS SELECT '{FIRST}' AS u;
    CREATE VIEW seen AS SELECT n, u AS key FROM keys;
    CREATE TABLE kinds (a UTINYINT, b UBIGINT, c HUGEINT, d JSON, e TIMESTAMP_NS, f DECIMAL(9, 2),
        g TIMESTAMPTZ, h UUID[], i MAP(VARCHAR, UUID), j STRUCT("Two Words" BLOB, k FLOAT[]));
"""


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    lake = Lake(tmp_path_factory.mktemp("declared"), NO_INLINING)
    lake.run(SETUP)
    with lake.serve() as reader:
        yield lake, reader


@pytest.mark.parametrize(
    "source",
    [
        f"keys WHERE u = '{FIRST}'",
        f"keys WHERE '{{{FIRST}}}' = u",
        f"keys WHERE u IN ('{FIRST.replace('-', '')}', NULL)",
        f"keys WHERE u <= '{FIRST}'",
        f"keys WHERE u IS NOT DISTINCT FROM '{FIRST}'::UUID",
        f"keys WHERE s.u = '{FIRST}' AND l[1] = '{FIRST}'",
        f"keys WHERE CASE u WHEN '{FIRST}' THEN true END",
        f"(SELECT n, max(u) AS m FROM keys GROUP BY n) WHERE m = '{FIRST}'",
        f"seen WHERE key = '{FIRST}'",
        "keys JOIN texts USING (u)",
        f"keys WHERE coalesce(u, NULL) = '{FIRST}'",
        f"keys WHERE coalesce(u, 'C{FIRST[1:]}') = '{FIRST}'",
        f"keys WHERE CASE WHEN n < 3 THEN u ELSE NULL END = '{FIRST}'",
        f"(SELECT n, u FROM keys UNION ALL SELECT 9, NULL) WHERE u = '{FIRST}'",
        f"(SELECT n, u FROM keys INTERSECT SELECT 1, '{FIRST}')",
        f"keys WHERE '{FIRST}' = ANY(l) AND array_contains(l, '{FIRST}') AND l = ['{FIRST}']",
        f"keys WHERE n = 1 AND '{FIRST}' = ANY(SELECT u FROM keys)",
        f"keys WHERE (u, n) = ('{FIRST}', 1)",
        f"keys WHERE u = UUID '{FIRST}'",
    ],
)
def test_a_uuid_equals_any_spelling_of_itself(served, source):
    lake, reader = served
    sql = f"SELECT n FROM {source}"
    assert reader.rows(sql) == lake.con.execute(sql).fetchall() == [(1,)]


def test_a_uuid_equals_a_parameter_in_upper_case(served):
    with served[1].connection.cursor() as cursor:
        cursor.execute("SELECT n FROM keys WHERE u = ?", (FIRST,))
        assert cursor.fetchall() == [(1,)]


def test_text_that_looks_like_a_uuid_keeps_its_case(served):
    assert served[1].rows(f"SELECT * FROM texts WHERE u = '{FIRST.lower()}'") == []


@pytest.mark.parametrize("subject", ["kinds", "seen", "SELECT j, h[1], i FROM (FROM kinds)"])
def test_describe_gives_the_types_that_duckdb_does(served, subject):
    lake, reader = served
    expected = [row[1] for row in lake.con.execute(f"DESCRIBE {subject}").fetchall()]
    assert reader.query(f"DESCRIBE {subject}")["lake_type"].to_pylist() == expected
