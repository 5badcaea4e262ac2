"""A Parquet answer as a data frame. Only `predict_frame` loads this, and polars with it."""

from io import BytesIO
from typing import Any

from slopewise.errors import UnavailableError
from slopewise.wording import giving_way

try:
    import polars as pl
except ModuleNotFoundError:
    raise UnavailableError(
        "missing_extra",
        "`predict_frame` needs polars, which the client alone does not install. "
        "Run `pip install polars`, or call `predict`.",
    ) from None


def read(answer: bytes) -> pl.DataFrame:
    return pl.read_parquet(BytesIO(answer))


def beside(frame: Any, added: pl.DataFrame) -> Any:
    """A polars or pandas frame with more columns. Its own keep their types, and it its index."""
    texts = list(map(str, frame.columns))
    names = zip(frame.columns, texts, giving_way(texts, added.columns), strict=True)
    renamed = {name: new for name, text, new in names if new != text}
    if isinstance(frame, pl.DataFrame):
        return frame.rename(renamed).hstack(added)
    # Through numpy, since pandas need not have pyarrow.
    columns = {column.name: column.to_numpy(writable=True) for column in added}
    return frame.rename(columns=renamed).assign(**columns)
