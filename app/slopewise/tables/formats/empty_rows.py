"""Rows that hold nothing. Training has no use for them, but a scored file is answered in order."""

from collections.abc import Iterator

import polars as pl

from slopewise.tables.formats.source import FIELDS, LINE, Notes


class EmptyRows:
    """Sets them aside while headings and totals are sought, and with `keep` puts them back.

    Only a row that spells out its fields, as `,,` and `""` do, is kept. A blank line is no row.
    """

    def __init__(self, width: int, keep: bool) -> None:
        self._width, self._keep = width, keep
        self._aside = pl.DataFrame()

    def take_from(self, piece: pl.DataFrame) -> pl.DataFrame:
        empty = pl.repeat(True, piece.height, eager=True)
        for column in piece.get_columns()[: self._width]:
            empty &= column.str.strip_chars().fill_null("") == ""
            if not empty.any():
                return piece
        if self._keep:
            is_row = pl.col(FIELDS) == self._width if self._width > 1 else pl.first().is_not_null()
            self._aside = self._aside.vstack(piece.filter(empty).filter(is_row))
        return piece.filter(~empty)

    def restore(self, block: pl.DataFrame, notes: Notes) -> pl.DataFrame:
        """The block, with the kept rows that came before its last."""
        if self._aside.height:
            earlier = self._aside[LINE] < block[LINE][-1]
            block = block.vstack(self._aside.filter(earlier)).sort(LINE)
            self._aside = self._aside.filter(~earlier)
        if self._keep and self._width == 1:
            _note_blank_lines(block, notes)
        return block

    def rest(self, size: int) -> Iterator[pl.DataFrame]:
        return self._aside.iter_slices(size)


def _note_blank_lines(block: pl.DataFrame, notes: Notes) -> None:
    """In a lone column they may be missing values, and the answers then skip those rows."""
    following = pl.col(LINE) + 1 + pl.first().str.count_matches("\n").fill_null(0)
    for line in block.select(following.filter(following < pl.col(LINE).shift(-1))).to_series():
        message = f"Line {line} is empty, so it has no prediction. Write NA for a missing value."
        notes.add("rows_left_out", message)
