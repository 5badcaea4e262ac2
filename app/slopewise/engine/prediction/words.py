"""A text's contribution taken apart: what each of its words adds, and where that word stands.

A term's weight is spread evenly over the characters that it covers, in every place where it occurs.
A word then takes what fell on its own characters, less an equal share of an average text's score.
So the words add up to their column's contribution, and an ordinary word is near zero.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from heapq import nlargest
from itertools import pairwise
from math import sqrt

import numpy as np

from slopewise.engine.data.table import Floats, Frame
from slopewise.engine.model import Model
from slopewise.engine.terms.groups import Group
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
    by_column = defaultdict[str, list[Group]](list)
    for group in model.groups:
        if group.vocabulary:
            by_column[group.vocabulary.name].append(group)
    if not by_column:
        return None
    outputs = model.scores(frame).argmax(axis=1).tolist()
    rows: list[list[WordEffect]] = [[] for _ in outputs]
    for name, groups in by_column.items():
        for found, text, output in zip(rows, frame.texts(name), outputs, strict=True):
            found += nlargest(MOST_WORDS, _effects(name, text or "", groups, output), _size)
    return [sorted(found, key=_size, reverse=True) for found in rows]


def _size(effect: WordEffect) -> float:
    return abs(effect.contribution)


def _effects(name: str, text: str, groups: Sequence[Group], output: int) -> Iterator[WordEffect]:
    keys = [group.vocabulary for group in groups if group.vocabulary]
    folded, origins = fold_text(text, keys[0].composed), folded_places(text, keys[0].composed)
    pattern = TAG if all(key.unit == "tags" for key in keys) else WORD
    words = [match.span() for match in pattern.finditer(folded)]
    by_character = sum(_spread(group, output, folded, words) for group in groups)
    running = np.append(0, by_character).cumsum().tolist()
    places = defaultdict[str, list[Span]](list)
    for start, end in words:
        places[folded[start:end]].append((start, end))
    usual = sum(group.mean[output] for group in groups) / (len(words) or 1)
    for found in places.values():
        contribution = sum(running[end] - running[start] - usual for start, end in found)
        spans = tuple((origins[start][0], origins[end - 1][1]) for start, end in found)
        if contribution:
            yield WordEffect(name, text[slice(*spans[0])], contribution, spans)


def _spread(group: Group, output: int, folded: str, words: Sequence[Span]) -> Floats:
    """Returns what one group adds to the score, by character of the folded text."""
    key, shares = group.vocabulary, np.zeros(len(folded))
    assert key is not None

    def weights(terms: Sequence[str]) -> Floats:
        # An unknown term takes the last row, which is zero.
        return group.table[[key.positions.get(term, -1) for term in terms], output]

    if key.unit == "tags":
        tags = {match.start(): match[0] for match in TAG.finditer(folded)}
        listed, times = list(tags.values()), Counter(tags.values())
        shares[list(tags)] = weights(listed) / [times[tag] for tag in listed]
        return shares
    if key.unit == "words":
        singles = [folded[start:end] for start, end in words]
        terms = [*singles, *map(" ".join, pairwise(singles))]
        times = Counter(terms)
        each = weights(terms) / [times[term] for term in terms]
        own, halves = each[: len(words)], each[len(words) :] / 2
        own[1:] += halves
        own[:-1] += halves
        shares[[start for start, _ in words]] = own
        return shares / sqrt(len(times) or 1)
    starts, end = defaultdict[str, list[int]](list), 0
    for piece in folded.split():
        starts[piece].append(folded.index(piece, end))
        end = starts[piece][-1] + len(piece)
    for piece, found in starts.items():
        spread = _over_characters(weights(character_grams(piece)), len(piece)) / len(found)
        for start in found:
            shares[start : start + len(piece)] = spread
    return shares / sqrt(LONGEST_GRAM * sum(map(len, starts)) or 1)


def _over_characters(weights: Floats, length: int) -> Floats:
    """Spreads the weights of a piece's `character_grams`. An end's goes to the character there."""
    ones, *longer = np.split(weights, [length, 2 * length + 1, 3 * length + 1])
    padded = np.zeros(length + 2)
    for size, own in enumerate(longer, 2):
        for offset in range(size):
            padded[offset : offset + len(own)] += own / size
    padded[1] += padded[0]
    padded[-2] += padded[-1]
    return ones + padded[1:-1]
