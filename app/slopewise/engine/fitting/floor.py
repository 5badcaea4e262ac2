"""The least that least squares answers, for a target that is never negative."""

from dataclasses import replace

import numpy as np

from slopewise.engine.data.table import Floats, Mask
from slopewise.engine.families.family import Family
from slopewise.engine.families.regression import Gaussian
from slopewise.engine.fitting.problem import Problem


def with_floor(problem: Problem, coef: Floats, folds: Mask | None = None) -> Family:
    """Raises the floor from 0 to the mean outcome of the training rows that the fit puts below it.

    If taking in the next lowest scores gives a lower mean, that is the floor, as in isotonic
    regression. So one odd row with a negative score cannot lift the answers of the others.
    """
    family, design = problem.family, problem.design
    if not isinstance(family, Gaussian) or family.floor is None:
        return family
    block = design.sample_block
    rows = np.arange(len(block.folds)) if folds is None else np.flatnonzero(folds[block.folds])
    scores = block.matrix.scores(design.with_fallbacks(coef))[0, rows]
    if not (below := int((scores < 0).sum())):
        return replace(family, floor=0)
    rows = rows[np.argsort(scores, kind="stable")]
    row_weights = block.row_weights_or_ones[rows]
    means = np.cumsum(row_weights * block.targets[rows]) / np.cumsum(row_weights)
    return replace(family, floor=float(means[below - 1 :].min()))
