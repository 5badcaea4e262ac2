"""Chooses the link of a searched model, by growing a small model under each link.

A plain model's preference is no guide: it may take a log link only to imitate an interaction that
the search would find anyway.
"""

from dataclasses import replace
from math import ceil

import numpy as np

from slopewise.engine.data.table import Codes, Floats, Mask
from slopewise.engine.fitting.recipe import Proposer, Recipe, Recipes
from slopewise.engine.fitting.significance import z_score
from slopewise.engine.monitor import Report
from slopewise.engine.proposers.link import may_choose_link, with_link
from slopewise.engine.proposers.pilot import Gain, pilot_sample, suits_a_pilot
from slopewise.engine.proposers.time import YEAR
from slopewise.engine.search.data import SearchData
from slopewise.engine.search.growing.growth import Growth
from slopewise.engine.steps import Bin, Cross, Season, Step, Trend, rounded

# The small models are grown and tested within a sample of this many rows.
_ROWS = 15_000
_TRAINING_ROWS = 3_000
_RULES = 30
_SHUFFLED_PARTS = 5
# A small table takes several trials to find this many test rows.
_TEST_ROWS = 250
# Where the outcomes vary by less than this share of their mean, the two links are nearly alike.
_LEAST_SPREAD = 0.25
_NOT_COMPARED = Gain(0, 0)


def _applies(recipe: Recipe) -> bool:
    has_search = recipe.spec.features.search and not recipe.job.plan.roles.texts
    return has_search and suits_a_pilot(recipe) and may_choose_link(recipe)


def _choose(recipes: Recipes, report: Report) -> Recipes:
    """Lets each outer fold choose its link, and gives the model the link that most chose.

    The folds' score is then mostly that of the model's link. With shuffled rows, the model's rules
    will also be merged from those of the folds that share it.
    """
    voters, gains = recipes.outer or (recipes.final,), []
    for recipe in voters:
        gains.append(_gain(recipe))
        report(len(gains) / len(voters))
    # A tie goes to the identity link.
    ranked = sorted(gains, key=lambda gain: (_favours_log(gain), gain.share))
    final = _with_chosen_link(recipes.final, ranked[(len(gains) - 1) // 2])
    return replace(recipes, final=final, outer=tuple(map(_with_chosen_link, recipes.outer, gains)))


def _with_chosen_link(recipe: Recipe, gain: Gain) -> Recipe:
    if gain is _NOT_COMPARED:
        return recipe.because(
            "Effects add up (the identity link), because the outcomes are too few or too alike to "
            "compare it with a log link."
        )
    is_log = _favours_log(gain)
    return with_link(_restated_for_log_link(recipe) if is_log else recipe, gain, is_log=is_log)


def _restated_for_log_link(recipe: Recipe) -> Recipe:
    """Adapts the steps for time, which were proposed under the identity link.

    Within a year, a trend cannot be told from a season, so it is held level and not compounded. A
    smoothing is in units of the loss's curvature, which was 1 and under Poisson's loss is the mean
    outcome.
    """
    sample = pilot_sample(recipe)
    curvature = float(np.average(sample.targets, weights=sample.row_weights))

    def restated(step: Step) -> Step:
        if isinstance(step, Trend):
            moments = sample.frame.values[step.column]
            spans_a_year = np.nanmax(moments) - np.nanmin(moments) > YEAR
            return step if spans_a_year else step.model_copy(update={"days": 0})
        if isinstance(step, Bin | Cross | Season):
            return step.model_copy(update={"smoothing": rounded(step.smoothing * curvature)})
        return step

    return recipe.with_steps(
        [*recipe.job.spec.features.steps, *map(restated, recipe.proposed_steps)]
    )


def _favours_log(gain: Gain) -> bool:
    """One standard error is enough, since a fold has few test rows and most folds must agree."""
    return gain.is_worthwhile and gain.z_score > 1


def _gain(recipe: Recipe) -> Gain:
    """Returns what the log link saves in squared error, on rows that neither model has seen."""
    identity = SearchData.of(recipe, _ROWS)
    targets, trials = identity.batch.targets, _trials(identity)
    if not trials or targets.std() <= _LEAST_SPREAD * targets.mean():
        return _NOT_COMPARED
    trials = trials[: ceil(_TEST_ROWS / trials[0][1].sum())]

    def errors(data: SearchData) -> Floats:
        return np.concatenate([errors_on(data, *map(np.flatnonzero, pair)) for pair in trials])

    def errors_on(data: SearchData, train: Codes, test: Codes) -> Floats:
        growth = Growth(data, train[:_TRAINING_ROWS], test, _RULES, stream=0)
        scores = growth.run_without_tables().scores
        raw = data.units.constant[:, None] + data.units.unit * scores.astype(np.float64)
        with np.errstate(over="ignore"):
            predicted = data.likelihood.family.mean(raw)[0].clip(0, 2 * targets.max())
        squares: Floats = (
            np.square(predicted - targets[test]) * identity.likelihood.row_weights[test]
        )
        return squares

    before = errors(identity)
    saved = before - errors(
        SearchData.of(_restated_for_log_link(recipe).with_family("poisson"), _ROWS)
    )
    return Gain(float(saved.sum() / (before.sum() or 1)), z_score(saved))


def _trials(data: SearchData) -> list[tuple[Mask, Mask]]:
    """Returns masks of training and test rows. Dated rows are shuffled for this one choice.

    A link says how effects combine. On later rows, both links share a larger error in the level,
    and the one that happens to lean the right way would win.
    """
    if not data.recipe.split.is_forward:
        return data.recipe.split.search_masks(data.batch.folds)
    # The search holds its rows in a random order.
    parts = np.arange(data.batch.rows) % _SHUFFLED_PARTS
    return [(parts != part, parts == part) for part in range(_SHUFFLED_PARTS)]


SEARCH_LINK = Proposer(_applies, _choose, "searching", share=0.1)
