"""From a fit to a model: its groups, metrics, uncertainty and findings."""

from collections.abc import Sequence

import numpy as np

from slopewise.documents import Finding
from slopewise.engine.assembly import describe_inputs, groups_of, rank_effects
from slopewise.engine.design import Design
from slopewise.engine.findings.collinearity import collinear
from slopewise.engine.findings.leakage import possible_leakage
from slopewise.engine.findings.quality import no_better_than_baseline, overfitting, rare_class
from slopewise.engine.findings.separation import separation
from slopewise.engine.metrics import Tally, measure, measure_baseline
from slopewise.engine.model import (
    ExactSpread,
    Fit,
    Model,
    PathPoint,
    RegularisationPath,
    ResidualSpread,
    Scorecard,
)
from slopewise.engine.run import Run
from slopewise.engine.supervised.fitting import Fitted
from slopewise.engine.supervised.inference import Covariance, estimate_covariance, residual_spread
from slopewise.engine.supervised.selection import Candidate
from slopewise.engine.supervised.surface import cost_surface
from slopewise.engine.supervised.validation import score_rows

# A path keeps this many weights at each strength: the largest, if there are more.
_PATH_WEIGHTS = 100


def report(run: Run, fitted: Fitted) -> Model:
    problem, descent, design = fitted.problem, fitted.descent, fitted.problem.design
    scoring, classes = problem.goal.scoring, problem.target.classes
    trained = score_rows(problem, design, fitted.weights)
    scores = _scorecard(fitted, trained)
    separated = separation(fitted.objective, fitted.weights, scores.train)
    covariance = None if separated else _covariance(fitted)
    findings = (
        *_data_findings(run, fitted, covariance),
        *separated,
        *_fit_findings(fitted, scores),
    )
    sure = covariance if covariance and covariance.is_defined else None
    groups = groups_of(design, fitted.weights, sure.std_errors() if sure else None)
    if run.spec.validation.method == "none" and not run.validated:
        scores = Scorecard(train=scores.train, baseline=measure_baseline(scoring, trained))
    return Model(
        task=run.plan.task,
        target=run.spec.target,
        inputs=describe_inputs(run.plan.inputs, run.survey, design),
        classes=classes or None,
        positive_class=None if scoring.positive is None else classes[scoring.positive],
        threshold=None if scoring.positive is None else scoring.threshold,
        multiclass=scoring.multiclass,
        base=fitted.weights[:, 0].tolist(),
        groups=groups,
        scaling=run.spec.features.scaling,
        steps=design.recipe.steps,
        penalty=fitted.penalty,
        metrics=scores,
        findings=findings,
        importance=rank_effects(groups, design),
        inference=sure.summary() if sure else None,
        spread=None if classes else _spread(fitted, sure, trained),
        path=_path(fitted.path, design) if fitted.path else None,
        surface=cost_surface(problem, fitted.objective, descent),
        fit=Fit(
            solver=descent.method,
            executor=run.executor.name,
            iterations=len(descent.costs) - 1,
            cost=descent.point.cost,
            converged=descent.converged,
            stopped=descent.stopped,
            rows=design.rows,
            sample_rows=design.glance.rows,
            passes=run.passes.count,
            seconds=run.seconds,
        ),
    )


def _scorecard(fitted: Fitted, trained: Tally) -> Scorecard:
    scoring, unseen = fitted.problem.goal.scoring, fitted.unseen
    train = measure(scoring, trained)
    if unseen is None:
        return Scorecard(train=train, baseline=measure_baseline(scoring, trained))
    how = {"method": unseen.method, "folds": unseen.folds}
    return Scorecard(
        train=train,
        validation=measure(unseen.scoring, unseen.total).model_copy(update=how),
        baseline=measure_baseline(unseen.scoring, unseen.total),
    )


def _path(path: Sequence[Candidate], design: Design) -> RegularisationPath:
    recipe = design.recipe
    terms = np.flatnonzero(recipe.free[1:]) + 1
    sizes = np.abs(path[-1].weights[:, terms]).max(axis=0) * design.moments.variance[terms] ** 0.5
    most = max(_PATH_WEIGHTS // len(path[-1].weights), 10)
    shown = np.sort(terms[np.argsort(-sizes, kind="stable")[:most]])
    points = [
        PathPoint(
            strength=candidate.penalty.strength,
            validation_loss=candidate.loss,
            nonzero=int(candidate.weights[:, terms].any(axis=0).sum()),
            weights=candidate.weights[:, shown].T.tolist(),
        )
        for candidate in path
    ]
    return RegularisationPath(terms=tuple(map(recipe.label, shown)), points=tuple(points))


def _covariance(fitted: Fitted) -> Covariance | None:
    """Textbook errors hold for the unpenalised optimum of one output, with no class reweighted."""
    objective, problem = fitted.objective, fitted.problem
    textbook = objective.penalty.is_zero and problem.goal.class_weights is None
    if not (textbook and problem.goal.loss.outputs == 1 and objective.is_narrow):
        return None
    if not fitted.descent.converged:
        return None
    return estimate_covariance(objective, fitted.descent.point)


def _spread(
    fitted: Fitted, sure: Covariance | None, trained: Tally
) -> ExactSpread | ResidualSpread:
    exact = sure.spread() if sure else None
    return exact or residual_spread(fitted.unseen.total if fitted.unseen else trained)


def _data_findings(run: Run, fitted: Fitted, covariance: Covariance | None) -> list[Finding]:
    problem, plan = fitted.problem, run.plan
    identifiers = sum(finding.code == "identifier" for finding in plan.findings)
    aside = (run.spec.target, run.spec.weight_column)
    others = sum(c.distinct > 1 and c.name not in aside for c in run.table.columns) - identifiers
    return [
        *possible_leakage(problem.target, plan.inputs, problem.design.glance, others),
        *plan.findings,
        *problem.design.recipe.findings,
        *rare_class(problem),
        *collinear(fitted.objective, covariance.aliased if covariance else None),
    ]


def _fit_findings(fitted: Fitted, scores: Scorecard) -> list[Finding]:
    problem, unseen, baseline = fitted.problem, scores.validation, scores.baseline
    assert baseline is not None
    return [
        *fitted.descent.findings,
        *(overfitting(problem, scores.train, unseen, baseline) if unseen else []),
        *no_better_than_baseline(problem, unseen or scores.train, baseline, unseen is not None),
    ]
