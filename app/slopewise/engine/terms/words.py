"""The terms of a text column. A term's value in a row is its count over √(the row's terms).

Unknown terms count towards the length too, so a row's values do not depend on the vocabulary.
A tag's value is 1.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import count, repeat
from typing import Literal

import numpy as np
from scipy.sparse import csr_array

from slopewise.documents import Document
from slopewise.engine.data.sampling import GOLDEN, Hashes
from slopewise.engine.data.table import Codes, Floats, Frame
from slopewise.engine.steps import TextUnit
from slopewise.engine.terms.tokens import HAN_AND_KANA, LONGEST_GRAM, TAG, WORD, fold_text

_NO_SPACE = re.compile(rf"(?<=[{HAN_AND_KANA}]) (?=[{HAN_AND_KANA}])")


@dataclass(frozen=True)
class Bag:
    """Term counts as `pieces @ spelling`. Rows share their words, so each is spelt only once."""

    pieces: csr_array
    """Rows × pieces, of ones."""
    spelling: csr_array | None
    """Pieces × terms. None where the pieces are the terms."""
    scales: Floats
    """1 / √(terms) by row, or 1 for tags."""

    def times(self, table: Floats) -> Floats:
        by_piece = table if self.spelling is None else self.spelling @ table
        return np.asarray(self.pieces @ by_piece * self.scales[:, None])


class Vocabulary(Document):
    """The terms of one text column that a model knows."""

    kind: Literal["vocabulary"] = "vocabulary"
    name: str
    unit: TextUnit
    terms: tuple[str, ...]
    """The commonest first."""
    composed: bool = False
    """Whether folding joins kana to their marks, and knows Turkish, Tibetan and Ethiopic."""

    @cached_property
    def positions(self) -> dict[str, int]:
        return {term: code for code, term in enumerate(self.terms)}

    def label(self, code: int) -> str:
        """Writes a word or a pair as a person would. In an n-gram, `_` is an end of the word."""
        term = self.terms[code]
        if self.unit == "characters":
            return term.replace(" ", "_")
        return _NO_SPACE.sub("", term) if self.unit == "words" else term

    def as_text(self, code: int) -> str:
        """Returns a text that consists of this term."""
        return self.terms[code].strip() if self.unit == "characters" else self.label(code)

    def bag(self, frame: Frame) -> Bag:
        """Counts the rows' terms. The last column is empty, and stands where UNSEEN does."""
        width = len(self.terms) + 1
        folded = (fold_text(text or "", self.composed) for text in frame.texts(self.name).tolist())
        if self.unit != "characters":
            pieces, words = _SPLITTERS[self.unit](folded)
            names = words.names(np.arange(pieces.shape[1]))
            codes = np.fromiter(map(self.positions.get, names, repeat(-1)), np.int32)
            lengths = np.diff(pieces.indptr).clip(min=1)
            known = _ones(codes[pieces.indices], pieces.indptr, width)
            scales = np.ones(len(lengths)) if self.unit == "tags" else 1 / np.sqrt(lengths)
            return Bag(known, None, scales)
        pieces, runs = _runs(folded)
        hashes, order = self._hashes
        found = np.full((len(runs.text), LONGEST_GRAM), -1, np.int32)
        for size, (places, distinct, which) in enumerate(runs.grams()):
            nearest = hashes.searchsorted(distinct).clip(max=len(hashes) - 1)
            found[places, size] = np.where(hashes[nearest] == distinct, order[nearest], -1)[which]
        spelling = _ones(found.ravel(), LONGEST_GRAM * runs.starts, width)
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

    def grams(self) -> Iterator[tuple[Codes, Hashes, Codes]]:
        """Yields, by size, where the n-grams start, their distinct hashes, and which each has."""
        room = self.starts[1:].repeat(np.diff(self.starts)) - np.arange(len(self.text))
        for size, hashes in enumerate(_gram_hashes(self.text), 1):
            places = np.flatnonzero(room >= size if size > 1 else hashes != ord(" "))
            yield places, *np.unique(hashes[places], return_inverse=True)


@dataclass(frozen=True)
class _WordsAndPairs:
    """Distinct words, and then distinct pairs. A pair is a number until its name is needed."""

    words: list[str]
    pairs: Codes
    """The first word's number × the count of words + the second's."""

    def names(self, pieces: Codes) -> list[str]:
        """Returns the names of those pieces, which are in increasing order."""
        words, first_pair = np.array(self.words, object), pieces.searchsorted(len(self.words))
        pairs = np.divmod(self.pairs[pieces[first_pair:] - len(words)], len(words))
        joined = map(" ".join, zip(*(words[side].tolist() for side in pairs), strict=True))
        return [*words[pieces[:first_pair]].tolist(), *joined]


def _gram_hashes(text: str) -> Iterator[Hashes]:
    """Yields polynomial hashes in 64 bits, which spare making a string of every n-gram."""
    padded = (text + " " * LONGEST_GRAM).encode("utf-32-le", "surrogatepass")
    points, hashes = np.frombuffer(padded, np.uint32), np.zeros(len(text), np.uint64)
    for offset in range(LONGEST_GRAM):
        hashes = hashes * GOLDEN + points[offset : offset + len(text)]
        yield hashes


def _runs(folded: Iterable[str]) -> tuple[csr_array, _Runs]:
    """Returns rows × distinct runs, and those runs."""
    runs, found, starts = _numbered(folded, str.split)
    bounds = np.cumsum([0, *(len(run) + 2 for run in runs)])
    return _once_each(found, starts, len(runs)), _Runs("".join(map(" {} ".format, runs)), bounds)


def _words(folded: Iterable[str]) -> tuple[csr_array, _WordsAndPairs]:
    """Returns rows × distinct words and pairs, and those."""
    words, found, starts = _numbered(folded, WORD.findall)
    seconds = np.delete(np.arange(len(found) + 1), starts)
    keys = found[seconds - 1].astype(np.int64) * len(words) + found[seconds]
    pairs, which = np.unique(keys, return_inverse=True)
    pieces = np.full((len(found), 2), -1, np.int32)
    pieces[:, 0], pieces[seconds, 1] = found, len(words) + which
    return _once_each(pieces.ravel(), 2 * starts, len(words) + len(pairs)), _WordsAndPairs(
        words, pairs
    )


def _tags(folded: Iterable[str]) -> tuple[csr_array, _WordsAndPairs]:
    """Returns rows × distinct tags, and those. Their order means nothing, so they make no pairs."""
    tags, found, starts = _numbered(folded, TAG.findall)
    return _once_each(found, starts, len(tags)), _WordsAndPairs(tags, np.empty(0, np.intp))


_SPLITTERS = {"words": _words, "tags": _tags}


def _numbered(
    folded: Iterable[str], split: Callable[[str], list[str]]
) -> tuple[list[str], Codes, Codes]:
    """Returns the distinct parts, each part's number in turn, and where each text's begin."""
    distinct = defaultdict[str, int](count().__next__)
    found: list[int] = []
    starts = [0]
    for parts in map(split, folded):
        found += map(distinct.__getitem__, parts)
        starts.append(len(found))
    return list(distinct), np.fromiter(found, np.int32, len(found)), np.array(starts)


def _once_each(columns: Codes, starts: Codes, width: int) -> csr_array:
    """Returns 1 where a row has a piece, however often, as in `text_pieces`."""
    ones = _ones(columns, starts, width)
    ones.sum_duplicates()
    ones.data[:] = 1
    return ones


def _ones(columns: Codes, starts: Codes, width: int) -> csr_array:
    """Returns a sparse matrix of ones, from each row's columns. A column of −1 is left out."""
    known = np.flatnonzero(columns >= 0)
    parts = np.ones(len(known)), columns[known], known.searchsorted(starts).astype(np.int32)
    return csr_array(parts, shape=(len(starts) - 1, width))


def common_terms(texts: Iterable[str | None], unit: TextUnit) -> list[str]:
    """Returns the terms that different texts share, those in the most texts first.

    A model gets shared, so it must not quote what one person wrote, even if they sent it twice.
    """
    folded = dict.fromkeys(fold_text(text, composed=True) for text in texts if text)
    terms, times = (
        _shared_grams(*_runs(folded))
        if unit == "characters"
        else _shared_words(*_SPLITTERS[unit](folded))
    )
    return [terms[code] for code in np.argsort(-times, kind="stable").tolist()]


def _shared_words(pieces: csr_array, words: _WordsAndPairs) -> tuple[list[str], Codes]:
    """Returns the words and pairs that are in several texts, and in how many."""
    times = np.bincount(pieces.indices)
    shared = np.flatnonzero(times > 1)
    return words.names(shared), times[shared]


def _shared_grams(pieces: csr_array, runs: _Runs) -> tuple[list[str], Codes]:
    """Returns the n-grams that are in several texts, and in how many."""
    grams, counts, text = list[str](), [], runs.text
    for size, (places, distinct, which) in enumerate(runs.grams(), 1):
        examples = np.empty(len(distinct), np.intp)
        examples[which] = places
        spelling = _ones(which.astype(np.int32), places.searchsorted(runs.starts), len(distinct))
        times = np.bincount((pieces @ spelling).indices, minlength=len(distinct))
        grams += [text[place : place + size] for place in examples[times > 1].tolist()]
        counts.append(times[times > 1])
    return grams, np.concatenate(counts)
