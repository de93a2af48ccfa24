"""GetSqlInfo. JDBC casts each value strictly, and ADBC reads the union by position."""

import pyarrow as pa
import pytest

from harness.messages import pb


def span(first, last):
    return range(first, last + 1)


# The union's members in their standard order, each with the ids that must be of its type.
MEMBERS = {
    "string_value": [0, 1, 2, 504, 513, 514, *span(529, 531)],
    "bool_value": [
        *(3, 4, 5, *span(500, 502), 506, 515, 516, *span(518, 521), 523, 524, 527, 532),
        *(536, 537, 539, 556, 563, 565, 566, *span(572, 576)),
    ],
    "bigint_value": [*span(541, 555), *span(557, 562)],
    "int32_bitmask": [8, 522, 525, 526, 528, *span(533, 535), 538, 540, 564, 567],
    "string_list": [*span(508, 512)],
    "int32_to_int32_list_map": [517],
}
STANDARD = {*span(0, 11), 100, 101, *span(500, 576)}


@pytest.fixture(scope="module")
def everything(target):
    with target.client() as client:
        return client.run(pb.CommandGetSqlInfo()).combine_chunks()


@pytest.fixture(scope="module")
def values(everything):
    return {row["info_name"]: row["value"] for row in everything.to_pylist()}


def test_the_union_has_the_standard_layout(everything):
    union = everything.schema.field("value").type
    assert everything.schema.field("info_name").type == pa.uint32()
    assert (union.mode, union.type_codes) == ("dense", list(range(6)))
    assert [member.name for member in union] == list(MEMBERS)


def test_every_standard_id_is_answered_once_and_no_other(everything):
    ids = everything["info_name"].to_pylist()
    assert len(ids) == len(set(ids))
    assert {*span(0, 5), 8, *span(500, 576)} <= set(ids) <= STANDARD


@pytest.mark.parametrize("member", MEMBERS)
def test_each_id_has_the_type_that_clients_cast_it_to(everything, member):
    names = [field.name for field in everything.schema.field("value").type]
    pairs = zip(everything["info_name"].to_pylist(), everything["value"], strict=True)
    actual = {id_: names[value.type_code] for id_, value in pairs}
    assert {id_: actual.get(id_) for id_ in MEMBERS[member]} == dict.fromkeys(
        MEMBERS[member], member
    )


@pytest.mark.parametrize(
    ("id_", "value"),
    [(3, True), (4, True), (5, False), (8, 1), (504, '"'), (513, "\\")],
    ids=["read-only", "SQL", "Substrait", "transactions", "quote", "escape"],
)
def test_the_values_that_change_what_clients_do(values, id_, value):
    assert values[id_] == value


@pytest.mark.parametrize(("asked", "answered"), [([0, 2, 3, 504],) * 2, ([8, 99999], [8])])
def test_only_the_ids_asked_for_are_answered(client, asked, answered):
    result = client.run(pb.CommandGetSqlInfo(info=asked))
    assert sorted(result["info_name"].to_pylist()) == answered
