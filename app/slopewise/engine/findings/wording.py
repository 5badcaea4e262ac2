"""Phrases that findings share."""

from collections.abc import Iterable

from slopewise.engine.features.recipe import Recipe

_MOST_NAMES = 8


def listed(names: Iterable[str]) -> str:
    """`'a', 'b' and 'c'`, cut short if there are many."""
    quoted = [repr(name) for name in names]
    if len(quoted) > _MOST_NAMES:
        quoted[_MOST_NAMES - 1 :] = [f"{len(quoted) - _MOST_NAMES + 1:,} more"]
    return " and ".join(filter(None, [", ".join(quoted[:-1]), *quoted[-1:]]))


def columns_at(recipe: Recipe, positions: Iterable[int]) -> tuple[str, ...]:
    """The columns that the terms at those positions read."""
    parts = (recipe.owner(position) for position in positions if position)
    return tuple(dict.fromkeys(name for part in parts for name in part.terms.columns))
