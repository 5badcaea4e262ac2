"""Whether the parts of a join fit together: in their scales, and in repeating no rows."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.special import bdtrc

from slopewise.documents import Finding
from slopewise.engine.data.magnitudes import Magnitudes, find_jumps, measure_magnitudes
from slopewise.engine.data.table import Table
from slopewise.engine.inspection.training_rows import (
    SIGNIFICANCE,
    chance_limit,
    count_combinations,
    hashed_blocks,
)
from slopewise.errors import InvalidInputError
from slopewise.tables.parquet import FEW_LEVELS


def refuse_jumps(labels: Sequence[str], parts: Sequence[Table]) -> None:
    """Holds each part's numbers against those of the latest earlier part that has enough."""
    earlier, sources = dict[str, Magnitudes](), dict[str, str]()
    for label, part in zip(labels, parts, strict=True):
        for jump in find_jumps(earlier, part):
            raise InvalidInputError(
                "columns_differ",
                f"In {label}, compared with {sources[jump.column]}, {jump}. "
                "Give both in one unit or, if the difference is real, join them with `force`.",
            )
        measured = measure_magnitudes(part)
        earlier, sources = earlier | measured, sources | dict.fromkeys(measured, label)


def repeated_rows(labels: Sequence[str], sizes: Sequence[int], whole: Table) -> Iterator[Finding]:
    """Reports the parts whose rows are in earlier parts more often than chance explains.

    Chance is judged by how often rows repeat within one part.
    """
    names = [column.name for column in whole.columns]
    # Read as text, a category need not list its levels, which may be as many as the rows.
    categories = (column for column in whole.columns if column.type == "category")
    texts = frozenset(column.name for column in categories if column.distinct > FEW_LEVELS)
    hashes = np.concatenate([block for _, block in hashed_blocks(whole, names, texts)])
    _, firsts, kinds = np.unique(hashes, return_index=True, return_inverse=True)
    combinations = count_combinations(whole.columns, whole.rows)
    repeats, totals, start = [], set[tuple[int, int]](), 0
    for label, size in zip(labels, sizes, strict=True):
        own = slice(start, start + size)
        counts = np.unique(hashes[own], return_counts=True)[1]
        within = chance_limit(int(counts[counts > 1].sum()), size, combinations)
        chance = 1 - (1 - within) ** (start / size)
        matches = int((firsts[kinds[own]] < start).sum())
        # The same rows in any order have the same sum, however coarse the table is.
        total = size, int(hashes[own].sum())
        is_copy = total in totals and len(counts) > 1
        if matches and (is_copy or bdtrc(matches - 1, size, chance) < SIGNIFICANCE):
            repeats.append(f"{matches:,} of the {size:,} rows of {label}")
        totals.add(total)
        start += size
    if repeats:
        others = f", as are rows of {len(repeats) - 1:,} more" * (len(repeats) > 1)
        message = (
            f"{repeats[0]} are also in an earlier dataset of this join{others}. They now count "
            "twice. Unless that is meant, join again without the repeats."
        )
        yield Finding(code="duplicate_rows", message=message)
