"""Says in one line where two answers part, however many rows they share."""

from collections import Counter
from collections.abc import Iterable

from .answer_values import Row, same_row
from .answers import Comparison, Failure, Outcome, row_text, summary


def mismatch(comparison: Comparison) -> str:
    """The error of the engine that failed, or the first row of each that the other lacks."""
    theirs, ours = comparison.theirs, comparison.ours
    if isinstance(theirs, Failure):
        return f"DuckDB's {summary(theirs)}"
    if isinstance(ours, Failure):
        return summary(ours, 300)
    missing, extra = unmatched(theirs, ours)
    if not missing and not extra:
        for at, (wanted, given) in enumerate(zip(theirs, ours, strict=True), 1):
            if not same_row(wanted, given):
                return f"in another order from row {at}: {contrast(wanted, given)}"
        return "the same rows"
    counts = f"{len(missing)} of {len(theirs)} rows missing, {len(extra)} extra"
    if missing and extra:
        nearest = min(extra, key=lambda row: len(differing_columns(missing[0], row)))
        return f"{counts}: {contrast(missing[0], nearest)}"
    return f"{counts}: {summary((missing or extra)[:1])}"


def unmatched(theirs: list[Row], ours: list[Row]) -> tuple[list[Row], list[Row]]:
    """The rows that only DuckDB gives, and those that only we give."""
    wanted, given = Counter(theirs), Counter(ours)
    missing, extra = [], sorted((given - wanted).elements(), key=row_text)
    for row in sorted((wanted - given).elements(), key=row_text):
        # Sorting puts a partner near the front. A full search is quadratic if every row differs.
        partner = next((at for at, other in enumerate(extra[:200]) if same_row(row, other)), None)
        if partner is None:
            missing.append(row)
        else:
            del extra[partner]
    return missing, extra


def differing_columns(theirs: Row, ours: Row) -> list[int]:
    width = max(len(theirs), len(ours))
    return [at for at in range(width) if not same_row(theirs[at : at + 1], ours[at : at + 1])]


def contrast(theirs: Row, ours: Row) -> str:
    if len(theirs) != len(ours):
        return f"DuckDB has {len(theirs)} columns, ours {len(ours)}"
    cells = [
        f"column {at + 1} DuckDB {summary([(theirs[at],)], 90)}, ours {summary([(ours[at],)], 90)}"
        for at in differing_columns(theirs, ours)[:3]
    ]
    return f"in ({summary([theirs], 40)}) {'; '.join(cells)}"


def tally(comparisons: Iterable[Comparison]) -> str:
    counts = Counter(each.outcome for each in comparisons)
    return ", ".join(f"{counts[outcome]} {outcome}" for outcome in Outcome if counts[outcome])
