"""From a job's rows to a problem that is ready to solve."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from slopewise.engine.data.blocks import Executor
from slopewise.engine.data.rows import Passes, Rows
from slopewise.engine.data.splits import Split, all_held_out
from slopewise.engine.data.table import Floats, Table
from slopewise.engine.data.target import Target
from slopewise.engine.data.text import TextTable
from slopewise.engine.families.choice import check_rows, choose_class_weights, choose_family
from slopewise.engine.families.family import Family
from slopewise.engine.families.regression import Quantile
from slopewise.engine.fitting.bandwidth import narrowed
from slopewise.engine.fitting.rarity import rare_differences
from slopewise.engine.model import FittedPenalty
from slopewise.engine.monitor import Progress
from slopewise.engine.objective.design import Design, build_design
from slopewise.engine.objective.least_squares import GramLoss
from slopewise.engine.objective.loss import MeanLoss, RowLoss, RowWeighting
from slopewise.engine.objective.objective import NARROW, Objective
from slopewise.engine.objective.penalty import PenaltyShape
from slopewise.engine.objective.scaling import Scaler, fit_scaler
from slopewise.engine.plan import Plan, plan_training
from slopewise.engine.solvers.catalog import SOLVERS
from slopewise.engine.spec import Limits, Penalty, Spec
from slopewise.engine.steps import Step
from slopewise.engine.terms.layout import Layout, learn_layout
from slopewise.engine.terms.survey import Survey
from slopewise.errors import InvalidInputError

# The most numbers that the folds' sums of products may take together.
_GRAM_SIZE = 25_000_000


@dataclass(frozen=True)
class Job:
    """What every stage is given. It holds no results and does no work."""

    spec: Spec
    plan: Plan
    table: Table
    executor: Executor
    limits: Limits
    progress: Progress
    validation_table: Table | None = None
    passes: Passes = field(default_factory=Passes)

    def rows(self, split: Split) -> Rows:
        plan = self.plan
        return Rows(self.table, plan.roles, split, plan.row_size, self.executor, passes=self.passes)


@dataclass(frozen=True)
class Recipe:
    """A job with the steps that were chosen for it, and the rows that it may learn from."""

    job: Job
    split: Split

    def with_steps(self, steps: Sequence[Step], penalty: FittedPenalty | None = None) -> "Recipe":
        """More steps, after those that it has. A penalty that was chosen with them is kept."""
        job, features = self.job, self.job.spec.features
        features = features.model_copy(update={"steps": (*features.steps, *steps)})
        fixed = job.spec.penalty
        if penalty is not None:
            fixed = Penalty(**penalty.model_dump(exclude={"own"}) | {"rare_prior": fixed.rare_rows})
        spec = job.spec.model_copy(update={"features": features, "penalty": fixed})
        plan = replace(job.plan, row_size=plan_training(spec, job.table, job.limits).row_size)
        return replace(self, job=replace(job, spec=spec, plan=plan))

    def with_features(self, **changes: object) -> "Recipe":
        """With changes that leave its plan as it is."""
        spec = self.job.spec
        spec = spec.model_copy(update={"features": spec.features.model_copy(update=changes)})
        return replace(self, job=replace(self.job, spec=spec))

    def rehearsals(self) -> list["Recipe"]:
        """The same job on each scoring trial's training rows, with its test rows held out."""
        return [replace(self, split=self.split.narrowed(trial)) for trial in self.split.scoring]


@dataclass(frozen=True)
class Encoded:
    """A job's rows as design matrices, by terms that were learned from the training rows."""

    split: Split
    survey: Survey
    design: Design
    held: Design | None
    """The rows kept out of the model."""


class TextPenalty(FittedPenalty):
    own: tuple[float, ...]
    """A strength for each of `Layout.untuned`."""


@dataclass(frozen=True)
class Problem:
    spec: Spec
    target: Target
    design: Design
    family: Family
    class_weights: Floats | None
    scaler: Scaler
    shape: PenaltyShape
    loss: MeanLoss

    @property
    def baseline(self) -> Floats:
        return self.design.baseline(self.family)

    def loss_on(self, design: Design) -> MeanLoss:
        return _mean_loss(self.spec, design, self.family, self.class_weights)

    def objective(self, penalty: FittedPenalty) -> Objective:
        """J over all the training rows."""
        own = penalty.own if isinstance(penalty, TextPenalty) else ()
        return Objective(self.loss, self.shape.at(penalty.strength, penalty.l1_ratio, own))


def learn_terms(job: Job, split: Split) -> tuple[Survey, Layout]:
    survey = Survey(job.rows(split), job.spec.features.steps)
    return survey, learn_layout(job.spec, job.plan.roles.features, survey, job.limits)


def encode_rows(job: Job, split: Split, survey: Survey, layout: Layout) -> Encoded:
    rows = job.rows(split)
    design = build_design(rows, layout)
    if job.validation_table is not None:
        _check_validation_table(job, job.validation_table)
        other = TextTable(job.validation_table, rows.roles.texts)
        rows = replace(rows, table=other, split=all_held_out(split.seed))
    held = build_design(rows.others(), layout) if rows.split.holds_out else None
    return Encoded(split, survey, design, held)


def pose_problem(job: Job, design: Design, family: Family | None = None) -> Problem:
    """A rehearsal is given its model's `family`, so that both have the same positive class."""
    spec, target, totals = job.spec, job.plan.roles.target, design.totals.sum(axis=0)
    assert target is not None
    is_given, family = family is not None, family or choose_family(spec, target, totals)
    if job.validation_table is not None:
        check_rows(family, job.validation_table, target.column.name, spec.exposure_column)
    class_weights = choose_class_weights(spec, target, totals)
    moments = design.moments
    scaler = fit_scaler(
        design.layout, moments.mean, moments.square, spec.features.scaling, moments.shares
    )
    shape = PenaltyShape.of(design.layout, scaler.scale)
    if isinstance(family, Quantile) and not is_given:
        family = narrowed(family, design, shape, spec.penalty)
    rare = rare_differences(design, family, spec.penalty.rare_rows)
    shape = shape.with_differences(rare, design.layout)
    loss = _mean_loss(spec, design, family, class_weights)
    return Problem(spec, target, design, family, class_weights, scaler, shape, loss)


def _mean_loss(
    spec: Spec, design: Design, family: Family, class_weights: Floats | None
) -> MeanLoss:
    width = design.layout.width
    small = width <= NARROW and design.folds * width**2 <= _GRAM_SIZE
    if family.is_quadratic and (small or SOLVERS[spec.solver.method].most_coefficients):
        return GramLoss.of(design, family)
    return RowLoss(design, family, RowWeighting(class_weights))


def _check_validation_table(job: Job, other: Table) -> None:
    ours = {column.name: column.type for column in job.table.columns}
    theirs = {column.name: column.type for column in other.columns}
    for name in job.plan.roles.columns:
        if theirs.get(name) != ours[name]:
            raise InvalidInputError(
                "unknown_column",
                f"The validation dataset needs a {ours[name]} column named {name!r}.",
            )
