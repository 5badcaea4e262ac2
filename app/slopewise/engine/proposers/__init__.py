"""Runs the proposers, each of which chooses part of a recipe from the training rows."""

from functools import partial

from slopewise.engine.fitting.recipe import Proposer, Recipe, Recipes
from slopewise.engine.monitor import Progress
from slopewise.engine.proposers.clipping import (
    CLIP_NEARLY_CONSTANT,
    CLIP_OUTLIERS,
    CLIP_UNDER_LOG_LINK,
)
from slopewise.engine.proposers.fixed import (
    fixed_columns,
    kept_in_order,
    without_fixed_weights,
    without_steps_on,
)
from slopewise.engine.proposers.link import LINK
from slopewise.engine.proposers.search_link import SEARCH_LINK
from slopewise.engine.proposers.time import TIME_STEPS
from slopewise.engine.search.proposer import SEARCH

PROPOSERS: tuple[Proposer, ...] = (
    LINK,  # A plain model's link, and logarithms of skewed inputs
    CLIP_OUTLIERS,  # Limits on numbers whose far values would mislead the fit
    CLIP_NEARLY_CONSTANT,  # Limits on numbers that only a few rows vary
    CLIP_UNDER_LOG_LINK,  # Limits on the other numbers, if the log link was chosen
    TIME_STEPS,  # A dated table's trend, level and seasons
    SEARCH_LINK,  # A searched model's link
    SEARCH,  # Its curves, tables and rules
)


def propose(asked: Recipe, progress: Progress) -> tuple[Recipes, Progress]:
    """Returns the chosen recipes, and the part of the progress bar that is left."""
    spec, fixed_inputs = asked.job.spec, fixed_columns(asked)
    recipes = Recipes.of(without_fixed_weights(asked) if fixed_inputs else asked)
    for proposer in () if spec.refit else PROPOSERS:
        if proposer.applies(recipes.final):
            recipes = proposer.propose(recipes, progress.stage(proposer.stage, 0, proposer.share))
            progress = progress.part(proposer.share, 1)
            recipes = recipes.map(partial(without_steps_on, fixed_inputs))
    if fixed_inputs:
        recipes = recipes.map(lambda recipe: kept_in_order(recipe.with_spec(spec)))
    return recipes, progress
