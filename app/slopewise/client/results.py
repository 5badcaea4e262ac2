"""What the service answers: its JSON objects, whose fields can also be read as attributes."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from slopewise.client.notebook import evaluation_html

Json = dict[str, Any]


class Result(dict[str, Any]):
    """A dict, so it keeps fields that a newer service adds, and `json` and pandas accept it."""

    _summary: ClassVar[tuple[str, ...]] = ()

    def __repr__(self) -> str:
        fields = (f"{name}={self[name]!r}" for name in self._summary or self if name in self)
        return f"{type(self).__name__}({', '.join(fields)})"

    # Hidden from type checkers, so that they still catch a misspelt field.
    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            if name not in self:
                raise AttributeError(f"This {type(self).__name__} has no field {name!r}.")
            return self[name]

        def __dir__(self) -> list[str]:
            return [*super().__dir__(), *self]


class _Drawn(Result):
    """A result that a notebook shows with its model's summary and effects."""

    _draw: Callable[[], str | None] | None = None

    def drawn_by(self, draw: Callable[[], str | None]) -> Self:
        self._draw = draw
        return self

    def _repr_html_(self) -> str | None:
        """With None, a notebook shows the plain text."""
        return self._draw() if self._draw else None

    def __reduce__(self) -> tuple[type[Self], tuple[Json]]:
        """A copy or a pickle has the fields, and not the connection with its key."""
        return type(self), (dict(self),)


class Dataset(Result):
    """A dataset in a list has no `columns`."""

    _summary = ("id", "name", "rows")

    id: str
    name: str
    rows: int
    column_count: int
    columns: list[Json]
    read_as: Json
    findings: list[Json]
    created_at: str


class Job(Result):
    _summary = ("id", "status", "model_id", "error")

    id: str
    status: Literal["queued", "running", "succeeded", "failed", "cancelled"]
    stage: str | None
    progress: float
    spec: Json
    model_id: str | None
    error: Json | None
    waiting_for: Json | None
    name: str
    dataset_id: str
    attempt: int
    created_at: str
    started_at: str | None
    finished_at: str | None


class Model(_Drawn):
    """A model in a list has only the fields down to `metrics`."""

    _summary = ("id", "name", "version", "task", "target")

    id: str
    name: str
    version: int
    aliases: list[str]
    candidate: bool
    task: Literal["regression", "classification", "clustering"]
    target: str | None
    job_id: str | None
    dataset_id: str | None
    created_at: str
    metrics: Json
    spec: Json | None
    description: str | None
    edits: list[Json]
    origin: Json | None
    inputs: list[Json]
    classes: list[Any] | None
    positive_class: Any
    threshold: float | None
    family: str | None
    link: str | None
    power: float | None
    quantile: float | None
    floor: float | None
    exposure_column: str | None
    intercept: float | dict[str, float] | None
    weights: list[Json]
    weight_count: int
    centroids: list[Json] | None
    penalty: Json | None
    steps: list[Json]
    choices: list[str]
    fit: Json
    learning_curve: list[Json]
    findings: list[Json]


class Alias(Result):
    name: str
    alias: str
    version: int
    model_id: str


class Prediction(Result):
    """Only `value` and `warnings` are always present."""

    value: Any
    warnings: list[Json]
    probabilities: dict[str, float]
    lower: float
    upper: float
    base: float | dict[str, float]
    contributions: Json
    reasons: list[Json]
    points: float
    cut_off: float | None
    words: list[Json]


class Evaluation(_Drawn):
    _summary = ("metrics", "comparison", "findings")

    model_id: str
    rows: int
    metrics: Json | None
    curves: Json
    drift: list[Json]
    score_psi: float | None
    comparison: Json | None
    slices: list[Json] | None
    findings: list[Json]

    def _repr_html_(self) -> str:
        model = super()._repr_html_()
        return evaluation_html(self) + (f"<h3>The model, as trained</h3>{model}" if model else "")


class Traffic(Result):
    _summary = ("since", "rows", "warnings", "score_psi", "findings")

    model_id: str
    since: str
    rows: int
    warnings: dict[str, int]
    hours: list[Json]
    drift: list[Json]
    score_psi: float | None
    findings: list[Json]
