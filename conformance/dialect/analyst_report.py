"""Shows the analysts' queries and views that do not agree with DuckDB. From conformance/:

python -m dialect.analyst_report
python -m dialect.analyst_report 'stg_.*' --lake ../target/analyst-lake
"""

import argparse
import re
import shlex
import tempfile
from pathlib import Path

from .analyst_checks import QUERIES, VIEWS, comparisons, lake_in
from .answers import Comparison, Failure, Outcome
from .mismatch import mismatch, tally
from .sessions import DUCKDB


def options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("names", nargs="?", default=".*", help="a regular expression for a whole name")
    add("--lake", type=Path, help="a directory in which to keep the lake for the next run")
    add("--flags", default=shlex.join(DUCKDB), help="the server's for the queries, not the views")
    given = parser.parse_args()
    if not any(re.fullmatch(given.names, name) for name in (*QUERIES, *VIEWS)):
        parser.error(f"no query or view has a name like {given.names}")
    return given


def main() -> None:
    given = options()
    found: dict[str, list[Comparison]] = {}
    with tempfile.TemporaryDirectory() as scratch, lake_in(given.lake or Path(scratch)) as lake:
        for name, each in comparisons(lake, given.names, shlex.split(given.flags)):
            found.setdefault("views" if name in VIEWS else "queries", []).append(each)
            if each.outcome is not Outcome.AGREES or isinstance(each.theirs, Failure):
                print(f"{name} {each.outcome}: {mismatch(each)}", flush=True)
    for kind, own in found.items():
        print(f"{len(own)} {kind}: {tally(own)}")


if __name__ == "__main__":
    main()
