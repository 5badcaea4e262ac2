"""A fitted model: a base score plus groups of weighted terms, and the record of its training.

Raw scores have one output for regression and for two classes (the positive class's log-odds), one
per class otherwise, and one per cluster. The nearest centroid is the highest linear score, so a
clustering is stored, scored and exported like any other model.
"""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field
from scipy.special import expit, log_expit, softmax

from slopewise.documents import Document, Finding
from slopewise.engine.blocks import ExecutorName
from slopewise.engine.groups import Group
from slopewise.engine.spec import Label, Multiclass, Scaling, Task
from slopewise.engine.steps import Step
from slopewise.engine.table import ColumnType, Floats, Frame


class Input(Document):
    """A column that the model reads, as it was in the training rows."""

    name: str
    type: ColumnType
    used: bool = True
    """False if training found nothing in it, so that no term reads it."""
    had_missing: bool = False
    min: float | None = None
    max: float | None = None
    typical: float | str | None = None
    """The median, or the most common level."""
    levels: tuple[str, ...] = ()
    edges: tuple[float, ...] = ()
    """About the deciles of a number, as inner bin edges."""
    shares: tuple[float, ...] = ()
    """The share of rows in each level or bin, and last the share that is missing."""


class Metrics(Document):
    """Those that suit the task. An undefined figure is null."""

    method: Literal["cv", "holdout", "dataset"] | None = None
    folds: int | None = None
    rows: int | None = None
    rmse: float | None = None
    mae: float | None = None
    r2: float | None = None
    log_loss: float | None = None
    accuracy: float | None = None
    precision: float | None = None
    """Of the positive class or, with more than two, the plain mean over classes."""
    recall: float | None = None
    f1: float | None = None
    roc_auc: float | None = None
    confusion: tuple[tuple[int | float, ...], ...] | None = None
    """Actual class by row and predicted class by column, in the order of `classes`."""
    inertia: float | None = None
    silhouette: float | None = None


class Scorecard(Document):
    train: Metrics
    validation: Metrics | None = None
    baseline: Metrics | None = None
    """The constant prediction, scored on the validation rows if there are any."""


class FittedPenalty(Document):
    strength: float
    l1_ratio: float


class Fit(Document):
    solver: str
    executor: ExecutorName
    iterations: int
    cost: float
    converged: bool
    stopped: Literal["tolerance", "exact", "precision", "max_iterations"]
    """Why it ended. `precision` means that no step could lower the cost in floating point."""
    seconds: float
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
    """Quantiles of |actual − predicted| on rows that a fit did not see."""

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


class Importance(Document):
    columns: tuple[str, ...]
    """A `Group.effect`."""
    value: float
    """The mean size of its centred contribution to the raw scores, over training rows."""


class Model(Document):
    task: Task
    target: str | None
    inputs: tuple[Input, ...]
    classes: tuple[Label, ...] | None = None
    positive_class: Label | None = None
    threshold: float | None = None
    multiclass: Multiclass | None = None
    base: tuple[float, ...]
    """The raw scores before any group adds to them."""
    groups: tuple[Group, ...]

    scaling: Scaling = "standard"
    scales: tuple[float, ...] = ()
    """For a clustering: what each group's value is divided by when distances are measured."""
    steps: tuple[Step, ...] = ()
    penalty: FittedPenalty | None = None
    fit: Fit
    metrics: Scorecard
    findings: tuple[Finding, ...] = ()
    importance: tuple[Importance, ...] = ()
    inference: Inference | None = None
    spread: Annotated[ExactSpread | ResidualSpread, Field(discriminator="kind")] | None = None
    path: RegularisationPath | None = None
    surface: CostSurface | None = None
    centroids: tuple[Centroid, ...] | None = None

    def scores(self, frame: Frame) -> Floats:
        """Raw scores, rows × outputs. Groups add in order, so no row depends on its batch."""
        scores = np.tile(np.array(self.base), (frame.rows, 1))
        for group in self.groups:
            scores += group.contribution(frame)
        return scores

    def probabilities(self, scores: Floats) -> Floats:
        """Rows × classes, in the order of `classes`."""
        assert self.classes is not None
        if len(self.classes) == 2:
            signs = [1 if label == self.positive_class else -1 for label in self.classes]
            return expit(scores * signs)
        return class_probabilities(scores, self.multiclass)


def class_probabilities(scores: Floats, multiclass: Multiclass | None) -> Floats:
    """One-vs-rest divides each class's own probability by their sum."""
    return softmax(log_expit(scores) if multiclass == "one_vs_rest" else scores, axis=1)


def label_text(label: Label) -> str:
    """A class label as it is spelt in a JSON key or a category: `true`, `1`, `yes`."""
    if isinstance(label, bool):
        return "true" if label else "false"
    return label if isinstance(label, str) else repr(label).removesuffix(".0")
