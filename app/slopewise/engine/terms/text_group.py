"""A text as a kind of group. All that sets its terms apart, in a fit and in a model, is here.

A key gives each row one cell. A text has a cell for each word that it holds, so these groups have
no keys, and a vocabulary in their place.
"""

from collections.abc import Callable, Sequence
from itertools import chain, repeat, zip_longest
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field, SerializeAsAny, ValidatorFunctionWrapHandler, WrapValidator

from slopewise.documents import Document, Finding
from slopewise.engine.data.table import Codes, Floats, Frame, Row
from slopewise.engine.terms.groups import Entries, Group, Terms, TrainingGroup
from slopewise.engine.terms.tokens import term_value, text_terms
from slopewise.engine.terms.words import Vocabulary

# Weights keep this many bits, which leaves room in a float for the sum of a whole text's.
_WEIGHT_BITS = 34
# The telling terms are sought among this many of the commonest.
_CANDIDATES = 5_000
MOST_TELLING = 300
"""Of one vocabulary, so that its terms leave room in a summary for the other columns."""


class _StoredVocabulary(Document):
    """A stored text lists its vocabulary first, under `keys`, where other groups list theirs."""

    vocabularies: tuple[Vocabulary] = Field(alias="keys")


class TextTerms(Terms, _StoredVocabulary):
    """The words, character n-grams or tags of one column. Each term is a cell, in that order."""

    keys: ClassVar[tuple[()]] = ()  # type: ignore[misc]

    @property
    def vocabulary(self) -> Vocabulary:
        return self.vocabularies[0]

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.vocabulary.name,)

    def label(self, cell: int) -> str:
        """Names a word as `note:late`, and an n-gram as `note~_lat`."""
        sign = "~" if self.vocabulary.unit == "characters" else ":"
        return f"{self.vocabulary.name}{sign}{self.vocabulary.label(cell)}"

    def cells_by_term(self) -> dict[str, int]:
        """A word's weight cannot be fixed, so no word has a name in a spec."""
        return {}

    def entries(self, frame: Frame) -> Entries:
        bag = self.vocabulary.bag(frame)
        starts = bag.pieces.indptr
        return Entries(bag.pieces.indices, bag.scales.repeat(np.diff(starts)), starts, bag.spelling)


class TextGroup(TextTerms, Group):
    """A text's terms with their fitted weights. The fallback, for an unknown term, is zero."""

    most_in_summary = MOST_TELLING

    def contribution(self, frame: Frame) -> Floats:
        return self.vocabulary.bag(frame).times(self.table)

    def row_weights(
        self, codes: Sequence[Callable[[Row], int]]
    ) -> Callable[[Row], Sequence[float]]:
        """Training rounds the weights so that their sum is exact, in this order as in any."""
        vocabulary, table = self.vocabulary, self.table
        name, unit, position = vocabulary.name, vocabulary.unit, vocabulary.positions.get

        def weights(row: Row) -> Sequence[float]:
            terms = text_terms(row[name], unit, vocabulary.composed)
            cells = np.fromiter(map(position, terms, repeat(-1)), np.intp, len(terms))
            total = table.take(cells, axis=0).sum(axis=0) * term_value(len(terms), unit)
            return list(total.tolist())

        return weights

    def listed_cells(self, groups: Sequence[Group]) -> list[int]:
        """The outputs take turns to list their most telling words. The rest follow by size."""
        telling = [] if self.vocabulary.unit == "characters" else self.telling_cells(groups)
        turns = (cell for turn in zip_longest(*telling) for cell in turn if cell is not None)
        sizes = np.abs(self.table[:-1]).max(axis=1) * np.sqrt(self.shares)
        return list(dict.fromkeys(chain(turns, np.argsort(-sizes, kind="stable").tolist())))

    def telling_cells(self, groups: Sequence[Group]) -> list[list[int]]:
        """Returns the common cells that help each output, best first. One output has up and down.

        A word is judged as a text of its own, since its n-grams carry part of its effect.
        """
        texts = [self.vocabulary.as_text(cell) for cell in range(min(len(self.cells), _CANDIDATES))]
        frame = Frame(len(texts), {self.vocabulary.name: np.array(texts, object)})
        parts = [group.contribution(frame) for group in groups if group.columns == self.columns]
        effects: Floats = np.sum(parts, axis=0)
        sides = effects.T if effects.shape[1] > 1 else np.vstack([effects.T, -effects.T])
        scores = sides * np.sqrt(self.shares[: len(texts)])
        return [
            np.argsort(-own, kind="stable")[: min((own > 0).sum(), MOST_TELLING)].tolist()
            for own in scores
        ]


class TrainingTextGroup(TextTerms, TrainingGroup):
    """A text's terms on their way to being fitted."""

    has_own_strength = True
    is_factored = True

    def most_terms(self, rows: int) -> int:
        return len(self.vocabulary.terms)

    def keyless_cells(self) -> Codes:
        return np.arange(len(self.vocabulary.terms))[:, None]

    @property
    def printed_lines(self) -> int:
        """A word has no line, since its weight depends on the length of its text."""
        return 0

    def with_weights(self, **fitted: Any) -> TextGroup:
        return TextGroup.model_construct(vocabularies=self.vocabularies, cells=self.cells, **fitted)

    def cell_scales(self, shares: Floats, squares: Floats) -> Floats:
        """Scales by TF-IDF, to rows of length 1 on average, so a rare term is penalised less."""
        idf = 1 - np.log(shares.clip(min=1e-12))
        return np.asarray(np.sqrt(squares @ idf**2) / idf)

    def as_stored(self, coef: Floats) -> Floats:
        """Rounds its weights to one power of two, so that they give the same sum in any order."""
        stored, own = coef.copy(), coef[:, self.positions]
        _, exponent = np.frexp(np.abs(own).max(initial=0))
        whole = np.round(np.ldexp(own, _WEIGHT_BITS - exponent))
        stored[:, self.positions] = np.ldexp(whole, exponent - _WEIGHT_BITS)
        stored[:, self.positions.stop] = 0  # An unknown term adds nothing.
        return stored


def _read_as_its_kind(stored: Any, _: ValidatorFunctionWrapHandler) -> Group:
    """Parses a group. A tagged union would too, but would add its tag to every error's path."""
    match stored:
        case {"keys": [{"kind": "vocabulary"}, *_]}:
            return TextGroup.model_validate(stored)
    return Group.model_validate(stored)


StoredGroup = Annotated[SerializeAsAny[Group | TextGroup], WrapValidator(_read_as_its_kind)]
"""A group as a model holds it. Its own class writes it, which is quicker than trying each kind."""


def unused_texts(drafts: Sequence[Terms], groups: Sequence[Terms]) -> list[Finding]:
    used = {group.columns for group in groups}
    return [
        Finding(
            code="constant_column",
            message=f"No term of {columns[0]!r} is in two different training texts, or the width "
            "limit leaves it no room, so it is unused. Exclude it, or add rows.",
            columns=columns,
        )
        for columns in dict.fromkeys(d.columns for d in drafts if isinstance(d, TextTerms))
        if columns not in used
    ]
