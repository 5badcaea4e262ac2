"""Rows of the design matrix as points in the space of scaled features.

The nearest centroid c to a point x is the one with the highest x·c − ½|c|², which is a linear
score. Centroids are held as clusters × terms, in the positions of the design matrix.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from slopewise.engine.data.table import Codes, Floats, Mask
from slopewise.engine.objective.matrix import Matrix, stacked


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
    row_weights: Floats
    unit: Floats
    """What each stored term is multiplied by to give a coordinate; 0 where it is not one."""

    @property
    def rows(self) -> int:
        return self.matrix.rows

    def take(self, rows: Codes) -> "Points":
        return Points(self.matrix.take(rows), self.row_weights[rows], self.unit)

    def __add__(self, other: "Points") -> "Points":
        matrix = stacked([self.matrix, other.matrix])
        return Points(matrix, np.r_[self.row_weights, other.row_weights], self.unit)

    def coordinates(self, rows: Codes) -> Floats:
        """Returns a few points, written out like centroids."""
        return self.matrix.take(rows).expand(slice(None)).T * self.unit

    @cached_property
    def norms(self) -> Floats:
        """Each point's |x|²."""
        numeric, keyed = self.matrix.numeric, self.matrix.keyed
        squares = np.split(self.unit**2, [1, self.matrix.first_keyed])
        norms: Floats = np.einsum("t,tr,tr->r", squares[1], numeric, numeric)
        return norms + keyed.power(2) @ squares[2] if keyed.nnz else norms

    def distances(self, centroids: Floats) -> Floats:
        """Returns squared distances: centroids × rows."""
        scores = self.matrix.scores(linear_scores(centroids, self.unit))
        return (self.norms - 2 * scores).clip(min=0)

    def nearest(self, centroids: Floats) -> Codes:
        """Returns each point's cluster."""
        labels = np.empty(self.rows, np.intp)
        for rows, wins, _ in self._winners(centroids):
            labels[rows] = wins.argmax(axis=0)
        return labels

    def assign(self, centroids: Floats) -> Assignment:
        matrix, first_keyed = self.matrix, self.matrix.first_keyed
        totals, score = np.zeros((len(centroids), matrix.width)), 0.0
        for rows, wins, best in self._winners(centroids):
            weights = self.row_weights[rows]
            members = wins.astype(np.float64)
            totals[:, 0] += members @ weights
            if not self._is_unweighted:
                members *= weights
            totals[:, 1:first_keyed] += members @ matrix.numeric[:, rows].T
            if matrix.width > first_keyed:
                totals[:, first_keyed:] += members @ matrix.keyed[rows]
            score += float(best @ weights)
        return Assignment(totals, score)

    def _winners(self, centroids: Floats) -> Iterator[tuple[slice, Mask, Floats]]:
        """Yields tiles of rows, each with its winners as clusters × rows and their scores.

        A maximum and a comparison are several times quicker than finding the index of the best.
        """
        matrix, first_keyed = self.matrix, self.matrix.first_keyed
        weights = linear_scores(centroids, self.unit)
        numeric, keyed = weights[:, 1:first_keyed].copy(), weights[:, first_keyed:].T.copy()
        for rows in matrix.tiles(2 * len(centroids) + first_keyed):
            scores = numeric @ matrix.numeric[:, rows]
            scores += weights[:, :1]
            if matrix.width > first_keyed:
                scores += (matrix.keyed[rows] @ keyed).T
            best = scores.max(axis=0)
            wins = scores == best
            if np.count_nonzero(wins) > len(best):  # A tie goes to the first.
                wins &= wins.cumsum(axis=0) == 1
            yield rows, wins, best

    @cached_property
    def _is_unweighted(self) -> bool:
        return bool((self.row_weights == 1).all())

    def inertia(self, centroids: Floats, labels: Codes) -> float:
        """Sums squared differences, which keep their digits if clusters are tight and distant."""
        matrix, first_keyed = self.matrix, self.matrix.first_keyed
        squares = np.zeros(self.rows)
        for term, values in enumerate(matrix.numeric, 1):
            squares += (values * self.unit[term] - centroids[:, term].take(labels)) ** 2
        if matrix.keyed.nnz:
            keyed, entries = centroids[:, first_keyed:], matrix.keyed.tocoo()
            x = entries.data * self.unit[first_keyed:][entries.col]
            excess = x * (x - 2 * keyed[labels[entries.row], entries.col])
            squares += np.bincount(entries.row, excess, self.rows) + (keyed**2).sum(axis=1)[labels]
        return max(float(squares @ self.row_weights), 0)

    def distinct(self, most: int) -> "Points":
        """Returns the first so many points that differ from each other."""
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
        """Returns the distance between every two points."""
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
    """Returns weights on the stored terms that give each centroid's score."""
    weights = centroids * unit
    weights[:, 0] = -0.5 * (centroids**2).sum(axis=1)
    return weights
