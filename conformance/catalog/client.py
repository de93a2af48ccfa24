"""A client's view of the program: a session, a refused statement, a failed command."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import adbc_driver_flightsql.dbapi as flight_sql
import pyarrow as pa

from harness import program


class Refusal(NamedTuple):
    # The gRPC code as the Go driver spells it, such as "OutOfRange".
    code: str
    message: str


class Session:
    def __init__(self, connection: flight_sql.Connection) -> None:
        self.connection = connection

    def query(self, sql: str) -> pa.Table:
        with self.connection.cursor() as cursor:
            cursor.execute(sql)
            return cursor.fetch_arrow_table()

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        return rows_of(self.query(sql))

    def refusal(self, sql: str) -> Refusal:
        """Runs a statement that has to fail."""
        try:
            self.query(sql)
        # An error in mid-stream reaches us through Arrow, not as the driver's own.
        except (flight_sql.Error, pa.ArrowException, OSError) as error:
            return refusal_of(error)
        raise AssertionError(f"accepted: {sql[:200]}")


@contextmanager
def session(server: program.Server, snapshot: int | None = None) -> Iterator[Session]:
    with server.connect(autocommit=True) as connection:
        opened = Session(connection)
        if snapshot is not None:
            opened.query(f"SET snapshot = {snapshot}")
        yield opened


def rows_of(table: pa.Table) -> list[tuple[Any, ...]]:
    return list(zip(*(column.to_pylist() for column in table.columns), strict=True))


def refusal_of(error: Exception) -> Refusal:
    # The driver's own status codes merge several of gRPC's. Its message ends with the exact one.
    codes = re.findall(r"\(([A-Z][A-Za-z]+); ", str(error))
    assert codes, f"not a gRPC error: {error}"
    return Refusal(codes[-1], str(error))


def failure(*args: object, cwd: Path | None = None) -> str:
    """Runs a command that has to fail, and returns its one line of complaint."""
    done = program.run(*args, check=False, cwd=cwd, timeout=60)
    assert (done.returncode, done.stdout) == (1, ""), done
    assert re.fullmatch(r"lakeflight: [^\n]+\n", done.stderr), done.stderr
    return done.stderr


def tree(directory: Path) -> dict[Path, bytes | None]:
    """Everything under a directory, to show that a command left it alone."""
    return {path: path.read_bytes() if path.is_file() else None for path in directory.rglob("*")}
