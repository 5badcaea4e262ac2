"""Feature steps as users write them."""

from itertools import pairwise
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from slopewise.documents import Document, Name


def _increasing(edges: tuple[float, ...]) -> tuple[float, ...]:
    if any(low >= high for low, high in pairwise(edges)):
        raise ValueError("Edges and knots must be in increasing order, with no repeats.")
    return edges


Edges = Annotated[tuple[float, ...], Field(max_length=10_000), AfterValidator(_increasing)]
TextUnit = Literal["words", "characters", "tags"]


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
    min: float | None = Field(None, ge=-1e150, le=1e150, exclude_if=lambda least: least is None)
    """A lower number counts as this one, so that 0 can have a logarithm."""
    keep: bool = Field(True, exclude_if=lambda keep: keep)
    """Keep the number as a term too."""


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
    """One indicator per part of the year, the week or the day. Smoothing joins the two ends.

    `monthday` gives one per day of the month instead, with each month's last day as one.
    """

    op: Literal["season"] = "season"
    column: Name
    part: Literal["month", "week", "day", "monthday", "weekday", "hour"] = "week"


def _is_none(value: object) -> bool:
    return value is None


class Quantity(Document):
    """A column, or the ratio or the difference of two numbers."""

    column: Name
    over: Name | None = Field(None, exclude_if=_is_none)
    """Take `column` divided by this one."""
    minus: Name | None = Field(None, exclude_if=_is_none)
    """Take `column` less this one."""

    @model_validator(mode="after")
    def _is_one_quantity(self) -> Self:
        if self.over is not None and self.minus is not None:
            raise ValueError("Give only one of `over` and `minus`.")
        return self

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(name for name in (self.column, self.over, self.minus) if name is not None)

    @property
    def subject(self) -> str:
        """Its name: `rooms`, `rooms/households`, `high-low`."""
        return ("-" if self.over is None else "/").join(self.columns)


Limit = Annotated[float, Field(ge=-1e150, le=1e150)]


class Condition(Quantity):
    """How far a row meets a test, from 0 to 1: a ramp, a range, or a list of levels.

    A ratio whose divisor is zero meets no test.
    """

    start: Limit | None = Field(None, alias="from", exclude_if=_is_none)
    """The ramp is 0 here and beyond. It falls if this is above `to`."""
    end: Limit | None = Field(None, alias="to", exclude_if=_is_none)
    """The ramp is 1 here and beyond."""
    at_least: Limit | None = Field(None, exclude_if=_is_none)
    """The range begins here."""
    below: Limit | None = Field(None, exclude_if=_is_none)
    """The range ends just short of this."""
    among: tuple[Name | None, ...] | None = Field(
        None, alias="in", min_length=1, exclude_if=_is_none
    )
    """The levels that meet it. Null stands for a missing value, in a number too."""
    not_among: tuple[Name | None, ...] | None = Field(
        None, alias="not_in", min_length=1, exclude_if=_is_none
    )
    """The levels that do not."""

    @model_validator(mode="after")
    def _is_one_test(self) -> Self:
        is_ramp, lists = self.start is not None, [self.among, self.not_among]
        tests = is_ramp + bool(self.edges) + sum(levels is not None for levels in lists)
        if tests != 1 or is_ramp != (self.end is not None):
            raise ValueError(
                "A condition takes `from` with `to`; or `at_least`, `below` or both; or `in`; "
                "or `not_in`."
            )
        if is_ramp and self.start == self.end:
            raise ValueError("`from` and `to` must differ. For a sharp step, use `at_least`.")
        if len(self.edges) == 2 and self.edges[0] >= self.edges[1]:
            raise ValueError("`at_least` must be less than `below`.")
        if len(self.columns) > 1 and any(lists):
            raise ValueError("Only a ramp or a range takes `over` or `minus`.")
        return self

    @property
    def edges(self) -> tuple[float, ...]:
        """The ends of its range, if it is one."""
        return tuple(edge for edge in (self.at_least, self.below) if edge is not None)


class Curve(_Step, Quantity):
    """A number's effect, straight between the knots and level beyond them, in place of its line."""

    op: Literal["curve"] = "curve"
    knots: Annotated[
        tuple[Limit, ...], Field(min_length=2, max_length=1_000), AfterValidator(_increasing)
    ]
    by: Name | None = Field(None, exclude_if=_is_none)
    """A category, each of whose levels gets a curve of its own."""
    by_edges: Edges | None = Field(None, exclude_if=_is_none)
    """Where to cut `by` into bands, if it is a number."""


class Merge(_Step):
    """A category in which the levels of each list share one weight. Other levels keep their own."""

    op: Literal["merge"] = "merge"
    column: Name
    levels: tuple[Annotated[tuple[Name, ...], Field(min_length=1)], ...]

    @model_validator(mode="after")
    def _lists_are_apart(self) -> Self:
        listed = [level for levels in self.levels for level in levels]
        if len(set(listed)) < len(listed):
            raise ValueError("A level can be listed only once.")
        return self


class Drop(_Step):
    """Removes the terms that columns have of their own. Other steps can still read them."""

    op: Literal["drop"] = "drop"
    columns: tuple[Name, ...] = Field(min_length=1)


class RuleStep(_Step):
    """One term: the product of its conditions, which is 1 where a row fully meets them all."""

    op: Literal["rule"] = "rule"
    when: tuple[Condition, ...] = Field(min_length=1, max_length=12)


class Words(_Step):
    """The words, word pairs and character n-grams of a text, in place of its levels."""

    op: Literal["words"] = "words"
    column: Name
    units: tuple[TextUnit, ...] = Field(("words", "characters"), min_length=1, max_length=2)
    """`words` are single words and pairs; `characters` are n-grams of one to four; `tags` are the
    items of a list such as `wifi|pool`."""
    max_terms: int | None = Field(None, ge=1)
    """The commonest terms are kept. By default 200,000, or fewer with many classes."""
    strengths: dict[TextUnit, Annotated[float, Field(ge=0, le=1e100)]] = Field(default_factory=dict)
    """λ for each unit, in place of `penalty.strength`. Under `auto`, validation fills them in."""


Step = Annotated[
    Polynomial
    | Bin
    | Cross
    | Clip
    | Transform
    | Combine
    | Trend
    | Season
    | Words
    | RuleStep
    | Curve
    | Merge
    | Drop,
    Field(discriminator="op"),
]


def operands(step: Step) -> tuple[str, ...]:
    """Returns the names that a step reads."""
    if isinstance(step, RuleStep):
        return tuple(dict.fromkeys(name for part in step.when for name in part.columns))
    if isinstance(step, Curve):
        return step.columns if step.by is None else (*step.columns, step.by)
    return step.columns if isinstance(step, Polynomial | Cross | Combine | Drop) else (step.column,)


def added_row_size(step: Step) -> int:
    """Returns how many numbers a proposed step adds to one row of the design matrix."""
    if isinstance(step, Clip | Trend | Merge | Drop):
        return 0
    if isinstance(step, Curve):
        return len(step.knots) * (1 if step.by is None else 2)
    return 2 if isinstance(step, Bin | Cross | Season) else 1


def rounded(number: float, digits: int = 3) -> float:
    """Rounds a number of a proposed step for its reader, and caps it at what a step allows."""
    return float(f"{min(number, 1e15):.{digits}g}")
