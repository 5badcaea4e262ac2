"""Turns a recipe's rows into a problem that is ready to solve."""

from dataclasses import dataclass, replace

from slopewise.engine.data.splits import all_held_out
from slopewise.engine.data.table import Floats, Table
from slopewise.engine.data.target import Target
from slopewise.engine.data.text import TextTable
from slopewise.engine.families.choice import check_rows, choose_class_weights, choose_family
from slopewise.engine.families.family import Family
from slopewise.engine.families.regression import Quantile
from slopewise.engine.fitting.bandwidth import with_tuned_bandwidth
from slopewise.engine.fitting.rarity import rare_differences
from slopewise.engine.fitting.recipe import Job, Recipe
from slopewise.engine.model import FittedPenalty
from slopewise.engine.objective.design import Design, build_design
from slopewise.engine.objective.least_squares import GramLoss
from slopewise.engine.objective.loss import MeanLoss, RowLoss, RowWeighting
from slopewise.engine.objective.objective import NARROW, Objective
from slopewise.engine.objective.penalty import PenaltyShape
from slopewise.engine.objective.scaling import Scaler, fit_scaler
from slopewise.engine.solvers.catalog import SOLVERS
from slopewise.engine.spec import Solver, Spec
from slopewise.engine.terms.layout import Layout, learn_layout
from slopewise.engine.terms.survey import Survey
from slopewise.errors import InvalidInputError

# The most numbers that the folds' sums of products may take together.
_GRAM_SIZE = 25_000_000
# A ridge descends on the rows instead if it is wider than this, and its width cubed is that many
# times the entries of X. Factoring its Gram matrix once then costs more than a whole descent.
_QUICK_WIDTH, _PASSES_WORK = 300, 1_000


@dataclass(frozen=True)
class Encoded:
    """A recipe's rows as design matrices, by terms that were learned from the training rows."""

    survey: Survey
    design: Design
    held_out: Design | None
    """The rows that are only scored, if the split holds any out."""


class GroupPenalty(FittedPenalty):
    own: tuple[float, ...]
    """A strength for each of `Layout.untuned`."""


@dataclass(frozen=True)
class Problem:
    """Encoded rows with a loss and the shape of a penalty. Only the strength is left open."""

    recipe: Recipe
    encoded: Encoded
    family: Family
    class_weights: Floats | None
    scaler: Scaler
    shape: PenaltyShape
    loss: MeanLoss

    @property
    def job(self) -> Job:
        return self.recipe.job

    @property
    def target(self) -> Target:
        return self.job.target

    @property
    def spec(self) -> Spec:
        return self.recipe.spec

    @property
    def design(self) -> Design:
        return self.encoded.design

    @property
    def baseline(self) -> Floats:
        return self.design.baseline(self.family)

    def loss_on(self, design: Design) -> MeanLoss:
        return _mean_loss(self.spec, design, self.family, self.class_weights)

    def objective(self, penalty: FittedPenalty) -> Objective:
        """Returns J, the mean loss plus the penalty, over all the training rows."""
        own = penalty.own if isinstance(penalty, GroupPenalty) else ()
        return Objective(self.loss, self.shape.at(penalty.strength, penalty.l1_ratio, own))


def learn_terms(recipe: Recipe) -> tuple[Survey, Layout]:
    job, survey = recipe.job, Survey(recipe.rows, recipe.steps)
    return survey, learn_layout(recipe.spec, job.plan.roles.features, survey, job.limits)


def encode_rows(recipe: Recipe) -> Encoded:
    job, rows, (survey, layout) = recipe.job, recipe.rows, learn_terms(recipe)
    design = build_design(rows, layout)
    if job.validation_table is not None:
        _check_validation_table(job, job.validation_table)
        other = TextTable(job.validation_table, rows.roles.texts)
        rows = replace(rows, table=other, split=all_held_out(recipe.split.seed))
    held = build_design(rows.others(), layout) if rows.split.holds_out else None
    return Encoded(survey, design, held)


def build_problem(
    recipe: Recipe, family: Family | None = None, encoded: Encoded | None = None
) -> Problem:
    """Encodes the rows and chooses the family, unless they are given."""
    job, spec, encoded = recipe.job, recipe.spec, encoded or encode_rows(recipe)
    design, target, totals = encoded.design, job.target, encoded.design.class_totals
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
        family = with_tuned_bandwidth(family, design, shape, spec.penalty)
    rare = rare_differences(design, family, spec.penalty.rare_rows)
    shape = shape.with_differences(rare, design.layout)
    loss = _mean_loss(spec, design, family, class_weights)
    return Problem(recipe, encoded, family, class_weights, scaler, shape, loss)


def _mean_loss(
    spec: Spec, design: Design, family: Family, class_weights: Floats | None
) -> MeanLoss:
    """Takes the loss from the sums XᵀX and Xᵀy where that pays, and otherwise from the rows."""
    width = design.layout.width
    has_room = width <= NARROW and design.folds * width**2 <= _GRAM_SIZE
    is_plain_ridge = (
        spec.penalty.strength != 0
        and not (spec.penalty.l1_ratio or spec.features.monotone)
        and spec.solver == Solver()
    )
    factor_work = width**3 / (design.rows * (1 + len(design.layout.groups)))
    is_slower = is_plain_ridge and width > _QUICK_WIDTH and factor_work > _PASSES_WORK
    is_required = SOLVERS[spec.solver.method].most_coefficients
    if family.is_quadratic and ((has_room and not is_slower) or is_required):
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
