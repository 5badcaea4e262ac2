"""Runs the proposers, each of which chooses part of a recipe from the training rows.

LINK chooses a plain model's link and logarithms. HOLDING clips outliers, and BOUNDS limits the
other numbers under a chosen log link. TIME_STEPS chooses a dated table's trend and seasons.
SEARCH_LINK chooses a searched model's link, and SEARCH its steps.
"""

from functools import partial

from slopewise.engine.fitting.recipe import Proposer, Recipe, Recipes
from slopewise.engine.monitor import Progress
from slopewise.engine.proposers.clipping import CLIP_OUTLIERS, CLIP_UNDER_LOG_LINK
from slopewise.engine.proposers.fixed import fixed_columns, freed, kept_in_order, sparing
from slopewise.engine.proposers.link import LINK
from slopewise.engine.proposers.search_link import SEARCH_LINK
from slopewise.engine.proposers.time import TIME_STEPS
from slopewise.engine.search.proposer import SEARCH

PROPOSERS: tuple[Proposer, ...] = (
    LINK,
    CLIP_OUTLIERS,
    CLIP_UNDER_LOG_LINK,
    TIME_STEPS,
    SEARCH_LINK,
    SEARCH,
)


def propose(asked: Recipe, progress: Progress) -> tuple[Recipes, Progress]:
    """Returns the chosen recipes, and the part of the progress bar that is left."""
    spec, spared = asked.job.spec, fixed_columns(asked)
    recipes = Recipes.of(freed(asked) if spared else asked)
    for proposer in () if spec.refit else PROPOSERS:
        if proposer.applies(recipes.final):
            recipes = proposer.propose(recipes, progress.stage(proposer.stage, 0, proposer.share))
            progress = progress.part(proposer.share, 1)
            recipes = recipes.map(partial(sparing, spared))
    if spared:
        recipes = recipes.map(lambda recipe: kept_in_order(recipe.with_spec(spec)))
    return recipes, progress
