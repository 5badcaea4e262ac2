"""Says when a model without the search is the wrong shape, from a small sample of its residuals.

A table of bins is fitted to the residuals of half the rows by one Newton step, w = G / (H + ridge),
and saves Gw − ½Hw² on the other half. Halves follow the job's folds, so rows that depend on one
another cannot vouch for each other.
"""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from slopewise.documents import Finding
from slopewise.engine.data.distribution import cell_sums
from slopewise.engine.data.table import Codes, Floats, Frame
from slopewise.engine.fitting.fit import SolverFit
from slopewise.engine.model import Importance

_ROWS, _LEAST_ROWS = 2_000, 100
_COLUMNS, _PAIRED_COLUMNS, _OUTPUTS = 24, 12, 3
_BINS, _PAIR_BINS = 12, 4
# A cell's weight is shrunk as if by this many typical rows.
_PRIOR_ROWS = 5
# A clear misfit costs this share of the loss, and this many standard errors.
_SHARE, _Z_SCORE = 0.05, 4


def misfit(fitted: SolverFit, importance: Sequence[Importance]) -> list[Finding]:
    problem, job, roles = fitted.problem, fitted.problem.job, fitted.problem.job.plan.roles
    # A text would have to be split again, and an unfinished descent leaves more than its shape.
    if job.spec.features.search or roles.texts or not fitted.descent.converged:
        return []
    sample = problem.design.sample
    rows = np.flatnonzero(sample.thinning(_ROWS))
    usable = {c.name for c in roles.features if c.type != "datetime" and c.name != roles.order_by}
    ranked = dict.fromkeys(name for effect in importance for name in effect.columns)
    names = [name for name in ranked if name in usable][:_COLUMNS]
    if len(rows) < _LEAST_ROWS or not names:
        return []
    block = problem.design.sample_block.take(rows)
    row_weights = problem.loss.by_rows.weighting.of(block)
    row_weights = np.ones(len(rows)) if row_weights is None else row_weights
    scores = block.matrix.scores(fitted.coef)
    losses, slopes = problem.family.loss(scores, block.targets)
    curvature = problem.family.information(scores, block.targets) * row_weights
    scale = problem.family.score_scale(problem.design.target_variance)
    # What an exact fit leaves is rounding.
    if not (loss := float(losses @ row_weights)) > 1e-8 * scale**2 * curvature.sum():
        return []
    outputs = np.argsort(-curvature.sum(axis=1))[:_OUTPUTS]
    residual, curvature = -slopes[outputs] * row_weights, curvature[outputs]
    if job.spec.penalty.strength not in ("auto", 0):
        residual = _beside_the_lines(residual, curvature, block.matrix.numeric[:_COLUMNS])
    folds = block.folds if np.ptp(block.folds) else np.arange(len(rows))
    halves = _Halves(folds % 2, residual, curvature)
    frame = Frame(len(rows), {n: sample.frame.values[n][rows] for n in names}, sample.frame.levels)
    if (found := _clearest(frame, halves, loss)) is None:
        return []
    columns, share = found
    shape = f"a curve in {columns[0]!r}"
    if len(columns) > 1:
        shape = f"an interaction between {columns[0]!r} and {columns[1]!r}"
    message = (
        f"The model misses {shape}, which costs at least {share:.0%} of its loss. "
        "Set `features.search` to find such terms, or add them as steps."
    )
    return [Finding(code="misfit", message=message, columns=columns)]


class _Halves:
    def __init__(self, sides: Codes, residual: Floats, curvature: Floats) -> None:
        self._sides, self._pairs = (
            sides.astype(np.intp),
            list(zip(residual, curvature, strict=True)),
        )

    def saving(self, cells: Codes) -> float:
        return sum(float(g @ w - h @ w**2 / 2) for g, h, w in self._fits(2 * cells + self._sides))

    def z_score(self, cells: Codes) -> float:
        """The saving, in standard errors."""
        places, by_row = 2 * cells + self._sides, np.zeros(len(cells))
        for (residual, curvature), (*_, w) in zip(self._pairs, self._fits(places), strict=True):
            by_row += residual * w[places] - curvature * w[places] ** 2 / 2
        return float(by_row.mean() * len(by_row) ** 0.5 / (by_row.std() or np.inf))

    def _fits(self, places: Codes) -> list[tuple[Floats, Floats, Floats]]:
        """By output: G and H by cell and half, and the weights that the other half gives."""
        fits = []
        for residual, curvature in self._pairs:
            g, h = cell_sums(places, (residual, curvature), 2 * _PAIR_BINS**2)
            own = g / (h + _PRIOR_ROWS * h.sum() / len(places) + 1e-300)
            fits.append((g, h, own.reshape(-1, 2)[:, ::-1].ravel()))
        return fits


def _clearest(frame: Frame, halves: _Halves, loss: float) -> tuple[tuple[str, ...], float] | None:
    """The columns whose table saves most, and its share of the loss."""
    fine = {name: _bins(frame, name) for name in frame.values}
    tables: dict[tuple[str, ...], Codes] = {(n,): fine[n] for n in fine if n not in frame.levels}
    saved = {columns: halves.saving(cells) for columns, cells in tables.items()}
    coarse = {
        name: cells.clip(max=_PAIR_BINS - 1)
        if name in frame.levels
        else cells * _PAIR_BINS // _BINS
        for name, cells in list(fine.items())[:_PAIRED_COLUMNS]
    }
    alone = {name: max(halves.saving(cells), 0) for name, cells in coarse.items()}
    for first, second in combinations(coarse, 2):
        tables[first, second] = cells = coarse[first] * _PAIR_BINS + coarse[second]
        saved[first, second] = halves.saving(cells) - alone[first] - alone[second]
    best = max(saved, key=saved.__getitem__, default=None)
    if best is None or saved[best] < _SHARE * loss or halves.z_score(tables[best]) < _Z_SCORE:
        return None
    return best, min(saved[best] / loss, 0.99)


def _bins(frame: Frame, name: str) -> Codes:
    """Of equal counts or, for a category, from its commonest level down."""
    values = frame.values[name]
    if name in frame.levels:
        places: Codes = np.argsort(np.argsort(-np.bincount(values + 1), kind="stable"))
        return np.asarray(places[values + 1])
    edges = np.sort(values)[np.arange(1, _BINS) * len(values) // _BINS]
    return np.asarray(edges.searchsorted(values))


def _beside_the_lines(residual: Floats, curvature: Floats, numeric: Floats) -> Floats:
    """A strong penalty leaves straight lines in the residuals, which are no fault of shape."""
    terms = np.vstack(
        [np.ones(numeric.shape[1]), numeric / (numeric.std(axis=1)[:, None] + 1e-300)]
    )
    fits = (
        np.linalg.lstsq((terms * h) @ terms.T, terms @ r)[0]
        for r, h in zip(residual, curvature, strict=True)
    )
    left: Floats = residual - curvature * (np.array(list(fits)) @ terms)
    return left
