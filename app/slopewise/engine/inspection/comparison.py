"""Whether one mean loss is really above another: a rival's on the same rows, or validation's."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from slopewise.documents import Document, Finding
from slopewise.engine.data.distribution import cell_sums
from slopewise.engine.data.table import Codes, Floats
from slopewise.engine.data.target import Targets
from slopewise.engine.families.classification import Classification
from slopewise.engine.families.metrics import LOSS_LABELS, Metrics, finite
from slopewise.engine.families.regression import LogLink, Quantile
from slopewise.engine.model import Model
from slopewise.errors import ConflictError
from slopewise.wording import figure

CLUSTERS = 4_096
"""More groups than this share clusters, which are as independent as the groups were."""
_FEWEST_CLUSTERS = 5
_ROUNDING = 1e-9
_SQUARED = "half the squared error"
_HEADLINES = LOSS_LABELS | {"roc_auc": "ROC AUC"}
# A loss is degraded when it is beyond chance at this level, and has grown by the larger share.
# A model with little lead over the baseline needs only to lose half of that, and the smaller share.
_DEGRADED_QUANTILE = 0.999
_LARGE_GROWTH, _LEAST_GROWTH = 0.2, 0.02


class Estimate(NamedTuple):
    mean: float
    std_error: float
    degrees_of_freedom: int

    def margin(self, quantile: float) -> float:
        return float(stdtrit(self.degrees_of_freedom, quantile)) * self.std_error


@dataclass
class Mean:
    """A weighted mean over blocks, with its sandwich variance n/(n − 1) · Σ(wᵢ(xᵢ − x̄))² / (Σw)².

    The sum is over clusters if there are enough of them, and otherwise over rows.
    """

    rows: int = 0
    sums: Floats = field(default_factory=lambda: np.zeros(5))
    """Of w, wx, w², w²x and w²x²."""
    by_cluster: Floats = field(default_factory=lambda: np.zeros((2, 1)))
    """Of w and wx."""

    def add(self, values: Floats, row_weights: Floats, clusters: Codes | None) -> None:
        w, wx = row_weights, row_weights * values
        self.rows += len(w)
        self.sums += (w.sum(), wx.sum(), w @ w, w @ wx, wx @ wx)
        if clusters is not None:
            self.by_cluster = self.by_cluster + cell_sums(clusters, (w, wx), CLUSTERS)

    def estimate(self) -> Estimate:
        """Returns the mean and its standard error, which are NaN if there are too few rows."""
        weight, total, ww, wwx, wwxx = self.sums
        mean, units = total / weight, int(np.count_nonzero(self.by_cluster[0]))
        if units >= _FEWEST_CLUSTERS:
            squares = np.square(self.by_cluster[1] - mean * self.by_cluster[0]).sum()
        else:
            units, squares = self.rows, np.maximum(wwxx - 2 * mean * wwx + mean**2 * ww, 0)
        return Estimate(mean, np.sqrt(squares * units / (units - 1)) / weight, units - 1)


class LossDifference(Document):
    loss: str
    """What is compared, such as `the log loss`."""
    rows: int
    """Those that trained neither model, and that both could be judged on."""
    other_loss: float | None
    """The other model's mean loss, which gives the difference its scale."""
    difference: float | None
    """This model's mean loss less the other's. Below zero, this one did better."""
    lower: float | None
    """Like `upper`, a 95% limit on the difference. One row gives none."""
    upper: float | None


class PairedLosses:
    """Two models' losses, row by row."""

    def __init__(self, model: Model, rival: Model) -> None:
        if model.target is None or purpose(model) != purpose(rival):
            raise ConflictError(
                "incompatible_model",
                f"This is {purpose(model)}, and the other is {purpose(rival)}. Only models that "
                "predict the same target in the same way can be compared.",
            )
        self._models = model, rival
        # Losses of different families are on different scales, but their predictions are not.
        self._by_answers = model.task == "regression" and model.response != rival.response
        self.loss = _SQUARED if self._by_answers else _loss_name(model)

    def differences(
        self, scores: tuple[Floats, Floats], targets: tuple[Targets, Targets]
    ) -> Floats:
        """Returns 2 × rows: this model's loss less the rival's, and the rival's."""
        ours, theirs = (
            (_squared if self._by_answers else row_losses)(model, z, y)
            for model, z, y in zip(self._models, scores, targets, strict=True)
        )
        is_level = np.isclose(ours, theirs, rtol=_ROUNDING, atol=0)
        return np.array([np.where(is_level, 0, ours - theirs), theirs])

    def result(self, differences: Mean, rival_losses: Mean) -> LossDifference:
        estimate = differences.estimate()
        mean, margin = estimate.mean, estimate.margin(0.975)
        return LossDifference(
            loss=self.loss,
            rows=differences.rows,
            other_loss=finite(rival_losses.estimate().mean),
            difference=finite(mean),
            lower=finite(mean - margin),
            upper=finite(mean + margin),
        )


def purpose(model: Model) -> str:
    """Models with the same purpose answer the same question."""
    if isinstance(family := model.response, Quantile):
        return f"a regression of the {family.quantile:g} quantile of {model.target!r}"
    return f"a {model.task}" + ("" if model.target is None else f" of {model.target!r}")


def row_losses(model: Model, scores: Floats, targets: Targets) -> Floats:
    """`scores` are raw, rows × outputs."""
    match family := model.response:
        case Classification():
            return family.log_loss(np.ascontiguousarray(scores.T), targets)[0]
        case Quantile():
            return family.pinball(targets - model.answers(scores))
        case LogLink():
            return family.loss(scores.T, targets)[0]
    return _squared(model, scores, targets)


def _squared(model: Model, scores: Floats, targets: Targets) -> Floats:
    losses: Floats = 0.5 * np.square(model.answers(scores) - targets)
    return losses


def degradation(model: Model, metrics: Metrics, losses: Mean) -> list[Finding]:
    """Reports a mean loss that is clearly above the one in validation.

    The earlier figure came from a sample too, which is taken to have varied as this one does.
    """
    scores, now = model.metrics, losses.estimate()
    earlier = scores.validation or scores.train
    before, baseline = earlier.mean_loss, scores.baseline.mean_loss if scores.baseline else None
    if before is None or not now.mean > before + _ROUNDING * (baseline or 0):
        return []
    lead = np.inf if baseline is None else baseline - before
    matters = np.clip(lead / 2, _LEAST_GROWTH * before, _LARGE_GROWTH * before)
    relative_error = before / now.mean * np.sqrt(losses.rows / (earlier.rows or 1))
    chance = now.margin(_DEGRADED_QUANTILE) * np.hypot(1, relative_error)
    if not (now.mean - before > matters and now.mean - before > chance):
        return []
    figures = " and ".join(
        f"{label} is {figure(getattr(metrics, name))} against {figure(getattr(earlier, name))}"
        for name, label in _HEADLINES.items()
        if None not in (getattr(metrics, name), getattr(earlier, name))
    )
    message = (
        f"The model does clearly worse on these rows than in "
        f"{'validation' if scores.validation else 'training'}: {figures}. Check that the columns "
        "still mean what they did, and then retrain on recent rows."
    )
    return [Finding(code="degraded", message=message)]


def _loss_name(model: Model) -> str:
    if isinstance(model.response, LogLink):
        return f"half the {model.response.name} deviance"
    if isinstance(model.response, Quantile):
        return "the pinball loss"
    return "the log loss" if model.classes else _SQUARED
