"""Columns of free text or of tags: how one is recognised, and a view that reads them as strings."""

import re
import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from slopewise.engine.data.table import BLOCK_ROWS, Column, Floats, Frame, Table, Texts, View

_SAMPLE = 300
_JUDGED_CHARACTERS = 300
# Thai, Lao, Myanmar, Khmer, kana and Han, which put no spaces between words.
_UNSPACED = re.compile(r"[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]")
_CHARACTERS_IN_A_WORD = 2
# Tibetan and Ethiopic put a mark of their own there.
_WORD_MARK = re.compile(r"[\u0f0b\u0f0c\u1361]")
_BETWEEN_TAGS = re.compile(r"[|;,]")
_FEWEST_LISTS = 30
_MOST_WORDS_IN_A_TAG = 3
# Each is the least: different values, their share of the rows that have one, and words in a value.
_KINDS_OF_TEXT = (
    (4, 0.9, 3.0),  # A handful of sentences
    (20, 0.9, 2.5),  # Short titles, which would otherwise be left out as identifiers
    (20, 0.25, 3.5),
    (200, 0.0, 5.0),  # Stock sentences
)
_SENTENCE_WORDS, _UNSEEN_SHARE = 5.0, 0.15
_FINGERPRINTED_ROWS = 10_000


def is_free_text(column: Column, table: Table) -> bool:
    """Whether its values are prose. The more they repeat, the more words that takes."""
    share = column.distinct / max(table.rows - column.missing, 1)
    needed = [
        n for values, part, n in _KINDS_OF_TEXT if column.distinct >= values and share >= part
    ]
    if column.type != "category" or not needed:
        return False
    levels = table.some_levels(column.name, _SAMPLE)
    # ASCII has no more words than runs between spaces, and those are far quicker to count.
    if all(map(str.isascii, levels)) and fmean(len(x.split()) for x in levels) < min(needed):
        return False
    words = fmean(map(_word_count, levels))
    return words >= min(needed) and (words >= _SENTENCE_WORDS or not _recurs(column, table, share))


def _recurs(column: Column, table: Table, share: float) -> bool:
    """Whether a new row will nearly always have a known value, as with the names of colleges.

    Each such value is better served by a weight of its own than by its words. The chance of an
    unseen value is about the share of rows whose value occurs once (Good and Turing).
    """
    if share > 0.5:
        return False
    counts = Counter(filter(None, table.texts(column.name, 0, min(table.rows, BLOCK_ROWS))))
    return sum(count == 1 for count in counts.values()) < _UNSEEN_SHARE * counts.total()


def is_tag_list(column: Column, table: Table) -> bool:
    """Whether the values are many different lists of the same few short items, as `wifi|pool` is.

    The parts of a name, an address or a path repeat too, but each keeps to its own position.
    """
    if column.type != "category" or column.distinct < _FEWEST_LISTS:
        return False
    lists = [
        [tag.strip(" \"'[]{}") for tag in _BETWEEN_TAGS.split(level[: 10 * _JUDGED_CHARACTERS])]
        for level in table.some_levels(column.name, _SAMPLE)
    ]
    if sum(len(tags) > 2 for tags in lists) < len(lists) / 10:
        return False
    uses = Counter(tag for tags in lists for tag in tags)
    positions = Counter(tag for _, tag in {pair for tags in lists for pair in enumerate(tags)})
    moving = [tag for tag in uses.elements() if positions[tag] > 1]
    is_named = fmean(any(map(str.isalpha, tag)) for tag in uses.elements()) > 0.5
    return (
        is_named
        and column.distinct > len(uses)
        and len(moving) > 0.7 * uses.total()
        and fmean(map(_word_count, moving)) <= _MOST_WORDS_IN_A_TAG
    )


def _word_count(text: str) -> float:
    """Counts words. A run with a digit in it is a code, and a URL is one run however long."""
    spaced, unspaced = _UNSPACED.subn(" ", _WORD_MARK.sub(" ", text[:_JUDGED_CHARACTERS]))
    runs = [run for run in spaced.split() if not any(map(str.isdigit, run))]
    return sum(any(map(str.isalpha, run)) for run in runs) + unspaced / _CHARACTERS_IN_A_WORD


def typical_bytes(table: Table, name: str) -> int:
    """Returns about the mean size of a column's values. One huge value would not be typical."""
    levels = table.some_levels(name, _SAMPLE)
    sizes = sorted(len(level.encode(errors="replace")) for level in levels)
    return 1 + round(fmean(sizes[:-1] or sizes or [0]))


def fingerprints(texts: Texts) -> Floats:
    """Returns a number for each text that is the same in every process, or NaN for none."""
    encoded = (None if text is None else text.encode(errors="replace") for text in texts)
    sums = (np.nan if b is None else zlib.crc32(b) << 21 ^ zlib.adler32(b) for b in encoded)
    return np.fromiter(sums, np.float64, len(texts))


@dataclass(frozen=True)
class TextTable(View):
    """A table whose frames hold these columns as strings, so nothing lists all their values."""

    names: frozenset[str]
    fingerprinted: bool = False
    """Whether to hold `fingerprints` instead, for a reader that asks only which rows are equal."""

    @property
    def columns(self) -> Sequence[Column]:
        return self.table.columns

    def read(self, names: Sequence[str], start: int, stop: int) -> Frame:
        frame = self.table.read([name for name in names if name not in self.names], start, stop)
        read = self._fingerprints if self.fingerprinted else self.texts
        texts = {name: read(name, start, stop) for name in names if name in self.names}
        return Frame(frame.rows, {**frame.values, **texts}, frame.levels)

    def _fingerprints(self, name: str, start: int, stop: int) -> Floats:
        starts = range(start, stop, _FINGERPRINTED_ROWS)
        parts = (self.texts(name, at, min(at + _FINGERPRINTED_ROWS, stop)) for at in starts)
        return np.concatenate([*map(fingerprints, parts)])
