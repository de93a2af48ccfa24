"""Puts a function's calls to DuckDB and to the server, and says whether it agrees."""

import itertools
import math
import random
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from typing import NamedTuple

import duckdb

from harness import duck, program
from harness.adbc import Endpoint, Session

from . import function_aggregates, function_calls, function_catalog
from .answer_values import Tagged, text_of
from .answers import Answer, Comparison, Failure, Outcome, our_answer, their_answer
from .function_batches import Call, answers
from .function_calls import Family
from .function_catalog import Function, is_operator

WORKERS = 2
# DuckDB gives the elements in the order of a hash table.
UNORDERED = "(list|array)_(distinct|intersect)"
# A runaway call ends as a refusal, and leaves the machine alone.
BUDGETS = ("--query-memory", "512MiB", "--query-timeout", "20s")


class Effort(NamedTuple):
    """How much is tried of one function, besides its examples."""

    variations: int | None = 60
    """How many calls besides each overload's first. None for all."""
    patience: float = 12
    """How many statements of a round may be split to get past the calls that the server refuses."""
    failures: int = 0
    """How many calls that DuckDB fails. Each takes a statement, and cannot differ."""


SAMPLE, EVERYTHING = Effort(), Effort(None, math.inf)


@dataclass
class Verdict:
    function: Function
    known: bool = True
    """Whether the server has a function of this name."""
    examples: list[Comparison] = field(default_factory=list)
    generated: list[Comparison] = field(default_factory=list)
    untried: int = 0
    """Calls beyond the effort, and the variations of a call that is refused."""

    def having(self, *outcomes: Outcome) -> list[Comparison]:
        return [each for each in self.examples + self.generated if each.outcome in outcomes]

    def counts(self) -> Counter[Outcome]:
        return Counter(each.outcome for each in self.examples + self.generated)

    @property
    def agrees(self) -> bool:
        # An alias may list the example of the function that it stands for.
        name = self.function.name.removesuffix("__postfix").lower()
        answered = any(
            not isinstance(each.ours, Failure) and name in each.sql.lower()
            for each in self.having(Outcome.AGREES)
        )
        refused = any(each.outcome is Outcome.REFUSED for each in self.examples)
        return answered and not refused and not self.having(Outcome.DIFFERS)


@contextmanager
def serving(directory: Path, *flags: str) -> Iterator[program.Server]:
    """Serves an empty lake."""
    duck.sqlite_lake(directory).close()
    program.run("import", f"sqlite:{directory}/lake.sqlite", directory / "catalog")
    with program.serve(directory / "catalog", *BUDGETS, *flags) as server:
        yield server


def verdicts_of(server: Endpoint, functions: list[Function], effort: Effort) -> Iterator[Verdict]:
    """In the functions' order. Several are checked at a time, so neither engine waits."""
    idle: SimpleQueue[Checker] = SimpleQueue()

    def check(function: Function) -> Verdict:
        checker = idle.get()
        try:
            return checker.check(function)
        finally:
            idle.put(checker)

    with ExitStack() as stack:
        for _ in range(WORKERS):
            con = stack.enter_context(function_catalog.connect())
            idle.put(Checker(con, stack.enter_context(server.session()), effort))
        yield from stack.enter_context(ThreadPoolExecutor(WORKERS)).map(check, functions)


class Checker:
    def __init__(self, con: duckdb.DuckDBPyConnection, session: Session, effort: Effort) -> None:
        self.con, self.session, self.effort = con, session, effort
        # The words before the name in the server's error for a function that it does not have.
        absent = our_answer(session, "SELECT absent_function(1)")
        assert isinstance(absent, Failure) and "absent_function" in absent.message, absent
        self.unknown = absent.message.partition("absent_function")[0][-20:]

    def knows(self, function: Function) -> bool:
        # Neither can be called as `name()`, so the error would say nothing.
        if is_operator(name := function.name) or function.matches(function_aggregates.WINDOWS_ONLY):
            return True
        answer = our_answer(self.session, f"SELECT {name}()")
        unknown = rf"(?i){re.escape(self.unknown + name)}\b"
        return not (isinstance(answer, Failure) and re.search(unknown, answer.message))

    def check(self, function: Function) -> Verdict:
        if not self.knows(function):
            return Verdict(function, known=False)
        if function.kind == "aggregate":
            examples = function_aggregates.examples(function)
            families = list(function_aggregates.families(function))
        else:
            examples = function_calls.examples(function)
            families = list(function_calls.families(self.con, function))

        theirs = self.theirs(examples + [family.first for family in families])
        ours: dict[Call, Answer] = {}

        def ask(calls: Iterable[Call], patience: float = self.effort.patience) -> None:
            """A round: puts to the server those of the calls that DuckDB answers."""
            new = [c for c in calls if c not in ours and not isinstance(theirs[c], Failure)]
            ours.update(answers(new, partial(our_answer, self.session), patience))

        def promising(call: Call | None) -> bool:
            """Whether the server answers it, or DuckDB fails it and so says nothing of that."""
            return not call or isinstance(theirs[call], Failure) or isinstance(ours.get(call), list)

        # The first round has no limit, so that one overload which is refused hides no other.
        ask([*examples, *(family.first for family in families if not family.constant)], math.inf)
        firsts = [family.first for family in families if promising(family.constant)]
        ask(sorted(firsts, key=lambda call: len(call.columns)))
        bound = [family for family in families if not is_unbound(theirs[family.first])]
        sample = self.sample(function, [family for family in bound if promising(family.first)])
        theirs |= self.theirs(sample)
        ask(sample)
        for call in varied_failures(theirs)[: self.effort.failures]:
            ours |= answers([call], partial(our_answer, self.session))

        verdict = Verdict(function)
        for call in filter(ours.__contains__, theirs):
            comparison = self.compared(function, call, theirs[call], ours[call])
            (verdict.examples if call in examples else verdict.generated).append(comparison)
        offered = {call for family in bound for call in family.variations}
        verdict.untried = len((offered | theirs.keys()) - ours.keys())
        return verdict

    def compared(self, function: Function, call: Call, theirs: Answer, ours: Answer) -> Comparison:
        sql, ours, ordered = call.sql(), settled(function, ours), call.shape.shared
        found = Comparison.of(sql, settled(function, theirs), ours, ordered=ordered)
        if found.outcome is not Outcome.DIFFERS:
            return found
        # A few of DuckDB's answers depend on the other rows. The one for the call alone counts.
        alone = self.theirs([call])[call]
        return Comparison.of(sql, settled(function, alone), ours, ordered=ordered)

    def theirs(self, calls: list[Call]) -> dict[Call, Answer]:
        found = answers(calls, partial(their_answer, self.con))
        return {call: found[call] for call in calls}

    def sample(self, function: Function, families: list[Family]) -> list[Call]:
        """The same calls in every run, with each trait once before any twice. They keep their
        order, in which errors lie together."""
        calls = list(dict.fromkeys(call for family in families for call in family.variations))
        if self.effort.variations is None or len(calls) <= self.effort.variations:
            return calls
        shuffled = random.Random(function.name).sample(calls, len(calls))
        chosen = set(in_turns(shuffled, lambda call: call.trait)[: self.effort.variations])
        return [call for call in calls if call in chosen]


def is_unbound(answer: Answer) -> bool:
    return isinstance(answer, Failure) and answer.binding


def in_turns(calls: list[Call], kind: Callable[[Call], str]) -> list[Call]:
    """The first call of each kind, then the second of each, and so on."""
    kinds: dict[str, list[Call]] = defaultdict(list)
    for call in calls:
        kinds[kind(call)].append(call)
    return [call for turn in itertools.zip_longest(*kinds.values()) for call in turn if call]


def varied_failures(found: dict[Call, Answer]) -> list[Call]:
    """The calls that failed, taking turns by their error. Those that could be bound lead."""
    errors = {call: answer for call, answer in found.items() if isinstance(answer, Failure)}
    calls = sorted(errors, key=lambda call: errors[call].binding)
    return in_turns(calls, lambda call: re.sub(r"[\d-]", "", errors[call].message)[:40])


def settled(function: Function, answer: Answer) -> Answer:
    """With the elements sorted, if their order is not specified."""
    if isinstance(answer, Failure) or not function.matches(UNORDERED):
        return answer
    return [
        (Tagged(v.kind, tuple(sorted(v.parts, key=text_of))) if isinstance(v, Tagged) else v,)
        for (v,) in answer
    ]
