"""A model judged on another table, block by block: as a whole, by slice, and against a rival."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from slopewise.documents import Document, Finding
from slopewise.engine.clustering.quality import measure_clusters
from slopewise.engine.data.codes import spelt_codes
from slopewise.engine.data.sampling import fibonacci_hash
from slopewise.engine.data.table import (
    BLOCK_ROWS,
    Codes,
    Column,
    Floats,
    Frame,
    Mask,
    Table,
    columns_by_name,
)
from slopewise.engine.data.target import Targets, label_text
from slopewise.engine.data.text import TextTable, fingerprints, typical_bytes
from slopewise.engine.data.views import repeats_of
from slopewise.engine.families.calibration import miscalibration
from slopewise.engine.families.metrics import Metrics, ScoredRows, Tally
from slopewise.engine.families.regression import Regression
from slopewise.engine.inspection.comparison import (
    CLUSTERS,
    LossDifference,
    Mean,
    PairedLosses,
    degradation,
    row_losses,
)
from slopewise.engine.inspection.curves import Curves, draw_curves
from slopewise.engine.inspection.drift import Drift, measure_drift
from slopewise.engine.inspection.slice_checks import Flag, Outcomes
from slopewise.engine.inspection.slices import Period, slice_by
from slopewise.engine.model import Model
from slopewise.engine.prediction.histograms import Histograms
from slopewise.engine.spec import Label
from slopewise.errors import InvalidInputError, did_you_mean
from slopewise.wording import listed

_BLOCK_SIZE = 4_000_000
"""The most numbers held for one block of rows."""
_LABELS_NAMED = 5
# Beyond this, the sum of squared errors overflows.
_LARGEST_FIGURE = 1e140
_LEAST_EXPOSURE = 1e-100
_MOST_SLICES = 200
_SPANS_OF_TIME = 30


class SliceOutcomes(Document):
    value: Label | None
    """A level, a number, a bin or the start of a period. Null for the rows that have none."""
    position: int
    """Its place in the column's own order, from 0. Flagged slices are listed first."""
    rows: int
    actual: float | None
    """The mean outcome per unit of exposure, or the positive class's share of two classes."""
    predicted: float | None
    """What the model expected `actual` to be."""
    positive_rate: float | None
    """For two classes: the share of rows that are predicted positive."""
    flagged: bool
    """Whether it is worse or further off than the other rows, beyond chance."""
    flags: tuple[Flag, ...]
    """Why: its errors are larger, or its predictions are too high or too low."""


class Slice(SliceOutcomes):
    metrics: Metrics | None
    comparison: LossDifference | None


class Evaluation(Drift):
    rows: int
    metrics: Metrics | None
    curves: Curves
    slices: tuple[Slice, ...] | None
    comparison: LossDifference | None
    compared_metrics: tuple[Metrics, ...]
    """This model's and then the rival's, on the rows that were compared, if any were."""


def optional_columns(model: Model) -> list[str]:
    """Returns the columns beside the inputs that an evaluation uses if the table has them."""
    how = model.metrics.validation or Metrics()
    names = model.target, model.weight_column, how.group_by, how.order_by
    return [name for name in names if name is not None]


@np.errstate(over="ignore", invalid="ignore", divide="ignore")
def evaluate(
    model: Model,
    table: Table,
    *,
    by: str | None = None,
    period: Period | None = None,
    against: tuple[Model, Table] | None = None,
    left_out: Mask | None = None,
) -> Evaluation:
    """`table` is typed as the training table was. `against` has the same rows, typed for it.

    The comparison skips the rows that `left_out` flags.
    """
    scorer, histograms = _BlockScorer(model, table), Histograms(model)
    rival = _BlockScorer(*against) if against else None
    paired = PairedLosses(model, rival.model) if rival else None
    if rival and not (scorer.target and rival.target):
        raise InvalidInputError(
            "missing_target",
            f"Comparing models needs the true {model.target!r}, which this table lacks. Add it.",
        )
    # Each slice has a confusion matrix.
    most = int(np.clip(_BLOCK_SIZE // len(model.base) ** 2, 1, _MOST_SLICES))
    slicing = None if by is None else slice_by(table, scorer.column(by), period, most)
    whole, parts = _Sums(), defaultdict[int, _Sums](_Sums)
    own_compared, rival_compared = _Sums(), _Sums()
    counts = np.zeros(histograms.size, np.int64)

    def blocks() -> Iterator[tuple[Frame, Floats]]:
        step = min(each.block_rows for each in (scorer, rival) if each)
        for start in range(0, table.rows, step):
            span = start, min(start + step, table.rows)
            block = scorer.block(*span)
            if rival and paired:
                theirs = rival.block(*span)
                is_fair = block.is_judged & theirs.is_judged
                if left_out is not None:
                    is_fair &= ~left_out[slice(*span)]
                own_compared.add(scorer, block, np.flatnonzero(is_fair))
                rival_compared.add(rival, theirs, np.flatnonzero(is_fair))
                block = block.against(theirs, paired, is_fair)
            counts[:] += histograms.count(*_cases(model, block))
            whole.add(scorer, block, np.arange(block.frame.rows))
            if slicing:
                codes = slicing.codes(table.read([slicing.name], *span))
                for code in np.unique(codes).tolist():
                    parts[code].add(scorer, block, np.flatnonzero(codes == code))
            yield block.frame, block.scores

    metrics: Metrics | None
    if model.target is None:
        metrics, curves, findings = measure_clusters(model, blocks(), table.rows), Curves(), []
    else:
        for _ in blocks():
            pass
        findings = scorer.findings(whole)
        metrics = whole.metrics(model)
        curves = draw_curves(model, whole.tally.kept()) if whole.tally else Curves()
    drift = measure_drift(histograms, counts)
    values = [*slicing.values, None] if slicing else []
    # Rows that are chosen by their outcome are bound to be off, even under a perfect model.
    flags = {
        code: part.flags(whole, len(parts)) for code, part in parts.items() if by != model.target
    }
    slices = [
        part.shown(values[code], position, flags.get(code, ()), model, paired)
        for position, (code, part) in enumerate(sorted(parts.items()))
    ]
    compared = own_compared.metrics(model), rival and rival_compared.metrics(rival.model)
    return Evaluation(
        **dict(drift) | {"findings": (*findings, *drift.findings)},
        rows=table.rows,
        metrics=metrics,
        curves=curves,
        comparison=paired and paired.result(whole.differences, whole.rival_losses),
        compared_metrics=[each for each in compared if each],
        slices=slicing and sorted(slices, key=lambda part: -len(part.flags)),
    )


def _cases(model: Model, block: "_ScoredBlock") -> tuple[Frame, Floats]:
    """Returns the rows and their scores, with counted rows repeated as they were in training."""
    if model.weight_kind != "frequency" or block.row_weights is None:
        return block.frame, block.scores
    rows = np.arange(block.frame.rows).repeat(repeats_of(block.row_weights * block.is_judged))
    return block.frame.take(rows), block.scores[rows]


@dataclass(frozen=True)
class _ScoredBlock:
    frame: Frame
    scores: Floats
    targets: Targets
    row_weights: Floats | None
    clusters: Codes | None
    """Rows whose errors may be alike: those of one group, or of one span of time."""
    is_judged: Mask
    differences: Floats | None = None
    """From `PairedLosses.differences`. NaN for the rows that are not compared."""

    def against(self, rival: "_ScoredBlock", paired: PairedLosses, both: Mask) -> "_ScoredBlock":
        differences = np.full((2, self.frame.rows), np.nan)
        differences[:, both] = paired.differences(
            (self.scores[both], rival.scores[both]), (self.targets[both], rival.targets[both])
        )
        clusters = rival.clusters if self.clusters is None else self.clusters
        return replace(self, differences=differences, clusters=clusters)

    def add_to(self, mean: Mean, values: Floats, rows: Codes) -> None:
        mean.add(values, self.weights(rows), None if self.clusters is None else self.clusters[rows])

    def weights(self, rows: Codes) -> Floats:
        return np.ones(len(rows)) if self.row_weights is None else self.row_weights[rows]


@dataclass
class _Sums:
    """The sums over some of the table's rows."""

    rows: int = 0
    tally: Tally | None = None
    outcomes: Outcomes = field(default_factory=Outcomes)
    losses: Mean = field(default_factory=Mean)
    differences: Mean = field(default_factory=Mean)
    rival_losses: Mean = field(default_factory=Mean)

    def add(self, scorer: "_BlockScorer", block: _ScoredBlock, rows: Codes) -> None:
        self.rows += len(rows)
        rows = rows[block.is_judged[rows]]
        if scorer.target is None or not len(rows):
            return
        scores, targets = block.scores[rows], block.targets[rows]
        exposures = block.frame.values.get(scorer.model.exposure_column or "")
        if exposures is not None:
            exposures = exposures[rows].clip(min=_LEAST_EXPOSURE)
        kept = ScoredRows(np.ascontiguousarray(scores.T), targets, block.weights(rows), exposures)
        tally = scorer.model.response.tally(kept, np.array([scorer.target.mean or 0]), scorer.rows)
        self.tally = self.tally + tally if self.tally else tally
        self.outcomes.add(
            scorer.model, kept, None if block.clusters is None else block.clusters[rows]
        )
        block.add_to(self.losses, row_losses(scorer.model, scores, targets), rows)
        if block.differences is not None:
            rows = rows[~np.isnan(block.differences[0, rows])]
            block.add_to(self.differences, block.differences[0, rows], rows)
            self.rival_losses.add(block.differences[1, rows], block.weights(rows), None)

    def metrics(self, model: Model) -> Metrics | None:
        return model.response.metrics(self.tally) if self.tally else None

    def flags(self, whole: "_Sums", slices: int) -> tuple[Flag, ...]:
        return self.outcomes.flags(whole.outcomes, slices) if self.tally else ()

    def shown(
        self,
        value: Label | None,
        position: int,
        flags: tuple[Flag, ...],
        model: Model,
        paired: PairedLosses | None,
    ) -> Slice:
        metrics = self.metrics(model)
        if metrics and len(model.classes or ()) > _LABELS_NAMED:
            metrics = metrics.model_copy(update={"confusion": None})
        comparison = paired and paired.result(self.differences, self.rival_losses)
        return Slice(
            value=value,
            position=position,
            rows=self.rows,
            **self.outcomes.means(model),
            flagged=bool(flags),
            flags=flags,
            metrics=metrics,
            comparison=comparison,
        )


class _BlockScorer:
    """Scores a table's blocks, and remembers the rows that the model cannot be judged on."""

    def __init__(self, model: Model, table: Table) -> None:
        texts = frozenset(column.name for column in model.used_inputs if column.text)
        self.model, self._table, self.rows = model, TextTable(table, texts), table.rows
        self._columns = columns_by_name(table)
        needed = [column.name for column in model.used_inputs]
        present = [name for name in optional_columns(model) if name in self._columns]
        self._names = list(dict.fromkeys([*needed, *present]))
        for name in needed:
            self.column(name)
        target = self._columns.get(model.target or "")
        self.target = target if target and target.missing < table.rows else None
        row_size = len(self._names) + len(model.groups) + 4 * len(model.base)
        row_size += sum(typical_bytes(table, name) for name in texts)
        self.block_rows = min(BLOCK_ROWS, max(_BLOCK_SIZE // row_size, 100))
        self._classes = {label_text(label): i for i, label in enumerate(model.classes or ())}
        self._unknown_labels: Counter[str] = Counter()
        """Rows by unknown label, for the first few such labels."""
        self._unknown_rows = 0
        self._unusable: Counter[str] = Counter()
        """Rows by the column whose value rules them out."""

    def column(self, name: str) -> Column:
        if name not in self._columns:
            hint = did_you_mean(name, self._columns.keys() - set(self._names)) or " Add it."
            raise InvalidInputError("missing_column", f"This table has no column {name!r}.{hint}")
        return self._columns[name]

    def block(self, start: int, stop: int) -> _ScoredBlock:
        frame = self._table.read(self._names, start, stop)
        scores = self.model.scores(frame)
        _refuse_huge(np.abs(scores).max(axis=1), start, "gives a result")
        if self.target is None:
            nothing = np.zeros(frame.rows, np.bool_)
            return _ScoredBlock(frame, scores, nothing, None, None, nothing)
        targets, is_judged = frame.values[self.target.name], ~frame.is_missing(self.target.name)
        if self._classes:
            labelled, targets = targets[is_judged], np.full(frame.rows, -1)
            targets[is_judged] = self._indices(labelled, frame.levels.get(self.target.name))
            is_judged = targets >= 0
        else:
            _refuse_huge(self.model.answers(scores), start, "gives a result")
            is_coded = np.isin(targets, _target_codes(self.model, self.target))
            is_judged = self._without(is_judged, is_coded, self.target.name)
            targets = np.where(is_judged, targets, np.nan)
            _refuse_huge(np.nan_to_num(targets), start, "has a target")
            _refuse_impossible(self.model, targets, start)
        row_weights = frame.values.get(self.model.weight_column or "")
        if row_weights is not None:
            _refuse_huge(np.nan_to_num(row_weights), start, "has a weight")
        for name in (self.model.weight_column, self.model.exposure_column):
            if name is not None and name in frame.values:
                values, codes = frame.values[name], spelt_codes(self._columns[name])
                is_judged = self._without(is_judged, ~(values > 0) | np.isin(values, codes), name)
        return _ScoredBlock(frame, scores, targets, row_weights, self._clusters(frame), is_judged)

    def _without(self, is_judged: Mask, unusable: Mask, name: str) -> Mask:
        self._unusable[name] += int((is_judged & unusable).sum())
        return is_judged & ~unusable

    def _clusters(self, frame: Frame) -> Codes | None:
        """Returns each row's cluster: its group or its span of time, as validation had them."""
        how = self.model.metrics.validation or Metrics()
        if (name := how.group_by) in frame.values and name is not None:
            keys = (
                fingerprints(frame.texts(name)) if name in self._table.names else frame.values[name]
            )
            mixed = fibonacci_hash(keys.astype(np.float64).view(np.uint64))
            return np.asarray(mixed // np.uint64(2**64 // CLUSTERS), np.intp)
        if (name := how.order_by) in frame.values and name is not None:
            first, last = self._columns[name].min or 0, self._columns[name].max or 0
            places = np.nan_to_num((frame.values[name] - first) / (last - first), posinf=0)
            return np.asarray((places * _SPANS_OF_TIME).clip(0, _SPANS_OF_TIME - 1), np.intp)
        return None

    def _indices(self, values: Targets, levels: Sequence[str] | None) -> Targets:
        distinct, places, counts = np.unique(values, return_inverse=True, return_counts=True)
        labels = [label_text(x) if levels is None else levels[x] for x in distinct.tolist()]
        for label, count in zip(labels, counts.tolist(), strict=True):
            if label not in self._classes:
                self._unknown_rows += count
                if label in self._unknown_labels or len(self._unknown_labels) < 1_000:
                    self._unknown_labels[label] += count
        return np.array([self._classes.get(label, -1) for label in labels], np.intp)[places]

    def findings(self, whole: _Sums) -> list[Finding]:
        """Raises if the table has labels, but none that can be used."""
        left_out, model = list(self._left_out()), self.model
        if self.target is None:
            return left_out
        if whole.tally is None:
            raise InvalidInputError(left_out[0].code, left_out[0].message)
        findings = left_out + degradation(model, model.response.metrics(whole.tally), whole.losses)
        if gap := miscalibration(model.response, whole.tally.kept(), tuple(self._classes)):
            message = f"{gap} Retrain on recent rows before relying on these figures."
            findings.append(Finding(code="miscalibrated", message=message))
        return findings

    def _left_out(self) -> Iterator[Finding]:
        name, weight = self.model.target or "", self.model.weight_column or ""

        def finding(code: str, count: int, column: str, problem: str) -> Finding:
            message = f"{count:,} of {self.rows:,} rows have {problem}"
            return Finding(code=code, message=message, columns=(column,))

        if self._unknown_labels:
            labels = [label for label, _ in self._unknown_labels.most_common(_LABELS_NAMED)]
            problem = (
                f"a {name!r} that training never saw ({listed(labels)}) and cannot be scored. "
                "Spell the labels as in training, or retrain with them."
                f"{did_you_mean(labels[0], self._classes)}"
            )
            yield finding("unknown_class", self._unknown_rows, name, problem)
        if name in self._columns and (missing := self._columns[name].missing):
            problem = (
                f"no value for {name!r} and cannot be scored. Fill them in to evaluate on them."
            )
            yield finding("missing_target", missing, name, problem)
        if coded := self._unusable[name]:
            problem = f"a code for a missing value in {name!r}, and cannot be scored."
            yield finding("missing_target", coded, name, problem)
        for kind, column in {"weight": weight, "exposure": self.model.exposure_column}.items():
            if column and (count := self._unusable[column]):
                problem = f"0, a blank or a code for the {kind} {column!r}, and count for nothing."
                yield finding(f"missing_{kind}", count, column, problem)


def _target_codes(model: Model, target: Column) -> list[float]:
    """Returns training's codes, and this table's unless training had real outcomes as far out."""
    if (known := model.target_range) is None:
        return list(spelt_codes(target))
    return [*known.codes, *(x for x in spelt_codes(target) if not known.min <= x <= known.max)]


def _refuse_impossible(model: Model, targets: Targets, start: int) -> None:
    family = model.response
    # Nobody promised that outcomes stay positive where it was validation that chose the log link.
    if model.family_was_chosen:
        return
    if isinstance(family, Regression) and (is_low := targets < family.lowest_target).any():
        raise InvalidInputError(
            "invalid_value",
            f"Row {start + int(is_low.argmax()) + 1} has {targets[is_low][0]:g} for "
            f"{model.target!r}, and a {family.name} model can be judged only on values that are "
            f"{family.domain}. Correct it, or leave it out.",
        )


def _refuse_huge(figures: Floats, start: int, problem: str) -> None:
    if not (moderate := np.abs(figures) < _LARGEST_FIGURE).all():
        raise InvalidInputError(
            "value_too_large",
            f"Row {start + int(moderate.argmin()) + 1} {problem} too large to evaluate. "
            "Correct its values, or leave it out.",
        )
