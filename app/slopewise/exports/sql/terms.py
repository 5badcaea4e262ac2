"""A model's groups as SQL, over typed inputs."""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import cache, partial
from typing import assert_never

from slopewise.engine.terms.expressions import (
    DAYS_OF_YEAR,
    SECONDS_PER_DAY,
    Bins,
    Calendar,
    Clamp,
    Difference,
    Expression,
    Fill,
    Function,
    Indicator,
    Key,
    Levels,
    Product,
    Ramp,
    Ratio,
    Source,
    children,
)
from slopewise.engine.terms.groups import Group
from slopewise.exports.cuts import cuts_of
from slopewise.exports.sql.dialects import Dialect, identifier
from slopewise.exports.sql.inputs import level_literal
from slopewise.exports.sql.layout import LONGEST_CASE, Lines, case, chunks, lookup, wrapped

# PostgreSQL allows 1,664 columns in a result. Past this many, values are written out in place.
_MOST_COLUMNS = 1_600
# SQLite's parser gives up at about twenty levels of nesting.
_TALLEST = 3


class Translator:
    """Writes terms, and collects the derived values that they refer to by name."""

    def __init__(self, sql: Dialect, columns: Collection[str], numbered: Collection[str]) -> None:
        self.stages: defaultdict[int, dict[str, str]] = defaultdict(dict)
        """Names and their SQL. A stage refers only to those with lower numbers."""
        self._sql, self._numbered = sql, numbered
        self._taken = {name.casefold() for name in columns}
        self._names: dict[str, str] = {}
        self._cuts = cache(cuts_of)

    def term(self, group: Group, output: int) -> Lines:
        """What a group adds to one raw score."""
        group = group.unmerged()
        if group.keys:
            weights = {cell: w[output] for cell, w in zip(group.cells, group.weights, strict=True)}
            weight = self._weight(group.keys, weights, [self._sql.double(group.fallback[output])])
        else:
            weight = [self._sql.number(group.weights[0][output])]
        if group.value is None:
            return weight
        value = self._number(group.value)
        if group.center:
            sign = "-" if group.center > 0 else "+"
            value = f"({value} {sign} {self._sql.number(abs(group.center))})"
        return wrapped("", weight, f" * {value}")

    def _weight(
        self, keys: Sequence[Key], weights: Mapping[tuple[int, ...], float], fallback: Lines
    ) -> Lines:
        """A CASE on the first key, each branch of which picks by the remaining keys."""
        if not keys:
            return [repr(weights[()])]
        by_code: defaultdict[int, dict[tuple[int, ...], float]] = defaultdict(dict)
        for cell, weight in weights.items():
            by_code[cell[0]][cell[1:]] = weight
        picks = {code: self._weight(keys[1:], rest, fallback) for code, rest in by_code.items()}
        key = keys[0]
        if isinstance(key, Bins):
            return self._by_bin(key, picks, fallback)
        subject = self._subject(key)
        missing = picks.pop(key.size - 1, None)
        known = [(self._literal(key, code), pick) for code, pick in picks.items()]
        if missing is not None:
            fallback = case("", [(f"{subject} IS NULL", missing)], fallback)
        return lookup(subject, known, fallback)

    def _subject(self, key: Levels | Calendar) -> str:
        if isinstance(key, Levels):
            return identifier(key.name)
        part = partial(self._sql.calendar, identifier(key.column))
        if key.part == "week":
            text = f"CASE WHEN {part('doy')} > 364 THEN 51 ELSE floor(({part('doy')} - 1) / 7) END"
        elif key.part == "monthday":
            tomorrow = self._sql.calendar(f"{identifier(key.column)} + 86400", "day")
            text = f"CASE WHEN {tomorrow} = 1 THEN 30 ELSE {part('day')} - 1 END"
        else:
            text = f"100 * {part('month')} + {part('day')}" if key.part == "day" else part(key.part)
        return self._named(text, 0, key.part)

    def _literal(self, key: Levels | Calendar, code: int) -> str:
        if isinstance(key, Levels):
            return level_literal(self._sql, key.levels[code], key.name in self._numbered)
        if key.part == "day":
            return str(100 * DAYS_OF_YEAR[code].month + DAYS_OF_YEAR[code].day)
        return str({"month": code + 1, "weekday": (code + 1) % 7}.get(key.part, code))

    def _by_bin(self, key: Bins, picks: Mapping[int, Lines], fallback: Lines) -> Lines:
        cuts = self._cuts(key)
        x = self._operand(cuts.of)
        results = [picks.get(code, fallback) for code in cuts.codes]
        branches = [
            (self._below(x, edge), result)
            for edge, result, following in zip(cuts.edges, results, results[1:], strict=False)
            if result is not following
        ]
        if len(branches) > LONGEST_CASE:
            parts = chunks(branches, LONGEST_CASE)
            branches = [(part[-1][0], case("", part[:-1], part[-1][1])) for part in parts]
        missing = (f"{x} IS NULL", picks.get(cuts.missing, fallback))
        # The fallback is never reached, but its type makes floats of the other weights.
        return case("", [missing, *branches, (f"{x} IS NOT NULL", results[-1])], fallback)

    def _below(self, x: str, edge: float) -> str:
        """`x < edge`, written as `x <= 0.0` where the edge is the float just above zero."""
        last = math.nextafter(edge, -math.inf)
        if last.is_integer() and not edge.is_integer():
            return f"{x} <= {self._sql.number(last + 0.0)}"
        return f"{x} < {self._sql.number(edge)}"

    def _number(self, expression: Expression) -> str:
        number = self._sql.number
        match expression:
            case Source():
                x, codes = identifier(expression.name), ", ".join(map(number, expression.without))
                return f"CASE WHEN {x} NOT IN ({codes}) THEN {x} END" if codes else x
            case Fill():
                return f"COALESCE({self._part(expression.of)}, {number(expression.value)})"
            case Clamp():
                x = self._operand(expression.of)
                low, high = number(expression.min), number(expression.max)
                return (
                    f"CASE WHEN {x} < {low} THEN {low} WHEN {x} > {high} THEN {high} ELSE {x} END"
                )
            case Function():
                return _FUNCTIONS[expression.op].format(x=self._operand(expression.of))
            case Product():
                return f"({' * '.join(map(self._part, expression.factors))})"
            case Ratio():
                above, below = map(self._part, children(expression))
                return f"({above} / NULLIF({below}, 0))"
            case Difference():
                return f"({' - '.join(map(self._part, children(expression)))})"
            case Ramp(start=start, end=end):
                x = self._operand(expression.of)
                before, after = ("<", ">") if start < end else (">", "<")
                return (
                    f"CASE WHEN {x} {before}= {number(start)} THEN 0 "
                    f"WHEN {x} {after}= {number(end)} THEN 1 "
                    f"ELSE ({x} - ({number(start)})) / ({number(end - start)}) END"
                )
            case Indicator():
                return self._indicator(expression)
            case _:
                assert_never(expression)

    def _indicator(self, indicator: Indicator) -> str:
        met, unmet = (["0"], ["1"]) if indicator.negated else (["1"], ["0"])
        if isinstance(key := indicator.key, Bins):
            lines = self._by_bin(key, dict.fromkeys(indicator.codes, met), unmet)
            return " ".join(line.strip() for line in lines)
        subject = self._subject(key)
        known = [self._literal(key, code) for code in indicator.codes if code < key.size - 1]
        tests = [f"{subject} IN ({', '.join(known)})"] if known else []
        tests += [f"{subject} IS NULL"] if key.size - 1 in indicator.codes else []
        return f"CASE WHEN {' OR '.join(tests) or 'FALSE'} THEN {met[0]} ELSE {unmet[0]} END"

    def _part(self, expression: Expression) -> str:
        """For a place that mentions the value once."""
        tall = _height(expression) >= _TALLEST
        return self._operand(expression) if tall else self._number(expression)

    def _operand(self, expression: Expression) -> str:
        """For a place that mentions the value several times."""
        text = self._number(expression)
        return text if isinstance(expression, Source) else self._named(text, _height(expression))

    def _named(self, text: str, stage: int, stem: str = "value") -> str:
        if text not in self._names:
            if len(self._taken) >= _MOST_COLUMNS:
                return text
            name = f"{stem}_{len(self._names) + 1}"
            while name in self._taken:
                name += "_"
            self._taken.add(name)
            self._names[text] = name
            self.stages[stage][name] = text
        return self._names[text]


# The guards give missing outside a function's domain, where PostgreSQL would raise an error.
# Neither database has log1p; the quotient restores the digits that 1 + x rounds away.
_FUNCTIONS = {
    "log": "CASE WHEN {x} > 0 THEN ln({x}) END",
    "log1p": "CASE WHEN 1 + {x} = 1 THEN {x} "
    "WHEN {x} > -1 THEN ln(1 + {x}) * ({x} / (1 + {x} - 1)) END",
    "sqrt": "CASE WHEN {x} >= 0 THEN sqrt({x}) END",
    "days": f"({{x}} / {SECONDS_PER_DAY})",
}


def _height(expression: Expression) -> int:
    if isinstance(expression, Indicator) and isinstance(expression.key, Bins):
        return 1 + _height(expression.key.of)
    return 1 + max(map(_height, children(expression)), default=-1)
