"""Long SQL laid out so that a person can read it and a database can parse it."""

from collections.abc import Callable, Sequence
from math import isqrt
from typing import TypeVar

T = TypeVar("T")

# SQLite allows an expression 1,000 operators deep, and a function 127 arguments.
_LONGEST_RUN = 100
# A database tries a CASE's branches in turn, so more than this are split into a tree.
LONGEST_CASE = 128

Lines = list[str]
"""SQL by line. A quoted name or value may hold line breaks, so text is never split or indented."""


def indented(lines: Lines) -> Lines:
    return [f"  {line}" for line in lines]


def wrapped(before: str, lines: Lines, after: str = "") -> Lines:
    lines = [before + lines[0], *lines[1:]]
    return [*lines[:-1], lines[-1] + after]


def separated(items: Sequence[Lines]) -> Lines:
    """With a comma after each but the last."""
    return [line for item in items[:-1] for line in wrapped("", item, ",")] + items[-1]


def case(subject: str, branches: Sequence[tuple[str, Lines]], otherwise: Lines) -> Lines:
    if not branches:
        return otherwise
    body = [line for test, then in branches for line in wrapped(f"WHEN {test} THEN ", then)]
    return [f"CASE {subject}".rstrip(), *indented(body + wrapped("ELSE ", otherwise)), "END"]


def lookup(subject: str, branches: Sequence[tuple[str, Lines]], otherwise: Lines) -> Lines:
    """The branch whose literal equals the subject."""
    if len(branches) <= LONGEST_CASE:
        return case(subject, branches, otherwise)
    parts = [
        (f"{subject} IN ({', '.join(key for key, _ in part)})", case(subject, part, otherwise))
        for part in chunks(branches, isqrt(len(branches)) * 2)
    ]
    return case("", parts, otherwise)


def total(terms: Sequence[Lines]) -> Lines:
    def add(run: Sequence[Lines]) -> Lines:
        return run[0] + [line for term in run[1:] for line in wrapped("+ ", term)]

    return add(_shortened(terms, lambda run: ["(", *indented(add(run)), ")"]))


def call(function: str, arguments: Sequence[str]) -> str:
    """A function such as `max`, of any number of arguments."""

    def apply(run: Sequence[str]) -> str:
        return run[0] if len(run) == 1 else f"{function}({', '.join(run)})"

    return apply(_shortened(arguments, apply))


def _shortened(items: Sequence[T], join: Callable[[Sequence[T]], T]) -> Sequence[T]:
    while len(items) > _LONGEST_RUN:
        items = [join(run) for run in chunks(items, _LONGEST_RUN)]
    return items


def chunks(items: Sequence[T], size: int) -> list[Sequence[T]]:
    return [items[start : start + size] for start in range(0, len(items), size)]
