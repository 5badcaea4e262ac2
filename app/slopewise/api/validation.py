"""pydantic's errors, reworded as sentences that name the field and say what it takes."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from slopewise.errors import InvalidInputError, did_you_mean
from slopewise.wording import shown

M = TypeVar("M", bound=BaseModel)
Fault = Mapping[str, Any]
Place = tuple[str | int, ...]

_MOST_FAULTS = 3
_KINDS = {
    "bool": "true or false",
    "int": "a whole number",
    "float": "a number",
    "finite": "a finite number",
    "string": "text",
    "list": "a list",
    "tuple": "a list",
    "dict": "an object",
    "model": "an object",
}
_BOUNDS = {
    "greater_than": "above {gt:g}",
    "greater_than_equal": "at least {ge:g}",
    "less_than": "below {lt:g}",
    "less_than_equal": "at most {le:g}",
    "literal_error": "{expected}",
    "too_short": "a list of at least {min_length}",
    "too_long": "a list of at most {max_length}",
    "string_too_short": "text of at least {min_length} characters",
    "string_too_long": "text of at most {max_length} characters",
}


def parse(model: type[M], data: Any, *, field: str | None = None) -> M:
    """Validate `data`, which is the whole body or else the request's `field`."""
    try:
        return model.model_validate(data)
    except ValidationError as error:
        faults: Sequence[Fault] = error.errors()
        if field is not None:
            faults = [{**fault, "loc": (field, *fault["loc"])} for fault in faults]
            data = {field: data}
        raise InvalidInputError("invalid_request", explain(faults, data)) from None


def explain(faults: Sequence[Fault], data: Any) -> str:
    by_place: dict[Place, list[Fault]] = {}
    for fault in faults[:100]:
        by_place.setdefault(_place(fault, data), []).append(fault)
    # A fault deep inside a value says more than the other forms that the value might have had.
    outer = {place[:length] for place in by_place for length in range(len(place))}
    sentences = [_sentence(place, found) for place, found in by_place.items() if place not in outer]
    return " ".join(sentences[:_MOST_FAULTS])


def _place(fault: Fault, data: Any) -> Place:
    """Where in the user's data the fault is. pydantic's location also names union branches."""
    location, place = fault["loc"], []
    for part in location:
        if (isinstance(data, dict) and part in data) or (
            isinstance(data, list) and isinstance(part, int) and part < len(data)
        ):
            place.append(part)
            data = data[part]
    return (*place, *location[-1:]) if fault["type"] == "missing" else tuple(place)


def _sentence(place: Place, faults: Sequence[Fault]) -> str:
    path = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in place)
    name = f"`{path.removeprefix('.')}`" if place else "The body"
    for fault in faults:
        if fault["type"] == "missing":
            return f"{name} is required."
        if _expectation(fault) is None:
            message = _message(fault).removesuffix(".")
            message += "" if message.endswith("?") else "."
            return f"{name}: {message}" if place else message
    expected = " or ".join(dict.fromkeys(filter(None, map(_expectation, faults))))
    value = faults[0]["input"]
    return f"{name} must be {expected}, not {_as_sent(value)}.{_hint(value, expected)}"


def _expectation(fault: Fault) -> str | None:
    kind = fault["type"]
    if kind in _BOUNDS:
        return _BOUNDS[kind].format(**fault["ctx"])
    if kind.endswith(("_type", "_parsing", "_parsing_size", "_from_float", "_number")):
        return _KINDS.get(kind.partition("_")[0])
    return None


def _message(fault: Fault) -> str:
    context = fault.get("ctx", {})
    if fault["type"] == "union_tag_not_found":
        return f"The field {context['discriminator']} is required"
    if fault["type"] == "union_tag_invalid":
        field, tag, tags = context["discriminator"], context["tag"], context["expected_tags"]
        return f"{field} must be one of {tags}, not {_as_sent(tag)}.{_hint(tag, tags)}"
    return str(context.get("error", fault["msg"]))


def _hint(value: Any, expected: str) -> str:
    """The nearest of the quoted choices in `expected`."""
    return did_you_mean(value, expected.split("'")[1::2]) if isinstance(value, str) else ""


def _as_sent(value: Any) -> str:
    """JSON's own spelling of the values that Python spells otherwise."""
    return json.dumps(value) if value is None or isinstance(value, bool) else shown(value)
