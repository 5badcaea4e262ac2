"""The search's part in a job: it adds steps and a penalty to each recipe."""

from collections.abc import Sequence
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

# The grown models must beat the plain one by this many standard errors. A fold has a fraction of
# the job's test rows, so less is asked of it.
_MARGIN, _FOLD_MARGIN = 2.0, 1.0


def _applies(recipe: Recipe) -> bool:
    """The search combines numbers and categories, so text alone leaves it nothing to try."""
    return recipe.spec.features.search and bool(recipe.job.plan.roles.plain_inputs)


def _search(recipes: Recipes, report: Report) -> Recipes:
    """Grows models of rules, merges them into a long model, and shortens that as far as is safe."""
    job, asked = recipes.final.job, recipes.final.job.spec.features
    with threaded_map(job.executor, report) as in_threads:
        # A fit to many rows is large, and uses every core already.
        map_fits: Map = map if recipes.final.split.is_large else in_threads

        final, *folds = map_fits(_read, [recipes.final, *_folds_that_judge_sizes(recipes)])
        grown = grow_models(final, folds, in_threads, part_of(report, 0, 0.6))
        if not (grown[final] or asked.search_effects or asked.search_bands):
            return recipes

        # If the job finds nothing, then its folds keep their plain models too.
        has_found = is_convincing(grown[final], _MARGIN)

        def merge(data: SearchData) -> ModelsBySize:
            is_final = data is final
            is_sure = has_found and (is_final or is_convincing(grown[data], _FOLD_MARGIN))
            return _merged(data, grown[data], is_final=is_final, takes_rules=is_sure)

        models = list(in_threads(merge, [final, *folds]))
        sized = choose_sizes(models[0], models[1:], map_fits, part_of(report, 0.7, 1))
    return _as_recipes(recipes, models, sized)


def _folds_that_judge_sizes(recipes: Recipes) -> Sequence[Recipe]:
    """A job with no outer folds still needs unseen rows on which to measure each size."""
    final, spare = recipes.final, recipes.final.split.spare_folds
    return recipes.outer or [replace(final, split=final.split.for_outer_fold(t)) for t in spare]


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
    data: SearchData, grown: Sequence[GrownModel], *, is_final: bool, takes_rules: bool
) -> ModelsBySize:
    """Merges the grown models into a long one. Without their rules, that is the plain model."""
    strength = median([model.strength for model in grown] or [1])
    penalty, long = data.units.chosen(strength), data.recipe
    if takes_rules and (steps := long_model_steps(data, grown, strength)):
        long = long.adding(steps).with_penalty(penalty)
    elif data.has_chosen_log_link:
        # A log link would exponentiate a far value, so every number is clipped.
        long = long.adding(clip_steps(data, data.bounds))
    return ModelsBySize(data, long, penalty, is_final)


def _as_recipes(
    before: Recipes, models: Sequence[ModelsBySize], sized: Sequence[Recipe]
) -> Recipes:
    """`models` and `sized` each have the job's own first, and then the folds'."""
    final, *folds = sized
    is_unchanged = final.choices == models[0].data.recipe.choices
    if is_unchanged and len(final.steps) == len(before.final.steps):
        # The job is then scored as a plain one is, and only lists the sizes that it tried.
        return replace(before, final=before.final.with_sizes(final.choices.sizes))
    # A fold that keeps its long model has been fitted already.
    longs = (fold.fitted_long for fold in models[1:] if fold.long_recipe in folds)
    fits = {long.recipe: long.fitted for long in longs if long and long.fitted}
    return Recipes(final, tuple(folds[: len(before.outer)]), fits)


SEARCH = Proposer(_applies, _search, "searching", share=0.85)
