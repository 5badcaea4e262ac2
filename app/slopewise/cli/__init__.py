"""The `slopewise` command."""

import typer

from slopewise.cli import service
from slopewise.errors import SlopewiseError

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False)
app.add_typer(service.commands)


def main() -> None:
    try:
        app(prog_name="slopewise")
    except SlopewiseError as error:
        raise SystemExit(f"Error: {error.detail}") from None
