"""The engine's entry point: a spec and a table in, a model out."""

from dataclasses import replace
from functools import cache

from threadpoolctl import ThreadpoolController

from slopewise.engine.clustering.kmeans import fit_clusters
from slopewise.engine.data.blocks import Executor, LocalExecutor
from slopewise.engine.data.splits import split_rows
from slopewise.engine.data.table import Table
from slopewise.engine.fitting.problem import Job, encode_rows, learn_terms, pose_problem
from slopewise.engine.fitting.report import report
from slopewise.engine.fitting.solving import Unseen, score_held_out, score_unseen, solve
from slopewise.engine.fitting.tuning import fit_all, tune
from slopewise.engine.model import Model
from slopewise.engine.monitor import Monitor, Progress
from slopewise.engine.plan import check_executor, plan_training
from slopewise.engine.search.proposal import propose
from slopewise.engine.spec import DEFAULT_LIMITS, Limits, Penalty, Spec, Validation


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
    executor, progress = executor or LocalExecutor(), Progress(monitor or Monitor())
    check_executor(spec, executor.name)
    plan = plan_training(spec, table, limits)
    job = Job(spec, plan, table, executor, limits, progress, validation)
    # Blocks already run a thread per core, and one BLAS thread sums in the same order everywhere.
    with _thread_pools().limit(limits=1, user_api="blas"):
        job, searched = _search(job) if spec.features.search else (job, None)
        job.progress.stage("preparing", 0, 0.1)
        split = split_rows(job.spec, table, job.plan.roles, validated=searched is not None)
        survey, layout = learn_terms(job, split)
        encoded = encode_rows(job, split, survey, layout)
        if plan.task == "clustering":
            return fit_clusters(job, encoded)
        problem = pose_problem(job, encoded.design)
        tuned = tune(job, problem, encoded)
        fitted = solve(job, problem, tuned, encoded.held)
        unseen = searched or score_unseen(job, fitted, encoded)
        return report(job, encoded, fitted, unseen, validated=searched is not None)


def _search(job: Job) -> tuple[Job, Unseen | None]:
    """The job with the steps that the search found, and their score on rows that it never saw."""
    spec, split = job.spec, split_rows(job.spec, job.table, job.plan.roles)
    proposal = propose(job, split, job.progress.stage("searching", 0, 0.7))
    steps = (*spec.features.steps, *proposal.steps)
    features = spec.features.model_copy(update={"steps": steps, "search": False})
    penalty = Penalty(strength=proposal.penalty.strength, l1_ratio=proposal.penalty.l1_ratio)
    found = _with_spec(job, features=features, penalty=penalty)
    unseen = None
    if spec.validation.method == "cv":
        job.progress.stage("validating", 0.7, 0.8)
        encoded = encode_rows(found, split, *learn_terms(found, split))
        problem = pose_problem(found, encoded.design)
        [coef] = fit_all(problem, [problem.loss], proposal.penalty)
        assert encoded.held is not None
        unseen = score_held_out(problem, encoded.held, coef)
    final = _with_spec(
        found,
        penalty=penalty if proposal.steps else spec.penalty,
        validation=Validation(method="none") if unseen else spec.validation,
    )
    return replace(final, progress=replace(job.progress, span=(0.8, 1))), unseen


def _with_spec(job: Job, **changes: object) -> Job:
    spec = job.spec.model_copy(update=changes)
    return replace(job, spec=spec, plan=plan_training(spec, job.table, job.limits))


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()
