"""Client threads that keep querying a server while a test changes its catalog."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

from harness.adbc import Answer, Endpoint

T = TypeVar("T")
Ask = Callable[[str], Answer]


@contextmanager
def looking(server: Endpoint, *looks: Callable[[Ask], T]) -> Iterator[list[T]]:
    """Repeats each look on its own thread and connection, and yields the growing results."""
    seen: list[T] = []
    done = threading.Event()

    def repeat(look: Callable[[Ask], T]) -> None:
        with server.session() as session:
            # The pause leaves some of a small machine to the writer.
            while not done.wait(0.01):
                seen.append(look(session.attempt))

    with ThreadPoolExecutor(len(looks)) as pool:
        threads = [pool.submit(repeat, look) for look in looks]
        try:
            yield seen
        finally:
            done.set()
        for thread in threads:
            thread.result()
