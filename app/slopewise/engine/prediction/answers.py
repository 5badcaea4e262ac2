"""What a model says about some rows, held by column until it is written out."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from slopewise.engine.data.table import Floats
from slopewise.engine.data.target import Targets
from slopewise.engine.families.metrics import finite
from slopewise.engine.prediction.cells import Categorical, Cells
from slopewise.engine.prediction.explain import Explanation
from slopewise.engine.prediction.histograms import Counts
from slopewise.engine.prediction.reasons import Reasons
from slopewise.engine.prediction.warnings import RowWarning
from slopewise.engine.spec import Label


@dataclass
class Answers:
    values: Targets
    """By row: a number, a cluster, or an index into `classes`."""
    classes: Mapping[str, Label] = field(default_factory=dict)
    """The labels, by their text."""
    probabilities: Floats | None = None
    """Rows × classes."""
    limits: Floats | None = None
    """Each row's lower and upper limit."""
    explanation: Explanation | None = None
    reasons: Reasons | None = None
    points: Floats | None = None
    """Each row's points on a scorecard, and the cut-off."""
    warnings: Mapping[int, Sequence[RowWarning]] = field(default_factory=dict)
    """By row, for the rows that have any."""
    counts: Counts | None = None
    """The rows in each cell of the model's histograms. One row gives `positions` instead."""
    positions: Sequence[int] = ()

    def records(self) -> list[dict[str, Any]]:
        """Returns one object per row, with only the fields that apply."""
        values = self.values.tolist()
        if self.classes:
            values = map(list(self.classes.values()).__getitem__, values)
        records: list[dict[str, Any]] = [{"value": value} for value in values]
        if self.probabilities is not None:
            for record, shares in zip(records, self.probabilities.tolist(), strict=True):
                record["probabilities"] = dict(zip(self.classes, shares, strict=False))
        if self.limits is not None:
            for record, limits in zip(records, self.limits.tolist(), strict=True):
                record["lower"], record["upper"] = limits
        if self.points is not None:
            for record, (points, cut_off) in zip(records, self.points.tolist(), strict=True):
                record["points"], record["cut_off"] = points, finite(cut_off)
        if self.explanation is not None:
            for record, parts in zip(records, self.explanation.records(), strict=True):
                record.update(parts)
        if self.reasons is not None:
            for record, reasons in zip(records, self.reasons.records(), strict=True):
                record["reasons"] = reasons
        for row, record in enumerate(records):
            record["warnings"] = self.warnings.get(row, ())
        return records

    def columns(self, *, as_text: bool, notes: Sequence[str] = ()) -> dict[str, Cells]:
        """Returns the answers as a table's columns. `notes` join the last row's warnings."""
        columns: dict[str, Cells] = {"prediction": np.asarray(self.values)}
        if self.probabilities is not None:
            labels = list(self.classes if as_text else self.classes.values())
            columns["prediction"] = Categorical(labels, np.asarray(self.values))
            names = (f"probability_{label}" for label in self.classes)
            columns.update(zip(names, self.probabilities.T, strict=True))
        if self.limits is not None:
            columns["lower"], columns["upper"] = self.limits.T
        if self.points is not None:
            columns["points"], columns["cut_off"] = self.points.T
        if self.explanation is not None:
            columns.update(self.explanation.columns())
        if self.reasons is not None:
            columns.update(self.reasons.columns())
        said = {
            row: [f"{warning.code}: {warning.message}" for warning in found]
            for row, found in self.warnings.items()
        }
        if notes:
            said.setdefault(len(self.values) - 1, []).extend(notes)
        codes = np.zeros(len(self.values), np.intp)
        codes[list(said)] = range(1, len(said) + 1)
        columns["warnings"] = Categorical([None, *map(" ".join, said.values())], codes)
        return columns

    def warning_counts(self) -> Counter[str]:
        return Counter(warning.code for found in self.warnings.values() for warning in found)
