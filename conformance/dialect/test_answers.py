"""Which answers count as the same. DuckDB gives both sides, so no server is needed."""

import pytest

from . import function_catalog
from .answers import Outcome, outcome_of, summary, their_answer
from .function_batches import PER_ROW, Call, Column, answers, column


@pytest.fixture(scope="module")
def ask():
    with function_catalog.connect() as con:
        yield lambda sql: their_answer(con, sql)


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("1", "1.0::DOUBLE"),
        ("5::HUGEINT", "5::DECIMAL(20, 2)"),
        ("0.1", "0.1::DOUBLE"),
        ("[0.3::DOUBLE, 'nan'::DOUBLE]", "[0.1::DOUBLE + 0.2::DOUBLE, 'nan'::DOUBLE]"),
        ("NULL::DATE", "NULL::VARCHAR"),
        ("'[1]'::JSON", "'[1]'"),
        ("TIMESTAMP '2024-01-01 10:00:00'", "TIMESTAMP_NS '2024-01-01 10:00:00'"),
        ("'infinity'::TIMESTAMP", "'infinity'::TIMESTAMP_NS"),
        ("row(1, 'a')", "{'x': 1, 'y': 'a'}"),
        ("array_value(1, 2)", "[1, 2]"),
        ("unnest([0.3::DOUBLE, 1, 1])", "unnest([1, 0.1::DOUBLE + 0.2::DOUBLE, 1])"),
    ],
)
def test_the_same_values_agree_whatever_their_type(ask, theirs, ours):
    expected = ask(f"SELECT {theirs}")
    assert isinstance(expected, list)
    assert outcome_of(expected, ask(f"SELECT {ours}")) is Outcome.AGREES


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("1", "true"),
        ("1", "'1'"),
        ("1", "1, 1"),
        ("'a'", "'a'::BLOB"),
        ("''", "NULL"),
        ("9007199254740993", "9007199254740993::DOUBLE"),
        ("1::DOUBLE", "1.00000000001::DOUBLE"),
        ("'nan'::DOUBLE", "'inf'::DOUBLE"),
        ("DATE '1970-01-01'", "TIMESTAMP '1970-01-01'"),
        ("TIMESTAMP '2024-01-01'", "TIMESTAMPTZ '2024-01-01'"),
        ("DATE '12345-06-07'", "DATE '12345-06-08'"),
        ("'infinity'::DATE", "'-infinity'::DATE"),
        ("TIME '24:00:00'", "TIME '00:00:00'"),
        ("INTERVAL 1 DAY", "INTERVAL 24 HOUR"),
        ("[1, 2]", "[2, 1]"),
        ("{'a': 1}", "{'b': 1}"),
        ("{'a': NULL}", "NULL::STRUCT(a INTEGER)"),
        ("MAP {'a': 1}", "MAP {'a': 2}"),
        ("unnest([1, 1, 2])", "unnest([1, 2, 2])"),
    ],
)
def test_other_values_differ_and_are_shown_differently(ask, theirs, ours):
    expected, given = ask(f"SELECT {theirs}"), ask(f"SELECT {ours}")
    assert outcome_of(expected, given) is Outcome.DIFFERS
    assert summary(expected) != summary(given)


def test_order_counts_only_when_asked_for(ask):
    rising, falling = ask("SELECT unnest([1, 2])"), ask("SELECT unnest([2, 1])")
    assert outcome_of(rising, falling) is Outcome.AGREES
    assert outcome_of(rising, falling, ordered=True) is Outcome.DIFFERS


def test_errors_are_told_apart(ask):
    rows, unbound, overflow = map(ask, ["SELECT 1", "SELECT abs()", "SELECT 2147483647 + 1"])
    assert outcome_of(rows, overflow) is Outcome.REFUSED
    assert outcome_of(unbound, rows) is Outcome.LENIENT_BINDING
    assert outcome_of(overflow, rows) is Outcome.LENIENT_RUNNING
    assert outcome_of(overflow, unbound) is Outcome.AGREES


def test_each_call_of_a_batch_gets_its_own_answer_or_error(ask):
    def call(name, number):
        return Call(f"{name}({column(0)})", PER_ROW, (Column("INTEGER", (str(number),)),))

    roots = {call("sqrt", n * n): [(n,)] for n in range(20)}
    others = {call("abs", -7): [(7,)], Call("1 + 1"): [(2,)], Call("2 + 2"): [(4,)]}
    found = answers([*roots, call("sqrt", -1), *others], ask)
    assert "negative" in found.pop(call("sqrt", -1)).message
    assert found == roots | others
