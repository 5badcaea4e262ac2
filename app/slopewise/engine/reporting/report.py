"""From a fit to a model: its groups, metrics, uncertainty and findings."""

from collections.abc import Sequence

import numpy as np

from slopewise.documents import Finding
from slopewise.engine.data.table import Column, Floats
from slopewise.engine.families.classification import Binomial
from slopewise.engine.families.metrics import Tally
from slopewise.engine.families.regression import Quantile, Regression
from slopewise.engine.fitting.cleaning import extreme_inputs
from slopewise.engine.fitting.fit import SolverFit
from slopewise.engine.fitting.problem import Problem
from slopewise.engine.fitting.rarity import rare_differences, with_rare_values
from slopewise.engine.fitting.recipe import Job
from slopewise.engine.fitting.text_tuning import tuned_steps
from slopewise.engine.fitting.trials import score_rows, score_sample
from slopewise.engine.fitting.tuning import PathFit
from slopewise.engine.fitting.validation import OutOfSample
from slopewise.engine.model import (
    CostSurface,
    Fit,
    FittedPenalty,
    Input,
    Model,
    PathPoint,
    RegularisationPath,
    Scorecard,
    TargetRange,
)
from slopewise.engine.objective.design import Design
from slopewise.engine.objective.objective import Objective
from slopewise.engine.reporting.assembly import (
    describe_inputs,
    groups_of,
    rank_effects,
    with_exposure,
    with_outcomes,
)
from slopewise.engine.reporting.identifiability import cells_of_zeros, collinear, separation
from slopewise.engine.reporting.intervals import with_intervals
from slopewise.engine.reporting.leakage import possible_leakage
from slopewise.engine.reporting.line_outcomes import with_curve_errors
from slopewise.engine.reporting.quality import (
    duplicate_rows,
    miscalibrated,
    never_predicted,
    no_better_than_baseline,
    overfitting,
    rare_class,
    unscored_class,
)
from slopewise.engine.reporting.scorecard import horizon, scorecard
from slopewise.engine.reporting.uncertainty import Covariance, estimate_covariance
from slopewise.engine.solvers.loop import Descent

# A path keeps this many weights at each strength: the largest, if there are more.
_PATH_WEIGHTS = 100
# A cost surface has this many points along each axis, and keeps about that many steps of descent.
_GRID, _TRAIL_POINTS = 31, 2_000


def build_model(fitted: SolverFit, unseen: OutOfSample | None) -> Model:
    problem, descent, design = fitted.problem, fitted.descent, fitted.problem.design
    job, split = problem.job, problem.recipe.split
    family, classes, path = problem.family, problem.target.classes, fitted.tuned.path
    binary = family if isinstance(family, Binomial) else None
    rare_prior = float(
        job.spec.penalty.rare_rows * (rare_differences(design, family, 1) is not None)
    )
    penalty = fitted.tuned.penalty
    trained = score_rows(problem, design, fitted.coef)
    metrics = scorecard(problem, trained, unseen)
    separated = separation(fitted.objective, fitted.coef, metrics.train)
    covariance = None if separated else _covariance(fitted)
    unscored = unscored_class(problem, split, metrics.validation)
    findings = (
        *_data_findings(fitted, covariance),
        # Counted rows repeat by design.
        *(duplicate_rows(split) if job.spec.weight_kind != "frequency" else ()),
        *separated,
        *cells_of_zeros(fitted.objective),
        *descent.findings,
        # A class at one end of time skews the loss, which would be blamed on the model.
        *(unscored or _score_findings(problem, metrics, trained, unseen)),
    )
    covariance = covariance if covariance and covariance.is_defined else None
    groups = groups_of(design, fitted.coef, covariance.std_errors() if covariance else None)
    if job.spec.validation.method == "none":
        # Any outer folds served the findings and the intervals, and no score of them was asked for.
        metrics = scorecard(problem, trained, None)
    model = Model(
        task=job.plan.task,
        target=job.spec.target,
        inputs=_inputs(problem),
        target_range=None if classes else _target_range(job, problem.target.column),
        family_was_chosen=problem.recipe.choices.family is not None,
        weight_kind=job.spec.weight_kind,
        classes=classes or None,
        positive_class=classes[binary.positive] if binary else None,
        threshold=binary.threshold if binary else None,
        multiclass=job.spec.multiclass if len(classes) > 2 else None,
        base=fitted.coef[:, 0].tolist(),
        groups=groups,
        scaling=job.spec.features.scaling,
        steps=tuned_steps(design.layout.steps, design.layout, penalty),
        choices=problem.recipe.choices.reasons,
        sizes=problem.recipe.choices.sizes,
        penalty=FittedPenalty(
            strength=penalty.strength, l1_ratio=penalty.l1_ratio, rare_prior=rare_prior
        ),
        metrics=metrics,
        findings=findings,
        importance=rank_effects(groups, design),
        inference=covariance.summary() if covariance else None,
        spread=covariance.spread() if covariance and family.is_quadratic else None,
        path=_path(path, design) if path else None,
        surface=_cost_surface(problem, fitted.objective, descent),
        fit=Fit(
            solver=descent.method,
            executor=job.executor.name,
            iterations=len(descent.costs) - 1,
            cost=descent.point.cost,
            converged=descent.converged,
            stopped=descent.stopped,
            rows=design.rows,
            sample_rows=design.small_sample.rows,
        ),
        **(family.settings() if isinstance(family, Regression) else {}),
    )
    model = with_outcomes(with_curve_errors(model, covariance), design)
    model = with_exposure(model, job.spec.exposure_column, job.table)
    scored = unseen.samples if unseen else score_sample(problem, design, fitted.coef)
    has_periods = unseen is not None and job.plan.roles.order_by is not None
    sample, is_count = design.scoring_sample(design.rows), problem.target.is_count
    return with_intervals(model, family, scored, sample, has_periods=has_periods, is_count=is_count)


def _target_range(job: Job, target: Column) -> TargetRange:
    return TargetRange(min=target.min or 0, max=target.max or 0, codes=job.cleaning.target_codes)


def _inputs(problem: Problem) -> tuple[Input, ...]:
    job, encoded = problem.job, problem.encoded
    described = describe_inputs(job.plan.roles.inputs, encoded.survey, encoded.design)
    return tuple(
        column.model_copy(update={"horizon": horizon(column, job, problem.recipe.split)})
        for column in with_rare_values(described, encoded.design)
    )


def _path(path: Sequence[PathFit], design: Design) -> RegularisationPath:
    layout = design.layout
    terms = np.flatnonzero(layout.free[1:]) + 1
    sizes = np.abs(path[-1].coef[:, terms]).max(axis=0) * design.moments.variance[terms] ** 0.5
    most = max(_PATH_WEIGHTS // len(path[-1].coef), 10)
    shown = np.sort(terms[np.argsort(-sizes, kind="stable")[:most]])
    points = [
        PathPoint(
            strength=candidate.penalty.strength,
            validation_loss=candidate.loss,
            nonzero=int(candidate.coef[:, terms].any(axis=0).sum()),
            weights=layout.weights(candidate.coef)[:, shown].T.tolist(),
        )
        for candidate in path
    ]
    return RegularisationPath(terms=tuple(map(layout.label, shown)), points=tuple(points))


def _covariance(fitted: SolverFit) -> Covariance | None:
    """Estimates it only for the unpenalised optimum of one output, with no class reweighted."""
    objective, problem = fitted.objective, fitted.problem
    textbook = objective.penalty.is_zero and problem.class_weights is None
    # A text's terms restate one another, so none has an error of its own.
    textbook = textbook and not objective.layout.texts
    if not (textbook and problem.family.outputs == 1 and objective.is_narrow):
        return None
    if isinstance(problem.family, Quantile) or not fitted.descent.converged:
        return None
    return estimate_covariance(objective, fitted.descent.point, problem.spec.weight_kind)


def _data_findings(fitted: SolverFit, covariance: Covariance | None) -> list[Finding]:
    problem, job, plan = fitted.problem, fitted.problem.job, fitted.problem.job.plan
    identifiers = sum(finding.code == "identifier" for finding in plan.findings)
    aside = (job.spec.target, job.spec.weight_column, job.spec.exposure_column)
    others = sum(c.distinct > 1 and c.name not in aside for c in job.table.columns) - identifiers
    return [
        *possible_leakage(
            problem.target, plan.roles.inputs_without_text, problem.design.small_sample, others
        ),
        *plan.findings,
        *job.cleaning.findings,
        *extreme_inputs(job.cleaning, problem.design.layout.steps),
        *(covariance.findings(problem.target.column.name) if covariance else ()),
        *problem.design.layout.findings,
        *rare_class(problem),
        *collinear(fitted.objective, covariance.aliased if covariance else None),
    ]


def _score_findings(
    problem: Problem, metrics: Scorecard, trained: Tally, unseen: OutOfSample | None
) -> list[Finding]:
    train, validation, baseline = metrics.train, metrics.validation, metrics.baseline
    assert baseline is not None
    judged = validation or train
    useless = no_better_than_baseline(problem, judged, baseline, validation is not None)
    return [
        *(overfitting(problem, train, validation, baseline) if validation else []),
        *(useless or never_predicted(problem, judged)),
        *miscalibrated(problem, trained, unseen.total if unseen else None),
    ]


def _cost_surface(problem: Problem, objective: Objective, descent: Descent) -> CostSurface | None:
    """Returns J on a grid around the path of descent, for a model with two parameters."""
    if not descent.trail or problem.family.outputs > 1:
        return None
    free = np.flatnonzero(objective.free)
    path = np.concatenate(descent.trail)[:, free]
    x, y = _axes(path)
    theta = np.zeros((_GRID**2, objective.layout.width))
    theta[:, free] = np.column_stack([np.tile(x, _GRID), np.repeat(y, _GRID)])
    coef = problem.scaler.coef(theta)
    costs = problem.loss.values(coef) + objective.penalty.values(coef)
    # Early steps are the long ones, so they are the ones to keep.
    kept = np.unique(np.geomspace(1, len(path), _TRAIL_POINTS).round().astype(int) - 1)
    return CostSurface(
        parameters=tuple(map(objective.layout.label, free.tolist())),
        x=x.tolist(),
        y=y.tolist(),
        values=costs.reshape(_GRID, _GRID).tolist(),
        path=(path if len(path) <= _TRAIL_POINTS else path[kept]).tolist(),
    )


def _axes(path: Floats) -> Floats:
    """Returns axes that are centred on the end of the path, and wide enough to hold all of it."""
    reach = np.abs(path - path[-1]).max(axis=0)
    reach = np.maximum(reach, 0.1 * reach.max() or 1)
    axes: Floats = path[-1][:, None] + 1.25 * reach[:, None] * np.linspace(-1, 1, _GRID)
    return axes
