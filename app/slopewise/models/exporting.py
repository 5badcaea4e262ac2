"""A model in each export format, for the route and for the estimators alike."""

from typing import Any

from slopewise.exports.python import to_python
from slopewise.exports.sql import to_sql
from slopewise.exports.table import Points, to_table
from slopewise.models.checksums import checksum
from slopewise.models.loaded import LoadedModel
from slopewise.models.schemas import ExportedModel, ExportQuery

FORMATS = {
    "json": ("json", "application/json"),
    "sql": ("sql", "text/plain"),
    "python": ("py", "text/plain"),
    "onnx": ("onnx", "application/octet-stream"),
    "table": ("csv", "text/csv"),
}
"""The file suffix and the media type of each."""
_POINTS = {"pdo", "base_points", "base_odds", "whole_points"}


def export(
    loaded: LoadedModel, name: str | None, spec: dict[str, Any] | None, query: ExportQuery
) -> str | bytes:
    model, schema = loaded.model, loaded.schema
    if query.format == "json":
        return ExportedModel(
            name=name, model=model, table_schema=schema, spec=spec, checksum=checksum(model)
        ).model_dump_json()
    if query.format == "python":
        return to_python(model, schema)
    if query.format == "onnx":
        # Most processes never write ONNX, so they are spared the time and memory of loading it.
        from slopewise.exports.onnx import to_onnx

        return to_onnx(model, schema)
    if query.format == "table":
        scale = query.model_dump(include=_POINTS, exclude_defaults=True)
        return to_table(model, Points(**scale) if scale else None)
    return to_sql(model, schema, **query.model_dump(exclude={"format", *_POINTS}, by_alias=False))
