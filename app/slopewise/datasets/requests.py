"""What an upload asks for. It may say so in a JSON body, a form's fields or the URL's query."""

from collections.abc import Mapping
from typing import Any

from slopewise.api.bodies import check_json_size, parse_json
from slopewise.api.uploads import Upload, untyped_json
from slopewise.api.validation import parse
from slopewise.datasets.schemas import DatasetRequest, Reading
from slopewise.settings import Settings


def reading_from_text(fields: Mapping[str, str], settings: Settings) -> Reading:
    """From a form or a query, where `options` is JSON text."""
    given: dict[str, Any] = dict(fields)
    if "options" in fields:
        given["options"] = parse_json(fields["options"].encode(), settings, "`options`")
    return parse(Reading, given)


def may_be_json_request(upload: Upload) -> bool:
    """A JSON list is not: it is a file of rows like any other."""
    if upload.media_type == "application/json":
        return upload.opening != b"["
    return upload.may_be_untyped_json


def json_request(upload: Upload, settings: Settings) -> DatasetRequest | None:
    """The request in a JSON body, less its rows. Those are read from the body as from any file."""
    if upload.media_type == "application/json":
        check_json_size(upload.path.stat().st_size, settings)
        body = parse_json(upload.path.read_bytes(), settings)
    elif (body := untyped_json(upload, settings)) is None:
        return None
    return parse(DatasetRequest, body).model_copy(update={"rows": None})
