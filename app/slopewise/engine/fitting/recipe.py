"""A job is what the user asked for. A recipe adds what was chosen from the training rows.

A recipe also names the rows that may be fitted, so the model has one and each outer fold has
another. `recipe.job.spec` is the spec as asked, and `recipe.spec` is that with the choices applied.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

from slopewise.engine.data.blocks import Executor
from slopewise.engine.data.rows import Batch, Passes, Rows
from slopewise.engine.data.splits import Split
from slopewise.engine.data.splitting import split_rows
from slopewise.engine.data.table import Table, columns_by_name
from slopewise.engine.data.target import Target
from slopewise.engine.data.text import TextTable
from slopewise.engine.data.views import written_out
from slopewise.engine.families.choice import choose_family
from slopewise.engine.families.constant import class_totals
from slopewise.engine.families.family import Family
from slopewise.engine.fitting.cleaning import Cleaning, plan_cleaning
from slopewise.engine.model import FittedPenalty, Size
from slopewise.engine.monitor import Report, Stage
from slopewise.engine.plan import Plan, check_executor, plan_training
from slopewise.engine.spec import FamilyName, Limits, Penalty, Spec
from slopewise.engine.steps import Step, added_row_size
from slopewise.engine.text_steps import with_words

if TYPE_CHECKING:
    from slopewise.engine.fitting.fit import Fitted


@dataclass(frozen=True)
class Job:
    """What was asked, checked against the table. No stage changes it."""

    spec: Spec
    plan: Plan
    table: Table
    executor: Executor
    limits: Limits
    validation_table: Table | None = None
    cleaning: Cleaning = field(default_factory=Cleaning)
    passes: Passes = field(default_factory=Passes)

    @classmethod
    def of(
        cls,
        spec: Spec,
        table: Table,
        executor: Executor,
        limits: Limits,
        validation_table: Table | None = None,
    ) -> "Job":
        check_executor(spec, executor.name)
        spec = with_words(spec, table)
        plan = plan_training(spec, table, limits)
        cleaning = plan_cleaning(spec, plan.roles, table)
        if cleaning.blanks or cleaning.placeholders:
            table = cleaning.applied(table)
            validation_table = validation_table and cleaning.applied(validation_table)
            # Cleaning changes the columns' profiles, from which the plan was made.
            plan = replace(plan_training(spec, table, limits), findings=plan.findings)
        roles = plan.roles
        if roles.target and roles.weight and spec.weight_kind == "frequency":
            names = [
                roles.target.column.name,
                *(column.name for column in roles.inputs_without_text),
            ]
            table = written_out(table, roles.weight, names)
            plan = replace(plan, roles=roles.profiled_as(table))
        table = TextTable(table, roles.texts)
        return cls(spec, plan, table, executor, limits, validation_table, cleaning)

    @property
    def target(self) -> Target:
        """The column to predict. A clustering has none, and must not ask."""
        assert self.plan.roles.target is not None
        return self.plan.roles.target

    @property
    def is_dated(self) -> bool:
        """Whether validation orders the rows by a datetime."""
        order_by = self.plan.roles.order_by
        return order_by is not None and columns_by_name(self.table)[order_by].type == "datetime"

    @property
    def comparable_table(self) -> Table:
        """The table with each text as a number, for readers that only ask which rows are equal."""
        return TextTable(self.table, self.plan.roles.texts, fingerprinted=True)


@dataclass(frozen=True)
class Choices:
    """What was chosen from the training rows. A field that is None stays as the spec asked."""

    steps: tuple[Step, ...] | None = None
    """Every step, with the user's own first."""
    penalty: Penalty | None = None
    family: FamilyName | None = None
    fixed: Mapping[str, float] | None = None
    """Every fixed weight, with those that keep a monotone table in order around the user's."""
    is_searched: bool = False
    """Whether the search has added terms of its own."""
    reasons: tuple[str, ...] = field(default=(), compare=False)
    """Sentences that tell the user what was chosen, and why."""
    sizes: tuple[Size, ...] = field(default=(), compare=False)
    """The sizes among which a search chose."""


@dataclass(frozen=True, eq=False)
class Recipe:
    """All that a fit needs: a job, the choices made for it, and the rows that it may learn from."""

    job: Job
    split: Split
    choices: Choices = field(default_factory=Choices)

    @classmethod
    def as_asked(cls, job: Job) -> "Recipe":
        return cls(job, split_rows(job.spec, job.comparable_table, job.plan.roles))

    @cached_property
    def spec(self) -> Spec:
        """The spec that a user would write to fit this recipe with nothing left to propose."""
        asked, chosen = self.job.spec, self.choices
        features = asked.features
        if chosen.steps is not None:
            features = features.model_copy(update={"steps": chosen.steps})
        if chosen.fixed is not None:
            features = features.model_copy(update={"fixed": chosen.fixed})
        changes = {"features": features, "penalty": chosen.penalty, "family": chosen.family}
        return asked.model_copy(update={k: v for k, v in changes.items() if v is not None})

    @property
    def steps(self) -> tuple[Step, ...]:
        return self.spec.features.steps

    @property
    def proposed_steps(self) -> tuple[Step, ...]:
        return self.steps[len(self.job.spec.features.steps) :]

    @property
    def learns_terms_per_origin(self) -> bool:
        """Whether each outer fold needs its own design matrix, as a trend ends with its rows."""
        return self.split.is_forward and self.choices.steps is not None

    def shares_terms_with(self, final: "Recipe") -> bool:
        """Whether this outer fold can be fitted on the design matrix of the model's recipe."""
        return self.choices == final.choices and not final.learns_terms_per_origin

    @cached_property
    def rows(self) -> Rows:
        job = self.job
        row_size = job.plan.row_size + sum(map(added_row_size, self.proposed_steps))
        return Rows(
            job.table, job.plan.roles, self.split, row_size, job.executor, passes=job.passes
        )

    def family_on(self, sample: Batch) -> Family:
        """Returns the family that a fit to those rows would take."""
        target = self.job.target
        return choose_family(self.spec, target, class_totals(sample, len(target.classes)))

    def with_spec(self, spec: Spec) -> "Recipe":
        """Returns it as if that had been asked. Both specs must give the columns the same roles."""
        return replace(self, job=replace(self.job, spec=spec))

    def with_steps(self, steps: Sequence[Step]) -> "Recipe":
        """Returns it with these steps in place of all that it has."""
        return replace(self, choices=replace(self.choices, steps=tuple(steps)))

    def adding(self, steps: Sequence[Step]) -> "Recipe":
        return self.with_steps([*self.steps, *steps])

    def with_penalty(self, penalty: FittedPenalty) -> "Recipe":
        """Returns it with the strength fixed, and rare levels shrunk as they were before."""
        fixed = Penalty(
            strength=penalty.strength,
            l1_ratio=penalty.l1_ratio,
            rare_prior=self.spec.penalty.rare_rows,
        )
        return replace(self, choices=replace(self.choices, penalty=fixed))

    def with_searched(self, steps: Sequence[Step], penalty: FittedPenalty) -> "Recipe":
        """Adds the search's steps, with the penalty of which their factors are multiples."""
        recipe = self.adding(steps).with_penalty(penalty)
        return replace(recipe, choices=replace(recipe.choices, is_searched=True))

    def with_family(self, family: FamilyName) -> "Recipe":
        return replace(self, choices=replace(self.choices, family=family))

    def with_sizes(self, sizes: tuple[Size, ...]) -> "Recipe":
        return replace(self, choices=replace(self.choices, sizes=sizes))

    def because(self, reason: str) -> "Recipe":
        reasons = (*self.choices.reasons, reason)
        return replace(self, choices=replace(self.choices, reasons=reasons))


@dataclass(frozen=True)
class Recipes:
    """The model's recipe, and one for each outer fold, whose test rows give the reported score.

    An outer fold's `rows` leave out its test rows, but those of `final` include them. So a proposer
    that shares work between the recipes must itself keep them out of that fold's choices.
    """

    final: Recipe
    outer: tuple[Recipe, ...]
    fits: Mapping[Recipe, "Fitted"] = field(default_factory=dict)
    """Fits that a proposer made, which scoring need not repeat."""

    @classmethod
    def of(cls, final: Recipe) -> "Recipes":
        splits = map(final.split.for_outer_fold, final.split.outer_folds)
        return cls(final, tuple(replace(final, split=split) for split in splits))

    def __iter__(self) -> Iterator[Recipe]:
        return iter((self.final, *self.outer))

    def map(self, function: Callable[[Recipe], Recipe]) -> "Recipes":
        return replace(self, final=function(self.final), outer=tuple(map(function, self.outer)))


@dataclass(frozen=True)
class Proposer:
    """A stage that chooses part of each recipe, such as its link or its steps, from the rows."""

    applies: Callable[[Recipe], bool]
    """It is asked of the model's recipe alone, and decides for the outer folds too."""
    propose: Callable[[Recipes, Report], Recipes]
    stage: Stage = "preparing"
    share: float = 0
    """The share of the job's remaining time that it usually takes, for the progress bar."""


def each(propose: Callable[[Recipe], Recipe]) -> Callable[[Recipes, Report], Recipes]:
    """Adapts a function of one recipe, for a proposer whose folds have no work to share."""
    return lambda recipes, report: recipes.map(propose)
