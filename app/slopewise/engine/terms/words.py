"""The terms of a text column. A term's value in a row is its count over √(the row's terms).

Unknown terms count towards the length too, so a row's values do not depend on the vocabulary.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, count, repeat
from typing import Literal

import numpy as np
from scipy.sparse import csr_array

from slopewise.documents import Document
from slopewise.engine.data.sampling import Hashes
from slopewise.engine.data.table import Codes, Floats, Frame, Mask
from slopewise.engine.steps import TextUnit
from slopewise.engine.terms.tokens import HAN_AND_KANA, LONGEST_GRAM, fold_text, text_pieces

_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
# Weights keep this many bits, which leaves room in a float for the sum of a whole text's.
_WEIGHT_BITS = 34
_NO_SPACE = re.compile(rf"(?<=[{HAN_AND_KANA}]) (?=[{HAN_AND_KANA}])")


@dataclass(frozen=True)
class Bag:
    """Term counts as `pieces @ spelling`. Rows share their words, so each is spelt only once."""

    pieces: csr_array
    """Rows × pieces, of ones."""
    spelling: csr_array | None
    """Pieces × terms. None where the pieces are the terms."""
    scales: Floats
    """1 / √(terms) by row."""

    def times(self, table: Floats) -> Floats:
        by_piece = table if self.spelling is None else self.spelling @ table
        return np.asarray(self.pieces @ by_piece * self.scales[:, None])


class Vocabulary(Document):
    """The key of a group in which a row has many cells: one for each known term of its text."""

    kind: Literal["vocabulary"] = "vocabulary"
    name: str
    unit: TextUnit
    terms: tuple[str, ...]
    """The commonest first."""

    @property
    def size(self) -> int:
        return len(self.terms) + 1

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.name,)

    @cached_property
    def positions(self) -> dict[str, int]:
        return {term: code for code, term in enumerate(self.terms)}

    def label(self, code: int) -> str:
        """A word or a pair as it would be written. In an n-gram, `_` is an end of the word."""
        term = self.terms[code]
        return _NO_SPACE.sub("", term) if self.unit == "words" else term.replace(" ", "_")

    def codes(self, frame: Frame) -> Codes:
        raise TypeError("A text has many terms in a row, so it cannot be crossed or located.")

    def bag(self, frame: Frame) -> Bag:
        """It has a last column with no entries, as every keyed group has one for UNSEEN."""
        folded = (fold_text(text or "") for text in frame.texts(self.name).tolist())
        if self.unit == "words":
            position = self.positions.get
            found, starts = _numbered(folded, "words", lambda own: map(position, own, repeat(-1)))
            lengths = np.diff(starts).clip(min=1)
            return Bag(_ones(found, starts, self.size), None, 1 / np.sqrt(lengths))
        pieces, runs = _runs(folded)
        hashes, order = self._hashes
        found = np.empty((len(runs.text), LONGEST_GRAM), np.int32)
        for size, (own, is_gram) in enumerate(runs.grams()):
            nearest = hashes.searchsorted(own).clip(max=len(hashes) - 1)
            found[:, size] = np.where(is_gram & (hashes[nearest] == own), order[nearest], -1)
        spelling = _ones(found.ravel(), LONGEST_GRAM * runs.starts, self.size)
        lengths = (pieces @ (LONGEST_GRAM * (np.diff(runs.starts) - 2))).clip(min=1)
        return Bag(pieces, spelling, 1 / np.sqrt(lengths))

    @cached_property
    def _hashes(self) -> tuple[Hashes, Codes]:
        """Of the n-grams, in increasing order, and the term that each belongs to."""
        sizes = np.fromiter(map(len, self.terms), np.intp)
        hashes = np.array([*_gram_hashes("".join(self.terms))])[sizes - 1, sizes.cumsum() - sizes]
        order = hashes.argsort()
        return hashes[order], order


@dataclass(frozen=True)
class _Runs:
    """Runs of characters, end to end, each with its own space on either side."""

    text: str
    starts: Codes

    def grams(self) -> Iterator[tuple[Hashes, Mask]]:
        """For each size: the hash at each position, and whether it is among `character_grams`."""
        room = self.starts[1:].repeat(np.diff(self.starts)) - np.arange(len(self.text))
        for size, hashes in enumerate(_gram_hashes(self.text), 1):
            yield hashes, room >= size if size > 1 else hashes != ord(" ")


def _gram_hashes(text: str) -> Iterator[Hashes]:
    """Polynomial hashes in 64 bits, which spare making a string of every n-gram."""
    padded = (text + " " * LONGEST_GRAM).encode("utf-32-le", "surrogatepass")
    points, hashes = np.frombuffer(padded, np.uint32), np.zeros(len(text), np.uint64)
    for offset in range(LONGEST_GRAM):
        hashes = hashes * _MULTIPLIER + points[offset : offset + len(text)]
        yield hashes


def _runs(folded: Iterable[str]) -> tuple[csr_array, _Runs]:
    """Rows × distinct runs, and those runs."""
    distinct = defaultdict[str, int](count().__next__)
    found, starts = _numbered(folded, "characters", lambda own: map(distinct.__getitem__, own))
    bounds = np.cumsum([0, *(len(run) + 2 for run in distinct)])
    return _ones(found, starts, len(distinct)), _Runs("".join(map(" {} ".format, distinct)), bounds)


def _numbered(
    folded: Iterable[str], unit: TextUnit, number: Callable[[Iterable[str]], Iterable[int]]
) -> tuple[Codes, Codes]:
    """The number of each piece of each text, and where each text's begin."""
    found: list[int] = []
    starts = [0]
    for text in folded:
        found += number(text_pieces(text, unit))
        starts.append(len(found))
    return np.array(found, np.int32), np.array(starts)


def _ones(columns: Codes, starts: Codes, width: int) -> csr_array:
    """A column of -1 is left out."""
    known = np.flatnonzero(columns >= 0)
    parts = np.ones(len(known)), columns[known], known.searchsorted(starts).astype(np.int32)
    return csr_array(parts, shape=(len(starts) - 1, width))


def common_terms(texts: Iterable[str | None], unit: TextUnit) -> list[str]:
    """The terms that different texts share, those in the most texts first.

    A model gets shared, so it must not quote what one person wrote, even if they sent it twice.
    """
    folded = dict.fromkeys(fold_text(text) for text in texts if text)
    if unit == "words":
        counts = Counter(chain.from_iterable(text_pieces(text, unit) for text in folded))
    else:
        counts = Counter(dict(_shared_grams(*_runs(folded))))
    shared = [term for term, times in counts.items() if times > 1]
    return sorted(shared, key=counts.__getitem__, reverse=True)


def _shared_grams(pieces: csr_array, runs: _Runs) -> Iterator[tuple[str, int]]:
    """Each n-gram that is in several texts, and in how many."""
    for size, (hashes, is_gram) in enumerate(runs.grams(), 1):
        distinct, found = np.unique(hashes, return_inverse=True)
        places = np.empty(len(distinct), np.intp)
        places[found] = np.arange(len(found))
        spelling = _ones(np.where(is_gram, found, -1).astype(np.int32), runs.starts, len(distinct))
        times = np.bincount((pieces @ spelling).indices, minlength=len(distinct))
        shared = np.flatnonzero(times > 1)
        grams = (runs.text[place : place + size] for place in places[shared].tolist())
        yield from zip(grams, times[shared].tolist(), strict=True)


def exactly_summable(coef: Floats) -> Floats:
    """Rounded to one power of two, so that a text's weights give the same sum in any order."""
    _, exponent = np.frexp(np.abs(coef).max(initial=0))
    whole = np.round(np.ldexp(coef, _WEIGHT_BITS - exponent))
    return np.asarray(np.ldexp(whole, exponent - _WEIGHT_BITS))
