"""Calls, and the statements that answer many of them at once.

Planning a statement costs far more than one more output or row does.
"""

import math
import re
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from .answers import Answer, Failure

MAX_CALLS = 120


class Shape(NamedTuple):
    """What a statement has around its calls. Only calls of one shape can share a statement."""

    key: str = ""
    """The column that tells the result's rows apart, if there are several."""
    clauses: str = ""
    groups: tuple[int, ...] = ()
    """The column `g` of an aggregate's table."""
    shared: bool = True


CONSTANT = Shape()
PER_ROW = Shape(key="i")
UNNESTING = Shape(shared=False)


class Column(NamedTuple):
    type: str
    cells: tuple[str, ...]


@dataclass(frozen=True)
class Call:
    expression: str
    """With `column(n)` where it reads one of `columns`."""
    shape: Shape = CONSTANT
    columns: tuple[Column, ...] = ()
    extreme: bool = field(default=False, compare=False)
    trait: str = field(default="", compare=False)
    """What sets it apart from the ordinary call of its overload."""

    def sql(self) -> str:
        """A statement of this call alone."""
        return Statement([self]).sql


def column(number: int) -> str:
    return f"⟨{number}⟩"


class Statement:
    """Calls of one shape, each with an output. Those of `PER_ROW` that differ only in their values
    share an output, and have a row each."""

    def __init__(self, calls: list[Call]) -> None:
        self.shape = shape = calls[0].shape
        stacks: dict[object, list[Call]] = defaultdict(list)
        for call in calls:
            types = tuple(column.type for column in call.columns)
            stacks[(call.expression, types) if shape == PER_ROW else call].append(call)
        self.stacks = list(stacks.values())
        self.height = len(shape.groups) or max(map(len, self.stacks))
        self.names: dict[tuple[str, ...], str] = {}
        outputs = [self.output(stack) for stack in self.stacks]
        if len(outputs) > 1:
            outputs = [f"{output} AS r{number}" for number, output in enumerate(outputs)]
        self.keyed = bool(shape.key) and self.height > 1
        self.sql = f"SELECT {', '.join([shape.key] * self.keyed + outputs)}{self.source()}"

    def output(self, stack: list[Call]) -> str:
        def name(found: re.Match[str]) -> str:
            cells = tuple(cell for call in stack for cell in call.columns[int(found[1])].cells)
            # A short stack repeats its first call, which can bring no new error.
            cells += cells[:1] * (self.height - len(cells))
            return self.names.setdefault(cells, f"c{len(self.names)}")

        return re.sub(r"⟨(\d+)⟩", name, stack[0].expression)

    def source(self) -> str:
        table = {"i": tuple(map(str, range(self.height)))} if self.height > 1 else {}
        if self.shape.groups:
            table["g"] = tuple(map(str, self.shape.groups))
        table |= {name: cells for cells, name in self.names.items()}
        if not table:
            return ""
        rows = ", ".join(f"({', '.join(row)})" for row in zip(*table.values(), strict=True))
        return f" FROM (VALUES {rows}) t({', '.join(table)}) {self.shape.clauses}".rstrip()

    def shares(self, answer: Answer) -> Iterator[tuple[Call, Answer]]:
        """Each call's part of the answer."""
        if isinstance(answer, Failure):
            yield from ((call, answer) for stack in self.stacks for call in stack)
            return
        rows = sorted(answer, key=lambda row: int(str(row[0]))) if self.keyed else answer
        for output, stack in enumerate(self.stacks, start=self.keyed):
            for number, call in enumerate(stack):
                own = rows[number : number + 1] if self.shape == PER_ROW else rows
                yield call, [(row[output],) for row in own]


def answers(
    calls: list[Call], run: Callable[[str], Answer], patience: float = math.inf
) -> dict[Call, Answer]:
    """Splits a statement that fails, until each error belongs to one call. After `patience`
    errors it splits no more, and the calls of a statement that fails are left without an answer."""
    # Extreme values cause most errors, so they are kept from splitting the others' statements.
    batches: dict[object, list[Call]] = defaultdict(list)
    for call in sorted(dict.fromkeys(calls), key=lambda call: call.extreme):
        batches[(call.shape, call.extreme) if call.shape.shared else call].append(call)
    pending = deque(part for batch in batches.values() for part in parts(batch, MAX_CALLS))
    found: dict[Call, Answer] = {}
    while pending:
        batch = pending.popleft()
        statement = Statement(batch)
        answer = run(statement.sql)
        patience -= isinstance(answer, Failure)
        if not isinstance(answer, Failure) or len(batch) == 1:
            found.update(statement.shares(answer))
        elif patience >= 0:
            pending += parts(batch, math.ceil(len(batch) / 3))
    return found


def parts(calls: list[Call], size: int) -> list[list[Call]]:
    return [calls[start : start + size] for start in range(0, len(calls), size)]
