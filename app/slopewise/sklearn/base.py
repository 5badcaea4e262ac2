"""What both estimators do: fit through the reader and the engine, and use the stored model."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils import estimator_html_repr
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d

from slopewise import client
from slopewise.client.inputs import declared_types, is_frame, json_body
from slopewise.engine.data.table import ColumnType
from slopewise.engine.model import Model
from slopewise.engine.prediction.answers import Answers
from slopewise.engine.prediction.predictor import Options
from slopewise.engine.spec import Spec
from slopewise.engine.train import train
from slopewise.errors import InvalidInputError
from slopewise.exports.report import digest
from slopewise.models import exporting
from slopewise.models.loaded import LoadedModel
from slopewise.models.schemas import ExportQuery, PredictOptions
from slopewise.sklearn import frames
from slopewise.store.documents import SavedModel
from slopewise.tables.download import as_series
from slopewise.tables.inherited import inherited_findings
from slopewise.tables.options import ReadOptions
from slopewise.tables.parquet import ParquetTable
from slopewise.tables.scoring import read_batches

Json = dict[str, Any]


class InvalidValueError(InvalidInputError, ValueError):
    """The service's refusal, with its code, as the ValueError that scikit-learn expects."""


@contextmanager
def refusing_with_value_errors() -> Iterator[None]:
    try:
        yield
    except InvalidInputError as error:
        raise InvalidValueError(error.code, error.detail) from None


class Estimator(BaseEstimator):  # type: ignore[misc]  # scikit-learn has no annotations.
    """Every parameter is the field of a job with the same name, apart from these two."""

    search: bool
    """Short for `features={"search": True}`."""
    options: Json | None
    """How to read the columns, as for an upload: `{"missing": [-999]}`."""

    def set_params(self, **params: Any) -> Self:
        """A field inside a parameter can be set alone, as in `penalty__strength=0.1`."""
        super().set_params(**{name: x for name, x in params.items() if "__" not in name})
        for name, value in params.items():
            if "__" in name:
                outer, inner = name.split("__", 1)
                super().set_params(**{outer: {**(getattr(self, outer, None) or {}), inner: value}})
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    # Fitting

    @contextmanager
    def _reading(
        self, X: Any, y: NDArray[Any], target: object, **helpers: Any
    ) -> Iterator[tuple[ParquetTable, Json]]:
        """One table of the inputs, the target and the `helpers`, and the fields that name them.

        `helpers` are arrays or None, by the field of the spec that is to name their column.
        """
        frame = frames.to_polars(X, fewest_rows=2)
        self.n_features_in_, self._columns = frame.width, frame.columns
        self._as_pandas = frames.wants_pandas(X)
        if frames.has_names(X):
            self.feature_names_in_ = np.array(frame.columns, object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_
        categories = declared_types(X.set_axis(frame.columns, axis=1) if _is_pandas(X) else X)
        believed: dict[str, ColumnType] = frames.own_types(frame, categories) if is_frame(X) else {}

        added = {"target": (target if isinstance(target, str) and target.strip() else "target", y)}
        for field, values in helpers.items():
            if values is not None:
                if getattr(self, field) is not None:
                    raise ValueError(f"Give either `{field}` or an array of its values, not both.")
                added[field] = field.removesuffix("_column"), column_or_1d(values, dtype=np.float64)
        fields = {}
        for field, (name, values) in added.items():
            check_consistent_length(np.empty(frame.height), values)
            column = frames.from_array(values).alias(frames.free_name(name, frame))
            frame, fields[field] = frame.with_columns(column), column.name
            if column.dtype != pl.Boolean:
                believed[column.name] = "number" if column.dtype.is_numeric() else "category"

        options = ReadOptions.model_validate(_plain(self.options or {}))
        with refusing_with_value_errors(), frames.as_table(frame, options, believed) as table:
            yield table, fields

    def _train(self, table: ParquetTable, fields: Json) -> None:
        given = self.get_params(deep=False) | fields
        if given.pop("search"):
            given["features"] = {**(given["features"] or {}), "search": True}
        del given["options"]
        spec = Spec.model_validate(_plain(given))
        model = train(spec, table)
        read = [*(column.name for column in model.inputs), *filter(None, [model.target])]
        inherited = inherited_findings(table.info.findings, read, "the frame's columns")
        model = model.model_copy(update={"findings": (*inherited, *model.findings)})
        saved = SavedModel(model=model, table_schema=table.info.schema)
        self._hold(saved.model_dump_json(), spec.model_dump(mode="json"))

    def _hold(self, document: str, spec: Json | None) -> None:
        self.spec_ = spec
        self._loaded = LoadedModel("", document)

    def __getstate__(self) -> Json:
        """A pickle holds the model's JSON, which later releases go on reading."""
        state: Json = dict(super().__getstate__())
        if "_loaded" in state:
            state["_document"] = state.pop("_loaded").document
        return state

    def __setstate__(self, state: Json) -> None:
        if "_document" in state:
            state["_loaded"] = LoadedModel("", state.pop("_document"))
        super().__setstate__(state)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_loaded")

    # Predicting

    def _inputs(self, X: Any) -> pl.DataFrame:
        """Columns are matched by name if both sides have names, and otherwise by position."""
        check_is_fitted(self)
        frame = frames.to_polars(X)
        if frames.has_names(X) and hasattr(self, "feature_names_in_"):
            return frame
        if frame.width != self.n_features_in_:
            raise ValueError(
                f"X has {frame.width} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        return frame.rename(dict(zip(frame.columns, self._columns, strict=True)))

    def _answers(self, frame: pl.DataFrame, options: Options | None = None) -> list[Answers]:
        """A block of rows at a time, as the service answers for a file."""
        loaded, options = self._loaded, options or Options()
        names = loaded.predictor.columns
        optional = names if options.allow_missing else ()
        with refusing_with_value_errors(), frames.as_file(frame) as path:
            return [
                answers
                for batch in read_batches(path, loaded.schema, names, optional=optional)
                for _, answers in loaded.predictor.predict_blocks(
                    batch.frame, options, batch.gaps, batch.start + 1
                )
            ]

    def _answer_frame(self, X: Any, frame: pl.DataFrame, options: Mapping[str, Any]) -> Any:
        asked = Options(**dict(PredictOptions(**options)))
        blocks = (answers.columns(as_text=False) for answers in self._answers(frame, asked))
        return frames.like(X, pl.concat(map(_as_frame, blocks)))

    def _contributions(self, X: Any, frame: pl.DataFrame) -> Any:
        parts = (answers.explanation for answers in self._answers(frame, Options(explain=True)))
        answer = pl.concat(_as_frame(part.columns()) for part in parts if part)
        return frames.like(X, answer.drop("words", strict=False))

    # Looking inside

    @property
    def _model(self) -> Model:
        check_is_fitted(self)
        return self._loaded.model

    @property
    def weights_(self) -> Any:
        """A frame with a row for each term or, with three classes or more, each term and class."""
        check_is_fitted(self)
        rows = []
        for weight in self._loaded.listing.page():
            row = weight.model_dump(exclude={"columns"}, exclude_none=True)
            if isinstance(weight.weight, dict):
                rows += [row | {"weight": x, "class": label} for label, x in weight.weight.items()]
            else:
                rows.append(row)
        empty = pl.DataFrame(schema={"term": pl.String, "weight": pl.Float64})
        frame = pl.DataFrame(rows, infer_schema_length=None) if rows else empty
        return frame.to_pandas() if self._as_pandas else frame

    @property
    def intercept_(self) -> float | dict[str, float]:
        """In original units. With three classes or more, one for each."""
        check_is_fitted(self)
        return self._loaded.listing.intercept.weight

    @property
    def metrics_(self) -> Json:
        """The scores on the `train` rows, on `validation` rows, and of the constant `baseline`."""
        return self._model.metrics.model_dump(mode="json", exclude_none=True)

    @property
    def findings_(self) -> list[Json]:
        """What to know before trusting the model, such as a column that gives the target away."""
        return [finding.model_dump(mode="json") for finding in self._model.findings]

    def _repr_html_(self) -> str:
        """In a notebook, a fitted estimator shows its model instead of its parameters."""
        return digest(self._model) if self.__sklearn_is_fitted__() else estimator_html_repr(self)

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        return {"text/plain": repr(self), "text/html": self._repr_html_()}

    # Taking it elsewhere

    def export(self, format: str = "json", **options: Any) -> Any:
        """The model in any of the service's export formats, with the same options."""
        check_is_fitted(self)
        query = ExportQuery.model_validate({"format": format, **options})
        with refusing_with_value_errors():
            return exporting.export(self._loaded, None, self.spec_, query)

    def publish(self, name: str, service: client.Client | None = None) -> client.Model:
        """Store it as the next version of `name`, at `service` or else where `Client()` points."""
        if service is None:
            with client.Client() as default:
                return self.publish(name, default)
        with frames.scratch_file("model.json") as file:
            file.write_text(self.export(), encoding="utf-8")
            return service.import_model(file, name=name)


def _as_frame(columns: Mapping[str, Any]) -> pl.DataFrame:
    return pl.DataFrame({name: as_series(cells) for name, cells in columns.items()})


def _is_pandas(table: Any) -> bool:
    return is_frame(table) and not isinstance(table, pl.DataFrame)


def _plain(document: Json) -> Any:
    """As the client would send it, so that numpy's numbers are welcome."""
    return json.loads(json_body(document)["content"])
