"""A text's contribution taken apart: what each of its words adds, and where that word stands.

A term's weight is spread evenly over the characters that it covers, in every place where it occurs.
A word then takes what fell on its own characters, less an equal share of an average text's score.
So the words add up to their column's contribution, and an ordinary word is near zero.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise, repeat
from math import sqrt

import numpy as np

from slopewise.engine.data.table import Codes, Floats, Frame
from slopewise.engine.model import Model
from slopewise.engine.terms.text_group import TextGroup
from slopewise.engine.terms.tokens import (
    LONGEST_GRAM,
    TAG,
    WORD,
    character_grams,
    fold_text,
    folded_places,
)

MOST_WORDS = 50
"""Of one text, those that matter most."""
_LONGER_GRAMS = range(2, LONGEST_GRAM + 1)

Span = tuple[int, int]


@dataclass(frozen=True)
class WordEffect:
    column: str
    word: str
    """As it is first written in the text."""
    contribution: float
    """What it adds to the raw score, or to the predicted class's, against an average text."""
    spans: tuple[Span, ...]
    """Its starts and ends, in code points of the text once trimmed and in Unicode NFC."""


def word_effects(model: Model, frame: Frame) -> list[list[WordEffect]] | None:
    """Returns each row's words, the largest first, or None for a model that reads no text."""
    by_column = defaultdict[str, list[TextGroup]](list)
    for group in model.groups:
        if isinstance(group, TextGroup):
            by_column[group.vocabulary.name].append(group)
    if not by_column:
        return None
    outputs = model.scores(frame).argmax(axis=1).tolist()
    rows: list[list[WordEffect]] = [[] for _ in outputs]
    for name, groups in by_column.items():
        spreaders = [[_Spreader(g, output) for g in groups] for output in range(len(model.base))]
        for found, text, output in zip(rows, frame.texts(name), outputs, strict=True):
            effects = _effects(name, text or "", spreaders[output])
            found += sorted(effects, key=_size, reverse=True)[:MOST_WORDS]
    return [sorted(found, key=_size, reverse=True) for found in rows]


def _size(effect: WordEffect) -> float:
    return abs(effect.contribution)


def _effects(name: str, text: str, spreaders: Sequence["_Spreader"]) -> Iterator[WordEffect]:
    composed = spreaders[0].vocabulary.composed
    folded = fold_text(text, composed)
    # Folding moves no character of ASCII.
    origins = None if text.isascii() else folded_places(text, composed)
    pattern = TAG if all(each.vocabulary.unit == "tags" for each in spreaders) else WORD
    words = list(map(re.Match.span, pattern.finditer(folded)))
    by_character = sum(each.spread(folded, words) for each in spreaders)
    running = [0.0, *np.cumsum(by_character).tolist()]
    places = defaultdict[str, list[Span]](list)
    for start, end in words:
        places[folded[start:end]].append((start, end))
    usual = sum(each.usual for each in spreaders) / (len(words) or 1)
    for found in places.values():
        contribution = sum([running[end] - running[start] - usual for start, end in found])
        spans = [(origins[a][0], origins[b - 1][1]) for a, b in found] if origins else found
        if contribution:
            yield WordEffect(name, text[slice(*spans[0])], contribution, tuple(spans))


class _Spreader:
    """Spreads what one group adds to one output over the characters of texts."""

    def __init__(self, group: TextGroup, output: int) -> None:
        self.vocabulary, self.usual = group.vocabulary, float(group.mean[output])
        self._table = group.table[:, output]
        self._pieces: dict[str, Floats] = {}

    def spread(self, folded: str, words: Sequence[Span]) -> Floats:
        """Returns a share for each character of the folded text."""
        shares = np.zeros(len(folded))
        if self.vocabulary.unit == "tags":
            tags = {match.start(): match[0] for match in TAG.finditer(folded)}
            listed, times = list(tags.values()), Counter(tags.values())
            shares[list(tags)] = self._weights(listed) / [times[tag] for tag in listed]
            return shares
        if self.vocabulary.unit == "words":
            singles = [folded[start:end] for start, end in words]
            terms = [*singles, *map(" ".join, pairwise(singles))]
            times = Counter(terms)
            each = self._weights(terms) / [times[term] for term in terms]
            own, halves = each[: len(words)], each[len(words) :] / 2
            own[1:] += halves
            own[:-1] += halves
            shares[[start for start, _ in words]] = own
            return shares / sqrt(len(times) or 1)
        pieces, end = folded.split(), 0
        times = Counter(pieces)
        for piece in pieces:
            start = folded.index(piece, end)
            end, own = start + len(piece), self._over_characters(piece)
            shares[start:end] = own if times[piece] == 1 else own / times[piece]
        return shares / sqrt(LONGEST_GRAM * sum(map(len, times)) or 1)

    def _weights(self, terms: Sequence[str]) -> Floats:
        # An unknown term takes the last row, which is zero.
        return self._table[list(map(self.vocabulary.positions.get, terms, repeat(-1)))]

    def _over_characters(self, piece: str) -> Floats:
        """Texts share most of their pieces, so each is worked out once."""
        if piece not in self._pieces:
            grams, characters, parts = _coverage(len(piece))
            weights = self._weights(character_grams(piece))[grams] * parts
            self._pieces[piece] = np.bincount(characters, weights).astype(float, copy=False)
        return self._pieces[piece]


@lru_cache(maxsize=32)
def _coverage(length: int) -> tuple[Codes, Codes, Floats]:
    """Pairs each of a piece's `character_grams` with each character under it, and gives its share.

    The space at an end counts as the character there.
    """
    starts = [np.arange(length), *(np.arange(-1, length + 2 - size) for size in _LONGER_GRAMS)]
    sizes = np.repeat([1, *_LONGER_GRAMS], list(map(len, starts)))
    grams, offsets = np.nonzero(np.arange(LONGEST_GRAM) < sizes[:, None])
    return grams, (np.concatenate(starts)[grams] + offsets).clip(0, length - 1), 1 / sizes[grams]
