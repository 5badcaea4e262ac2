"""Which rows train, tune and score. One split serves every choice that a job makes.

Each row has a fold, and a trial fits some folds and tests on others. A trial that reports a score
has inner trials among its own training folds, so that its test rows choose nothing. Elsewhere, such
a scoring trial is called an outer fold.

A fold is one side in one period. Periods divide the rows by time, and sides divide them at random
or by group. An unordered table has one period, and a dated table without groups has one side.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from slopewise.engine.data.copies import Copies, find_copies
from slopewise.engine.data.origins import Lookahead, Window
from slopewise.engine.data.roles import Roles
from slopewise.engine.data.sampling import (
    Hashes,
    row_hashes,
    row_uniforms,
    sample_rows,
    uniforms_of,
)
from slopewise.engine.data.table import Codes, Column, Floats, Frame, Mask, Table, columns_by_name
from slopewise.engine.spec import Spec
from slopewise.errors import InvalidInputError
from slopewise.wording import listed

Folds = NDArray[np.int8]
Method = Literal["forward", "cv", "holdout", "dataset", "none"]

# A row that always trains: the only one of its class, or one with no date and no group.
NEVER_VALIDATED = -1
HELD_OUT = -2
UNUSED = -3

# Above this many rows, one split measures as well as five, and a hash is even enough without
# stratifying.
_LARGE_TABLE_ROWS = 250_000
# Above this many rows, a fit's own residuals are as wide as those of unseen rows.
_ROWS_TO_TRUST_RESIDUALS = 100_000
# Above the first size, an outer fold has only one inner trial. Above the second, a searched model
# is scored on only two outer folds.
_SMALL_TABLE_ROWS, _MEDIUM_TABLE_ROWS = 2_000, 20_000
_FOLDS = 5
# Time is cut into this many periods of equal rows, and a trial looks this many of them ahead.
_PERIODS, _AHEAD, _ORIGINS = 12, 3, 3
# A short horizon scores few rows from each origin, so it needs more of them.
_MANY_ORIGINS, _SEARCHED_ORIGINS = 24, 8
_DAY = timedelta(days=1).total_seconds()
_SALTS = 20


@dataclass(frozen=True, eq=False)
class Trial:
    """Marks the folds to fit and to test. Each mask has one more entry, for NEVER_VALIDATED."""

    train: Mask
    test: Mask
    inner: tuple["Trial", ...] = ()


@dataclass(frozen=True)
class FoldAssigner:
    """Gives each row its fold: period × sides + side, or as listed in `assigned`."""

    seed: int
    sides: int = 1
    held_fraction: float = 0
    keys: tuple[str, ...] = ()
    """Rows that are equal in these columns share a side."""
    run: int = 1
    """Each run of this many neighbouring rows shares a side too."""
    order_by: str | None = None
    placeholders: tuple[float, ...] = ()
    """Dates, such as 9999-12-31, that leave a row undated."""
    cutoffs: tuple[float, ...] = ()
    """Where each period after the first begins."""
    held_from: float = np.inf
    assigned: Folds | None = None
    parts: int = 1
    """Each fold is then dealt, row by row, into this many."""

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns that `of` reads."""
        ordering = () if self.order_by is None else (self.order_by,)
        return (*self.keys, *ordering) if self.assigned is None else ()

    def of(self, frame: Frame, start: int) -> Folds:
        """Returns the fold of each row of a frame that begins at row `start` of the table."""
        if self.assigned is not None:
            return self.assigned[start : start + frame.rows]
        folds, held = np.zeros(frame.rows, np.int8), self.held_fraction
        if self.sides > 1 or held:
            drawn = uniforms_of(self.units(frame, start), self.seed)
            sides = (drawn - held) / (1 - held or 1) * self.sides
            folds = np.where(drawn < held, HELD_OUT, sides).astype(np.int8)
        if self.order_by is not None:
            moments = self.moments(frame)
            undated = np.isnan(moments)
            # No trial tests the first period, so there an undated row only keeps its group's side.
            periods = np.where(undated, 0, np.searchsorted(self.cutoffs, moments, "right"))
            folds += (periods * self.sides).astype(np.int8)
            folds[moments >= self.held_from] = HELD_OUT
            folds[undated & (not self.keys)] = NEVER_VALIDATED
        return folds

    def moments(self, frame: Frame) -> Floats:
        """Returns each row's place in the order, or NaN if it has none."""
        moments = frame.values[str(self.order_by)]
        return np.where(np.isin(moments, self.placeholders), np.nan, moments)

    def units(self, frame: Frame, start: int) -> Hashes:
        """Returns a hash that is equal for rows that must stay together. Keyless rows are apart."""
        runs = np.arange(start, start + frame.rows, dtype=np.uint64) // np.uint64(self.run)
        if not self.keys:
            return runs
        keyless = frame.is_missing(self.keys[0]) & (len(self.keys) == 1)
        return np.where(keyless, runs, row_hashes(frame, self.keys))


@dataclass(frozen=True)
class Split:
    """Each row's fold, and the trials that score and tune on those folds."""

    method: Method
    assigner: FoldAssigner
    folds: int = 1
    outer_folds: tuple[Trial, ...] = ()
    """Their test rows give the reported score, unless rows are held out for it."""
    tuning: tuple[Trial, ...] = ()
    """They make the choices for a fit on every training row."""
    holds_out: bool = False
    is_large: bool = False
    horizon: float = 0
    """How far past its training rows a trial is tested, in the units of `order_by`."""
    copies: Copies | None = None
    outer_fold: Trial | None = None
    """In an outer fold's split, the trial whose training rows are all that it may learn from."""
    spare_folds: tuple[Trial, ...] = ()
    """Outer folds that give no reported score, on which a search compares its sizes."""

    @property
    def seed(self) -> int:
        return self.assigner.seed

    @property
    def is_forward(self) -> bool:
        """Whether choices are judged on later rows."""
        return bool(self.assigner.cutoffs)

    def of(self, frame: Frame, start: int) -> Folds:
        """Returns each row's fold, or HELD_OUT or UNUSED if this split does not train on it."""
        folds, trial, parts = self.assigner.of(frame, start), self.outer_fold, self.assigner.parts
        if parts > 1:
            part = row_uniforms(start, start + frame.rows, self.seed, purpose=2) * parts
            folds = np.where(folds < 0, folds, folds * parts + part).astype(np.int8)
        if trial is None:
            return folds
        others = np.where(trial.test[folds], np.int8(HELD_OUT), np.int8(UNUSED))
        narrowed = np.where(trial.train[folds], folds, others)
        return np.where(folds < NEVER_VALIDATED, np.int8(UNUSED), narrowed)

    def for_outer_fold(self, trial: Trial) -> "Split":
        """Returns the split that trains on a trial's training rows and holds out its test rows."""
        return replace(self, outer_folds=(), tuning=trial.inner, holds_out=True, outer_fold=trial)

    def shuffled_within(self, parts: int) -> "Split":
        """Returns a split that scores the same rows, but whose search ignores groups of rows."""

        def spread(trial: Trial) -> Trial:
            train, test = (
                np.append(x[:-1].repeat(parts), x[-1]) for x in (trial.train, trial.test)
            )
            return Trial(train, test, tuple(map(spread, trial.inner)))

        scoring, tuning = (tuple(map(spread, trials)) for trials in (self.outer_folds, self.tuning))
        assigner = replace(self.assigner, parts=parts)
        return replace(
            self, assigner=assigner, folds=self.folds * parts, outer_folds=scoring, tuning=tuning
        )

    def search_masks(self, folds: Folds) -> list[tuple[Mask, Mask]]:
        """Returns the search's trials as training and test masks, for rows with these folds."""
        if self.is_forward:
            pairs = [(trial.train[folds], trial.test[folds]) for trial in self.tuning]
        else:
            pairs = [(folds != fold, folds == fold) for fold in range(self.folds)]
        return [(train, test) for train, test in pairs if train.any() and test.any()]


def all_held_out(seed: int) -> Split:
    """Returns the split of a validation dataset, all of whose rows are held out."""
    return Split("dataset", FoldAssigner(seed, held_fraction=1), holds_out=True)


def split_rows(spec: Spec, table: Table, roles: Roles, *, run: int = 1) -> Split:
    """Splits the rows as the spec asks. `run` keeps that many neighbouring rows together."""
    asked, is_large = spec.validation, table.rows > _LARGE_TABLE_ROWS
    method: Method = asked.method if asked.method != "auto" else "cv"
    if asked.method == "auto" and roles.order_by is not None:
        method = "forward"
    held = asked.fraction if method == "holdout" else 0
    # Under `none`, a regression's intervals still come from rows that a fit did not see.
    for_intervals = table.rows <= _ROWS_TO_TRUST_RESIDUALS and not spec.features.search
    is_regression = roles.target is not None and not roles.target.classes
    scores = method in ("cv", "forward") or (method == "none" and is_regression and for_intervals)
    scores |= method == "none" and spec.learning_curve
    chooses = spec.penalty.strength == "auto" or spec.features.search or spec.chooses_threshold
    if roles.target is None or not (scores or chooses or held):
        return Split(method, FoldAssigner(spec.seed), is_large=is_large)
    copies = find_copies(table, roles, spec.seed)
    keys = () if roles.group_by is None else (roles.group_by,)
    if roles.order_by is not None:
        order = columns_by_name(table)[roles.order_by]
        codes = order.codes if order.type == "datetime" else ()
        assigner = FoldAssigner(spec.seed, keys=keys, order_by=order.name, placeholders=codes)
        split = _by_time(table, roles, assigner, held, _lookahead(spec, table, order))
    else:
        folds = _FOLDS if is_large or method != "cv" else asked.folds
        assigner = FoldAssigner(
            spec.seed, folds, held, keys or (copies.columns if copies else ()), run
        )
        split = _at_random(table, roles, assigner, copies, 1 + spec.features.search)
    scoring = split.outer_folds if scores else ()
    if spec.features.search and not split.is_forward and table.rows > _MEDIUM_TABLE_ROWS:
        # Each of the two chooses the size of the other's model.
        scoring, split = scoring[:2], replace(split, outer_folds=split.outer_folds[:2])
    if spec.features.search and not scoring:
        split = replace(split, spare_folds=split.outer_folds[-3:])
    return replace(
        split,
        method=method,
        outer_folds=scoring,
        holds_out=held > 0,
        is_large=is_large,
        copies=copies,
    )


def _lookahead(spec: Spec, table: Table, order: Column) -> Lookahead | None:
    """Returns the horizon and the most origins, which are fewer where each costs more to fit."""
    asked = spec.validation
    if asked.horizon is None or asked.method not in ("auto", "forward"):
        return None
    is_dated = order.type == "datetime"
    is_cheap = table.rows <= _MEDIUM_TABLE_ROWS and asked.group_by is None
    origins = _SEARCHED_ORIGINS if spec.features.search else _MANY_ORIGINS // (1 if is_cheap else 2)
    return Lookahead(asked.horizon * (_DAY if is_dated else 1), origins)


def _by_time(
    table: Table, roles: Roles, assigner: FoldAssigner, held: float, lookahead: Lookahead | None
) -> Split:
    """Splits by rolling origins. Rows of one moment share a period, wherever they are listed.

    A `lookahead` sets the windows that are scored, and they divide periods into several folds.
    Choices are still made on whole periods, whose many rows keep them steady.
    """
    assert roles.order_by is not None
    frame = sample_rows(
        table, [*{*roles.helpers, *assigner.columns}], _LARGE_TABLE_ROWS, assigner.seed
    )
    frame = frame.take(roles.usable(frame) & ~np.isnan(assigner.moments(frame)))
    moments = np.sort(frame.values[roles.order_by])
    if not len(moments) or moments[0] == moments[-1]:
        raise _too_few(f"rows with different values of {roles.order_by!r} to order them", "cv")
    held_from, last = np.inf, moments[-1]
    if held:
        second = moments[moments.searchsorted(moments[0], "right")]
        held_from = max(moments[-_held_count(held, len(moments))], second)
        moments = moments[moments < held_from]
    starts = np.unique(moments[np.arange(_PERIODS) * len(moments) // _PERIODS])
    if len(starts) == 1 and not held:
        starts = np.unique(moments)[:2]
    if assigner.keys:
        salted = _best_salted(table, FoldAssigner(assigner.seed, _ORIGINS, keys=assigner.keys))
        assigner = replace(assigner, seed=salted.seed, sides=salted.sides)
    windows = lookahead.windows(moments) if lookahead else []
    bounds = np.union1d(starts, [edge for window in windows for edge in window if edge < np.inf])
    assigner = replace(assigner, cutoffs=tuple(bounds[1:].tolist()), held_from=held_from)
    periods, sides, folds = len(starts), assigner.sides, assigner.of(frame, 0)
    ahead = max(round(periods * _AHEAD / _PERIODS), 1)
    begins, side = bounds.repeat(sides), np.tile(np.arange(sides), len(bounds))

    def following(origin: int, end: int) -> Window:
        stop = min(origin + ahead, end)
        return Window(starts[origin], starts[stop] if stop < periods else np.inf)

    def trial(window: Window, among: Mask, tested_side: int | None) -> Trial:
        """Under `group_by`, the trials take turns in which groups they test."""
        tested = among if tested_side is None else among & (side == tested_side % sides)
        train = among & (begins < window.start) & (~tested | (sides == 1))
        test = tested & (begins >= window.start) & (begins < window.end)
        return Trial(np.append(train, True), np.append(test, False))

    def choosing(end: int, among: Mask) -> tuple[Trial, ...]:
        """Returns the inner trials, which use only those folds and the periods before `end`."""
        step = max(round(end / _PERIODS * _AHEAD * 2 / 3), 1)
        origins = range(end - step, 0, -step)[:_ORIGINS]
        own = np.unique(side[among]).tolist()
        return tuple(
            trial(following(o, end), among, own[k % len(own)]) for k, o in enumerate(origins)
        )

    everything, scoring = np.ones(len(begins), np.bool_), list[Trial]()
    origins = list(range(periods - ahead, 0, -ahead))[:_ORIGINS][::-1]
    for turn, window in enumerate(windows or [following(origin, periods) for origin in origins]):
        # Groups come and go, so a side that has no rows here gives up its turn.
        outers = (trial(window, everything, turn + skipped) for skipped in range(sides))
        if outer := next((t for t in outers if t.train[folds].any() and t.test[folds].any()), None):
            origin = int(starts.searchsorted(window.start, "right")) - 1
            scoring.append(replace(outer, inner=choosing(origin, outer.train[:-1])))
    if assigner.keys and not scoring:
        raise _too_few(
            f"values of {listed(assigner.keys)} to score later rows of some by the others"
        )
    # A trial reaches from the last moment before its origin to the last one that it tests.
    ends = np.append(moments[moments.searchsorted(starts[1:]) - 1], moments[-1])
    reach = [ends[origin + ahead - 1] - ends[origin - 1] for origin in origins]
    horizon = last - moments[-1] if held else max(reach)
    tuning = choosing(periods, everything)
    return Split("forward", assigner, len(begins), tuple(scoring), tuning, horizon=float(horizon))


def _at_random(
    table: Table, roles: Roles, assigner: FoldAssigner, copies: Copies | None, scored: int
) -> Split:
    """Splits for nested k-fold validation, in which an inner trial tests another of the folds.

    Only the first `scored` folds of a large table are scored.
    """
    folds = assigner.sides
    # Two folds would leave an inner trial nothing to fit, so each is dealt in three parts.
    assigner = replace(assigner, sides=6) if folds == 2 else assigner
    if table.rows > _LARGE_TABLE_ROWS:
        assigner = _best_salted(table, assigner)
    else:
        assigner = _stratified(table, roles, assigner, copies)
    folds, sides = min(folds, assigner.sides), np.arange(assigner.sides + 1)
    scoring = []
    for fold in range(folds if folds > 1 else 0):
        test = (sides % folds == fold) & (sides < assigner.sides)
        # Partners fit the same rows, so one path serves them both.
        partner = fold ^ 1 if fold ^ 1 < assigner.sides else 0
        others = [side for side in np.roll(sides[:-1], -fold).tolist() if not test[side]]
        tested = others[: _FOLDS - 1] if table.rows <= _SMALL_TABLE_ROWS else [partner]
        inner = tuple(Trial(~test & (sides != side), sides == side) for side in tested)
        scoring.append(Trial(~test, test, inner))
    if table.rows > _LARGE_TABLE_ROWS:
        scoring = scoring[:scored]
    inner = tuple(trial for outer in scoring for trial in outer.inner)
    tuning = (
        inner if table.rows > _MEDIUM_TABLE_ROWS else tuple(Trial(t.train, t.test) for t in scoring)
    )
    return Split("cv", assigner, assigner.sides, tuple(scoring), tuning)


def _stratified(
    table: Table, roles: Roles, assigner: FoldAssigner, copies: Copies | None
) -> FoldAssigner:
    """Deals rows, or sets of rows that must stay together, so that each fold has each class."""
    assert roles.target is not None
    names = {*roles.helpers, *assigner.keys, *(copies.columns if copies else ())}
    frame = table.read(sorted(names), 0, table.rows)
    rows = np.flatnonzero(roles.usable(frame))
    firsts, units = rows, np.arange(len(rows))
    if assigner.keys or assigner.run > 1:
        links = [assigner.units(frame, 0), *([row_hashes(frame, copies.columns)] if copies else [])]
        sets = _linked([x[rows] for x in links])
        # Copies between groups can chain them all together, and then the groups alone decide.
        if len(links) > 1 and np.bincount(sets).max() > len(rows) / assigner.sides:
            sets = _linked([links[0][rows]])
        _, first, units = np.unique(sets, True, True)
        firsts = rows[first]
        if len(firsts) < 2:
            raise _too_few(f"values of {listed(assigner.keys)} to keep any apart")
    classes = np.zeros(len(firsts), np.intp)
    if roles.target.classes:
        classes = roles.target.read(frame.take(firsts))
    if len(firsts) < len(rows) and np.bincount(classes).max() < assigner.sides:
        classes[:] = 0
    sizes = np.bincount(classes)
    # Shuffled within each class, so that dealing in turn gives every fold its share of each.
    order = np.argsort(classes + row_uniforms(0, table.rows, assigner.seed)[firsts])
    dealt = order[sizes[classes[order]] > 1]
    folds = np.full(len(firsts), NEVER_VALIDATED, np.int8)
    if assigner.held_fraction:
        count = _held_count(assigner.held_fraction, len(dealt))
        held = ((np.arange(count) + 0.5) * len(dealt) / count).astype(int)
        folds[dealt[held]], dealt = HELD_OUT, np.delete(dealt, held)
    sides = min(assigner.sides, int(sizes.max(initial=1)))
    folds[dealt] = np.arange(len(dealt)) % sides
    assigned = np.full(table.rows, NEVER_VALIDATED, np.int8)
    assigned[rows] = folds[units]
    return replace(assigner, sides=sides, assigned=assigned)


def _linked(links: Sequence[Hashes]) -> Codes:
    """Each row's connected component, where rows with an equal value of any link are joined."""
    found = [np.unique(link, return_index=True, return_inverse=True) for link in links]
    leaders = np.concatenate([first[inverse] for _, first, inverse in found])
    rows = len(links[0])
    edges = coo_array(
        (np.ones(len(leaders)), (np.arange(len(leaders)) % rows, leaders)), (rows, rows)
    )
    return connected_components(edges, directed=False)[1]


def _best_salted(table: Table, assigner: FoldAssigner) -> FoldAssigner:
    """A hash deals few groups unevenly, so the most even of several hashes is taken."""
    if len(assigner.keys) != 1:
        return assigner
    frame = sample_rows(table, assigner.keys, _MEDIUM_TABLE_ROWS, assigner.seed)
    assigner = replace(
        assigner, sides=min(assigner.sides, max(len(np.unique(assigner.units(frame, 0))), 2))
    )

    def unevenness(salted: FoldAssigner) -> tuple[int, float]:
        sizes = np.unique(salted.of(frame, 0), return_counts=True)[1]
        return -len(sizes), float(sizes.std())

    return min(
        (replace(assigner, seed=assigner.seed + salt) for salt in range(_SALTS)), key=unevenness
    )


def _held_count(fraction: float, rows: int) -> int:
    if rows < 3:
        raise _too_few("rows to hold any out")
    return min(max(round(fraction * rows), 1), rows - 2)


def _too_few(what: str, method: Method = "none") -> InvalidInputError:
    detail = f'The table has too few {what}. Set `validation.method` to "{method}".'
    return InvalidInputError("too_few_rows", detail)
