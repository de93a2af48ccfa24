"""How the tests and benchmarks run SQL through the ADBC driver.

A server that a test starts and one that it is given are both an `Endpoint`:

    server.rows("SELECT 1")                     # one statement, on a connection of its own
    with server.session(snapshot=3) as sql:     # several statements, on one connection
        sql.rows("SELECT * FROM t")
        sql.refusal("SELECT * FROM absent").code
    with server.connect() as connection:        # the driver itself, with its default settings
        connection.adbc_get_objects()
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeAlias

import adbc_driver_flightsql.dbapi as flight_sql
import pyarrow as pa

from harness.contents import Contents

FAILURES = (flight_sql.Error, pa.ArrowException, OSError)
"""What a statement raises. An error in the middle of a stream comes from pyarrow."""

Answer: TypeAlias = pa.Table | str
"""A statement's rows, or the message of its error."""


class Refusal(NamedTuple):
    code: str
    """The gRPC code as the Go driver spells it, such as "OutOfRange"."""
    message: str


def code_of(message: str) -> str:
    """The gRPC code in an error's message, or "" if it has none."""
    # The driver's own status codes merge several of gRPC's. Its message ends with the exact one.
    return ["", *re.findall(r"\(([A-Z][A-Za-z]+); ", message)][-1]


def refusal_of(error: Exception | str) -> Refusal:
    code = code_of(str(error))
    assert code, f"not a gRPC error: {error}"
    return Refusal(code, str(error))


def rows_of(table: pa.Table) -> list[tuple[Any, ...]]:
    return list(zip(*(column.to_pylist() for column in table.columns), strict=True))


class Session:
    """One connection, on which `SET` lasts and each statement commits by itself."""

    def __init__(self, server: "Endpoint", connection: flight_sql.Connection) -> None:
        self.server, self.connection = server, connection

    def query(self, sql: str) -> pa.Table:
        with self.connection.cursor() as cursor:
            cursor.execute(sql)
            return cursor.fetch_arrow_table()

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        return rows_of(self.query(sql))

    def values(self, sql: str) -> list[Any]:
        """The first column, sorted."""
        return sorted(self.query(sql).column(0).to_pylist())

    def check(self, sql: str, expected: Contents, *, types: bool = True) -> None:
        if differences := expected.differences(self.query(sql), types=types):
            raise AssertionError(f"{sql}\n{differences}")

    def plan(self, sql: str) -> str:
        return "\n".join(row[-1] for row in self.rows(f"EXPLAIN ANALYZE {sql}"))

    def attempt(self, sql: str) -> Answer:
        """Runs a statement that may fail."""
        try:
            return self.query(sql)
        except FAILURES as error:
            return str(error)

    def refusal(self, sql: str) -> Refusal:
        """Runs a statement that has to fail."""
        answer = self.attempt(sql)
        assert isinstance(answer, str), f"{sql[:200]}\ngave {answer.num_rows} rows, not an error"
        return refusal_of(answer)


class Endpoint:
    """A Flight SQL server at `url`."""

    url: str

    def settings(self) -> dict[str, str]:
        """The driver's database options that reaching this server takes, such as a password."""
        return {}

    def connect(self, **options: Any) -> flight_sql.Connection:
        options.setdefault("db_kwargs", self.settings())
        return flight_sql.connect(self.url, **options)

    @contextmanager
    def session(self, snapshot: int | None = None) -> Iterator[Session]:
        with self.connect(autocommit=True) as connection:
            session = Session(self, connection)
            if snapshot is not None:
                session.query(f"SET snapshot = {snapshot}")
            yield session

    def query(self, sql: str) -> pa.Table:
        """Runs one statement on a connection of its own."""
        with self.session() as session:
            return session.query(sql)

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        return rows_of(self.query(sql))
