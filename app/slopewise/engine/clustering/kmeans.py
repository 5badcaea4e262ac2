"""A clustering job: choose k and search on the sample, then finish on every row."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

from slopewise.documents import Finding
from slopewise.engine.clustering.lloyd import CentroidSearch, LloydState, has_settled, lloyd
from slopewise.engine.clustering.points import Assignment, Points, linear_scores
from slopewise.engine.clustering.quality import SILHOUETTE_ROWS, choose_k, silhouette
from slopewise.engine.data.table import Floats
from slopewise.engine.families.metrics import Metrics
from slopewise.engine.fitting.problem import Encoded
from slopewise.engine.fitting.recipe import Job
from slopewise.engine.model import Centroid, Fit, Model, Scorecard
from slopewise.engine.monitor import Iteration, Progress, StepKind
from slopewise.engine.objective.design import Block, Design
from slopewise.engine.objective.scaling import fit_scaler
from slopewise.engine.reporting.assembly import describe_inputs, groups_of, rank_effects
from slopewise.engine.spec import invalid_spec
from slopewise.errors import InvalidInputError

_MAX_ITERATIONS = 1_000
# In a large table, a few rows go on changing sides long after the inertia has stopped falling.
_LARGE_TABLE_TOLERANCE = 1e-5


@dataclass(frozen=True)
class _LloydRun:
    last: LloydState
    iterations: int
    stopped: Literal["tolerance", "max_iterations"]


def fit_clusters(job: Job, encoded: Encoded, progress: Progress) -> Model:
    design, options = encoded.design, job.spec.clusters
    scale = fit_scaler(
        design.layout, design.moments.mean, design.moments.square, job.spec.features.scaling
    ).scale
    unit = design.layout.free / scale
    unit[0] = 0
    sample = _sample(job, design, unit)
    rng = np.random.default_rng(job.spec.seed)
    few = sample.take(rng.permutation(sample.rows)[:SILHOUETTE_ROWS])

    report = progress.stage("searching", 0, 0.7)
    k = options.k
    if k == "auto":
        k = choose_k(few, _most_clusters(job, design), rng)
    search = CentroidSearch(sample, rng, report)
    find = search.genetic if options.method == "genetic" else search.restarts
    winner = find(k, options.restarts)

    # If the search saw every row, its winning run is repeated from its start, for the history.
    is_whole = design.sample.rows == design.rows
    run = _descend(
        job, design, sample, winner.start if is_whole else winner.end, is_whole, progress
    )
    progress.stage("scoring", 0.95, 1)
    return _model(job, encoded, run, few, scale)


def _most_clusters(job: Job, design: Design) -> int:
    return min(job.limits.max_classes, 20 * job.limits.max_width // design.layout.width)


def _sample(job: Job, design: Design, unit: Floats) -> Points:
    """Returns the seeded sample, with enough different points to seed every cluster."""
    k = job.spec.clusters.k
    needed = 2 if k == "auto" else k
    if needed > _most_clusters(job, design):
        raise invalid_spec(
            f"`clusters.k` is {k}, over the limit of {_most_clusters(job, design):,} for these "
            "columns (SLOPEWISE_MAX_CLASSES, SLOPEWISE_MAX_WIDTH). Ask for fewer clusters.",
        )
    sample = _points(unit, design.sample_block)
    if sample.distinct(needed).rows == needed:
        return sample
    rare: Points = design.reduce(partial(_distinct, unit, needed), partial(_merge_distinct, needed))
    if rare.rows < needed:
        remedy = f"Set `clusters.k` to at most {rare.rows}" if rare.rows > 1 else "Add rows"
        raise InvalidInputError(
            "too_few_points",
            f"The rows hold only {rare.rows} distinct point{'s' * (rare.rows > 1)}, too few for "
            f"{needed} clusters. {remedy}, or use more columns.",
        )
    return sample + rare


def _descend(
    job: Job, design: Design, sample: Points, start: Floats, is_whole: bool, progress: Progress
) -> _LloydRun:
    """Runs Lloyd's algorithm over every block, and records it as the job's history."""
    solver, unit = job.spec.solver, sample.unit
    report = progress.stage("fitting", 0.7, 0.95)
    most = solver.max_iterations or _MAX_ITERATIONS
    tolerance = solver.tolerance or (0 if is_whole else _LARGE_TABLE_TOLERANCE)
    norms = design.totals.sum() * design.moments.square @ unit**2
    states = lloyd(lambda at: design.reduce(partial(_assign, unit, at)), norms, sample, start)

    def record(iteration: int, kind: StepKind, state: LloydState) -> LloydState:
        progress.monitor.record(
            Iteration(iteration=iteration, kind=kind, cost=state.inertia, seconds=progress.seconds)
        )
        report(iteration / (iteration + 20))
        return state

    last = record(0, "start" if is_whole else "warm_start", next(states))
    for iteration in range(1, most + 1):
        before, last = last, record(iteration, "descent", next(states))
        settled = has_settled(before, last, tolerance)
        if settled and (solver.tolerance != 0 or iteration == most):
            return _LloydRun(last, iteration, "tolerance")
    return _LloydRun(last, most, "max_iterations")


def _model(job: Job, encoded: Encoded, run: _LloydRun, few: Points, scale: Floats) -> Model:
    design, unit = encoded.design, few.unit
    largest_first = np.argsort(-run.last.sizes, kind="stable")
    centroids, sizes = run.last.centroids[largest_first], run.last.sizes[largest_first]
    coef = linear_scores(centroids, unit)
    groups = groups_of(design, coef)
    train = Metrics(
        rows=design.rows,
        inertia=design.reduce(partial(_inertia, unit, centroids)),
        silhouette=silhouette(few.pairwise(), few.nearest(centroids), few.row_weights),
    )
    one_cluster = design.totals.sum() * design.moments.variance @ unit**2
    return Model(
        task="clustering",
        target=None,
        inputs=describe_inputs(job.plan.roles.inputs, encoded.survey, design),
        base=coef[:, 0].tolist(),
        groups=groups,
        scaling=job.spec.features.scaling,
        scales=[scale[group.start] for group in design.layout.groups],
        steps=design.layout.steps,
        metrics=Scorecard(train=train, baseline=Metrics(rows=design.rows, inertia=one_cluster)),
        findings=(*job.plan.findings, *design.layout.findings, *_findings(run)),
        importance=rank_effects(groups, design),
        centroids=_describe(design, centroids * scale, sizes.tolist()),
        fit=Fit(
            solver="lloyd",
            executor=job.executor.name,
            iterations=run.iterations,
            cost=train.inertia,
            converged=run.stopped == "tolerance",
            stopped=run.stopped,
            rows=design.rows,
            sample_rows=design.small_sample.rows,
        ),
    )


def _describe(design: Design, stored: Floats, sizes: Sequence[float]) -> list[Centroid]:
    """Returns centroids in original units. A level's coordinate is its share of the cluster."""
    layout, values = design.layout, stored.copy()
    for group in layout.numeric:
        values[:, group.start] += group.center
    positions = np.flatnonzero(layout.free[1:]) + 1
    labels = [layout.label(position) for position in positions.tolist()]
    uses = Counter(labels)  # Two terms that read alike are told apart by their places.
    labels = [text if uses[text] == 1 else f"{text} ({n})" for n, text in enumerate(labels, 1)]
    return [
        Centroid(
            cluster=cluster,
            size=int(size) if size.is_integer() else size,
            center=dict(zip(labels, values[cluster, positions].tolist(), strict=True)),
        )
        for cluster, size in enumerate(sizes)
    ]


def _findings(run: _LloydRun) -> list[Finding]:
    if run.stopped == "tolerance":
        return []
    message = (
        f"The clusters were still moving after {run.iterations:,} iterations. "
        "Raise `solver.max_iterations`."
    )
    return [Finding(code="not_converged", message=message)]


def _points(unit: Floats, block: Block) -> Points:
    return Points(block.matrix, block.row_weights_or_ones, unit)


def _assign(unit: Floats, centroids: Floats, block: Block) -> Assignment:
    return _points(unit, block).assign(centroids)


def _inertia(unit: Floats, centroids: Floats, block: Block) -> float:
    points = _points(unit, block)
    return points.inertia(centroids, points.nearest(centroids))


def _distinct(unit: Floats, most: int, block: Block) -> Points:
    return _points(unit, block).distinct(most)


def _merge_distinct(most: int, left: Points, right: Points) -> Points:
    return (left + right).distinct(most)
