"""X, one block of rows at a time: dense numbers beside a sparse matrix of everything keyed.

Everything is laid out terms × rows and outputs × rows, so that a column of the table is contiguous.
`expand` writes X out in full; every other method is a quicker way to some product with it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import cast

import numpy as np
from scipy.sparse import block_diag, csc_array, csr_array, diags_array, eye_array, hstack, vstack

from slopewise.engine.data.table import Codes, Floats, Frame, joined
from slopewise.engine.terms.expressions import values_of
from slopewise.engine.terms.groups import Entries
from slopewise.engine.terms.layout import Layout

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
    """Rows × keyed terms. A row may have any number of entries."""
    offsets: Floats | None = None
    """Added to each row's scores."""
    spelling: csr_array | None = None
    """With text, the keyed terms are `keyed @ spelling`. Rows share their words, and so each word's
    n-grams, which leaves the two factors a fraction of the entries of their product."""

    @property
    def plain(self) -> "Matrix":
        """With the factors multiplied out."""
        if self.spelling is None:
            return self
        return replace(self, keyed=self.keyed @ self.spelling, spelling=None)

    @property
    def rows(self) -> int:
        return int(self.numeric.shape[1])

    @property
    def first_keyed(self) -> int:
        return 1 + len(self.numeric)

    @property
    def width(self) -> int:
        return self.first_keyed + int(
            (self.keyed if self.spelling is None else self.spelling).shape[1]
        )

    def take(self, rows: Codes) -> "Matrix":
        shape = len(rows), self.keyed.shape[1]
        keyed = self.keyed[rows] if self.keyed.nnz else csr_array(shape)
        offsets = None if self.offsets is None else self.offsets[rows]
        return Matrix(
            self.numeric.take(rows, axis=1), cast("csr_array", keyed), offsets, self.spelling
        )

    def select(self, terms: Codes) -> "Matrix":
        """Returns the terms at these positions, which are in order and begin with the constant."""
        numeric, keyed = np.split(terms[1:], [terms[1:].searchsorted(self.first_keyed)])
        keyed = keyed - self.first_keyed
        cells = (
            self.keyed[:, keyed] if self.spelling is None else self.keyed @ self.spelling[:, keyed]
        )
        numbers = self.numeric if len(numeric) == len(self.numeric) else self.numeric[numeric - 1]
        return Matrix(numbers, cast("csr_array", cells))

    def tiles(self, height: int) -> Iterator[slice]:
        """Returns row ranges for work that holds `height` numbers per row."""
        step = max(_TILE_SIZE // max(height, 1), 512)
        return (slice(start, start + step) for start in range(0, self.rows, step))

    def scores(self, coef: Floats) -> Floats:
        """Returns Xθ, plus any offsets, for each row θ of `coef`: outputs × rows."""
        scores: Floats = self.keyed_scores(coef) + coef[:, 1 : self.first_keyed] @ self.numeric
        return scores

    def keyed_scores(self, coef: Floats) -> Floats:
        """Returns what the intercept, the offsets and the keyed terms add to the scores."""
        base = coef[:, :1] if self.offsets is None else coef[:, :1] + self.offsets
        if not self.keyed.nnz:
            return np.broadcast_to(base, (len(coef), self.rows)).copy()
        keyed = coef[:, self.first_keyed :].T
        keyed = self.keyed @ (keyed if self.spelling is None else self.spelling @ keyed)
        scores: Floats = np.add(keyed.T, base, order="C")
        return scores

    def sums(self, values: Floats) -> Floats:
        """Returns Xᵀv for each row of `values`: outputs × terms."""
        totals = values.sum(axis=1, keepdims=True)
        return np.hstack([totals, values @ self.numeric.T, self.keyed_sums(values)])

    def keyed_sums(self, values: Floats) -> Floats:
        if not self.keyed.nnz:
            return np.zeros((len(values), self.width - self.first_keyed))
        sums: Floats = self._transposed @ values.T
        return (sums if self.spelling is None else self._unspelling @ sums).T

    def sums_and_squares(self, values: Floats) -> tuple[Floats, Floats]:
        """Returns Xᵀv, and the same for X's squared entries, which is rough if X is in factors."""
        sums, squares = np.zeros((2, len(values), self.width))
        sums[:, 0] = squares[:, 0] = values.sum(axis=1)
        keyed = slice(self.first_keyed, None)
        uniform = bool((values == 1).all())
        for term, row in enumerate(self.numeric, 1):
            sums[:, term] = values @ row
            squares[:, term] = row @ row if uniform else values @ np.square(row)
        sums[:, keyed] = squares[:, keyed] = self.keyed_sums(values)
        if self.has_slopes or self.spelling is not None:
            own = self._like(self.keyed.data**2).T @ values.T
            # Nearly every entry of the spelling is 1.
            squares[:, keyed] = (own if self.spelling is None else self._unspelling @ own).T
        return sums, squares

    def counts(self, values: Floats) -> Floats:
        """Returns the sum of `values` over the rows in each keyed cell: outputs × keyed terms."""
        if self.spelling is not None:
            return self.plain.counts(values)
        counts: Floats = (self._like(_ones(self.keyed.nnz)).T @ values.T).T
        return counts

    def gram(self, row_weights: Floats | None, extra: Floats | None = None) -> Floats:
        """Returns XᵀDX for D = diag(row_weights), with `extra` as one more term after the last."""
        if self.spelling is not None:
            return self.plain.gram(row_weights, extra)
        per_row = self.first_keyed + self.keyed.nnz / max(self.rows, 1)
        if self.width**2 > _SPARSE_PAIR_COST * per_row**2:
            return self._gram_by_parts(
                np.ones(self.rows) if row_weights is None else row_weights, extra
            )
        size = self.width + (extra is not None)
        gram = np.zeros((size, size))
        for rows in self.tiles(3 * size):
            tile = self.expand(rows, extra)
            if row_weights is not None:
                tile *= np.sqrt(row_weights[rows])
            gram += tile @ tile.T
        return gram

    def expand(self, rows: slice, extra: Floats | None = None) -> Floats:
        """Returns a few rows with every term written out: terms × rows."""
        if self.spelling is not None:
            some = self.take(np.arange(self.rows)[rows]).plain
            return some.expand(slice(None), None if extra is None else extra[rows])
        numeric = self.numeric[:, rows]
        tile = np.empty((self.width + (extra is not None), numeric.shape[1]))
        tile[0], tile[1 : self.first_keyed] = 1, numeric
        if self.width > self.first_keyed:
            start, stop, _ = rows.indices(self.rows)
            bounds = self.keyed.indptr[start : stop + 1]
            entries = slice(bounds[0], bounds[-1])
            owners = np.arange(tile.shape[1]).repeat(np.diff(bounds))
            keyed = tile[self.first_keyed : self.width]
            keyed[:] = 0
            keyed[self.keyed.indices[entries], owners] = self.keyed.data[entries]
        if extra is not None:
            tile[-1] = extra[rows]
        return tile

    def sparse_gram(self, row_weights: Floats) -> csr_array:
        """Returns XᵀDX as a sparse matrix, for a width at which a dense one would be large."""
        dense = csr_array(np.vstack([np.ones(self.rows), self.numeric]).T)
        terms = hstack([dense, self.plain.keyed], format="csr")
        return csr_array(terms.T.tocsr() @ (diags_array(row_weights) @ terms))

    def _gram_by_parts(self, row_weights: Floats, extra: Floats | None) -> Floats:
        """Multiplies the numbers as dense rows, and the keyed terms as a sparse matrix."""
        dense = np.vstack([np.ones(self.rows), self.numeric, *([] if extra is None else [extra])])
        weighted = self._like(self.keyed.data * row_weights.repeat(np.diff(self.keyed.indptr)))
        size, keyed = self.width + (extra is not None), slice(self.first_keyed, self.width)
        gram, numbers = np.empty((size, size)), np.r_[: self.first_keyed, self.width : size]
        gram[np.ix_(numbers, numbers)] = (dense * row_weights) @ dense.T
        gram[keyed, numbers] = mixed = weighted.T @ dense.T
        gram[numbers, keyed] = mixed.T
        gram[keyed, keyed] = (self._transposed.tocsr() @ weighted).toarray()
        return gram

    @cached_property
    def has_slopes(self) -> bool:
        return bool((self.keyed.data != 1).any())

    @cached_property
    def _transposed(self) -> csc_array:
        return self.keyed.T

    @cached_property
    def _unspelling(self) -> csc_array:
        return cast("csr_array", self.spelling).T

    def _like(self, values: Floats) -> csr_array:
        return csr_array((values, self.keyed.indices, self.keyed.indptr), shape=self.keyed.shape)


def encode(layout: Layout, frame: Frame) -> Matrix:
    numeric = np.empty((len(layout.numeric), frame.rows))
    for row, group in zip(numeric, layout.numeric, strict=True):
        assert group.value is not None
        np.subtract(values_of(group.value, frame), group.center, out=row)
    entries = [group.entries(frame) for group in layout.keyed]
    sizes = [len(group.cells) for group in layout.keyed]
    offsets = None if layout.offset is None else values_of(layout.offset, frame)
    spelling = None
    if any(group.spelling is not None for group in entries):
        blocks = [
            eye_array(n + 1) if e.spelling is None else e.spelling
            for e, n in zip(entries, sizes, strict=True)
        ]
        spelling = csr_array(block_diag(blocks, format="csr"))
    return Matrix(numeric, side_by_side(entries, sizes, frame.rows), offsets, spelling)


def stacked(matrices: Sequence[Matrix]) -> Matrix:
    """Joins the rows of blocks. Each block of a text has pieces of its own, which stay apart."""
    if len(matrices) == 1:
        return matrices[0]
    keyed = [matrix.keyed for matrix in matrices]
    spellings = [matrix.spelling for matrix in matrices if matrix.spelling is not None]
    return Matrix(
        np.hstack([matrix.numeric for matrix in matrices]),
        csr_array((block_diag if spellings else vstack)(keyed, format="csr")),
        joined([matrix.offsets for matrix in matrices]),
        csr_array(vstack(spellings, format="csr")) if spellings else None,
    )


def side_by_side(groups: Sequence[Entries], sizes: Sequence[int], rows: int) -> csr_array:
    """Joins the groups' own matrices. With one entry a row in each, none has to be built."""
    if any(entries.starts is not None for entries in groups):
        return csr_array(hstack(list(map(Entries.matrix, groups, sizes)), format="csr"))
    positions, width = np.empty((len(groups), rows), np.int32), 0
    for codes, entries, size in zip(positions, groups, sizes, strict=True):
        # UNSEEN is -1, which wraps to the group's spare last position.
        np.arange(width, width + size + 1, dtype=np.int32).take(
            entries.cells, out=codes, mode="wrap"
        )
        width += size + 1
    values = _ones(positions.size)
    if any(entries.values is not None for entries in groups):
        values = np.array([np.ones(rows) if e.values is None else e.values for e in groups]).T
    return fixed_width_rows(positions.T, values, width)


def fixed_width_rows(positions: Codes, values: Floats, width: int) -> csr_array:
    """Builds a sparse matrix from positions and values, which are each rows × entries."""
    rows, entries = positions.shape
    starts = np.arange(rows + 1, dtype=np.int32) * np.int32(entries)
    return csr_array((values.ravel(), positions.ravel(), starts), shape=(rows, width))


@lru_cache(maxsize=2)
def _ones(count: int) -> Floats:
    """Returns ones that blocks of one size share, so that an indicator costs only its code."""
    return np.ones(count)
