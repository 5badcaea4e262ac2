"""A model's intercept and weights as a person reads them, in original units.

A group stores weight × (value − center), which keeps its digits far from zero. A listing gives
weight × value, so each centre folds into the intercept or, for a slope per category, into that
category's indicator. The intercept plus every weight × term is then the raw score.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from heapq import nlargest
from math import exp, fsum
from typing import TypeVar

from pydantic import Field
from scipy.special import ndtr, ndtri, stdtr, stdtrit

from slopewise.documents import Document
from slopewise.engine.data.target import label_text
from slopewise.engine.model import Model
from slopewise.engine.printout import Line
from slopewise.engine.terms.groups import Group, Terms

CONFIDENCE = 0.95

T = TypeVar("T")
PerClass = float | dict[str, float]
"""One figure or, with three or more classes, one for each class."""


class Weight(Document):
    term: str = Field(examples=["area"])
    """How the term reads: `area`, `area^2`, `area*rooms`, `city=Paris`."""
    columns: tuple[str, ...]
    """The columns that it is made from."""
    weight: PerClass
    """What one unit of the term adds to the raw score. Keyed by class with three or more."""
    relativity: float | None = Field(None, exclude_if=lambda value: value is None)
    """Under a log link: e to the weight, by which one unit of the term multiplies a prediction."""
    fixed: bool = Field(False, exclude_if=lambda fixed: not fixed)
    """Whether a person gave this weight. It then has no standard error."""
    std_error: float | None = None
    """Given, like the next three, for unpenalised regression and two-class fits."""
    p_value: float | None = None
    """Two-sided, against a weight of zero."""
    lower: float | None = None
    """The lower 95% confidence limit."""
    upper: float | None = None
    """The upper 95% confidence limit."""


@dataclass(frozen=True, slots=True)
class _Entry:
    """A term before it is spelt out, which a wide model only ever does for a page of them."""

    terms: Terms
    cell: int
    weights: tuple[float, ...]
    std_error: float | None
    share: float
    may_be_in_summary: bool = True


class Listing:
    """A model's terms in the order of its groups. A clustering has centroids instead, so none."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._importance = {effect.columns: effect.value for effect in reversed(model.importance)}
        self._entries = [] if model.task == "clustering" else _entries(model.fitted_groups)

    def __len__(self) -> int:
        return len(self._entries)

    @property
    def intercept(self) -> Weight:
        model = self._model
        plain = [group for group in model.groups if group.is_number]
        weights = [
            fsum([base, *(-group.weights[0][output] * group.center for group in plain)])
            for output, base in enumerate(model.base)
        ]
        std_error = model.inference.intercept_std_error if model.inference else None
        return self._weight("intercept", (), weights, std_error)

    def page(self, start: int = 0, stop: int | None = None) -> list[Weight]:
        return [self._spell(entry) for entry in self._entries[start:stop]]

    def largest(self, count: int) -> list[Weight]:
        """Returns the terms that move the score most, in any units, in the model's order."""
        offered = [index for index, entry in enumerate(self._entries) if entry.may_be_in_summary]
        chosen = nlargest(count, offered, lambda index: self._size(self._entries[index]))
        return [self._spell(self._entries[index]) for index in sorted(chosen)]

    def _size(self, entry: _Entry) -> float:
        """Estimates what a term adds to an average row. A slope takes its effect's importance."""
        size = max(map(abs, entry.weights))
        if size and entry.terms.value:
            size = self._importance.get(tuple(sorted(entry.terms.columns)), size)
        return size * entry.share

    def _spell(self, entry: _Entry) -> Weight:
        label = entry.terms.label(entry.cell)
        weight = self._weight(label, entry.terms.columns, entry.weights, entry.std_error)
        is_fixed = isinstance(entry.terms, Group) and entry.cell in entry.terms.fixed
        return weight.model_copy(update={"fixed": True}) if is_fixed else weight

    def _weight(
        self, term: str, columns: tuple[str, ...], weights: Sequence[float], std_error: float | None
    ) -> Weight:
        inference = self._model.inference
        figures: dict[str, float | None] = {}
        if inference and std_error is not None:
            figures = _significance(weights[0], std_error, inference.degrees_of_freedom)
        if self._model.response.link == "log":
            figures["relativity"] = relativity(weights[0])
        return Weight(term=term, columns=columns, weight=per_class(self._model, weights), **figures)


def relativity(weight: float) -> float | None:
    """Returns e to the weight, or None where that would overflow."""
    return exp(weight) if weight < 709 else None


def per_class(model: Model, outputs: Sequence[T]) -> T | dict[str, T]:
    """Returns a figure for each of the model's outputs, as it is shown."""
    if len(outputs) == 1:
        return outputs[0]
    return dict(zip(map(label_text, model.classes or range(len(outputs))), outputs, strict=True))


def limits(line: Line, model: Model) -> tuple[float, float] | None:
    """Returns the confidence limits of a line's weight, if it has a standard error."""
    if model.inference is None or line.std_error is None:
        return None
    margin = line.std_error * _critical_value(model.inference.degrees_of_freedom)
    return line.weights[0] - margin, line.weights[0] + margin


def _critical_value(freedom: float | None) -> float:
    """Returns how many standard errors a confidence limit lies from its weight."""
    tail = (1 + CONFIDENCE) / 2
    return float(ndtri(tail) if freedom is None else stdtrit(freedom, tail))


def _significance(
    weight: float, std_error: float, freedom: float | None
) -> dict[str, float | None]:
    margin = std_error * _critical_value(freedom)
    p_value = None
    if std_error > 0:
        below = -abs(weight) / std_error
        p_value = 2 * float(ndtr(below) if freedom is None else stdtr(freedom, below))
    limits = {"lower": weight - margin, "upper": weight + margin}
    return {"std_error": std_error, "p_value": p_value, **limits}


def _entries(groups: Sequence[Group]) -> list[_Entry]:
    entries: list[_Entry] = []
    indicators: defaultdict[object, dict[tuple[int, ...], int]] = defaultdict(dict)
    for group in groups:
        own = _own_entries(group, groups)
        if group.is_table and group.value is None:
            places = {group.cells[entry.cell]: at for at, entry in enumerate(own, len(entries))}
            indicators[group.keys].update(places)
        entries += own
    for group in groups:
        if group.value and group.keys and group.center:
            _fold_center(group, entries, indicators[group.keys])
    return entries


def _own_entries(group: Group, groups: Sequence[Group]) -> list[_Entry]:
    weights, shares, cells = group.weights, group.shares, group.listed_cells(groups)
    std_errors, most = group.std_errors or [None] * len(shares), group.most_in_summary or len(cells)
    return [
        _Entry(group, cell, weights[cell], std_errors[cell], shares[cell], rank < most)
        for rank, cell in enumerate(cells)
    ]


def _fold_center(
    slopes: Group, entries: list[_Entry], indicators: dict[tuple[int, ...], int]
) -> None:
    """Moves −weight × center onto each cell's indicator, which is added if there is none."""
    plain = Terms(keys=slopes.keys, cells=slopes.cells)
    for cell, codes in enumerate(slopes.cells):
        weights = tuple(-weight * slopes.center for weight in slopes.weights[cell])
        if not any(weights):
            continue
        index = indicators.setdefault(codes, len(entries))
        if index < len(entries):
            weights = tuple(a + b for a, b in zip(entries[index].weights, weights, strict=True))
        # The sum's standard error would need a covariance, which a model does not keep.
        entries[index : index + 1] = [_Entry(plain, cell, weights, None, slopes.shares[cell])]
