"""Everything that lets rows choose part of a recipe, in the order in which it runs."""

from slopewise.engine.fitting.recipe import Proposer, Recipe, Recipes
from slopewise.engine.monitor import Progress
from slopewise.engine.proposers.holding import HOLDING
from slopewise.engine.proposers.link import LINK
from slopewise.engine.proposers.time import TIME_STEPS
from slopewise.engine.search.proposer import SEARCH

PROPOSERS: tuple[Proposer, ...] = (
    LINK,
    HOLDING,
    TIME_STEPS,
    SEARCH,
)


def propose(asked: Recipe, progress: Progress) -> tuple[Recipes, Progress]:
    """Returns the chosen recipes, and the part of the progress bar that is left."""
    recipes = Recipes.of(asked)
    for proposer in PROPOSERS:
        if proposer.applies(recipes.final):
            recipes = proposer.propose(recipes, progress.stage(proposer.stage, 0, proposer.share))
            progress = progress.part(proposer.share, 1)
    return recipes, progress
