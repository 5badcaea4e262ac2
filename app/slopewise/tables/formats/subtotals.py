"""A pivot table's subtotals, which would otherwise be trained on as rows."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from slopewise.engine.data.table import Floats
from slopewise.tables.formats.footer import TOTAL_LABEL

# Spreadsheets put the word beside the group's name, as in `North Total`.
_LABEL = rf"(?i)(?:{TOTAL_LABEL.pattern}|ergebnis|итог|汇总|小[计計]|集計)(?:[^a-z]|$)"
_LABEL_COLUMNS, _SUMMED_COLUMNS = 3, 8
_FIRST_ROWS = 2_000
_MOST_ROUNDING = 0.005


@dataclass
class _Sums:
    """Follows one column of numbers down the table, and tells which labelled rows add it up."""

    column: str
    decimal: str
    running: float = 0
    """The sum of all rows so far that are no subtotal."""
    at_totals: list[float] = field(default_factory=lambda: [0.0])
    """What that was at each subtotal. A total of totals reaches back to any of them."""
    at_label: float = 0
    rows_since: int = 0
    """Since the last subtotal."""
    proofs: int = 0
    """Subtotals of several rows. A row may well equal the one above it by chance."""

    def subtotals(self, piece: pl.DataFrame, labelled: list[int]) -> list[int]:
        values, roundings = self._numbers(piece[self.column])
        found, start = [], 0
        for row in labelled:
            self._add(values[start:row])
            total, start = values[row], row + 1
            # Each part may have been rounded as the total was.
            slack = min(roundings[row] * (self.rows_since + 1), _MOST_ROUNDING * abs(total))
            starts = [self.at_totals[-1], self.at_label] if self.rows_since else self.at_totals
            if np.abs(self.running - np.array(starts) - total).min() <= slack + 1e-9 * abs(total):
                found.append(row)
                self.proofs += self.rows_since > 1 and total != 0 and total != values[row - 1]
                self.at_totals.append(self.running)
                self.rows_since = 0
            else:
                self._add(values[row:start])
            self.at_label = self.running
        self._add(values[start:])
        return found

    def _add(self, values: Floats) -> None:
        self.running += float(values.sum())
        self.rows_since += len(values)

    def _numbers(self, cells: pl.Series) -> tuple[Floats, Floats]:
        """Each cell's number, or 0, and half of the last digit that it shows."""
        digits = cells.str.replace_all(f"[^-(0-9{self.decimal}]", "")
        digits = digits.str.replace_many(["(", ","], ["-", "."])
        places = digits.str.extract(r"\.([0-9]*)").str.len_bytes().fill_null(0).to_numpy()
        values = digits.cast(pl.Float64, strict=False).fill_null(0).clip(-1e200, 1e200).to_numpy()
        return values, 0.5 * 0.1 ** places.astype(np.float64)


def split_subtotals(
    pieces: Iterable[pl.DataFrame], width: int, spared: int
) -> Iterator[tuple[pl.DataFrame, pl.DataFrame]]:
    """Each piece's rows of data, and its subtotals. The last `spared` rows are not judged.

    A label alone proves nothing, since a shop may be called Total. The table's first rows must
    show a column in which most of the labelled rows are the sums of their groups.
    """
    sums, held = None, None
    for piece in pieces:
        if held is None and piece.height:
            sums, held = _summed_column(piece.head(_FIRST_ROWS), width), piece.clear()
        if sums is None or held is None:
            yield piece, piece.clear()
            continue
        piece = held.vstack(piece)
        cut = max(piece.height - spared, 0)
        piece, held = piece.head(cut), piece.slice(cut)
        is_subtotal = np.zeros(piece.height, np.bool_)
        is_subtotal[sums.subtotals(piece, _labelled_rows(piece, width))] = True
        yield piece.filter(~is_subtotal), piece.filter(is_subtotal)
    if held is not None and held.height:
        yield held, held.clear()


def _labelled_rows(piece: pl.DataFrame, width: int) -> list[int]:
    labels = pl.concat(piece.get_columns()[: min(width, _LABEL_COLUMNS)], rechunk=True)
    places = labels.str.contains(_LABEL).arg_true().to_list()
    return sorted({place % piece.height for place in places})


def _summed_column(first: pl.DataFrame, width: int) -> _Sums | None:
    if len(labelled := _labelled_rows(first, width)) < 2:
        return None
    fitting = []
    for column in first.columns[1:width][-_SUMMED_COLUMNS:]:
        for decimal in ".,":
            trial = _Sums(column, decimal)
            found = len(trial.subtotals(first, labelled))
            if trial.proofs > 1 and 2 * found > len(labelled) and 4 * trial.proofs > found:
                fitting.append((found, trial.proofs, column, decimal))
    return _Sums(*max(fitting)[2:]) if fitting else None
