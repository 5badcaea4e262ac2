"""Whether the inputs have moved since training in a way that moves the predictions.

A move is reported when it is beyond chance, beyond the input's swings within training, and large
enough in its effect on the score. It needs no labels.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from scipy.special import rel_entr

from slopewise.documents import Document, Finding
from slopewise.engine.data.table import Floats
from slopewise.engine.inspection.impact import Impact
from slopewise.engine.model import Model, ScoreShares
from slopewise.engine.prediction.histograms import Counts, Histograms, InputCells, ScoreCells
from slopewise.engine.prediction.shifts import Chance
from slopewise.wording import listed

LARGE_MOVE = 0.1
"""The share of rows that must have moved."""
_SPARSE_MOVE = 0.25
"""Or, where nearly all rows have one value, this share of the others."""
# In units of the score's mean deviation: the least effect that matters, and one that matters
# however few of the rows cause it.
_LEAST_IMPACT, _LARGE_IMPACT = 0.05, 0.25
_UNMEASURED_SWING = 0.3
"""Allowed to a text's scores if they may have seasons, or if no unseen rows were scored."""
_LEAST_SHARE = 1e-4

MoveTest = Callable[[Counts, float], str | None]
"""Describes how some rows have moved, if they have by more than a swing."""


class ColumnDrift(Document):
    column: str
    psi: float
    """The population stability index. By custom, under 0.1 is stable and over 0.25 has moved."""


class Drift(Document):
    drift: tuple[ColumnDrift, ...] = ()
    """Every input against the training rows, the furthest moved first.

    Free text is watched through the score, and is listed only when it has moved.
    """
    score_psi: float | None = None
    """The same for the score. Null for a model stored without the distribution of its scores."""
    findings: tuple[Finding, ...] = ()


def measure_drift(histograms: Histograms, counts: Counts) -> Drift:
    return trace_drift(histograms, counts[None])[0]


@np.errstate(all="ignore")
def trace_drift(histograms: Histograms, counts: Counts) -> tuple[Drift, dict[str, int]]:
    """Returns the drift, and the span in which each input that has moved began to.

    `counts` are spans of time × cells, oldest first, and no span is empty.
    """
    if not counts.any():
        return Drift(), {}
    by_input, scores, leads = histograms.split(counts)
    chance, impact = Chance.of(histograms, len(counts)), Impact(histograms)
    indices, findings, starts = {}, [], dict[str, int]()
    for cells, seen in zip(histograms.inputs, by_input, strict=True):
        indices[cells.name] = psi(cells.binned(cells.expected), cells.binned(seen.sum(axis=0)))
        swing = histograms.model.swings.get(cells.name, 0)
        test = partial(_input_move, cells, chance, impact)
        if move := _find_move(cells, seen, chance, swing, test):
            starts[cells.name], how = move
            findings.append(_finding([cells.name], how))
    score_psi = histograms.scores and psi(np.array(histograms.scores.shares), scores.sum(axis=0))
    # A move of the scores that no other input explains is the text's.
    texts = [] if findings else list(_texts_that_matter(histograms, impact))
    for shares, seen in ((histograms.scores, scores), (histograms.leads, leads)):
        if shares is None or not texts or findings:
            continue
        score_cells, swing = ScoreCells(shares), _score_swing(histograms.model, shares)
        test = partial(_score_move, score_cells, chance)
        if move := _find_move(score_cells, seen, chance, swing, test):
            findings.append(_finding(texts, move[1]))
            starts |= dict.fromkeys(texts, move[0])
            indices |= dict.fromkeys(texts, psi(score_cells.expected, seen.sum(axis=0)))
    ranked = sorted(indices, key=lambda name: -indices[name])
    columns = [ColumnDrift(column=name, psi=indices[name]) for name in ranked]
    return Drift(drift=columns, score_psi=score_psi, findings=findings), starts


def psi(expected: Floats, actual: Floats) -> float:
    """Returns Σ (a − e) ln(a / e) over the cells' shares. An empty cell would make it infinite."""
    before, after = ((x / (x.sum() or 1)).clip(min=_LEAST_SHARE) for x in (expected, actual))
    return float((after - before) @ np.log(after / before))


def _find_move(
    cells: InputCells | ScoreCells, counts: Counts, chance: Chance, swing: float, test: MoveTest
) -> tuple[int, str] | None:
    """Returns the span in which a move began, and its description.

    The latest rows are judged on their own, so that a calm week does not hide a bad hour. They must
    have moved further than as many earlier spans ever did, or every night would be drift.
    """
    later = counts[::-1].cumsum(axis=0)[::-1]
    earlier, training = later[0] - later, chance.training_rows * cells.expected
    if start := int(_contrast(later, earlier + training).argmax()):
        length = min(len(counts) - start, start)
        windows = earlier[length : start + 1] - earlier[: start + 1 - length]
        usual = max(swing, float(chance.shift(cells, windows)[0].max()))
        if how := test(later[start], usual):
            return start, f"among the latest {later[start].sum():,}, {how}"
    if how := test(later[0], swing):
        return int(_contrast(later, training[None]).argmax()), how
    return None


def _contrast(first: Counts, second: Floats) -> Floats:
    """Returns, by row, the log likelihood ratio of two distributions over the cells against one."""
    pooled = first + second
    pooled = pooled / pooled.sum(axis=1, keepdims=True)
    terms = (rel_entr(x, x.sum(axis=1, keepdims=True) * pooled) for x in (first, second))
    return np.asarray(sum(part.sum(axis=1) for part in terms))


def _input_move(
    cells: InputCells, chance: Chance, impact: Impact, counts: Counts, swing: float
) -> str | None:
    rows, before = counts.sum(), cells.expected
    after = counts / rows

    def largest_gain(parts: dict[str, slice]) -> tuple[float, str]:
        shares = np.array([(before[part].sum(), after[part].sum()) for part in parts.values()])
        gains = chance.real_changes(shares[:, 0], shares[:, 1], rows)
        most = int(gains.argmax())
        return gains[most], _compared(list(parts)[most], *shares[most])

    # No season explains values that are gone, or unlike any in training.
    unknown, how = largest_gain(cells.unknown)
    if unknown >= LARGE_MOVE and impact.of_input(cells.name) >= _LEAST_IMPACT:
        return how
    outside, how = largest_gain(cells.outside) if cells.outside else (0, "")
    moved, change = chance.shift(cells, counts)
    enough = min(LARGE_MOVE, _SPARSE_MOVE * (1 - before.max() + swing))
    is_shifted = moved > 0 and moved >= swing + enough
    if not (outside > 0 or is_shifted):
        return None
    size = impact.of_move(cells, counts, chance)
    if outside > 0 and size >= (_LEAST_IMPACT if outside >= enough else _LARGE_IMPACT):
        return how
    if not (is_shifted and size >= _LEAST_IMPACT):
        return None
    # Of a loss and the gain that mirrors it, the gain says more.
    most = int(change.argmax() if change.max() > -change.min() - 1e-9 else change.argmin())
    label = cells.range_labels()[most]
    return _compared(label, cells.ranges(before)[most], cells.ranges(after)[most])


def _compared(label: str, before: float, after: float) -> str:
    return f"{after:.0%} of rows are {label}, against {before:.0%} in training"


def _texts_that_matter(histograms: Histograms, impact: Impact) -> Iterator[str]:
    for column in histograms.model.inputs:
        if column.text and impact.of_input(column.name) >= _LARGE_IMPACT:
            yield column.name


def _score_swing(model: Model, shares: ScoreShares) -> float:
    how = model.metrics.validation
    is_measured = shares.unseen and not (how and how.order_by)
    return 0 if is_measured else _UNMEASURED_SWING


def _score_move(cells: ScoreCells, chance: Chance, counts: Counts, swing: float) -> str | None:
    moved = float(chance.shift(cells, counts)[0])
    if moved < swing + LARGE_MOVE:
        return None
    return f"the scores of {moved:.0%} of rows have shifted, as with another language or subject"


def _finding(names: list[str], how: str) -> Finding:
    message = (
        f"{listed(names)} {'has' if len(names) == 1 else 'have'} moved since training: {how}. "
        "If these rows are like the ones you will score, retrain on them; if not, check how they "
        "were collected."
    )
    return Finding(code="drift", message=message, columns=names)
