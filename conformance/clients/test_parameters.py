"""Prepared statements: where a placeholder may stand, and what may be bound to it."""

import datetime as dt
from decimal import Decimal

import pyarrow as pa
import pytest

from harness import ipc, seed
from harness.protocol import refused

BY_ID = "SELECT customer FROM orders WHERE id = ?"
MOMENT = dt.datetime(2026, 1, 31, 12, 34, 56, 7)
CLOCK = dt.time(12, 34, 56, 789000)


def union(*values):
    """A dense union column, with the members that flightsql-dbapi sends."""
    members = {int: pa.int64(), float: pa.float64(), str: pa.utf8(), bytes: pa.binary()}
    members[bool] = pa.bool_()
    kinds = [type(value) for value in values]
    codes = [list(members).index(kind) for kind in kinds]
    offsets = [kinds[:index].count(kind) for index, kind in enumerate(kinds)]
    children = [pa.array([v for v in values if type(v) is k], t) for k, t in members.items()]
    return pa.UnionArray.from_dense(
        pa.array(codes, pa.int8()), pa.array(offsets, pa.int32()), children
    )


def one(kind):
    """The number 1 as an array of that type."""
    return pa.array([True if kind == pa.bool_() else "1" if kind == pa.utf8() else 1], kind)


def one_nanosecond_after(value, kind):
    return pa.array([pa.scalar(value, kind).value + 1], kind)


def run(client, sql, *columns):
    handle = client.prepare(sql).handle
    return ipc.rows(client.execute(client.bind(handle, ipc.parameters(*columns))))


@pytest.mark.parametrize(
    ("sql", "values", "expected"),
    [
        (BY_ID, [13], [("c3",)]),
        ("SELECT id FROM orders WHERE id > $2 AND id < $1", [5, 3], [(4,)]),
        ("SELECT id FROM orders WHERE id >= $1 AND id <= $1", [6], [(6,)]),
        ("SELECT id FROM orders WHERE id IN (?, ?) ORDER BY id", [9, 2], [(2,), (9,)]),
        ("SELECT count(*) FROM orders WHERE id BETWEEN ? AND ?", [3, 7], [(5,)]),
        ("SELECT count(*) FROM orders WHERE customer LIKE ?", ["_1"], [(150,)]),
        ("SELECT id FROM orders ORDER BY id LIMIT ? OFFSET ?", [2, 5], [(5,), (6,)]),
        ("SELECT count(*) FROM orders AT (VERSION => ?)", [seed.EARLY], [(seed.EARLY_ORDERS,)]),
        ("SELECT max(id) FROM orders AT (VERSION => ?) WHERE id > ?", [seed.EARLY, 5], [(999,)]),
        ("SELECT id + ? FROM orders WHERE id = ?", [10, 1], [(11,)]),
        ("SELECT CAST(? AS INTEGER)", ["12"], [(12,)]),
        ("SELECT ?", ["alone"], [("alone",)]),
        ("SELECT substr(customer, ?) FROM orders WHERE id = 13", ["2"], [("3",)]),
        ("SELECT id * ? FROM orders WHERE id = 4", ["0.5"], [(2,)]),
        ("SELECT id FROM orders WHERE amount = ?", ["125e-2"], [(1,)]),
        ("SELECT count(*) FROM (SELECT 1.1::FLOAT AS f) WHERE f = ?", [1.1], [(1,)]),
        ("WITH t AS (SELECT id FROM orders WHERE id < ?) SELECT max(id) FROM t", [4], [(3,)]),
        ("SELECT (SELECT max(id) FROM orders WHERE id < ?)", [4], [(3,)]),
        ("SELECT customer FROM orders GROUP BY 1 HAVING min(id) = ?", [4], [("c4",)]),
        ("SELECT '?', id AS \"$1\" /* ? */ FROM orders WHERE id = ? -- ?", [1], [("?", 1)]),
        ("SELECT count(*) FROM kinds WHERE i8 = ?", [384], [(0,)]),
        ("SELECT count(*) FROM kinds WHERE u8 > ?", [-1], [(1,)]),
        ("SELECT count(*) FROM orders WHERE customer = ?", ["c1' OR '1' = '1"], [(0,)]),
    ],
)
def test_a_placeholder_can_stand_in_any_place(client, sql, values, expected):
    assert run(client, sql, *([value] for value in values)) == expected


@pytest.mark.parametrize(
    ("sql", "types"),
    [
        ("SELECT 1", []),
        ("SELECT ?", [pa.utf8()]),
        ("SELECT 1 FROM orders WHERE customer = ? AND placed > ?", [pa.utf8(), pa.date32()]),
        ("SELECT 1 FROM orders WHERE amount = $2 AND id = $1", [pa.int64(), pa.decimal128(12, 2)]),
        ("SELECT 1 FROM orders AT (VERSION => ?) LIMIT ?", [pa.int64(), pa.int64()]),
        (f"SELECT 1 FROM orders WHERE id IN ({'?, ' * 10}?) LIMIT ?", [pa.int64()] * 12),
    ],
)
def test_each_placeholder_has_a_nullable_field_of_a_concrete_type(client, sql, types):
    data = client.prepare(sql).parameter_schema
    fields = ipc.schema(data) if data else []
    assert [(field.type, field.nullable) for field in fields] == [(kind, True) for kind in types]


@pytest.mark.parametrize(
    ("expression", "kind"),
    [
        # JDBC narrows a number to the advertised type without a word.
        *((f"{column} = ?", pa.int64()) for column in ("i8", "i16", "i32", "u8", "u16", "u32")),
        ("i32 + ?", pa.int64()),
        ("CAST(? AS SMALLINT)", pa.int64()),
        # JDBC writes milliseconds, whatever the advertised unit.
        ("moment = ?", pa.timestamp("ms")),
        ("zoned = ?", pa.timestamp("ms", "UTC")),
        ("arrow_cast(moment, 'Timestamp(s)') = ?", pa.timestamp("ms")),
        ("arrow_cast(moment, 'Timestamp(ns)') = ?", pa.timestamp("ms")),
        ("CAST(? AS TIMESTAMP)", pa.timestamp("ms")),
        ("clock = ?", pa.time32("ms")),
        ("CAST(? AS TIME)", pa.time32("ms")),
        # JDBC refuses a value of another type than the advertised one.
        ("coalesce(i16, ?)", pa.int64()),
        ("coalesce(?, f64)", pa.float64()),
        ("coalesce(moment, ?)", pa.timestamp("ms")),
        ("ifnull(born, ?)", pa.date32()),
        ("nullif(i32, ?)", pa.int64()),
        ("greatest(f64, ?)", pa.float64()),
        ("least(born, ?)", pa.date32()),
        ("CASE WHEN flag THEN ? ELSE money END", pa.decimal128(9, 2)),
        ("CASE WHEN flag THEN born ELSE ? END", pa.date32()),
        ("CASE WHEN flag THEN ? ELSE 0 END", pa.float64()),
        ("CASE WHEN flag THEN ? ELSE words END", pa.utf8()),
        ("CASE born WHEN ? THEN 1 END", pa.date32()),
        ("CASE ? WHEN i32 THEN 'yes' END", pa.int64()),
        ("CASE WHEN ? THEN 1 END", pa.bool_()),
    ],
    ids=str,
)
def test_a_parameter_is_advertised_as_the_type_that_jdbc_binds_rightly(reader, expression, kind):
    prepared = reader.prepare(f"SELECT {expression} FROM kinds")
    assert ipc.schema(prepared.parameter_schema).types == [kind]
    # A value of that type gives the columns that were promised.
    handle = reader.bind(prepared.handle, ipc.parameters(one(kind)))
    assert reader.execute(handle).schema == ipc.schema(prepared.dataset_schema)


@pytest.mark.parametrize(
    ("test", "column", "count"),
    [
        ("moment = ?", pa.array([MOMENT], pa.timestamp("us")), 1),
        ("moment = ?", pa.array([MOMENT], pa.timestamp("ns")), 1),
        ("moment = ?", pa.array([str(MOMENT)]), 1),
        ("moment = CAST(? AS TIMESTAMP)", pa.array([MOMENT], pa.timestamp("us")), 1),
        ("moment = ?", pa.array([MOMENT.replace(microsecond=0)], pa.timestamp("s")), 0),
        ("moment = ?", one_nanosecond_after(MOMENT, pa.timestamp("ns")), 0),
        ("moment < ?", one_nanosecond_after(MOMENT, pa.timestamp("ns")), 1),
        (
            "arrow_cast(moment, 'Timestamp(s)') < ?",
            pa.array([MOMENT.replace(microsecond=1000)], pa.timestamp("ms")),
            1,
        ),
        ("clock = ?", pa.array([CLOCK], pa.time32("ms")), 1),
        ("clock = ?", pa.array([CLOCK], pa.time64("us")), 1),
        ("clock = ?", pa.array([CLOCK], pa.time64("ns")), 1),
        ("clock > ?", pa.array([CLOCK.replace(microsecond=0)], pa.time32("s")), 1),
        ("clock < ?", pa.array([CLOCK.replace(microsecond=789001)], pa.time64("us")), 1),
        ("clock < ?", pa.array(["12:34:56.789001"]), 1),
        ("clock = ?", one_nanosecond_after(CLOCK, pa.time64("ns")), 0),
    ],
    ids=lambda value: str(getattr(value, "type", value)),
)
def test_a_time_in_any_unit_binds_exactly(reader, test, column, count):
    assert run(reader, f"SELECT count(*) FROM kinds WHERE {test}", column) == [(count,)]


@pytest.mark.parametrize(
    ("expression", "values", "expected"),
    [
        ("sum(CASE WHEN id = 1 THEN ? ELSE ? END)", [10, 3], 13),
        ("sum(CASE WHEN id = 1 THEN ? ELSE ? END)", ["10", "3"], 13),
        ("sum(CASE WHEN id = 1 THEN ? ELSE ? END)", [1.5, 1], 2.5),
        ("sum(CASE WHEN id = ? THEN ? ELSE ? END)", [1, 10, None], 10),
        ("avg(CASE WHEN id = 1 THEN ? ELSE ? END)", [10, 3], 6.5),
        ("max(CASE WHEN id = 1 THEN ? ELSE ? END)", ["a", "b"], "b"),
        ("max(CASE WHEN id = 1 THEN ? ELSE ? END)", [10, 9], 10),
        # The other branch suggests a type, but must not round or refuse the value.
        ("sum(CASE WHEN id = 1 THEN ? ELSE 0 END)", [1.5], 1.5),
        ("max(coalesce(i8, ?))", [1000], 1000),
        ("max(coalesce(i32, ?))", [0.5], 0.5),
        ("min(coalesce(money, ?))", [Decimal("0.125")], Decimal("0.125")),
    ],
    ids=str,
)
def test_a_branch_of_case_or_coalesce_keeps_its_value(reader, expression, values, expected):
    columns = ([value] for value in values)
    assert run(reader, f"SELECT {expression} FROM kinds", *columns) == [(expected,)]


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (pa.array([13], pa.int8()), ["c3"]),
        (pa.array([13], pa.uint64()), ["c3"]),
        (pa.array([13.0]), ["c3"]),
        (pa.array([Decimal(13)]), ["c3"]),
        (pa.array(["13"], pa.large_utf8()), ["c3"]),
        (pa.array(["13"]).dictionary_encode(), ["c3"]),
        (pa.nulls(1), []),
        (pa.array([None], pa.int64()), []),
        (union(13), ["c3"]),
        (union("13"), ["c3"]),
        (union(11, "12", 13.0, 14), ["c1", "c2", "c3", "c4"]),
        (pa.array([15, None, 11, 15]), ["c5", "c1", "c5"]),
    ],
    ids=lambda value: str(getattr(value, "type", ""))[:12],
)
def test_values_are_cast_and_each_row_adds_its_result(client, column, expected):
    assert run(client, BY_ID, column) == [(customer,) for customer in expected]


@pytest.mark.parametrize(
    ("sql", "columns"),
    [
        (BY_ID, [["thirteen"]]),
        (BY_ID, [[1.5]]),
        (BY_ID, [pa.array([2**63], pa.uint64())]),
        ("SELECT CAST(? AS TINYINT)", [[384]]),
        ("SELECT id FROM orders WHERE placed = ?", [["2026-02-30"]]),
        (BY_ID, [[1], [2]]),
        (BY_ID + " AND customer = ?", [[1]]),
    ],
    ids=["text", "fraction", "too large", "would wrap", "no such day", "too many", "too few"],
)
def test_a_value_that_does_not_fit_is_refused(client, sql, columns):
    with refused("INVALID_ARGUMENT", "OUT_OF_RANGE"):
        run(client, sql, *columns)


def test_running_before_binding_is_refused(client):
    handle = client.prepare(BY_ID).handle
    with refused("INVALID_ARGUMENT"):
        client.execute(handle)


def test_the_first_handle_sees_each_new_binding_until_it_is_closed(client):
    prepared = client.prepare(BY_ID)
    for id_ in (1, 2):
        assert client.bind(prepared.handle, ipc.parameters([id_]))
        result = client.execute(prepared.handle)
        assert ipc.rows(result) == [(f"c{id_}",)]
        assert result.schema == ipc.schema(prepared.dataset_schema)
    client.release(prepared.handle)
    with refused("NOT_FOUND"):
        client.execute(prepared.handle)
