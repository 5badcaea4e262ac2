"""Taking in a model that was exported, here or elsewhere. Nothing in it is trusted."""

from pathlib import Path
from typing import Any, NamedTuple

from slopewise.api.bodies import parse_json
from slopewise.api.names import LONGEST_MODEL_NAME, slug
from slopewise.api.validation import parse
from slopewise.engine.inspection.integrity import check_integrity, require
from slopewise.engine.spec import Limits
from slopewise.models.checksums import is_edited, without_scores
from slopewise.models.schemas import ExportedModel
from slopewise.settings import Settings
from slopewise.store.documents import SavedModel


class Import(NamedTuple):
    name: str
    document: str
    summary: dict[str, Any]
    spec: dict[str, Any] | None


def checked(file: Path, settings: Settings, name: str | None) -> Import:
    """`name` defaults to the one it was exported under. This may run in a child process."""
    exported = parse(ExportedModel, parse_json(file.read_bytes(), settings))
    saved = SavedModel(model=exported.model, table_schema=exported.table_schema)
    check_integrity(saved.model, Limits(settings.max_width, settings.max_classes))
    _check_schema(saved, settings)
    if is_edited(saved.model, exported.checksum):
        saved = saved.model_copy(update={"model": without_scores(saved.model)})
    name = name or exported.name or _default_name(saved)
    spec = None if exported.spec is None else exported.spec.model_dump(mode="json")
    return Import(name, saved.model_dump_json(), saved.summary(), spec)


def _check_schema(saved: SavedModel, settings: Settings) -> None:
    rules, model = saved.table_schema.columns, saved.model
    types = {rule.name: rule.type for rule in rules}
    require(len(types) == len(rules), "schema.columns", "must have no repeats")
    rule = f"exceed the limit of {settings.max_columns:,} (max_columns)"
    require(len(rules) <= settings.max_columns, "schema.columns", rule)
    for column in model.inputs:
        rule = f"must give the input {column.name!r} the type {column.type}"
        require(types.get(column.name) == column.type, "schema.columns", rule)
    if model.target is not None:
        require(model.target in types, "schema.columns", f"must hold the target {model.target!r}")


def _default_name(saved: SavedModel) -> str:
    return slug(f"imported {saved.model.target or 'clusters'}")[:LONGEST_MODEL_NAME]
