"""Checks `features.fixed` and `features.base_levels` against rows, and marks them in a model."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise

import numpy as np

from slopewise.engine.data.rows import Batch
from slopewise.engine.data.table import Codes
from slopewise.engine.fitting.problem import learn_terms
from slopewise.engine.fitting.recipe import Recipe
from slopewise.engine.model import Model
from slopewise.engine.spec import Features, Spec, invalid_spec
from slopewise.engine.terms.fixed import (
    FixedGroup,
    base_cell,
    level_name,
    table_name,
)
from slopewise.engine.terms.groups import Group, Terms, TrainingGroup
from slopewise.engine.terms.layout import Layout, as_tuples
from slopewise.errors import InvalidInputError, did_you_mean
from slopewise.wording import listed, shown

_MOST_SUGGESTED = 5_000


def settle_fixed(asked: Recipe) -> Spec:
    """Returns the spec with a base level named for each table that has a fixed weight.

    The commonest level could be another in a fold, or next year, and change what a weight means.
    """
    spec, target = asked.spec, asked.job.plan.roles.target
    if not (spec.features.fixed or spec.features.base_levels):
        return spec
    if target is None or (spec.features.fixed and len(target.classes) > 2):
        raise invalid_spec(
            "A clustering has no weights to fix, or to measure from a base level."
            if target is None
            else "A weight can be fixed only in a model of a number or of two classes."
        )
    groups = learn_terms(asked)[1].groups
    _check_names(groups, spec.features)
    bases = dict(spec.features.base_levels)
    for group in groups:
        # A table whose every weight is given has nothing to measure from.
        if not isinstance(group, FixedGroup) or len(group.fixed) == len(group.cells):
            continue
        if (name := table_name(group)) and name not in bases:
            bases[name] = level_name(group, base := _commonest(group, asked))
            if group.fixed.keys() == {base}:
                raise _is_the_base(group.label(base))
    if bases and not spec.intercept:
        raise invalid_spec(
            "A level's weight is measured from a base level, which needs an intercept."
        )
    spec = spec.with_features(base_levels=bases)
    for group in learn_terms(asked.with_spec(spec))[1].groups:
        if isinstance(group, FixedGroup):
            _check_weights(group)
    return spec


def _check_names(groups: Sequence[TrainingGroup], features: Features) -> None:
    cells = {
        term: (place, cell)
        for place, group in enumerate(groups)
        for term, cell in group.cells_by_term().items()
    }
    named: dict[tuple[int, int], str] = {}
    for term, weight in features.fixed.items():
        if term not in cells:
            raise unknown_term("`features.fixed`", term, list(cells))
        if features.fixed[other := named.setdefault(cells[term], term)] != weight:
            raise invalid_spec(
                f"{other!r} and {term!r} are merged, so they cannot have two weights."
            )
    tables = [name for group in groups if (name := table_name(group))]
    for name, level in features.base_levels.items():
        if name not in tables:
            raise InvalidInputError(
                "unknown_term",
                f"`features.base_levels` names {shown(name)}, which has no levels or bins in this "
                f"model. Those that have are: {listed(tables) or 'none'}.",
            )
        if f"{name}={level}" not in cells:
            own = [term for term in cells if term.startswith(f"{name}=")]
            raise unknown_term("`features.base_levels`", f"{name}={level}", own)


def unknown_term(where: str, term: str, terms: Sequence[str]) -> InvalidInputError:
    alike = [other for other in terms if other.partition("=")[0] == term.partition("=")[0]]
    hint = "" if alike else did_you_mean(term, terms[:_MOST_SUGGESTED])
    return InvalidInputError(
        "unknown_term",
        f"{where} names {shown(term)}, which is not a term that these rows and steps give."
        + (hint or f" There are {listed(alike or terms) or 'none'}."),
    )


def _commonest(table: Terms, recipe: Recipe) -> int:
    return int(recipe.rows.reduce(table.columns, partial(_count_cells, table)).argmax())


def _count_cells(table: Terms, batch: Batch) -> Codes:
    cells = table.locate(batch.frame)
    return np.bincount(cells[cells >= 0], minlength=len(table.cells))


def _check_weights(group: FixedGroup) -> None:
    for cell, weight in group.fixed.items():
        term = shown(group.label(cell))
        if weight and cell in group.reference:
            raise _is_the_base(group.label(cell))
        if weight * group.slope_sign < 0:
            raise invalid_spec(
                f"A weight of {weight:g} for {term} goes against `features.monotone`."
            )
        if len(group.directions) > 1:
            raise invalid_spec(f"{term} is in a monotone cross, whose weights cannot be fixed.")
    anchors = [cell for cell in group.order if cell in group.anchors] if group.directions else []
    for low, high in pairwise(anchors):
        if group.anchors[low] > group.anchors[high]:
            raise invalid_spec(
                f"`features.monotone` keeps {shown(group.label(low))} at or below "
                f"{shown(group.label(high))}, but their weights are fixed at "
                f"{group.anchors[low]:g} and {group.anchors[high]:g}."
            )


def _is_the_base(term: str) -> InvalidInputError:
    return invalid_spec(
        f"{shown(term)} is the base level that the others are measured from, so its weight is 0. "
        "To fix it against another level, make that one the base first."
    )


def with_fixed_and_bases(model: Model, layout: Layout, features: Features) -> Model:
    """Marks the weights that `features` fixed, and states each table from its base level.

    Where no weight is fixed, the base level's weight moves into the intercept after the fit. So
    choosing one changes no prediction, even under a penalty.
    """
    if not (features.fixed or features.base_levels):
        return model
    base, groups = np.array(model.base), list(model.groups)
    for place, terms in enumerate(layout.groups):
        group = groups[place]
        if isinstance(terms, FixedGroup):
            groups[place] = _marked(group, terms, features)
        elif (cell := base_cell(terms, features)) is not None and group.reference != (cell,):
            level = np.array(group.weights[cell])
            base += level
            groups[place] = group.but(
                weights=as_tuples((np.array(group.weights) - level).T),
                fallback=tuple((group.fallback - level).tolist()),
                mean=tuple((group.mean - level).tolist()),
                reference=(cell,),
            )
    return model.model_copy(update={"base": tuple(base.tolist()), "groups": tuple(groups)})


def _marked(group: Group, terms: FixedGroup, features: Features) -> Group:
    cells = group.cells_by_term()
    fixed = {cells[term] for term in features.fixed if term in cells} - set(group.reference)
    # A cell that was found to be just under its ceiling may end a rounding error above it.
    weights = tuple(
        (min(weight, terms.ceilings.get(cell, weight)),)
        for cell, (weight,) in enumerate(group.weights)
    )
    return group.but(weights=weights, fixed=tuple(sorted(fixed)))
