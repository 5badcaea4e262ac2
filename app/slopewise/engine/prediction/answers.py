"""What a model says about some rows, held by column until it is written out."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from slopewise.engine.data.target import label_text
from slopewise.engine.prediction.census import Counts
from slopewise.engine.prediction.explain import Explanation
from slopewise.engine.prediction.reasons import Reasons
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
    reasons: Reasons | None = None
    warnings: Mapping[int, Sequence[RowWarning]] = field(default_factory=dict)
    """By row, for the rows that have any."""
    counts: Counts | None = None
    """The rows in each cell of the model's Census. The one-row path gives `positions` instead."""
    positions: Sequence[int] = ()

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
        if self.reasons is not None:
            for record, reasons in zip(records, self.reasons.records(), strict=True):
                record["reasons"] = reasons
        for row, record in enumerate(records):
            record["warnings"] = self.warnings.get(row, ())
        return records

    def columns(self) -> dict[str, Sequence[Any]]:
        """The same as flat columns, for a table."""
        values = list(map(label_text, self.values)) if self.classes else self.values
        columns: dict[str, Sequence[Any]] = {"prediction": values}
        names = [f"probability_{label}" for label in self.classes]
        columns.update(zip(names, zip(*self.probabilities, strict=True), strict=True))
        columns.update(zip(("lower", "upper"), zip(*self.limits, strict=True), strict=False))
        if self.explanation is not None:
            columns.update(self.explanation.columns())
        if self.reasons is not None:
            columns.update(self.reasons.columns())
        columns["warnings"] = [
            " ".join(f"{found.code}: {found.message}" for found in self.warnings.get(row, ()))
            for row in range(len(self.values))
        ]
        return columns

    def warning_counts(self) -> Counter[str]:
        return Counter(warning.code for found in self.warnings.values() for warning in found)
