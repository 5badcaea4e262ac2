"""A model in plain words: what it predicts, how good it is, what drives it and what to doubt."""

from collections.abc import Iterator, Sequence
from math import exp

import numpy as np

from slopewise.documents import Document
from slopewise.engine.data.target import label_text
from slopewise.engine.families.metrics import Metrics
from slopewise.engine.inspection.effects import Axis
from slopewise.engine.inspection.words import telling_words
from slopewise.engine.model import Input, Model
from slopewise.engine.printout import Line, PrintedEffect, Printout, phrases
from slopewise.engine.printout.notation import PLAIN, of_column
from slopewise.exports.report.charts import Drawing
from slopewise.exports.report.figures import Scale, amount, number, output_labels, percent
from slopewise.wording import counted

_DRIVERS = 3
_MOST_LINES = 1_000
_COMMON = 0.005
_SMALL_GAIN = 0.1
_NO_SCORES = Metrics()


class Summary(Document):
    """Sentences of plain text, which the report also opens with."""

    purpose: str
    """What is predicted, and from what."""
    quality: tuple[str, ...]
    """How good it is, and how that was measured."""
    drivers: tuple[str, ...]
    """What its largest effects do."""
    trust: tuple[str, ...]
    """What stands behind its scores, and what to look into first."""


def summarise(model: Model) -> Summary:
    return Summary(
        purpose=_purpose(model),
        quality=tuple(_quality(model)),
        drivers=tuple(_drivers(Printout(model))),
        trust=tuple(_trust(model)),
    )


def _purpose(model: Model) -> str:
    used = sum(column.used and column.name != model.exposure_column for column in model.inputs)
    columns, rows = counted(used, "column"), counted(model.fit.rows, "row")
    if model.centroids is not None:
        clusters = counted(len(model.centroids), "cluster")
        return f"Sorts rows into {clusters} by {columns}. It learned from {rows}."
    what = str(model.target)
    if model.positive_class is not None:
        what = f"the probability that {what} is {label_text(model.positive_class)}"
    elif model.classes:
        what = f"which of {len(model.classes):,} classes {what} is"
    elif model.quantile is not None:
        what = f"the value that {what} stays below in {model.quantile * 100:g}% of rows"
    elif model.exposure_column:
        what = f"{what} per unit of {model.exposure_column}"
    return f"Predicts {what}, from {columns}. It learned from {rows}."


def _quality(model: Model) -> Iterator[str]:
    unseen, baseline = model.metrics.validation, model.metrics.baseline or _NO_SCORES
    scores = unseen or model.metrics.train
    where = "On rows that it did not learn from" if unseen else "On its own training rows"
    if scores.silhouette is not None:
        yield (
            f"Its silhouette is {scores.silhouette:.2f}, on a scale from 0 for clusters that "
            "overlap to 1 for clusters that lie far apart."
        )
    elif scores.pinball is not None and baseline.pinball:
        gain = percent(1 - scores.pinball / baseline.pinball)
        yield f"{where}, it removes {gain} of the pinball loss of one figure for all."
    elif scores.d2 is not None and model.exposure_column:
        change = f"{percent(abs(scores.d2))} {'lower' if scores.d2 >= 0 else 'higher'}"
        yield f"{where}, its error (the deviance) is {change} than that of one rate for all."
        if 0 < scores.d2 < _SMALL_GAIN:
            yield "Where events are rare, most of that error is chance, which no model removes."
    elif scores.mae is not None:
        against = f", where one figure for all is off by {amount(baseline.mae, model)}" * bool(
            baseline.mae
        )
        yield f"{where}, it is off by {amount(scores.mae, model)} on average{against}."
        if scores.r2 is not None and scores.r2 > 0:
            yield f"It accounts for {percent(scores.r2)} of the variation in {model.target}."
    elif scores.log_loss is not None:
        yield from _classification(model, scores, baseline, where)
    elif model.task != "clustering":
        yield "It has no scores. Evaluate it on rows whose outcomes are known."
    if unseen and unseen.summary:
        yield unseen.summary


def _classification(model: Model, scores: Metrics, baseline: Metrics, where: str) -> Iterator[str]:
    is_uneven = model.positive_class is not None and model.threshold != 0.5
    if is_uneven and (scores.accuracy or 1) < (baseline.accuracy or 0):
        # Its accuracy would read as worse than no model, so that comes last, with the reason.
        for place, sentence in enumerate(_two_classes(model, scores)):
            yield sentence if place else f"{where}, {sentence[0].lower()}{sentence[1:]}"
        yield (
            "That threshold is not set for accuracy: it counts one kind of mistake as worse. So it "
            f"is right {percent(scores.accuracy)} of the time, against "
            f"{percent(baseline.accuracy)} for one answer for all."
        )
        return
    if scores.accuracy is not None:
        against = f", against {percent(baseline.accuracy)} for one answer for all" * bool(
            baseline.accuracy
        )
        yield f"{where}, it is right {percent(scores.accuracy)} of the time{against}."
    yield from _two_classes(model, scores)


def _two_classes(model: Model, scores: Metrics) -> Iterator[str]:
    if model.positive_class is None:
        return
    positive = label_text(model.positive_class)
    if scores.roc_auc is not None:
        yield (
            f"Given one row that is {positive} and one that is not, it ranks them in the right "
            f"order {percent(scores.roc_auc)} of the time (the ROC AUC)."
        )
    if scores.recall is not None and scores.precision is not None:
        yield (
            f"It answers {positive} from a probability of {percent(model.threshold)}. That finds "
            f"{percent(scores.recall)} of such rows, and is right for {percent(scores.precision)} "
            "of the rows that it picks."
        )


def _drivers(printout: Printout) -> Iterator[str]:
    ranked, scale = printout.importance, Scale(printout)
    is_one_cluster = len(printout.model.centroids or ()) == 1
    if is_one_cluster or not any(entry.value for entry in ranked):
        yield "No column changes its answer."
        return
    for effect, entry in zip(printout.effects[:_DRIVERS], ranked, strict=False):
        if entry.value:
            yield f"{effect.name}: {_what_it_does(effect, scale)}{_beside(effect, printout)}."
    if len(printout.model.classes or ()) > 2 and not printout.effects[0].has_words:
        yield "The class with the highest score is the answer."
    if len(ranked) > _DRIVERS and (carried := ranked[_DRIVERS - 1].carried) is not None:
        yield (
            f"These {_DRIVERS} of its {len(ranked):,} effects account for {percent(carried)} of "
            "how its scores vary."
        )


def _beside(effect: PrintedEffect, printout: Printout) -> str:
    """Names the largest effect that also reads these columns, since the figure leaves it out."""
    wider = (other for other in printout.effects if set(effect.subjects) < set(other.subjects))
    return next((f", before what {other.name} adds" for other in wider), "")


def _what_it_does(effect: PrintedEffect, scale: Scale) -> str:
    model = effect.model
    if effect.has_words:
        top, _ = telling_words(model, effect.groups)
        sides = [(side, words) for side, words in top.items() if words][:_DRIVERS]
        return "; ".join(
            f"{phrases.either([f'“{word}”' for word in words[:_DRIVERS]])} points to {side}"
            for side, words in sides
        )
    lines = [line for _, line in effect.lines(_MOST_LINES)]
    drawing = Drawing(effect, scale, lines)
    if drawing.is_along_a_number and any(x.kind != "level" for x in lines):
        return _along_a_number(drawing)
    rules = [line for line in lines if line.kind == "rule"]
    if len(rules) == len(lines):
        rule = max(rules, key=lambda line: _size(line) * _rows(line) ** 0.5)
        output = int(np.abs(rule.weights).argmax())
        among = f" (the largest of {len(rules):,} rules)" if len(rules) > 1 else ""
        return f"where {rule.text}, {_change(rule.weights[output], output, model)}{among}"
    levels = sorted((line for line in lines if line.kind in ("level", "knot")), key=_rows)[::-1]
    # A line that hardly any row matches makes a poor headline, however large its weight.
    # Among many lines that are all small, such as the days of a year, none is rare.
    least = min(_COMMON * model.fit.rows, _rows(levels[0]) / 2) if levels else 0
    enough = sum(not line.outcome or line.outcome.rows >= least for line in levels)
    common = levels[: max(enough, 2)]
    if len(common) < 2:
        return "what each of these does depends on the others"
    places = [_place(line, effect) for line in common]
    return _contrast(places, [line.weights for line in common], model)


def _along_a_number(drawing: Drawing) -> str:
    """Compares values from the first decile to the last, since the tails hold few rows."""
    [column], knots = drawing.numbers, [line.at for line in drawing.lines if line.at is not None]
    points, edges = drawing.along(column).points, column.edges
    if len(edges) > 2:
        points = tuple(sorted({*edges, *(knot for knot in knots if edges[0] < knot < edges[-1])}))
    axis = Axis(name=column.name, type="number", points=points, labels=())
    places = [f"at {_roughly(x, column)}" for x in np.array(points, np.float64).tolist()]
    return _contrast(places, drawing.weights(axis).T.tolist(), drawing.effect.model)


def _roughly(value: float, column: Input) -> str:
    notation = of_column(column)
    if notation == PLAIN:
        return number(value, 4)
    if notation.unit == "hour":
        value = round(value / 60) * 60
    return notation.rounded(value).partition("T")[0]


def _place(line: Line, effect: PrintedEffect) -> str:
    cells = line.text.split(" × ")
    if line.kind == "level" and len(cells) == len(effect.subjects) > 1:
        named = zip(effect.subjects, cells, strict=True)
        return "where " + " and ".join(f"{subject.name} is “{cell}”" for subject, cell in named)
    if line.kind != "knot":
        return f"for “{line.text}”"
    return line.text.replace(" for ", f" where {effect.subjects[-1].name} is ", 1)


def _size(line: Line) -> float:
    return max(map(abs, line.weights))


def _rows(line: Line) -> int:
    return line.outcome.rows if line.outcome else 1


def _contrast(places: Sequence[str], weights: Sequence[Sequence[float]], model: Model) -> str:
    table = np.nan_to_num(weights)
    output = int(np.ptp(table, axis=0).argmax())
    low, high = int(table[:, output].argmin()), int(table[:, output].argmax())
    change = _change(table[high, output] - table[low, output], output, model)
    return f"{change} {places[high]} {'as' if 'times as' in change else 'than'} {places[low]}"


def _change(weight: float, output: int, model: Model) -> str:
    way = "higher" if weight > 0 else "lower"
    if label := output_labels(model)[output]:
        return f"the score of {label} is {number(abs(weight))} {way}"
    if model.task == "regression" and model.response.link != "log":
        return f"the prediction is {amount(abs(weight), model)} {way}"
    factor, positive = exp(min(weight, 700)), model.positive_class
    what = "the prediction is" if positive is None else f"the odds of {label_text(positive)} are"
    if factor >= 2:
        return f"{what} {number(factor, 2)} times as high"
    return f"{what} {number(100 * abs(factor - 1), 2)}% {way}"


def _trust(model: Model) -> Iterator[str]:
    unseen = model.metrics.validation
    if model.task == "clustering":
        yield "Clusters have no right answer to be checked against. Judge them by their centres."
    elif unseen is None:
        yield "It has no score on unseen rows, so how it does on new ones is not known."
    else:
        rows = counted(unseen.rows, "row") if unseen.rows else "rows"
        later = ", each later than those that it learned from" * bool(unseen.order_by)
        yield f"It was scored on {rows} that played no part in the fit that scored them{later}."
    if model.edits:
        yield f"People have overruled the data in {counted(len(model.edits), 'recorded edit')}."
    if codes := list(dict.fromkeys(finding.code.replace("_", " ") for finding in model.findings)):
        count = counted(len(model.findings), "finding")
        yield f"Read its {count} before relying on it: {', '.join(codes)}."
    else:
        yield "The checks made in training found nothing to report."
    yield "Its effects are associations in the training rows. They need not be causes."
