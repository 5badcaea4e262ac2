"""Splits a job's rows into folds and trials: by rolling origins if they are ordered, or at random.

One split serves every choice that a job makes. `splits.py` explains the words.
"""

from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from slopewise.engine.data.copies import Copies, find_copies
from slopewise.engine.data.origins import Lookahead, RollingOrigins, period_starts
from slopewise.engine.data.roles import Roles
from slopewise.engine.data.sampling import (
    Hashes,
    row_hashes,
    row_uniforms,
    sample_rows,
)
from slopewise.engine.data.splits import (
    HELD_OUT,
    NEVER_VALIDATED,
    FoldAssigner,
    Method,
    Split,
    Trial,
)
from slopewise.engine.data.table import Codes, Column, Table, columns_by_name
from slopewise.engine.spec import Spec
from slopewise.errors import InvalidInputError
from slopewise.wording import listed

# Above this many rows, one split measures as well as five, and a hash is even enough without
# stratifying.
_LARGE_TABLE_ROWS = 250_000
# Above this many rows, a fit's own residuals are as wide as those of unseen rows.
_ROWS_TO_TRUST_RESIDUALS = 100_000
# Above the first size, an outer fold has only one inner trial. Above the second, a searched model
# is scored on only two outer folds.
_SMALL_TABLE_ROWS, _MEDIUM_TABLE_ROWS = 2_000, 20_000
_FOLDS = 5
# A dated table's groups are divided into this many sides, which the origins take turns to test.
_GROUP_SIDES = 3
# A short horizon scores few rows from each origin, so it needs more of them.
_MANY_ORIGINS, _SEARCHED_ORIGINS = 24, 8
# Groups are divided by the most even of this many hashes.
_SEEDS_TRIED = 20
_DAY = timedelta(days=1).total_seconds()


def split_rows(spec: Spec, table: Table, roles: Roles, *, run: int = 1) -> Split:
    """Splits the rows as the spec asks. `run` keeps that many neighbouring rows together."""
    asked, is_large = spec.validation, table.rows > _LARGE_TABLE_ROWS
    method: Method = asked.method if asked.method != "auto" else "cv"
    if asked.method == "auto" and roles.order_by is not None:
        method = "forward"
    holdout = asked.fraction if method == "holdout" else 0
    has_outer_folds = _needs_outer_folds(spec, method, table, roles)
    is_tuned = spec.penalty.strength == "auto" or spec.features.search or spec.chooses_threshold
    if roles.target is None or not (has_outer_folds or is_tuned or holdout):
        return Split(method, FoldAssigner(spec.seed), is_large=is_large)

    copies = find_copies(table, roles, spec.seed)
    keys = () if roles.group_by is None else (roles.group_by,)
    if roles.order_by is not None:
        order = columns_by_name(table)[roles.order_by]
        codes = order.codes if order.type == "datetime" else ()
        assigner = FoldAssigner(spec.seed, keys=keys, order_by=order.name, placeholders=codes)
        split = _by_time(table, roles, assigner, holdout, _lookahead(spec, table, order))
    else:
        folds = _FOLDS if is_large or method != "cv" else asked.folds
        together = keys or (copies.columns if copies else ())
        assigner = FoldAssigner(spec.seed, folds, holdout, together, run)
        split = _at_random(table, roles, assigner, copies, 2 if spec.features.search else 1)

    outer = split.outer_folds
    if spec.features.search and not split.is_forward and table.rows > _MEDIUM_TABLE_ROWS:
        outer = outer[:2]  # Each of the two chooses the size of the other's model.
    return replace(
        split,
        method=method,
        outer_folds=outer if has_outer_folds else (),
        spare_folds=outer[-3:] if spec.features.search and not has_outer_folds else (),
        holds_out=holdout > 0,
        is_large=is_large,
        copies=copies,
    )


def _needs_outer_folds(spec: Spec, method: Method, table: Table, roles: Roles) -> bool:
    if method != "none":
        return method in ("cv", "forward")
    # No score is reported, but a regression's intervals still come from rows that a fit left out.
    is_regression = roles.target is not None and not roles.target.classes
    is_cheap = table.rows <= _ROWS_TO_TRUST_RESIDUALS and not spec.features.search
    return (is_regression and is_cheap) or spec.learning_curve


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
    table: Table, roles: Roles, assigner: FoldAssigner, holdout: float, lookahead: Lookahead | None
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
    if holdout:
        second = moments[moments.searchsorted(moments[0], "right")]
        held_from = max(moments[-_held_count(holdout, len(moments))], second)
        moments = moments[moments < held_from]
    starts = period_starts(moments)
    if len(starts) == 1 and not holdout:
        starts = np.unique(moments)[:2]
    if assigner.keys:
        even = _most_even(table, FoldAssigner(assigner.seed, _GROUP_SIDES, keys=assigner.keys))
        assigner = replace(assigner, seed=even.seed, sides=even.sides)
    windows = lookahead.windows(moments) if lookahead else []
    bounds = np.union1d(starts, [edge for window in windows for edge in window if edge < np.inf])
    assigner = replace(assigner, cutoffs=tuple(bounds[1:].tolist()), held_from=held_from)

    origins = RollingOrigins(starts, bounds.repeat(assigner.sides), assigner.sides)
    outer = origins.outer_folds(windows, assigner.of(frame, 0))
    if assigner.keys and not outer:
        raise _too_few(
            f"values of {listed(assigner.keys)} to score later rows of some by the others"
        )
    horizon = float(last - moments[-1] if holdout else origins.horizon(moments))
    tuning = origins.inner_trials(len(starts), origins.every_fold)
    return Split("forward", assigner, len(origins.fold_starts), outer, tuning, horizon=horizon)


def _at_random(
    table: Table, roles: Roles, assigner: FoldAssigner, copies: Copies | None, scored: int
) -> Split:
    """Splits for nested k-fold validation, in which an inner trial tests another of the folds.

    Only the first `scored` folds of a large table are scored.
    """
    folds = assigner.sides
    # Two folds would leave an inner trial nothing to fit, so each is divided in three.
    assigner = replace(assigner, sides=6) if folds == 2 else assigner
    if table.rows > _LARGE_TABLE_ROWS:
        assigner = _most_even(table, assigner)
    else:
        assigner = _stratified(table, roles, assigner, copies)
    folds, sides = min(folds, assigner.sides), np.arange(assigner.sides + 1)
    outer_folds = []
    for fold in range(folds if folds > 1 else 0):
        test = (sides % folds == fold) & (sides < assigner.sides)
        # Folds 0 and 1 test each other, as do 2 and 3. Each pair's inner trials then share a fit.
        partner = fold ^ 1 if fold ^ 1 < assigner.sides else 0
        others = [side for side in np.roll(sides[:-1], -fold).tolist() if not test[side]]
        tested = others[: _FOLDS - 1] if table.rows <= _SMALL_TABLE_ROWS else [partner]
        inner = tuple(Trial(~test & (sides != side), sides == side) for side in tested)
        outer_folds.append(Trial(~test, test, inner))
    if table.rows > _LARGE_TABLE_ROWS:
        outer_folds = outer_folds[:scored]
    inner = tuple(trial for outer in outer_folds for trial in outer.inner)
    tuning = (
        inner
        if table.rows > _MEDIUM_TABLE_ROWS
        else tuple(Trial(t.train, t.test) for t in outer_folds)
    )
    return Split("cv", assigner, assigner.sides, tuple(outer_folds), tuning)


def _stratified(
    table: Table, roles: Roles, assigner: FoldAssigner, copies: Copies | None
) -> FoldAssigner:
    """Assigns rows, or sets that must stay together, so that each fold has each class."""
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
    # Rows are shuffled within their class, so folds that take them in turn share every class.
    order = np.argsort(classes + row_uniforms(0, table.rows, assigner.seed)[firsts])
    shuffled = order[sizes[classes[order]] > 1]
    folds = np.full(len(firsts), NEVER_VALIDATED, np.int8)
    if assigner.held_fraction:
        count = _held_count(assigner.held_fraction, len(shuffled))
        held = ((np.arange(count) + 0.5) * len(shuffled) / count).astype(int)
        folds[shuffled[held]], shuffled = HELD_OUT, np.delete(shuffled, held)
    sides = min(assigner.sides, int(sizes.max(initial=1)))
    folds[shuffled] = np.arange(len(shuffled)) % sides
    assigned = np.full(table.rows, NEVER_VALIDATED, np.int8)
    assigned[rows] = folds[units]
    return replace(assigner, sides=sides, assigned=assigned)


def _linked(links: Sequence[Hashes]) -> Codes:
    """Returns each row's connected component, joining rows that are equal in any link."""
    found = [np.unique(link, return_index=True, return_inverse=True) for link in links]
    leaders = np.concatenate([first[inverse] for _, first, inverse in found])
    rows = len(links[0])
    edges = coo_array(
        (np.ones(len(leaders)), (np.arange(len(leaders)) % rows, leaders)), (rows, rows)
    )
    return connected_components(edges, directed=False)[1]


def _most_even(table: Table, assigner: FoldAssigner) -> FoldAssigner:
    """Tries several seeds and keeps the best, since a hash divides a few groups unevenly."""
    if len(assigner.keys) != 1:
        return assigner
    frame = sample_rows(table, assigner.keys, _MEDIUM_TABLE_ROWS, assigner.seed)
    assigner = replace(
        assigner, sides=min(assigner.sides, max(len(np.unique(assigner.units(frame, 0))), 2))
    )

    def unevenness(seeded: FoldAssigner) -> tuple[int, float]:
        sizes = np.unique(seeded.of(frame, 0), return_counts=True)[1]
        return -len(sizes), float(sizes.std())

    return min(
        (replace(assigner, seed=assigner.seed + shift) for shift in range(_SEEDS_TRIED)),
        key=unevenness,
    )


def _held_count(fraction: float, rows: int) -> int:
    if rows < 3:
        raise _too_few("rows to hold any out")
    return min(max(round(fraction * rows), 1), rows - 2)


def _too_few(what: str, method: Method = "none") -> InvalidInputError:
    detail = f'The table has too few {what}. Set `validation.method` to "{method}".'
    return InvalidInputError("too_few_rows", detail)
