"""What steps need to know about the training rows, gathered in as few passes as will do."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import Protocol

import numpy as np

from slopewise.engine.data.distribution import Distribution
from slopewise.engine.data.rows import Batch, Rows
from slopewise.engine.data.table import BOOLEAN_LEVELS, Codes, Floats, Table, columns_by_name
from slopewise.engine.data.text import typical_bytes
from slopewise.engine.steps import Bin, Step, TextUnit, operands
from slopewise.engine.terms.expressions import (
    Expression,
    Key,
    Levels,
    Source,
    amounts,
    sources,
    values_of,
)
from slopewise.engine.terms.groups import Summary, combine
from slopewise.engine.terms.words import common_terms
from slopewise.errors import InvalidInputError
from slopewise.wording import listed

# Bin edges come from a seeded sample of at most this many rows.
_EDGE_ROWS = 250_000
# A vocabulary comes from about this much text.
_VOCABULARY_BYTES = 16_000_000
# Beyond this size, or below its inverse, a term's squares are lost to overflow or underflow.
LARGEST_VALUE = 1e140


class Facts(Protocol):
    @property
    def table(self) -> Table: ...

    def summaries(self, expressions: Sequence[Expression]) -> list[Summary]: ...

    def levels_key(self, name: str) -> Levels:
        """Returns a category's key, with the levels that training rows have."""

    def quantile_edges(self, expression: Expression, step: Bin) -> tuple[float, ...]: ...

    def common_terms(self, name: str, unit: TextUnit, most: int) -> Sequence[str]:
        """Returns a text's terms, the commonest first."""


class ProfileFacts:
    """Stand-ins of the right size, for checking steps without reading a row."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self._columns = columns_by_name(table)

    def summaries(self, expressions: Sequence[Expression]) -> list[Summary]:
        return [
            Summary.of(self._columns[e.name]) if isinstance(e, Source) else Summary(max=1)
            for e in expressions
        ]

    def levels_key(self, name: str) -> Levels:
        if self._columns[name].type == "boolean":  # Their order matters to a monotone effect.
            return Levels(name=name, levels=BOOLEAN_LEVELS)
        return Levels.model_construct(name=name, levels=("",) * self._columns[name].distinct)

    def quantile_edges(self, expression: Expression, step: Bin) -> tuple[float, ...]:
        return tuple(range(step.bins - 1))

    def common_terms(self, name: str, unit: TextUnit, most: int) -> Sequence[str]:
        return ("",) * most


class Survey:
    def __init__(self, rows: Rows, steps: Sequence[Step]) -> None:
        self.table, self._rows, self._steps = rows.table, rows, steps
        self.columns = {column.name: column for column in rows.roles.inputs_without_text}
        self._terms: dict[tuple[str, TextUnit], list[str]] = {}
        self._known: dict[Expression, Summary] = {}
        numbers = [column for column in rows.roles.inputs if not column.is_discrete]
        if rows.is_whole_table:
            self._known = {Source(name=column.name): Summary.of(column) for column in numbers}
        self.summaries([*(Source(name=column.name) for column in numbers), *map(amounts, numbers)])

    def summaries(self, expressions: Sequence[Expression]) -> list[Summary]:
        if unknown := list(dict.fromkeys(e for e in expressions if e not in self._known)):
            names = [name for expression in unknown for name in sources(expression)]
            totals = self._rows.reduce(names, partial(_totals, unknown), _merge_totals)
            self._known |= zip(unknown, map(_summary, totals), strict=True)
        summaries = [self._known[expression] for expression in expressions]
        for expression, summary in zip(expressions, summaries, strict=True):
            size = max(-summary.min, summary.max)
            if size and not 1 / LARGEST_VALUE < size < LARGEST_VALUE:
                raise _too_extreme(sources(expression), size)
        return summaries

    def remember(self, expression: Expression, summary: Summary) -> None:
        """Spares a pass for a summary that follows from another."""
        self._known[expression] = summary

    def levels_key(self, name: str) -> Levels:
        levels = self.table.levels(name)
        if not self._rows.is_whole_table:
            seen = self._seen_codes[name].tolist()
            levels = tuple(levels[code] for code in seen if code < len(levels))
        # Unchecked, so that the table's own tuple is kept and blocks can tell it at a glance.
        return Levels.model_construct(name=name, levels=levels)

    def has_missing(self, name: str) -> bool:
        column = self.columns[name]
        if not column.is_discrete:
            return self._known[Source(name=name)].has_missing
        if self._rows.is_whole_table:
            return column.missing > 0
        return len(self.table.levels(name)) in self._seen_codes[name]

    def quantile_edges(self, expression: Expression, step: Bin) -> tuple[float, ...]:
        sample = self._edge_sample
        return Distribution(values_of(expression, sample.frame), sample.row_weights).edges(
            step.bins
        )

    def common_terms(self, name: str, unit: TextUnit, most: int) -> Sequence[str]:
        if (name, unit) not in self._terms:
            rows = _VOCABULARY_BYTES // typical_bytes(self.table, name) + 100
            self._terms[name, unit] = common_terms(
                self._rows.sample([name], rows).frame.texts(name), unit
            )
        return self._terms[name, unit][:most]

    def combinations(self, key_sets: Sequence[tuple[Key, ...]]) -> list[Codes]:
        """Returns, by set of keys, the combined codes that some training row has, in order."""
        if not key_sets:
            return []
        names = [name for keys in key_sets for key in keys for name in key.columns]
        return self._rows.reduce(names, partial(_combinations, key_sets), _merge_combinations)

    @cached_property
    def _seen_codes(self) -> dict[str, Codes]:
        names = [name for name, column in self.columns.items() if column.is_discrete]
        keys = [(Levels(name=name, levels=self.table.levels(name)),) for name in names]
        return dict(zip(names, self.combinations(keys), strict=True))

    @cached_property
    def _edge_sample(self) -> Batch:
        read = {name for step in self._steps for name in operands(step)}
        return self._rows.sample([name for name in self.columns if name in read], _EDGE_ROWS)


def _too_extreme(columns: Sequence[str], size: float) -> InvalidInputError:
    return InvalidInputError(
        "extreme_values",
        f"Values from {listed(columns)} are of size {size:g}, too extreme to "
        "train on. Change their units, or use a lower degree.",
    )


def _totals(expressions: Sequence[Expression], batch: Batch) -> Floats:
    """Returns each expression's weight, weighted sum, missing rows, −min and max."""
    row_weights = batch.row_weights_or_ones
    totals = np.empty((len(expressions), 5))
    for row, expression in zip(totals, expressions, strict=True):
        values, counted = values_of(expression, batch.frame), row_weights
        if (missing := np.isnan(values)).any():
            values, counted = values[~missing], row_weights[~missing]
        low, high = values.min(initial=np.inf), values.max(initial=-np.inf)
        with np.errstate(over="ignore", invalid="ignore"):
            row[:] = counted.sum(), values @ counted, missing.sum(), -low, high
    return totals


def _merge_totals(left: Floats, right: Floats) -> Floats:
    with np.errstate(over="ignore", invalid="ignore"):
        return np.hstack([left[:, :3] + right[:, :3], np.maximum(left[:, 3:], right[:, 3:])])


def _summary(totals: Floats) -> Summary:
    weight, total, missing, negated_low, high = totals.tolist()
    if not weight:
        return Summary(has_missing=True, is_empty=True)
    return Summary(min(max(total / weight, -negated_low), high), -negated_low, high, missing > 0)


def _combinations(key_sets: Sequence[tuple[Key, ...]], batch: Batch) -> list[Codes]:
    return [_distinct(combine(keys, batch.frame)) for keys in key_sets]


def _distinct(codes: Codes) -> Codes:
    if codes.max(initial=0) < 4 * len(codes):
        return np.flatnonzero(np.bincount(codes))
    return np.unique(codes)


def _merge_combinations(left: list[Codes], right: list[Codes]) -> list[Codes]:
    return [_distinct(np.concatenate(pair)) for pair in zip(left, right, strict=True)]
