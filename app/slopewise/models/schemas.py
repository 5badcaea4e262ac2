"""What the model routes take and return."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import Field

from slopewise.api.names import Line, ModelName
from slopewise.documents import Document, Finding, Name
from slopewise.engine.data.table import ColumnType
from slopewise.engine.families.family import Link
from slopewise.engine.inspection.weights import PerClass, Weight
from slopewise.engine.model import (
    Centroid,
    Fit,
    FittedPenalty,
    Importance,
    LearningPoint,
    Origin,
    RecordedEdit,
    Size,
)
from slopewise.engine.prediction.words import WordEffect
from slopewise.engine.printout.points import Points
from slopewise.engine.spec import Label, Multiclass, Scaling, Spec, Task
from slopewise.engine.steps import Step
from slopewise.exports.sql import DialectName
from slopewise.store.documents import SavedModel

_OMITTED_IF_NULL = Field(exclude_if=lambda value: value is None)

Coverage = Annotated[float, Field(gt=0, lt=1)]


class _Metrics(Document):
    method: Annotated[Literal["forward", "cv", "holdout", "dataset"] | None, _OMITTED_IF_NULL] = (
        None
    )
    """How the validation rows were chosen."""
    folds: Annotated[int | None, _OMITTED_IF_NULL] = None
    order_by: Annotated[str | None, _OMITTED_IF_NULL] = None
    """The column whose later rows were scored by fits on earlier ones."""
    group_by: Annotated[str | None, _OMITTED_IF_NULL] = None
    """The column whose values each stayed on one side of every split."""
    summary: Annotated[str | None, _OMITTED_IF_NULL] = None
    """How the score was measured and why, in one sentence."""
    rows: Annotated[int | None, _OMITTED_IF_NULL] = None
    """How many rows were scored."""


class RegressionMetrics(_Metrics):
    rmse: float | None
    mae: float | None
    r2: float | None
    deviance: Annotated[float | None, _OMITTED_IF_NULL] = None
    """Under a log link: the mean unit deviance."""
    d2: Annotated[float | None, _OMITTED_IF_NULL] = None
    """The share of a constant rate's deviance that the model removes."""
    pinball: Annotated[float | None, _OMITTED_IF_NULL] = None
    """For the family `quantile`: the mean pinball loss."""


class ClassificationMetrics(_Metrics):
    log_loss: float | None
    accuracy: float | None
    precision: float | None
    """Of the positive class or, with more than two, the plain mean over classes."""
    recall: float | None
    f1: float | None
    roc_auc: float | None
    confusion: tuple[tuple[int | float, ...], ...] | None
    """Actual class by row and predicted class by column, in the order of `classes`."""


class ClusteringMetrics(_Metrics):
    inertia: float | None
    """The sum of squared distances to the nearest centroid, on the scaled features."""
    silhouette: float | None


TaskMetrics = RegressionMetrics | ClassificationMetrics | ClusteringMetrics


class ModelMetrics(Document):
    """The metrics that suit the task. An undefined figure is null."""

    train: TaskMetrics
    validation: TaskMetrics | None
    """On rows that the scored fit did not see."""
    baseline: TaskMetrics | None
    """Of the constant prediction, for comparison."""


class ModelInput(Document):
    """A column that the model reads, as it was in training."""

    name: str = Field(examples=["area"])
    type: ColumnType
    used: bool
    """False if training found nothing in it. Any value is then accepted."""
    min: float | None
    """Like `max` and `typical`, in seconds since 1970 for a datetime."""
    max: float | None
    text: bool
    """Whether it is free text, which has no levels."""
    typical: float | str | None
    """The median, or the most common level."""
    levels: tuple[str, ...]
    """A category's levels; of very many, the most common thousand."""
    horizon: Annotated[float | None, _OMITTED_IF_NULL] = None
    """For a datetime: how many seconds past `max` validation looked. Later dates warn."""
    time_of_day: bool = Field(False, exclude_if=lambda is_time: not is_time)
    """Whether its numbers are seconds since midnight. A row may send `14:30`."""
    duration: bool = Field(False, exclude_if=lambda is_duration: not is_duration)
    """Whether its numbers are lengths of time in seconds. A row may send `1:02:03`."""


class ModelSummary(Document):
    id: str = Field(examples=["mdl_5f2c9a1e7b3d4c60"])
    name: str = Field(examples=["prices"])
    version: int = Field(examples=[1])
    aliases: tuple[str, ...]
    """The aliases that point to this version."""
    candidate: bool
    """Whether the bare name skips this version, as it does until an alias is moved to it."""
    task: Task
    target: str | None = Field(examples=["price"])
    job_id: str | None
    """Null, like `dataset_id`, for an imported model."""
    dataset_id: str | None
    created_at: datetime
    metrics: ModelMetrics


class ModelSpec(Spec):
    """A job's request, with its defaults filled in. It can be edited and posted again."""

    dataset_id: str | None
    name: str


class ModelDetail(ModelSummary):
    spec: ModelSpec | None
    """What trained it. Null if it was imported without one, or is older and lost its job."""
    description: str | None
    edits: tuple[RecordedEdit, ...]
    """How people have overruled the data in this version and those before it, oldest first."""
    origin: Origin | None
    """Set if it keeps the steps of another version."""
    inputs: tuple[ModelInput, ...]
    target_clock: Annotated[Literal["time_of_day", "duration"] | None, _OMITTED_IF_NULL] = None
    """Set if the table wrote the target as such times. Predictions are then seconds."""
    classes: tuple[Label, ...] | None
    """In sorted order, with the type they had in the data."""
    positive_class: Label | None
    threshold: float | None
    """The positive class is predicted from this probability up."""
    multiclass: Multiclass | None
    family: str | None = Field(examples=["gaussian"])
    """The spec's name for a regression, `binomial` or `multinomial`; null for a clustering."""
    link: Link | None = None
    """How the raw score relates to the prediction. Under `log`, it is its logarithm."""
    power: float | None
    """For the family `tweedie`."""
    quantile: float | None
    """For the family `quantile`."""
    floor: float | None
    """Predictions are held at this, where least squares would go below it. Limits stop at 0."""
    exposure_column: str | None
    """The prediction is a rate times this input. A row without it gets the rate and a warning."""
    intercept: PerClass | None
    """In original units. Keyed by class with three or more; null for a clustering."""
    intercept_std_error: float | None = None
    intercept_p_value: float | None = None
    intercept_lower: float | None = None
    """The lower 95% confidence limit."""
    intercept_upper: float | None = None
    weights: tuple[Weight, ...]
    """In original units. Of more than 5,000, those that move the score most."""
    weight_count: int
    """How many weights there are in all. The `weights` route pages through them."""
    importance: tuple[Importance, ...]
    """How far each effect moves the score. The `effects` route has their shapes."""
    centroids: tuple[Centroid, ...] | None
    penalty: FittedPenalty | None
    scaling: Scaling
    steps: tuple[Step, ...]
    """The recipe, with whatever the search found. Post it back as `features.steps`."""
    sizes: tuple[Size, ...]
    """For a searched model: the loss at each size that it could have had, shortest first."""
    choices: tuple[str, ...]
    """Sentences that say what validation chose, such as the link, and why."""
    fit: Fit
    findings: tuple[Finding, ...]
    learning_curve: tuple[LearningPoint, ...]
    """Empty unless the job asked for it."""
    has_path: bool
    """Whether the `path` route has a regularisation path to show."""
    has_surface: bool
    """Whether the `surface` route has a cost surface to show."""
    has_intervals: bool
    """Whether a prediction may ask for an `interval`."""


class ExportedModel(SavedModel):
    """A whole model, as the JSON export gives it."""

    name: ModelName | None = None
    """Importing it makes the next version of this name."""
    spec: Spec | None = None
    """What trained it, so that a job can be `like` it wherever it is imported."""
    checksum: str | None = None
    """Of the model as it was exported. One that was edited since is imported without its scores."""


class _PointsScale(Document):
    pdo: float | None = Field(None, gt=0, le=1e9)
    """For two classes, give points, of which this many double the odds. The default is 20."""
    base_points: float | None = Field(None, ge=-1e9, le=1e9)
    """The points at `base_odds`. The default is 600."""
    base_odds: float | None = Field(None, gt=0, le=1e9)
    """Odds against the positive class. The default is 50, for 50 to 1."""
    whole_points: bool = False
    """Round the points of each line to a whole number. Points per unit are never rounded."""


class PointsQuery(_PointsScale):
    @property
    def points(self) -> Points | None:
        """The scale of a scorecard, if any part of one was asked for."""
        scale = self.model_dump(include=set(PointsQuery.model_fields), exclude_defaults=True)
        return Points(**scale) if scale else None


class ExportQuery(PointsQuery):
    format: Literal["json", "sql", "python", "onnx", "table", "report"] = "json"
    dialect: DialectName = "sqlite"
    """For SQL."""
    table: Line = "input"
    """For SQL: the table to select from."""
    table_schema: Line | None = Field(None, alias="schema")
    """For SQL: the database schema that holds the table."""
    keep: list[Name] = Field(default_factory=list)
    """For SQL: columns to pass through, such as a key."""
    brief: bool = False
    """For a report: only its summary, findings and largest effects, as a fragment of HTML."""


class AliasTarget(Document):
    version: int = Field(ge=1, lt=2**31, examples=[1])
    """The version that the alias is to point to."""
    from_version: int | None = Field(None, ge=0, lt=2**31, examples=[None])
    """Answer 409 unless the alias still points to this version, or with 0, does not exist."""
    force: bool = False
    """Move it even if its callers would have to change."""
    reason: Line | None = Field(None, examples=["Better on last week's rows"])
    """Kept in the alias's history."""


class AliasMove(Document):
    moved_at: datetime
    from_version: int | None
    """Null when the alias was made."""
    version: int | None
    """Null, like `model_id`, when the alias was removed."""
    model_id: str | None
    forced: bool
    """Whether a guard was overridden."""
    reason: str | None


class Alias(Document):
    name: str = Field(examples=["prices"])
    alias: str = Field(examples=["production"])
    version: int
    model_id: str


class PredictOptions(_PointsScale):
    explain: bool = False
    """Add `base` and `contributions`, which sum to the raw score."""
    interval: Coverage | None = None
    """Add `lower` and `upper` to a regression, to hold this share of outcomes, such as 0.9."""
    reasons: int | None = Field(None, ge=0, le=10_000)
    """Add this many `reasons`: the inputs that moved each row's raw score most."""
    reasons_direction: Literal["up", "down"] | None = None
    """Give only the reasons that raised the raw score, or only those that lowered it."""
    points: bool = False
    """For two classes, add `points` and `cut_off`. Any option of their scale implies it."""
    strict: bool = False
    """Answer 422 instead of warning."""
    allow_missing: bool = False
    """Score a file or a dataset that lacks input columns, which is otherwise a 422."""


class PredictRequest(PredictOptions):
    rows: list[dict[str, Any]] | None = None
    """Rows keyed by column name. Extra fields are ignored."""
    dataset_id: str | None = None
    """A stored dataset to score instead, whose predictions are streamed."""


class PredictionWarning(Document):
    code: Literal["unseen_category", "missing_value", "out_of_range", "rare_value", "unseen_offset"]
    column: str
    message: str


class Reason(Document):
    column: str
    value: Label | None
    """As it was read: a number, a level, an ISO 8601 time, `14:30` or `1:02:03`, or null."""
    contribution: float
    """To the raw score, or to the winner's if there are several, against an average row."""


class Prediction(Document):
    """Only `value` and `warnings` are always present."""

    value: Label
    """The number, the class or the cluster."""
    probabilities: dict[str, float] | None = None
    """By class label, as text."""
    lower: float | None = None
    upper: float | None = None
    points: float | None = None
    """On the scorecard. With `whole_points`, the sum of its rounded lines."""
    cut_off: float | None = None
    """The threshold in points. At or below it, the positive class is predicted."""
    base: PerClass | None = None
    """The raw score of an average training row."""
    contributions: dict[str, float] | dict[str, dict[str, float]] | None = None
    """By column or cross; with three or more classes, by class first."""
    words: list[WordEffect] | None = None
    """With `explain`, for a model that reads text: the words that mattered most, largest first."""
    reasons: list[Reason] | None = None
    """The largest first, whichever way it moved the score, unless `reasons_direction` says."""
    warnings: list[PredictionWarning]


class Predictions(Document):
    model_id: str
    predictions: list[Prediction]
    """One for each row, in order."""
    findings: list[Finding] = Field(default_factory=list)
    """Present only if reading a file called for one, such as for a row of totals left out."""
