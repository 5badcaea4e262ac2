"""Scoring a model on a stored dataset, whose original is read as the training file was."""

from pathlib import Path
from typing import Any

from slopewise.engine.inspection.evaluation import evaluate
from slopewise.models.loaded import LoadedModel
from slopewise.tables.ingest import ingest
from slopewise.tables.options import ReadLimits, ReadOptions
from slopewise.tables.parquet import ParquetTable


def evaluate_file(
    loaded: LoadedModel, original: Path, options: ReadOptions, limits: ReadLimits
) -> Any:
    """Leaves a Parquet file beside `original`. This may run in a child process."""
    target, parquet = loaded.model.target, original.with_name("typed.parquet")
    needed = [*loaded.predictor.columns, *([] if target is None else [target])]
    info = ingest(original, parquet, options, limits, loaded.schema, needed=needed, target=target)
    return evaluate(loaded.model, ParquetTable(str(parquet), info))
