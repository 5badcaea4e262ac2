"""A text's terms as a kind of training group, which holds all that sets them apart in a fit."""

from collections.abc import Sequence

import numpy as np

from slopewise.documents import Finding
from slopewise.engine.data.table import Floats
from slopewise.engine.terms.groups import Terms, TrainingGroup

# Weights keep this many bits, which leaves room in a float for the sum of a whole text's.
_WEIGHT_BITS = 34


class TextGroup(TrainingGroup):
    """The words, character n-grams or tags of one column. Its only key is a `Vocabulary`."""

    has_own_strength = True
    is_factored = True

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


def unused_texts(drafts: Sequence[Terms], groups: Sequence[Terms]) -> list[Finding]:
    used = {group.columns for group in groups}
    return [
        Finding(
            code="constant_column",
            message=f"No term of {columns[0]!r} is in two different training texts, or the width "
            "limit leaves it no room, so it is unused. Exclude it, or add rows.",
            columns=columns,
        )
        for columns in dict.fromkeys(d.columns for d in drafts if isinstance(d, TextGroup))
        if columns not in used
    ]
