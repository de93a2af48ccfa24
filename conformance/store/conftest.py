"""The catalog's store and the lake's buckets: damage, staleness, fencing and addresses.

For a longer run:

    CONFORMANCE_DAMAGES        how many damaged stores to try, or `all` (4)
    CONFORMANCE_DAMAGE_FLIPS   how many bits of each file to choose from (1)
    CONFORMANCE_DAMAGE_SEED    chooses the damages and the bits (0)
    CONFORMANCE_SLOW_READ      the seconds that one read takes; 35 outlasts any default limit (2)
"""

import pytest

from harness import s3_mock

pytest.register_assert_rewrite(f"{__package__}.replica")

from .history import write  # noqa: E402


@pytest.fixture(scope="session")
def history(tmp_path_factory):
    return write(tmp_path_factory.mktemp("history"))


@pytest.fixture
def mock():
    with s3_mock.serve() as mock:
        yield mock
