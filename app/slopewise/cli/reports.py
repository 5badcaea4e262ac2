"""A model, a dataset or a job, laid out for a person to read."""

from __future__ import annotations

import math
from datetime import date, timedelta
from typing import TYPE_CHECKING, Any

from rich.table import Table
from rich.text import Text

from slopewise.cli import output
from slopewise.cli.output import count, figure, text
from slopewise.wording import METRIC_NAMES

if TYPE_CHECKING:
    from slopewise.client import Client, Dataset, Job, Model
    from slopewise.client.results import Json

TOP_EFFECTS = 8
MOST_LINES = 240
"""A searched model with no more lines than this is printed whole."""
TOP_WORDS = 8
TOP_WEIGHTS = 15
WEIGHTS_PER_EFFECT = 3
MOST_CLASSES = 5

_FIGURES = {"relativity": "Relativity", "std_error": "Std. error", "p_value": "p-value"}
METRICS = METRIC_NAMES
_TOTALS = {"identity": "prediction", "log": "prediction's logarithm", "logit": "log-odds"}


def show_model(client: Client, model: Model) -> None:
    sizes = model.get("sizes", [])
    is_short = any(size["chosen"] and size["lines"] <= MOST_LINES for size in sizes)
    # A refit has no sizes of its own, and is read by those who know the model by its lines.
    is_short |= bool(model.origin) and model.weight_count <= MOST_LINES
    is_short = is_short and len(model.classes or ()) <= 2
    effects = client.effects(model, limit=None if is_short else TOP_EFFECTS)
    with_lines = [effect for effect in effects if effect["kind"] != "words"]
    scores = {name.title(): model.metrics[name] for name in ("validation", "baseline", "train")}
    output.show(
        _heading(f"{model.name}@{model.version}", model.id, _purpose(model), _fit(model)),
        metrics(scores),
        text(summary, "dim") if (summary := (scores["Validation"] or {}).get("summary")) else None,
        _centroids(model) if model.centroids else _importance(effects[:TOP_EFFECTS]),
        _carried(model),
        *(_words(effect) for effect in effects if effect["kind"] == "words"),
        *(_whole(model, client.base_line(model), with_lines) if is_short else ()),
        None if is_short else _weights(model, with_lines),
        _sizes(sizes),
        *(text(choice, "dim") for choice in model.get("choices", ())),
        _learning_curve(model.learning_curve),
        _edits(model),
        text(model.origin["summary"]) if model.origin else None,
        findings(model.findings),
        text(f"Charts and every weight: {client.url}/#/models/{model.id}", "dim"),
    )


def _whole(model: Model, base: Json, effects: list[Json]) -> tuple[Table, Text]:
    """Lays out every line of a model with one raw score, and says how they apply."""
    named = [("(base)", base)] + [
        ("" if index else effect["name"], line)
        for effect in effects
        for index, line in enumerate(effect["lines"])
    ]
    rows = [
        [
            name,
            line["text"],
            line["weight"],
            math.exp(min(line["weight"], 700)) if model.link == "log" else None,
            *(line[field] for field in ("slope", "rows", "observed")),
        ]
        for name, line in named
    ]
    headers = ["Effect", "Line", "Weight", "Relativity", "Slope", "Rows", "Observed"]
    total = _TOTALS[model["link"]]
    notes = [f"The weights of the lines that a row matches add up to the {total}."]
    if any(line["kind"] == "knot" for _, line in named):
        notes.append("Past a knot, add its slope times the distance.")
    if any("phased in" in line["text"] for _, line in named if line["kind"] == "rule"):
        notes.append("A condition that is phased in counts in proportion.")
    return output.table(headers, rows), text(" ".join(notes), "dim")


def _sizes(sizes: list[Json]) -> Table | None:
    if not sizes:
        return None
    best = min(size["loss"] for size in sizes)
    rows = (
        [
            size["effects"],
            size["lines"],
            size["loss"],
            f"{size['loss'] / best - 1:+.1%}" if best > 0 else None,
            "this model" if size["chosen"] else None,
        ]
        for size in sizes
    )
    return output.table(["Effects", "Lines", "Loss", "Against the best", ""], rows)


def _edits(model: Model) -> Table | None:
    rows = [[e["summary"], None if e["cost"] is None else f"{e['cost']:+.2%}"] for e in model.edits]
    return output.table(["Edit", "Cost"], rows) if rows else None


def _learning_curve(points: list[Json]) -> Table | None:
    rows = [[point["rows"], point["train"], point["validation"]] for point in points]
    return output.table(["Rows", "Training loss", "Validation loss"], rows) if rows else None


def show_dataset(dataset: Dataset) -> None:
    read_as = ", ".join(f"{k}={v!r}" for k, v in dataset.read_as.items() if v or v is False)
    headers = ["Column", "Type", "Missing", "Distinct", "Min", "Mean", "Max"]
    output.show(
        _heading(dataset.name, dataset.id, size(dataset), f"Read with {read_as}"),
        output.table(headers, map(_profile, dataset.columns)),
        findings(dataset.findings),
    )


def show_job(job: Job) -> None:
    lines = [f"Trains {job.name} on {job.dataset_id}"]
    if job.model_id:
        lines.append(f"Model {job.model_id}")
    if problem := job.error or job.get("waiting_for"):
        lines.append(problem["detail"])
    output.show(_heading(job.id, state(job), *lines))


def size(dataset: Dataset) -> str:
    return f"{count(dataset.rows, 'row')} × {count(len(dataset.columns), 'column')}"


def state(job: Job) -> str:
    return f"{job.stage}, {job.progress:.0%}" if job.status == "running" else job.status


def metrics(scores: dict[str, Json | None]) -> Table:
    """A column for each set of scores, under its heading."""
    sets = [scored or {} for scored in scores.values()]
    rows = [
        [label, *(scored.get(name) for scored in sets)]
        for name, label in METRICS.items()
        if any(scored.get(name) is not None for scored in sets)
    ]
    return output.table(["Metric", *scores], rows)


def findings(found: list[Json]) -> Table | None:
    if not found:
        return None
    grid = output.table(["Finding", ""], ([f["code"], f["message"]] for f in found))
    grid.columns[0].style, grid.columns[0].no_wrap = "yellow", True
    return grid


def _heading(title: str, aside: str, *lines: str) -> Text:
    first = Text("  ").join([text(title, "bold cyan"), text(aside, "dim")])
    return Text("\n").join([first, *map(text, lines)])


def _profile(column: Json) -> list[output.Cell]:
    spread = [column.get(field) for field in ("min", "mean", "max")]
    if column["type"] == "datetime":
        spread = [_day(seconds) for seconds in spread]
    return [column["name"], column["type"], column["missing"], column["distinct"], *spread]


def _day(seconds: Any) -> str | None:
    return None if seconds is None else str(date(1970, 1, 1) + timedelta(seconds=seconds))


def _purpose(model: Model) -> str:
    inputs = count(sum(column["used"] for column in model.inputs), "column")
    if model.centroids:
        return f"Sorts rows into {count(len(model.centroids), 'cluster')} by {inputs}"
    detail = ""
    if model.classes and len(model.classes) > 2:
        detail = f" ({len(model.classes)} classes)"
    elif model.classes:
        detail = f" (positive class: {model.positive_class}, threshold {model.threshold:.3g})"
    elif model.family == "quantile":
        detail = f" (quantile {model.quantile:g})"
    elif model.link == "log":
        exposure = f", exposure {model.exposure_column}" if model.exposure_column else ""
        detail = f" ({model.family}, log link{exposure})"
    return f"Predicts {model.target}{detail} from {inputs}"


def _fit(model: Model) -> str:
    fit, validation = model.fit, model.metrics["validation"] or {}
    parts = [count(fit["rows"], "row"), f"{count(fit['iterations'], 'step')} of {fit['solver']}"]
    if model.penalty:
        parts.append(f"penalty {model.penalty['strength']:.2g}")
    if validation.get("method") == "cv":
        parts.append(f"{validation['folds']}-fold validation")
    elif validation:
        parts.append(f"validated on {count(validation['rows'], 'row')}")
    return ", ".join(parts)


def _carried(model: Model) -> Text | None:
    ranked = model["importance"]
    if model.centroids or len(ranked) <= 10 or (share := ranked[9].get("carried")) is None:
        return None
    return text(
        f"The first 10 of {len(ranked):,} effects carry {share:.0%} of the variation.", "dim"
    )


def _importance(effects: list[Json]) -> Table | None:
    if not effects or not (most := effects[0]["importance"]):
        return None
    rows = ([e["name"], e["importance"], output.bar(e["importance"] / most)] for e in effects)
    grid = output.table(["Effect", "Mean size", ""], rows)
    grid.columns[-1].style = "cyan"
    return grid


def _words(effect: Json) -> Table:
    rows = ([side, ", ".join(words[:TOP_WORDS])] for side, words in effect["top"].items())
    return output.table(["Towards", f"Words of {effect['name']}"], rows)


def _weights(model: Model, effects: list[Json]) -> Table | None:
    if not model.weights or len(model.classes or ()) > MOST_CLASSES:
        return None
    intercept = {"term": "(intercept)", "weight": model.intercept} | {
        field: model.get(f"intercept_{field}") for field in ("std_error", "p_value")
    }
    shown = _top_weights(model.weights, effects)
    if not shown:
        return None
    rows = [
        [w["term"], *_by_class(w["weight"]).values(), *map(w.get, _FIGURES)]
        for w in [intercept, *shown]
    ]
    is_all = len(shown) == model.weight_count
    title = "Term" if is_all else f"Term ({len(shown)} of {figure(model.weight_count)})"
    return output.table([title, *_by_class(model.intercept), *_FIGURES.values()], rows)


def _top_weights(weights: list[Json], effects: list[Json]) -> list[Json]:
    """A few from each of the main effects: size alone would only favour small units."""
    if len(weights) <= TOP_WEIGHTS:
        return weights
    top: list[Json] = []
    for columns in dict.fromkeys(frozenset(effect["columns"]) for effect in effects):
        own = (weight for weight in weights if frozenset(weight["columns"]) == columns)
        top += sorted(own, key=_prominence, reverse=True)[:WEIGHTS_PER_EFFECT]
    return top[:TOP_WEIGHTS]


def _prominence(weight: Json) -> tuple[bool, float]:
    """A column's own slope comes before its bins."""
    is_slope = weight["term"] in weight["columns"]
    return is_slope, max(map(abs, _by_class(weight["weight"]).values()))


def _by_class(weight: Any) -> dict[str, float]:
    return weight if isinstance(weight, dict) else {"Weight": weight}


def _centroids(model: Model) -> Table:
    centroids = model.centroids or []
    terms = list(centroids[0]["center"])[:TOP_EFFECTS]
    rows = ([c["cluster"], c["size"], *(c["center"][term] for term in terms)] for c in centroids)
    total = len(centroids[0]["center"])
    title = "Cluster" if len(terms) == total else f"Cluster ({len(terms)} of {total:,} terms)"
    return output.table([title, "Rows", *terms], rows)
