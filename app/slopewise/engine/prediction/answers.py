"""What a model says about some rows, held by column until it is written out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from slopewise.engine.prediction.explain import Explanation
from slopewise.engine.prediction.warnings import RowWarning
from slopewise.engine.spec import Label


@dataclass
class Answers:
    values: Sequence[Label]
    classes: Sequence[str] = ()
    """The labels as text."""
    probabilities: Sequence[Sequence[float]] = ()
    """Rows × classes."""
    limits: Sequence[Sequence[float]] = ()
    """Each row's lower and upper limit."""
    explanation: Explanation | None = None
    warnings: Mapping[int, Sequence[RowWarning]] = field(default_factory=dict)
    """By row, for the rows that have any."""

    def records(self) -> list[dict[str, Any]]:
        """One object per row, with only the fields that apply."""
        records: list[dict[str, Any]] = [{"value": value} for value in self.values]
        for record, shares in zip(records, self.probabilities, strict=False):
            record["probabilities"] = dict(zip(self.classes, shares, strict=False))
        for record, limits in zip(records, self.limits, strict=False):
            record["lower"], record["upper"] = limits
        if self.explanation is not None:
            for record, parts in zip(records, self.explanation.records(), strict=True):
                record.update(parts)
        for row, record in enumerate(records):
            record["warnings"] = self.warnings.get(row, ())
        return records
