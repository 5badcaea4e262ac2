"""What to train, as users write it."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from pydantic import Field, StrictBool, StrictInt, model_validator

from slopewise.documents import Document, Name
from slopewise.engine.steps import Step
from slopewise.errors import InvalidInputError

Task = Literal["regression", "classification", "clustering"]
Scaling = Literal["standard", "minmax", "maxabs", "mean", "none"]
SolverMethod = Literal["auto", "gd", "momentum", "sgd", "adam", "lbfgs", "newton"]
Multiclass = Literal["softmax", "one_vs_rest"]
FamilyName = Literal["gaussian", "poisson", "gamma", "tweedie", "quantile"]
Direction = Literal["increasing", "decreasing"]
Label = StrictBool | StrictInt | float | str
Auto = Literal["auto"]


@dataclass(frozen=True)
class Limits:
    max_width: int = 1_000_000
    max_classes: int = 1_000
    max_iterations: int = 1_000_000


DEFAULT_LIMITS = Limits()


def invalid_spec(detail: str) -> InvalidInputError:
    return InvalidInputError("invalid_spec", detail)


class Features(Document):
    columns: tuple[Name, ...] | None = None
    """The inputs. By default, all but the target, the weights and identifiers."""
    exclude: tuple[Name, ...] = ()
    """Columns to leave out."""
    scaling: Scaling = "standard"
    """How numeric terms are scaled, after the steps."""
    steps: tuple[Step, ...] = Field((), max_length=5_000)
    """Steps that add terms, in order."""
    monotone: dict[Name, Direction] = Field(default_factory=dict)
    """Columns with which the prediction may only rise, or only fall, whatever the other inputs."""
    fixed: dict[Name, Annotated[float, Field(ge=-1e100, le=1e100)]] = Field(default_factory=dict)
    """Weights that the fit must keep, by term. A level's is measured from its base level."""
    base_levels: dict[Name, Name] = Field(default_factory=dict)
    """By column, the level or bin whose weight is 0. Beside a fixed one, it is the commonest."""
    dropped: tuple[tuple[Name, ...], ...] = ()
    """Effects to leave out, whatever made them, each as the list of columns that it is of."""
    words: bool = True
    """Give each column of free text a `words` step."""
    search: bool = False
    """Find curves, merged levels and rules, and add them to the steps."""
    search_effects: int | None = Field(None, ge=1, le=100)
    """The most effects in a searched model. Each allows about 12 lines, or 6 with bands."""
    search_tolerance: float = Field(0.01, ge=0, le=1)
    """The share of loss that may be given up for a shorter model. 0 gives the most accurate."""
    search_bands: bool = False
    """Numbers enter a searched model only as bands, as in a scorecard or a tariff."""
    search_width: int = Field(100_000, ge=1)
    """The most terms that the search may add."""
    search_order: int | None = Field(None, ge=1, le=6)
    """The most columns in one found term: 1 gives curves, 2 adds pairs. By default it is 4."""


class Penalty(Document):
    strength: Annotated[float, Field(ge=0, le=1e100)] | Auto = "auto"
    """λ in the objective. `auto` picks it by validation."""
    l1_ratio: float = Field(0, ge=0, le=1)
    """0 is ridge, 1 is lasso, and between them is an elastic net."""
    rare_prior: Annotated[float, Field(ge=0, le=1e6)] | Auto = "auto"
    """Shrinks a level or gap that few rows have, as this many average rows would. `auto` is 6
    with an automatic strength, and otherwise 0."""

    @property
    def rare_rows(self) -> float:
        return 6 * (self.strength == "auto") if self.rare_prior == "auto" else self.rare_prior


class Solver(Document):
    method: SolverMethod = "auto"
    """`auto` is gradient descent that picks its own steps and ends at the optimum."""
    learning_rate: Annotated[float, Field(gt=0)] | Auto = "auto"
    """The step size of `gd`, `momentum`, `sgd` and `adam`. Given alone, it chooses `gd`."""
    max_iterations: int | None = Field(None, ge=1)
    """Updates, or epochs for `sgd` and `adam`. The default depends on the method."""
    tolerance: float | None = Field(None, ge=0, lt=1)
    """Stop when the gradient has shrunk by this factor. 0 runs all `max_iterations`."""
    batch_size: int | None = Field(None, ge=1)
    """Rows per update of `sgd` and `adam`."""

    def as_run(self) -> "Solver":
        """A rate turns `auto` into `gd`, and means nothing to a method that picks its steps."""
        if self.method in ("lbfgs", "newton"):
            return self.model_copy(update={"learning_rate": "auto"})
        rated = self.method == "auto" and self.learning_rate != "auto"
        return self.model_copy(update={"method": "gd"}) if rated else self


class Validation(Document):
    method: Literal["auto", "forward", "cv", "holdout", "dataset", "none"] = "auto"
    """`auto` is `forward` for a long enough table with a datetime input, and otherwise `cv`."""
    folds: int = Field(5, ge=2, le=100)
    """For `cv`."""
    fraction: float = Field(0.2, gt=0, lt=1)
    """For `holdout`: the share of rows kept out of the model."""
    order_by: Name | None = None
    """A datetime or a number. Rows where it is lower train, and rows where it is higher score."""
    horizon: float | None = Field(None, gt=0, le=1e100)
    """How far ahead the model will be used: in days, or in the units of a numeric `order_by`."""
    group_by: Name | None = None
    """Rows with one value of this column stay on one side of every split."""
    infer_groups: bool = True
    """With no `group_by`, group shuffled folds by a key that repeats and is not an input."""
    dataset_id: str | None = None
    """For `dataset`: the rows to validate on."""

    @model_validator(mode="before")
    @classmethod
    def _method_follows_its_fields(cls, data: Any) -> Any:
        if not isinstance(data, dict) or data.get("method") is not None:
            return data
        implied = {
            "dataset_id": "dataset",
            "fraction": "holdout",
            "order_by": "auto",
            "horizon": "auto",
            "folds": "cv",
        }
        given = (method for name, method in implied.items() if data.get(name) is not None)
        return data | {"method": next(given, "auto")}


class Costs(Document):
    """What each kind of mistake costs, in any one unit."""

    false_positive: float = Field(1, gt=0, le=1e100)
    false_negative: float = Field(1, gt=0, le=1e100)

    @property
    def break_even(self) -> float:
        """The probability at which either decision costs the same."""
        return self.false_positive / (self.false_positive + self.false_negative)


class Clusters(Document):
    k: Annotated[int, Field(ge=1)] | Auto = "auto"
    """The number of clusters. `auto` picks it by silhouette."""
    restarts: int = Field(10, ge=1, le=1_000)
    """Fresh starts to try, which is also the size of the genetic population."""
    method: Literal["restarts", "genetic"] = "restarts"


class Spec(Document):
    description: str | None = Field(None, max_length=10_000)
    """Free text, which is kept with the model and shown in its report."""
    target: Name | None = None
    """The column to predict. Clustering has none."""
    task: Task | Auto = "auto"
    """`auto` is classification for a category, a boolean or a number with two repeating values."""
    family: FamilyName | Auto = "auto"
    """The loss of a regression. `auto` chooses between `gaussian` and `poisson`'s log link by
    validation. With an exposure it is `poisson` for counts, and otherwise `tweedie`."""
    link: Literal["identity"] | Auto = "auto"
    """`identity` keeps the family `auto` from choosing a log link."""
    power: float = Field(1.5, gt=1, lt=2)
    """For `tweedie`: the variance goes with this power of the mean."""
    quantile: float = Field(0.5, gt=0, lt=1)
    """For `quantile`: the share of outcomes that should fall below the prediction."""
    exposure_column: Name | None = None
    """How long, or how much, each row was at risk. The prediction is a rate times this."""
    features: Features = Features()
    intercept: bool = True
    penalty: Penalty = Penalty()
    solver: Solver = Solver()
    validation: Validation = Validation()
    multiclass: Multiclass = "softmax"
    positive_class: Label | None = None
    """By default the yes, true or 1 of such a pair, and otherwise the rarer class."""
    threshold: Annotated[float, Field(ge=0, le=1)] | Literal["f1"] | Costs = 0.5
    """The positive class is predicted from this probability up. `f1` or costs choose it."""
    class_weight: (
        Literal["balanced"] | dict[Name, Annotated[float, Field(gt=0, le=1e12)]] | None
    ) = None
    """`balanced`, or a weight by class label."""
    weight_column: Name | None = None
    """A column of row weights. A weight of 2 counts as the row twice."""
    weight_kind: Literal["relative", "frequency"] = "relative"
    """Whether weights only compare rows, or count repeated ones, which folds then deal singly."""
    clusters: Clusters = Clusters()
    learning_curve: bool = False
    """Also fit on fewer rows, to measure training and validation loss against their number."""
    executor: Literal["auto", "memory", "stream", "dask"] = "auto"
    """Where the rows are held. `auto` goes by the table's size."""
    seed: int = Field(0, ge=0, lt=2**63)
    refit: bool = False
    """With `like`: keep that model's steps, family and penalty, and fit only the weights."""
    origin: str | None = None
    """The id of the model whose steps these are, which `refit` fills in. The rows that chose
    those steps are left out of the score."""
    inherited: tuple[Literal["family", "strength"], ...] = Field((), exclude_if=lambda x: not x)
    """The settings that training chose for an earlier version, which `like` fills in. They do not
    count as fixed by you, so a default job's floor and its guards against wild values stay on."""

    def with_features(self, **changes: Any) -> Self:
        return self.model_copy(update={"features": self.features.model_copy(update=changes)})

    @property
    def names_family(self) -> bool:
        return self.family != "auto" and "family" not in self.inherited

    @property
    def fixes_strength(self) -> bool:
        """An inherited strength counts as fixed once the steps that went with it may change."""
        is_inherited = self.refit and "strength" in self.inherited
        return self.penalty.strength != "auto" and not is_inherited

    @property
    def chooses_threshold(self) -> bool:
        return self.threshold == "f1" or isinstance(self.threshold, Costs)
