"""Watches a running server from outside."""

import time
import urllib.request
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

# Every address in these tests is local, whatever proxy the environment names.
direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def eventually(probe: Callable[[], T | None], what: str, patience: float = 90) -> T:
    """The probe's first true result. The deadline is there only to end a test that would hang."""
    deadline = time.monotonic() + patience
    while not (result := probe()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(0.1)
    return result


def metric(url: str, name: str, **labels: str) -> float:
    """The sum of the Prometheus samples that have this name and these labels."""
    with direct.open(url, timeout=60) as reply:
        lines = reply.read().decode().splitlines()
    samples = [line for line in lines if line.startswith((f"{name} ", f"{name}{{"))]
    # A labelled counter has no samples before its first event; anything else must be there.
    if not samples and not labels:
        raise LookupError(f"there is no metric {name}")
    wanted = [f'{label}="{value}"' for label, value in labels.items()]
    return sum(float(line.split()[-1]) for line in samples if all(w in line for w in wanted))
