"""Commands that list, show and delete what the service holds."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from slopewise.cli import output, reports
from slopewise.cli.options import AsJson, Url, connect, flag
from slopewise.cli.output import Cell, local_time
from slopewise.errors import InvalidInputError

if TYPE_CHECKING:
    from slopewise.client import Client, Dataset, Job, Model

PANEL = "Look around and tidy up"
commands = typer.Typer()

Item = TypeVar("Item")
Limit = Annotated[int, typer.Option(min=0, help="How many to list; 0 for all.")]
REF_HELP = "A dataset's or a job's id, or a model's id, name, name@3 or name@alias."


@commands.command(rich_help_panel=PANEL)
def models(
    name: Annotated[str | None, typer.Argument(help="List only this name's versions.")] = None,
    limit: Limit = 20,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """List models, newest first."""
    _list("models", connect(url).models(name), _model_row, limit, as_json)


@commands.command(rich_help_panel=PANEL)
def jobs(limit: Limit = 20, as_json: AsJson = False, url: Url = None) -> None:
    """List jobs, newest first."""
    _list("jobs", connect(url).jobs(), _job_row, limit, as_json)


@commands.command(rich_help_panel=PANEL)
def datasets(limit: Limit = 20, as_json: AsJson = False, url: Url = None) -> None:
    """List datasets, newest first."""
    _list("datasets", connect(url).datasets(), _dataset_row, limit, as_json)


@commands.command(rich_help_panel=PANEL)
def show(
    ref: Annotated[str, typer.Argument(metavar="REF", help=REF_HELP)],
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Describe a model, a job or a dataset."""
    from slopewise.client import Dataset, Job

    client = connect(url)
    item = _find(client, ref)
    if as_json:
        output.as_json(item)
    elif isinstance(item, Dataset):
        reports.show_dataset(item)
    elif isinstance(item, Job):
        reports.show_job(item)
    else:
        reports.show_model(client, item)


@commands.command(rich_help_panel=PANEL)
def delete(
    refs: Annotated[
        list[str], typer.Argument(metavar="REF...", help="Ids, or models as name@version.")
    ],
    force: Annotated[
        bool, flag("--force", "Delete the aliases that point to a model too.")
    ] = False,
    url: Url = None,
) -> None:
    """Delete models, jobs or datasets, for good."""
    client = connect(url)
    # All are found first, so that a slip in one deletes none.
    items = {ref: _find(client, ref) for ref in refs}
    for ref, item in items.items():
        _require_exact(ref, item)
    for item in {item.id: item for item in items.values()}.values():
        client.delete(item, force=force)
        output.note(f"Deleted {item.id}")


def _find(client: "Client", ref: str) -> "Dataset | Job | Model":
    from slopewise.client.inputs import is_id

    if is_id(ref, "ds"):
        return client.dataset(ref)
    return client.job(ref) if is_id(ref, "job") else client.model(ref)


def _require_exact(ref: str, item: dict[str, Any]) -> None:
    """`prices` could be taken to mean every version, and `prices@live` only the alias."""
    if ref != item["id"] and not ref.endswith(f"@{item['version']}"):
        exact = f"{item['name']}@{item['version']}"
        detail = f"Say which version to delete. At present {ref} means {exact}."
        raise InvalidInputError("ambiguous_ref", detail)


def _list(
    what: str,
    items: Iterator[Item],
    row: Callable[[Item], dict[str, Cell]],
    limit: int,
    as_json: bool,
) -> None:
    listed = list(islice(items, limit or None))
    if as_json:
        output.as_json(listed)
    elif rows := [row(item) for item in listed]:
        output.show(output.table(list(rows[0]), (list(cells.values()) for cells in rows)))
    else:
        output.note(f"No {what} yet. Start with `slopewise train FILE --target COL`.")
    if next(items, None) is not None:
        output.note(f"There are older {what} too. `--limit 0` lists them all.")


def _model_row(model: "Model") -> dict[str, Cell]:
    scores = model.metrics["validation"] or {}
    metric = next(
        (m for m in ("d2", "pinball", "r2", "roc_auc", "accuracy") if scores.get(m) is not None),
        None,
    )
    return {
        "Model": f"{model.name}@{model.version}",
        "Aliases": "(candidate)" if model.candidate else ", ".join(model.aliases),
        "Target": model.target or "(clusters)",
        "Validation": metric and f"{reports.METRICS[metric]} {scores[metric]:.3f}",
        "Created": local_time(model.created_at),
    }


def _job_row(job: "Job") -> dict[str, Cell]:
    return {
        "Id": job.id,
        "Status": reports.state(job),
        "Name": job.name,
        "Created": local_time(job.created_at),
    }


def _dataset_row(dataset: "Dataset") -> dict[str, Cell]:
    return {
        "Id": dataset.id,
        "Name": dataset.name,
        "Rows": dataset.rows,
        "Created": local_time(dataset.created_at),
    }
