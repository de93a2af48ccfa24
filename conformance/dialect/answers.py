"""Runs a statement in DuckDB and in the server, and says how the two answers compare.

    comparison = compare(con, session, "SELECT 7 / 2")
    assert comparison.outcome is Outcome.AGREES, comparison

Values are compared, not types or labels. `answer_values` says which values are the same.
"""

import re
from collections import Counter
from dataclasses import dataclass
from enum import StrEnum
from typing import TypeAlias

import duckdb
import pyarrow as pa
from adbc_driver_manager import AdbcStatement

from harness.adbc import FAILURES, Session, code_of

from .answer_values import Row, rows_of, same_row, text_of

BEFORE_RUNNING = (duckdb.ParserException, duckdb.BinderException, duckdb.CatalogException)


class Outcome(StrEnum):
    AGREES = "agrees"
    """The same values, or both fail."""
    REFUSED = "refused"
    """DuckDB answers, and we give an error."""
    LENIENT_BINDING = "lenient-binding"
    """DuckDB cannot parse or bind the statement, and we answer."""
    LENIENT_RUNNING = "lenient-running"
    """DuckDB fails on the values, as on an overflow, and we answer."""
    DIFFERS = "differs"
    """Both answer, with different values."""


@dataclass(frozen=True)
class Failure:
    message: str
    binding: bool = False
    """Whether DuckDB failed before it ran anything."""


Answer: TypeAlias = list[Row] | Failure


@dataclass(frozen=True)
class Comparison:
    sql: str
    theirs: Answer
    ours: Answer
    outcome: Outcome

    @classmethod
    def of(cls, sql: str, theirs: Answer, ours: Answer, *, ordered: bool = False) -> "Comparison":
        return cls(sql, theirs, ours, outcome_of(theirs, ours, ordered=ordered))

    def __str__(self) -> str:
        return f"{self.sql}\n    DuckDB: {summary(self.theirs)}\n    ours:   {summary(self.ours)}"


def compare(
    con: duckdb.DuckDBPyConnection, session: Session, sql: str, *, ordered: bool = False
) -> Comparison:
    """Rows are compared as multisets unless `ordered`."""
    return Comparison.of(sql, their_answer(con, sql), our_answer(session, sql), ordered=ordered)


def their_answer(con: duckdb.DuckDBPyConnection, sql: str) -> Answer:
    """Raises once DuckDB has given up its database, after which every statement would fail."""
    try:
        return rows_of(con.execute(sql).to_arrow_table())
    except duckdb.FatalException:
        raise
    # An error in the middle of a stream comes from pyarrow, and a message may quote half a letter.
    except (duckdb.Error, OSError, UnicodeDecodeError) as error:
        return Failure(str(error), isinstance(error, BEFORE_RUNNING))


def our_answer(session: Session, sql: str) -> Answer:
    """Raises if the server is gone, which must not pass for a refusal."""
    try:
        # A cursor would prepare the statement first, and so plan it once more.
        with AdbcStatement(session.connection.adbc_connection) as statement:
            statement.set_sql_query(sql)
            stream, _ = statement.execute_query()
            with pa.RecordBatchReader.from_stream(stream) as reader:
                table = reader.read_all()
    except FAILURES as error:
        if code_of(str(error)) == "Unavailable":
            raise ConnectionError(f"the server is gone after {sql}") from error
        return Failure(re.sub(r"^.*?\[FlightSQL\] | \([A-Z][A-Za-z]+; [\s\S]*", "", str(error)))
    return rows_of(table)


def outcome_of(theirs: Answer, ours: Answer, *, ordered: bool = False) -> Outcome:
    if isinstance(theirs, Failure):
        if isinstance(ours, Failure):
            return Outcome.AGREES
        return Outcome.LENIENT_BINDING if theirs.binding else Outcome.LENIENT_RUNNING
    if isinstance(ours, Failure):
        return Outcome.REFUSED
    return Outcome.AGREES if same_rows(theirs, ours, ordered=ordered) else Outcome.DIFFERS


def same_rows(theirs: list[Row], ours: list[Row], *, ordered: bool = False) -> bool:
    if len(theirs) != len(ours):
        return False
    if ordered:
        return all(map(same_row, theirs, ours))
    # What is not exactly equal is paired by search. Sorting puts a row's partner near the front.
    wanted, given = Counter(theirs), Counter(ours)
    spare = sorted((given - wanted).elements(), key=row_text)
    for row in sorted((wanted - given).elements(), key=row_text):
        partner = next((at for at, other in enumerate(spare) if same_row(row, other)), None)
        if partner is None:
            return False
        del spare[partner]
    return True


def row_text(row: Row) -> str:
    return ", ".join(map(text_of, row))


def summary(answer: Answer, width: int = 200) -> str:
    """One line: the start of an error, or the first rows."""
    if isinstance(answer, Failure):
        text = "error: " + answer.message.partition("\n")[0]
    else:
        text = " | ".join(map(row_text, answer[:width])) or "no rows"
    return text if len(text) <= width else text[: width - 1] + "…"
