"""The report: one HTML file that needs no network, and prints well."""

import json
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any
from xml.etree.ElementTree import Element

from slopewise.engine.model import Input, Model
from slopewise.engine.printout import Printout
from slopewise.engine.printout.points import Points
from slopewise.engine.spec import Spec
from slopewise.engine.steps import Step
from slopewise.exports.report.effects import effect_view
from slopewise.exports.report.example import value_text, worked_example
from slopewise.exports.report.figures import MOST_CLASSES, Scale, amount, number, output_labels
from slopewise.exports.report.markup import Content, h, style_sheet, table, to_html
from slopewise.exports.report.summary import Summary, summarise
from slopewise.wording import METRIC_NAMES, REWORDINGS, SETTING_NAMES, counted

_MOST_CHARTS = 20
# A model of up to this many lines is printed whole. A longer one shows only its charted effects.
_MOST_LINES, _LINES_IN_A_CUT_TABLE = 1_000, 20
_MOST_INPUTS, _MOST_LEVELS = 100, 8
# In characters, which fill about half a page.
_LONGEST_STEPS = 2_500
_QUOTED = re.compile(r"((?<!\w)'[^']*'|`[^`]+`)")
_METRIC = re.compile(r"\b(rmse|r2|log_loss)(?= -?\d)")
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"


@dataclass(frozen=True)
class Provenance:
    """What the store knows of a model, and the model itself does not."""

    name: str | None = None
    version: int | None = None
    id: str | None = None
    created_at: datetime | None = None
    dataset: str | None = None
    """The name of the table that it was trained on."""

    @property
    def ref(self) -> str | None:
        return f"{self.name}@{self.version}" if self.version else self.name


_UNKNOWN = Provenance()


def to_report(
    model: Model,
    spec: Mapping[str, Any] | None = None,
    points: Points | None = None,
    provenance: Provenance = _UNKNOWN,
) -> str:
    scale, summary = Scale(Printout(model), points), summarise(model)
    title = provenance.ref or f"A model of {model.target or 'clusters'}"
    made = f"{provenance.created_at:%Y-%m-%d}" if provenance.created_at else None
    sections: dict[str, Content] = {
        "What it predicts": _purpose(model, summary, provenance),
        "How good it is": _quality(model, summary),
        "What drives it": _effects(scale, summary),
        "One row, worked by hand": worked_example(scale, _MOST_CHARTS),
        "Findings, edits and limits": _caveats(model, summary),
        "Training it again": _retraining(model, spec, provenance),
    }
    head = h(
        "head",
        h("meta", charset="utf-8"),
        h("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        Element("meta", name="viewport", content="width=device-width, initial-scale=1"),
        h("title", f"{title}: model report"),
        h("style", style_sheet("effects"), style_sheet("page")),
    )
    byline = " · ".join(filter(None, ["Slopewise model report", made, provenance.id]))
    body = h(
        "body",
        h("header", h("h1", title), h("p.muted", byline)),
        (
            h("section", h("h2", f"{place}. {heading}"), content)
            for place, (heading, content) in enumerate(sections.items(), 1)
        ),
        h("footer", (h("span", role) for role in ("Prepared by", "Approved by", "Date"))),
    )
    return f"<!doctype html>\n{to_html(h('html', head, body, lang='en'))}\n"


def digest(model: Model, effects: int = 3) -> str:
    """Returns the summary, the findings and the largest effects, as a self-styled fragment."""
    scale, summary = Scale(Printout(model)), summarise(model)
    views = (
        [h("h4", effect.name), effect_view(effect, scale, _LINES_IN_A_CUT_TABLE)]
        for effect in scale.printout.effects[:effects]
    )
    opening = h("p", " ".join([summary.purpose, *summary.quality]))
    # In a notebook, the reader sets the spec's own fields.
    messages = [finding.message for finding in model.findings]
    caveats = [h("h4", "Findings"), _findings(messages, {})] if messages else None
    style = h("style", style_sheet("effects"))
    return to_html(h("div", style, opening, _list(summary.drivers), caveats, views))


def _list(sentences: Sequence[str]) -> Element | None:
    return h("ul", (h("li", sentence) for sentence in sentences)) if sentences else None


def _findings(messages: Iterable[str], names: Mapping[str, str]) -> Element:
    """A message names a setting in backticks. What it quotes from a table is left as it is."""

    def marked(piece: str) -> Content:
        if piece.startswith("`") and piece.endswith("`"):
            name = piece[1:-1]
            return h("em", names[name]) if name in names else h("code", name)
        return piece if _QUOTED.fullmatch(piece) else _METRIC.sub(_metric_name, piece)

    return h("ul", (h("li", map(marked, _QUOTED.split(message))) for message in messages))


def _for_the_form(message: str) -> str:
    for pattern, words in REWORDINGS.items():
        message = re.sub(pattern, words, message)
    return message


def _metric_name(key: re.Match[str]) -> str:
    return METRIC_NAMES[key[0]]


def _purpose(model: Model, summary: Summary, provenance: Provenance) -> Iterator[Content]:
    source = f" They come from the table {provenance.dataset}." if provenance.dataset else ""
    weighted = f" Each row counts by its {model.weight_column}." if model.weight_column else ""
    yield h("p.lead", summary.purpose, source, weighted)
    if model.description:
        yield h("p.description", model.description)
    used = [column for column in model.inputs if column.used]
    rows = [[column.name, *_range(column)] for column in used[:_MOST_INPUTS]]
    if rows:
        yield table(["Input", "Type", "In training", "Typical"], rows, texts=4)
    if used[_MOST_INPUTS:]:
        yield h("p.muted", f"It has {counted(len(used) - _MOST_INPUTS, 'more input')}.")
    if unused := [column.name for column in model.inputs if not column.used]:
        yield h("p.muted", f"Offered, but not used: {_some(unused, _MOST_INPUTS)}.")


def _some(names: Sequence[str], most: int) -> str:
    return ", ".join(names[:most]) + f" and {len(names) - most:,} more" * (len(names) > most)


def _range(column: Input) -> list[str]:
    if column.text:
        return ["text", "", ""]
    seen = _some(column.levels, _MOST_LEVELS)
    if column.min is not None:
        seen = f"{value_text(column, column.min)} to {value_text(column, column.max)}"
    return [
        (column.clock or column.type).replace("_", " "),
        seen,
        value_text(column, column.typical),
    ]


def _quality(model: Model, summary: Summary) -> Iterator[Content]:
    yield h("p", " ".join(summary.quality))
    scores = model.metrics.validation, model.metrics.baseline, model.metrics.train
    rows = [
        [label, *(_measure(getattr(each, name, None), name, model) for each in scores)]
        for name, label in METRIC_NAMES.items()
    ]
    if rows := [row for row in rows if any(row[1:])]:
        yield table(["Measure", "Unseen rows", "One answer for all", "Training rows"], rows)
    if model.choices:
        yield h("h3", "What validation chose"), _list(model.choices)
    if len(model.sizes) > 1:
        best = min(size.loss for size in model.sizes) or 1
        sizes = [
            [
                counted(size.effects, "effect") + " (this model)" * size.chosen,
                f"{size.lines:,}",
                f"{size.loss / best - 1:+.1%}",
            ]
            for size in model.sizes
        ]
        yield h("h3", "What other sizes would give")
        yield table(["Size", "Lines", "Loss against the best"], sizes)


def _measure(value: float | None, name: str, model: Model) -> str:
    if value and name in ("r2", "d2"):
        # One answer for all scores a hair off zero, and those digits say nothing.
        value = round(value, 4) + 0.0
    return amount(value, model, 4) if name in ("rmse", "mae", "pinball") else number(value, 4)


def _effects(scale: Scale, summary: Summary) -> Iterator[Content]:
    printout, model = scale.printout, scale.model
    yield _list(summary.drivers)
    if model.centroids:
        terms = list(model.centroids[0].center)[:_MOST_INPUTS]
        shown = model.centroids[: 2 * MOST_CLASSES]
        rows = [[term, *(number(each.center.get(term)) for each in shown)] for term in terms]
        sizes = ["Rows", *(number(each.size) for each in shown)]
        yield (
            table(["Centre", *output_labels(model)[: len(shown)]], [sizes, *rows])
            if shown[1:]
            else None
        )
    if len(printout.effects) > 2:
        yield _ranking(scale)
    yield h("p.method", scale.how_to_read())
    if 1 < len(model.base) <= MOST_CLASSES:
        bases = [scale.base(output) for output in range(len(model.base))]
        yield table(["", *output_labels(model)], [["Base", *bases]])
    is_whole = printout.line_count <= _MOST_LINES
    most = _MOST_LINES if is_whole else _LINES_IN_A_CUT_TABLE
    for rank, effect in enumerate(printout.effects):
        is_charted = rank < _MOST_CHARTS
        if not (is_whole or is_charted):
            rest = counted(len(printout.effects) - rank, "smaller effect")
            yield h("p.method", f"The model has {rest}, which the table export lists.")
            return
        yield h(
            "article", h("h3", effect.name), effect_view(effect, scale, most, charted=is_charted)
        )


def _ranking(scale: Scale) -> Element:
    printout = scale.printout
    ranked = printout.importance[:_MOST_CHARTS]
    write = partial(amount, model=scale.model) if scale.adds_times else number
    unit = abs(scale.points.per_unit(1)) if scale.points else 1
    grid = table(["Effect", "Importance"], [[x.name, write(unit * x.value)] for x in ranked])
    moved = "the points" if scale.points else "the raw score"
    bars = (h("i", style=f"width: {entry.value / (ranked[0].value or 1):.1%}") for entry in ranked)
    for row, cell in zip(grid.iter("tr"), [h("th"), *(h("td", bar) for bar in bars)], strict=True):
        row.append(cell)
    size = f"{counted(len(printout.effects), 'effect')} in {counted(printout.line_count, 'line')}"
    has_words = any(effect.has_words for effect in printout.effects)
    note = (
        f"The model has {size}{', and its words' * has_words}. "
        f"An effect's importance is how far it moves {moved}, on average."
    )
    return h("div.ranking", grid, h("p.sw-notes", note))


def _caveats(model: Model, summary: Summary) -> Iterator[Content]:
    yield h("p", " ".join(summary.trust))
    if model.findings:
        findings = _findings((_for_the_form(x.message) for x in model.findings), SETTING_NAMES)
        yield h("h3", "Findings"), findings
        if findings.find("li/em") is not None:
            yield h("p.muted", "A name in italics is a setting of the training form.")
    if model.edits or model.origin:
        yield h("h3", "Edits"), h("p", model.origin.summary) if model.origin else None
    if model.edits:
        rows = [[e.summary, "" if e.cost is None else f"{e.cost:+.2%}"] for e in model.edits]
        yield table(["Edit", "Change in the loss on unseen rows"], rows)
    limits = [
        *_reach(model),
        "Its scores hold while new rows resemble the training rows. Evaluate it on recent ones.",
    ]
    if model.penalty and model.penalty.strength:
        limits.append(
            "A penalty draws its weights towards zero, most of all where rows are few. "
            "So they have no confidence limits."
        )
    yield h("h3", "Limits"), _list(limits)


def _reach(model: Model) -> Iterator[str]:
    """Says which values a prediction warns of. Later dates, words and exposures are exceptions."""
    used = [c for c in model.inputs if c.used and c.name != model.exposure_column]
    if not all(column.text for column in used):
        yield (
            "It knows only the ranges and levels in section 1. A prediction outside them carries a "
            "warning, and so does a missing value where training had none."
        )
    for column in used:
        if column.type != "datetime" or column.max is None or column.horizon == 0:
            continue
        later = f"A later {column.name} is expected, though, and carries no warning"
        if column.horizon is None:
            yield f"{later}."
        else:
            last = value_text(column, column.max + column.horizon)
            yield f"{later} up to {last}, which is as far ahead as its score is known to hold."
    if any(column.text for column in used):
        yield "A word that training lacked carries no warning."


def _retraining(
    model: Model, spec: Mapping[str, Any] | None, provenance: Provenance
) -> Iterator[Content]:
    if spec is None:
        yield h(
            "p",
            "The request that trained it was not kept, so it cannot be trained again as it was.",
        )
        return
    if ref := provenance.ref:
        yield h(
            "p", "This reads new rows as the training rows were read, and makes the next version:"
        )
        yield h("pre", f"slopewise retrain {shlex.quote(ref)} new-rows.csv")
    yield h(
        "p",
        "It was trained by this request, which ",
        h("code", "slopewise train --spec"),
        " takes:",
    )
    asked = Spec.model_validate(spec)
    request = asked.model_dump(mode="json", exclude_defaults=True)
    if asked.features.steps:
        request["features"]["steps"] = _as_written(asked.features.steps)
    yield h("pre", _as_json(request))
    steps = _as_written(model.steps)
    listing = "[" + ",\n ".join(map(_as_json, steps)) + "]"
    if len(asked.features.steps) < len(steps) and len(listing) <= _LONGEST_STEPS:
        yield h(
            "p",
            "These are its steps. Give them as ",
            h("code", "features.steps"),
            " to keep its structure",
            ". They count times in seconds:" if _has_times(model) else ":",
        )
        yield h("pre", listing)


def _has_times(model: Model) -> bool:
    return any(column.clock or column.type == "datetime" for column in model.inputs)


def _as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _as_written(steps: Sequence[Step]) -> list[dict[str, Any]]:
    return [{"op": s.op} | s.model_dump(exclude_defaults=True, exclude={"gain"}) for s in steps]
