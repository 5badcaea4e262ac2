"""The engine's entry point: a spec and a table in, a model out."""

from dataclasses import replace
from functools import cache

from threadpoolctl import ThreadpoolController

from slopewise.engine.blocks import Executor, LocalExecutor
from slopewise.engine.fitting import fit, problem_of
from slopewise.engine.model import FittedPenalty, Model
from slopewise.engine.monitor import Monitor
from slopewise.engine.plan import check_executor
from slopewise.engine.report import report
from slopewise.engine.run import Run
from slopewise.engine.selection import fit_all
from slopewise.engine.spec import DEFAULT_LIMITS, Limits, Penalty, Spec, Validation
from slopewise.engine.table import Table
from slopewise.engine.validation import Unseen, score_held_out


def train(
    spec: Spec,
    table: Table,
    *,
    executor: Executor | None = None,
    monitor: Monitor | None = None,
    validation: Table | None = None,
    limits: Limits = DEFAULT_LIMITS,
) -> Model:
    """`validation` holds the rows for the validation method `dataset`, typed as `table` is."""
    monitor = monitor or Monitor()
    executor = executor or LocalExecutor(checkpoint=monitor.checkpoint)
    check_executor(spec, executor.name)
    run = Run(spec, table, validation, executor, monitor, limits)
    # Blocks already run a thread per core, and one BLAS thread sums in the same order everywhere.
    with _thread_pools().limit(limits=1, user_api="blas"):
        if run.plan.task == "clustering":
            from slopewise.engine.clustering.training import train_clusters

            return train_clusters(run)
        if spec.features.search:
            return _train_with_search(run)
        return report(run, fit(run), publish_validation=spec.validation.method != "none")


def _train_with_search(run: Run) -> Model:
    """The search only proposes steps. What it finds is scored on rows that it never saw."""
    from slopewise.engine.search import propose

    spec = run.spec
    proposal = propose(run, run.reporter("searching", 0, 0.7))
    steps = (*spec.features.steps, *proposal.steps)
    penalty = Penalty(strength=proposal.penalty.strength, l1_ratio=proposal.penalty.l1_ratio)
    found = spec.model_copy(
        update={"features": spec.features.model_copy(update={"steps": steps}), "penalty": penalty}
    )
    unseen = _score_untouched(replace(run, spec=found)) if spec.validation.method == "cv" else None
    final = found.model_copy(
        update={
            "features": found.features.model_copy(update={"search": False}),
            "penalty": penalty if proposal.steps else spec.penalty,
            "validation": Validation(method="none") if unseen else spec.validation,
        }
    )
    run = replace(run, spec=final, validated=unseen is not None, span=(0.8, 1))
    fitted = fit(run)
    fitted = replace(fitted, unseen=unseen or fitted.unseen)
    return report(run, fitted, publish_validation=spec.validation.method != "none")


def _score_untouched(run: Run) -> Unseen:
    run.reporter("validating", 0.7, 0.8)
    problem, held, penalty = problem_of(run), run.held_design, run.spec.penalty
    assert held is not None
    assert penalty.strength != "auto"
    fixed = FittedPenalty(strength=penalty.strength, l1_ratio=penalty.l1_ratio)
    start = problem.objective(fixed.strength, fixed.l1_ratio).zeros()
    return score_held_out(problem, held, fit_all(problem, [problem.data], fixed, [start])[0])


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()
