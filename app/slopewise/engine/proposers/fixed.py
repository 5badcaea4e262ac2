"""Keeps fixed weights meaningful while rows choose the rest of a recipe."""

from collections.abc import Collection
from dataclasses import replace

from slopewise.engine.fitting.fit import fit, solve_quickly
from slopewise.engine.fitting.problem import learn_terms
from slopewise.engine.fitting.recipe import Recipe
from slopewise.engine.steps import Drop, Step, operands
from slopewise.engine.terms.fixed import FixedGroup


def fixed_columns(asked: Recipe) -> frozenset[str]:
    """Returns the columns that the terms with fixed weights read."""
    groups = learn_terms(asked)[1].groups if asked.spec.features.fixed else ()
    return frozenset(name for g in groups if isinstance(g, FixedGroup) for name in g.columns)


def without_fixed_weights(asked: Recipe) -> Recipe:
    """Returns the recipe without its fixed weights, for the proposers to start from.

    They would otherwise propose steps that cancel a fixed weight. They may not choose the link
    either, since a fixed weight would mean something else under another.
    """
    spec = asked.spec.with_features(fixed={})
    return asked.with_spec(spec.model_copy(update={"link": "identity"}))


def without_steps_on(columns: Collection[str], recipe: Recipe) -> Recipe:
    """Removes the proposed steps that read those columns, which could undo a fixed weight."""
    if not (columns and recipe.proposed_steps):
        return recipe
    barred, steps = set(columns), list[Step](recipe.job.spec.features.steps)
    for step in recipe.proposed_steps:
        # A calendar part is named after its column, as `day.weekday` is.
        free = [n for n in operands(step) if barred.isdisjoint((n, n.rpartition(".")[0]))]
        if len(free) == len(operands(step)):
            steps.append(step)
        elif isinstance(step, Drop) and free:
            steps.append(step.model_copy(update={"columns": tuple(free)}))
        elif step.name is not None:
            barred.add(step.name)
    return recipe.with_steps(steps)


def kept_in_order(recipe: Recipe) -> Recipe:
    """Keeps a monotone table in order around its anchors, the cells whose weights are fixed.

    Only the cell just below an anchor can be the first to rise past it. If it does, that constraint
    binds at the optimum, so the cell is fixed there too and the fit is tried again.
    """
    features = recipe.spec.features
    if not (features.fixed and features.monotone):
        return recipe
    while ties := _overshoots(recipe):
        fixed = {**recipe.spec.features.fixed, **ties}
        recipe = replace(recipe, choices=replace(recipe.choices, fixed=fixed))
    return recipe


def _overshoots(recipe: Recipe) -> dict[str, float]:
    """Returns each term that rises past the anchor above it, with that anchor's weight."""
    fitted = fit(recipe, solve_quickly)
    layout = fitted.problem.design.layout
    [weights] = layout.weights(fitted.coef + layout.fixed)
    return {
        group.label(cell): group.anchors[above]
        for group in layout.groups
        if isinstance(group, FixedGroup) and group.directions
        for cell, above in zip(group.order, group.order[1:], strict=False)
        if above in group.anchors and cell not in group.anchors
        if weights[group.start + cell] > group.anchors[above]
    }
