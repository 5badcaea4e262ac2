"""What a prediction request asks for. Its options may be in a JSON body, a form or the query."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from slopewise.api.uploads import Upload, json_request
from slopewise.api.validation import parse
from slopewise.engine.prediction.predictor import Options
from slopewise.errors import InvalidInputError
from slopewise.models.schemas import PredictOptions, PredictRequest
from slopewise.models.scoring import Rows, Scoring, check_row_count
from slopewise.settings import Settings
from slopewise.store.traffic import Seen
from slopewise.tables.options import ReadLimits, ReadOptions


class JsonRequest(NamedTuple):
    rows: Rows
    dataset_id: str | None
    given: dict[str, Any]
    """The options, not yet validated."""


def understand(body: Any, settings: Settings) -> JsonRequest:
    """A bare list is taken as the rows."""
    given = dict(body) if isinstance(body, dict) else {"rows": body}
    rows = given.pop("rows", None)
    # Validation would copy every row, so it runs only on what is not plainly a list of objects.
    if type(rows) is list and set(map(type, rows)) <= {dict} and given.get("dataset_id") is None:
        check_row_count(len(rows), settings.max_prediction_rows)
        given.pop("dataset_id", None)
        return JsonRequest(rows, None, given)
    request = parse(PredictRequest, {"rows": body} if isinstance(body, list) else body)
    if request.rows is not None or request.dataset_id is None:
        raise _rows_or_dataset()
    return JsonRequest([], request.dataset_id, options_among(given))


def options_among(values: Mapping[str, Any]) -> dict[str, Any]:
    """A form sends an option that was left blank as empty text."""
    return {
        name: values[name] for name in PredictOptions.model_fields if values.get(name, "") != ""
    }


def overridden(options: Options, given: Mapping[str, Any]) -> Options:
    return Options(**vars(parse(PredictOptions, {**vars(options), **given}))) if given else options


def write_request(
    scoring: Scoring, upload: Upload, reading: ReadOptions, settings: Settings, answer: Path
) -> Seen:
    """Parse a large JSON body and answer it, all of which may then happen in a child process.

    A body that names no type may turn out to be a table in JSON, and not a request.
    """
    limits = ReadLimits.of(settings)
    if (body := json_request(upload, settings)) is None:
        return scoring.write_file(
            upload.path, reading, limits, settings.max_prediction_rows, answer
        )
    rows, dataset_id, given = understand(body, settings)
    if dataset_id is not None:
        raise _rows_or_dataset()
    scoring = replace(scoring, options=overridden(scoring.options, given))
    return scoring.write_rows(rows, limits, answer)


def _rows_or_dataset() -> InvalidInputError:
    return InvalidInputError(
        "invalid_request",
        'Give either `rows`, as in {"rows": [{"area": 90}]}, or a `dataset_id`, and not both.',
    )
