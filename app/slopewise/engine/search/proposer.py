"""The search's part in a job: steps for the model, and each outer fold's own.

Each fold grows models on its own training rows, and merges them into a long model. The job's long
model is merged from all of them, so no search is run only to be thrown away. Each long model is
then shortened as far as validation allows.
"""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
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
from slopewise.engine.search.proposal import held_lines, is_convincing, propose
from slopewise.engine.search.sizing import Visit, choose_sizes
from slopewise.engine.steps import Cross, Season

_LEAST_ROWS = 30
# Models to grow in all, on a table of up to this many rows and on a larger one.
_MODELS, _MANY_ROWS, _MODELS_OF_MANY_ROWS = 5, 20_000, 2
_FORWARD_MODELS, _FEW_SCORES = 4, 150_000
# Rules × outputs, which bounds the time and the size of a model of very many classes.
_MOST_WEIGHTS = 30_000
_RULES_PER_MODEL, _RULES_OF_MANY_ROWS = 500, 900
# A model is first grown on at most this many rows, and tested on at most that many.
_FIRST_ROWS, _TEST_ROWS = 50_000, 100_000
# The most values of rules that one model holds, in memory and under the other executors.
_VALUES, _STREAMED_VALUES = 150_000_000, 40_000_000
# A trial has a fraction of the test rows that the job has, so less is asked of its models.
_TRIAL_MARGIN = 1.0
_REPORT_SECONDS = 1


@dataclass(frozen=True)
class _Task:
    baseline: Baseline
    train: Codes
    test: Codes
    turn: int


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
    final, job = recipes.final, recipes.final.job
    # Long fits are large, and on many rows they use every core already.
    visit_fits: Visit = map if final.split.is_large else visit
    # A job with no outer folds still needs unseen rows on which to measure each size.
    outer = recipes.outer or [
        replace(final, split=final.split.for_outer_fold(trial)) for trial in final.split.spare_folds
    ]
    whole, *parts = visit_fits(_baseline, [final, *outer])
    models = _grow_all(whole, parts, visit, lambda done: report(0.6 * done))
    is_found = is_convincing(models[whole])

    def ladder(baseline: Baseline) -> Ladder:
        grown, long = models[baseline], baseline.recipe
        penalty = baseline.units.chosen(median([each.strength for each in grown] or [1]))
        if is_found and (baseline is whole or is_convincing(grown, _TRIAL_MARGIN)):
            steps = propose(baseline, grown, _most_rules(baseline))
            long = long.adding(steps).with_penalty(penalty) if steps else long
        if long is baseline.recipe and baseline.has_chosen_log_link:
            long = long.adding(held_lines(baseline, penalty))
        return Ladder(baseline, long, penalty, is_final=baseline is whole)

    model, *folds = visit(ladder, [whole, *parts])
    asked = job.spec.features
    if not (models[whole] or asked.search_effects or asked.search_bands):
        return recipes
    found, *own = choose_sizes(model, folds, visit_fits, lambda done: report(0.7 + 0.3 * done))
    # A search that changes nothing is scored as a plain job is.
    if found.choices == whole.recipe.choices and len(found.steps) == len(final.steps):
        sized = replace(final, choices=replace(final.choices, sizes=found.choices.sizes))
        return replace(recipes, final=sized)
    # A fold that keeps its long model has been fitted already.
    teachers = {fold.long: fold.known_teacher for fold in folds if fold.long in own}
    fits = {recipe: known.fitted for recipe, known in teachers.items() if known and known.fitted}
    return Recipes(found, tuple(own[: len(recipes.outer)]), fits)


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
    whole: Baseline, parts: Sequence[Baseline], visit: Visit, report: Report
) -> Mapping[Baseline, Sequence[Grown]]:
    final = whole.recipe
    wanted = _MODELS if final.job.table.rows <= _MANY_ROWS else _MODELS_OF_MANY_ROWS
    # A rule has a weight for each class, so one model of many classes is noisier.
    if 1 < whole.likelihood.family.outputs <= _FEW_SCORES / whole.batch.rows:
        wanted *= 2
    counts = dict.fromkeys(parts, ceil(wanted / max(len(parts), 1)))
    alike = [part for part in parts if part.recipe.spec.family == final.spec.family]
    # Earlier origins lack the latest rows, so under forward validation the job grows its own.
    if final.split.is_forward or not (alike and final.split.outer_folds):
        own = min(wanted, _FORWARD_MODELS) if final.split.outer_folds else wanted
        counts = dict.fromkeys(parts, 1) | {whole: own}
    tasks: list[_Task] = []
    for baseline, count in counts.items():
        tasks += _tasks(baseline, count, len(tasks))
    models: dict[Baseline, list[Grown]] = {baseline: [] for baseline in (whole, *parts)}
    for done, (task, grown) in enumerate(zip(tasks, visit(_grow, tasks), strict=True), 1):
        models[task.baseline].append(grown)
        report(done / len(tasks))
    models[whole] = models[whole] or [grown for part in alike for grown in models[part]]
    return models


def _most_rules(baseline: Baseline) -> int:
    job, outputs = baseline.recipe.job, baseline.likelihood.family.outputs
    return min(most_rules(job.spec, job.table.rows), _MOST_WEIGHTS // outputs)


def _tasks(baseline: Baseline, count: int, turn: int) -> list[_Task]:
    """Turns run on from one trial to the next, so that the models test on different folds."""
    pairs = baseline.recipe.split.search_masks(baseline.batch.folds)
    if baseline.batch.rows < _LEAST_ROWS or not pairs:
        return []
    turns = range(turn, turn + min(count, len(pairs)))
    shift = 0 if baseline.recipe.split.is_forward else turn
    chosen = (pairs[(shift + index) % len(pairs)] for index in range(len(turns)))
    return [
        _Task(baseline, np.flatnonzero(train), np.flatnonzero(test), own)
        for (train, test), own in zip(chosen, turns, strict=True)
    ]


def _grow(task: _Task) -> Grown:
    """On some of the rows first. If those run out of evidence, on as many as memory allows."""
    baseline, job = task.baseline, task.baseline.recipe.job
    train = np.roll(task.train, task.turn * len(task.train) // 2)
    most = _RULES_PER_MODEL if job.table.rows <= _MANY_ROWS else _RULES_OF_MANY_ROWS
    most = min(most, _most_rules(baseline))
    values = _VALUES if job.executor.name == "memory" else _STREAMED_VALUES
    rows, room, grown = min(len(train), _FIRST_ROWS), most, None
    while True:
        test = task.test[: min(max(rows // 3, _FIRST_ROWS // 2), _TEST_ROWS)]
        growth = Growth(baseline, train[:rows], test, room, task.turn)
        grown = growth.run(grown)
        fixed = len(baseline.clipped.dense)
        room = min(max(3 * len(grown.rules) // 2 + 40, values // len(train) - fixed), most)
        more = min(len(train), values // (room + fixed))
        if more < 1.5 * rows:
            return replace(grown, pockets=growth.pockets())
        rows = more


SEARCH = Proposer(_has_columns_to_search, _search, "searching", share=0.85)
