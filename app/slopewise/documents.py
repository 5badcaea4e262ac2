"""The base of every JSON document that Slopewise reads or stores."""

import unicodedata
from itertools import chain
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from slopewise.errors import did_you_mean


def normal_text(text: str) -> str:
    """Text as it is compared everywhere: trimmed, in Unicode NFC."""
    return unicodedata.normalize("NFC", text.strip())


def nesting_depth(values: list[Any]) -> int:
    """Of the deepest list or object among parsed JSON values."""
    depth = 0
    while not {dict, list}.isdisjoint(map(type, values)):
        nested = (v.values() if type(v) is dict else v for v in values if type(v) in (dict, list))
        values, depth = list(chain.from_iterable(nested)), depth + 1
    return depth


Name = Annotated[str, AfterValidator(normal_text)]


class Document(BaseModel):
    """Frozen, finite and closed: an unknown field is an error that suggests the nearest name."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        validate_by_name=True,
        serialize_by_alias=True,
        use_attribute_docstrings=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _check_fields(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        fields = cls.__pydantic_fields__
        if unknown := data.keys() - fields.keys():
            known = [field.alias or name for name, field in fields.items()]
            for name in sorted(map(str, unknown - set(known))):
                hint = did_you_mean(name, known) or f" The fields are: {', '.join(known)}."
                raise ValueError(f"Unknown field {name!r}.{hint}")
        # Many languages send null for every optional field that was not set.
        return {
            name: value
            for name, value in data.items()
            if value is not None or name not in fields or fields[name].is_required()
        }


class Finding(Document):
    """Something the user should know, with what to do about it."""

    code: str = Field(examples=["identifier"])
    message: str
    columns: tuple[str, ...] = ()
    remedies: tuple[dict[str, Any], ...] = Field((), exclude_if=lambda found: not found)
    """Ways to act on it, each a set of reading options. `missing` adds to the markers in use."""
