"""Phrases that several messages share."""

from collections.abc import Sequence
from typing import Any

from slopewise.engine.table import ColumnType

EXPECTED: dict[ColumnType, str] = {
    "number": "a finite number",
    "datetime": "a date that reads one way only, such as 2024-12-31",
    "boolean": "true or false",
    "category": "text, a finite number or a boolean",
}


def shown(value: Any, width: int = 60) -> str:
    """A user's value, quoted and short enough for a message."""
    if isinstance(value, dict | list):
        return "an object" if isinstance(value, dict) else "a list"
    text = repr(value)
    return text if len(text) <= width else text[: width - 1] + "…"


def listed(values: Sequence[Any], most: int = 10) -> str:
    more = f" and {len(values) - most:,} more" if len(values) > most else ""
    return ", ".join(map(shown, values[:most])) + more


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
