"""Feature steps as users write them."""

from itertools import pairwise
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from slopewise.documents import Document, Name


def _increasing(edges: tuple[float, ...]) -> tuple[float, ...]:
    if any(low >= high for low, high in pairwise(edges)):
        raise ValueError("Edges must be in increasing order, with no repeats.")
    return edges


Edges = Annotated[tuple[float, ...], Field(max_length=10_000), AfterValidator(_increasing)]


class _Step(Document):
    op: str
    name: Name | None = Field(None, alias="as")
    """Names the step's result, so that later steps can use it."""
    penalty_factor: float = Field(1, ge=0, le=1e15)
    """Multiplies the penalty on this step's terms."""
    smoothing: float = Field(0, ge=0, le=1e15)
    """s in (s/2) Σ(θⱼ − θₖ)², over this step's neighbouring bins."""
    gain: float | None = None
    """The share of validation loss that the search saved with this step. Training ignores it."""


class Polynomial(_Step):
    """Every product of the columns up to a total degree, each once."""

    op: Literal["polynomial"] = "polynomial"
    columns: tuple[Name, ...] = Field(min_length=1)
    degree: int = Field(2, ge=1, le=30)
    interactions_only: bool = False


class Bin(_Step):
    """One indicator per bin, in place of the number. A bin includes its lower edge."""

    op: Literal["bin"] = "bin"
    column: Name
    bins: int = Field(10, ge=2, le=10_000)
    strategy: Literal["quantile", "uniform", "edges"] = "quantile"
    edges: Edges | None = None
    """The inner edges; the outer two bins are unbounded. Overrides `bins` and `strategy`."""
    keep: bool = False
    """Keep the number as a term too."""

    @model_validator(mode="after")
    def _edges_are_given(self) -> Self:
        if self.strategy == "edges" and self.edges is None:
            raise ValueError("The strategy 'edges' needs a list of `edges`.")
        return self


class Cross(_Step):
    """One indicator per combination seen in training, or one slope if a number is unbinned."""

    op: Literal["cross"] = "cross"
    columns: tuple[Name, ...] = Field(min_length=2, max_length=8)
    edges: dict[Name, Edges] = Field(default_factory=dict)
    """Bins of the cross's own, by column."""
    slope: Name | None = None
    """One of `columns` to take as a number even if it is binned. With `edges`, it is both."""


class Clip(_Step):
    """The number held within limits, in its place. They default to the training range."""

    op: Literal["clip"] = "clip"
    column: Name
    min: float | None = None
    max: float | None = None

    @model_validator(mode="after")
    def _limits_are_ordered(self) -> Self:
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("`min` must not be above `max`.")
        return self


class Transform(_Step):
    """A function of one number. Outside its domain the result is missing."""

    op: Literal["log", "log1p", "sqrt"]
    column: Name


class Combine(_Step):
    """The product of numbers, or the ratio of two. Division by zero gives missing."""

    op: Literal["product", "ratio"]
    columns: tuple[Name, ...] = Field(min_length=2, max_length=30)

    @model_validator(mode="after")
    def _ratio_has_two_columns(self) -> Self:
        if self.op == "ratio" and len(self.columns) != 2:
            raise ValueError("A ratio takes exactly two columns.")
        return self


class Trend(_Step):
    """A datetime as a straight line that runs `days` past the training rows, and is then held."""

    op: Literal["trend"] = "trend"
    column: Name
    days: float = Field(0, ge=0, le=1e7)
    line: bool = True
    """False gives the datetime no straight line at all."""


class Season(_Step):
    """One indicator per month, week or day of the year. Smoothing joins the year's two ends."""

    op: Literal["season"] = "season"
    column: Name
    part: Literal["month", "week", "day"] = "week"


Step = Annotated[
    Polynomial | Bin | Cross | Clip | Transform | Combine | Trend | Season,
    Field(discriminator="op"),
]


def operands(step: Step) -> tuple[str, ...]:
    """The names that a step reads."""
    return step.columns if isinstance(step, Polynomial | Cross | Combine) else (step.column,)
