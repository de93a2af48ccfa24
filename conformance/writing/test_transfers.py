"""Transfers from both engines, beside maintenance, keep the accounts' total at every snapshot.

WRITE_TRANSFERS is how many each client commits.
"""

import os
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import cycle
from random import Random

import duckdb
import pytest

from harness.adbc import FAILURES, code_of
from harness.observe import eventually

from .targets import execute

TRANSFERS = int(os.environ.get("WRITE_TRANSFERS", "8"))
ACCOUNTS, OPENING = 60, 1000
MAINTENANCE = [
    "CALL ducklake_flush_inlined_data('lake')",
    "CALL ducklake_merge_adjacent_files('lake')",
    "CALL ducklake_rewrite_data_files('lake', 'accounts', delete_threshold => 0.1)",
]
TOTALS = "SELECT count(*), count(DISTINCT id), sum(balance)::BIGINT FROM accounts"
WHOLE = (ACCOUNTS, ACCOUNTS, ACCOUNTS * OPENING)


def transfer(rng):
    """Its statements, and what it adds to each account. A wide one writes files."""
    width, amount = rng.choice([1, 1, 12]), rng.randint(1, 99)
    ids = rng.sample(range(ACCOUNTS), 2 * width)
    gains = dict.fromkeys(ids[:width], -amount) | dict.fromkeys(ids[width:], amount)
    payers, payees = (", ".join(map(str, own)) for own in (ids[:width], ids[width:]))
    update = "UPDATE accounts SET balance = balance + {} WHERE id IN ({})"
    if rng.random() < 0.5:
        signed = f"CASE WHEN id IN ({payers}) THEN {-amount} ELSE {amount} END"
        return [update.format(signed, f"{payers}, {payees}")], gains
    return ["BEGIN", update.format(-amount, payers), update.format(amount, payees), "COMMIT"], gains


def in_lakeflight(session, statements):
    """False after a conflict."""
    try:
        for sql in statements:
            execute(session, sql)
    except FAILURES as error:
        if code_of(str(error)) != "Aborted":
            raise
        execute(session, "ROLLBACK")
        return False
    return True


def in_duckdb(con, statements):
    try:
        for sql in statements:
            con.execute(sql).fetchall()
    except duckdb.TransactionException:
        with suppress(duckdb.TransactionException):
            con.execute("ROLLBACK")
        return False
    return True


def pay(connect, commit, seed):
    rng, gains = Random(seed), Counter()
    with connect() as connection:
        for _ in range(TRANSFERS):
            statements, own = transfer(rng)
            eventually(lambda sql=statements: commit(connection, sql), "a transfer", patience=300)
            gains.update(own)
    return gains


@pytest.mark.parametrize("kind", ["postgres", "owned"])
def test_every_snapshot_has_the_same_total(new_lake, kind):
    lake, done = new_lake(kind, "--poll", "100ms"), threading.Event()
    opening = f"SELECT range AS id, {OPENING} AS balance FROM range({ACCOUNTS})"
    lake.execute(f"CREATE TABLE accounts AS {opening}")
    first = lake.head()
    # One DuckDB alone, as two lose each other's deletes.
    clients = [(lake.server.session, in_lakeflight)] * 3
    clients += [(lake.duckdb, in_duckdb)] * (kind == "postgres")

    def maintain():
        with lake.server.session() as session:
            for turn, sql in enumerate(cycle(MAINTENANCE)):
                if done.wait(0.2) and turn >= len(MAINTENANCE):
                    return
                # It may lose to the transfers as often as the server tries it.
                eventually(lambda sql=sql: in_lakeflight(session, [sql]), sql, patience=300)
                assert session.rows(TOTALS) == [WHOLE]

    with ThreadPoolExecutor(len(clients) + 1) as pool:
        maintenance = pool.submit(maintain)
        try:
            payers = [pool.submit(pay, *own, seed) for seed, own in enumerate(clients)]
            gains = [own.result() for own in payers]
        finally:
            done.set()
        maintenance.result()

    balances = [(n, OPENING + sum(own[n] for own in gains)) for n in range(ACCOUNTS)]
    with lake.duckdb() as con:
        assert con.execute("FROM accounts ORDER BY id").fetchall() == balances
        ((last,),) = con.execute("SELECT max(snapshot_id) FROM lake.snapshots()").fetchall()
        eventually(lambda: lake.head() == last, "DuckDB's last commit")
        assert lake.sql.rows("FROM accounts ORDER BY id") == balances
        for snapshot in range(first, last + 1):
            sql = f"{TOTALS} AT (VERSION => {snapshot})"
            assert lake.sql.rows(sql) == con.execute(sql).fetchall() == [WHOLE], snapshot
    assert lake.verify() == []
