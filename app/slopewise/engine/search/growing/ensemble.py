"""Decides how many models to grow for the final recipe and each outer fold, and on which rows.

A model is grown on one inner trial: on most of a recipe's training rows, and tested on the rest.
With shuffled rows, the final recipe takes all of the outer folds' models, so none is grown only to
be thrown away. With rows in time order, those lack the latest rows, so it grows its own, one on
each of its latest inner trials: three, or two for a large table. Each outer fold then grows just
one, on its latest trial.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import ceil

import numpy as np

from slopewise.engine.data.table import Codes
from slopewise.engine.monitor import Report
from slopewise.engine.search.data import SearchData
from slopewise.engine.search.growing.growth import GrownModel, Growth
from slopewise.engine.search.threads import Map

_LEAST_ROWS = 30
# A table of over this many rows gets fewer models, with more rules in each.
_MANY_ROWS = 20_000
_MODELS, _MODELS_OF_MANY_ROWS = 5, 2
_RULES, _RULES_OF_MANY_ROWS = 500, 900
# A model of many classes is noisier, so twice as many are grown, up to this many rows × classes.
_FEW_SCORES = 150_000
# A model is first grown on at most this many rows.
_FIRST_ROWS = 50_000
_MOST_TEST_ROWS = 100_000
# The most values of rules that one model holds, in memory and under the other executors.
_VALUES, _STREAMED_VALUES = 150_000_000, 40_000_000


@dataclass(frozen=True)
class _Task:
    """One model to grow. Its rows are positions among those of `data`."""

    data: SearchData
    train: Codes
    test: Codes
    number: int
    """Counts all the models, so that each has its own rows and random numbers."""


def grow_models(
    final: SearchData, outer: Sequence[SearchData], in_threads: Map, report: Report
) -> Mapping[SearchData, Sequence[GrownModel]]:
    """Returns the models that the final recipe and each outer fold are to merge."""
    split, family = final.recipe.split, final.recipe.spec.family
    wanted = _MODELS if final.recipe.job.table.rows <= _MANY_ROWS else _MODELS_OF_MANY_ROWS
    if 1 < final.likelihood.family.outputs <= _FEW_SCORES / final.batch.rows:
        wanted *= 2
    same_link = [fold for fold in outer if fold.recipe.spec.family == family]
    pools_folds = bool(same_link and split.outer_folds) and not split.is_forward
    if pools_folds:
        counts = dict.fromkeys(outer, ceil(wanted / len(outer)))
    else:
        counts = dict.fromkeys(outer, 1) | {final: wanted}

    tasks: list[_Task] = []
    for data, count in counts.items():
        tasks += _tasks(data, count, first_number=len(tasks))
    grown: dict[SearchData, list[GrownModel]] = {data: [] for data in (final, *outer)}
    for done, (task, model) in enumerate(zip(tasks, in_threads(_grow, tasks), strict=True), 1):
        grown[task.data].append(model)
        report(done / len(tasks))
    # A final recipe that grew no models of its own takes the folds'.
    if not grown[final]:
        grown[final] = [model for fold in same_link for model in grown[fold]]
    return grown


def _tasks(data: SearchData, count: int, first_number: int) -> list[_Task]:
    """Ordered rows take their latest trials. Shuffled ones take turns, by the model's number."""
    trials = data.recipe.split.search_masks(data.batch.folds)
    if data.batch.rows < _LEAST_ROWS or not trials:
        return []
    shift = 0 if data.recipe.split.is_forward else first_number
    chosen = (trials[(shift + index) % len(trials)] for index in range(min(count, len(trials))))
    return [
        _Task(data, np.flatnonzero(train), np.flatnonzero(test), number)
        for number, (train, test) in enumerate(chosen, first_number)
    ]


def _grow(task: _Task) -> GrownModel:
    """Grows a model on some of the rows, and then again on as many more as memory allows."""
    data, job = task.data, task.data.recipe.job
    train = np.roll(task.train, task.number * len(task.train) // 2)
    most_rules = min(
        _RULES if job.table.rows <= _MANY_ROWS else _RULES_OF_MANY_ROWS, data.most_rules
    )
    values = _VALUES if job.executor.name == "memory" else _STREAMED_VALUES
    rows, rules, grown = min(len(train), _FIRST_ROWS), most_rules, None
    while True:
        test = task.test[: min(max(rows // 3, _FIRST_ROWS // 2), _MOST_TEST_ROWS)]
        growth = Growth(data, train[:rows], test, rules, task.number)
        grown = growth.run(grown)
        # Memory holds rows × terms, so the next pass allows only about half as many rules again.
        own_terms = len(data.clipped.dense)
        rules = max(3 * len(grown.rules) // 2 + 40, values // len(train) - own_terms)
        rules = min(rules, most_rules)
        more = min(len(train), values // (rules + own_terms))
        if more < 1.5 * rows:
            return replace(grown, pockets=growth.pockets())
        rows = more
