"""Compares functions with DuckDB's, and shows the calls that do not agree. From conformance/:

python -m dialect.function_report                       # every function, and what differs
python -m dialect.function_report 'regexp_.*' --all --show differs,refused,lenient
"""

import argparse
import re
import shlex
import tempfile
import time
from collections import Counter
from pathlib import Path

from . import function_catalog
from .answers import Comparison, Failure, Outcome
from .function_checks import EVERYTHING, SAMPLE, Verdict, serving, verdicts_of

LISTS = ("agreeing", "unknown", "blocked")


def options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("names", nargs="?", default=".*", help="a regular expression for a whole name")
    add(
        "--show",
        default="differs",
        help=f"with commas: calls that are {', '.join(Outcome)} or lenient (both); or the names "
        "that are agreeing, unknown or blocked (known, but not agreeing). Default: differs",
    )
    add("--first", type=int, default=3, help="calls to show for a function and an outcome")
    add("--all", action="store_true", help="try every call, not the test's sample")
    add("--failures", type=int, help="calls to try that DuckDB fails: 10 if lenient is shown")
    add("--flags", default="--dialect duckdb", help="the server's, as in --flags='--name x'")
    given = parser.parse_args()
    given.show = re.sub(r"lenient(?!-)", "lenient-running,lenient-binding", given.show).split(",")
    if strange := set(given.show) - {*Outcome, *LISTS, ""}:
        parser.error(f"--show does not take {', '.join(strange)}")
    if given.failures is None:
        given.failures = 10 if any(word.startswith("lenient") for word in given.show) else 0
    return given


def tally(counts: Counter[Outcome], untried: int) -> str:
    found = [f"{counts[outcome]} {outcome}" for outcome in Outcome if counts[outcome]]
    return ", ".join([*found, f"{untried} untried"])


def standing(verdict: Verdict) -> str:
    return "agreeing" if verdict.agrees else "blocked" if verdict.known else "unknown"


def distinct(comparisons: list[Comparison]) -> list[Comparison]:
    """One call for each pair of answers, or for each error."""
    found: dict[str, Comparison] = {}
    for each in comparisons:
        errors = [a.message[:60] for a in (each.theirs, each.ours) if isinstance(a, Failure)]
        found.setdefault(str(errors or (each.theirs, each.ours)), each)
    return list(found.values())


def show(verdict: Verdict, outcomes: list[Outcome], first: int) -> None:
    if verdict.having(*outcomes):
        print(
            f"{verdict.function}, {standing(verdict)}: {tally(verdict.counts(), verdict.untried)}"
        )
    for outcome in outcomes:
        for each in distinct(verdict.having(outcome))[:first]:
            print(f"  {outcome}{' example' * (each in verdict.examples)}: {each}", flush=True)


def summarize(verdicts: list[Verdict], lists: list[str]) -> None:
    for kind in ("scalar", "aggregate"):
        own = [verdict for verdict in verdicts if verdict.function.kind == kind]
        names = {state: [v.function.name for v in own if standing(v) == state] for state in LISTS}
        for state in lists:
            if names[state]:
                print(f"{state} {kind}: {' '.join(names[state])}")
        if own:
            differing = sum(bool(verdict.having(Outcome.DIFFERS)) for verdict in own)
            states = ", ".join(f"{len(names[state])} {state}" for state in LISTS)
            print(f"{len(own)} {kind}: {states}; {differing} of the blocked differ")
    counts = sum((verdict.counts() for verdict in verdicts), Counter[Outcome]())
    print(f"calls: {tally(counts, sum(verdict.untried for verdict in verdicts))}")


def main() -> None:
    given, started = options(), time.monotonic()
    chosen = [each for each in function_catalog.functions() if each.matches(given.names)]
    if not chosen:
        raise SystemExit(f"no function that is compared has a name like {given.names}")
    outcomes = [Outcome(word) for word in given.show if word in set(Outcome)]
    effort = (EVERYTHING if given.all else SAMPLE)._replace(failures=given.failures)
    with (
        tempfile.TemporaryDirectory() as directory,
        serving(Path(directory), *shlex.split(given.flags)) as server,
    ):
        verdicts = []
        for verdict in verdicts_of(server, chosen, effort):
            verdicts.append(verdict)
            show(verdict, outcomes, given.first)
        summarize(verdicts, [word for word in given.show if word in LISTS])
        print(f"{time.monotonic() - started:.0f} s")


if __name__ == "__main__":
    main()
