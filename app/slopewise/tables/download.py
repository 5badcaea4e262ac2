"""CSV for download, in which users' text cannot become a spreadsheet formula."""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl
from numpy.typing import NDArray

from slopewise.tables.scoring import Batch

_FORMULA = r"^(?:\s*[-+=@]|[\t\r])"
# A sign before nothing but an amount calls no function, and neither does a sign by itself.
_AMOUNT = r"^\s*[-+]+ ?\p{Sc}?(?:[.,]?[0-9][0-9.,' ]*(?:[eE][-+]?[0-9]+)?)?[ \x{a0}]?[%\p{Sc}]?\s*$"


def csv_block(
    batch: Batch, added: Mapping[str, Sequence[Any] | NDArray[Any]], header: bool
) -> bytes:
    """The batch's rows as they came, with the `added` columns after them.

    A column of the file that has an added column's name gives way, as `NAME_input`.
    """
    columns = [*batch.cells.get_columns(), *(pl.Series(values) for values in added.values())]
    rows = safe_csv(
        pl.DataFrame({str(position): column for position, column in enumerate(columns)})
    )
    if not header:
        return rows
    names = [f"{name}_input" if name in added else name for name in batch.names] + list(added)
    return safe_csv(pl.DataFrame([names], orient="row")) + rows


def safe_csv(frame: pl.DataFrame) -> bytes:
    text = pl.col(pl.String)
    is_formula = text.str.contains(_FORMULA) & ~text.str.contains(_AMOUNT)
    safe = pl.when(is_formula).then("'" + text).when(text != "").then(text).name.keep()
    return frame.with_columns(safe).write_csv(include_header=False).encode()
