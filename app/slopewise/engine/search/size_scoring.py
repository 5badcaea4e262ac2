"""Scores one outer fold's model of a given size on that fold's test rows."""

from functools import cached_property
from math import inf

import numpy as np

from slopewise.engine.data.table import Floats
from slopewise.engine.families.classification import Classification
from slopewise.engine.families.regression import Quantile
from slopewise.engine.search.models_by_size import LONG, ModelsBySize, SizeLimit
from slopewise.engine.search.rules import Columns
from slopewise.engine.search.size_losses import Measured

_MOST_TEST_ROWS = 250_000


class FoldScorer:
    """One outer fold's models, with its test rows."""

    def __init__(self, models: ModelsBySize) -> None:
        self.models, job = models, models.long_recipe.job
        names = [column.name for column in job.plan.roles.inputs]
        self.rows = models.long_recipe.rows.others().sample(names, _MOST_TEST_ROWS)
        is_gaussian = job.spec.family in ("auto", "gaussian") and job.spec.exposure_column is None
        self.is_squared_error = is_gaussian and job.plan.task == "regression"
        """A link that validation chose is judged as the identity link is."""
        self._columns = Columns(models.data.columns.scope, self.rows.frame)
        self._kept_scores: Floats | None = None
        self._totals: dict[object, float] = {}

    def measure(self, size: SizeLimit) -> Measured:
        """Makes the model of that size, which is where the time goes, and scores it."""
        weight = float(self._row_weights.sum())
        return Measured(self._total(size), weight, self.models.extent(size))

    @cached_property
    def _row_weights(self) -> Floats:
        own, by_class = self.rows.row_weights_or_ones, self.models.long().class_weights
        return own if by_class is None else own * by_class[self.rows.targets]

    def _total(self, size: SizeLimit) -> float:
        # Neighbouring sizes often have the same terms.
        key = None if size is LONG else self.models.short(size).terms
        if key not in self._totals:
            with np.errstate(over="ignore", invalid="ignore"):
                total = float(self._row_losses(self._scores(size)) @ self._row_weights)
            self._totals[key] = total if np.isfinite(total) else inf
        return self._totals[key]

    def _scores(self, size: SizeLimit) -> Floats:
        long, frame = self.models.long(), self.rows.frame
        if size is LONG:
            return long.scores(long.layout.groups, frame)
        short = self.models.short(size)
        if self._kept_scores is None:
            self._kept_scores = long.scores(short.teacher.kept.groups, frame)
        return self._kept_scores + short.added_scores(self._columns)

    def _row_losses(self, scores: Floats) -> Floats:
        family, targets = self.models.long().family, self.rows.targets
        if isinstance(family, Classification):
            return family.log_loss(scores, targets)[0]
        if isinstance(family, Quantile):
            return family.pinball(targets - scores[0])
        if self.is_squared_error:
            return np.asarray(np.square(family.answer(scores) - targets))
        return 2 * family.loss(scores, targets)[0]
