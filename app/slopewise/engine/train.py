"""The engine's entry point: a spec and a table in, a model out."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from threadpoolctl import ThreadpoolController

from slopewise.engine.clustering.kmeans import fit_clusters
from slopewise.engine.data.blocks import Executor, LocalExecutor
from slopewise.engine.data.splits import split_rows
from slopewise.engine.data.table import Table
from slopewise.engine.data.text import TextTable
from slopewise.engine.fitting.dependence import dependent_rows
from slopewise.engine.fitting.future import plans_ahead, with_time_steps
from slopewise.engine.fitting.learning_curve import learning_curve
from slopewise.engine.fitting.problem import (
    Encoded,
    Job,
    Recipe,
    encode_rows,
    learn_terms,
    pose_problem,
)
from slopewise.engine.fitting.report import report
from slopewise.engine.fitting.solving import solve
from slopewise.engine.fitting.text_tuning import tune_penalties, with_text_strengths
from slopewise.engine.fitting.validation import choose_threshold, score_rehearsals, score_unseen
from slopewise.engine.model import Model
from slopewise.engine.monitor import Monitor, Progress
from slopewise.engine.plan import check_executor, plan_training
from slopewise.engine.prediction.census import Census, describe_scores
from slopewise.engine.prediction.shifts import measure_swings
from slopewise.engine.search.misfit import misfit
from slopewise.engine.search.scoring import search_steps
from slopewise.engine.spec import DEFAULT_LIMITS, Limits, Spec
from slopewise.engine.text_steps import with_words

_SCORE_SAMPLE_ROWS = 4_000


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
    spec = with_words(spec, table)
    plan = plan_training(spec, table, limits)
    table = TextTable(table, plan.roles.texts)
    job = Job(spec, plan, table, executor, limits, progress, validation)
    # Blocks already run a thread per core, and one BLAS thread sums in the same order everywhere.
    with _thread_pools().limit(limits=1, user_api="blas"):
        split = split_rows(spec, replace(table, fingerprinted=True), plan.roles)
        asked = Recipe(job, split)
        recipe, rehearsals = _choose_steps(asked)
        job = recipe.job
        if spec.features.search:
            job = replace(job, progress=replace(progress, span=(0.7, 1)))
        job.progress.stage("preparing", 0, 0.1)
        survey, layout = learn_terms(job, split)
        encoded = encode_rows(job, split, survey, layout)
        if plan.task == "clustering":
            return _ready_to_watch(fit_clusters(job, encoded), spec, encoded)
        problem = pose_problem(job, encoded.design)
        tuned = tune_penalties(problem, split, job.progress.stage("validating", 0.1, 0.6))
        fitted = choose_threshold(job, solve(job, problem, tuned, encoded.held), split)
        scoring = job.progress.stage("scoring", 0.9, 0.95 if spec.learning_curve else 1)
        unseen = score_rehearsals(rehearsals, fitted, split, scoring)
        unseen = unseen or score_unseen(job, fitted, encoded)
        model = report(job, encoded, fitted, unseen)
        findings = (*model.findings, *misfit(job, fitted, model.importance))
        model = model.model_copy(update={"findings": findings})
        dependence = dependent_rows(asked, fitted, unseen, _choose_steps)
        model = model.model_copy(update={"findings": (*model.findings, *dependence)})
        if spec.learning_curve:
            holds_out = split.holds_out or validation is not None
            trials = [recipe] if holds_out else rehearsals or recipe.rehearsals()
            curve = learning_curve(trials, fitted, job.progress.stage("scoring", 0.95, 1))
            model = model.model_copy(update={"learning_curve": curve})
        return _ready_to_watch(model, spec, encoded)


def _choose_steps(recipe: Recipe) -> tuple[Recipe, Sequence[Recipe]]:
    """The model's recipe and, if rows chose any of its steps, the recipe of each scoring trial."""
    job, rehearsals = recipe.job, list[Recipe]()
    if plans_ahead(recipe):
        recipe, *rehearsals = map(with_time_steps, [recipe, *recipe.rehearsals()])
    roles = job.plan.roles
    # The search combines numbers and categories, so text alone leaves it nothing to try.
    if job.spec.features.search and len(roles.inputs) > len(roles.texts):
        progress = job.progress.stage("searching", 0, 0.7)
        final, *trials = map(with_text_strengths, [recipe, *(rehearsals or recipe.rehearsals())])
        if found := search_steps(final, trials, progress):
            return found
    return recipe, rehearsals


def _ready_to_watch(model: Model, spec: Spec, encoded: Encoded) -> Model:
    """With what later rows are compared against."""
    sample = encoded.design.scoring_sample(_SCORE_SAMPLE_ROWS)
    shares = describe_scores(model.scores(sample.frame)) if sample.rows else None
    known = {"weight_column": spec.weight_column, "score_shares": shares}
    inputs, how = encoded.design.small_sample.frame, model.metrics.validation
    if how and how.order_by and how.order_by in inputs.values:
        swings = measure_swings(Census(model), inputs, how.order_by)
        return model.model_copy(update={**known, "swings": swings})
    return model.model_copy(update=known)


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()
