"""Everything that the command prints passes through here, so that users' text stays text."""

import json
import math
import sys
from collections.abc import Iterable, Sequence
from datetime import datetime

from rich.table import Table
from rich.text import Text

from slopewise import terminal
from slopewise.errors import InvalidInputError
from slopewise.wording import figure as figure

Cell = str | int | float | None


def data(pieces: Iterable[str]) -> None:
    """Write exactly this to a file or a pipe, as UTF-8. On a terminal, controls are spelt out."""
    for piece in pieces:
        sys.stdout.buffer.write(
            (terminal.printable(piece) if sys.stdout.isatty() else piece).encode()
        )
    sys.stdout.buffer.flush()


def binary(pieces: Iterable[bytes], example: str) -> None:
    if sys.stdout.isatty():
        raise InvalidInputError("binary_output", f"Send the output to a file, as in `> {example}`.")
    sys.stdout.buffer.writelines(pieces)
    sys.stdout.buffer.flush()


def as_json(document: object) -> None:
    data([json.dumps(document, indent=2), "\n"])


def note(message: str, style: str = "dim") -> None:
    """One line on stderr."""
    terminal.console(stderr=True).print(text(message, style), soft_wrap=True)


def show(*parts: Text | Table | None) -> None:
    """Print the parts that there are, with a blank line between them."""
    console = terminal.console()
    if not console.is_terminal:
        # A file or a pipe has no edge, and grep needs whole lines.
        console.width = 10_000
    for index, part in enumerate(part for part in parts if part is not None):
        with console.capture() as capture:
            console.print(part)
        lines = [line.rstrip(" ") for line in capture.get().split("\n")]
        console.file.write(("\n" if index else "") + "\n".join(lines))


def text(content: str, style: str = "") -> Text:
    return Text(terminal.printable(" ".join(content.splitlines())), style)


def table(headers: Sequence[str], rows: Iterable[Sequence[Cell]]) -> Table:
    """Columns of figures align right, and a column with nothing in it is left out."""
    rows = list(rows)
    kept = [i for i in range(len(headers)) if any(row[i] not in (None, "") for row in rows)]
    grid = Table(box=None, pad_edge=False, header_style="bold")
    for i in kept:
        is_text = not any(isinstance(row[i], int | float) for row in rows)
        grid.add_column(
            text(headers[i]),
            justify="left" if is_text else "right",
            overflow="fold",
            # Figures and ids are useless in pieces, so the other columns give way first.
            no_wrap=not is_text or headers[i] == "Id",
        )
    for row in rows:
        grid.add_row(*(text(figure(row[i])) for i in kept))
    return grid


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def bar(share: float, width: int = 16) -> str:
    return "■" * math.ceil(share * width)


def local_time(timestamp: str) -> str:
    return datetime.fromisoformat(timestamp).astimezone().strftime("%Y-%m-%d %H:%M")
