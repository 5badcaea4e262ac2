"""Commands that put a model to use."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from slopewise.cli import options, output
from slopewise.cli.options import AsJson, ModelRef, TableRef, Url, connect, flag

if TYPE_CHECKING:
    from slopewise.client.api import PredictOptions

PANEL = "Use a model"
commands = typer.Typer()

Pdo = Annotated[
    float | None, typer.Option(help="For a scorecard: the points that double the odds.")
]
BasePoints = Annotated[
    float | None, typer.Option(help="For a scorecard: the points at --base-odds.")
]
BaseOdds = Annotated[
    float | None, typer.Option(help="For a scorecard: odds against the positive class.")
]
WholePoints = Annotated[bool, flag("--whole-points", "For a scorecard: round each line's points.")]


@commands.command(rich_help_panel=PANEL)
def predict(
    model: ModelRef,
    file: TableRef,
    explain: Annotated[bool, flag("--explain", "Add what each column contributes.")] = False,
    interval: Annotated[
        float | None, typer.Option(help="Add limits that hold this share of outcomes, such as 0.9.")
    ] = None,
    reasons: Annotated[
        int | None, typer.Option(metavar="N", help="Add the inputs that moved each score most.")
    ] = None,
    reasons_direction: Annotated[
        Literal["up", "down"] | None,
        typer.Option(help="Give only the reasons that raised the score, or that lowered it."),
    ] = None,
    points: Annotated[bool, flag("--points", "Add a scorecard's points and cut-off.")] = False,
    pdo: Pdo = None,
    base_points: BasePoints = None,
    base_odds: BaseOdds = None,
    whole_points: WholePoints = False,
    strict: Annotated[bool, flag("--strict", "Fail instead of warning.")] = False,
    allow_missing: Annotated[
        bool, flag("--allow-missing", "Score a file that lacks some of the model's inputs.")
    ] = False,
    parquet: Annotated[bool, flag("--parquet", "Write Parquet, with typed columns.")] = False,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Print the rows with their predictions, as CSV or Parquet."""
    if parquet and as_json:
        raise typer.BadParameter("Give --parquet or --json, and not both.")
    client, rows = connect(url), options.table(file)
    asked: PredictOptions = {
        "explain": explain,
        "interval": interval,
        "reasons": reasons,
        "reasons_direction": reasons_direction,
        "points": points,
        "pdo": pdo,
        "base_points": base_points,
        "base_odds": base_odds,
        "whole_points": whole_points,
        "strict": strict,
        "allow_missing": allow_missing,
    }
    if as_json:
        output.as_json(client.predict(model, rows, **asked))
    elif parquet:
        output.binary(client.predict_parquet(model, rows, **asked), example="out.parquet")
    else:
        output.data(client.predict_csv(model, rows, **asked))


@commands.command(rich_help_panel=PANEL)
def export(
    model: ModelRef,
    format: Annotated[
        Literal["json", "sql", "python", "onnx", "table", "report"],
        typer.Option(help="What to write."),
    ] = "json",
    dialect: Annotated[
        Literal["sqlite", "postgresql", "duckdb"] | None,
        typer.Option(help="For SQL.", show_default="sqlite"),
    ] = None,
    table: Annotated[
        str | None, typer.Option(help="For SQL: the table to read.", show_default="input")
    ] = None,
    keep: Annotated[
        list[str] | None,
        typer.Option(metavar="COL", help="For SQL: a column to pass through. Repeat it for more."),
    ] = None,
    pdo: Pdo = None,
    base_points: BasePoints = None,
    base_odds: BaseOdds = None,
    whole_points: WholePoints = False,
    url: Url = None,
) -> None:
    """Print a model as JSON, one SQL query, a Python module, ONNX, a table or an HTML report."""
    points = {"pdo": pdo, "base_points": base_points, "base_odds": base_odds}
    query = {"dialect": dialect, "table": table, "keep": keep}
    client = connect(url)
    if format == "onnx":
        output.binary([client.export(model, "onnx")], example="model.onnx")
    else:
        output.data([client.export(model, format, **query, **points, whole_points=whole_points)])


@commands.command("import", rich_help_panel=PANEL)
def import_model(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A JSON export.")],
    name: Annotated[str | None, typer.Option(help="The name to store it under.")] = None,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Store a model that was exported as JSON."""
    model = connect(url).import_model(file, name=name)
    if as_json:
        output.as_json(model)
    else:
        output.note(f"Imported {model.name}@{model.version} ({model.id})")
        for finding in model.findings:
            if finding["code"] == "edited_export":
                output.note(finding["message"], "yellow")
