"""Planning is part of a query: it takes a place, shows in the metrics, and can be stopped."""

from contextlib import closing

import pytest

from harness import ipc
from harness.capped import CappedServer, is_healthy, is_idle
from harness.messages import descriptor, pb
from harness.observe import eventually, metric
from harness.protocol import Client, refused

# The planner computes this, in a moment. A thousand of them take minutes.
DISTANCE = "levenshtein(repeat('a', 1500), repeat({}, 1000))"
MANY_CONSTANTS = f"SELECT {', '.join(DISTANCE.format(repr(str(n))) for n in range(1000, 2000))}"


def many_rows(client):
    """A command that is planned once for each of a thousand rows of parameters."""
    handle = client.prepare(f"SELECT {DISTANCE.format('CAST(? AS VARCHAR)')}").handle
    client.bind(handle, ipc.parameters([str(n) for n in range(1000, 2000)]))
    return pb.CommandPreparedStatementQuery(handle=handle)


def start_planning(client):
    return client.stream("GetFlightInfo", [descriptor(many_rows(client))], pb.FlightInfo)


def wait_for_planning(server, count):
    eventually(
        lambda: metric(server.metrics_url, "lakeflight_queries_planning") == count,
        f"{count} to be planning",
    )


@pytest.mark.parametrize("work", ["rows", "constants"])
def test_the_timeout_stops_planning(catalog, work):
    with closing(CappedServer(catalog, "--query-timeout=1s")) as capped, capped.trial() as client:
        command = many_rows(client) if work == "rows" else MANY_CONSTANTS
        with refused("DEADLINE_EXCEEDED", naming="--query-timeout"):
            client.info(command)


@pytest.mark.parametrize("dropped", ["call", "connection"])
def test_planning_takes_a_place_until_it_is_dropped(start, connect, dropped):
    server = start("--max-queries", 1)
    planner, other = connect(server), connect(server)
    call = start_planning(planner)
    wait_for_planning(server, 1)
    for attempt in other.info, other.prepare:
        with refused("RESOURCE_EXHAUSTED", naming="--max-queries"):
            attempt("SELECT count(*) FROM orders")

    (call.cancel if dropped == "call" else planner.channel.close)()
    eventually(lambda: is_idle(server), "planning to stop", 60)
    assert other.value("SELECT ticket FROM sales.orders") == 7


def test_nothing_waits_behind_planning(start, connect):
    # With two threads to a runtime, three plans could take them all on any machine.
    server = start("--drain-timeout", "100ms", env={"TOKIO_WORKER_THREADS": "2"})
    calls = [start_planning(connect(server)) for _ in range(3)]
    wait_for_planning(server, len(calls))

    with Client(server.url) as other:
        assert is_healthy(other)
        assert other.value("SELECT schema_name FROM ducklake_schema WHERE schema_id = 0") == "main"
        assert other.value("SELECT ticket FROM sales.orders") == 7
    assert not any(call.done() for call in calls)
    server.process.terminate()
    assert server.process.wait(60) == 0
