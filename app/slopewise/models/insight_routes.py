"""Looking inside a model, and trying it on other data."""

from typing import Annotated, Any

from fastapi import Query
from fastapi.concurrency import contextmanager_in_threadpool, run_in_threadpool
from pydantic import RootModel

from slopewise.api.bodies import parse_json
from slopewise.api.context import ContextDep
from slopewise.api.paging import Page
from slopewise.api.routing import api_router
from slopewise.api.validation import parse
from slopewise.engine.inspection.boundary import Boundary, boundary
from slopewise.engine.inspection.effects import Effects, effects
from slopewise.engine.inspection.weights import Weight
from slopewise.engine.model import CostSurface, Model, RegularisationPath
from slopewise.errors import InvalidInputError, NotFoundError, did_you_mean
from slopewise.models.evaluating import evaluate_file
from slopewise.models.loaded import LoadedModel
from slopewise.models.params import ModelDep
from slopewise.models.schemas import EvaluateRequest, ModelEvaluation
from slopewise.models.views import task_metrics
from slopewise.store import datasets
from slopewise.tables.info import TableInfo
from slopewise.tables.options import ReadLimits

router = api_router("Models")

_Row = RootModel[dict[str, Any]]


@router.get("/models/{ref}/weights", summary="List all the weights")
def list_weights(
    loaded: ModelDep,
    limit: Annotated[int, Query(ge=1, le=100_000, description="The most to return.")] = 100_000,
    cursor: Annotated[int, Query(ge=0, description="The last page's `next_cursor`.")] = 0,
) -> Page[Weight]:
    """Every weight, in the order of the model's terms."""
    stop = cursor + limit
    next_cursor = str(stop) if stop < len(loaded.listing) else None
    return Page[Weight](items=loaded.listing.page(cursor, stop), next_cursor=next_cursor)


@router.get("/models/{ref}/effects", summary="Read each column's effect")
def get_effects(
    loaded: ModelDep,
    limit: Annotated[int, Query(ge=1, le=1_000, description="The most to return.")] = 200,
    offset: Annotated[int, Query(ge=0, description="How many to skip.")] = 0,
) -> Effects:
    """Each column's curve and each cross's table, the most important first."""
    return effects(loaded.model, limit=limit, offset=offset)


@router.get("/models/{ref}/boundary", summary="Read the decision boundary")
def get_boundary(
    context: ContextDep,
    loaded: ModelDep,
    x: Annotated[str | None, Query(description="The numeric input across.")] = None,
    y: Annotated[str | None, Query(description="The numeric input up.")] = None,
    held: Annotated[
        str | None, Query(description='Values for other inputs, as JSON: `{"island": "Dream"}`.')
    ] = None,
) -> Boundary:
    """The model over two numeric inputs, by default its most important, with the rest typical."""
    given = parse_json((held or "{}").encode(), context.settings, "`held`")
    return boundary(_holding(loaded, parse(_Row, given, field="held").root), x, y)


def _holding(loaded: LoadedModel, row: dict[str, Any]) -> Model:
    """The model with `row` for its typical values, read as a row to predict would be."""
    model = loaded.model
    names = [column.name for column in model.inputs]
    for name in row.keys() - names:
        detail = f"`held` names {name!r}, which is not an input.{did_you_mean(name, names)}"
        raise InvalidInputError("unknown_column", detail)
    values, _ = loaded.reader.read_one(dict.fromkeys(names) | row)
    given = row.keys() & values.keys()
    inputs = [
        column.model_copy(update={"typical": values[column.name]})
        if column.name in given
        else column
        for column in model.inputs
    ]
    return model.model_copy(update={"inputs": tuple(inputs)})


@router.get("/models/{ref}/path", summary="Read the regularisation path")
def get_regularisation_path(loaded: ModelDep) -> RegularisationPath:
    """The weights and the validation loss at each strength that training tried."""
    if loaded.model.path is None:
        raise NotFoundError(
            "no_path",
            "This model has no regularisation path. Train with `penalty.strength` set to 'auto'.",
        )
    return loaded.model.path


@router.get("/models/{ref}/surface", summary="Read the cost surface")
def get_cost_surface(loaded: ModelDep) -> CostSurface:
    """The cost around the path that descent took, for a model with two parameters."""
    if loaded.model.surface is None:
        raise NotFoundError(
            "no_surface",
            "Only a model with two parameters has a cost surface. "
            "Train on one numeric input with an intercept, or on two without.",
        )
    return loaded.model.surface


@router.post("/models/{ref}/evaluate", summary="Evaluate on a dataset")
async def evaluate_model(
    context: ContextDep, loaded: ModelDep, body: EvaluateRequest
) -> ModelEvaluation:
    """Metrics, curves and drift on a dataset, which is read as the training file was."""
    store, limits = context.store, ReadLimits.of(context.settings)
    dataset = await run_in_threadpool(datasets.get, store, body.dataset_id)
    options = TableInfo.model_validate(dataset.info).options
    async with contextmanager_in_threadpool(datasets.original(store, dataset.id)) as path:
        found = await context.readers.run(path, evaluate_file, loaded, path, options, limits)
    metrics = task_metrics(loaded.model.task, found.metrics)
    return ModelEvaluation(metrics=metrics, curves=found.curves, findings=found.findings)
