"""Stored models as responses show them."""

from heapq import nlargest
from typing import Any

from pydantic import BaseModel

from slopewise.engine.families.metrics import Metrics
from slopewise.engine.model import Input, Model, Scorecard
from slopewise.engine.printout import Printout
from slopewise.engine.spec import Task
from slopewise.models.loaded import LoadedModel
from slopewise.models.schemas import (
    ClassificationMetrics,
    ClusteringMetrics,
    ModelDetail,
    ModelInput,
    ModelMetrics,
    ModelSummary,
    RegressionMetrics,
    TaskMetrics,
)
from slopewise.store import models

MOST_WEIGHTS = 5_000
MOST_LEVELS = 1_000

_METRICS: dict[Task, type[TaskMetrics]] = {
    "regression": RegressionMetrics,
    "classification": ClassificationMetrics,
    "clustering": ClusteringMetrics,
}


def summary(record: models.ModelRecord) -> ModelSummary:
    stored = record.summary
    metrics = _model_metrics(stored["task"], Scorecard.model_validate(stored["metrics"]))
    return ModelSummary(**_identity(record) | stored | {"metrics": metrics})


def _identity(record: models.ModelRecord) -> dict[str, Any]:
    return {
        name: value for name, value in vars(record).items() if name in ModelSummary.model_fields
    }


def detail(
    loaded: LoadedModel, record: models.ModelRecord, spec: dict[str, Any] | None
) -> ModelDetail:
    model = loaded.model
    shown = {
        "spec": spec and spec | {"dataset_id": record.dataset_id, "name": record.name},
        "inputs": list(map(_input, model.inputs)),
        "metrics": _model_metrics(model.task, model.metrics),
        "weights": loaded.listing.largest(MOST_WEIGHTS),
        "family": model.target and model.response.name,
        "link": model.target and model.response.link,
        "importance": Printout(model).importance,
        "weight_count": len(loaded.listing),
        "has_path": model.path is not None,
        "has_surface": model.surface is not None,
        "has_intervals": model.spread is not None,
    }
    return ModelDetail(
        **_shared(model, ModelDetail) | _identity(record) | shown | _intercept(loaded)
    )


def task_metrics(task: Task, metrics: Metrics) -> TaskMetrics:
    return _METRICS[task](**_shared(metrics, _METRICS[task]))


def _model_metrics(task: Task, scorecard: Scorecard) -> ModelMetrics:
    return ModelMetrics(**{part: found and task_metrics(task, found) for part, found in scorecard})


def _intercept(loaded: LoadedModel) -> dict[str, Any]:
    if loaded.model.task == "clustering":
        return {"intercept": None}
    intercept = loaded.listing.intercept
    figures = intercept.model_dump(include={"std_error", "p_value", "lower", "upper"})
    return {"intercept": intercept.weight} | {f"intercept_{name}": x for name, x in figures.items()}


def _input(column: Input) -> ModelInput:
    shares = dict(zip(column.levels, column.shares, strict=False))
    common = set(nlargest(MOST_LEVELS, column.levels, lambda level: shares.get(level, 0)))
    levels = [level for level in column.levels if level in common]
    kind = {column.clock: True} if column.clock else {}
    return ModelInput(**_shared(column, ModelInput) | kind | {"levels": levels})


def _shared(source: Model | Input | Metrics, view: type[BaseModel]) -> dict[str, Any]:
    """The fields that a view has in common with what it shows."""
    return {name: value for name, value in source if name in view.model_fields}
