"""Applies steps to columns, giving the groups of terms that a model will have."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations, combinations_with_replacement, pairwise
from math import comb, prod

import numpy as np

from slopewise.engine.data.table import Column
from slopewise.engine.spec import Limits
from slopewise.engine.steps import (
    Bin,
    Clip,
    Combine,
    Cross,
    Curve,
    Drop,
    Merge,
    Polynomial,
    RuleStep,
    Season,
    Step,
    Transform,
    Trend,
    Words,
)
from slopewise.engine.terms.expressions import (
    SECONDS_PER_DAY,
    Bins,
    Calendar,
    Clamp,
    Expression,
    Fill,
    Function,
    Key,
    Levels,
    Product,
    Ratio,
    edge_label,
    has_code,
)
from slopewise.engine.terms.groups import TrainingGroup
from slopewise.engine.terms.rules import compile_ramp, compile_rule
from slopewise.engine.terms.scope import Number, Scope
from slopewise.engine.terms.survey import Facts
from slopewise.engine.terms.text_group import TrainingTextGroup
from slopewise.engine.terms.words import Vocabulary
from slopewise.errors import InvalidInputError
from slopewise.wording import listed

# Each numeric term is a full column of the design matrix, so fewer of them fit.
_NUMERIC_TERM_SHARE = 20
_BLANK = TrainingGroup()


def draft_terms(
    features: Sequence[Column], steps: Sequence[Step], facts: Facts, limits: Limits
) -> tuple[list[TrainingGroup], tuple[Step, ...]]:
    """Returns the drafts, and the steps with the edges and limits that they learned filled in."""
    drafter = _Drafter(facts, limits)
    learned = drafter.run(features, steps)
    drafter.add_texts([step for step in steps if isinstance(step, Words)])
    return list(drafter.drafts.values()), learned


def scope_after(
    features: Sequence[Column], steps: Sequence[Step], facts: Facts, limits: Limits
) -> tuple[Scope, int]:
    """Returns what each name would mean to one more step, and how many terms it could still add."""
    drafter = _Drafter(facts, limits)
    drafter.run(features, steps)
    return drafter.scope, limits.max_width - drafter.terms


class _Drafter:
    def __init__(self, facts: Facts, limits: Limits) -> None:
        self.facts, self.limits = facts, limits
        self.scope = Scope(facts)
        # Keyed by what a draft is, so that a term is added once and a later step can replace it.
        self.drafts: dict[tuple[object, ...], TrainingGroup] = {}
        self.terms = self.numeric_terms = 0
        self._own: dict[tuple[object, ...], TrainingGroup] = {}

    def run(self, features: Sequence[Column], steps: Sequence[Step]) -> tuple[Step, ...]:
        for column in features:
            self.add_column(column)
        self._own = dict(self.drafts)
        return tuple(self.apply(step, position) for position, step in enumerate(steps))

    def add_column(self, column: Column) -> None:
        name = column.name
        if column.is_discrete:
            self._reserve(column.distinct, f"The column {name!r}")
            self.drafts["levels", name] = _BLANK.but(keys=self.scope.keys(name))
            return
        self._add_number(name, self.scope.number(name), _BLANK)
        for position, code in enumerate(column.codes):
            self._reserve(1, self.scope.where, numeric=True)
            shown = edge_label(code, column.type == "datetime").removesuffix("T00:00:00")
            label, value = f"{name}={shown}", has_code(name, code)
            self.drafts["code", name, position] = _BLANK.but(
                value=value, value_name=label, optional=True
            )
        for key in self.scope.calendar(column):
            self.drafts["calendar", key.name] = _BLANK.but(keys=(key,), optional=True)
            if column.time_of_day and column.distinct < key.size:  # A line would add nothing.
                del self.drafts["power", name]

    def add_texts(self, steps: Sequence[Words]) -> None:
        """Adds the texts last, since vocabularies share whatever width the other terms leave."""
        for done, step in enumerate(steps):
            room = (self.limits.max_width - self.terms) // (len(steps) - done)
            room = min(room, step.max_terms or room)
            found = {
                u: self.facts.common_terms(step.column, u, room) for u in dict.fromkeys(step.units)
            }
            # The unit with fewer terms leaves its spare room to the other.
            for place, unit in enumerate(sorted(found, key=lambda unit: len(found[unit]))):
                found[unit] = found[unit][: room // (len(found) - place)]
                room -= len(found[unit])
            for unit, terms in found.items():
                self.terms += len(terms)
                vocabulary = Vocabulary.model_construct(
                    name=step.column, unit=unit, terms=tuple(terms), composed=True
                )
                self.drafts["text", step.column, unit] = TrainingTextGroup.model_construct(
                    vocabularies=(vocabulary,),
                    penalty_factor=step.penalty_factor,
                    strength=step.strengths.get(unit),
                    optional=True,
                )

    def apply(self, step: Step, position: int) -> Step:
        self.scope.where = f"Step {position + 1} ({step.op})"
        blank = _BLANK.but(penalty_factor=step.penalty_factor, smoothing=step.smoothing)
        match step:
            case Bin():
                return self._bin(step, blank, position)
            case Clip():
                place, clipped = ("power", step.column), self._clip(step, blank)
                # A held line is still the column's own.
                if place in self._own and place in self.drafts:
                    self._own[place] = self.drafts[place]
                return clipped
            case Trend():
                self._trend(step, blank)
            case Season():
                self._season(step, blank)
            case Polynomial():
                self._polynomial(step, blank)
            case Cross():
                self._cross(step, blank, position)
            case Curve():
                self._curve(step, blank, position)
            case Merge():
                self._merge(step, blank)
            case Drop():
                self._drop(step)
            case RuleStep():
                self._rule(step, blank, position)
            case Transform() | Combine():
                self._derive(step, blank)
        return step

    def _add_number(self, name: str, number: Number, blank: TrainingGroup) -> None:
        self._reserve(1, self.scope.where, numeric=True)
        self.drafts["power", name] = blank.but(value=number.term, value_name=name)
        if number.gaps is not None:
            key = Bins(name=name, of=number.gaps, edges=())
            self.drafts["missing", name] = blank.but(keys=(key,), smoothing=0, optional=True)

    def _polynomial(self, step: Polynomial, blank: TrainingGroup) -> None:
        if step.name is not None:
            raise self.scope.error("makes several terms, so `as` cannot name its result.")
        numbers = {name: self.scope.number(name) for name in step.columns}
        degrees = range(1, step.degree + 1)
        repeats = 0 if step.interactions_only else 1
        count = sum(comb(len(numbers) + repeats * (degree - 1), degree) for degree in degrees)
        present = sum(("power", name) in self.drafts for name in numbers)
        self._reserve(count - present, self.scope.where, numeric=True)
        choose = combinations if step.interactions_only else combinations_with_replacement
        for names in (names for degree in degrees for names in choose(numbers, degree)):
            factors = tuple(numbers[name].term for name in names)
            value = Product(factors=factors) if len(factors) > 1 else factors[0]
            label = "*".join(x if n == 1 else f"{x}^{n}" for x, n in Counter(names).items())
            draft = blank.but(value=value, value_name=label, optional=len(names) > 1)
            self.drafts.setdefault(("power", *sorted(names)), draft)

    def _bin(self, step: Bin, blank: TrainingGroup, position: int) -> Bin:
        number, edges = self.scope.number(step.column), step.edges
        if edges is None and step.strategy == "uniform":
            [summary] = self.facts.summaries([number.raw])
            spaced = np.unique(np.linspace(summary.min, summary.max, step.bins + 1)[1:-1])
            edges = tuple(spaced[spaced > summary.min].tolist())
        elif edges is None:
            edges = self.facts.quantile_edges(number.raw, step)
        key = Bins(name=step.name or step.column, of=number.raw, edges=edges, dates=number.dates)
        self._reserve(len(edges) + 1, self.scope.where)
        self.scope.name_keys(step.name, (key,), step.column)
        if not self.drafts.pop(("missing", step.column), None):
            # Codes fall in the bin for missing values, which then is the term of the first.
            self.drafts.pop(("code", step.column, 0), None)
        if not step.keep:
            self.drafts.pop(("power", step.column), None)
        self.drafts["step", position] = blank.but(keys=(key,))
        return step.model_copy(update={"edges": edges})

    def _clip(self, step: Clip, blank: TrainingGroup) -> Clip:
        number, low, high = self.scope.number(step.column), step.min, step.max
        if low is None or high is None:
            [seen] = self.facts.summaries([number.raw])
            low = min(seen.min, seen.min if high is None else high) if low is None else low
            high = max(seen.max, low) if high is None else high
        raw, filled = (Clamp(of=of, min=low, max=high) for of in (number.raw, number.filled))
        clipped = replace(number, raw=raw, filled=filled)
        name = self.scope.name_number(step.name, clipped, step.column)
        if ("power", step.column) in self.drafts or not self.scope.is_binned(step.column):
            if name != step.column:
                self.drafts.pop(("power", step.column), None)
            self.drafts["power", name] = blank.but(value=clipped.term, value_name=name)
        return step.model_copy(update={"min": low, "max": high})

    def _trend(self, step: Trend, blank: TrainingGroup) -> None:
        [seen] = self.facts.summaries([self._dates(step).raw])
        end = seen.max + step.days * SECONDS_PER_DAY
        self._clip(Clip(column=step.column, min=seen.min, max=end), blank)
        if not step.line:
            self.drafts.pop(("power", step.column), None)

    def _season(self, step: Season, blank: TrainingGroup) -> None:
        key = Calendar(column=step.column, part=step.part)
        # A time of day is no datetime, and still has an hour.
        if not self.scope.is_binned(key.name) or step.name is not None:
            self._dates(step)
        self._reserve(key.size, self.scope.where)
        replaced = step.part if step.part in ("weekday", "hour", "monthday") else "month"
        self.drafts.pop(("calendar", f"{step.column}.{replaced}"), None)
        self.drafts["season", key.name] = blank.but(keys=(key,), is_cyclic=True, optional=True)

    def _dates(self, step: Trend | Season) -> Number:
        if not (number := self.scope.number(step.column)).dates or step.name is not None:
            raise self.scope.error(
                f"needs a datetime column and no `as`; {step.column!r} was given."
            )
        return number

    def _cross(self, step: Cross, blank: TrainingGroup, position: int) -> None:
        for name in (*step.edges, *([step.slope] if step.slope else [])):
            if name not in step.columns:
                raise self.scope.error(f"names {name!r}, which is not among its `columns`.")
        if len(set(step.columns)) < len(step.columns):
            raise self.scope.error("names a column twice.")
        keys: list[Key] = []
        slopes = [step.slope] if step.slope else []
        for name in step.columns:
            if name in step.edges:
                number = self.scope.number(name)
                edges = step.edges[name]
                keys.append(Bins(name=name, of=number.raw, edges=edges, dates=number.dates))
            elif name != step.slope:
                found = self.scope.keys(name)
                keys += found
                slopes += [] if found else [name]
        if len(slopes) > 1:
            raise self.scope.error(
                f"has more than one unbinned number: {listed(slopes)}. Bin them or "
                "give them `edges`; to multiply numbers, use the step 'product'."
            )
        if prod(key.size for key in keys) >= 2**62:
            raise self.scope.error("has too many possible combinations. Cross fewer columns.")
        draft = blank.but(keys=tuple(keys))
        if slopes:
            draft = draft.but(value=self.scope.number(slopes[0]).term, value_name=slopes[0])
        self._reserve(draft.most_terms(self.facts.table.rows), self.scope.where)
        if step.name is not None:
            self.scope.name_keys(step.name, draft.keys)
        self.drafts["step", position] = draft

    def _curve(self, step: Curve, blank: TrainingGroup, position: int) -> None:
        """Drafts a ramp for each segment, whose weight is how far the curve rises along it."""
        if step.name is not None or step.smoothing:
            raise self.scope.error("makes several terms, and takes neither `as` nor `smoothing`.")
        keys = () if step.by is None else self.scope.keys(step.by)
        if step.by is not None and step.by_edges is not None:
            by = self.scope.number(step.by)
            keys = (Bins(name=step.by, of=by.raw, edges=step.by_edges, dates=by.dates),)
        if (step.by is not None or step.by_edges is not None) and not keys:
            raise self.scope.error("needs a category as `by`, or a number with `by_edges`.")
        # A found curve may lie beyond every row of another table, which is no fault.
        blank = blank.but(keys=keys, is_scaled=False, optional=True)
        for segment, (start, end) in enumerate(pairwise(step.knots)):
            label, value = compile_ramp(step, start, end, self.scope)
            draft = blank.but(value=value, value_name=label)
            terms = draft.most_terms(self.facts.table.rows)
            self._reserve(terms, self.scope.where, numeric=not keys)
            self.drafts["step", position, segment] = draft
        if step.subject != step.column:
            return
        self.drafts.pop(("power", step.column), None)
        if keys:
            # Each level's curve starts at a height of its own, and has one for missing values.
            self.drafts.pop(("missing", step.column), None)
            # If training had no gaps, a later one counts as the mean, on its own level's curve.
            number = self.scope.number(step.column)
            [seen] = self.facts.summaries([number.raw])
            read = number.raw if seen.has_missing else number.filled
            gaps = Bins(name=step.column, of=read, edges=())
            self.drafts["step", position] = blank.but(keys=(*keys, gaps))
        elif gaps_draft := self.drafts.get(("missing", step.column)):
            self.drafts["missing", step.column] = gaps_draft.but(penalty_factor=step.penalty_factor)

    def _merge(self, step: Merge, blank: TrainingGroup) -> None:
        match self.scope.keys(step.column):
            case (Levels() as key,) if step.name is None:
                pass
            case _:
                raise self.scope.error(f"needs a category and no `as`; {step.column!r} was given.")
        # A level that these rows lack is no error, since the recipe may come from other rows.
        lists = {level: index for index, levels in enumerate(step.levels) for level in levels}
        shared = [lists.get(level, ~position) for position, level in enumerate(key.levels)]
        codes = {index: code for code, index in enumerate(dict.fromkeys(shared))}
        merged = tuple(map(codes.__getitem__, shared)) if len(codes) < len(shared) else ()
        key = Levels.model_construct(name=key.name, levels=key.levels, merged=merged)
        self.scope.name_keys(None, (key,), step.column)
        self.drafts["levels", key.name] = blank.but(keys=(key,), optional=True)

    def _drop(self, step: Drop) -> None:
        for name in step.columns:
            self.scope.keys(name)  # It refuses an unknown name.
        dropped = set(step.columns)
        for place, draft in self._own.items():
            if self.drafts.get(place) is draft and dropped.issuperset(draft.columns):
                del self.drafts[place]

    def _rule(self, step: RuleStep, blank: TrainingGroup, position: int) -> None:
        label, value = compile_rule(step, self.scope)
        self._reserve(1, self.scope.where, numeric=True)
        if step.name is not None:
            label = self.scope.name_number(step.name, Number(value, value))
        # A rule that the search found may miss every row of another table, which is no fault.
        optional = step.gain is not None
        self.drafts["step", position] = blank.but(value=value, value_name=label, optional=optional)

    def _derive(self, step: Transform | Combine, blank: TrainingGroup) -> None:
        names = (step.column,) if isinstance(step, Transform) else step.columns
        numbers = [self.scope.number(name) for name in names]
        label, filled = _formula(step, names, [number.term for number in numbers])
        _, raw = _formula(step, names, [number.raw_term for number in numbers])
        self.scope.check_size(filled)
        if isinstance(step, Transform) and not step.keep:
            self.drafts.pop(("power", step.column), None)
        gaps = None
        if step.op != "product":
            [summary] = self.facts.summaries([filled])
            gaps = filled if summary.has_missing else None
            filled = Fill(of=filled, value=summary.mean)
        number = Number(raw, filled, gaps)
        if step.name is not None:
            self._add_number(self.scope.name_number(step.name, number), number, blank)
        elif step.op == "product":
            draft = blank.but(value=filled, value_name=label)
            self.drafts.setdefault(("power", *sorted(names)), draft)
        else:
            self._add_number(self.scope.unused_name(label), number, blank)

    def _reserve(self, terms: int, source: str, *, numeric: bool = False) -> None:
        self.terms += terms
        self.numeric_terms += terms if numeric else 0
        limit, numeric_limit = self.limits.max_width, self.limits.max_width // _NUMERIC_TERM_SHARE
        if self.terms > limit:
            excess = f"{self.terms:,} terms, over the limit of {limit:,} (SLOPEWISE_MAX_WIDTH)"
        elif self.numeric_terms > max(numeric_limit, min(limit, 20_000)):
            excess = (
                f"{self.numeric_terms:,} numeric terms, over the limit of "
                f"{max(numeric_limit, min(limit, 20_000)):,} (see SLOPEWISE_MAX_WIDTH)"
            )
        else:
            return
        raise InvalidInputError(
            "too_wide",
            f"{source} would make the model's width {excess}. "
            "Use fewer columns, fewer bins or a lower degree.",
        )


def _formula(
    step: Transform | Combine, names: Sequence[str], values: Sequence[Expression]
) -> tuple[str, Expression]:
    if isinstance(step, Transform):
        held = values[0] if step.min is None else Clamp(of=values[0], min=step.min, max=1e150)
        return f"{step.op}({names[0]})", Function(op=step.op, of=held)
    if step.op == "ratio":
        return "/".join(names), Ratio(numerator=values[0], denominator=values[1])
    return "*".join(names), Product(factors=tuple(values))
