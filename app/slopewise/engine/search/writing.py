"""Restates what the search found as steps that ordinary training can fit."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from slopewise.engine.model import FittedPenalty
from slopewise.engine.search.finds import Find
from slopewise.engine.search.gains import Gains
from slopewise.engine.search.inputs import UNLIMITED, Inputs, Range
from slopewise.engine.steps import Bin, Clip, Combine, Cross, Step

# Log-likelihood that clipping must save, to be a step for its own sake.
WORTH_A_CLIP = 10.0


@dataclass(frozen=True)
class Writer:
    inputs: Inputs
    ranges: Mapping[str, Range]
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
                penalty_factor=baseline.recipe.numeric[baseline.positions[name]].penalty_factor,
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
