"""The catalog commands: their result schemas, their filters, and what they say of columns."""

import pyarrow as pa
import pytest

from harness import ipc
from harness.messages import pb

ODD = 'Odd "Name" 100%'
MAIN = [ODD, "a1b", "a_b", "kinds", "late_orders", "numbers", "orders", "skewed"]
SCHEMAS = ["ducklake", "information_schema", "main", "sales"]


def text(name, nullable=True):
    return pa.field(name, pa.utf8(), nullable)


TABLES = [
    text("catalog_name"),
    text("db_schema_name"),
    text("table_name", False),
    text("table_type", False),
]
TABLE_PARTS = ["catalog_name", "db_schema_name", "table_name", "column_name"]
FOREIGN_KEY = [
    *(f"{side}_{part}" for side in ("pk", "fk") for part in TABLE_PARTS),
    *("key_sequence", "fk_key_name", "pk_key_name", "update_rule", "delete_rule"),
]


def quoted(*parts):
    return ".".join('"' + part.replace('"', '""') + '"' for part in parts)


def described(client, table):
    command = pb.CommandGetTables(schema="main", table=table, include_schema=True)
    return ipc.schema(client.rows(command)[0][4])


def facts(field):
    pairs = (field.metadata or {}).items()
    return {k.decode().removeprefix("ARROW:FLIGHT:SQL:"): v.decode() for k, v in pairs}


@pytest.mark.parametrize(
    ("command", "fields"),
    [
        (pb.CommandGetCatalogs(), [text("catalog_name", False)]),
        (pb.CommandGetDbSchemas(), [text("catalog_name"), text("db_schema_name", False)]),
        (pb.CommandGetTableTypes(), [text("table_type", False)]),
        (pb.CommandGetTables(), TABLES),
        (
            pb.CommandGetTables(include_schema=True),
            [*TABLES, pa.field("table_schema", pa.binary(), False)],
        ),
    ],
)
def test_result_schemas_are_the_standard_ones(client, command, fields):
    assert client.run(command).schema == pa.schema(fields)


def test_catalogs_and_table_types(client):
    assert client.rows(pb.CommandGetCatalogs()) == [("lake",)]
    assert client.rows(pb.CommandGetTableTypes()) == [("TABLE",), ("VIEW",)]


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({}, SCHEMAS),
        ({"catalog": "lake"}, SCHEMAS),
        ({"catalog": "%"}, SCHEMAS),
        ({"catalog": ""}, []),
        ({"catalog": "la_e"}, []),
        ({"schema": "_a%"}, ["main", "sales"]),
        ({"schema": r"%\_%"}, ["information_schema"]),
    ],
    ids=str,
)
def test_schema_filters(client, filters, expected):
    assert client.rows(pb.CommandGetDbSchemas(**filters)) == [("lake", name) for name in expected]


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({}, MAIN),
        ({"catalog": "lake", "table": "%"}, MAIN),
        ({"catalog": "%"}, MAIN),
        ({"catalog": ""}, []),
        ({"catalog": "l%"}, []),
        ({"table": "a%"}, ["a1b", "a_b"]),
        ({"table": "a_b"}, ["a_b", "a1b"]),
        ({"table": r"a\_b"}, ["a_b"]),
        ({"table": r"%\%"}, [ODD]),
        ({"table": "a.b"}, []),
        ({"table": "order"}, []),
        ({"table_types": ["VIEW"]}, ["late_orders"]),
        ({"table_types": ["TABLE"], "table": "%orders"}, ["orders"]),
        ({"table_types": ["TABLE", "VIEW"]}, MAIN),
        ({"table_types": ["SYNONYM"]}, []),
    ],
    ids=str,
)
def test_table_filters_with_an_exact_name_first(client, filters, expected):
    result = client.run(pb.CommandGetTables(schema="main", **filters))
    assert result["table_name"].to_pylist() == expected


@pytest.mark.parametrize("schema", SCHEMAS)
def test_everything_listed_can_be_selected_by_each_of_its_names(client, schema):
    listed = client.rows(pb.CommandGetTables(schema=schema, include_schema=True))
    assert listed

    def check(*parts, expected):
        result = client.run(f"SELECT * FROM {quoted(*parts)} LIMIT 1").schema
        columns = ipc.schema(expected)
        assert (result.names, result.types) == (columns.names, columns.types), parts

    for catalog, _, table, _, expected in listed:
        check(catalog, schema, table, expected=expected)
        check(schema, table, expected=expected)
    assert client.set_options(schema=schema) == {}
    for _, _, table, _, expected in listed:
        check(table, expected=expected)


def test_a_listed_column_has_its_size_and_comment(client):
    expected = {"PRECISION": "12", "SCALE": "2", "REMARKS": "In euros"}
    assert expected.items() <= facts(described(client, "orders").field("amount")).items()


def test_a_result_column_has_its_size_but_no_comment_to_be_taken_for_its_label(client):
    amount = facts(ipc.schema(client.info("SELECT amount FROM orders").schema).field(0))
    assert (amount["PRECISION"], amount["SCALE"]) == ("12", "2")
    assert amount["TYPE_NAME"]
    assert "REMARKS" not in amount


def test_each_type_name_of_a_flat_column_is_in_the_type_info(client):
    known = set(client.run(pb.CommandGetXdbcTypeInfo())["type_name"].to_pylist())
    fields = described(client, "kinds")
    names = {field.name: facts(field)["TYPE_NAME"] for field in fields}
    assert {names[field.name] for field in fields if not pa.types.is_nested(field.type)} <= known


def test_type_info_is_ordered_and_can_be_filtered(client):
    every = client.run(pb.CommandGetXdbcTypeInfo())
    codes = every["data_type"].to_pylist()
    assert every.num_columns == 19
    assert codes == sorted(codes)
    # 4 is INTEGER.
    integers = client.run(pb.CommandGetXdbcTypeInfo(data_type=4)).to_pylist()
    assert integers == [row for row in every.to_pylist() if row["data_type"] == 4] != []


@pytest.mark.parametrize(
    ("command", "columns"),
    [
        (pb.CommandGetPrimaryKeys(table="orders"), [*TABLE_PARTS, "key_name", "key_sequence"]),
        (pb.CommandGetImportedKeys(db_schema="main", table="orders"), FOREIGN_KEY),
        (pb.CommandGetExportedKeys(catalog="lake", table="orders"), FOREIGN_KEY),
        (pb.CommandGetCrossReference(pk_table="orders", fk_table="a_b"), FOREIGN_KEY),
    ],
    ids=["primary", "imported", "exported", "cross"],
)
def test_key_commands_give_an_empty_result_with_the_standard_columns(client, command, columns):
    result = client.run(command)
    assert (result.num_rows, sorted(result.column_names)) == (0, sorted(columns))
