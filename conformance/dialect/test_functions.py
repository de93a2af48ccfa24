"""Under `--dialect duckdb`, each of DuckDB's functions gives DuckDB's values or an error.

`function_report` shows the calls behind a failure. A sample of each function's calls is tried.
For all of them, and to add the functions that have come to agree to their list:

    FUNCTION_CALLS=all pytest conformance/dialect/test_functions.py --timeout 0
    ADD_AGREEING=1 pytest conformance/dialect/test_functions.py
"""

import os
from pathlib import Path

import pytest

from . import function_catalog
from .answers import Outcome
from .function_checks import EVERYTHING, SAMPLE, serving, verdicts_of

AGREEING = Path(__file__).with_name("agreeing_functions.txt")


def listed():
    return set(AGREEING.read_text().splitlines())


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("functions"), "--dialect", "duckdb") as server:
        yield server


@pytest.fixture(scope="module")
def verdicts(server):
    effort = EVERYTHING if os.environ.get("FUNCTION_CALLS") == "all" else SAMPLE
    return list(verdicts_of(server, function_catalog.functions(), effort))


@pytest.fixture(scope="module")
def agreeing(verdicts):
    return {str(verdict.function) for verdict in verdicts if verdict.agrees}


def test_no_call_differs(verdicts):
    differing = [str(call) for each in verdicts for call in each.having(Outcome.DIFFERS)[:1]]
    assert not differing, "\n".join([f"{len(differing)} functions differ:", *differing])


def test_every_listed_function_still_agrees(agreeing):
    assert listed(), f"{AGREEING.name} is empty"
    lost = sorted(listed() - agreeing)
    assert not lost, f"these no longer agree: {', '.join(lost)}"


def test_every_function_that_agrees_is_listed(agreeing):
    if os.environ.get("ADD_AGREEING") == "1":
        AGREEING.write_text("".join(f"{line}\n" for line in sorted(listed() | agreeing)))
    new = sorted(agreeing - listed())
    assert not new, f"run with ADD_AGREEING=1 to add these to {AGREEING.name}: {', '.join(new)}"


def test_show_functions_has_every_listed_function(server):
    shown = {name.lower() for name in server.query("SHOW FUNCTIONS")["function_name"].to_pylist()}
    names = {line.split()[1].lower() for line in listed()}
    # DuckDB's catalog has its operators too, which are syntax here.
    missing = sorted(name for name in names - shown if not function_catalog.is_operator(name))
    assert not missing, f"SHOW FUNCTIONS leaves out {', '.join(missing)}"
