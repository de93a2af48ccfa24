"""Analysts' queries under `--dialect duckdb`, and their views under the default, against DuckDB."""

import pytest

from .analyst_checks import comparisons, lake_in
from .answers import Failure, Outcome
from .mismatch import mismatch

REFUSED = {
    # A correlated subquery with LIMIT.
    "airline_facts_by_subquery",
    "two_biggest_bookings_of_gold_customers",
    # json_each over a column.
    "device_attributes",
}
"""The queries and views that DuckDB answers and the server does not."""


@pytest.fixture(scope="module")
def compared(tmp_path_factory):
    with lake_in(tmp_path_factory.mktemp("analysts")) as lake:
        return dict(comparisons(lake))


def having(compared, outcome):
    return {name: mismatch(each) for name, each in compared.items() if each.outcome is outcome}


def test_duckdb_answers_every_query_and_view(compared):
    assert len(compared) == 150 + 40
    assert not [str(each) for each in compared.values() if isinstance(each.theirs, Failure)]


def test_none_differs(compared):
    assert having(compared, Outcome.DIFFERS) == {}


def test_exactly_the_listed_ones_are_refused(compared):
    refused = having(compared, Outcome.REFUSED)
    assert set(refused) == REFUSED, refused
