"""The `slopewise` command. Results go to stdout; progress and errors go to stderr."""

from typing import Annotated, NoReturn

import typer

from slopewise import __version__
from slopewise.cli import catalog, editing, loop, output, scoring, service, training
from slopewise.errors import SlopewiseError, UnavailableError

REFUSED = 1
UNAVAILABLE = 3
NO_MODEL = 4

app = typer.Typer(
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog=(
        f"Exit codes: 0 done, {REFUSED} refused, 2 wrong usage, {UNAVAILABLE} service unavailable, "
        f"{NO_MODEL} job failed or cancelled, {loop.NOT_BETTER} not better, "
        f"{loop.HAS_FINDINGS} findings under --check, 130 interrupted."
    ),
)
for module in (service, training, scoring, loop, editing, catalog):
    app.add_typer(module.commands)


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"slopewise {__version__}")
        raise typer.Exit


@app.callback()
def _slopewise(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Train readable linear models on your tables, and predict with them."""


def main() -> None:
    try:
        app(prog_name="slopewise")
    except SlopewiseError as error:
        _fail(error.detail, _exit_code(error))
    except OSError as error:
        _fail(f"{error.strerror}: {error.filename}" if error.filename else str(error), REFUSED)


def _exit_code(error: SlopewiseError) -> int:
    from slopewise.client import JobFailedError

    if isinstance(error, JobFailedError):
        return NO_MODEL
    return UNAVAILABLE if isinstance(error, UnavailableError) else REFUSED


def _fail(detail: str, exit_code: int) -> NoReturn:
    output.note(f"Error: {detail}", style="red")
    raise SystemExit(exit_code)
