"""What an upload asks for. It may say so in a JSON body, a form's fields or the URL's query."""

from collections.abc import Mapping
from typing import Any

from slopewise.api.bodies import parse_json
from slopewise.api.uploads import Upload, json_request
from slopewise.api.validation import parse
from slopewise.datasets.schemas import DatasetRequest, Reading
from slopewise.settings import Settings


def reading_from_text(fields: Mapping[str, str], settings: Settings) -> Reading:
    """From a form or a query, where `options` is JSON text."""
    given: dict[str, Any] = dict(fields)
    if "options" in fields:
        given["options"] = parse_json(fields["options"].encode(), settings, "`options`")
    return parse(Reading, given)


def may_be_dataset_request(upload: Upload) -> bool:
    """A JSON list is not: it is a file of rows like any other."""
    return upload.may_be_request and upload.opening != b"["


def dataset_request(upload: Upload, settings: Settings) -> DatasetRequest | None:
    """The request in a JSON body, less its rows. Those are read from the body as from any file."""
    if (body := json_request(upload, settings)) is None:
        return None
    return parse(DatasetRequest, body).model_copy(update={"rows": None})
