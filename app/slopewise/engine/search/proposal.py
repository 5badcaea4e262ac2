"""The search from end to end: a run in, steps and a strength out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from slopewise.engine.features.drafts import scope_after
from slopewise.engine.features.recipe import learn_recipe
from slopewise.engine.model import FittedPenalty
from slopewise.engine.run import Run
from slopewise.engine.search.baseline import Baseline
from slopewise.engine.search.clipping import clip_outliers
from slopewise.engine.search.fits import Fit
from slopewise.engine.search.gains import validate
from slopewise.engine.search.growth import Growth
from slopewise.engine.search.inputs import Inputs
from slopewise.engine.search.sample import Sample
from slopewise.engine.search.screening import rough_score
from slopewise.engine.search.shapes import Shape, Variable
from slopewise.engine.search.variables import code_variables
from slopewise.engine.search.writing import WORTH_A_CLIP, Writer
from slopewise.engine.steps import Step

_LEAST_ROWS = 30
_MOST_VARIABLES = 300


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
    nothing = Proposal((), sample.units.chosen(plain.strength, plain.variance))
    if sample.task.rows < _LEAST_ROWS:
        return nothing

    scope, room = scope_after(run.plan.features, features.steps, run.survey, run.limits)
    inputs = Inputs(baseline, run.plan, scope)
    clipped, ranges = clip_outliers(inputs, plain)
    variables = _most_telling(code_variables(inputs, ranges), clipped)
    # The final fit has more rows, and needs some of the room for their levels.
    growth = Growth(baseline, clipped, variables, min(features.search_width, room // 2))
    grown, finds = growth.run(lambda done: progress(0.75 * done))
    if not finds and all(limits.saving < WORTH_A_CLIP for limits in ranges.values()):
        return nothing

    gains = validate(baseline, plain, grown, finds, lambda done: progress(0.75 + 0.25 * done))
    if gains is None:
        return nothing
    penalty = sample.units.chosen(grown.strength, grown.variance)
    return Proposal(tuple(Writer(inputs, ranges, penalty, grown.variance).steps(gains)), penalty)


def _most_telling(variables: Sequence[Variable], fit: Fit) -> list[Variable]:
    """In order of what each explains alone."""
    constant = fit.scores.mean(axis=1, keepdims=True).repeat(fit.task.rows, axis=1)
    residuals = replace(fit, scores=constant, variance=1).residuals
    ranked = sorted(variables, key=lambda v: -rough_score(Shape((v.axis(8),)), residuals))
    return ranked[:_MOST_VARIABLES]
