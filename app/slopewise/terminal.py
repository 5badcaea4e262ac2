"""Showing users' text on a terminal, where it must never act as markup or as a command."""

import re

from rich.console import Console

# Control characters, and those that reorder the text around them.
_CONTROLS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]|\r(?!\n)")


def printable(text: str) -> str:
    r"""The text with every control but tabs and line ends spelt out, as in `\x1b`."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


def console(*, stderr: bool = False) -> Console:
    """A console on which `[red]` and `:smile:` are just text."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)
