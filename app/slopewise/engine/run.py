"""One training run: its checked spec, its rows and who is watching."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

from slopewise.engine.blocks import Executor
from slopewise.engine.design import Design, build_design
from slopewise.engine.features.recipe import learn_recipe
from slopewise.engine.features.survey import Survey
from slopewise.engine.folds import LARGE_TABLE_ROWS, Split, split_rows
from slopewise.engine.monitor import Monitor, Stage
from slopewise.engine.plan import Plan, plan_training
from slopewise.engine.rows import Passes, Rows
from slopewise.engine.spec import Limits, Spec
from slopewise.engine.table import Table
from slopewise.errors import InvalidInputError

# Above this many rows, a fit's own residuals are as wide as those of unseen rows.
_ROWS_TO_TRUST_RESIDUALS = 100_000


@dataclass(frozen=True)
class Run:
    spec: Spec
    table: Table
    validation_table: Table | None
    executor: Executor
    monitor: Monitor
    limits: Limits
    validated: bool = False
    """Whether this recipe has already been scored on unseen rows."""
    span: tuple[float, float] = (0, 1)
    """The part of the job's progress that this run covers."""
    started: float = field(default_factory=time.perf_counter)
    passes: Passes = field(default_factory=Passes)

    @cached_property
    def plan(self) -> Plan:
        return plan_training(self.spec, self.table, self.limits)

    @cached_property
    def rows(self) -> Rows:
        split = split_rows(self.spec, self.table, self.plan.target, self._folds())
        return Rows(self.table, self.spec, self.plan, split, self.executor, passes=self.passes)

    @cached_property
    def survey(self) -> Survey:
        return Survey(self.rows)

    @cached_property
    def design(self) -> Design:
        """The training rows, encoded by a recipe learned from them."""
        return build_design(self.rows, learn_recipe(self.rows, self.survey, self.limits))

    @cached_property
    def held_design(self) -> Design | None:
        """The rows kept out of the model, encoded by the same recipe."""
        rows = self.rows
        if self.validation_table is not None:
            self._check_validation_table(self.validation_table)
            rows = replace(rows, table=self.validation_table, split=Split(1, 0, held_fraction=1))
        if not rows.split.held_fraction:
            return None
        return build_design(rows.others(), self.design.recipe)

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self.started

    def reporter(self, stage: Stage, start: float, stop: float) -> Callable[[float], None]:
        """Enter a stage. The result takes how far through the stage the work is."""
        first, last = self.span
        furthest = 0.0

        def report(fraction: float) -> None:
            nonlocal furthest
            furthest = min(max(furthest, fraction), 1)
            self.monitor.progress(
                stage, first + (last - first) * (start + (stop - start) * furthest)
            )
            self.monitor.checkpoint()

        report(0)
        return report

    def _folds(self) -> int:
        spec, rows = self.spec, self.table.rows
        if spec.features.search or spec.validation.method in ("holdout", "dataset"):
            return 1
        for_intervals = self.plan.task == "regression" and rows <= _ROWS_TO_TRUST_RESIDUALS
        for_scores = spec.validation.method == "cv" or (for_intervals and not self.validated)
        if not for_scores and spec.penalty.strength != "auto":
            return 1
        return spec.validation.folds if rows <= LARGE_TABLE_ROWS else 5

    def _check_validation_table(self, other: Table) -> None:
        ours = {column.name: column.type for column in self.table.columns}
        theirs = {column.name: column.type for column in other.columns}
        for name in self.plan.columns:
            if theirs.get(name) != ours[name]:
                raise InvalidInputError(
                    "unknown_column",
                    f"The validation dataset needs a {ours[name]} column named {name!r}.",
                )
