"""Seeded hostile statements, sent to a server with small budgets while another client uses it.

For a long run, set HOSTILE_STATEMENTS=2000 and HOSTILE_SEED, and pass `--timeout 0`. HOSTILE_FIRST
is the number of the statement to start from, and HOSTILE_TIMEOUT the server's limit in seconds.
"""

import os
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import grpc
import pytest

from harness import hostile_sql
from harness.capped import CappedServer, brief, is_healthy, send
from harness.observe import eventually
from harness.protocol import Client

SEED = int(os.environ.get("HOSTILE_SEED", 1))
FIRST = int(os.environ.get("HOSTILE_FIRST", 0))
STATEMENTS = int(os.environ.get("HOSTILE_STATEMENTS", 60))
TIMEOUT = int(os.environ.get("HOSTILE_TIMEOUT", 1))
BUDGETS = ["--query-memory=128MiB", "--max-result-size=32MiB", f"--query-timeout={TIMEOUT}s"]
# The timeout is the other client's too, and a busy host may miss it. A long run needs a quiet one.
MAY_BE_LATE = "HOSTILE_STATEMENTS" not in os.environ

# One is answered from the catalog, and the other from a data file.
LOOKUPS = {
    "SELECT schema_name FROM ducklake_schema WHERE schema_id = 0": "main",
    "SELECT customer FROM orders WHERE id = 1207": "c7",
}


@contextmanager
def bystander(url, counts):
    """Another client, which must be served throughout the block."""
    done = threading.Event()

    def is_served(client):
        try:
            assert is_healthy(client)
            assert {sql: client.value(sql) for sql in LOOKUPS} == LOOKUPS
        except grpc.RpcError as error:
            if error.code() == grpc.StatusCode.DEADLINE_EXCEEDED and MAY_BE_LATE:
                counts["late"] += 1
                return False
            failure = f"another client got {error.code().name}: {error.details()}"
            raise AssertionError(failure) from error
        return True

    def look():
        with Client(url) as client:
            while not done.wait(0.05):
                eventually(lambda: is_served(client), "another client to be served")
                counts["rounds"] += 1

    with ThreadPoolExecutor(1) as pool:
        looking = pool.submit(look)
        try:
            yield
        finally:
            done.set()
        looking.result()


def test_every_hostile_statement_ends_and_harms_nobody(catalog, capsys):
    ends, looks, failures = Counter(), Counter(), []
    overshoots = []
    with closing(CappedServer(catalog, *BUDGETS)) as capped:
        for number in range(FIRST, FIRST + STATEMENTS):
            sql = hostile_sql.statement(SEED, number)
            try:
                with capped.trial(sql, 30 * TIMEOUT) as client, bystander(capped.server.url, looks):
                    end = send(client, sql)
            except AssertionError as failure:
                ends["harm"] += 1
                failures.append(f"HOSTILE_SEED={SEED} HOSTILE_FIRST={number}: {failure}")
                print(failures[-1], flush=True)
                continue
            ends[end.code] += 1
            # Until the server was seen to be idle, which may be long after its reply.
            over = time.monotonic() - end.last_call - TIMEOUT
            overshoots.append((over, number, brief(sql)))

    with capsys.disabled():
        print(f"\n{STATEMENTS} statements of seed {SEED}: {dict(ends.most_common())}")
        print(f"{looks['rounds']} rounds of lookups, and {looks['late']} that timed out")
        print(f"Peak resident memory: {capped.peak_mib} MiB")
        print("The worst overshoots of the timeout:")
        for over, number, sql in sorted(overshoots, reverse=True)[:10]:
            print(f"{over:.2f} s by statement {number}: {sql}")
    if failures:
        pytest.fail("\n\n".join(failures), pytrace=False)
    assert looks["rounds"] or not ends["DEADLINE_EXCEEDED"]
