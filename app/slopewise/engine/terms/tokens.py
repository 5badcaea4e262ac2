"""Splits a text into terms. Exports carry this source, so it needs only the standard library.

A text is a set of pieces, and each piece spells some terms:

    unit         pieces                                  each spells
    words        words, and pairs of neighbouring words  itself
    characters   runs between spaces                     its n-grams, of 1 to 4 characters
    tags         the items of a list, as in `wifi|pool`  itself

A stored model depends on every rule here, so a change needs a flag in the model, as `composed` is.
"""

import math
import re
import unicodedata
from itertools import pairwise

MOST_CHARACTERS = 50_000
"""The rest of a longer text is not read."""
LONGEST_GRAM = 4

# Listed by block, since `\w` would break a Hindi or a Thai word at each vowel mark.
_SYMBOLS = (
    r"!-/:-@\[-`{-~\u00a1-\u00bf\u060c\u061b\u061f\u0964\u0965\u2000-\u2bff\u3000-\u303f"
    r"\ufe00-\ufe0f\U0001f000-\U0001faff"
)
HAN_AND_KANA = r"\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
# A symbol is a word of its own, and so is each character of Chinese and Japanese.
WORD = re.compile(rf"[^\s{_SYMBOLS}{HAN_AND_KANA}]+(?:'[a-z]+)?|\S")
# Lists are also saved with brackets and quotes around their items.
_NO_TAG = r'|;,"\[\]{}'
TAG = re.compile(rf"[^\s'{_NO_TAG}](?:[^{_NO_TAG}]*[^\s'{_NO_TAG}])?")


class _Foldings(dict[int, str]):
    """What each code point folds to, worked out when it is first met."""

    def __missing__(self, point: int) -> str:
        folded = unicodedata.normalize("NFKC", chr(point)).casefold()
        return self.setdefault(point, folded) if len(self) < 20_000 else folded


FOLDINGS = _Foldings({ord("\N{RIGHT SINGLE QUOTATION MARK}"): "'"})
# Turkish pairs I with a dotless i. Tibetan and Ethiopic have their own spaces and stops.
_COMPOSED_FOLDINGS = _Foldings(
    FOLDINGS
    | dict.fromkeys((0x130, 0x131), "i")
    | dict.fromkeys((0xF0B, 0xF0C, 0x1361), " ")
    | dict(zip((0xF0D, 0xF0E, *range(0x1362, 0x1368)), "...,;::?", strict=True))
)
# Half-width kana write their voicing as a second character, and lowering leaves a dot over an i.
_MARKED = re.compile(r"[\u3040-\u30ff][\u3099\u309a]|i\u0307")


def fold_text(text: str, composed: bool) -> str:
    """Removes case and width. Folding by character lets a term be traced back to its place."""
    text = text[:MOST_CHARACTERS]
    if text.isascii():
        return text.lower()
    if not composed:
        return text.translate(FOLDINGS)[:MOST_CHARACTERS]
    return _MARKED.sub(_as_one, text.translate(_COMPOSED_FOLDINGS))[:MOST_CHARACTERS]


def _as_one(marked: re.Match[str]) -> str:
    return unicodedata.normalize("NFC", marked[0])[0]


def folded_places(text: str, composed: bool) -> list[tuple[int, int]]:
    """Returns the start and the end of what each character of the folded text came from."""
    text, foldings = text[:MOST_CHARACTERS], _COMPOSED_FOLDINGS if composed else FOLDINGS
    places = [(at, at + 1) for at, character in enumerate(text) for _ in foldings[ord(character)]]
    marked = _MARKED.finditer(text.translate(foldings)) if composed else ()
    for first in reversed([pair.start() for pair in marked]):
        places[first : first + 2] = [(places[first][0], places[first + 1][1])]
    return places


def text_pieces(folded: str, unit: str) -> dict[str, None]:
    """Returns each piece once, so that saying a thing again adds nothing."""
    if unit == "characters":
        return dict.fromkeys(folded.split())
    if unit == "tags":
        return dict.fromkeys(TAG.findall(folded))
    words = WORD.findall(folded)
    return dict.fromkeys([*words, *map(" ".join, pairwise(words))])


def character_grams(piece: str) -> list[str]:
    """Returns n-grams, shortest first and then left to right. A space marks each end of a piece."""
    padded = f" {piece} "
    twos = list(map(str.__add__, padded, padded[1:]))
    return [*piece, *twos, *map(str.__add__, twos, padded[2:]), *map(str.__add__, twos, twos[2:])]


def text_terms(text: str | None, unit: str, composed: bool = True) -> list[str]:
    pieces = text_pieces(fold_text(text or "", composed), unit)
    if unit != "characters":
        return list(pieces)
    return [gram for piece in pieces for gram in character_grams(piece)]


def term_value(terms: int, unit: str) -> float:
    """Returns the value of each term. A long text dilutes its words, but a tag counts whole."""
    return 1 if unit == "tags" else 1 / math.sqrt(terms or 1)
