"""Chooses between the identity and the log link, and whether skewed inputs get logarithms.

The two are chosen together, because a log link on a skewed input grows without bound. The log link
is fitted by Poisson's quasi-likelihood, which needs no counts and keeps the predicted total right.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from slopewise.engine.data.rows import Batch
from slopewise.engine.data.table import Floats
from slopewise.engine.families.family import Family
from slopewise.engine.families.regression import Gaussian, Poisson
from slopewise.engine.fitting.recipe import Proposer, Recipe, Recipes
from slopewise.engine.monitor import Report
from slopewise.engine.proposers.pilot import Gain, Pilot, free_numbers, pilot_sample, suits_a_pilot
from slopewise.engine.steps import Transform
from slopewise.engine.terms.expressions import amounts, values_of
from slopewise.wording import listed

# An input is offered a logarithm if its skewness is above this, and it has more values than that.
_SKEW, _FEWEST_VALUES = 1.5, 10
# A zero counts as half of this quantile of the positive values: 0.5, for most counts.
_SMALL = 0.05
# The log link also wins if it removes most of the relative error, at about the same squared error.
_NO_WORSE, _MOST = -0.05, 0.5
_FOR_SMALL_OUTCOMES = (
    "Effects multiply (a log link), because that predicted the small outcomes far better on unseen "
    "rows, and the large ones as well."
)


@dataclass(frozen=True)
class _Candidate:
    logs: tuple[Transform, ...] = ()
    has_log_link: bool = False


def may_choose_link(recipe: Recipe) -> bool:
    """Whether the family and the fit are left to the defaults, and no outcome is negative."""
    job, target = recipe.job, recipe.job.plan.roles.target
    if target is None or target.floor is None or job.spec.exposure_column is not None:
        return False
    if job.spec.link != "auto":
        return False
    others = job.validation_table.columns if job.validation_table else ()
    is_negative = any(c.name == target.column.name and (c.min or 0) < 0 for c in others)
    return job.spec.family == "auto" and job.spec.intercept and not is_negative


def with_link(recipe: Recipe, gain: Gain, *, is_log: bool) -> Recipe:
    """Records the link and its reason. `gain` is what the log link saved in squared error."""
    if not is_log:
        return recipe.because(
            "Effects add up (the identity link), because a log link was not clearly better on "
            "unseen rows."
        )
    return recipe.with_family("poisson").because(
        f"Effects multiply (a log link), because that cut the squared error on unseen rows by "
        f"{gain.share:.0%}."
    )


def _applies(recipe: Recipe) -> bool:
    """A searched job is left out, since it fits its own curves and has `SEARCH_LINK`."""
    return suits_a_pilot(recipe) and not recipe.spec.features.search


def _choose(recipes: Recipes, report: Report) -> Recipes:
    final = recipes.final
    sample, may_log_link = pilot_sample(final), may_choose_link(final)
    logs = _logarithms(final, sample)
    if not (logs or may_log_link) or sample.rows < 2 or not np.ptp(sample.targets):
        return recipes
    pilot, family = Pilot(final, sample), final.family_on(sample)
    # A number's own term stays beside its logarithm, except where it would be exponentiated.
    instead = tuple(step.model_copy(update={"keep": False}) for step in logs)
    plain, candidates = _Candidate(), list[_Candidate]()
    candidates += [_Candidate(instead if family.link == "log" else logs)] if logs else []
    candidates += [_Candidate(instead, has_log_link=True)] if may_log_link else []
    both = {each: _scores(pilot, each, family) for each in (plain, *candidates)}

    def adopt(recipe: Recipe) -> Recipe:
        scores = {each: _with_better_trend(pilot, recipe, family, *both[each]) for each in both}
        losses = {each: pilot.losses(scores[each], family, sample) for each in scores}
        best, gains = plain, {c: pilot.gain(recipe, losses[plain], losses[c]) for c in candidates}
        for candidate, gain in gains.items():
            if gain.is_clear and pilot.gain(recipe, losses[best], losses[candidate]).is_worthwhile:
                best = candidate
        if may_log_link:
            logged = candidates[-1]
            relative = pilot.gain(recipe, *_relative_errors(pilot, scores[best], scores[logged]))
            is_no_worse = pilot.gain(recipe, losses[best], losses[logged]).share > _NO_WORSE
            if best != logged and is_no_worse and relative.is_clear and relative.share > _MOST:
                best, recipe = logged, recipe.with_family("poisson").because(_FOR_SMALL_OUTCOMES)
            else:
                recipe = with_link(recipe, gains[logged], is_log=best == logged)
        if not best.logs:
            return recipe
        return recipe.adding(best.logs).because(_why_logs(best, gains[best]))

    return recipes.map(adopt)


def _scores(pilot: Pilot, candidate: _Candidate, family: Family) -> list[Floats]:
    """Returns unseen rows' raw scores or, where links are compared, their predictions.

    They come twice: with a date's line held, and with it running on.
    """
    fitted = Poisson() if candidate.has_log_link else family
    scores = pilot.unseen_scores((*pilot.recipe.steps, *candidate.logs), fitted)
    with np.errstate(over="ignore"):
        return [fitted.answer(x)[None] if isinstance(family, Gaussian) else x for x in scores]


def _with_better_trend(
    pilot: Pilot, recipe: Recipe, family: Family, held: Floats, running: Floats
) -> Floats:
    """Lets a candidate's trend run on if that is clearly better, as the time steps later will.

    Held, a true trend leaves every forecast short, and the log link would win only because its
    curve ends higher. Run on, a false one has errors that drown the difference between recipes.
    """
    losses = (pilot.losses(scores, family, pilot.sample) for scores in (held, running))
    return running if recipe.split.is_forward and pilot.gain(recipe, *losses).is_clear else held


def _relative_errors(pilot: Pilot, first: Floats, second: Floats) -> list[Floats]:
    """Returns ((p − y) / max(p₁, p₂, y))² by row, for each of the two predictions p.

    Plain squared error is nearly all the largest outcomes' noise. It can hardly tell whether a shop
    that sells 10 a day is forecast 10 or 200.
    """
    targets = pilot.sample.targets
    sizes = np.maximum(np.maximum(first, second)[0], targets).clip(min=1e-300)
    with np.errstate(invalid="ignore"):
        return [np.square((predicted[0] - targets) / sizes) for predicted in (first, second)]


def _logarithms(recipe: Recipe, sample: Batch) -> tuple[Transform, ...]:
    """Returns a log step for each input that is never negative and has a long upper tail."""
    steps = []
    for column in free_numbers(recipe):
        values = values_of(amounts(column), sample.frame)
        values = values[~np.isnan(values)]
        if len(np.unique(values)) > _FEWEST_VALUES and values.min() >= 0 and _skew(values) > _SKEW:
            small = values.min() or np.quantile(values[values > 0], _SMALL, method="lower")
            steps.append(Transform(op="log", column=column.name, min=float(small) / 2))
    return tuple(steps)


def _skew(values: Floats) -> float:
    centred = (values - values.mean()) / np.ptp(values)
    squares = centred * centred
    return float(np.mean(squares * centred) / squares.mean() ** 1.5)


def _why_logs(chosen: _Candidate, gain: Gain) -> str:
    names: Sequence[str] = [step.column for step in chosen.logs]
    subject = f"{listed(names)} {'has a long tail' if len(names) == 1 else 'have long tails'}"
    if chosen.has_log_link:
        return f"{subject}, so the log link is given logarithms, lest large values run away."
    return f"{subject}, and taking logarithms cut the loss on unseen rows by {gain.share:.0%}."


LINK = Proposer(_applies, _choose)
