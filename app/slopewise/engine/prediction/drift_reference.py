"""What a model keeps of its training rows, to tell whether later rows are like them."""

from collections.abc import Iterator

import numpy as np

from slopewise.engine.data.distribution import Distribution
from slopewise.engine.data.magnitudes import Magnitudes
from slopewise.engine.data.rows import Batch
from slopewise.engine.data.table import Floats
from slopewise.engine.fitting.recipe import Job
from slopewise.engine.fitting.validation import OutOfSample
from slopewise.engine.model import Input, Model, NumberHistogram, ScoreShares
from slopewise.engine.objective.design import Design
from slopewise.engine.prediction.histograms import Histograms, count_scores, leads_of
from slopewise.engine.prediction.shifts import measure_swings

_SCORE_SAMPLE_ROWS = 4_000
_SCORE_BINS = 10
_MARGIN = 0.1
"""In standard deviations, how far a value can move and be much the same."""
_COMMON_SHARE = 0.05
_BINS_OF_THE_REST = 4


def with_drift_reference(
    model: Model, job: Job, design: Design, unseen: OutOfSample | None = None
) -> Model:
    sample = design.small_sample
    numbers = (c for c in model.used_inputs if c.type == "number" and c.shares)
    histograms = {c.name: _histogram(c, sample.frame.values[c.name]) for c in numbers}
    known = {
        "weight_column": job.spec.weight_column,
        **_score_shares(model, design, unseen),
        "histograms": {name: found for name, found in histograms.items() if found},
        "magnitudes": {name: found for name, found in _magnitudes(model, sample) if found},
    }
    model, how = model.model_copy(update=known), model.metrics.validation
    if how and how.order_by and how.order_by in sample.frame.values:
        swings = measure_swings(Histograms(model), sample.frame, how.order_by)
        return model.model_copy(update={"swings": swings})
    return model


def _magnitudes(model: Model, sample: Batch) -> Iterator[tuple[str, Magnitudes | None]]:
    for column in model.inputs:
        if column.type == "number" and column.name in sample.frame.values:
            yield column.name, Magnitudes.of(sample.frame.values[column.name], column.codes)
    if model.task == "regression" and model.target is not None:
        yield model.target, Magnitudes.of(np.asarray(sample.targets, np.float64))


def _histogram(column: Input, values: Floats) -> NumberHistogram | None:
    """Refines the input's deciles around its common values, such as zero or a list price.

    Each has a narrow cell on either side, so that a slight change to it is seen to be slight. The
    other values get bins of their own, however few of the rows they are.
    """
    present = np.sort(values[~np.isnan(values)])
    amounts = present[~np.isin(present, column.codes)] if column.codes else present
    if not len(amounts) or column.min is None or column.max is None:
        return None
    margin = _MARGIN * float(amounts.std())
    distinct, counts = np.unique(present, return_counts=True)
    is_common = counts > max(_COMMON_SHARE * (len(present) - counts.max()), 1)
    common = np.union1d(distinct[is_common], column.codes)
    lowest = min(column.min, present[0], *column.codes)
    highest = np.nextafter(max(column.max, present[-1], *column.codes), np.inf)
    bounds = np.array([lowest, *column.edges, highest])
    if len(common):
        others = Distribution(present[~np.isin(present, common)], None).edges(_BINS_OF_THE_REST)
        bounds = np.r_[bounds, common - margin, common + margin, others]
    bounds = np.unique(bounds.clip(lowest, highest))
    starts = present.searchsorted(bounds)
    sizes, middles = np.diff(starts), bounds[:-1] / 2 + bounds[1:] / 2
    # An empty cell that ends at a common value stands for a value just below that one.
    empty = np.where(np.isin(bounds[1:], common), np.nextafter(bounds[1:], -np.inf), middles)
    medians = np.where(sizes, present.take(starts[:-1] + sizes // 2, mode="clip"), empty)
    return NumberHistogram(
        bounds=bounds.tolist(),
        shares=(sizes / len(values)).tolist(),
        medians=medians.tolist(),
        margin=margin,
    )


def _score_shares(
    model: Model, design: Design, unseen: OutOfSample | None
) -> dict[str, ScoreShares]:
    sample = design.scoring_sample(_SCORE_SAMPLE_ROWS)
    if not sample.rows:
        return {}
    scores, held = model.scores(sample.frame), None
    has_text = any(column.text for column in model.inputs)
    if unseen and has_text:
        held = np.hstack([part.scores for part in unseen.samples] or [unseen.total.kept().scores]).T
    found = {"score_shares": _shares(scores, held)}
    # Unfamiliar text may go to the usual class, and show only in how narrowly that class wins.
    if has_text and scores.shape[1] > 1:
        found["lead_shares"] = _shares(leads_of(scores), None if held is None else leads_of(held))
    return found


def _shares(scores: Floats, held: Floats | None) -> ScoreShares:
    edges = Distribution(scores[:, 0], None).edges(_SCORE_BINS) if scores.shape[1] == 1 else ()
    unseen = () if held is None else (count_scores(held, edges) / max(len(held), 1)).tolist()
    shares = (count_scores(scores, edges) / len(scores)).tolist()
    return ScoreShares(edges=edges, shares=shares, unseen=unseen)
