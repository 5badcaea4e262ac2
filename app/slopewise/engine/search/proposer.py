"""The search's part in a job: steps for the model, and each outer fold's own.

Each fold grows models on its own training rows, and merges them into a long model. The job's long
model is merged from all of them, so no search is run only to be thrown away. The job grows its own
under forward validation, or where no outer fold can supply them. Each long model is then shortened
as far as validation allows.
"""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from functools import partial
from math import ceil
from statistics import median
from typing import Any

import numpy as np

from slopewise.engine.data.table import Codes
from slopewise.engine.fitting.recipe import Proposer, Recipe, Recipes
from slopewise.engine.fitting.text_tuning import with_text_strengths
from slopewise.engine.monitor import Report
from slopewise.engine.plan import most_rules
from slopewise.engine.search.baseline import Baseline
from slopewise.engine.search.growth import Grown, Growth
from slopewise.engine.search.ladder import Ladder
from slopewise.engine.search.proposal import held_lines, is_convincing, long_model_steps
from slopewise.engine.search.sizing import Visit, choose_sizes
from slopewise.engine.steps import Cross, Season

_LEAST_ROWS = 30
# Models to grow in all, on a table of up to this many rows and on a larger one.
_MODELS, _MANY_ROWS, _MODELS_OF_MANY_ROWS = 5, 20_000, 2
# Under forward validation, the job grows this many besides one for each fold.
_FORWARD_MODELS = 4
# A model of many classes is noisier, so twice as many are grown, up to this many rows × classes.
_FEW_SCORES = 150_000
# Rules × outputs, which bounds the time and the size of a model of very many classes.
_MOST_WEIGHTS = 30_000
_RULES_PER_MODEL, _RULES_OF_MANY_ROWS = 500, 900
# A model is first grown on at most this many rows, and tested on at most that many.
_FIRST_ROWS, _TEST_ROWS = 50_000, 100_000
# The most values of rules that one model holds, in memory and under the other executors.
_VALUES, _STREAMED_VALUES = 150_000_000, 40_000_000
# A fold has a fraction of the job's test rows, so its models must win by fewer standard errors.
_FOLD_MARGIN = 1.0
_REPORT_SECONDS = 1

_GrownModels = Mapping[Baseline, Sequence[Grown]]


@dataclass(frozen=True)
class _Task:
    """One model to grow. Its rows are positions among the baseline's."""

    baseline: Baseline
    train: Codes
    test: Codes
    number: int
    """Counts the job's models, so that each has its own rows and random numbers."""


def _has_columns_to_search(recipe: Recipe) -> bool:
    """The search combines numbers and categories, so text alone leaves it nothing to try."""
    return recipe.spec.features.search and bool(recipe.job.plan.roles.plain_inputs)


def _search(recipes: Recipes, report: Report) -> Recipes:
    job = recipes.final.job
    # The folds have threads of their own, since their passes wait on the executor's.
    threads = ThreadPoolExecutor(getattr(job.executor, "threads", None) or os.cpu_count())

    def visit(function: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[Any]:
        """Yields results in order. Only this thread may report, so it does while it waits."""
        for task in [threads.submit(function, item) for item in items]:
            while wait([task], _REPORT_SECONDS).not_done:
                report(0)
            yield task.result()

    try:
        return _search_with(visit, recipes, report)
    finally:
        threads.shutdown(wait=False, cancel_futures=True)


def _search_with(visit: Visit, recipes: Recipes, report: Report) -> Recipes:
    """Grows models of rules, merges them into long models, and shortens those."""
    final, asked = recipes.final, recipes.final.job.spec.features
    # Long fits are large, and on many rows they use every core already.
    visit_fits: Visit = map if final.split.is_large else visit
    # A job with no outer folds still needs unseen rows on which to measure each size.
    outer = recipes.outer or [
        replace(final, split=final.split.for_outer_fold(trial)) for trial in final.split.spare_folds
    ]
    baselines = final_baseline, *fold_baselines = list(visit_fits(_baseline, [final, *outer]))
    grown = _grow_all(final_baseline, fold_baselines, visit, lambda done: report(0.6 * done))
    if not (grown[final_baseline] or asked.search_effects or asked.search_bands):
        return recipes

    ladder = partial(_ladder, grown, final_baseline, is_found=is_convincing(grown[final_baseline]))
    final_ladder, *fold_ladders = visit(ladder, baselines)
    final_recipe, *fold_recipes = choose_sizes(
        final_ladder, fold_ladders, visit_fits, lambda done: report(0.7 + 0.3 * done)
    )

    # A search that changes nothing is scored as a plain job is.
    choices = final_recipe.choices
    if choices == final_baseline.recipe.choices and len(final_recipe.steps) == len(final.steps):
        sized = replace(final, choices=replace(final.choices, sizes=choices.sizes))
        return replace(recipes, final=sized)
    # A fold that keeps its long model has been fitted already.
    fits = {
        ladder.long_recipe: ladder.known_long_model.fitted
        for ladder in fold_ladders
        if ladder.long_recipe in fold_recipes
        and ladder.known_long_model
        and ladder.known_long_model.fitted
    }
    return Recipes(final_recipe, tuple(fold_recipes[: len(recipes.outer)]), fits)


def _ladder(grown: _GrownModels, final: Baseline, baseline: Baseline, *, is_found: bool) -> Ladder:
    """Merges a baseline's models into its long model, which stays plain unless they convince."""
    models, long, is_final = grown[baseline], baseline.recipe, baseline is final
    penalty = baseline.units.chosen(median([model.strength for model in models] or [1]))
    if is_found and (is_final or is_convincing(models, _FOLD_MARGIN)):
        steps = long_model_steps(baseline, models, _most_rules(baseline))
        long = long.adding(steps).with_penalty(penalty) if steps else long
    if long is baseline.recipe and baseline.has_chosen_log_link:
        long = long.adding(held_lines(baseline, penalty))
    return Ladder(baseline, long, penalty, is_final)


def _baseline(recipe: Recipe) -> Baseline:
    return Baseline.of(with_text_strengths(_with_room(recipe)))


def _with_room(recipe: Recipe) -> Recipe:
    """Keeps the proposed seasons and series, each an effect, to under half of `search_effects`."""
    asked = recipe.job.spec.features
    proposed = recipe.steps[len(asked.steps) :]
    tables = [step for step in proposed if isinstance(step, Season | Cross)]
    room = max((asked.search_effects or 0) - len(asked.steps) - 1, 0) // 2
    if asked.search_effects is None or len(tables) <= room:
        return recipe
    return recipe.with_steps([step for step in recipe.steps if step not in tables[room:]])


def _grow_all(
    final: Baseline, folds: Sequence[Baseline], visit: Visit, report: Report
) -> _GrownModels:
    """Shares the models among the folds, and gives the final baseline those with its link."""
    split, family = final.recipe.split, final.recipe.spec.family
    wanted = _MODELS if final.recipe.job.table.rows <= _MANY_ROWS else _MODELS_OF_MANY_ROWS
    if 1 < final.likelihood.family.outputs <= _FEW_SCORES / final.batch.rows:
        wanted *= 2
    counts = dict.fromkeys(folds, ceil(wanted / max(len(folds), 1)))
    alike = [fold for fold in folds if fold.recipe.spec.family == family]
    # Earlier origins lack the latest rows, so under forward validation the job grows its own.
    if split.is_forward or not (alike and split.outer_folds):
        own = min(wanted, _FORWARD_MODELS) if split.outer_folds else wanted
        counts = dict.fromkeys(folds, 1) | {final: own}
    tasks: list[_Task] = []
    for baseline, count in counts.items():
        tasks += _tasks(baseline, count, len(tasks))
    grown: dict[Baseline, list[Grown]] = {baseline: [] for baseline in (final, *folds)}
    for done, (task, model) in enumerate(zip(tasks, visit(_grow, tasks), strict=True), 1):
        grown[task.baseline].append(model)
        report(done / len(tasks))
    grown[final] = grown[final] or [model for fold in alike for model in grown[fold]]
    return grown


def _most_rules(baseline: Baseline) -> int:
    job, outputs = baseline.recipe.job, baseline.likelihood.family.outputs
    return min(most_rules(job.spec, job.table.rows), _MOST_WEIGHTS // outputs)


def _tasks(baseline: Baseline, count: int, first: int) -> list[_Task]:
    """Numbers the models from `first`. Shuffled ones test on the inner fold of their number."""
    trials = baseline.recipe.split.search_masks(baseline.batch.folds)
    if baseline.batch.rows < _LEAST_ROWS or not trials:
        return []
    shift = 0 if baseline.recipe.split.is_forward else first
    chosen = (trials[(shift + index) % len(trials)] for index in range(min(count, len(trials))))
    return [
        _Task(baseline, np.flatnonzero(train), np.flatnonzero(test), number)
        for number, (train, test) in enumerate(chosen, first)
    ]


def _grow(task: _Task) -> Grown:
    """Grows a model on some of the rows, and then again on as many more as memory allows."""
    baseline, job = task.baseline, task.baseline.recipe.job
    train = np.roll(task.train, task.number * len(task.train) // 2)
    most = _RULES_PER_MODEL if job.table.rows <= _MANY_ROWS else _RULES_OF_MANY_ROWS
    most = min(most, _most_rules(baseline))
    values = _VALUES if job.executor.name == "memory" else _STREAMED_VALUES
    rows, room, grown = min(len(train), _FIRST_ROWS), most, None
    while True:
        test = task.test[: min(max(rows // 3, _FIRST_ROWS // 2), _TEST_ROWS)]
        growth = Growth(baseline, train[:rows], test, room, task.number)
        grown = growth.run(grown)
        fixed = len(baseline.clipped.dense)
        room = min(max(3 * len(grown.rules) // 2 + 40, values // len(train) - fixed), most)
        more = min(len(train), values // (room + fixed))
        if more < 1.5 * rows:
            return replace(grown, pockets=growth.pockets())
        rows = more


SEARCH = Proposer(_has_columns_to_search, _search, "searching", share=0.85)
