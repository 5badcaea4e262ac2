"""The engine's entry point: a spec and a table in, a model out."""

from functools import cache

from threadpoolctl import ThreadpoolController

from slopewise.engine.clustering.kmeans import fit_clusters
from slopewise.engine.data.blocks import Executor, LocalExecutor
from slopewise.engine.data.table import Table
from slopewise.engine.dependence import dependent_rows
from slopewise.engine.fitting.fit import fit, solve_as_asked
from slopewise.engine.fitting.learning_curve import learning_curve
from slopewise.engine.fitting.line_outcomes import with_line_outcomes
from slopewise.engine.fitting.problem import encode_rows
from slopewise.engine.fitting.recipe import Job, Recipe
from slopewise.engine.fitting.report import report
from slopewise.engine.fitting.validation import choose_answers, score_unseen
from slopewise.engine.model import Model
from slopewise.engine.monitor import Monitor, Progress
from slopewise.engine.objective.design import Design
from slopewise.engine.prediction.histograms import Histograms, describe_scores
from slopewise.engine.prediction.shifts import measure_swings
from slopewise.engine.proposers import propose
from slopewise.engine.search.misfit import misfit
from slopewise.engine.spec import DEFAULT_LIMITS, Limits, Spec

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
    progress = Progress(monitor or Monitor())
    job = Job.of(spec, table, executor or LocalExecutor(), limits, validation)
    # Blocks already run a thread per core, and one BLAS thread sums in the same order everywhere.
    with _thread_pools().limit(limits=1, user_api="blas"):
        learn = _cluster if job.plan.task == "clustering" else _supervise
        model, design = learn(Recipe.as_asked(job), progress)
        model = _ready_to_watch(model, job.spec, design)
    effort = {"seconds": progress.seconds, "passes": job.passes.count}
    return model.model_copy(update={"fit": model.fit.model_copy(update=effort)})


def _supervise(asked: Recipe, progress: Progress) -> tuple[Model, Design]:
    """Proposes a recipe, fits it, scores it on unseen rows, and reports what to know of it."""
    recipes, progress = propose(asked, progress)
    fitted = choose_answers(fit(recipes.final, solve_as_asked, progress.part(0, 0.85)))
    unseen = score_unseen(recipes, fitted, progress.stage("scoring", 0.85, 0.9))
    model = with_line_outcomes(
        report(fitted, unseen), fitted.problem.design, fitted.problem.recipe.rows
    )
    findings = (
        *model.findings,
        *misfit(fitted, model.importance),
        *dependent_rows(asked, fitted, unseen, progress.part(0.9, 0.95, "scoring")),
    )
    curve = learning_curve(recipes, fitted, progress.stage("scoring", 0.95, 1))
    model = model.model_copy(update={"findings": findings, "learning_curve": curve})
    return model, fitted.problem.design


def _cluster(asked: Recipe, progress: Progress) -> tuple[Model, Design]:
    progress.stage("preparing", 0, 0)
    encoded = encode_rows(asked)
    return fit_clusters(asked.job, encoded, progress), encoded.design


def _ready_to_watch(model: Model, spec: Spec, design: Design) -> Model:
    """Adds what later rows are compared against, to tell whether they have drifted."""
    sample = design.scoring_sample(_SCORE_SAMPLE_ROWS)
    shares = describe_scores(model.scores(sample.frame)) if sample.rows else None
    known = {"weight_column": spec.weight_column, "score_shares": shares}
    inputs, how = design.small_sample.frame, model.metrics.validation
    if how and how.order_by and how.order_by in inputs.values:
        swings = measure_swings(Histograms(model), inputs, how.order_by)
        return model.model_copy(update={**known, "swings": swings})
    return model.model_copy(update=known)


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()
