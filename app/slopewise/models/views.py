"""Stored models as responses show them."""

from dataclasses import asdict
from functools import lru_cache
from heapq import nlargest
from typing import Any

from pydantic import AliasPath, BaseModel, Field

from slopewise.engine.families.metrics import Metrics
from slopewise.engine.model import Input, Model, Scorecard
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
from slopewise.store.handle import Store

MOST_WEIGHTS = 5_000
MOST_LEVELS = 1_000

_METRICS: dict[Task, type[TaskMetrics]] = {
    "regression": RegressionMetrics,
    "classification": ClassificationMetrics,
    "clustering": ClusteringMetrics,
}


class _Headline(BaseModel):
    """The little that a list needs from a model's document, read without building its groups."""

    task: Task = Field(validation_alias=AliasPath("model", "task"))
    target: str | None = Field(validation_alias=AliasPath("model", "target"))
    metrics: Scorecard = Field(validation_alias=AliasPath("model", "metrics"))


def summary(store: Store, record: models.ModelRecord) -> ModelSummary:
    headline = _headline(store, record.id)
    metrics = _model_metrics(headline.task, headline.metrics)
    return ModelSummary(
        **asdict(record), task=headline.task, target=headline.target, metrics=metrics
    )


@lru_cache(maxsize=2_000)
def _headline(store: Store, model_id: str) -> _Headline:
    return _Headline.model_validate_json(models.document(store, model_id))


def detail(record: models.ModelRecord, loaded: LoadedModel) -> ModelDetail:
    model = loaded.model
    shown = {
        "inputs": [_input(column) for column in model.inputs],
        "metrics": _model_metrics(model.task, model.metrics),
        "weights": loaded.listing.largest(MOST_WEIGHTS),
        "weight_count": len(loaded.listing),
        "has_path": model.path is not None,
        "has_surface": model.surface is not None,
        "has_intervals": model.spread is not None,
    }
    return ModelDetail(**_shared(model, ModelDetail) | asdict(record) | shown | _intercept(loaded))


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
    return ModelInput(**_shared(column, ModelInput) | {"levels": levels})


def _shared(source: Model | Input | Metrics, view: type[BaseModel]) -> dict[str, Any]:
    """The fields that a view has in common with what it shows."""
    return {name: value for name, value in source if name in view.model_fields}
