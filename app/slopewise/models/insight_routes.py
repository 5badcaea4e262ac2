"""Looking inside a model, and trying it on other data."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

from fastapi import Query, Response
from fastapi.concurrency import contextmanager_in_threadpool, run_in_threadpool
from pydantic import Field, RootModel

from slopewise.api.bodies import JSON, parse_json
from slopewise.api.context import ContextDep
from slopewise.api.paging import Page
from slopewise.api.routing import api_router
from slopewise.api.validation import parse
from slopewise.engine.inspection.boundary import Boundary, boundary
from slopewise.engine.inspection.effects import Effects, effects
from slopewise.engine.inspection.weights import Weight
from slopewise.engine.model import CostSurface, Model, RegularisationPath
from slopewise.engine.prediction.predictor import Options
from slopewise.errors import InvalidInputError, NotFoundError, did_you_mean
from slopewise.exports.report import Summary, illustrated, summarise
from slopewise.models.entrants import Entrant
from slopewise.models.evaluating import (
    EvaluateRequest,
    Held,
    ModelEvaluation,
    evaluate_file,
)
from slopewise.models.loaded import LoadedModel
from slopewise.models.params import ViewerDep
from slopewise.models.schemas import PointsQuery
from slopewise.models.scoring import Scoring
from slopewise.models.viewing import Viewer, as_json
from slopewise.store import datasets
from slopewise.store.checksums import CheckedFiles
from slopewise.tables.info import TableInfo
from slopewise.tables.options import ReadLimits

router = api_router("Models")

_Row = RootModel[dict[str, Any]]


@router.get("/models/{ref}/weights", summary="List all the weights", response_model=Page[Weight])
async def list_weights(
    viewer: ViewerDep,
    limit: Annotated[int, Query(ge=1, le=100_000, description="The most to return.")] = 100_000,
    cursor: Annotated[int, Query(ge=0, description="The last page's `next_cursor`.")] = 0,
) -> Response:
    """Every weight, in the order of the model's terms."""
    return await viewer.json(_weights, cursor, limit)


def _weights(loaded: LoadedModel, cursor: int, limit: int) -> Page[Weight]:
    stop = cursor + limit
    next_cursor = str(stop) if stop < len(loaded.listing) else None
    return Page[Weight](items=loaded.listing.page(cursor, stop), next_cursor=next_cursor)


class EffectsQuery(PointsQuery):
    limit: int = Field(200, ge=1, le=1_000)
    """The most to return."""
    offset: int = Field(0, ge=0)
    """How many to skip."""
    html: bool = False
    """Add each effect's chart and table as HTML. The options for points apply to that."""


@router.get("/models/{ref}/effects", summary="Read each effect", response_model=Effects)
async def get_effects(viewer: ViewerDep, query: Annotated[EffectsQuery, Query()]) -> Response:
    """Each effect's shape and its lines in the model's table, the most important first."""
    return await viewer.json(_effects, query)


def _effects(loaded: LoadedModel, query: EffectsQuery) -> Effects:
    if query.html:
        return illustrated(loaded.model, query.points, limit=query.limit, offset=query.offset)
    return effects(loaded.model, limit=query.limit, offset=query.offset)


@router.get("/models/{ref}/summary", summary="Read a model in plain words", response_model=Summary)
async def get_summary(viewer: ViewerDep) -> Response:
    """What it predicts, how good it is, what drives it and how far to trust it."""
    return await viewer.json(_summary)


def _summary(loaded: LoadedModel) -> Summary:
    return summarise(loaded.model)


@router.get("/models/{ref}/boundary", summary="Read the decision boundary", response_model=Boundary)
async def get_boundary(
    context: ContextDep,
    viewer: ViewerDep,
    x: Annotated[str | None, Query(description="The numeric input across.")] = None,
    y: Annotated[str | None, Query(description="The numeric input up.")] = None,
    held: Annotated[
        str | None, Query(description='Values for other inputs, as JSON: `{"island": "Dream"}`.')
    ] = None,
) -> Response:
    """The model over two numeric inputs, by default its most important, with the rest typical."""
    given = parse_json((held or "{}").encode(), context.settings, "`held`")
    return await viewer.json(_boundary, x, y, parse(_Row, given, field="held").root)


def _boundary(loaded: LoadedModel, x: str | None, y: str | None, held: dict[str, Any]) -> Boundary:
    return boundary(_holding(loaded, held), x, y)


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


@router.get(
    "/models/{ref}/path", summary="Read the regularisation path", response_model=RegularisationPath
)
async def get_regularisation_path(viewer: ViewerDep) -> Response:
    """The weights and the validation loss at each strength that training tried."""
    return await viewer.json(_path)


def _path(loaded: LoadedModel) -> RegularisationPath:
    if loaded.model.path is None:
        raise NotFoundError(
            "no_path",
            "This model has no regularisation path. Train with `penalty.strength` set to 'auto'.",
        )
    return loaded.model.path


@router.get("/models/{ref}/surface", summary="Read the cost surface", response_model=CostSurface)
async def get_cost_surface(viewer: ViewerDep) -> Response:
    """The cost around the path that descent took, for a model with two parameters."""
    return await viewer.json(_surface)


def _surface(loaded: LoadedModel) -> CostSurface:
    if loaded.model.surface is None:
        raise NotFoundError(
            "no_surface",
            "Only a model with two parameters has a cost surface. "
            "Train on one numeric input with an intercept, or on two without.",
        )
    return loaded.model.surface


@router.post(
    "/models/{ref}/evaluate", summary="Evaluate on a dataset", response_model=ModelEvaluation
)
async def evaluate_model(context: ContextDep, viewer: ViewerDep, body: EvaluateRequest) -> Response:
    """Metrics, curves and drift on a dataset, which is read as the training file was.

    `against` compares with another model on the same rows, and `by` gives the metrics of slices.
    """
    if body.period and not body.by:
        raise InvalidInputError("invalid_request", "`period` needs a datetime column in `by`.")
    store, limits = context.store, ReadLimits.of(context.settings)
    dataset = await run_in_threadpool(datasets.get, store, body.dataset_id)
    viewers = [viewer]
    if body.against is not None:
        viewers.append(await run_in_threadpool(Viewer.of, context, body.against))
    entrant, *rivals = [await Entrant.of(each) for each in viewers]
    info = await run_in_threadpool(TableInfo.model_validate, dataset.info)
    async with contextmanager_in_threadpool(datasets.original(store, dataset.id)) as path:
        rival = rivals[0] if rivals else None
        held = Held(path, info, CheckedFiles(store.files, dataset.id, dataset.checksums))
        work = partial(as_json, evaluate_file, entrant, rival, body, held, limits)
        is_heavy = await run_in_threadpool(lambda: any(_is_heavy(each, path) for each in viewers))
        return Response(await context.readers.call(work, is_heavy=is_heavy), media_type=JSON)


def _is_heavy(viewer: Viewer, table: Path) -> bool:
    return viewer.is_large or Scoring(viewer.for_work(), Options()).is_heavy_file(table)
