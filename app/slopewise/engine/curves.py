"""The curves of an evaluation."""

from slopewise.documents import Document
from slopewise.engine.spec import Label


class Roc(Document):
    """Of one class against the rest, as the threshold on its probability falls."""

    label: Label
    thresholds: tuple[float | None, ...]
    """The first is null: no row is predicted to be in the class."""
    false_positive_rate: tuple[float, ...]
    true_positive_rate: tuple[float, ...]


class PrecisionRecall(Document):
    label: Label
    thresholds: tuple[float, ...]
    recall: tuple[float, ...]
    precision: tuple[float, ...]


class Calibration(Document):
    """Rows grouped by the class's probability, in tenths. Empty groups are left out."""

    label: Label
    predicted: tuple[float, ...]
    observed: tuple[float, ...]
    rows: tuple[int, ...]


class Residuals(Document):
    """A histogram of actual − predicted, over every row."""

    edges: tuple[float, ...]
    counts: tuple[int, ...]


class PredictedAgainstActual(Document):
    """Every row of a small table, or a sample of a large one."""

    predicted: tuple[float, ...]
    actual: tuple[float, ...]


class Curves(Document):
    """Those that suit the task. Two classes have one curve of each kind, more have one a class."""

    roc: tuple[Roc, ...] | None = None
    precision_recall: tuple[PrecisionRecall, ...] | None = None
    calibration: tuple[Calibration, ...] | None = None
    residuals: Residuals | None = None
    predicted_vs_actual: PredictedAgainstActual | None = None
