"""Where a probability becomes a decision, and whether decisions and probabilities can be used."""

import numpy as np

from slopewise.documents import Finding
from slopewise.engine.data.table import Floats
from slopewise.engine.data.target import label_text
from slopewise.engine.families.calibration import miscalibration, probabilities_of
from slopewise.engine.families.classification import Binomial
from slopewise.engine.families.metrics import Metrics, ScoredRows, Tally
from slopewise.engine.fitting.problem import Problem
from slopewise.engine.spec import Costs
from slopewise.wording import listed

_HARDLY_ANY = 0.1
_FEWEST_ROWS = 10


def best_threshold(family: Binomial, kept: ScoredRows, costs: Costs | None) -> float:
    """The one with the lowest cost on these rows or, without `costs`, the highest F1."""
    [chances], is_positive = probabilities_of(kept), kept.targets == family.positive
    if is_positive.all() or not is_positive.any():
        return family.threshold
    values, places = np.unique(chances, return_inverse=True)
    # Cut k calls the rows from values[k] up positive, and the last calls none so.
    cuts = np.r_[0, (values[:-1] + values[1:]) / 2, 1]
    hits, alarms = (
        np.r_[np.bincount(places, kept.row_weights * rows)[::-1].cumsum()[::-1], 0]
        for rows in (is_positive, ~is_positive)
    )
    if costs is None:
        return float(cuts[np.argmax(hits / (hits + alarms + hits[0]))])
    found = float(cuts[np.argmin(costs.false_positive * alarms - costs.false_negative * hits)])

    def cost_by_row(threshold: float) -> Floats:
        errors = np.where(is_positive, costs.false_negative, costs.false_positive)
        paid: Floats = kept.row_weights * errors * ((chances >= threshold) != is_positive)
        return paid

    # For true probabilities, the costs alone give the best cut. The rows must clearly disagree.
    savings = cost_by_row(costs.break_even) - cost_by_row(found)
    return found if savings.sum() > 2 * np.linalg.norm(savings) else costs.break_even


def never_predicted(problem: Problem, metrics: Metrics) -> list[Finding]:
    if metrics.confusion is None:
        return []
    confusion, name = np.array(metrics.confusion, np.float64), problem.target.column.name
    actual = confusion.sum(axis=1)
    has_rows = actual / actual.sum() * (metrics.rows or 0) >= _FEWEST_ROWS
    # Of many classes, a common one that is seldom the likeliest is merely hard to tell apart.
    has_rows &= (len(actual) == 2) | (actual < actual.mean() / 3)
    missed = np.flatnonzero(has_rows & (confusion.diagonal() < _HARDLY_ANY * actual))
    if not len(missed):
        return []
    caught = confusion.diagonal()[missed].sum() / actual[missed].sum()
    remedy = 'To catch more, set `class_weight` to "balanced", or go by the probabilities.'
    if isinstance(problem.family, Binomial):
        remedy = (
            f"That is at a `threshold` of {problem.family.threshold:.3g}. To catch more, set it to "
            '"f1", or to what mistakes cost, as in {"false_positive": 1, "false_negative": 10}.'
        )
    labels = listed([label_text(problem.target.classes[index]) for index in missed])
    message = f"Of the rows where {name!r} is {labels}, {caught:.0%} are predicted so. {remedy}"
    return [Finding(code="never_predicted", message=message, columns=(name,))]


def miscalibrated(problem: Problem, trained: Tally, unseen: Tally | None) -> list[Finding]:
    """A regression's totals are judged on its own rows, where only the fit can be at fault."""
    target = problem.target
    rows = unseen if unseen and target.classes else trained
    cause = miscalibration(problem.family, rows.kept(), tuple(map(label_text, target.classes)))
    if cause is None:
        return []
    remedy = "Do not rely on them as they stand. `features.search` may find what the model misses."
    if target.classes and problem.design.layout.texts:
        remedy = "New texts hold words that training never saw, which hides rare classes. Add rows."
    if problem.class_weights is not None:
        remedy = "`class_weight` does that. For true probabilities, remove it and set `threshold`."
    message = f"{cause} {remedy}"
    return [Finding(code="miscalibrated", message=message, columns=(target.column.name,))]
