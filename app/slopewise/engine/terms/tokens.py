"""Splits a text into terms. Exports carry this source, so it needs only the standard library.

A text is a set of pieces, and each piece spells some terms:

    unit         pieces                                  each spells
    words        words, and pairs of neighbouring words  itself
    characters   runs between spaces                     its n-grams, of 1 to 4 characters

A stored model depends on every rule here, so none of them can change.
"""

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


class _Foldings(dict[int, str]):
    """What each code point folds to, worked out when it is first met."""

    def __missing__(self, point: int) -> str:
        folded = unicodedata.normalize("NFKC", chr(point)).casefold()
        return self.setdefault(point, folded) if len(self) < 20_000 else folded


FOLDINGS = _Foldings({ord("\N{RIGHT SINGLE QUOTATION MARK}"): "'"})


def fold_text(text: str) -> str:
    """Without case or width. Folding by character lets a term be traced back to its place."""
    text = text[:MOST_CHARACTERS]
    return text.lower() if text.isascii() else text.translate(FOLDINGS)[:MOST_CHARACTERS]


def text_pieces(folded: str, unit: str) -> dict[str, None]:
    """Each once, so that saying a thing again adds nothing."""
    if unit == "characters":
        return dict.fromkeys(folded.split())
    words = WORD.findall(folded)
    return dict.fromkeys([*words, *map(" ".join, pairwise(words))])


def character_grams(piece: str) -> list[str]:
    """Shortest first, and then from left to right. A space marks each end of the piece."""
    padded = f" {piece} "
    twos = list(map(str.__add__, padded, padded[1:]))
    return [*piece, *twos, *map(str.__add__, twos, padded[2:]), *map(str.__add__, twos, twos[2:])]


def text_terms(text: str | None, unit: str) -> list[str]:
    pieces = text_pieces(fold_text(text or ""), unit)
    if unit == "words":
        return list(pieces)
    return [gram for piece in pieces for gram in character_grams(piece)]
