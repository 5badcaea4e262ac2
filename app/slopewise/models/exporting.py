"""A model in each export format, for the route and for the estimators alike."""

from typing import Any

from slopewise.exports.python import to_python
from slopewise.exports.report import Provenance, digest, to_report
from slopewise.exports.sql import to_sql
from slopewise.exports.table import to_table
from slopewise.models.checksums import checksum
from slopewise.models.loaded import LoadedModel
from slopewise.models.schemas import ExportedModel, ExportQuery

FORMATS = {
    "json": ("json", "application/json"),
    "sql": ("sql", "text/plain"),
    "python": ("py", "text/plain"),
    "onnx": ("onnx", "application/octet-stream"),
    "table": ("csv", "text/csv"),
    "report": ("html", "text/html"),
}
"""The file suffix and the media type of each."""
_FOR_SQL = {"dialect", "table", "table_schema", "keep"}


def export(
    loaded: LoadedModel,
    name: str | None,
    spec: dict[str, Any] | None,
    query: ExportQuery,
    provenance: Provenance | None = None,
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
        return to_table(model, query.points)
    if query.format == "report" and query.brief:
        return digest(model)
    if query.format == "report":
        return to_report(model, spec, query.points, provenance or Provenance(name))
    options = query.model_dump(include=_FOR_SQL, by_alias=False)
    return to_sql(model, schema, **options)
