"""Rows of the design matrix as points in the space of scaled features.

The nearest centroid c to a point x is the one with the highest x·c − ½|c|², which is a linear
score. Centroids are held as clusters × terms, in the positions of the design matrix.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csc_array, vstack

from slopewise.engine.features.matrix import Matrix
from slopewise.engine.table import Codes, Floats


@dataclass(frozen=True)
class Assignment:
    """Sums over rows that each went to their nearest centroid. They merge over blocks."""

    totals: Floats
    """Clusters × terms. Position 0, the constant's, is each cluster's weight."""
    score: float
    """The weighted sum of the winning scores: the inertia is Σ|x|² less twice this."""

    def __add__(self, other: "Assignment") -> "Assignment":
        return Assignment(self.totals + other.totals, self.score + other.score)

    @property
    def sizes(self) -> Floats:
        return self.totals[:, 0]


@dataclass(frozen=True)
class Points:
    matrix: Matrix
    weights: Floats
    unit: Floats
    """What each stored term is multiplied by to give a coordinate; 0 where it is not one."""

    @property
    def rows(self) -> int:
        return self.matrix.rows

    def take(self, rows: Codes) -> "Points":
        return Points(self.matrix.take(rows), self.weights[rows], self.unit)

    def __add__(self, other: "Points") -> "Points":
        numeric = np.hstack([self.matrix.numeric, other.matrix.numeric])
        keyed = vstack([self.matrix.keyed, other.matrix.keyed], format="csr")
        return Points(Matrix(numeric, keyed), np.r_[self.weights, other.weights], self.unit)

    def coordinates(self, rows: Codes) -> Floats:
        """A few points, written out like centroids."""
        return self.matrix.take(rows).expand(slice(None)).T * self.unit

    @cached_property
    def norms(self) -> Floats:
        """Each point's |x|²."""
        numeric, keyed = self.matrix.numeric, self.matrix.keyed
        squares = np.split(self.unit**2, [1, self.matrix.first_keyed])
        norms: Floats = np.einsum("t,tr,tr->r", squares[1], numeric, numeric)
        return norms + keyed.power(2) @ squares[2] if keyed.nnz else norms

    def distances(self, centroids: Floats) -> Floats:
        """Squared, as centroids × rows."""
        scores = self.matrix.scores(linear_scores(centroids, self.unit))
        return (self.norms - 2 * scores).clip(min=0)

    def nearest(self, centroids: Floats) -> tuple[Codes, Floats]:
        """Each point's cluster, the first of any that tie, and its score there."""
        matrix, k = self.matrix, len(centroids)
        weights = linear_scores(centroids, self.unit)
        first_keyed = matrix.first_keyed
        numeric, keyed = weights[:, 1:first_keyed].copy(), weights[:, first_keyed:].T.copy()
        labels, best = np.empty(self.rows, np.intp), np.empty(self.rows)
        # Two maxima down the columns take a third of the time of one argmax.
        precedence = np.arange(k, 0, -1, dtype=np.min_scalar_type(k))[:, None]
        for rows in matrix.tiles(k + first_keyed):
            scores = numeric @ matrix.numeric[:, rows]
            scores += weights[:, :1]
            if matrix.keyed.nnz:
                scores += (matrix.keyed[rows] @ keyed).T
            scores.max(axis=0, out=best[rows])
            labels[rows] = k - ((scores == best[rows]) * precedence).max(axis=0)
        return labels, best

    def assign(self, centroids: Floats) -> Assignment:
        labels, best = self.nearest(centroids)
        matrix, k = self.matrix, len(centroids)
        totals = np.zeros((k, matrix.width))
        totals[:, 0] = np.bincount(labels, self.weights, k)
        members = csc_array((self.weights, labels, np.arange(self.rows + 1)), (k, self.rows))
        for rows in matrix.tiles(k + matrix.first_keyed):
            tile = matrix.numeric[:, rows]
            marks = np.zeros((k, tile.shape[1]))
            marks[labels[rows], np.arange(tile.shape[1])] = self.weights[rows]
            totals[:, 1 : matrix.first_keyed] += marks @ tile.T
        if matrix.keyed.nnz:
            totals[:, matrix.first_keyed :] = (members @ matrix.keyed).toarray()
        return Assignment(totals, float(best @ self.weights))

    def inertia(self, centroids: Floats, labels: Codes) -> float:
        """From differences, which keep their digits when clusters are tight and far apart."""
        matrix, first_keyed = self.matrix, self.matrix.first_keyed
        squares = np.zeros(self.rows)
        for term, values in enumerate(matrix.numeric, 1):
            squares += (values * self.unit[term] - centroids[:, term].take(labels)) ** 2
        if matrix.keyed.nnz:
            keyed, entries = centroids[:, first_keyed:], matrix.keyed.tocoo()
            x = entries.data * self.unit[first_keyed:][entries.col]
            excess = x * (x - 2 * keyed[labels[entries.row], entries.col])
            squares += np.bincount(entries.row, excess, self.rows) + (keyed**2).sum(axis=1)[labels]
        return max(float(squares @ self.weights), 0)

    def distinct(self, most: int) -> "Points":
        """The first so many points that differ from each other."""
        numeric, keyed = self.matrix.numeric + 0.0, self.matrix.keyed
        first_rows: dict[bytes, int] = {}
        for row in range(self.rows):
            entries = slice(*keyed.indptr[row : row + 2])
            parts = numeric[:, row], keyed.indices[entries], keyed.data[entries]
            first_rows.setdefault(b"".join(part.tobytes() for part in parts), row)
            if len(first_rows) == most:
                break
        return self.take(np.array(list(first_rows.values()), np.intp))

    def pairwise(self) -> Floats:
        """The distance between every two points."""
        _, numeric_unit, keyed_unit = np.split(self.unit, [1, self.matrix.first_keyed])
        numeric = self.matrix.numeric * numeric_unit[:, None]
        squares: Floats = (-2 * numeric.T) @ numeric
        if self.matrix.keyed.nnz:
            keyed = self.matrix.keyed * keyed_unit
            squares -= 2 * (keyed @ keyed.T).toarray()
        squares += self.norms
        squares += self.norms[:, None]
        np.fill_diagonal(squares, 0)
        return np.sqrt(squares.clip(min=0, out=squares), out=squares)


def linear_scores(centroids: Floats, unit: Floats) -> Floats:
    """Weights on the stored terms that give each centroid's score."""
    weights = centroids * unit
    weights[:, 0] = -0.5 * (centroids**2).sum(axis=1)
    return weights
