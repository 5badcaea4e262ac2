"""A model as it is stored, exported and imported."""

import json
from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from slopewise.documents import Document
from slopewise.engine.model import Clock, Model
from slopewise.errors import InvalidInputError
from slopewise.tables.schema import Schema

FORMAT_VERSION = 2
"""Raised by every release that adds a field, since earlier ones refuse what they do not know."""


class SavedModel(Document):
    """Everything that prediction needs, with no reference to the dataset."""

    format_version: int = Field(FORMAT_VERSION, ge=1)
    model: Model
    # pydantic's base class already has a method called `schema`.
    table_schema: Schema = Field(alias="schema")
    """How the training file and each of its columns were read."""

    def summary(self) -> dict[str, Any]:
        """What lists show, stored beside the document. Nothing in it grows with the model."""
        left_out = {part: {"confusion"} for part in type(self.model.metrics).model_fields}
        return self.model.model_dump(
            mode="json", include={"task", "target", "metrics"}, exclude={"metrics": left_out}
        )

    @model_validator(mode="before")
    @classmethod
    def _refuse_newer_formats(cls, data: Any) -> Any:
        version = data.get("format_version") if isinstance(data, dict) else None
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise InvalidInputError(
                "newer_format",
                f"This model was saved by a newer Slopewise (format_version {version}; this "
                f"version reads up to {FORMAT_VERSION}). Upgrade Slopewise to use it.",
            )
        return data

    @model_validator(mode="after")
    def _tell_the_model_its_clocks(self) -> Self:
        clocks: dict[str, Clock] = {
            rule.name: "time_of_day" if rule.clock == "time_of_day" else "duration"
            for rule in self.table_schema.columns
            if rule.clock and rule.type == "number"
        }
        vars(self)["model"] = self.model.with_clocks(clocks)
        return self

    @field_validator("format_version")
    @classmethod
    def _upgrade(cls, _: int) -> int:
        """An older model gains the newer fields as it is read, so it is written as a new one."""
        return FORMAT_VERSION


def parse_in_turns(document: str) -> Any:
    """A parser in C holds up every other thread until it is done, unless it calls into Python."""
    return json.loads(document, parse_float=lambda text: float(text))
