"""The banded sums against dense textbook formulas."""

import numpy as np
import pytest
from scipy.stats import multivariate_normal

from slopewise.engine.search.candidates import Screen, rough_score
from slopewise.engine.search.evidence import CellSums, Derivatives, Prior
from slopewise.engine.search.shapes import Grid, Shape, Variable, even_cuts, finest_edges, roundest

ROWS = 300


def number(name, levels, seed):
    """Some of its rows are missing."""
    random = np.random.default_rng(seed)
    codes, edges = random.integers(levels + 1, size=ROWS), np.arange(1.0, levels)
    return Variable(name, codes, levels, True, True, edges, random.normal(size=ROWS))


def unit_noise(y):
    ones = np.ones_like(y)
    return Derivatives(y, ones, ones)


def laplacian(shape, grid):
    """From the definition: the next seen cell along each axis, never the missing bin."""
    bins = np.column_stack([axis.lookup[axis.variable.codes] for axis in shape.axes])
    index = dict(zip(map(tuple, bins), grid.cells, strict=True))
    matrix = np.zeros((grid.size, grid.size))
    for cell, own in index.items():
        for at, axis in enumerate(shape.axes):
            later = ((*cell[:at], k, *cell[at + 1 :]) for k in range(cell[at] + 1, axis.bins))
            if (other := next((index[c] for c in later if c in index), None)) is not None:
                matrix[np.ix_([own, other], [own, other])] += [[1, -1], [-1, 1]]
    return matrix


@pytest.mark.parametrize("levels", [5, 25], ids=["full", "sparse"])
@pytest.mark.parametrize("sloped", [False, True])
@pytest.mark.parametrize("prior", [Prior(1, 0), Prior(3, 3)])
def test_evidence_is_the_log_bayes_factor(levels, sloped, prior):
    a, b = number("a", levels, 1), number("b", levels, 2)
    shape = Shape.of([a.axis(32), b.axis(32)], a if sloped else None)
    grid, y = Grid.of(shape, ROWS), np.random.default_rng(0).normal(size=(2, ROWS))
    design = np.eye(grid.size)[grid.cells] * (a.standardised[:, None] if sloped else 1)
    precision = prior.ridge * np.eye(grid.size) + prior.smoothing * laplacian(shape, grid)
    covariance = np.eye(ROWS) + design @ np.linalg.solve(precision, design.T)
    with_table, without = multivariate_normal(cov=covariance), multivariate_normal(cov=np.eye(ROWS))
    weights = np.linalg.solve(design.T @ design + precision, design.T @ y.T).T

    sums = CellSums.of(grid, unit_noise(y))
    expected = (with_table.logpdf(y) - without.logpdf(y)).sum()
    assert sums.evidence(prior) == pytest.approx(expected)
    assert sums.coef(prior) == pytest.approx(weights)


def test_merged_sums_score_as_each_table_does_alone():
    variables = [number(name, 40, seed) for seed, name in enumerate("abc")]
    residuals = unit_noise(np.random.default_rng(9).normal(size=(2, ROWS)) + variables[1].codes / 9)
    leads = Screen(variables, ROWS).extensions(Shape((variables[0].axis(4),)), residuals)
    assert len(leads) == 4
    for score, shape in leads:
        assert score == pytest.approx(rough_score(shape, residuals), rel=1e-4)


def test_a_crowded_value_gets_a_bin_and_the_rest_share_the_others():
    assert even_cuts(np.array([90] + [1] * 9), 4).tolist() == [1, 4, 7]


def test_edges_are_the_roundest_numbers_that_separate_the_values():
    low, high = np.array([29.93, 0.1234, 1_700, -0.2, 4]), np.array([30.2, 0.1311, 2_600, 0.7, 5])
    assert roundest(low, high).tolist() == [30, 0.13, 2_000, 0, 5]


@pytest.mark.parametrize("scale", [1e-30, 1, 1e30])
def test_no_bin_is_empty(scale):
    values = np.random.default_rng(0).lognormal(size=5_000) * scale
    edges = finest_edges(values)
    assert np.bincount(edges.searchsorted(values, "right"), minlength=len(edges) + 1).min() > 0
    assert len(edges) == 255
