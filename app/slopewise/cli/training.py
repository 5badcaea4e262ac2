"""Commands that upload tables and train on them."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from slopewise.cli import options, output, reports
from slopewise.cli.options import AsJson, JobId, ReadOptions, TableRef, Url, connect, flag
from slopewise.errors import InvalidInputError

if TYPE_CHECKING:
    from slopewise.client import Client, Dataset, Job, Model

PANEL = "Train"
commands = typer.Typer()

_TEXTBOOK = {
    "features": {"scaling": "none"},
    "penalty": {"strength": 0},
    "validation": {"method": "none"},
    "solver": {"method": "gd", "learning_rate": 0.01, "max_iterations": 1500, "tolerance": 0},
}


@commands.command(rich_help_panel=PANEL)
def train(
    file: TableRef,
    target: Annotated[
        str | None, typer.Option("--target", "-t", metavar="COL", help="The column to predict.")
    ] = None,
    name: Annotated[
        str | None, typer.Option(help="The model's name. Each success is its next version.")
    ] = None,
    description: Annotated[
        str | None, typer.Option(metavar="TEXT", help="What the model is for, for its report.")
    ] = None,
    search: Annotated[bool, flag("--search", "Find useful curves and interactions.")] = False,
    search_order: Annotated[
        int | None,
        typer.Option(metavar="N", help="Search for terms of at most N columns: 1 gives curves."),
    ] = None,
    search_effects: Annotated[
        int | None, typer.Option(metavar="N", help="Search for a model of at most N effects.")
    ] = None,
    search_tolerance: Annotated[
        float | None,
        typer.Option(
            metavar="SHARE",
            help="Search, and give up this share of loss for a shorter model.",
            show_default="0.01",
        ),
    ] = None,
    search_bands: Annotated[
        bool, flag("--search-bands", "Search with numbers in bands, for a scorecard or a tariff.")
    ] = False,
    exclude: Annotated[
        list[str] | None, typer.Option(metavar="COL", help="Leave a column out. Repeatable.")
    ] = None,
    task: Annotated[
        Literal["regression", "classification", "clustering"] | None,
        typer.Option(metavar="TASK", help="regression, classification or clustering."),
    ] = None,
    family: Annotated[
        Literal["gaussian", "poisson", "gamma", "tweedie", "quantile"] | None,
        typer.Option(metavar="NAME", help="gaussian, poisson, gamma, tweedie or quantile."),
    ] = None,
    quantile: Annotated[
        float | None, typer.Option(metavar="N", help="Predict this quantile, such as 0.9.")
    ] = None,
    exposure: Annotated[
        str | None, typer.Option(metavar="COL", help="Predict a rate times this column.")
    ] = None,
    increasing: Annotated[
        list[str] | None, typer.Option(metavar="COL", help="Never fall with this. Repeatable.")
    ] = None,
    decreasing: Annotated[
        list[str] | None, typer.Option(metavar="COL", help="Never rise with this. Repeatable.")
    ] = None,
    validation: Annotated[
        Literal["auto", "forward", "cv", "holdout", "none"] | None,
        typer.Option(metavar="METHOD", help="auto, forward, cv, holdout or none."),
    ] = None,
    order_by: Annotated[
        str | None, typer.Option(metavar="COL", help="Score on the rows where this is later.")
    ] = None,
    horizon: Annotated[
        float | None, typer.Option(metavar="DAYS", help="Score only as far ahead as it is used.")
    ] = None,
    group_by: Annotated[
        str | None, typer.Option(metavar="COL", help="Score on values of this that are new.")
    ] = None,
    ungrouped: Annotated[
        bool, flag("--ungrouped", "Shuffle rows even if a key that is left out repeats.")
    ] = False,
    textbook: Annotated[
        bool, flag("--textbook", "Plain gradient descent: no scaling, penalty or validation.")
    ] = False,
    rate: Annotated[
        float | None, typer.Option(metavar="N", help="The learning rate. 0.01 with --textbook.")
    ] = None,
    iterations: Annotated[
        int | None, typer.Option(metavar="N", help="The most iterations. 1500 with --textbook.")
    ] = None,
    learning_curve: Annotated[
        bool, flag("--learning-curve", "Also measure the loss against the number of rows.")
    ] = False,
    spec: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A job's fields, as JSON. Other options override them."),
    ] = None,
    read_options: ReadOptions = None,
    candidate: options.Candidate = False,
    detach: Annotated[bool, flag("--detach", "Print the job's id and leave it running.")] = False,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Upload a table, train a model on it and report. Ctrl-C cancels the job."""
    monotone = dict.fromkeys(increasing or (), "increasing")
    if not monotone.keys().isdisjoint(decreasing or ()):
        raise typer.BadParameter("A column cannot be both --increasing and --decreasing.")
    monotone |= dict.fromkeys(decreasing or (), "decreasing")
    family = family or (None if quantile is None else "quantile")
    searching = _given(
        search_order=search_order,
        search_effects=search_effects,
        search_tolerance=search_tolerance,
        search_bands=search_bands or None,
    )
    fields = _laid_over(
        _TEXTBOOK if textbook else {},
        options.json_object(spec, "--spec"),
        _given(target=target, name=name, task=task, learning_curve=learning_curve or None),
        _given(family=family, quantile=quantile, exposure_column=exposure),
        _given(description=description, candidate=candidate or None),
        _given(
            features=_given(
                search=search or bool(searching) or None,
                **searching,
                exclude=exclude,
                monotone=monotone or None,
            )
            or None
        ),
        _given(
            validation=_given(
                method=validation,
                order_by=order_by,
                group_by=group_by,
                horizon=horizon,
                infer_groups=False if ungrouped else None,
            )
            or None
        ),
        _given(solver=_given(learning_rate=rate, max_iterations=iterations) or None),
    )
    if fields.get("target") is None and fields.get("task") != "clustering":
        raise typer.BadParameter("Name the column to predict with --target.")

    client = connect(url)
    dataset = _dataset(client, file, options.json_object(read_options, "--options"))
    if not as_json:
        output.note(f"Training on {dataset.name}, {reports.size(dataset)} ({dataset.id})")
        for finding in dataset.findings:
            if not finding["columns"]:  # Those about its columns come with the model.
                output.note(finding["message"], "yellow")
    if detach:
        _print_job(client.submit(dataset, **fields), as_json)
        return
    try:
        model = client.train(dataset, **fields)
    except KeyboardInterrupt:
        output.note("Cancelled the job.")
        raise
    _report(client, model, as_json)


@commands.command(rich_help_panel=PANEL)
def upload(
    file: TableRef,
    name: Annotated[str | None, typer.Option(help="The dataset's name.")] = None,
    read_options: ReadOptions = None,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Store a table, or read a stored one again, and show how it was read."""
    how = options.json_object(read_options, "--options")
    dataset = connect(url).upload(options.table(file), name=name, options=how)
    if as_json:
        output.as_json(dataset)
    else:
        reports.show_dataset(dataset)


@commands.command(rich_help_panel=PANEL)
def watch(job: JobId, as_json: AsJson = False, url: Url = None) -> None:
    """Follow a job to its end and report. Ctrl-C leaves it running."""
    client = connect(url)
    _report(client, client.wait(job), as_json)


@commands.command(rich_help_panel=PANEL)
def cancel(job: JobId, url: Url = None) -> None:
    """Stop a queued or running job."""
    output.note(f"Cancelled {connect(url).cancel(job).id}")


def _dataset(client: "Client", file: str, how: dict[str, Any]) -> "Dataset":
    from slopewise.client.inputs import is_id

    if is_id(file, "ds") and not how:
        return client.dataset(file)
    return client.upload(options.table(file), options=how)


def _report(client: "Client", model: "Model", as_json: bool) -> None:
    if as_json:
        output.as_json(model)
    else:
        reports.show_model(client, model)


def _print_job(job: "Job", as_json: bool) -> None:
    if as_json:
        output.as_json(job)
    else:
        output.data([job.id, "\n"])


def _given(**fields: object) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def _laid_over(*layers: dict[str, Any]) -> dict[str, Any]:
    """The later wins, and within `features` and `solver` field by field."""
    fields: dict[str, Any] = {}
    for name, value in (item for layer in layers for item in layer.items()):
        is_group = name in ("features", "solver")
        if is_group and not isinstance(value, dict | None):
            raise InvalidInputError("invalid_json", f"In --spec, {name} must be a JSON object.")
        fields[name] = fields.get(name, {}) | (value or {}) if is_group else value
    return fields
