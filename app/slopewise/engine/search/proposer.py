"""The search's part in a job: it adds steps and a penalty to each recipe."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import median

from slopewise.engine.fitting.recipe import Proposer, Recipe, Recipes
from slopewise.engine.fitting.text_tuning import with_text_strengths
from slopewise.engine.monitor import Report, part_of
from slopewise.engine.search.data import SearchData
from slopewise.engine.search.growing.ensemble import grow_models
from slopewise.engine.search.growing.growth import GrownModel
from slopewise.engine.search.long_steps import clip_steps, is_convincing, long_model_steps
from slopewise.engine.search.models_by_size import ModelsBySize
from slopewise.engine.search.sizing import choose_sizes
from slopewise.engine.search.threads import Map, threaded_map
from slopewise.engine.steps import Cross, Season

# The final recipe's grown models must beat its plain one by this many standard errors.
_FINAL_MARGIN = 2.0
# An outer fold has a fraction of those test rows, so less is asked of it.
_OUTER_MARGIN = 1.0


def _applies(recipe: Recipe) -> bool:
    """The search combines numbers and categories, so text alone leaves it nothing to try."""
    return recipe.spec.features.search and bool(recipe.job.plan.roles.inputs_without_text)


def _search(recipes: Recipes, report: Report) -> Recipes:
    """Grows models of rules, merges them into a long model, and shortens that as far as is safe."""
    with threaded_map(recipes.final.job.executor, report) as in_threads:
        # A fit to many rows is large, and uses every core already.
        map_fits: Map = map if recipes.final.split.is_large else in_threads

        final, *outer = map_fits(_read, [recipes.final, *_outer_or_spare(recipes)])
        grown = grow_models(final, outer, in_threads, part_of(report, 0, 0.6))
        if not (grown[final] or final.asked.search_effects or final.asked.search_bands):
            return recipes  # The rows are too few to grow anything on.

        convinced = _convinced(final, outer, grown)
        final_models, *outer_models = in_threads(
            lambda data: _merged(data, grown[data], data in convinced, is_final=data is final),
            [final, *outer],
        )
        chosen, by_outer_fold = choose_sizes(
            final_models, outer_models, map_fits, part_of(report, 0.7, 1)
        )

    if _is_plain(chosen, final, recipes.final):
        # It is scored as a plain job's model is, and lists the sizes that it beat.
        return replace(recipes, final=recipes.final.with_sizes(chosen.choices.sizes))
    scored = by_outer_fold if recipes.outer else []
    fits = {each.recipe: each.fitted for each in scored if each.fitted}
    return Recipes(chosen, tuple(each.recipe for each in scored), fits)


def _is_plain(chosen: Recipe, read: SearchData, before: Recipe) -> bool:
    """Whether the search added nothing to the recipe that it read, and reading it cut no steps."""
    return chosen.choices == read.recipe.choices and len(chosen.steps) == len(before.steps)


def _outer_or_spare(recipes: Recipes) -> Sequence[Recipe]:
    """A job with no outer folds still needs unseen rows on which to measure each size."""
    final, spare = recipes.final, recipes.final.split.spare_folds
    return recipes.outer or [replace(final, split=final.split.for_outer_fold(t)) for t in spare]


def _convinced(
    final: SearchData, outer: Sequence[SearchData], grown: Mapping[SearchData, Sequence[GrownModel]]
) -> set[SearchData]:
    """Returns those whose grown models clearly beat their plain one.

    If the final recipe's do not, then no outer fold takes rules either, so that the reported score
    is that of the kind of model which is stored. This one decision reads every row. The search
    still goes on, since a short model may drop or merge some of the plain one's terms.
    """
    if not is_convincing(grown[final], _FINAL_MARGIN):
        return set()
    return {final, *(data for data in outer if is_convincing(grown[data], _OUTER_MARGIN))}


def _read(recipe: Recipe) -> SearchData:
    return SearchData.of(with_text_strengths(_with_room_for_effects(recipe)))


def _with_room_for_effects(recipe: Recipe) -> Recipe:
    """Keeps the proposed seasons and series, each an effect, to under half of `search_effects`."""
    asked = recipe.job.spec.features
    tables = [step for step in recipe.proposed_steps if isinstance(step, Season | Cross)]
    room = max((asked.search_effects or 0) - len(asked.steps) - 1, 0) // 2
    if asked.search_effects is None or len(tables) <= room:
        return recipe
    return recipe.with_steps([step for step in recipe.steps if step not in tables[room:]])


def _merged(
    data: SearchData, grown: Sequence[GrownModel], takes_rules: bool, *, is_final: bool
) -> ModelsBySize:
    """Merges the grown models into a long one. Without their rules, that is the plain model."""
    strength = median([model.strength for model in grown] or [1])
    penalty, long = data.units.chosen(strength), data.recipe
    if takes_rules and (steps := long_model_steps(data, grown, strength)):
        long = long.with_searched(steps, penalty)
    elif data.has_chosen_log_link:
        # A log link would exponentiate a far value, so every number is clipped.
        long = long.adding(clip_steps(data, data.bounds))
    return ModelsBySize(data, long, penalty, is_final)


SEARCH = Proposer(_applies, _search, "searching", share=0.85)
