"""200 clients at once, some of them rude: no wrong answer, no panic, and memory levels off.

LOAD_SECONDS sets how long it runs. It prints its counts and memory readings.
"""

import os
import random
import subprocess
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from itertools import islice

from harness import accounts, ipc, seed
from harness.messages import descriptor, pb
from harness.observe import eventually, metric
from harness.protocol import Client, refused

CLIENTS = 200
SECONDS = float(os.environ.get("LOAD_SECONDS", "30"))
ROUNDS = 6
# 12 MB, so that a client can leave, or dawdle, in the middle of it.
LONG = "SELECT n, n + 1 AS following, n + 2, n + 3, n + 4 FROM numbers"


def query(client, rng):
    n = rng.randrange(1, seed.ORDERS)
    answer = client.rows(f"SELECT count(*), sum(amount) FROM orders WHERE id < {n}")
    assert answer == [(n, sum(range(n)) * Decimal("1.25"))]


def prepared(client, rng):
    n = rng.randrange(seed.ORDERS)
    handle = client.prepare("SELECT id, customer FROM orders WHERE id = ?").handle
    client.bind(handle, ipc.parameters([n]))
    assert ipc.rows(client.execute(handle)) == [(n, f"c{n % 10}")]
    client.release(handle)


def setting(client, _):
    client.update(f"SET snapshot = {seed.EARLY}")
    assert client.value("SELECT count(*) FROM orders") == seed.EARLY_ORDERS
    client.update("RESET snapshot")


def listing(client, _):
    tables = client.run(pb.CommandGetTables(schema="sales"))
    assert tables["table_name"].to_pylist() == ["items", "orders"]


def start_reading(client):
    info = client.info(LONG)
    call = client.get(info)
    table = ipc.decode(islice(call, 2))
    assert [n + 1 for n in table["n"][:50].to_pylist()] == table["following"][:50].to_pylist()
    return info, call


def cancel(client, rng):
    info, call = start_reading(client)
    if rng.random() < 0.5:
        client.cancel(info)
    call.cancel()


def drop_connection(client, _):
    with Client(client.url, token=client.token) as doomed:
        # Held past the close, as collecting the call would cancel it politely first.
        reading = start_reading(doomed)
    del reading


def read_slowly(client, _):
    messages = []
    for message in client.get(client.info("SELECT n FROM numbers WHERE n < 50000")):
        messages.append(message)
        time.sleep(0.1)
    assert ipc.decode(messages)["n"].to_numpy().sum() == sum(range(50000))


def malformed(client, rng):
    noise = b"\xff" + rng.randbytes(40)
    method, request = rng.choice(
        [
            ("GetFlightInfo", descriptor(noise)),
            ("GetFlightInfo", descriptor("SELECT ((" + noise.hex())),
            ("DoGet", pb.Ticket(ticket=noise)),
            ("DoPut", pb.FlightData(flight_descriptor=descriptor(noise), header=noise)),
            ("DoAction", pb.Action(type="CreatePreparedStatement", body=noise)),
        ]
    )
    with refused("INVALID_ARGUMENT", "NOT_FOUND"):
        list(client.stream(method, [request], pb.Empty))


BEHAVIOURS = [query, prepared, setting, listing, cancel, drop_connection, read_slowly, malformed]


def resident_mib(server):
    command = ["ps", "-o", "rss=", "-p", str(server.process.pid)]
    return int(subprocess.check_output(command)) // 1024


def one_round(server, clients, number, pool):
    """All clients start together, and each acts at least once. Returns counts and peak memory."""
    together = threading.Barrier(len(clients))
    deadline = time.monotonic() + SECONDS / ROUNDS

    def act(index):
        rng, done = random.Random(f"{number} {index}"), Counter()
        together.wait()
        while not done or time.monotonic() < deadline:
            behaviour = rng.choice(BEHAVIOURS)
            behaviour(clients[index], rng)
            done[behaviour.__name__] += 1
        return done

    futures = [pool.submit(act, index) for index in range(len(clients))]
    peak = resident_mib(server)
    while not all(future.done() for future in futures):
        time.sleep(0.25)
        peak = max(peak, resident_mib(server))
    return sum((future.result() for future in futures), Counter()), peak


def test_many_rude_clients_get_right_answers_in_bounded_memory(start, connect, capsys):
    # A dropped query holds its place for a moment, and refusals are not the subject here.
    server = start("--max-queries", 4 * CLIENTS, env=accounts.alice_only())
    bearer = f"Bearer {accounts.token('alice')}"
    clients = [connect(server).handshake(bearer) for _ in range(CLIENTS)]
    counts, peaks, idle = Counter(), [], resident_mib(server)
    with ThreadPoolExecutor(CLIENTS) as pool:
        for number in range(ROUNDS):
            done, peak = one_round(server, clients, number, pool)
            counts += done
            peaks.append(peak)
    eventually(lambda: metric(server.metrics_url, "lakeflight_queries_running") == 0, "no queries")

    with capsys.disabled():
        print(f"\n{CLIENTS} clients, {counts.total()} actions: {dict(sorted(counts.items()))}")
        print(f"Resident MiB: {idle} before, peaks by round {peaks}, {resident_mib(server)} after")

    assert set(counts) == {behaviour.__name__ for behaviour in BEHAVIOURS}
    assert metric(server.metrics_url, "lakeflight_sessions") <= CLIENTS
    # Steady growth would put the second half's peak at twice the first's, above the idle size.
    early, late = max(peaks[: ROUNDS // 2]) - idle, max(peaks[ROUNDS // 2 :]) - idle
    assert late <= 1.5 * early + 32
    query(connect(server).handshake(bearer), random.Random(0))
