"""The search's part in a job: steps for the model, and each scoring trial's own."""

from collections.abc import Callable, Sequence
from functools import partial

from slopewise.engine.fitting.problem import Recipe
from slopewise.engine.search.proposal import Proposal, propose


def search_steps(
    final: Recipe, rehearsals: Sequence[Recipe], progress: Callable[[float], None]
) -> tuple[Recipe, Sequence[Recipe]] | None:
    """None if there is nothing to find, so that the job is scored as a plain one is."""
    # A shuffled trial has most of the rows, so the model takes the steps that the first one found.
    shared = bool(rehearsals) and not final.split.is_forward
    searched = list(rehearsals) if shared else [final, *rehearsals]
    proposals = []
    for done, recipe in enumerate(searched):
        report = partial(_report, progress, done, len(searched))
        proposals.append(propose(recipe.job, recipe.split, report))
        if not proposals[0].steps:
            return None
    own = zip(rehearsals, proposals if shared else proposals[1:], strict=True)
    return _adopting(final, proposals[0]), [_adopting(*pair) for pair in own]


def _adopting(recipe: Recipe, proposal: Proposal) -> Recipe:
    return recipe.with_steps(proposal.steps, proposal.penalty) if proposal.steps else recipe


def _report(progress: Callable[[float], None], done: int, searches: int, fraction: float) -> None:
    progress((done + fraction) / searches)
