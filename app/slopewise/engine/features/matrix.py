"""One block of the design matrix. Categories stay codes: they are the indices of a sparse matrix.

Everything is laid out terms × rows and outputs × rows, so that a column of the table is contiguous.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy.sparse import csc_array, csr_array

from slopewise.engine.expressions import evaluate
from slopewise.engine.features.recipe import Recipe
from slopewise.engine.table import Codes, Floats, Frame

# Numbers in a tile: few enough to stay in cache between two products, and enough that threads
# seldom wait on each other for the interpreter.
_TILE_SIZE = 400_000
# A sparse product costs about this many dense multiplications per pair of entries.
_SPARSE_PAIR_COST = 200


@dataclass(frozen=True)
class Matrix:
    """Its terms are the constant 1, the numeric terms and then the keyed ones."""

    numeric: Floats
    """Numeric terms × rows."""
    keyed: csr_array
    """Rows × keyed terms, with one entry in each row for each group."""

    @property
    def rows(self) -> int:
        return int(self.numeric.shape[1])

    @property
    def first_keyed(self) -> int:
        return 1 + len(self.numeric)

    @property
    def width(self) -> int:
        return self.first_keyed + int(self.keyed.shape[1])

    def take(self, rows: Codes) -> "Matrix":
        positions, values = self._entries
        keyed = keyed_matrix(positions[rows], values[rows], self.keyed.shape[1])
        return Matrix(self.numeric.take(rows, axis=1), keyed)

    def tiles(self, height: int) -> Iterator[slice]:
        """Row ranges for work that holds `height` numbers per row."""
        step = max(_TILE_SIZE // max(height, 1), 512)
        return (slice(start, start + step) for start in range(0, self.rows, step))

    def scores(self, weights: Floats) -> Floats:
        """X·w for each row of `weights`: outputs × rows."""
        scores: Floats = (
            self.keyed_scores(weights) + weights[:, 1 : self.first_keyed] @ self.numeric
        )
        return scores

    def keyed_scores(self, weights: Floats) -> Floats:
        """The part of the scores that comes from the intercept and the keyed terms."""
        if not self.keyed.nnz:
            return np.repeat(weights[:, :1], self.rows, axis=1)
        keyed = self.keyed @ weights[:, self.first_keyed :].T
        scores: Floats = np.add(keyed.T, weights[:, :1], order="C")
        return scores

    def sums(self, values: Floats) -> Floats:
        """Xᵀv for each row of `values`: outputs × terms."""
        totals = values.sum(axis=1, keepdims=True)
        return np.hstack([totals, values @ self.numeric.T, self.keyed_sums(values)])

    def keyed_sums(self, values: Floats) -> Floats:
        if not self.keyed.nnz:
            return np.zeros((len(values), self.keyed.shape[1]))
        sums: Floats = (self._transposed @ values.T).T
        return sums

    def sums_and_squares(self, values: Floats) -> tuple[Floats, Floats]:
        """Xᵀv, and the same with every entry of X squared."""
        sums, squares = np.zeros((2, len(values), self.width))
        sums[:, 0] = squares[:, 0] = values.sum(axis=1)
        keyed = slice(self.first_keyed, None)
        uniform = bool((values == 1).all())
        for term, row in enumerate(self.numeric, 1):
            sums[:, term] = values @ row
            squares[:, term] = row @ row if uniform else values @ np.square(row)
        sums[:, keyed] = squares[:, keyed] = self.keyed_sums(values)
        if self.has_slopes:
            squares[:, keyed] = (self._like(self.keyed.data**2).T @ values.T).T
        return sums, squares

    def counts(self, values: Floats) -> Floats:
        """The sum of `values` over the rows in each keyed cell: outputs × keyed terms."""
        counts: Floats = (self._like(_ones(self.keyed.nnz)).T @ values.T).T
        return counts

    def gram(self, weights: Floats | None, extra: Floats | None = None) -> Floats:
        """XᵀDX for D = diag(weights), with `extra` as one more term after the last."""
        per_row = self.first_keyed + self._entries[0].shape[1]
        if self.width**2 > _SPARSE_PAIR_COST * per_row**2:
            return self._sparse_gram(np.ones(self.rows) if weights is None else weights, extra)
        size = self.width + (extra is not None)
        gram = np.zeros((size, size))
        for rows in self.tiles(3 * size):
            tile = self.expand(rows, extra)
            if weights is not None:
                tile *= np.sqrt(weights[rows])
            gram += tile @ tile.T
        return gram

    def expand(self, rows: slice, extra: Floats | None = None) -> Floats:
        """A few rows with every term written out: terms × rows."""
        numeric = self.numeric[:, rows]
        tile = np.empty((self.width + (extra is not None), numeric.shape[1]))
        tile[0], tile[1 : self.first_keyed] = 1, numeric
        if self.width > self.first_keyed:
            positions, values = self._entries
            keyed = tile[self.first_keyed : self.width]
            keyed[:] = 0
            keyed[positions[rows], np.arange(tile.shape[1])[:, None]] = values[rows]
        if extra is not None:
            tile[-1] = extra[rows]
        return tile

    def _sparse_gram(self, weights: Floats, extra: Floats | None) -> Floats:
        dense = np.vstack([np.ones(self.rows), self.numeric, *([] if extra is None else [extra])])
        weighted = self._like((self._entries[1] * weights[:, None]).ravel())
        mixed = weighted.T @ dense.T
        keyed = (self._transposed.tocsr() @ weighted).toarray()
        gram = np.block([[(dense * weights) @ dense.T, mixed.T], [mixed, keyed]])
        order = np.r_[: self.first_keyed, len(dense) : len(gram), self.first_keyed : len(dense)]
        ordered: Floats = gram[np.ix_(order, order)]
        return ordered

    @cached_property
    def has_slopes(self) -> bool:
        return bool((self.keyed.data != 1).any())

    @cached_property
    def _transposed(self) -> csc_array:
        return self.keyed.T

    @cached_property
    def _entries(self) -> tuple[Codes, Floats]:
        """The keyed terms' positions and values, as rows × groups."""
        shape = self.rows, self.keyed.nnz // max(self.rows, 1)
        return self.keyed.indices.reshape(shape), self.keyed.data.reshape(shape)

    def _like(self, values: Floats) -> csr_array:
        return csr_array((values, self.keyed.indices, self.keyed.indptr), shape=self.keyed.shape)


def encode(recipe: Recipe, frame: Frame) -> Matrix:
    numeric = np.empty((len(recipe.numeric), frame.rows))
    for row, part in zip(numeric, recipe.numeric, strict=True):
        assert part.terms.value is not None
        np.subtract(evaluate(part.terms.value, frame), part.terms.center, out=row)
    first_keyed = 1 + len(numeric)
    positions = np.empty((len(recipe.keyed), frame.rows), np.int32)
    for codes, part in zip(positions, recipe.keyed, strict=True):
        # UNSEEN is -1, which wraps to the group's spare last position.
        places = np.arange(len(part.terms.cells) + 1, dtype=np.int32) + (part.start - first_keyed)
        places.take(part.terms.locate(frame), out=codes, mode="wrap")
    values = _ones(positions.size)
    if any(part.terms.value is not None for part in recipe.keyed):
        values = np.array([part.terms.multiplier(frame) for part in recipe.keyed]).T
    return Matrix(numeric, keyed_matrix(positions.T, values, recipe.width - first_keyed))


def keyed_matrix(positions: Codes, values: Floats, width: int) -> csr_array:
    rows, groups = positions.shape
    starts = np.arange(rows + 1, dtype=np.int32) * np.int32(groups)
    return csr_array((values.ravel(), positions.ravel(), starts), shape=(rows, width))


@lru_cache(maxsize=2)
def _ones(count: int) -> Floats:
    """Shared by blocks of one size, so that an indicator costs only its code."""
    return np.ones(count)
