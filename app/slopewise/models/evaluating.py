"""Judging a model on a stored dataset, which is read as the training file was."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from pydantic import Field

from slopewise.documents import Document, Finding, Name
from slopewise.engine.data.magnitudes import find_jumps
from slopewise.engine.data.table import Mask
from slopewise.engine.families.metrics import Metrics
from slopewise.engine.inspection.comparison import LossDifference
from slopewise.engine.inspection.curves import Curves
from slopewise.engine.inspection.drift import Drift
from slopewise.engine.inspection.evaluation import SliceOutcomes, evaluate, optional_columns
from slopewise.engine.inspection.slices import Period
from slopewise.errors import InvalidInputError, did_you_mean
from slopewise.models.entrants import Entrant
from slopewise.models.schemas import TaskMetrics
from slopewise.models.views import task_metrics
from slopewise.store.checksums import CheckedFiles
from slopewise.store.files import PARQUET, DamagedError
from slopewise.store.ids import new_id
from slopewise.tables.formats.opening import open_source
from slopewise.tables.formats.source import Reading
from slopewise.tables.info import TableInfo
from slopewise.tables.ingest import ingest
from slopewise.tables.likeness import is_spelt_alike, is_typed_alike
from slopewise.tables.options import ReadLimits
from slopewise.tables.parquet import ParquetTable


class EvaluateRequest(Document):
    dataset_id: str
    """A dataset with the model's inputs. Without its target, only drift is measured."""
    against: Name | None = Field(None, examples=[None])
    """Another model to compare with on the same rows, such as `prices@production`."""
    by: Name | None = Field(None, examples=[None])
    """A column to slice by: its levels, the bins of a number or the periods of a datetime."""
    period: Period | None = Field(None, examples=[None])
    """For a datetime. By default, the shortest of which there are at most 40."""


class Comparison(LossDifference):
    against: str
    """The other model's id."""
    better: str | None
    """The id of the model with the lower loss, or null if the limits span zero."""
    metrics: TaskMetrics | None = None
    """This model's metrics on exactly the compared rows. Null in a slice."""
    other_metrics: TaskMetrics | None = None
    """The same for the other model."""


class EvaluatedSlice(SliceOutcomes):
    metrics: TaskMetrics | None
    comparison: Comparison | None


class ModelEvaluation(Drift):
    model_id: str
    rows: int
    metrics: TaskMetrics | None
    """Null if the dataset has no values of the target."""
    curves: Curves
    comparison: Comparison | None
    slices: tuple[EvaluatedSlice, ...] | None


@dataclass(frozen=True)
class Held:
    """A dataset, with its original in a scratch folder."""

    original: Path
    info: TableInfo
    files: CheckedFiles

    @cached_property
    def table(self) -> ParquetTable | None:
        """As it was typed at upload. If that file is damaged, the original still serves."""
        with suppress(DamagedError):
            self.files.fetch(PARQUET, copy := self.original.with_name(PARQUET))
            return ParquetTable(str(copy), self.info)
        return None


def evaluate_file(
    entrant: Entrant,
    rival: Entrant | None,
    request: EvaluateRequest,
    dataset: Held,
    limits: ReadLimits,
) -> ModelEvaluation:
    """Leaves Parquet files beside the original. This may run in a child process."""
    model, table = entrant.model, _typed(entrant, dataset, limits, request.by)
    against = None if rival is None else (rival.model, _typed(rival, dataset, limits))
    if against and against[1].rows != table.rows:
        raise InvalidInputError(
            "rows_differ",
            f"One model reads {table.rows:,} rows in this file and the other {against[1].rows:,}. "
            "Read it again with `header` and `skip_footer` set, and compare on that dataset.",
        )
    seen = {entrant.ref: entrant.seen_rows(table)}
    if rival and against:
        seen[rival.ref] = rival.seen_rows(against[1])
    left_out = np.logical_or.reduce(list(seen.values()))
    found = evaluate(
        model, table, by=request.by, period=request.period, against=against, left_out=left_out
    )

    def comparison(gap: LossDifference | None, both: Sequence[Metrics] = ()) -> Comparison | None:
        if gap is None or rival is None:
            return None
        ours, theirs = entrant.loaded.id, rival.loaded.id
        better = ours if (gap.upper or 0) < 0 else theirs if (gap.lower or 0) > 0 else None
        own, other = (task_metrics(model.task, each) for each in both) if both else (None, None)
        return Comparison(
            **dict(gap), against=theirs, better=better, metrics=own, other_metrics=other
        )

    slices = found.slices and [
        EvaluatedSlice(
            **part.model_dump(include=set(SliceOutcomes.model_fields)),
            metrics=part.metrics and task_metrics(model.task, part.metrics),
            comparison=comparison(part.comparison),
        )
        for part in found.slices
    ]
    shown = {
        "metrics": found.metrics and task_metrics(model.task, found.metrics),
        "findings": (
            *_seen_in_training(seen, rival is not None),
            *(_changed_scales(entrant, table) if rival else ()),
            *found.findings,
        ),
        "comparison": comparison(found.comparison, found.compared_metrics),
        "slices": slices,
    }
    fields = {name: value for name, value in found if name in ModelEvaluation.model_fields}
    return ModelEvaluation(**fields | shown, model_id=entrant.loaded.id)


def _seen_in_training(seen: Mapping[str, Mask], is_comparison: bool) -> Iterator[Finding]:
    """`seen` flags, for each model, the rows that trained it."""
    if refs := [ref for ref, rows in seen.items() if rows.any()]:
        either = np.logical_or.reduce(list(seen.values()))
        if not is_comparison:
            advice = "That flatters the metrics, so evaluate on rows that it has not seen."
        elif either.all():
            advice = "None is left to compare on. Compare on rows that neither model has seen."
        else:
            advice = "The comparison leaves them out, and the table's own metrics include them."
        message = f"{either.sum():,} of {len(either):,} rows trained {' or '.join(refs)}. {advice}"
        yield Finding(code="seen_in_training", message=message)


def _changed_scales(entrant: Entrant, table: ParquetTable) -> Iterator[Finding]:
    """On rows in another unit both models are far off, and the less wrong one is no better."""
    model = entrant.model
    read = {model.target, *(column.name for column in model.inputs if column.used)}
    read -= {model.metrics.validation and model.metrics.validation.order_by}
    magnitudes = {name: each for name, each in model.magnitudes.items() if name in read}
    for jump in find_jumps(magnitudes, table):
        message = (
            f"Compared with the rows that trained {entrant.ref}, {jump}. If its unit has changed, "
            "this comparison means nothing. Correct the column, and compare again."
        )
        yield Finding(code="columns_differ", message=message, columns=(jump.column,))


def _typed(
    entrant: Entrant, dataset: Held, limits: ReadLimits, by: str | None = None
) -> ParquetTable:
    model, schema = entrant.model, entrant.loaded.schema
    original, stored = dataset.original, dataset.info
    reading = Reading(original, stored.options, limits, schema, model.target)
    present = reading.as_known(open_source(reading).names)
    if by is not None and by not in present:
        detail = f"`by` names {by!r}, which is no column of this dataset."
        raise InvalidInputError("unknown_column", detail + did_you_mean(by, present))
    if by is not None and by not in reading.rules:
        own = [rule for rule in stored.schema.columns if rule.name == by]
        schema = schema.model_copy(update={"columns": (*schema.columns, *own)})
    optional = [name for name in (*optional_columns(model), by) if name and name in present]
    names = list(dict.fromkeys([*entrant.loaded.predictor.columns, *optional]))
    is_alike = is_typed_alike(stored, schema, names)
    if is_alike and dataset.table and is_spelt_alike(dataset.table, schema, names):
        return dataset.table
    parquet = original.with_name(new_id("typed"))
    info = ingest(original, parquet, stored.options, limits, schema, names, target=model.target)
    return ParquetTable(str(parquet), info)
