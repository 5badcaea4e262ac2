"""Commands for after the first model: retrain, compare, promote and watch."""

from __future__ import annotations

from datetime import UTC, datetime, timedelta
from functools import partial
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from slopewise.cli import options, output, reports
from slopewise.cli.options import AsJson, ModelRef, TableRef, Url, connect, flag
from slopewise.cli.output import count, figure, text
from slopewise.errors import InvalidInputError, NotFoundError

if TYPE_CHECKING:
    from rich.table import Table
    from rich.text import Text

    from slopewise.client import Client, Evaluation, Model
    from slopewise.client.results import Json

PANEL = "Keep a model fresh"
commands = typer.Typer()

NOT_BETTER = 5
HAS_FINDINGS = 6
# Tested every week, a challenger that is no better would soon win by chance.
_MIN_GAIN = 0.01
_COLUMNS_SHOWN = 10
_SLICE_METRICS = ("rmse", "mae", "deviance", "pinball", "log_loss", "roc_auc", "accuracy")

Tables = Annotated[
    list[str], typer.Argument(metavar="FILE...", help="Files or datasets' ids, in order.")
]
MinGain = Annotated[
    float,
    typer.Option(min=0, max=1, help="The share of the loss that a promotion must surely save."),
]
Force = Annotated[bool, flag("--force", "Go on though a column is gone or has changed its scale.")]
Check = Annotated[bool, flag("--check", f"Exit with {HAS_FINDINGS} if there is any finding.")]


@commands.command(rich_help_panel=PANEL)
def retrain(
    model: ModelRef,
    files: Tables,
    promote_if_better: Annotated[
        str | None,
        typer.Option(
            metavar="FILE",
            help="Compare on these rows, and move MODEL's alias if the new version is clearly "
            f"better. Exit with {NOT_BETTER} if it is not.",
        ),
    ] = None,
    min_gain: MinGain = _MIN_GAIN,
    refit: Annotated[
        bool, flag("--refit", "Keep its steps, family and penalty, and fit only the weights.")
    ] = False,
    candidate: options.Candidate = False,
    force: Force = False,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Train a model's next version on other rows, read and fitted as its own were."""
    client, alias = connect(url), model.partition("@")[2]
    if promote_if_better is not None and (not alias or alias.isdigit()):
        raise typer.BadParameter("To promote, give MODEL as name@alias.")
    current = client.model(model)
    retrained = partial(
        client.retrain, current, *map(options.table, files), force=force, refit=refit or None
    )
    if promote_if_better is None:
        fresh = retrained(candidate=candidate)
        if as_json:
            output.as_json(fresh)
        else:
            reports.show_model(client, fresh)
        return
    # Read first, so that a slip in it wastes no training.
    with client.storing(options.table(promote_if_better)) as rows:
        fresh = retrained(candidate=True)
        output.note(f"Trained {_label(fresh)} on {count(fresh.fit['rows'], 'row')}")
        for finding in fresh.findings:
            output.note(finding["message"], "yellow")
        _contest(client, fresh, current, alias, rows, min_gain, as_json=as_json)


@commands.command(rich_help_panel=PANEL)
def evaluate(
    model: ModelRef,
    file: TableRef,
    against: Annotated[
        str | None, typer.Option(metavar="MODEL", help="Compare with it on the same rows.")
    ] = None,
    by: Annotated[str | None, typer.Option(metavar="COL", help="Give metrics by slice.")] = None,
    period: Annotated[
        Literal["hour", "day", "week", "month", "year"] | None,
        typer.Option(help="The slices of a datetime."),
    ] = None,
    check: Check = False,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Score a model on a table. Without the true answers, measure only how far it has drifted."""
    client = connect(url)
    own, other = client.model(model), None if against is None else client.model(against)
    found = client.evaluate(own, options.table(file), against=other, by=by, period=period)
    if as_json:
        output.as_json(found)
    else:
        _show_evaluation(found, own, other, by)
    if check and found.findings:
        raise typer.Exit(HAS_FINDINGS)


@commands.command(rich_help_panel=PANEL)
def promote(
    model: ModelRef,
    alias: Annotated[str, typer.Argument(metavar="ALIAS", help="Such as production.")],
    if_better: Annotated[
        str | None,
        typer.Option(
            metavar="FILE",
            help="Only if it clearly beats the alias's version on these rows. "
            f"Exit with {NOT_BETTER} if it does not.",
        ),
    ] = None,
    min_gain: MinGain = _MIN_GAIN,
    force: Annotated[bool, flag("--force", "Even if callers would have to change.")] = False,
    reason: Annotated[str | None, typer.Option(help="Kept in the alias's history.")] = None,
    url: Url = None,
) -> None:
    """Point an alias at a version, to release it or to roll back."""
    client = connect(url)
    fresh = client.model(model)
    if if_better is None:
        client.promote(fresh, alias, force=force, reason=reason)
        output.note(f"{fresh.name}@{alias} is now version {fresh.version}")
        return
    try:
        current = client.model(f"{fresh.name}@{alias}")
    except NotFoundError as error:
        detail = f"{error.detail} To make the alias, leave out --if-better."
        raise NotFoundError(error.code, detail) from None
    with client.storing(options.table(if_better)) as rows:
        _contest(client, fresh, current, alias, rows, min_gain, force=force, reason=reason)


@commands.command(rich_help_panel=PANEL)
def moves(
    ref: Annotated[str, typer.Argument(metavar="NAME@ALIAS")],
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """List an alias's moves, newest first."""
    name, _, alias = ref.partition("@")
    if not alias:
        raise typer.BadParameter(f"Name an alias, as in {name}@production.")
    found = list(connect(url).moves(name, alias))
    if as_json:
        output.as_json(found)
        return
    rows = (
        [
            output.local_time(move["moved_at"]),
            f"{move['from_version'] or 'none'} → {move['version'] or 'none'}",
            "forced" if move["forced"] else None,
            move["reason"],
        ]
        for move in found
    )
    output.show(output.table(["When", "Version", "", "Reason"], rows))


@commands.command(rich_help_panel=PANEL)
def traffic(
    model: ModelRef,
    days: Annotated[
        float | None, typer.Option(min=0, max=10_000, help="Only the last so many days.")
    ] = None,
    check: Check = False,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Show how far the rows that a model has scored are from those that trained it."""
    since = None if days is None else datetime.now(UTC) - timedelta(days)
    found = connect(url).traffic(model, since=since)
    if as_json:
        output.as_json(found)
    else:
        start = found.hours[0]["start"] if found.hours else found.since
        warnings = list(found.warnings.items())
        output.show(
            text(f"{count(found.rows, 'row')} since {output.local_time(start)}", "bold cyan"),
            _drift(found),
            output.table(["Warning", "Count"], warnings) if warnings else None,
            reports.findings(found.findings),
        )
    if check and found.findings:
        raise typer.Exit(HAS_FINDINGS)


@commands.command(rich_help_panel=PANEL)
def threshold(
    model: ModelRef,
    value: Annotated[float, typer.Argument(metavar="PROBABILITY", help="From 0 to 1.")],
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Store a classifier with another threshold as its next version, without training."""
    fresh = connect(url).with_threshold(model, value)
    if as_json:
        output.as_json(fresh)
    else:
        output.note(f"{_label(fresh)} predicts {fresh.positive_class} from {value:g} up")


@commands.command(rich_help_panel=PANEL)
def join(
    files: Tables,
    name: Annotated[str | None, typer.Option(help="The dataset's name.")] = None,
    force: Force = False,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Store the rows of several tables as one dataset. Columns match by name."""
    dataset = connect(url).join(*map(options.table, files), name=name, force=force)
    if as_json:
        output.as_json(dataset)
    else:
        reports.show_dataset(dataset)


def _contest(
    client: Client,
    fresh: Model,
    current: Model,
    alias: str,
    rows: str,
    min_gain: float,
    *,
    force: bool = False,
    reason: str | None = None,
    as_json: bool = False,
) -> None:
    """Moves the alias only from the version that was beaten."""
    found = client.evaluate(fresh, rows, against=current)
    gap = found.comparison or {}
    for finding in found.findings:
        is_unfair = finding["code"] == "seen_in_training" and not gap["rows"]
        if is_unfair or (finding["code"] == "columns_differ" and not force):
            raise InvalidInputError(finding["code"], finding["message"])
    has_won = gap["better"] == fresh.id
    if is_better := has_won and -gap["upper"] > min_gain * gap["other_loss"]:
        reason = (
            reason or f"Beat version {current.version} on {count(gap['rows'], 'row')}: {_gap(gap)}"
        )
        client.promote(fresh, alias, from_version=current.version, force=force, reason=reason)
    if as_json:
        output.as_json({"promoted": is_better, "model": fresh, "evaluation": found})
    else:
        _show_evaluation(found, fresh, current, None)
    outcome = f"is now version {fresh.version}" if is_better else f"stays at {current.version}"
    if has_won and not is_better:
        outcome += f", since the gain may be under {100 * min_gain:g}% (--min-gain)"
    output.note(f"{fresh.name}@{alias} {outcome}")
    if not is_better:
        raise typer.Exit(NOT_BETTER)


def _show_evaluation(found: Evaluation, own: Model, other: Model | None, by: str | None) -> None:
    scores = {"This table": found.metrics, "Validation": own.metrics["validation"]}
    output.show(
        reports.metrics(scores) if found.metrics else None,
        _verdict(found.comparison, own, other) if found.comparison and other else None,
        _slices(found.slices, by) if found.slices and by else None,
        _drift(found),
        reports.findings(found.findings),
    )


def _verdict(gap: Json, own: Model, other: Model) -> Text:
    words = {own.id: "better than", other.id: "worse than"}.get(
        gap["better"], "not clearly apart from"
    )
    rows = count(gap["rows"], "row")
    return text(f"{_label(own)} is {words} {_label(other)} on {rows}: {_gap(gap)}.", "bold")


def _gap(gap: Json) -> str:
    if gap["lower"] is None:
        return "too few rows to tell"
    change, lower, upper = (
        f"{gap[name] / gap['other_loss']:+.1%}" if gap["other_loss"] else figure(gap[name])
        for name in ("difference", "lower", "upper")
    )
    return f"its loss differs by {change} (95% limits {lower} to {upper})"


def _slices(slices: list[Json], by: str) -> Table:
    names = [name for name in _SLICE_METRICS if name in reports.METRICS]
    rows = (
        [
            "(missing)" if part["value"] is None else str(part["value"]),
            part["rows"],
            *(part[name] for name in ("actual", "predicted", "positive_rate")),
            ", ".join(flag.replace("_", " ") for flag in part["flags"]) or None,
            *((part["metrics"] or {}).get(name) for name in names),
            *((part["comparison"] or {}).get(name) for name in ("difference", "lower", "upper")),
        ]
        for part in slices
    )
    labels = [reports.METRICS[name] for name in names]
    outcomes = ["Actual", "Predicted", "Positive", "Flag"]
    return output.table([by, "Rows", *outcomes, *labels, "Difference", "Lower", "Upper"], rows)


def _drift(found: Json) -> Table | None:
    """In traffic, the inputs that have moved come first, with the hour when they began to."""
    columns = sorted(found["drift"], key=lambda each: not each.get("since"))[:_COLUMNS_SHOWN]
    rows = [
        [
            each["column"],
            round(each["psi"], 3),
            each.get("since") and output.local_time(each["since"]),
        ]
        for each in columns
    ]
    if found["score_psi"] is not None:
        rows.append(["(score)", round(found["score_psi"], 3), None])
    return output.table(["Drift", "PSI", "Moved since"], rows) if rows else None


def _label(model: Model) -> str:
    return f"{model.name}@{model.version}"
