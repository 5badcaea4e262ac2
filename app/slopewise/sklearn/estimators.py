"""The classifier and the regressor, and loading either from an export."""

import os
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import check_array
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from slopewise import client
from slopewise.engine.data.table import Floats
from slopewise.engine.data.target import Target, label_text
from slopewise.engine.spec import Label
from slopewise.sklearn import frames
from slopewise.sklearn.base import Estimator, Json, refusing_with_value_errors
from slopewise.tables.parquet import ParquetTable
from slopewise.wording import listed


class SlopewiseClassifier(ClassifierMixin, Estimator):  # type: ignore[misc]
    """Logistic regression on a table as it is: numbers, categories, dates, text and gaps.

    The parameters are the fields of a training job, and None stands for a field's default.
    """

    def __init__(
        self,
        *,
        search: bool = False,
        features: Json | None = None,
        penalty: Json | None = None,
        solver: Json | None = None,
        validation: Json | None = None,
        multiclass: str | None = None,
        positive_class: Label | None = None,
        threshold: float | str | Json | None = None,
        class_weight: str | dict[Any, float] | None = None,
        weight_column: str | None = None,
        weight_kind: str | None = None,
        intercept: bool = True,
        seed: int = 0,
        description: str | None = None,
        options: Json | None = None,
    ) -> None:
        self.search = search
        self.features = features
        self.penalty = penalty
        self.solver = solver
        self.validation = validation
        self.multiclass = multiclass
        self.positive_class = positive_class
        self.threshold = threshold
        self.class_weight = class_weight
        self.weight_column = weight_column
        self.weight_kind = weight_kind
        self.intercept = intercept
        self.seed = seed
        self.description = description
        self.options = options

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        labels = _targets(self, y, dtype=None)
        check_classification_targets(labels)
        classes, first_rows = np.unique(labels, return_index=True)
        if len(classes) == 1:
            raise ValueError("y holds one class only, and a classifier needs at least two.")
        name = getattr(y, "name", None)
        with self._reading(X, labels, name, weight_column=sample_weight) as (table, fields):
            if isinstance(self.class_weight, dict):
                keys = (label_text(np.asarray(label).item()) for label in self.class_weight)
                fields["class_weight"] = dict(zip(keys, self.class_weight.values(), strict=True))
            _check_labels(table, fields["target"], classes, first_rows)
            self._train(table, fields | {"task": "classification"})
            self.classes_, self._positions = classes, self._positions_of(table, first_rows)
        return self

    def _positions_of(self, table: ParquetTable, rows: NDArray[np.intp]) -> NDArray[np.intp]:
        """Where the labels in these rows are among the model's classes, which sort differently."""
        model = self._model
        [column] = (column for column in table.columns if column.name == model.target)
        labels = table.read([column.name], 0, table.rows).take(rows)
        return Target(column, model.classes or ()).read(labels)

    def predict(self, X: Any) -> NDArray[Any]:
        """The likeliest class or, of two, the positive one from the threshold up."""
        chosen = np.concatenate([answers.values for answers in self._answers(self._inputs(X))])
        labels: NDArray[Any] = self.classes_[np.argsort(self._positions)[chosen]]
        return labels

    def predict_proba(self, X: Any) -> Floats:
        """Rows × classes, in the order of `classes_`."""
        blocks = (answers.probabilities for answers in self._answers(self._inputs(X)))
        return np.concatenate([block for block in blocks if block is not None])[:, self._positions]

    def predict_frame(self, X: Any, **options: Any) -> Any:
        """The service's columns, warnings included. It takes `explain`, `reasons` and the rest."""
        return self._answer_frame(X, self._inputs(X), options)

    def contributions(self, X: Any) -> Any:
        """A frame of the base and of what each effect adds. A row sums to its log-odds."""
        return self._contributions(X, self._inputs(X))

    @property
    def positive_class_(self) -> Any:
        """Of two classes, the one whose log-odds the weights add up to. Otherwise None."""
        model = self._model
        if model.classes is None or len(model.classes) > 2:
            return None
        return self.classes_[self._positions == model.classes.index(model.positive_class)][0]


class SlopewiseRegressor(RegressorMixin, Estimator):  # type: ignore[misc]
    """Regression on a table as it is: numbers, categories, dates, text and gaps.

    The parameters are the fields of a training job, and None stands for a field's default.
    An exposure is either a column of X, named by `exposure_column`, or an array that is passed
    to every method.
    """

    def __init__(
        self,
        *,
        search: bool = False,
        features: Json | None = None,
        penalty: Json | None = None,
        solver: Json | None = None,
        validation: Json | None = None,
        family: str | None = None,
        link: str | None = None,
        power: float | None = None,
        quantile: float | None = None,
        exposure_column: str | None = None,
        weight_column: str | None = None,
        weight_kind: str | None = None,
        intercept: bool = True,
        seed: int = 0,
        description: str | None = None,
        options: Json | None = None,
    ) -> None:
        self.search = search
        self.features = features
        self.penalty = penalty
        self.solver = solver
        self.validation = validation
        self.family = family
        self.link = link
        self.power = power
        self.quantile = quantile
        self.exposure_column = exposure_column
        self.weight_column = weight_column
        self.weight_kind = weight_kind
        self.intercept = intercept
        self.seed = seed
        self.description = description
        self.options = options

    def fit(self, X: Any, y: Any, sample_weight: Any = None, exposure: Any = None) -> Self:
        values, name = _targets(self, y, dtype="numeric"), getattr(y, "name", None)
        helpers = {"weight_column": sample_weight, "exposure_column": exposure}
        numbers = values.astype(np.float64) if values.dtype == bool else values
        with self._reading(X, numbers, name, **helpers) as (table, fields):
            self._train(table, fields | {"task": "regression"})
        return self

    def predict(self, X: Any, exposure: Any = None) -> Floats:
        """With `exposure=1`, a model with an exposure gives rates."""
        blocks = self._answers(self._exposed(X, exposure))
        return np.concatenate([answers.values for answers in blocks])

    def score(self, X: Any, y: Any, sample_weight: Any = None, exposure: Any = None) -> float:
        """R² of the predictions."""
        return float(r2_score(y, self.predict(X, exposure), sample_weight=sample_weight))

    def predict_frame(self, X: Any, exposure: Any = None, **options: Any) -> Any:
        """The service's columns, warnings included. It takes `interval`, `reasons` and the rest."""
        return self._answer_frame(X, self._exposed(X, exposure), options)

    def contributions(self, X: Any, exposure: Any = None) -> Any:
        """A frame of the base and of what each effect adds. A row sums to its raw score."""
        return self._contributions(X, self._exposed(X, exposure))

    def _exposed(self, X: Any, exposure: Any) -> pl.DataFrame:
        frame, name = self._inputs(X), self._model.exposure_column
        if exposure is None:
            # Rates in place of totals would pass unnoticed, and spoil every score.
            if name is not None and self.exposure_column is None:
                raise ValueError(
                    "This model was fitted with `exposure`, so pass it here too, or pass 1 for "
                    "rates. In a pipeline or a search, keep it in X and set `exposure_column`."
                )
            return frame
        if name is None:
            raise ValueError("This model was fitted without an exposure, so it takes none.")
        values = np.broadcast_to(np.asarray(exposure, np.float64), frame.height)
        return frame.with_columns(frames.from_array(values).alias(name))


def load(
    model: str | os.PathLike[str] | client.Model, service: client.Client | None = None
) -> SlopewiseClassifier | SlopewiseRegressor:
    """A fitted estimator from a JSON export's file or, with `service`, from a model there."""
    # Checking an import brings in the API's parser, which fitting has no need to wait for.
    from slopewise.models.importing import checked
    from slopewise.settings import Settings

    with frames.scratch_file("model.json") as file, refusing_with_value_errors():
        if service is not None:
            ref = model if isinstance(model, client.Model) else os.fspath(model)
            file.write_text(service.export(ref), encoding="utf-8")
        elif isinstance(model, client.Model):
            raise TypeError("To load a service's model, pass its `Client` too.")
        else:
            file = Path(model).expanduser()
        found = checked(file, Settings.model_construct(), None)

    task = found.summary["task"]
    if task == "clustering":
        raise ValueError("A clustering has no estimator. Export it as Python or ONNX instead.")
    estimator = SlopewiseRegressor() if task == "regression" else SlopewiseClassifier()
    estimator._hold(found.document, found.spec)
    stored = estimator._model
    # With the spec as its parameters, a clone trains as the model was trained.
    known = (found.spec or {}) | {"exposure_column": stored.exposure_column}
    estimator.set_params(**{name: known[name] for name in estimator.get_params() if name in known})
    inputs = {column.name for column in stored.inputs}
    estimator._columns = [r.name for r in estimator._loaded.schema.columns if r.name in inputs]
    estimator._as_pandas = frames.wants_pandas(None)
    estimator.n_features_in_ = len(estimator._columns)
    estimator.feature_names_in_ = np.array(estimator._columns, object)
    if isinstance(estimator, SlopewiseClassifier):
        estimator.classes_, estimator._positions = np.unique(stored.classes or (), True)
    return estimator


def _targets(estimator: Estimator, y: Any, dtype: str | None) -> NDArray[Any]:
    if y is None:
        name = type(estimator).__name__
        raise ValueError(f"{name} requires y to be passed, but the target y is None.")
    values: NDArray[Any] = check_array(
        column_or_1d(y, warn=True), ensure_2d=False, dtype=dtype, input_name="y"
    )
    return values


def _check_labels(
    table: ParquetTable, target: str, classes: NDArray[Any], first_rows: NDArray[np.intp]
) -> None:
    """Each class needs a probability of its own, so none may be read as a gap or as another."""
    labels = table.read([target], 0, table.rows).take(first_rows)
    _, groups, sizes = np.unique(labels.values[target], return_inverse=True, return_counts=True)
    if (lost := labels.is_missing(target) | (sizes[groups] > 1)).any():
        raise ValueError(
            f"Of the labels in y, {listed(classes[lost].tolist())} would be read as missing, or "
            "as one class. Spell them differently, or leave those rows out."
        )
