"""From end to end: grow tables, keep those that pay on folds, and write them as steps."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import sqrt

import numpy as np

from slopewise.engine.data.splits import Split
from slopewise.engine.data.table import Floats, Mask
from slopewise.engine.fitting.problem import Job, learn_terms
from slopewise.engine.model import FittedPenalty
from slopewise.engine.search.baseline import Baseline
from slopewise.engine.search.candidates import rough_score
from slopewise.engine.search.evidence import Find, binned_variables, is_usable
from slopewise.engine.search.growth import Growth
from slopewise.engine.search.inputs import (
    UNLIMITED,
    Bounds,
    SearchInputs,
    clip_outliers,
    code_variables,
)
from slopewise.engine.search.sample import Sample
from slopewise.engine.search.shapes import Shape, Variable
from slopewise.engine.search.working_fit import WorkingFit, refit
from slopewise.engine.steps import Bin, Clip, Combine, Cross, Step
from slopewise.engine.terms.drafts import scope_after

_LEAST_ROWS = 30
_MOST_VARIABLES = 300
# Folds are used until they have validated about this many scores.
_ENOUGH_SCORES = 15_000
_BASELINE_ITERATIONS, _ITERATIONS = 40, 3
# The share of the loss that a step must save to be worth reading.
_LEAST_GAIN = 1e-4
# Standard errors by which the whole recipe must beat the model without it.
_MARGIN = 1.5
# Log-likelihood that clipping must save, to be a step for its own sake.
WORTH_A_CLIP = 10.0


@dataclass(frozen=True)
class Proposal:
    steps: tuple[Step, ...]
    """To follow the user's own."""
    penalty: FittedPenalty


def propose(job: Job, split: Split, progress: Callable[[float], None]) -> Proposal:
    """`progress` takes the share of the search that is done."""
    sample, features = Sample.of(job, split), job.spec.features
    survey, layout = learn_terms(job, split)
    baseline, roles = Baseline(sample, layout), job.plan.roles
    plain = baseline.fit()
    nothing = Proposal((), sample.units.chosen(plain.strength, plain.variance))
    if sample.likelihood.rows < _LEAST_ROWS:
        return nothing

    scope, room = scope_after(roles.features, features.steps, survey, job.limits)
    inputs = SearchInputs(baseline, roles, scope)
    clipped, ranges = clip_outliers(inputs, plain)
    variables = _most_telling(code_variables(inputs, ranges), clipped)
    # The final fit has more rows, and needs some of the room for their levels.
    growth = Growth(baseline, clipped, variables, min(features.search_width, room // 2))
    grown, finds = growth.run(lambda done: progress(0.75 * done))
    if not finds and all(limits.saving < WORTH_A_CLIP for limits in ranges.values()):
        return nothing

    tests = split.searching(sample.folds)
    if not tests:
        return nothing
    gains = _validate(
        baseline, plain, grown, finds, tests, lambda done: progress(0.75 + 0.25 * done)
    )
    if gains is None:
        return nothing
    penalty = sample.units.chosen(grown.strength, grown.variance)
    return Proposal(tuple(Writer(inputs, ranges, penalty, grown.variance).steps(gains)), penalty)


def _most_telling(variables: Sequence[Variable], fit: WorkingFit) -> list[Variable]:
    """In order of what each explains alone."""
    constant = fit.scores.mean(axis=1, keepdims=True).repeat(fit.likelihood.rows, axis=1)
    derivatives = replace(fit, scores=constant, variance=1).derivatives
    ranked = sorted(variables, key=lambda v: -rough_score(Shape((v.axis(8),)), derivatives))
    return ranked[:_MOST_VARIABLES]


@dataclass(frozen=True)
class Gains:
    """Shares of the validation loss of the user's own model."""

    clipping: float
    finds: Sequence[tuple[Find, float]]


def _validate(
    baseline: Baseline,
    plain: WorkingFit,
    grown: WorkingFit,
    finds: Sequence[Find],
    tests: Sequence[tuple[Mask, Mask]],
    progress: Callable[[float], None],
) -> Gains | None:
    """None unless the recipe, as a whole, clearly beats the plain model."""
    tests = tests[: max(round(_ENOUGH_SCORES * len(tests) / plain.scores.size), 1)]
    judge = partial(_losses, plain.likelihood.row_weights, tests)
    first = judge(_fold_fits(baseline, plain, tests))
    fits = _fold_fits(baseline, grown, tests)
    losses, total = judge(fits), first.sum()
    if total <= 0:
        return None
    clipping, kept = float(1 - losses.sum() / total), list[tuple[Find, float]]()
    for index, find in enumerate(finds):
        progress(index / len(finds))
        if is_usable(find.shape, binned_variables(earlier for earlier, _ in kept)):
            trial = [_adding(find, fit) for fit in fits]
            saved = (losses - (lower := judge(trial))).sum()
            if saved > _LEAST_GAIN * losses.sum():
                fits, losses = trial, lower
                kept.append((find, float(saved / total)))
    return Gains(clipping, kept) if _is_clear(first - losses) else None


def _adding(find: Find, fit: WorkingFit) -> WorkingFit:
    return refit(fit.including(fit.cell_sums(find.grid), find.prior), _ITERATIONS)


def _is_clear(savings: Floats) -> bool:
    return bool(savings.sum() > _MARGIN * savings.std() * sqrt(len(savings)))


def _fold_fits(
    baseline: Baseline, like: WorkingFit, tests: Sequence[tuple[Mask, Mask]]
) -> list[WorkingFit]:
    """The user's own terms, as `like` has them, fitted from zero without each set of rows."""
    start = baseline.start(like.numbers, like.strength, like.variance)
    whole = start.likelihood
    parts = (replace(whole, row_weights=whole.row_weights * train) for train, _ in tests)
    return [refit(replace(start, likelihood=part), _BASELINE_ITERATIONS) for part in parts]


def _losses(
    row_weights: Floats, tests: Sequence[tuple[Mask, Mask]], fits: Sequence[WorkingFit]
) -> Floats:
    """Of each row that one of the fits left out."""
    pairs = zip(fits, tests, strict=True)
    return np.concatenate([(fit.losses[0] * row_weights)[test] for fit, (_, test) in pairs])


@dataclass(frozen=True)
class Writer:
    inputs: SearchInputs
    ranges: Mapping[str, Bounds]
    penalty: FittedPenalty
    variance: float

    def steps(self, gains: Gains) -> Iterator[Step]:
        """Ratios come first, since they read their columns unclipped."""
        used = dict.fromkeys(v for find, _ in gains.finds for v in find.shape.variables)
        for ratio in (variable for variable in used if variable.ratio_of):
            fields = {"op": "ratio", "columns": ratio.ratio_of, "as": ratio.name, "gain": 0}
            yield Combine.model_validate(fields)
        yield from self._clips({variable.name for variable in used}, max(gains.clipping, 0))
        yield from (self._table(find, gain) for find, gain in gains.finds)

    def _clips(self, used: set[str], gain: float) -> Iterator[Clip]:
        """They were validated together, and share that gain by what each saved in training."""
        baseline = self.inputs.baseline
        ranges = {n: r for n, r in self.ranges.items() if n in used or r.saving >= WORTH_A_CLIP}
        savings = {name: max(limits.saving, 0) for name, limits in ranges.items()}
        for name, limits in ranges.items():
            yield Clip(
                column=name,
                min=limits.low,
                max=limits.high,
                penalty_factor=baseline.layout.numeric[baseline.positions[name]].penalty_factor,
                gain=_short(gain * savings[name] / (sum(savings.values()) or 1)),
            )

    def _table(self, find: Find, gain: float) -> Bin | Cross:
        shape, fields = find.shape, self._penalties(find) | {"gain": _short(gain)}
        edges = {
            axis.variable.name: [float(finest[cut - 1]) for cut in axis.cuts]
            for axis in shape.axes
            if (finest := axis.variable.edges) is not None
        }
        if shape.order == 1:
            [binned] = shape.variables
            own = {"column": binned.name, "edges": edges[binned.name], "keep": not binned.ratio_of}
            return Bin.model_validate(own | {"strategy": "edges"} | fields)
        names = [variable.name for variable in shape.variables]
        slope = shape.slope and shape.slope.name
        return Cross.model_validate({"columns": names, "edges": edges, "slope": slope} | fields)

    def _penalties(self, find: Find) -> dict[str, float]:
        sample, rescaling = self.inputs.baseline.sample, 1.0
        if (slope := find.shape.slope) is not None:
            # The search's slopes are on standardised numbers, whatever the spec's scaling.
            term = self.inputs.term(slope.name, self.ranges.get(slope.name, UNLIMITED))
            rescaling = (sample.deviation(term) / sample.unit(term)) ** 2
        ridge, smoothing = find.prior.ridge * rescaling, find.prior.smoothing * rescaling
        return {
            "penalty_factor": _short(sample.units.factor(ridge, self.penalty, self.variance)),
            "smoothing": _short(smoothing * sample.units.per_row(self.variance)),
        }


def _short(number: float) -> float:
    """Three digits, within what a step allows."""
    return float(f"{min(number, 1e15):.3g}")
