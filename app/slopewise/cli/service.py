"""Commands that run the service. They import it late, so that every other command starts fast."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from slopewise.cli import output
from slopewise.cli.platform import check_platform
from slopewise.errors import InvalidInputError

if TYPE_CHECKING:
    from slopewise.settings import Settings

PANEL = "Run the service"
commands = typer.Typer()

DataDir = Annotated[
    Path | None,
    typer.Option(
        help="Where the database and the tables are kept.",
        metavar="DIR",
        file_okay=False,
        envvar="SLOPEWISE_DATA_DIR",
        show_default="./slopewise-data",
    ),
]


@commands.command(rich_help_panel=PANEL)
def serve(
    host: Annotated[str, typer.Option(help="Beyond loopback, a key is required.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port to listen on.")] = 8000,
    data_dir: DataDir = None,
    workers: Annotated[int, typer.Option(min=0, help="Training workers; 0 for the API only.")] = 1,
    api_processes: Annotated[
        int,
        typer.Option(
            min=1,
            envvar="SLOPEWISE_API_PROCESSES",
            help="Processes that answer requests. Each can use one core.",
        ),
    ] = 1,
) -> None:
    """Migrate the database, serve the API and run training workers."""
    settings = _settings(data_dir).model_copy(update={"api_processes": api_processes})
    from slopewise import supervisor

    supervisor.serve(settings, host=host, port=port, workers=workers)


@commands.command(rich_help_panel=PANEL)
def worker(data_dir: DataDir = None) -> None:
    """Run one more training worker."""
    settings = _settings(data_dir)
    from slopewise.worker.loop import work

    work(settings)


@commands.command(rich_help_panel=PANEL)
def backup(
    destination: Annotated[Path, typer.Argument(help="A new folder for the copy.")],
    data_dir: DataDir = None,
) -> None:
    """Write a consistent copy of the service's data, even while it runs."""
    settings = _settings(data_dir)
    from slopewise.store.backup import back_up

    back_up(settings, destination)
    output.note(f"Backed up to {destination}")


def _settings(data_dir: Path | None) -> "Settings":
    """Call this before importing the service: it says why such an import would fail."""
    check_platform()
    from pydantic import ValidationError

    from slopewise.settings import Settings

    if data_dir is not None:
        # Through the environment, so that child processes see it too.
        os.environ["SLOPEWISE_DATA_DIR"] = str(data_dir)
    try:
        return Settings()
    except ValidationError as error:
        faults = (
            f"SLOPEWISE_{str(fault['loc'][0]).upper()}: {fault['msg']}." for fault in error.errors()
        )
        raise InvalidInputError("invalid_setting", " ".join(faults)) from None
