"""A raw score taken apart: what each effect adds to the score of an average row."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from slopewise.engine.data.table import Floats
from slopewise.engine.data.target import label_text
from slopewise.engine.model import Model
from slopewise.engine.prediction.cells import Categorical, Cells
from slopewise.engine.prediction.words import WordEffect
from slopewise.engine.terms.names import claim_name, effect_names

_WORDS_IN_A_CELL = 5


@dataclass(frozen=True)
class Explanation:
    names: Sequence[str]
    outputs: Sequence[str] | None
    """The classes or clusters, where each has a score of its own."""
    base: Floats
    """By output."""
    contributions: Floats
    """Rows × outputs × names."""
    words: Sequence[Sequence[WordEffect]] | None = None
    """By row, for a model that reads text."""

    def records(self) -> list[dict[str, Any]]:
        base = self._by_output(self.base.tolist())
        records = [
            {
                "base": base,
                "contributions": self._by_output(
                    [dict(zip(self.names, parts, strict=True)) for parts in row]
                ),
            }
            for row in self.contributions.tolist()
        ]
        for record, words in zip(records, self.words or (), strict=False):
            record["words"] = list(map(vars, words))
        return records

    def columns(self) -> dict[str, Cells]:
        """`base` and `contribution_area`, each with `_` and the class where there are several."""
        columns: dict[str, Cells] = {}
        taken: set[str] = set()
        for output, label in enumerate(self.outputs or [""]):
            suffix = f"_{label}" if self.outputs else ""
            columns[f"base{suffix}"] = np.full(len(self.contributions), self.base[output])
            for name, parts in zip(self.names, self.contributions[:, output].T, strict=True):
                columns[claim_name(f"contribution_{name}{suffix}", taken)] = parts
        if self.words is not None:
            texts = [
                " ".join(
                    f"{word.word} ({word.contribution:+.3g})" for word in row[:_WORDS_IN_A_CELL]
                )
                for row in self.words
            ]
            columns["words"] = Categorical(texts, np.arange(len(texts)))
        return columns

    def _by_output(self, items: Sequence[Any]) -> Any:
        return items[0] if self.outputs is None else dict(zip(self.outputs, items, strict=True))


class Explainer:
    def __init__(self, model: Model) -> None:
        self._names = list(effect_names(model.decomposition, model.steps))
        self._base = np.array(model.base)
        for group in model.groups:
            self._base += group.mean
        labels = model.classes or range(len(model.base))
        self._outputs = None if len(model.base) == 1 else list(map(label_text, labels))

    def explain(self, effects: Floats, words: Sequence[Sequence[WordEffect]] | None) -> Explanation:
        """`effects` are effects × rows × outputs."""
        contributions = effects.transpose(1, 2, 0)
        return Explanation(self._names, self._outputs, self._base, contributions, words)
