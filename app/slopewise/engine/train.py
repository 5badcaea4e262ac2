"""The engine's entry point, which turns a spec and a table into a model.

1. `Job.of` checks the spec against the table, and `Recipe.as_asked` splits the rows into folds.
2. `propose` chooses steps and a link, for the model and for each outer fold. The search runs here.
3. `fit` encodes the rows, tunes the penalty and solves for the weights.
4. `score_unseen` fits each outer fold's recipe, and scores it on that fold's test rows.
5. `build_model` assembles the model, and later calls add findings and what prediction will need.
"""

from functools import cache

from threadpoolctl import ThreadpoolController

from slopewise.engine.clustering.kmeans import fit_clusters
from slopewise.engine.data.blocks import Executor, LocalExecutor, watched
from slopewise.engine.data.table import Table
from slopewise.engine.dependence import dependent_rows
from slopewise.engine.edit_cost import with_edits
from slopewise.engine.editing.fixed_weights import settle_fixed, with_fixed_and_bases
from slopewise.engine.editing.refit import Earlier, Validated, validate_refit
from slopewise.engine.fitting.decisions import with_threshold_or_floor
from slopewise.engine.fitting.fit import fit, solve_as_asked
from slopewise.engine.fitting.problem import encode_rows
from slopewise.engine.fitting.recipe import Job, Recipe
from slopewise.engine.fitting.validation import score_unseen
from slopewise.engine.model import Model
from slopewise.engine.monitor import Monitor, Progress
from slopewise.engine.prediction.drift_reference import with_drift_reference
from slopewise.engine.proposers import propose
from slopewise.engine.reporting.learning_curve import learning_curve
from slopewise.engine.reporting.line_outcomes import with_line_outcomes
from slopewise.engine.reporting.misfit import misfit
from slopewise.engine.reporting.printed_size import with_printed_size
from slopewise.engine.reporting.report import build_model
from slopewise.engine.spec import DEFAULT_LIMITS, Limits, Spec


def train(
    spec: Spec,
    table: Table,
    *,
    executor: Executor | None = None,
    monitor: Monitor | None = None,
    validation: Table | None = None,
    limits: Limits = DEFAULT_LIMITS,
    earlier: Earlier | None = None,
) -> Model:
    """Trains the model that the spec asks for.

    `validation` holds the rows for the validation method `dataset`, typed as `table` is. `earlier`
    is the version whose steps the spec keeps, if its `origin` names one.
    """
    progress = Progress(monitor or Monitor())
    job = Job.of(
        spec, table, watched(executor or LocalExecutor(), progress.advance), limits, validation
    )
    # Blocks already run a thread per core, and one BLAS thread sums in the same order everywhere.
    with _thread_pools().limit(limits=1, user_api="blas"):
        asked = Recipe.as_asked(job)
        asked = asked.with_spec(settle_fixed(asked))
        if job.plan.task == "clustering":
            model = _cluster(asked, progress)
        else:
            model = _supervise(asked, earlier, progress)
    effort = {"seconds": progress.seconds, "passes": job.passes.count}
    finished = {"fit": model.fit.model_copy(update=effort), "description": spec.description}
    return model.model_copy(update=finished)


def _supervise(asked: Recipe, earlier: Earlier | None, progress: Progress) -> Model:
    """Proposes a recipe, fits it, scores it on unseen rows, and reports what to know of it."""
    recipes, progress = propose(asked, progress)
    fitted = with_threshold_or_floor(fit(recipes.final, solve_as_asked, progress.part(0, 0.85)))
    scoring = progress.stage("scoring", 0.85, 0.9)
    if earlier is None:
        validated = Validated(score_unseen(recipes, fitted, scoring))
    else:
        validated = validate_refit(recipes, fitted, earlier, scoring)
    unseen, design = validated.unseen, fitted.problem.design

    model = build_model(fitted, unseen)
    model = with_fixed_and_bases(model, design.layout, asked.spec.features)
    model = with_printed_size(model)
    model = with_line_outcomes(model, design, fitted.problem.recipe.rows)
    model = with_edits(model, asked, earlier, validated)
    findings = (
        *model.findings,
        *misfit(fitted, model.importance),
        *dependent_rows(asked, fitted, unseen, earlier, progress.part(0.9, 0.95, "scoring")),
    )
    curve = learning_curve(recipes, fitted, progress.stage("scoring", 0.95, 1))
    model = model.model_copy(update={"findings": findings, "learning_curve": curve})
    return with_drift_reference(model, asked.job, design, unseen)


def _cluster(asked: Recipe, progress: Progress) -> Model:
    progress.stage("preparing", 0, 0)
    encoded = encode_rows(asked)
    return with_drift_reference(
        fit_clusters(asked.job, encoded, progress), asked.job, encoded.design
    )


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()
