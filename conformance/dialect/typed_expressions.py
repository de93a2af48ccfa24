"""Draws expressions from the grammar of `typed_forms`.

An operand gets brackets where DuckDB would otherwise read another tree, and seldom elsewhere. So
an expression has the kind that was asked for, and a parser with other precedences misreads it.
"""

import random
import re
from collections.abc import Iterator
from dataclasses import dataclass

from .typed_forms import FAMILIES, LITERALS, TYPES, UNIONS, WORDS, Form, Level, choices
from .typed_lake import COLUMNS

SLOT = re.compile(r"<([a-z|]+)>")
OPENS = re.compile(r"([(\[,]|CASE|WHEN|THEN|ELSE|x:)\s*$")
CLOSES = re.compile(r"\s*([)\],]|AS |WHEN|THEN|ELSE|END)")
# DuckDB does not chain these, or not as one would expect.
UNCHAINED = (Level.IS, Level.COMPARE, Level.LIKE)


@dataclass(frozen=True)
class Expression:
    sql: str
    level: Level
    operands: tuple["Expression", ...] = ()

    def __str__(self) -> str:
        return self.sql

    def parts(self) -> Iterator["Expression"]:
        """This one and all inside it."""
        yield self
        for operand in self.operands:
            yield from operand.parts()


class Expressions:
    """`prefix` is written before each column, as in `t.`."""

    def __init__(self, rng: random.Random, prefix: str = "") -> None:
        self.rng, self.prefix = rng, prefix

    def kind(self, wanted: str) -> str:
        """One kind out of a union."""
        chosen = self.rng.choice(wanted.split("|"))
        return self.kind(UNIONS[chosen]) if chosen in UNIONS else chosen

    def draw(self, wanted: str, depth: int) -> Expression:
        kind = self.kind(wanted)
        if kind in LITERALS and (depth <= 0 or kind not in FAMILIES):
            return self.leaf(kind)
        if kind in TYPES and self.rng.random() < 0.12:
            return self.fill(self.rng.choice(choices(kind)), depth)
        return self.fill(self.rng.choice(self.rng.choice(FAMILIES[kind])), depth)

    def leaf(self, kind: str) -> Expression:
        chance = self.rng.random()
        if chance < 0.7:
            names = [name for name, (own, _, _) in COLUMNS.items() if own == kind]
            return Expression(self.prefix + self.rng.choice(names), Level.ATOM)
        if chance < 0.72 and kind in TYPES:
            return Expression(f"NULL::{TYPES[kind]}", Level.CAST)
        return Expression(*self.rng.choice(LITERALS[kind]))

    def fill(self, form: Form, depth: int) -> Expression:
        operands = []

        def filled(slot: re.Match[str]) -> str:
            if slot[1] in WORDS:
                return self.rng.choice(WORDS[slot[1]].split("; "))
            operand = self.draw(slot[1], depth - self.rng.choice((1, 1, 1, 2)))
            operands.append(operand)
            spare = operand.level < Level.ATOM and self.rng.random() < 0.15
            return f"({operand})" if spare or operand.level < loosest(form, slot) else operand.sql

        sql = SLOT.sub(filled, form.template)
        return Expression(sql, form.level, tuple(operands))


def loosest(form: Form, slot: re.Match[str]) -> int:
    """The lowest level of an operand that may stand in the slot without brackets."""
    before, after = form.template[: slot.start()], form.template[slot.end() :]
    if OPENS.search(before) and CLOSES.match(after):
        # In a function's argument, a bare arrow could be read as a lambda.
        return Level.OR
    if form.level in (Level.ATOM, Level.ARROW):
        return Level.ATOM
    return form.level if not before and form.level not in UNCHAINED else form.level + 1
