"""The search's part in a job: steps for the model, and each scoring trial's own.

Each trial grows models on its own training rows, and its steps come from those alone. The job's
steps are merged from all of them, so no search is run only to be thrown away.
"""

from dataclasses import dataclass, replace
from math import ceil

import numpy as np

from slopewise.engine.data.blocks import LocalExecutor
from slopewise.engine.data.table import Codes
from slopewise.engine.fitting.recipe import Proposer, Recipe, Recipes
from slopewise.engine.fitting.text_tuning import with_text_strengths
from slopewise.engine.monitor import Report
from slopewise.engine.plan import most_rules
from slopewise.engine.search.baseline import Baseline
from slopewise.engine.search.growth import Grown, Growth
from slopewise.engine.search.proposal import is_convincing, propose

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
    """Returns the recipes as they were if there is nothing to find."""
    final, job = recipes.final, recipes.final.job
    threads = job.executor if isinstance(job.executor, LocalExecutor) else LocalExecutor()
    whole, *parts = (Baseline.of(recipe) for recipe in recipes.map(with_text_strengths))
    wanted = _MODELS if job.table.rows <= _MANY_ROWS else _MODELS_OF_MANY_ROWS
    # A rule has a weight for each class, so one model of many classes is noisier.
    if 1 < whole.likelihood.family.outputs <= _FEW_SCORES / whole.batch.rows:
        wanted *= 2
    # Earlier origins lack the latest rows, so under forward validation the job grows its own.
    counts = dict.fromkeys(parts, ceil(wanted / max(len(parts), 1)))
    if final.split.is_forward or not parts:
        counts = dict.fromkeys(parts, 1) | {
            whole: wanted if not parts else min(wanted, _FORWARD_MODELS)
        }
    tasks: list[_Task] = []
    for baseline, count in counts.items():
        tasks += _tasks(baseline, count, len(tasks))
    models: dict[Baseline, list[Grown]] = {baseline: [] for baseline in (whole, *parts)}
    for done, (task, grown) in enumerate(zip(tasks, threads.visit(_grow, tasks), strict=True), 1):
        models[task.baseline].append(grown)
        report(0.9 * done / len(tasks))
    models[whole] = models[whole] or [grown for part in parts for grown in models[part]]
    if not is_convincing(models[whole]):
        return recipes

    def adopt(baseline: Baseline) -> Recipe:
        if baseline is not whole and not is_convincing(models[baseline], _TRIAL_MARGIN):
            return baseline.recipe
        proposal = propose(baseline, models[baseline], _most_rules(baseline))
        if not proposal.steps:
            return baseline.recipe
        return baseline.recipe.adding(proposal.steps).with_penalty(proposal.penalty)

    found, *own = threads.visit(adopt, [whole, *parts])
    return recipes if found is whole.recipe else Recipes(found, tuple(own))


def _most_rules(baseline: Baseline) -> int:
    job, outputs = baseline.recipe.job, baseline.likelihood.family.outputs
    return min(most_rules(job.spec, job.table.rows), _MOST_WEIGHTS // outputs)


def _tasks(baseline: Baseline, count: int, turn: int) -> list[_Task]:
    """Turns run on from one trial to the next, so that the models test on different folds."""
    pairs = baseline.recipe.split.searching(baseline.batch.folds)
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


SEARCH = Proposer(_has_columns_to_search, _search, "searching", share=0.7)
