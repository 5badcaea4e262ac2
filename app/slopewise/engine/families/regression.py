"""Families that predict a number."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from slopewise.engine.data.distribution import Distribution
from slopewise.engine.data.table import Floats
from slopewise.engine.data.target import Targets
from slopewise.engine.families.family import Family
from slopewise.engine.families.metrics import Metrics, ScoredRows, Tally, finite
from slopewise.engine.spec import FamilyName

# Below this raw score, a log link answers 0. Only a row with no exposure gets there.
LOWEST_LOG = -600
_TINY = 1e-300


class Regression(Family):
    """The metrics that they share, which compare answers and so hold under any link."""

    has_dispersion = True
    power: float = 0
    """The variance of a target is in proportion to this power of its mean."""
    floor: float | None = None
    """No answer is lower."""
    lowest_target: ClassVar[float] = -np.inf
    domain: ClassVar[str] = ""
    """What `lowest_target` means, in words."""

    @property
    def lowest_limit(self) -> float | None:
        """Outcomes can fall below a floor that is above 0, so limits can too."""
        return None if self.floor is None else min(self.floor, 0)

    def settings(self) -> dict[str, Any]:
        """Returns the fields of a model that `regression_family` reads."""
        return {"family": self.name}

    def answer(self, scores: Floats) -> Targets:
        answers: Floats = self.mean(scores)[0]
        return answers

    def best_constant(self, mean: float, targets: Targets, row_weights: Floats | None) -> float:
        """Returns the best constant prediction, given the targets' mean and a sample of them."""
        return mean

    def loss_scale(self, target_mean: float, target_variance: float) -> float:
        return self.curvature_scale(target_mean)

    def metric_sums(self, block: ScoredRows, baseline: Floats) -> tuple[Floats, Floats]:
        """Returns weighted sums of 1, d, d², e², |e|, b² and |b|, and then the family's own.

        d is the target less a constant, e is the error, and b is the baseline's error.
        """
        predicted, row_weights = self.answer(block.scores), block.row_weights
        error, shifted = predicted - block.targets, block.targets - baseline[0]
        plain = shifted if block.exposures is None else block.targets - baseline * block.exposures
        terms = (shifted, shifted**2, error**2, np.abs(error), plain**2, np.abs(plain))
        sums = (term @ row_weights for term in (*terms, *self._own_terms(block, baseline)))
        return np.array([row_weights.sum(), *sums]), predicted[None]

    def metrics(self, total: Tally) -> Metrics:
        return self._errors(total, of_baseline=False)

    def baseline_metrics(self, total: Tally, baseline: Floats) -> Metrics:
        return self._errors(total, of_baseline=True)

    def _own_terms(self, block: ScoredRows, baseline: Floats) -> tuple[Floats, ...]:
        return ()

    def _own_metrics(self, means: Floats, of_baseline: bool) -> dict[str, float | None]:
        """Returns the family's own metrics, from the means of `_own_terms`."""
        return {}

    def _errors(self, total: Tally, of_baseline: bool) -> Metrics:
        if not total.rows:
            return Metrics(rows=0)
        means = total.sums / total.sums[0]
        squared, absolute = means[5:7] if of_baseline else means[3:5]
        variance = means[2] - means[1] ** 2
        return Metrics(
            rows=total.rows,
            rmse=finite(np.sqrt(squared)),
            mae=finite(absolute),
            r2=finite(1 - squared / variance) if variance > 1e-14 * means[2] else None,
            **self._own_metrics(means[7:], of_baseline),
        )


class IdentityLink(Regression):
    """μ = z: the raw score is the prediction."""

    link = "identity"

    def constant(self, baseline: Floats) -> Floats:
        return baseline

    def mean(self, scores: Floats) -> Floats:
        return scores


@dataclass(frozen=True)
class Gaussian(IdentityLink):
    """ℓ = ½(z − y)² with z = Xθ: least squares, whose mean gradient is Xᵀ(Xθ − y)/m."""

    name = "gaussian"
    is_quadratic = True
    floor: float | None = None

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"floor": self.floor}

    def answer(self, scores: Floats) -> Targets:
        return super().answer(scores if self.floor is None else np.maximum(scores, self.floor))

    def loss(self, scores: Floats, targets: Targets) -> tuple[Floats, Floats]:
        residuals = scores - targets
        return 0.5 * residuals[0] ** 2, residuals

    def curvature(self, scores: Floats, targets: Targets) -> Floats:
        return np.ones_like(scores)

    def curvature_scale(self, target_mean: float) -> float:
        return 1


class LogLink(Regression):
    """μ = eᶻ, where z includes the logarithm of any exposure. ℓ is half the unit deviance.

    With p the `power`, ∂ℓ/∂z = (μ − y)μ¹⁻ᵖ.
    """

    link = "log"
    power = 1.0
    starts_at_constant = True
    floor = 0.0
    lowest_target = 0.0
    domain = "0 or more"

    def curvature(self, scores: Floats, targets: Targets) -> Floats:
        p = self.power
        return np.exp((1 - p) * scores) * ((2 - p) * np.exp(scores) + (p - 1) * targets)

    def information(self, scores: Floats, targets: Targets) -> Floats:
        return np.exp((2 - self.power) * scores)

    def curvature_scale(self, target_mean: float) -> float:
        return float(max(target_mean, _TINY) ** (2 - self.power))

    def constant(self, baseline: Floats) -> Floats:
        return np.log(np.maximum(baseline, _TINY))

    def mean(self, scores: Floats) -> Floats:
        return np.where(scores < LOWEST_LOG, 0, np.exp(scores))

    def _own_terms(self, block: ScoredRows, baseline: Floats) -> tuple[Floats, ...]:
        """Returns the losses of the model and the baseline b, and what finds these rows' best rate.

        That rate is b · Σyμ¹⁻ᵖ / Σμ²⁻ᵖ, for the baseline's predictions μ.
        """
        exposures = np.ones_like(block.row_weights) if block.exposures is None else block.exposures
        plain = self.constant(baseline) + np.log(exposures)[None]
        losses, slopes = self.loss(plain, block.targets)
        [sizes] = self.information(plain, block.targets)
        return self.loss(block.scores, block.targets)[0], losses, sizes - slopes[0], sizes

    def _own_metrics(self, means: Floats, of_baseline: bool) -> dict[str, float | None]:
        own, plain, actual, expected = means
        loss = plain if of_baseline else own
        [saved], _ = self.loss(np.zeros((1, 1)), np.array([max(actual / expected, 0)]))
        least = plain - expected * saved
        d2 = finite(1 - loss / least) if least > 1e-12 * plain else None
        return {"deviance": finite(2 * loss), "d2": d2}


@dataclass(frozen=True)
class Poisson(LogLink):
    """ℓ = y log(y/μ) − y + μ, for counts.

    As a quasi-likelihood it suits any amount. With |y| in the logarithm, a stray negative outcome
    among later rows has a moderate loss.
    """

    name = "poisson"
    has_dispersion = False

    def loss(self, scores: Floats, targets: Targets) -> tuple[Floats, Floats]:
        slopes = np.exp(scores) - targets
        losses = slopes[0] + targets * (np.log(np.maximum(abs(targets), _TINY)) - scores[0])
        return np.maximum(losses, 0), slopes

    def curvature(self, scores: Floats, targets: Targets) -> Floats:
        return np.exp(scores)


@dataclass(frozen=True)
class Gamma(LogLink):
    """ℓ = log(μ/y) + y/μ − 1, for amounts whose errors are in proportion to their size."""

    name = "gamma"
    power = 2.0
    lowest_target = _TINY
    domain = "above 0"

    def loss(self, scores: Floats, targets: Targets) -> tuple[Floats, Floats]:
        ratios = np.log(np.maximum(targets, _TINY)) - scores
        excess = np.expm1(ratios)
        return (excess - ratios)[0], -excess


@dataclass(frozen=True)
class Tweedie(LogLink):
    """ℓ = y²⁻ᵖ/((1 − p)(2 − p)) − yμ¹⁻ᵖ/(1 − p) + μ²⁻ᵖ/(2 − p), for amounts that are often 0."""

    name = "tweedie"
    power: float = 1.5

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"power": self.power}

    def loss(self, scores: Floats, targets: Targets) -> tuple[Floats, Floats]:
        p = self.power
        actual, expected = targets * np.exp((1 - p) * scores), np.exp((2 - p) * scores)
        losses = actual / (p - 1) + expected / (2 - p) - targets ** (2 - p) / ((p - 1) * (2 - p))
        return np.maximum(losses[0], 0), expected - actual


@dataclass(frozen=True)
class Quantile(IdentityLink):
    """The pinball loss (τ − ½)r + ½|r| of r = y − z, with its corner rounded off for the solvers.

    ℓ has √(r² + h²) − h in place of |r|, for a small bandwidth h. The metric is exact.
    """

    name = "quantile"
    starts_at_constant = True
    quantile: float = 0.5
    bandwidth: float = 1

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"quantile": self.quantile}

    def loss(self, scores: Floats, targets: Targets) -> tuple[Floats, Floats]:
        # The corner is moved so that the lowest point stays at r = 0, and ℓ ≥ 0.
        tilt, h = 2 * self.quantile - 1, self.bandwidth
        root = (1 - tilt**2) ** 0.5
        residuals = targets - scores - h * tilt / root
        sizes = np.sqrt(residuals**2 + h**2)
        return 0.5 * (tilt * residuals + sizes - h * root)[0], -0.5 * (tilt + residuals / sizes)

    def curvature(self, scores: Floats, targets: Targets) -> Floats:
        tilt, h = 2 * self.quantile - 1, self.bandwidth
        residuals = (targets - scores) / h - tilt / (1 - tilt**2) ** 0.5
        curvatures: Floats = 0.5 / h * (1 + residuals**2) ** -1.5
        return curvatures

    def curvature_scale(self, target_mean: float) -> float:
        """Returns about the density of the residuals, of which the bandwidth is a small part."""
        return 0.05 / self.bandwidth

    def loss_scale(self, target_mean: float, target_variance: float) -> float:
        return 1 / self.score_scale(target_variance)

    def slope_scale(self, cost: float, target_mean: float, target_variance: float) -> float:
        """Returns √(τ(1 − τ)), the size of ∂ℓ/∂z however closely the model fits."""
        return float(np.sqrt(self.quantile * (1 - self.quantile)))

    def pinball(self, residuals: Floats) -> Floats:
        return residuals * (self.quantile - (residuals < 0))

    def best_constant(self, mean: float, targets: Targets, row_weights: Floats | None) -> float:
        if not len(targets):
            return mean
        return float(Distribution(targets, row_weights).quantiles(np.array([self.quantile]))[0])

    def _own_terms(self, block: ScoredRows, baseline: Floats) -> tuple[Floats, ...]:
        return tuple(self.pinball(block.targets - x) for x in (block.scores[0], baseline))

    def _own_metrics(self, means: Floats, of_baseline: bool) -> dict[str, float | None]:
        return {"pinball": finite(means[int(of_baseline)])}


def regression_family(
    name: FamilyName, power: float, quantile: float, floor: float | None
) -> Regression:
    match name:
        case "gaussian":
            return Gaussian(floor)
        case "poisson":
            return Poisson()
        case "gamma":
            return Gamma()
        case "tweedie":
            return Tweedie(power)
        case "quantile":
            return Quantile(quantile)
