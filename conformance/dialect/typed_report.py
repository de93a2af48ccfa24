"""Shows the generated statements that do not agree with DuckDB. From conformance/:

python -m dialect.typed_report                          # what differs, shrunk
python -m dialect.typed_report --count 5000 --seed 2 --show differs,refused
"""

import argparse
import re
import shlex
import tempfile
from pathlib import Path

from .answers import Comparison, Outcome
from .mismatch import mismatch, tally
from .sessions import DUCKDB
from .typed_checks import Trial, trials


def outcomes(text: str) -> list[Outcome]:
    return [Outcome(word) for word in text.split(",")]


def options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--count", type=int, default=300, help="statements to generate")
    add("--seed", type=int, default=0)
    add("--show", type=outcomes, default="differs", help=f"with commas: {', '.join(Outcome)}")
    add("--flags", default=shlex.join(DUCKDB), help="the server's for typed SQL, not for views")
    return parser.parse_args()


def cause(trial: Trial) -> str:
    """The same for trials that shrink to one expression, or whose errors begin alike."""
    if trial.answered:
        return trial.smallest.sql if trial.smallest else trial.statement.sql
    return re.sub(r"\d+", "", mismatch(trial.comparison))[:70]


def main() -> None:
    given = options()
    found: dict[str, list[Comparison]] = {"typed": [], "views": []}
    shown: set[str] = set()
    answered = dict.fromkeys(found, 0)
    with tempfile.TemporaryDirectory() as scratch:
        for trial in trials(Path(scratch), given.seed, given.count, shlex.split(given.flags)):
            kind = "views" if trial.as_view else "typed"
            found[kind].append(trial.comparison)
            answered[kind] += trial.answered
            if trial.comparison.outcome in given.show and cause(trial) not in shown:
                shown.add(cause(trial))
                print(trial, flush=True)
    for kind, own in found.items():
        print(f"{len(own)} {kind}: {tally(own)}; both engines answer {answered[kind]}")


if __name__ == "__main__":
    main()
