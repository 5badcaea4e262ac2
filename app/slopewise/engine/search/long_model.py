"""The long model, as ordinary training fits it. Short models are measured against it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from slopewise.engine.data.table import Floats, Frame
from slopewise.engine.families.family import Family
from slopewise.engine.fitting.fit import Fitted, fit, solve_quickly
from slopewise.engine.fitting.recipe import Recipe
from slopewise.engine.objective.matrix import Matrix, encode
from slopewise.engine.terms.effects import subjects_of
from slopewise.engine.terms.groups import TrainingGroup
from slopewise.engine.terms.layout import Layout, placed

# A fit's design matrix is kept for validation if it has at most this many values.
_KEPT_VALUES = 20_000_000


class Extent(NamedTuple):
    """How much there is to read: a model's charts, and the lines of its printed table."""

    effects: int
    lines: int

    @classmethod
    def of(cls, groups: Sequence[TrainingGroup]) -> "Extent":
        """Counts their effects, and about as many lines as they print with the base."""
        effects = {frozenset(subjects_of(group)) for group in groups}
        return cls(len(effects), 1 + sum(group.printed_lines for group in groups))


@dataclass(frozen=True)
class LongModel:
    recipe: Recipe
    layout: Layout
    coef: Floats
    """Outputs × terms, with the weights for unseen cells."""
    variances: Floats
    """Each term's variance over the training rows."""
    family: Family
    class_weights: Floats | None
    extent: Extent
    fitted: Fitted | None
    """The fit itself, unless its rows are too many to keep."""

    @classmethod
    def of(cls, recipe: Recipe, family: Family | None) -> "LongModel":
        fitted = fit(recipe, solve_quickly, family=family)
        problem, design = fitted.problem, fitted.problem.design
        return cls(
            recipe,
            design.layout,
            design.with_fallbacks(fitted.coef),
            design.moments.variance,
            problem.family,
            problem.class_weights,
            Extent.of(design.layout.groups),
            fitted if design.rows * recipe.rows.row_size <= _KEPT_VALUES else None,
        )

    def scores(self, groups: Sequence[TrainingGroup], frame: Frame) -> Floats:
        """Returns the raw scores of just the base, any offset and these groups: outputs × rows."""
        matrix, coef = self._encoded(groups, frame)
        coef[:, 0] = self.coef[:, 0]
        with np.errstate(over="ignore", invalid="ignore"):
            return matrix.scores(coef)

    def contribution(self, groups: Sequence[TrainingGroup], frame: Frame) -> Floats:
        """Returns what these groups alone add to the raw scores: outputs × rows."""
        matrix, coef = self._encoded(groups, frame)
        return replace(matrix, offsets=None).scores(coef)

    def _encoded(self, groups: Sequence[TrainingGroup], frame: Frame) -> tuple[Matrix, Floats]:
        layout = replace(self.layout, groups=placed(groups))
        coef = np.zeros((len(self.coef), layout.width))
        for old, new in zip(groups, layout.groups, strict=True):
            size = old.width
            coef[:, new.start : new.start + size] = self.coef[:, old.start : old.start + size]
        return encode(layout, frame), coef
