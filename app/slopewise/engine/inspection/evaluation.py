"""A model judged on another table, block by block."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import reduce
from operator import add

import numpy as np

from slopewise.documents import Document, Finding
from slopewise.engine.clustering.quality import measure_clusters
from slopewise.engine.data.table import BLOCK_ROWS, Column, Floats, Frame, Table
from slopewise.engine.data.target import Targets, label_text
from slopewise.engine.families.metrics import Kept, Metrics, Tally
from slopewise.engine.inspection.curves import Curves, draw_curves
from slopewise.engine.inspection.drift import count_cells, find_drift
from slopewise.engine.model import Model
from slopewise.errors import InvalidInputError, did_you_mean
from slopewise.wording import listed

_BLOCK_SIZE = 4_000_000
"""The most numbers held for one block of rows."""
_LABELS_NAMED = 5
# Beyond this, the sum of squared errors overflows.
_LARGEST_FIGURE = 1e140


class Evaluation(Document):
    metrics: Metrics
    curves: Curves
    findings: tuple[Finding, ...]


def evaluate(model: Model, table: Table) -> Evaluation:
    """`table` is typed as the training table was, and holds the model's inputs and its target."""
    blocks = _Blocks(model, table)
    if model.target is None:
        metrics, curves, findings = measure_clusters(model, blocks, table.rows), Curves(), []
    else:
        target = _Target(model, next(c for c in table.columns if c.name == model.target))
        total = reduce(add, (target.tally(*block, table.rows) for block in blocks))
        findings = target.findings(table.rows, total.rows)
        metrics, curves = model.response.metrics(total), draw_curves(model, total.kept())
    drift = find_drift(blocks.watched, blocks.counts, model.fit.sample_rows)
    return Evaluation(metrics=metrics, curves=curves, findings=(*findings, *drift))


class _Blocks:
    """Each block's rows and raw scores. Going through them also counts the inputs' values."""

    def __init__(self, model: Model, table: Table) -> None:
        self._model, self._table = model, table
        self.watched = [column for column in model.inputs if column.used and column.shares]
        self.counts = [np.zeros(len(column.shares) + 1) for column in self.watched]
        self._names = [column.name for column in model.inputs if column.used]
        self._names += [] if model.target is None else [model.target]
        present = {column.name for column in table.columns}
        for name in self._names:
            if name not in present:
                hint = did_you_mean(name, present - set(self._names)) or " Add it."
                detail = f"The model needs the column {name!r}, which this table lacks.{hint}"
                raise InvalidInputError("missing_column", detail)

    def __iter__(self) -> Iterator[tuple[Frame, Floats]]:
        model, rows = self._model, self._table.rows
        row_size = len(self._names) + len(model.groups) + 4 * len(model.base)
        step = min(BLOCK_ROWS, max(_BLOCK_SIZE // row_size, 100))
        for start in range(0, rows, step):
            frame = self._table.read(self._names, start, min(start + step, rows))
            for column, counts in zip(self.watched, self.counts, strict=True):
                counts += count_cells(column, frame)
            with np.errstate(over="ignore", invalid="ignore"):
                scores = model.scores(frame)
            _refuse_huge(np.abs(scores).max(axis=1), start, "gives a result")
            if model.task == "regression":
                _refuse_huge(np.nan_to_num(frame.values[self._names[-1]]), start, "has a target")
            yield frame, scores


def _refuse_huge(figures: Floats, start: int, problem: str) -> None:
    if not (moderate := np.abs(figures) < _LARGEST_FIGURE).all():
        raise InvalidInputError(
            "value_too_large",
            f"Row {start + int(moderate.argmin()) + 1} {problem} too large to evaluate. "
            "Correct its values, or leave it out.",
        )


class _Target:
    """Scores the rows whose target the model can be judged on, and remembers the others."""

    def __init__(self, model: Model, column: Column) -> None:
        self.column, self._family = column, model.response
        self._classes = {label_text(label): i for i, label in enumerate(model.classes or ())}
        self._strangers: Counter[str] = Counter()
        """Rows by unknown label, for the first few such labels."""

    def tally(self, frame: Frame, scores: Floats, all_rows: int) -> Tally:
        rows = np.flatnonzero(~frame.is_missing(self.column.name))
        targets: Targets = frame.values[self.column.name][rows]
        if self._classes:
            targets = self._indices(targets, frame.levels.get(self.column.name))
            rows, targets = rows[targets >= 0], targets[targets >= 0]
        block = Kept(np.ascontiguousarray(scores[rows].T), targets, np.ones(len(rows)))
        return self._family.tally(block, np.array([self.column.mean or 0]), all_rows)

    def _indices(self, values: Targets, levels: Sequence[str] | None) -> Targets:
        distinct, places, counts = np.unique(values, return_inverse=True, return_counts=True)
        labels = [label_text(x) if levels is None else levels[x] for x in distinct.tolist()]
        for label, count in zip(labels, counts.tolist(), strict=True):
            has_room = label in self._strangers or len(self._strangers) < 1_000
            if label not in self._classes and has_room:
                self._strangers[label] += count
        return np.array([self._classes.get(label, -1) for label in labels], np.intp)[places]

    def findings(self, rows: int, scored: int) -> list[Finding]:
        """What was left out. Raises if that is every row."""
        name, missing = self.column.name, self.column.missing
        problems = {}
        if self._strangers:
            labels = [label for label, _ in self._strangers.most_common(_LABELS_NAMED)]
            problems["unknown_class"] = (
                f"{rows - missing - scored:,} of {rows:,} rows have a {name!r} that training never "
                f"saw ({listed(labels)}) and cannot be scored. Spell the labels as "
                f"in training, or retrain with them.{did_you_mean(labels[0], self._classes)}"
            )
        if missing:
            problems["missing_target"] = (
                f"{missing:,} of {rows:,} rows have no value for {name!r} and cannot be scored. "
                "Fill them in to evaluate on them."
            )
        if not scored:
            raise InvalidInputError(*next(iter(problems.items())))
        return [
            Finding(code=code, message=text, columns=(name,)) for code, text in problems.items()
        ]
