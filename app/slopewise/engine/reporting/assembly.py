"""Turns fitted weights into the parts of a stored model."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse.linalg import spsolve

from slopewise.engine.data.distribution import Distribution, cell_sums
from slopewise.engine.data.rows import Batch
from slopewise.engine.data.table import Column, Floats, Table, columns_by_name
from slopewise.engine.model import Importance, Input, Model, Outcome
from slopewise.engine.objective.design import Design, row_outcomes
from slopewise.engine.terms.effects import Decomposition, columns_of
from slopewise.engine.terms.exposure import exposure_group, exposures_of
from slopewise.engine.terms.expressions import Bins, amounts, values_of
from slopewise.engine.terms.groups import Group, TrainingGroup
from slopewise.engine.terms.layout import as_tuples
from slopewise.engine.terms.names import effect_names
from slopewise.engine.terms.survey import Survey

_IMPORTANCE_ROWS, _IMPORTANCE_VALUES = 4_000, 2_000_000


def groups_of(
    design: Design, coef: Floats, std_errors: Sequence[float | None] | None = None
) -> tuple[Group, ...]:
    """Returns the stored groups. `coef` is outputs × terms, with the model's base first."""
    coef, moments = design.with_fallbacks(coef) + design.layout.fixed, design.moments
    for terms in design.layout.keyed:
        coef = terms.as_stored(coef)
    groups, weights = [], design.layout.weights(coef)
    for terms in design.layout.groups:
        cells = terms.positions
        groups.append(
            terms.with_weights(
                weights=as_tuples(weights[:, cells]),
                fallback=tuple(coef[:, terms.start + terms.width - 1].tolist()),
                mean=tuple((coef[:, cells] @ moments.mean[cells]).tolist()),
                shares=tuple(_by_cell(terms, moments.shares[cells]).clip(0, 1).tolist()),
                std_errors=None if std_errors is None else tuple(std_errors[cells]),
            )
        )
    return tuple(groups)


def _by_cell(terms: TrainingGroup, sums: Floats) -> Floats:
    """Returns sums over each cell's own rows. A monotone step also has the rows above it."""
    if not terms.directions:
        return sums
    return np.asarray(spsolve(terms.accumulation.T, np.append(sums, 0))[:-1])


def describe_inputs(columns: Sequence[Column], survey: Survey, design: Design) -> tuple[Input, ...]:
    used = {name for group in design.layout.groups for name in group.columns}
    return tuple(
        _describe(column, survey, design.small_sample).model_copy(
            update={"used": column.name in used}
        )
        for column in columns
    )


def _describe(column: Column, survey: Survey, sample: Batch) -> Input:
    if column.name not in survey.columns:
        # A text is not surveyed. Nothing is kept of its values, since models get shared.
        return Input(name=column.name, type=column.type, text=True, had_missing=True)
    return (_category if column.is_discrete else _number)(column, survey, sample)


def with_outcomes(model: Model, design: Design) -> Model:
    """Adds the rows and outcomes of each table's cells, and of the sample by each number."""
    groups, inputs = [], []
    has_exposure = design.layout.offset is not None
    for group, terms in zip(model.groups, design.layout.groups, strict=True):
        found: dict[str, object] = {}
        if terms.is_table:
            sums = np.array([_by_cell(terms, row) for row in design.outcomes_by_cell(terms)])
            found = {
                "rows": tuple(np.rint(sums[0]).astype(int).tolist()),
                "observed": _rates(model, sums),
                "exposure": tuple(sums[2].clip(min=0).tolist()) if has_exposure else (),
            }
        groups.append(group.model_copy(update=found))
    sample = design.small_sample
    outcomes = row_outcomes(sample, exposures_of(design.layout.offset, sample.frame))
    for column in model.inputs:
        found = {}
        if column.used and column.name not in sample.frame.levels and column.shares:
            bins = Bins.on_column(column.name, column.edges)
            codes = bins.codes(sample.frame)
            sums = cell_sums(codes, outcomes, bins.size)
            found = {"observed": _rates(model, sums)}
        inputs.append(column.model_copy(update=found))
    totals = design.totals.sum() * np.array([design.target_mean, design.exposure_mean])
    [outcome] = outcomes_of(model, np.r_[design.rows, totals][:, None], design)
    changes = {"groups": tuple(groups), "inputs": tuple(inputs), "outcome": outcome}
    return model.model_copy(update=changes)


def outcomes_of(model: Model, sums: Floats, design: Design) -> list[Outcome]:
    """Reads sums of `row_outcomes`, which are 3 × sets of rows."""
    rates, has_exposure = _rates(model, sums), design.layout.offset is not None
    return [
        Outcome(round(rows), rates[at] if rates else None, exposure if has_exposure else None)
        for at, (rows, _, exposure) in enumerate(sums.T.tolist())
    ]


def _rates(model: Model, sums: Floats) -> tuple[float | None, ...]:
    """Returns rates from sums of `row_outcomes`. Of two classes, a target of 1 is the second."""
    if len(model.base) > 1:
        return ()
    is_filled = (sums[0] > 0.5) & (sums[2] > 0)
    rates = sums[1] / np.where(is_filled, sums[2], 1)
    rates = 1 - rates if model.classes and model.classes[0] == model.positive_class else rates
    return tuple(x if known else None for x, known in zip(rates.tolist(), is_filled, strict=True))


def with_exposure(model: Model, name: str | None, table: Table) -> Model:
    """Adds the exposure as one more input, and as the last group."""
    if name is None:
        return model
    column = columns_by_name(table)[name]
    inputs = {described.name: described for described in model.inputs}
    plain = Input(name=name, type="number", min=column.min, max=column.max, typical=1)
    inputs[name] = inputs.get(name, plain).model_copy(update={"used": True, "had_missing": True})
    groups = (*model.groups, exposure_group(name))
    changes = {"exposure_column": name, "inputs": tuple(inputs.values()), "groups": groups}
    return model.model_copy(update=changes)


def rank_effects(groups: Sequence[Group], design: Design) -> tuple[Importance, ...]:
    """Ranks the effects by the mean size of what each adds to a raw score, largest first."""
    decomposition, outputs = Decomposition(groups), len(groups[0].mean) if groups else 1
    named = list(effect_names(decomposition, design.layout.steps).items())
    rows = min(_IMPORTANCE_ROWS, max(_IMPORTANCE_VALUES // (len(groups) * outputs or 1), 500))
    sample = design.scoring_sample(rows)
    parts = decomposition.contributions(sample.frame, outputs)
    shares = sample.row_weights_or_ones / (sample.row_weights_or_ones.sum() or 1)
    sizes = np.array([np.abs(part).mean(axis=1) @ shares for part in parts])
    left, unit = parts.sum(axis=0), sizes.max(initial=0) or 1

    def variance(scores: Floats) -> float:
        return float(np.square((scores - shares @ scores) / unit).sum(axis=1) @ shares)

    whole, ranked = variance(left), []
    for place in np.argsort(-sizes, kind="stable"):
        left -= parts[place]
        name, subjects = named[place]
        carried = max(1 - variance(left) / whole, 0) if whole else None
        ranked.append(
            Importance(name=name, columns=columns_of(subjects), value=sizes[place], carried=carried)
        )
    return tuple(ranked)


def _number(column: Column, survey: Survey, sample: Batch) -> Input:
    [summary] = survey.summaries([amounts(column)])
    values = sample.frame.values[column.name]
    distribution = Distribution(values, None)
    edges, present = distribution.edges(10), len(distribution.values)
    missing = 1 - present / max(len(values), 1)
    ordinary = (
        Distribution(values_of(amounts(column), sample.frame), None)
        if column.codes
        else distribution
    )
    median = float(ordinary.quantiles(np.array([0.5]))[0]) if len(ordinary.values) else summary.mean
    return Input(
        name=column.name,
        type=column.type,
        had_missing=survey.has_missing(column.name),
        min=summary.min,
        max=summary.max,
        typical=median,
        codes=column.codes,
        edges=edges,
        shares=(*(distribution.shares(edges) * (1 - missing)).tolist(), missing),
    )


def _category(column: Column, survey: Survey, sample: Batch) -> Input:
    key = survey.levels_key(column.name)
    counts = np.bincount(key.codes(sample.frame), minlength=key.size)
    return Input.model_construct(
        name=column.name,
        type=column.type,
        had_missing=survey.has_missing(column.name),
        typical=key.levels[counts[:-1].argmax()] if key.levels else None,
        levels=key.levels,
        shares=tuple((counts / (counts.sum() or 1)).tolist()),
    )
