"""The command that overrules part of a model, and fits the rest again around it."""

import csv
from typing import Annotated, Any

import typer

from slopewise.cli import loop, options, output, reports
from slopewise.cli.options import AsJson, ModelRef, Url, connect

commands = typer.Typer()


def _repeated(metavar: str, help_text: str) -> Any:
    return typer.Option(metavar=metavar, help=help_text, show_default=False)


@commands.command(rich_help_panel=loop.PANEL)
def edit(
    model: ModelRef,
    file: Annotated[
        str | None,
        typer.Argument(metavar="[FILE]", help="The rows to fit. By default, the model's own."),
    ] = None,
    weight: Annotated[list[str] | None, _repeated("TERM:N", "Fix a weight: zone=7:0.4.")] = None,
    relativity: Annotated[
        list[str] | None, _repeated("TERM:N", "Fix a relativity or an odds ratio: zone=7:1.5.")
    ] = None,
    free: Annotated[list[str] | None, _repeated("TERM", "Fit a fixed weight again.")] = None,
    base: Annotated[list[str] | None, _repeated("COL=LEVEL", "Choose a base level.")] = None,
    merge: Annotated[list[str] | None, _repeated("COL=A,B", "Give levels one weight.")] = None,
    move: Annotated[
        list[str] | None,
        _repeated("COL=FROM:TO", "Move a knot or an edge. age=25: removes one, age=:30 adds one."),
    ] = None,
    drop: Annotated[
        list[str] | None, _repeated("COLS", "Drop an effect: age, or age,zone for their cross.")
    ] = None,
    description: Annotated[
        str | None, typer.Option(metavar="TEXT", help="What the new version is, for its report.")
    ] = None,
    candidate: options.Candidate = False,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Make a model's next version with recorded edits, and say what they cost. Options repeat."""
    edits = [
        *map(_merge, merge or ()),
        *map(_move, move or ()),
        *({"op": "drop", "columns": _listed(text)} for text in drop or ()),
        *map(_base, base or ()),
        *({"op": "fix", "term": term} for term in free or ()),
        *(_fix(text, "weight") for text in weight or ()),
        *(_fix(text, "relativity") for text in relativity or ()),
    ]
    if not edits:
        raise typer.BadParameter("Give at least one edit, such as --relativity zone=7:1.5.")
    client, rows = connect(url), None if file is None else options.table(file)
    edited = client.edit(model, *edits, data=rows, description=description, candidate=candidate)
    if as_json:
        output.as_json(edited)
    else:
        reports.show_model(client, edited)


def _fix(text: str, kind: str) -> dict[str, Any]:
    term, _, figure = text.rpartition(":")
    if not (term and figure):
        raise typer.BadParameter(f"--{kind} takes a term and a number, as in zone=7:1.5.")
    return {"op": "fix", "term": term, kind: _number(figure, f"--{kind}")}


def _base(text: str) -> dict[str, Any]:
    column, level = _assignment(text, "--base", "zone=4")
    return {"op": "base", "column": column, "level": level}


def _merge(text: str) -> dict[str, Any]:
    column, levels = _assignment(text, "--merge", "zone=5,6")
    return {"op": "merge", "column": column, "levels": _listed(levels)}


def _move(text: str) -> dict[str, Any]:
    column, ends = _assignment(text, "--move", "age=25:23")
    old, colon, new = ends.partition(":")
    if not colon:
        raise typer.BadParameter("--move takes two points, as in age=25:23.")
    points = {name: _number(x, "--move") for name, x in (("from", old), ("to", new)) if x}
    return {"op": "move", "column": column, **points}


def _assignment(text: str, flag: str, example: str) -> tuple[str, str]:
    column, _, value = text.partition("=")
    if not (column and value):
        raise typer.BadParameter(f"{flag} takes a column and a value, as in {example}.")
    return column, value


def _listed(text: str) -> list[str]:
    """A name that holds a comma is quoted, as in CSV."""
    return next(csv.reader([text]), [])


def _number(text: str, flag: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise typer.BadParameter(f"{flag} needs a number, and was given {text!r}.") from None
