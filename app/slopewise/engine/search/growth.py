"""Grows the model in rounds: first a curve per number, then crosses built on what has paid."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from math import inf, log

from slopewise.engine.search.baseline import Baseline
from slopewise.engine.search.candidates import Lead, Refiner, Screen, rough_score
from slopewise.engine.search.evidence import Find, binned_variables, is_usable
from slopewise.engine.search.shapes import Shape, Variable
from slopewise.engine.search.working_fit import WorkingFit, refit

# How long the search goes on.
_ROUNDS = 8
_IDLE_ROUNDS = 2
_TRIED_PER_ROUND, _ADDED_PER_ROUND = 20, 8
_ITERATIONS = 8

# How large its tables get.
_MOST_TABLES, _MOST_CURVES = 48, 24
_MOST_AXES = 5
_WIDEST_TABLE, _WIDEST_PARENT = 4_500, 400
_CURVE_BINS, _FINE_BINS, _COARSE_BINS = 32, 24, 4
# A parent with more cells than this has each axis of that many bins made coarse.
_ROOMY_PARENT, _MANY_BINS = 100, 6

# Values summed in one round's screening, which sets how many parents it looks at.
_SCREENING_WORK = 15_000_000
_LEAST_PARENTS, _MOST_PARENTS = 8, 40
# Evidence credited to a parent for each round that it waits, so that none waits for ever.
_WAITING_CREDIT = 2.0
# With more variables than this, fewer of their crosses are real.
_FEW_VARIABLES = 15
_CROWDING_PER_AXIS = 1.5
# Where this many tables have paid, one more is likely to, and needs less evidence.
_RICH, _RICH_DISCOUNT = 6, 0.4
# A table stays while its evidence is above this.
_WORTH_KEEPING = 0.4
# However certain, a table that saves less than this share of the loss is not worth reading.
_LEAST_SHARE = 3e-4
# Noise offers a few weak finds too. With less surprise than this in all, none is believed.
_CONVINCING = 4.0
# Triples with no pair behind them are many, so only a clear one is followed up.
_TRIPLE_SCORE, _TRIPLE_LEVELS = 12.0, 8


class Growth:
    def __init__(
        self, baseline: Baseline, fit: WorkingFit, variables: Sequence[Variable], width: int
    ) -> None:
        self._fit = fit
        self._finds: list[Find] = []
        self._baseline, self._variables, self._width = baseline, variables, width
        self._screen = Screen(variables, fit.likelihood.rows)
        self._promise: dict[Shape, float] = {}
        """The best evidence among each parent's extensions, when it was last screened."""
        self._looked_for_triples = False
        self._surprise = 0.0
        """Evidence beyond what the best of so many candidates would have by luck."""

    def run(self, progress: Callable[[float], None]) -> tuple[WorkingFit, list[Find]]:
        """The grown fit and what it holds, in the order found. Nothing, if it could be luck."""
        start = self._fit
        if not self._variables:
            return start, []
        self._add(self._curves(), _MOST_CURVES, _MOST_CURVES)
        idle = 0
        for finished in range(_ROUNDS):
            progress((finished + 1) / (_ROUNDS + 1))
            leads = self._crosses(breadth=1 if finished else 2)
            added = self._add(leads, _TRIED_PER_ROUND, _ADDED_PER_ROUND)
            if not (added or idle or self._looked_for_triples):
                added = self._add(self._triples(), _ADDED_PER_ROUND, _ADDED_PER_ROUND)
            idle = 0 if added else idle + 1
            if idle == _IDLE_ROUNDS or len(self._finds) == _MOST_TABLES:
                break
        self._settle(2 * _ITERATIONS)
        return (self._fit, self._finds) if self._surprise > _CONVINCING else (start, [])

    def _needed(self, shape: Shape) -> float:
        """The more shapes there are of a kind, the more evidence one of them needs."""
        excess = max(log(len(self._variables) / _FEW_VARIABLES), 0)
        crowding = _CROWDING_PER_AXIS * shape.order * excess
        discount = _RICH_DISCOUNT if len(self._finds) >= _RICH else 1
        return max(crowding + (1 + shape.order) * discount, _LEAST_SHARE * self._fit.cost)

    def _curves(self) -> list[Lead]:
        shapes = [Shape((v.axis(_CURVE_BINS),)) for v in self._variables if v.is_divisible]
        return [(rough_score(shape, self._fit.derivatives), shape) for shape in shapes]

    def _crosses(self, breadth: int) -> list[Lead]:
        """The best lead of each family, from parents that are new or were promising."""
        derivatives, screen = self._fit.derivatives, self._screen
        work = screen.rows * len(self._variables) * (len(derivatives.residual) + 1) // 2
        count = breadth * min(max(_SCREENING_WORK // work, _LEAST_PARENTS), _MOST_PARENTS)
        parents = sorted(dict.fromkeys(self._parents()), key=lambda p: -self._promise.get(p, inf))
        self._promise = {shape: best + _WAITING_CREDIT for shape, best in self._promise.items()}
        leads = [(rough_score(shape, derivatives), shape) for shape in self._finer()]
        binned = binned_variables(self._finds)
        for parent in parents[:count]:
            extensions = screen.extensions(parent, derivatives)
            found = [(score, shape) for score, shape in extensions if is_usable(shape, binned)]
            self._promise[parent] = max((score for score, _ in found), default=-inf)
            leads += found
        by_family = {shape.family: (score, shape) for score, shape in sorted(leads, key=_score)}
        return list(by_family.values())

    def _triples(self) -> list[Lead]:
        """Three columns can matter together and leave no trace in any pair, as parity does."""
        self._looked_for_triples = True
        derivatives, screen = self._fit.derivatives, self._screen
        axes = [axis for v in self._variables if (axis := v.axis(2)).bins <= _TRIPLE_LEVELS]
        work = screen.rows * len(self._variables) * (len(derivatives.residual) + 1) // 2
        # Every pair of the first few comes before any with the next, so that a cut loses least.
        pairs = ((earlier, axis) for index, axis in enumerate(axes) for earlier in axes[:index])
        binned, by_family = binned_variables(self._finds), {}
        clear = _TRIPLE_SCORE + 3 * log(len(self._variables))
        for pair in islice(pairs, _SCREENING_WORK // work):
            for score, shape in screen.extensions(Shape.of(pair), derivatives):
                if score > clear and is_usable(shape, binned):
                    by_family[shape.family] = score, shape
        return list(by_family.values())

    def _parents(self) -> Iterator[Shape]:
        """Crosses in the model, whole and less one axis; then single variables, by importance."""
        yield Shape(())
        for shape in (find.shape for find in self._finds if find.shape.order > 1):
            if shape.width > _ROOMY_PARENT:
                coarse = (
                    a if a.bins < _MANY_BINS else a.variable.axis(_COARSE_BINS) for a in shape.axes
                )
                shape = Shape.of(coarse, shape.slope)
            if len(shape.axes) < _MOST_AXES and shape.width <= _WIDEST_PARENT:
                yield shape
            if len(shape.axes) > 2:
                lesser = (shape.without(axis.variable) for axis in shape.axes)
                yield from (parent for parent in lesser if parent.width <= _WIDEST_PARENT)
        for bins in (_COARSE_BINS, _FINE_BINS):
            shapes = (Shape((variable.axis(bins),)) for variable in self._variables)
            yield from (shape for shape in shapes if shape.width <= _WIDEST_TABLE // 2)

    def _finer(self) -> Iterator[Shape]:
        """A cross can be there at several resolutions: a region, and a neighbourhood in it."""
        for shape in (find.shape for find in self._finds if len(find.shape.axes) > 1):
            finer = Shape.of((axis.resized(1) for axis in shape.axes), shape.slope)
            if shape.width < finer.width <= 4 * _WIDEST_TABLE:
                yield finer

    def _add(self, leads: Sequence[Lead], tries: int, most: int) -> int:
        """Greedily, and lazily: a lead is scored again only when it comes to the top."""
        queue = [(score, shape, 0) for score, shape in sorted(leads, key=_score)[-2 * tries :]]
        added = 0
        while queue and tries and added < most and len(self._finds) < _MOST_TABLES:
            _, shape, scored_at = queue.pop()
            if scored_at < added:
                queue.append((rough_score(shape, self._fit.derivatives), shape, added))
                queue.sort(key=lambda lead: lead[0])
            else:
                tries -= 1
                added += self._try(shape)
        if added:
            self._settle(_ITERATIONS)
        return added

    def _try(self, shape: Shape) -> bool:
        taken = {find.shape for find in self._finds}
        room = self._width - sum(shape.width for shape in taken)
        # No one table takes all the room that is left.
        widest = min(_WIDEST_TABLE, max(room // 3, min(room, 16)))
        find = Refiner(self._fit, taken, widest).refine(shape)
        if find is None or find.evidence < self._needed(find.shape):
            return False
        if not is_usable(find.shape, binned_variables(self._finds)):
            return False
        self._fit = self._fit.including(self._fit.cell_sums(find.grid), find.prior)
        self._finds.append(find)
        self._surprise += max(find.evidence - find.shape.order * log(len(self._variables)) - 1, 0)
        return True

    def _settle(self, iterations: int) -> None:
        """Refit, then choose each table's prior afresh and drop those that others have replaced."""
        fit, kept = refit(self._fit, iterations), list[Find]()
        for find in reversed(self._finds):
            cell_sums = fit.cell_sums(find.grid)
            prior, evidence = cell_sums.best_prior(find.prior, has_ridge=fit.likelihood.has_ridge)
            if evidence < _WORTH_KEEPING and not _supports(find, kept):
                fit = fit.excluding(find.grid)
            else:
                fit = fit.including(cell_sums, prior)
                kept.append(replace(find, prior=prior, evidence=evidence))
        self._fit, self._finds = self._baseline.calibrated(fit), kept[::-1]


def _supports(find: Find, later: Sequence[Find]) -> bool:
    """Whether it is the curve of a ratio that a later cross needs."""
    ratios = {variable for variable in binned_variables([find]) if variable.ratio_of}
    return any(ratios.intersection(other.shape.variables) for other in later)


def _score(lead: Lead) -> float:
    return lead[0]
