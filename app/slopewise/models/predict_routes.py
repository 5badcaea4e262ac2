"""The prediction route.

It is served ahead of FastAPI, reads its own parameters and writes its own JSON: for one row, the
framework's layers would cost more than the prediction does.
"""

from collections.abc import Callable
from typing import Any

import orjson
from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse
from pydantic import RootModel

from slopewise.api.access import forbidden_to_predict_key, may_only_predict
from slopewise.api.bodies import HEADERS, media_type, parse_json, peek
from slopewise.api.context import Context, context_of
from slopewise.api.isolation import LARGEST_JSON_IN_THE_API
from slopewise.api.negotiation import preferred_type
from slopewise.api.openapi import request_body
from slopewise.api.uploads import Upload, may_be_request, request_in, spooled
from slopewise.api.validation import parse
from slopewise.engine.prediction.answers import Answers
from slopewise.engine.prediction.predictor import Options
from slopewise.models import cache
from slopewise.models.batches import BatchPrediction, Chunks
from slopewise.models.params import REF
from slopewise.models.requests import options_among, overridden, understand
from slopewise.models.schemas import Predictions, PredictOptions, PredictRequest
from slopewise.models.scoring import Rows, Scoring
from slopewise.models.writing import CSV, JSON, PARQUET, seen_in
from slopewise.store import datasets
from slopewise.store.traffic import Seen
from slopewise.tables.options import ReadOptions

_ANSWER_TYPES = (JSON, CSV, PARQUET)
_HOUSE = {"area": 90, "rooms": 3, "city": "Lyon"}
_OPTIONS = PredictOptions.model_json_schema()["properties"]
_DEFAULTS = Options()
_Flag = RootModel[bool]

_OPENAPI = request_body(
    PredictRequest,
    examples={
        "One house": {"rows": [_HOUSE]},
        "Explained, with a 90% interval": {"rows": [_HOUSE], "explain": True, "interval": 0.9},
        "A stored dataset": {"dataset_id": "ds_…"},
    },
    file=True,
    fields={"options": "How to read the file, as JSON, if it differs from the training file."},
    csv_example="area,rooms,city\n90,3,Lyon\n45,2,Lille\n",
) | {
    "parameters": [
        {"name": "ref", "in": "path", "required": True, "schema": {"type": "string"}, **REF},
        *({"name": name, "in": "query", "schema": schema} for name, schema in _OPTIONS.items()),
        {
            "name": "trial",
            "in": "query",
            "schema": {"type": "boolean", "default": False},
            "description": "Leave these rows out of the model's traffic, as for made-up ones.",
        },
        {
            "name": "echo",
            "in": "query",
            "schema": {"type": "boolean", "default": True},
            "description": "Start an answer in CSV or Parquet with the columns that were sent.",
        },
        {
            "name": "clock",
            "in": "query",
            "schema": {"type": "boolean", "default": False},
            "description": "In CSV, write a target that is a time as `1:05:00`, not as seconds.",
        },
    ]
}


router = APIRouter(prefix="/v1", tags=["Models"])


@router.post(
    "/models/{ref}/predict",
    summary="Predict",
    response_model=Predictions,
    responses={
        200: {
            "content": {
                CSV: {"schema": {"type": "string"}},
                PARQUET: {"schema": {"type": "string", "format": "binary"}},
            }
        }
    },
    openapi_extra=_OPENAPI,
)
async def predict(request: Request) -> Response:
    """Predict for JSON rows, a file in any format that uploads take, or a stored dataset.

    Values are read as the training file's were. With `Accept: text/csv` or
    `Accept: application/vnd.apache.parquet`, the rows come back with a `prediction` column. For a
    file, the options go in the query.
    """
    context = context_of(request)
    settings, kind = context.settings, media_type(request)
    # A small request never touches the disk, so it is answered when that is full.
    text, request = await peek(request, LARGEST_JSON_IN_THE_API)
    is_request = text is not None and may_be_request(kind, text)
    if is_request and (body := request_in(text or b"", kind, settings)) is not None:
        return await _from_json(request, context, body, len(text or b""))
    async with spooled(request, context.scorers) as upload:
        is_unparsed = text is None and upload.may_be_request
        answer = BatchPrediction.of_request if is_unparsed else BatchPrediction.of_file
        return await _from_upload(request, context, upload, answer)


async def _from_json(request: Request, context: Context, body: Any, size: int) -> Response:
    rows, dataset_id, given = understand(body, context.settings)
    scoring = await _scoring(request, context, given, size)
    if dataset_id is not None:
        if may_only_predict(request):
            raise forbidden_to_predict_key()
        dataset = await run_in_threadpool(datasets.get, context.store, dataset_id)
        return await _stream(scoring, BatchPrediction(context, scoring).of_dataset(dataset))
    if scoring.media_type == JSON:
        place, answer = scoring.plan(rows)
        if place == "inline":
            return _answered(context, scoring, rows, answer())
        if place == "thread":
            return await context.scorers.call(
                lambda: _answered(context, scoring, rows, answer()), is_heavy=False
            )
    return await _stream(scoring, BatchPrediction(context, scoring).of_rows(rows))


def _answered(context: Context, scoring: Scoring, rows: Rows, answers: Answers) -> Response:
    loaded = scoring.loaded
    if scoring.is_traffic and answers.counts is None:
        size = loaded.predictor.histograms.size
        context.traffic.add_few(loaded.id, len(answers.values), answers.positions, size)
    elif scoring.is_traffic:
        context.count(loaded.id, seen_in(answers))
    if scoring.is_traffic and loaded.unused and (unsent := scoring.unsent_in(rows)):
        context.traffic.add(loaded.id, Seen(unsent=unsent))
    content = orjson.dumps({"model_id": loaded.id, "predictions": answers.records()})
    return Response(content, media_type=JSON)


async def _from_upload(
    request: Request,
    context: Context,
    upload: Upload,
    answer: Callable[[BatchPrediction, Upload, ReadOptions], Chunks],
) -> Response:
    scoring = await _scoring(request, context, options_among(upload.fields))
    text = upload.fields.get("options") or request.query_params.get("options") or "{}"
    given = parse_json(text.encode(), context.settings, "`options`")
    reading = parse(ReadOptions, given, field="options")
    return await _stream(scoring, answer(BatchPrediction(context, scoring), upload, reading))


async def _scoring(
    request: Request, context: Context, given: dict[str, Any], size: int = 0
) -> Scoring:
    """Options in the body override those in the query."""
    is_trial, echo, clock = False, True, False
    if request.scope["query_string"]:
        given = options_among(request.query_params) | given
        is_trial = parse(_Flag, request.query_params.get("trial") or False, field="trial").root
        echo = parse(_Flag, request.query_params.get("echo") or True, field="echo").root
        clock = parse(_Flag, request.query_params.get("clock") or False, field="clock").root
    return Scoring(
        await cache.find(context, request.scope["path_params"]["ref"]),
        overridden(_DEFAULTS, given),
        media_type=preferred_type(request.scope[HEADERS].get(b"accept", b""), _ANSWER_TYPES),
        echo=echo,
        clock=clock,
        is_traffic=not is_trial,
        sent_bytes=size,
    )


async def _stream(scoring: Scoring, chunks: Chunks) -> Response:
    """Whatever fails before the first chunk is still an ordinary error."""
    first = await anext(chunks, b"")

    async def body() -> Chunks:
        yield first
        async for chunk in chunks:
            yield chunk

    headers = {"X-Model-Id": scoring.loaded.id}
    return StreamingResponse(body(), headers=headers, media_type=scoring.media_type)
