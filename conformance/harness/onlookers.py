"""Client threads that keep querying a server while a test changes its catalog."""

import re
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeAlias, TypeVar

import adbc_driver_flightsql.dbapi as flight_sql
import pyarrow as pa

T = TypeVar("T")

# The rows, or the error.
Answer: TypeAlias = pa.Table | str
Ask = Callable[[str], Answer]


def ask(connection: flight_sql.Connection, sql: str) -> Answer:
    try:
        with connection.cursor() as cursor:
            cursor.execute(sql)
            return cursor.fetch_arrow_table()
    # An error in mid-stream reaches us through Arrow, not as the driver's own.
    except (flight_sql.Error, pa.ArrowException, OSError) as error:
        return str(error)


def code_of(error: str) -> str:
    """The gRPC code as the Go driver spells it, such as "NotFound"."""
    return ["", *re.findall(r"\(([A-Z][A-Za-z]+); ", error)][-1]


@contextmanager
def looking(
    connect: Callable[..., flight_sql.Connection], *looks: Callable[[Ask], T]
) -> Iterator[list[T]]:
    """Repeats each look on its own thread and connection, and yields the growing results."""
    seen: list[T] = []
    done = threading.Event()

    def repeat(look: Callable[[Ask], T]) -> None:
        with connect(autocommit=True) as connection:
            # The pause leaves some of a small machine to the writer.
            while not done.wait(0.01):
                seen.append(look(lambda sql: ask(connection, sql)))

    with ThreadPoolExecutor(len(looks)) as pool:
        threads = [pool.submit(repeat, look) for look in looks]
        try:
            yield seen
        finally:
            done.set()
        for thread in threads:
            thread.result()
