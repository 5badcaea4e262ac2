"""A fitted model: a base score plus groups of weighted terms, and the record of its training.

Raw scores have one output for regression and for two classes (the positive class's log-odds), one
per class otherwise, and one per cluster. The nearest centroid is the highest linear score, so a
clustering is stored, scored and exported like any other model.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator
from pydantic.json_schema import SkipJsonSchema

from slopewise.documents import Document, Finding
from slopewise.engine.data.blocks import ExecutorName
from slopewise.engine.data.magnitudes import Magnitudes
from slopewise.engine.data.table import ColumnType, Floats, Frame, Mask
from slopewise.engine.data.target import Targets
from slopewise.engine.families.choice import MULTICLASS
from slopewise.engine.families.classification import Binomial
from slopewise.engine.families.family import Family
from slopewise.engine.families.metrics import Metrics
from slopewise.engine.families.regression import regression_family
from slopewise.engine.families.spread import LearnedSpread
from slopewise.engine.spec import FamilyName, Label, Multiclass, Scaling, Task
from slopewise.engine.steps import Step
from slopewise.engine.terms.effects import Decomposition
from slopewise.engine.terms.groups import Group
from slopewise.engine.terms.text_group import StoredGroup

Clock = Literal["time_of_day", "duration"]
# The table's schema records this, so it is filled in from there and is never stored twice.
_ReadClock = Annotated[SkipJsonSchema[Clock | None], Field(exclude=True)]


class Input(Document):
    """A column that the model reads, as it was in the training rows."""

    name: str
    type: ColumnType
    text: bool = False
    """Whether it is free text, which is read as a category is and has no levels."""
    used: bool = True
    """False if training found nothing in it, so that no term reads it."""
    had_missing: bool = False
    min: float | None = None
    max: float | None = None
    codes: tuple[float, ...] = Field((), max_length=20, exclude_if=lambda codes: not codes)
    """Values such as −999, which have terms of their own and lie outside `min` and `max`."""
    typical: float | str | None = None
    """The median, or the most common level."""
    levels: tuple[str, ...] = ()
    edges: tuple[float, ...] = ()
    """About the deciles of a number, as inner bin edges."""
    shares: tuple[float, ...] = ()
    """The share of rows in each level or bin, and last the share that is missing."""
    observed: tuple[float | None, ...] = ()
    """For a number: what `Group.observed` is, in the same bins."""
    rare_levels: tuple[int, ...] = ()
    """Indices of the levels that only a few rows had."""
    rarely_missing: bool = False
    horizon: float | None = Field(None, ge=0, le=1e13)
    """For a datetime: how many seconds past `max` a score is known to hold."""
    clock: _ReadClock = None
    """What the numbers are, if they are seconds that the table wrote as times."""

    @property
    def is_discrete(self) -> bool:
        return self.type in ("category", "boolean")


class ScoreShares(Document):
    """How the training rows divide among bins of the raw score or, of several, by the highest."""

    edges: tuple[float, ...] = ()
    shares: tuple[float, ...]
    unseen: tuple[Annotated[float, Field(ge=0, le=1)], ...] = ()
    """For a model of text, which is surer of its own rows: the same shares in validation."""

    @model_validator(mode="after")
    def _check_cells(self) -> Self:
        if len(self.unseen) not in (0, len(self.shares)):
            raise ValueError("`unseen` must be as long as `shares`.")
        return self


class NumberHistogram(Document):
    """How a number's training rows divide among cells that are finer than its deciles."""

    bounds: tuple[float, ...] = Field(min_length=2)
    """From the lowest value to just above the highest."""
    shares: tuple[Annotated[float, Field(ge=0, le=1)], ...]
    medians: tuple[float, ...]
    """Like `shares`, one for each cell between two bounds."""
    margin: float = Field(ge=0)
    """How far a value can move and be much the same."""

    @model_validator(mode="after")
    def _check_cells(self) -> Self:
        cells = len(self.bounds) - 1
        if not len(self.shares) == len(self.medians) == cells or sorted(self.bounds) != [
            *self.bounds
        ]:
            raise ValueError("`bounds` must increase, with a share and a median between each two.")
        return self


class TargetRange(Document):
    """The outcomes that a regression was trained on."""

    min: float
    max: float
    codes: tuple[float, ...] = Field((), max_length=20)
    """Values such as −999 that stood for a missing outcome. Evaluation leaves them out too."""


class Scorecard(Document):
    train: Metrics
    validation: Metrics | None = None
    baseline: Metrics | None = None
    """The constant prediction, scored on the validation rows if there are any."""


class FittedPenalty(Document):
    strength: float
    l1_ratio: float
    rare_prior: float = Field(0, exclude_if=lambda rows: not rows)
    """Left out unless some level or gap was rare enough to be shrunk."""


class Fit(Document):
    solver: str
    executor: ExecutorName
    iterations: int
    cost: float
    converged: bool
    stopped: Literal["tolerance", "exact", "precision", "max_iterations"]
    """Why it ended. `precision` means that no step could lower the cost in floating point."""
    seconds: float = 0
    """The time that the whole job took."""
    rows: int
    sample_rows: int = 0
    """The rows that each input's distribution was measured on."""
    passes: int = 0
    """Passes over the rows in the whole job."""


class PathPoint(Document):
    strength: float
    validation_loss: float | None
    nonzero: int
    weights: tuple[tuple[float, ...], ...]
    """In original units, by term of the path and then by output."""


class RegularisationPath(Document):
    terms: tuple[str, ...]
    """A wide model keeps only its largest."""
    points: tuple[PathPoint, ...]


class LearningPoint(Document):
    """The mean loss, without the penalty, of a fit on this many rows."""

    rows: int
    train: float
    validation: float


class CostSurface(Document):
    """J around the path of descent, for a model with two parameters, on the scaled features."""

    parameters: tuple[str, str]
    x: tuple[float, ...]
    y: tuple[float, ...]
    values: tuple[tuple[float, ...], ...]
    """`values[j][i]` is J at `(x[i], y[j])`."""
    path: tuple[tuple[float, float], ...]


class ExactSpread(Document):
    """Least squares: a new row's variance is sigma² (1 + |factorᵀ t|²), on Student's t.

    t is 1 and then every cell's term, reference cells included, group by group.
    """

    kind: Literal["exact"] = "exact"
    sigma: float = Field(ge=0)
    degrees_of_freedom: float = Field(gt=0)
    factor: tuple[tuple[float, ...], ...]


class ResidualSpread(Document):
    """Quantiles of |actual − predicted|, the same for every row. Older stored models have it."""

    kind: Literal["residuals"] = "residuals"
    coverage: tuple[float, ...] = Field(min_length=1)
    half_widths: tuple[float, ...] = Field(min_length=1)


class Inference(Document):
    intercept_std_error: float | None
    degrees_of_freedom: float | None
    """Of Student's t; null where the normal distribution applies."""


class Centroid(Document):
    cluster: int
    size: int | float
    center: dict[str, float]
    """By term, in original units."""


class Outcome(NamedTuple):
    """Some training rows, and how they turned out."""

    rows: int
    observed: float | None
    """Their mean target per unit of exposure, or the positive class's share of them."""
    exposure: float | None


class RowMap(Document):
    """Where the training rows lie, on an even grid over two numbers."""

    CELLS: ClassVar[int] = 24

    ranges: tuple[tuple[float, float], tuple[float, float]]
    columns: tuple[Annotated[int, Field(ge=0, lt=1 << CELLS)], ...] = Field(
        min_length=CELLS, max_length=CELLS
    )
    """Bit j of column i is set if cell (i, j) has rows."""

    @classmethod
    def of(cls, ranges: Sequence[Sequence[float]], filled: Mask) -> Self:
        return cls(ranges=ranges, columns=(filled @ (1 << np.arange(cls.CELLS))).tolist())

    @property
    def filled(self) -> Mask:
        return np.asarray(np.array(self.columns)[:, None] >> np.arange(self.CELLS) & 1, np.bool_)


class Importance(Document):
    name: str = ""
    """The effect's name."""
    columns: tuple[str, ...]
    """The columns that the effect reads."""
    value: float
    """The mean size of its centred contribution to the raw scores, over training rows."""
    carried: float | None = Field(None, ge=0, le=1)
    """The share of the raw scores' variance that this effect and those above it account for."""


class Size(Document):
    """A model that the search could have returned."""

    effects: int
    lines: int
    loss: float
    """On rows that chose nothing in it: log loss, RMSE, or the named family's own loss."""
    chosen: bool


class RecordedEdit(Document):
    """One way in which a person overruled the data."""

    summary: str
    columns: tuple[str, ...]
    cost: float | None = None
    """The share by which the loss on unseen rows rose, in the version that made the edit.

    Edits that were made together have one figure. It is null if no earlier version was compared.
    """


class Origin(Document):
    """The version whose steps a model keeps."""

    model: str = Field(examples=["frequency@1"])
    cost: float | None = None
    """The share by which the edits since then raised the loss on unseen rows."""
    summary: str


class Model(Document):
    task: Task
    target: str | None
    target_range: TargetRange | None = None
    target_clock: _ReadClock = None
    inputs: tuple[Input, ...]
    classes: tuple[Label, ...] | None = None
    positive_class: Label | None = None
    threshold: float | None = None
    multiclass: Multiclass | None = None
    family: FamilyName | None = None
    """Of a regression. Null means `gaussian`."""
    family_was_chosen: bool = False
    """Whether validation chose it, and not the spec or an exposure."""
    power: float | None = Field(None, gt=1, lt=2)
    quantile: float | None = Field(None, gt=0, lt=1)
    floor: float | None = None
    """Least squares only: predictions are held at or above this, and their limits at 0."""
    exposure_column: str | None = None
    """If it is set, the last group is its logarithm."""
    base: tuple[float, ...]
    """The raw scores before any group adds to them."""
    groups: tuple[StoredGroup, ...]

    scaling: Scaling = "standard"
    scales: tuple[float, ...] = ()
    """For a clustering: what each group's value is divided by when distances are measured."""
    steps: tuple[Step, ...] = ()
    description: str | None = None
    edits: tuple[RecordedEdit, ...] = ()
    origin: Origin | None = None
    sizes: tuple[Size, ...] = ()
    """For a searched model: the price of each size, shortest first."""
    choices: tuple[str, ...] = ()
    """Sentences that say what validation chose for this model, and why."""
    penalty: FittedPenalty | None = None
    fit: Fit
    metrics: Scorecard
    weight_column: str | None = None
    """The row weights behind the fit and its metrics."""
    weight_kind: Literal["relative", "frequency"] = "relative"
    score_shares: ScoreShares | None = None
    lead_shares: ScoreShares | None = None
    """For text and several scores: the same for how far the highest score leads the next."""
    histograms: dict[str, NumberHistogram] = Field(default_factory=dict)
    """By numeric input, for measuring drift."""
    magnitudes: dict[str, Magnitudes] = Field(default_factory=dict)
    """Of the numeric inputs and target, for telling when later rows have another unit."""
    swings: dict[str, Annotated[float, Field(ge=0, le=1)]] = Field(default_factory=dict)
    """Where rows are in time order: the share by which an input shifted within training."""
    findings: tuple[Finding, ...] = ()
    importance: tuple[Importance, ...] = ()
    outcome: Outcome | None = None
    """Of all the training rows."""
    line_outcomes: dict[str, tuple[Outcome, ...]] = Field(default_factory=dict)
    """By effect: those of each line of its curve, and then of each of its rules."""
    line_errors: dict[str, tuple[float | None, ...]] = Field(default_factory=dict)
    """By effect: the standard error of each line of its curve, for an unpenalised fit."""
    row_maps: dict[str, RowMap] = Field(default_factory=dict)
    """For each effect of two numbers."""
    inference: Inference | None = None
    spread: (
        Annotated[ExactSpread | LearnedSpread | ResidualSpread, Field(discriminator="kind")] | None
    ) = None
    path: RegularisationPath | None = None
    surface: CostSurface | None = None
    learning_curve: tuple[LearningPoint, ...] = ()
    centroids: tuple[Centroid, ...] | None = None

    def scores(self, frame: Frame) -> Floats:
        """Returns raw scores, rows × outputs."""
        return self.decomposition.scores(self.base, frame)

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        copy = super().model_copy(update=update, deep=deep)
        if copy.groups is not self.groups:
            vars(copy).pop("decomposition", None)  # Pydantic copies what was cached, too.
        return copy

    def with_clocks(self, clocks: Mapping[str, Clock | None]) -> Self:
        """Returns the model with each column's `clock` set."""
        inputs = tuple(
            c
            if c.clock == clocks.get(c.name)
            else c.model_copy(update={"clock": clocks.get(c.name)})
            for c in self.inputs
        )
        target = clocks.get(self.target or "") if self.task == "regression" else None
        return self.model_copy(update={"inputs": inputs, "target_clock": target})

    @property
    def used_inputs(self) -> list[Input]:
        return [column for column in self.inputs if column.used]

    @property
    def fitted_groups(self) -> tuple[Group, ...]:
        """All but the exposure's."""
        return self.groups if self.exposure_column is None else self.groups[:-1]

    @cached_property
    def decomposition(self) -> Decomposition:
        return Decomposition(self.groups)

    @cached_property
    def response(self) -> Family:
        """The family, which turns raw scores into answers. A cluster wins as a class does."""
        if self.task == "regression":
            return regression_family(
                self.family or "gaussian", self.power or 0, self.quantile or 0, self.floor
            )
        if self.classes is None or len(self.classes) > 2:
            return MULTICLASS[self.multiclass or "softmax"](len(self.base))
        threshold = 0.5 if self.threshold is None else self.threshold
        return Binomial(positive=self.classes.index(self.positive_class), threshold=threshold)

    def answers(self, scores: Floats) -> Targets:
        """Returns each row's number, index into `classes`, or cluster."""
        return self.response.answer(scores.T)

    def probabilities(self, scores: Floats) -> Floats:
        """Returns rows × classes, in the order of `classes`."""
        return self.response.mean(scores.T).T
