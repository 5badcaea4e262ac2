"""Judging a model on a stored dataset, which is read as the training file was."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pydantic import Field

from slopewise.documents import Document, Finding, Name
from slopewise.engine.inspection.comparison import LossDifference
from slopewise.engine.inspection.curves import Curves
from slopewise.engine.inspection.drift import Drift
from slopewise.engine.inspection.evaluation import SliceOutcomes, evaluate, optional_columns
from slopewise.engine.inspection.slices import Period
from slopewise.engine.model import Model
from slopewise.errors import InvalidInputError, did_you_mean
from slopewise.models.loaded import LoadedModel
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
class Entrant:
    """A model, with what the store knows of its training."""

    loaded: LoadedModel
    ref: str
    weight_column: str | None
    """From its spec, since a model's document has not always named it."""
    has_seen_rows: bool

    @property
    def model(self) -> Model:
        model = self.loaded.model
        return model.model_copy(update={"weight_column": model.weight_column or self.weight_column})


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
    found = evaluate(model, table, by=request.by, period=request.period, against=against)

    def comparison(gap: LossDifference | None) -> Comparison | None:
        if gap is None or rival is None:
            return None
        ours, theirs = entrant.loaded.id, rival.loaded.id
        better = ours if (gap.upper or 0) < 0 else theirs if (gap.lower or 0) > 0 else None
        return Comparison(**dict(gap), against=theirs, better=better)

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
        "findings": (*(_unfair(entrant, rival) if rival else ()), *found.findings),
        "comparison": comparison(found.comparison),
        "slices": slices,
    }
    return ModelEvaluation(**dict(found) | shown, model_id=entrant.loaded.id)


def _unfair(*entrants: Entrant) -> Iterator[Finding]:
    if seen := [entrant.ref for entrant in entrants if entrant.has_seen_rows]:
        message = (
            f"These rows, or some of them, trained {' and '.join(seen)}, which flatters a model. "
            "Compare on rows that neither has seen."
        )
        yield Finding(code="seen_in_training", message=message)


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
