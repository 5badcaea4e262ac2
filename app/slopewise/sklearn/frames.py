"""Arrays and frames on their way to the reader, and answers on their way back."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, cast

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray
from sklearn.utils import check_array

from slopewise.client.inputs import is_frame
from slopewise.documents import normal_text
from slopewise.engine.data.table import ColumnType
from slopewise.tables.ingest import ingest
from slopewise.tables.options import ReadOptions
from slopewise.tables.parquet import ParquetTable
from slopewise.wording import giving_way


def has_names(table: Any) -> bool:
    """As in scikit-learn, columns have names only if all of them are text."""
    return is_frame(table) and all(isinstance(name, str) for name in table.columns)


def to_polars(table: Any, fewest_rows: int = 0) -> pl.DataFrame:
    """Columns with no names are called x0, x1 and so on. A pandas index is no column."""
    if isinstance(table, pl.DataFrame):
        return table
    if is_frame(table):
        columns = [_from_pandas(column) for _, column in table.items()]
    else:
        array = check_array(
            table, dtype=None, ensure_all_finite=False, ensure_min_samples=fewest_rows
        )
        columns = [from_array(column) for column in array.T]
    names = table.columns if has_names(table) else [f"x{at}" for at in range(len(columns))]
    if len(set(names)) < len(names):
        raise ValueError("X has two columns of one name. Rename one of them.")
    return pl.DataFrame(dict(zip(names, columns, strict=True)))


def _from_pandas(column: Any) -> pl.Series:
    # Arrow has no form for sparse columns, and would spell the bins of `pd.cut` as structs.
    if str(column.dtype).startswith(("object", "category", "interval", "Sparse")):
        return from_array(column.astype(object).to_numpy(copy=True, na_value=None))
    return cast("pl.Series", pl.from_pandas(column))


def from_array(values: NDArray[Any]) -> pl.Series:
    """Python objects take the type that they share, or else become text."""
    if values.dtype != object:
        return pl.Series(np.ascontiguousarray(values))
    try:
        return pl.Series(pa.array(values, from_pandas=True))
    except (pa.ArrowException, OverflowError):
        return pl.Series([None if cell is None else str(cell) for cell in values], dtype=pl.String)


def free_name(name: str, frame: pl.DataFrame) -> str:
    """A name for one more column, which the reader will not take for one of the frame's."""
    taken = set(map(normal_text, frame.columns))
    return giving_way([normal_text(name)], taken)[0]


@contextmanager
def scratch_file(name: str) -> Iterator[Path]:
    with TemporaryDirectory(prefix="slopewise-") as folder:
        yield Path(folder, name)


@contextmanager
def as_file(frame: pl.DataFrame) -> Iterator[Path]:
    """The frame as Parquet, which is how the client would send it, in a temporary folder."""
    with scratch_file("frame.parquet") as path:
        frame.write_parquet(path, compression="lz4", statistics=False)
        yield path


@contextmanager
def as_table(
    frame: pl.DataFrame, options: ReadOptions, believed: Mapping[str, ColumnType]
) -> Iterator[ParquetTable]:
    """The frame as the service reads it, except that its `believed` types overrule a guess."""
    with as_file(frame) as original:
        typed = original.with_name("typed.parquet")
        info = ingest(original, typed, options)
        # Naming a column's type also stops the search for codes such as -999 in it, so a type is
        # named only where the reader would have chosen another.
        overruled = {
            column.name: believed[column.name]
            for column in info.columns
            if believed.get(column.name, column.type) != column.type
            and column.name not in options.types
        }
        if overruled:
            options = options.model_copy(update={"types": options.types | overruled})
            info = ingest(original, typed, options)
        yield ParquetTable(str(typed), info)


def own_types(frame: pl.DataFrame, categories: Collection[str]) -> dict[str, ColumnType]:
    """What the frame says that its columns are.

    Text says little, since dates and amounts come from a CSV file as text. But a column of
    nothing but whole numbers would not have, so someone has made it text, as for postcodes.
    """
    types: dict[str, ColumnType] = {}
    for column in frame:
        name = normal_text(column.name)
        if column.name in categories or _is_whole_numbers_as_text(column):
            types[name] = "category"
        elif column.dtype.is_numeric():
            types[name] = "number"
    return types


def _is_whole_numbers_as_text(column: pl.Series) -> bool:
    if column.dtype != pl.String:
        return False
    return column.cast(pl.Int64, strict=False).null_count() == column.null_count()


def wants_pandas(table: Any) -> bool:
    """Answers are pandas frames, unless the caller gave polars or has no pandas."""
    return not isinstance(table, pl.DataFrame) and find_spec("pandas") is not None


def like(table: Any, answer: pl.DataFrame) -> Any:
    """An answer for each of the table's rows, under its index if it has one."""
    if not wants_pandas(table):
        return answer
    frame = answer.to_pandas()
    return frame.set_axis(table.index) if is_frame(table) else frame
