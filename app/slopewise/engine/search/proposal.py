"""The search from end to end: a run in, steps and a strength out."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from slopewise.engine.features.drafts import scope_after
from slopewise.engine.features.recipe import learn_recipe
from slopewise.engine.model import FittedPenalty
from slopewise.engine.run import Run
from slopewise.engine.search.baseline import Baseline
from slopewise.engine.search.finds import Find
from slopewise.engine.search.fits import Fit
from slopewise.engine.search.gains import Gains, validate
from slopewise.engine.search.growth import Growth
from slopewise.engine.search.sample import Sample
from slopewise.engine.search.screening import Screen
from slopewise.engine.search.shapes import Axis, Shape, Variable
from slopewise.engine.search.variables import Inputs, Range
from slopewise.engine.steps import Bin, Clip, Combine, Cross, Step

_LEAST_ROWS = 30
_MOST_VARIABLES = 300
# Log-likelihood that clipping must save, to be a step for its own sake.
_WORTH_A_CLIP = 10.0
_GROWING_SHARE = 0.75


@dataclass(frozen=True)
class Proposal:
    steps: tuple[Step, ...]
    """To follow the user's own."""
    penalty: FittedPenalty


def propose(run: Run, progress: Callable[[float], None]) -> Proposal:
    """`progress` takes the share of the search that is done."""
    sample, features = Sample.of(run), run.spec.features
    baseline = Baseline(sample, learn_recipe(run.rows, run.survey, run.limits))
    plain = baseline.fit()
    nothing = Proposal((), _penalty(sample, plain))
    scope, room = scope_after(run.plan.features, features.steps, run.survey, run.limits)
    inputs = Inputs(baseline, run.plan, scope)
    clipped, ranges = inputs.clipped(plain)
    variables = _most_telling(inputs.variables(ranges), baseline, clipped)
    if sample.task.rows < _LEAST_ROWS or not variables:
        return nothing
    growth = Growth(baseline, clipped, variables, min(features.search_width, room // 2))
    growth.run(lambda done: progress(_GROWING_SHARE * done))
    if not growth.finds and all(limits.saving < _WORTH_A_CLIP for limits in ranges.values()):
        return nothing
    gains = validate(
        baseline,
        plain,
        growth.fit,
        growth.finds,
        lambda done: progress(_GROWING_SHARE + (1 - _GROWING_SHARE) * done),
    )
    if gains is None:
        return nothing
    writer = _Writer(inputs, ranges, _penalty(sample, growth.fit), growth.fit.variance)
    return Proposal(tuple(writer.steps(gains)), writer.penalty)


def _most_telling(variables: Sequence[Variable], baseline: Baseline, fit: Fit) -> list[Variable]:
    """In order of what each explains alone."""
    start = baseline.start(fit.numbers, fit.strength, 1)
    flat = replace(start, scores=start.scores + fit.scores.mean(axis=1, keepdims=True)).residuals
    screen = Screen([], fit.task.rows)
    ranked = sorted(variables, key=lambda v: -screen.score(Shape((v.axis(8),)), flat))
    return ranked[:_MOST_VARIABLES]


def _penalty(sample: Sample, fit: Fit) -> FittedPenalty:
    return sample.units.chosen(fit.strength, fit.variance)


@dataclass(frozen=True)
class _Writer:
    inputs: Inputs
    ranges: Mapping[str, Range]
    penalty: FittedPenalty
    variance: float

    def steps(self, gains: Gains) -> Iterator[Step]:
        """Ratios come first, since they read their columns unclipped."""
        used = dict.fromkeys(v for find, _ in gains.finds for v in find.shape.variables)
        for variable in (variable for variable in used if variable.ratio_of):
            fields = {"op": "ratio", "columns": variable.ratio_of, "as": variable.name, "gain": 0}
            yield Combine.model_validate(fields)
        yield from self._clips({v.name for v in used if v.is_divisible}, gains.clipping)
        yield from (self._table(find, gain) for find, gain in gains.finds)

    def _clips(self, used: set[str], gain: float) -> Iterator[Clip]:
        """They were validated together, and share that gain by what each saved in training."""
        ranges = {n: r for n, r in self.ranges.items() if n in used or r.saving >= _WORTH_A_CLIP}
        savings = {name: max(limits.saving, 0) for name, limits in ranges.items()}
        for name, limits in ranges.items():
            share = savings[name] and savings[name] / sum(savings.values())
            yield Clip(
                column=name, min=limits.low, max=limits.high, gain=_short(max(gain, 0) * share)
            )

    def _table(self, find: Find, gain: float) -> Bin | Cross:
        shape, sample = find.shape, self.inputs.baseline.sample
        ridge, smoothing = find.prior.ridge, find.prior.smoothing
        if shape.slope is not None:
            term = self.inputs.term(shape.slope.name, self.ranges.get(shape.slope.name))
            rescaling = (sample.deviation(term) / sample.unit(term)) ** 2
            ridge, smoothing = ridge * rescaling, smoothing * rescaling
        shared = {
            "penalty_factor": _short(sample.units.factor(ridge, self.penalty, self.variance)),
            "smoothing": _short(smoothing * sample.units.per_row(self.variance)),
            "gain": _short(gain),
        }
        edges = {a.variable.name: _edges(a) for a in shape.axes if a.variable.edges is not None}
        [first, *others] = shape.variables
        if not others:
            own = {"column": first.name, "edges": edges[first.name], "keep": not first.ratio_of}
            return Bin.model_validate(own | {"strategy": "edges"} | shared)
        names = tuple(variable.name for variable in shape.variables)
        slope = shape.slope and shape.slope.name
        return Cross.model_validate({"columns": names, "edges": edges, "slope": slope} | shared)


def _edges(axis: Axis) -> tuple[float, ...]:
    assert axis.variable.edges is not None
    return tuple(axis.variable.edges[np.array(axis.cuts, np.intp) - 1].tolist())


def _short(number: float) -> float:
    """Three digits, within what a step allows."""
    return float(f"{min(number, 1e15):.3g}")
