"""Arguments that several commands share."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, BinaryIO

import typer

import slopewise
from slopewise.errors import InvalidInputError

if TYPE_CHECKING:
    from slopewise.client import Client


def flag(name: str, help: str) -> Any:
    """An option that takes no value, and so shows none in the help."""
    return typer.Option(name, help=help, metavar="")


Url = Annotated[
    str | None,
    typer.Option(
        "--url",
        metavar="URL",
        envvar="SLOPEWISE_URL",
        show_default="http://127.0.0.1:8000",
        help="The service. Its key, if it has one, goes in SLOPEWISE_API_KEY.",
    ),
]
AsJson = Annotated[bool, flag("--json", "Print only JSON, for scripts.")]
Candidate = Annotated[
    bool, flag("--candidate", "Keep it from the bare name until an alias is moved to it.")
]
ModelRef = Annotated[
    str, typer.Argument(metavar="MODEL", help="An id, a name, name@3 or name@alias.")
]
JobId = Annotated[str, typer.Argument(metavar="JOB", help="A job's id.")]
TableRef = Annotated[
    str, typer.Argument(metavar="FILE", help="A file, - for stdin, or a dataset's id.")
]
ReadOptions = Annotated[
    str | None,
    typer.Option(
        "--options",
        metavar="JSON",
        help="""How to read the file, such as '{"types": {"zip": "category"}}'.""",
    ),
]


def connect(url: str | None) -> "Client":
    return slopewise.Client(url)


def table(argument: str) -> str | BinaryIO:
    return sys.stdin.buffer if argument == "-" else argument


def json_object(source: str | Path | None, flag: str) -> dict[str, Any]:
    """The object in an option's text or in the file it names; empty without the option."""
    if source is None:
        return {}
    try:
        value = json.loads(source.read_bytes() if isinstance(source, Path) else source)
    except ValueError as error:
        raise InvalidInputError("invalid_json", f"{flag} is not valid JSON: {error}.") from None
    if not isinstance(value, dict):
        raise InvalidInputError("invalid_json", f"{flag} must hold a JSON object, in braces.")
    return value
