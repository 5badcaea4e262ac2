"""Recognising the rows that trained a model, without keeping them.

Each row's inputs and target are hashed into a Bloom filter. It can confirm a row that is given
whole, but it holds no value and cannot be listed. Filters are stored, so a change to the hash
needs a migration.

In a coarse table, such as one of ages and ticket classes, new rows equal old ones by chance. So
rows count as seen only if more of them match than chance explains.
"""

import struct
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from math import log, prod
from typing import Self

import numpy as np
from scipy.special import bdtrc, betainc, betaincinv

from slopewise.engine.data.blocks import LocalExecutor
from slopewise.engine.data.copies import find_copies
from slopewise.engine.data.sampling import GOLDEN, Hashes, fibonacci_hash
from slopewise.engine.data.splits import HELD_OUT
from slopewise.engine.data.table import BLOCK_ROWS, Codes, Column, Frame, Mask, Table, read_blocks
from slopewise.engine.data.text import TextTable, fingerprints
from slopewise.engine.fitting.recipe import Job, Recipe
from slopewise.engine.model import Model
from slopewise.engine.spec import Limits, Spec

# A row sets a few bits in each of two 64-bit words. With a word for each row, about one new row in
# a million is taken for an old one. Beyond the most words that share grows, which costs a
# comparison some rows at random and flatters nothing.
_BITS_SET = 4
_FEWEST_WORDS, _MOST_WORDS = 2**12, 2**22
_FALSE_MATCHES = (np.arange(65) / 64) ** _BITS_SET
"""By how many of a word's bits are set, the chance that it has all of a new row's."""
_CHUNK_ROWS = 20 * BLOCK_ROWS
"""Copies of a row are counted within this many rows, which bounds the memory."""

SIGNIFICANCE = 1e-3
_COARSE = 0.05
"""From this chance of a match, a further copy of a training row may well be a new row."""
_DEPENDENCE = 1_000
"""Allows for dependent columns, whose rows meet more often than their values' number suggests."""
_REPEATS_COUNTED = 8
_HEADER = struct.Struct(f"<qd{_REPEATS_COUNTED}q")


@dataclass(frozen=True)
class TrainingRows:
    rows: int
    chance: float
    """An upper limit on the probability that a new row equals a training row."""
    repeats: tuple[int, ...]
    """How many different rows occur once, twice, and so on. The last counts all commoner ones."""
    words: Hashes

    def to_bytes(self) -> bytes:
        return (
            _HEADER.pack(self.rows, self.chance, *self.repeats) + self.words.astype("<u8").tobytes()
        )

    @classmethod
    def from_bytes(cls, stored: bytes) -> Self:
        rows, chance, *repeats = _HEADER.unpack_from(stored)
        words = np.frombuffer(stored, "<u8", offset=_HEADER.size)
        return cls(rows, chance, tuple(repeats), words)

    def find(self, model: Model, table: Table) -> Mask:
        """Flags the table's rows that trained the model. It is typed as the training table was."""
        equal, paired = np.zeros((2, table.rows), np.bool_)
        if not any(column.name == model.target for column in table.columns):
            return np.asarray(equal)
        labelled = 0
        for places, hashes in _labelled_rows(model, table):
            equal[places] = _holds(self.words, hashes)
            paired[places] = _holds(self.words, _numbered(hashes))
            labelled += len(places)
        is_beyond_chance = bdtrc(int(equal.sum()) - 1, labelled, self.chance) < SIGNIFICANCE
        if is_beyond_chance or (paired.sum() >= self.rows and self._is_telling(labelled)):
            return np.asarray(equal if self.chance < _COARSE else paired)
        return np.zeros(table.rows, np.bool_)

    def _is_telling(self, rows: int) -> bool:
        """Whether so many new rows would seldom hold every training row as often as training did.

        A row that training had c times comes back a negative binomial number of times, which is
        at least c with probability Iₚ(c, c), where p is the new rows' share of both tables.
        """
        counts = np.arange(1, _REPEATS_COUNTED + 1)
        returns = betainc(counts, counts, rows / (rows + self.rows))
        return rows == self.rows or bool(np.log(returns) @ self.repeats < log(SIGNIFICANCE))


def remember_rows(model: Model, spec: Spec, table: Table, limits: Limits) -> TrainingRows:
    """`table` and `spec` are those that trained the model, which has a target."""
    job = cache(lambda: Job.of(spec, table, LocalExecutor(), limits))
    words = np.zeros(np.clip(table.rows, _FEWEST_WORDS, _MOST_WORDS), np.uint64)
    rows, twins, sampled, repeats = 0, 0, 0, Counter[int]()
    is_held = _held_out(job()) if spec.validation.method == "holdout" else None
    for places, found in _labelled_rows(model, table):
        hashes = found if is_held is None else found[~is_held[places]]
        distinct, counts = np.unique(hashes, return_counts=True)
        if len(hashes) > sampled / 2:
            # By Good and Turing, a new row matches as often as an old one matches the others.
            has_twin = (counts > 1) | (_holds(words, distinct) if rows else False)
            twins, sampled = int(counts[has_twin].sum()), len(hashes)
        repeats.update(dict(enumerate(np.bincount(counts.clip(max=_REPEATS_COUNTED)).tolist())))
        keys = distinct if len(distinct) == len(hashes) else _numbered(hashes)
        for place, mask in _probes(keys, len(words)):
            np.bitwise_or.at(words, place, mask)
        rows += len(hashes)
    names = set(_columns(model))
    columns = [column for column in table.columns if column.name in names]
    # Rows that were recorded twice say nothing of how often new rows meet old ones.
    has_many = twins > _COARSE * sampled
    if has_many and (_are_told_apart(columns, repeats) or _has_real_copies(model, job())):
        twins = 0
    combinations = count_combinations(columns, table.rows)
    mistaken = (
        float(np.bincount(np.bitwise_count(words), minlength=65) @ _FALSE_MATCHES / len(words)) ** 2
    )
    chance = min(chance_limit(twins, sampled, combinations) + mistaken, 1)
    return TrainingRows(rows, chance, tuple(repeats[n + 1] for n in range(_REPEATS_COUNTED)), words)


def count_combinations(columns: Iterable[Column], rows: int) -> int:
    """Estimates how many different rows could be made. A column that seldom repeats has more."""
    distinct = (min(column.distinct, rows) for column in columns)
    return prod(1 + count * rows // (rows - count + 1) for count in distinct)


def chance_limit(twins: int, rows: int, combinations: int) -> float:
    """Returns a 99% upper limit on the share of rows with an equal, if `twins` of `rows` had one.

    They come in pairs. One more pair is allowed for, unless there are far too many `combinations`
    of the columns' values for any two rows to meet.
    """
    allowed = max(min(_DEPENDENCE * rows**2, combinations) / combinations, 1e-9)
    return float(betaincinv(twins / 2 + allowed, (rows - twins) / 2 + 1, 0.99))


def hashed_blocks(
    table: Table, names: Sequence[str], texts: frozenset[str] = frozenset()
) -> Iterator[tuple[Frame, Hashes]]:
    """Yields each block, with hashes that are the same in any file that holds its rows."""
    readable = TextTable(table, texts, fingerprinted=True)
    dates = {column.name for column in table.columns if column.type == "datetime"}
    # The last entry is for the code of a missing value, which is -1.
    by_level = cache(lambda name: fingerprints(np.array([*table.levels(name), None], object)))

    def portable(frame: Frame, name: str) -> Hashes:
        values = by_level(name)[frame.values[name]] if name in frame.levels else frame.values[name]
        values = np.fmin(values, np.inf) + 0.0  # Missing and zero each have several bit patterns.
        if name in frame.levels or name in texts or name in dates:
            return np.asarray(values.round().view(np.uint64))
        with np.errstate(over="ignore"):  # Formats differ in how many digits they keep.
            return np.asarray(values.astype(np.float32).view(np.uint32), np.uint64)

    for _, frame in read_blocks(readable, names):
        hashes = np.zeros(frame.rows, np.uint64)
        for name in names:
            hashes = fibonacci_hash(hashes + portable(frame, name))
        yield frame, fibonacci_hash(hashes)


def _columns(model: Model) -> list[str]:
    """Returns the columns that every evaluation has."""
    return sorted({model.target or "", *(column.name for column in model.used_inputs)})


def _labelled_rows(model: Model, table: Table) -> Iterator[tuple[Codes, Hashes]]:
    """Yields the positions and the hashes of the rows that have a target, a chunk at a time."""
    texts = frozenset(column.name for column in model.inputs if column.text)
    chunk, start = list[tuple[Codes, Hashes]](), 0
    for frame, hashes in hashed_blocks(table, _columns(model), texts):
        places = np.flatnonzero(~frame.is_missing(model.target or ""))
        chunk.append((start + places, hashes[places]))
        start += frame.rows
        if start % _CHUNK_ROWS == 0 or start == table.rows:
            yield np.concatenate([x for x, _ in chunk]), np.concatenate([x for _, x in chunk])
            chunk = []


def _held_out(job: Job) -> Mask:
    split, table = Recipe.as_asked(job).split, job.comparable_table
    blocks = read_blocks(table, split.assigner.columns)
    return np.concatenate([split.of(frame, start) == HELD_OUT for start, frame in blocks])


def _are_told_apart(columns: Sequence[Column], repeats: Counter[int]) -> bool:
    """Whether no row is common, and one column has a value for nearly each different row."""
    most = max(column.distinct for column in columns)
    return not repeats[_REPEATS_COUNTED] and most > 0.9 * repeats.total()


def _has_real_copies(model: Model, job: Job) -> bool:
    roles, names = job.plan.roles, _columns(model)
    used = tuple(column for column in roles.inputs if column.name in names)
    return find_copies(job.comparable_table, replace(roles, inputs=used), job.spec.seed) is not None


def _numbered(hashes: Hashes) -> Hashes:
    """Gives the second and each later copy of a row a hash of its own."""
    order = np.argsort(hashes, kind="stable")
    ordered, copies = hashes[order], np.empty(len(hashes), np.uint64)
    copies[order] = np.arange(len(hashes)) - ordered.searchsorted(ordered)
    return hashes + copies * GOLDEN


def _probes(hashes: Hashes, words: int) -> Iterator[tuple[Codes, Hashes]]:
    """Yields each of a hash's two words: its position, and the bits that the hash sets in it."""
    for bits in (hashes, fibonacci_hash(fibonacci_hash(hashes))):
        places = (bits >> np.uint64(32)) * np.uint64(words) >> np.uint64(32)
        mask = np.zeros(len(bits), np.uint64)
        for shift in range(8, 8 + 6 * _BITS_SET, 6):
            mask |= np.uint64(1) << (bits >> np.uint64(shift) & np.uint64(63))
        yield places.view(np.int64), mask


def _holds(words: Hashes, hashes: Hashes) -> Mask:
    first, second = (words[place] & mask == mask for place, mask in _probes(hashes, len(words)))
    return np.asarray(first & second)
