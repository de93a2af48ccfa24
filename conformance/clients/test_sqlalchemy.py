"""SQLAlchemy through the real flightsql-dbapi, which is how Superset connects."""

from decimal import Decimal

import pytest
import sqlalchemy as sa


@pytest.fixture(scope="module")
def url(target):
    scheme, address = target.url.split("://")
    host, port = address.rsplit(":", 1)
    query = {} if scheme == "grpc+tls" else {"insecure": "true"}
    with pytest.MonkeyPatch.context() as patch:
        if target.ca:
            # The URL has no place for a CA. gRPC reads this once, at its first use in pyarrow.
            patch.setenv("GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", str(target.ca))
        password = target.password or None
        yield sa.engine.URL.create("datafusion", target.user, password, host, port, query=query)


@pytest.fixture(scope="module")
def engine(url):
    return sa.create_engine(url)


def test_schemas_and_tables_are_listed(engine):
    inspector = sa.inspect(engine)
    assert {"main", "sales", "ducklake"} <= set(inspector.get_schema_names())
    assert sorted(inspector.get_table_names("sales")) == ["items", "orders"]


@pytest.mark.parametrize("schema", ["main", None])
@pytest.mark.parametrize(("name", "column"), [("a_b", "with_underscore"), ("a1b", "with_digit")])
def test_an_underscore_in_a_name_reflects_the_right_table(engine, schema, name, column):
    table = sa.Table(name, sa.MetaData(), schema=schema, autoload_with=engine)
    assert table.columns.keys() == [column]


def test_a_schema_in_the_url_is_where_a_bare_name_is_found(url):
    with sa.create_engine(url.update_query_dict({"schema": "sales"})).connect() as connection:
        assert connection.execute(sa.text("SELECT * FROM orders")).fetchall() == [(7,)]


def test_with_no_schema_the_table_reflected_is_the_one_that_a_query_finds(engine):
    table = sa.Table("orders", sa.MetaData(), autoload_with=engine)
    assert {column.name: type(column.type) for column in table.columns} == {
        "id": sa.BIGINT,
        "customer": sa.TEXT,
        "amount": sa.DECIMAL,
        "placed": sa.DATE,
    }


def test_a_name_that_needs_quotes_is_reflected_and_selected(engine):
    table = sa.Table('Odd "Name" 100%', sa.MetaData(), schema="main", autoload_with=engine)
    with engine.connect() as connection:
        assert connection.execute(sa.select(table.c["Mixed Case"])).all() == [(1,)]


@pytest.mark.parametrize(
    "features",
    [{}, {"feature-sqlalchemy-prepared-statements": "on", "feature-sqlalchemy-primary-keys": "on"}],
    ids=["literals", "dense unions"],
)
def test_a_built_query_runs(url, features):
    engine = sa.create_engine(url.update_query_dict(features))
    orders = sa.Table("orders", sa.MetaData(), schema="main", autoload_with=engine)
    query = (
        sa.select(orders.c.customer, sa.func.count().label("n"))
        .where(orders.c.id < 25, orders.c.customer != "c0")
        .group_by(orders.c.customer)
        .order_by(sa.desc("n"), orders.c.customer)
        .limit(2)
        .offset(3)
    )
    with engine.connect() as connection:
        assert connection.execute(query).all() == [("c4", 3), ("c5", 2)]


@pytest.mark.parametrize(("id_", "expected"), [(2, [("c2", Decimal("2.50"))]), (-1, [])])
def test_plain_text_runs_with_or_without_rows(engine, id_, expected):
    with engine.connect() as connection:
        sql = f"SELECT customer, amount FROM orders WHERE id = {id_}"
        assert connection.exec_driver_sql(sql).all() == expected
