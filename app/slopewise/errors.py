"""Failures that a user can act on. Each has a stable code and says the cause and the remedy."""

from collections.abc import Collection, Iterable
from difflib import get_close_matches


class SlopewiseError(Exception):
    def __init__(self, code: str, detail: str) -> None:
        # Both go to Exception so that the error survives a trip between processes.
        super().__init__(code, detail)
        self.code = code
        self.detail = detail

    def __str__(self) -> str:
        return self.detail


class InvalidInputError(SlopewiseError):
    """The request or its data cannot be used as it is."""


class NotFoundError(SlopewiseError):
    """No such dataset, job, model or alias."""


class ConflictError(SlopewiseError):
    """The request is valid, but not in the present state."""


class TooLargeError(SlopewiseError):
    """More bytes than a limit allows."""


class BusyError(SlopewiseError):
    """A queue is full; the same request may work later."""


class UnavailableError(SlopewiseError):
    """The database or the storage cannot be used just now."""


def nearest(name: str, known: Iterable[str]) -> str | None:
    """The known name that `name` is most likely a slip for."""
    by_folded = {candidate.casefold(): candidate for candidate in known}
    matches = get_close_matches(name.casefold(), by_folded, n=1)
    return by_folded[matches[0]] if matches else None


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence to append to an error, or nothing when no name is close."""
    match = nearest(name, known)
    return "" if match is None else f" Did you mean {match!r}?"


class Speller:
    """`nearest` for one request. It compares texts pair by pair, so it stops at a budget."""

    def __init__(self, comparisons: int) -> None:
        self._left = comparisons

    def nearest(self, name: str, known: Collection[str]) -> str | None:
        if len(known) > self._left:
            return None
        # A comparison takes time in proportion to both lengths. Ten letters each counts as one.
        cost = max(len(known), len(name) * sum(map(len, known)) // 100)
        if cost > self._left:
            return None
        self._left -= cost
        return nearest(name, known)
