"""Turns a path, an open file, a data frame or rows into something that can be sent."""

import io
import json
import math
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any, BinaryIO, Protocol

from slopewise.client.results import Dataset, Json

_SMALL_FRAME_CELLS = 100_000


class DataFrame(Protocol):
    """A pandas or polars frame. Neither library is imported here."""

    @property
    def columns(self) -> Any: ...


Row = Mapping[str, Any]
Table = str | os.PathLike[str] | BinaryIO | DataFrame | Sequence[Row] | Iterator[Row]
Data = Table | Dataset
"""A table to send, or one that the service already has: a `Dataset` or its id."""


@dataclass(frozen=True)
class File:
    """Its content can be rewound, to be measured and to be sent again."""

    name: str
    content: BinaryIO


def is_id(text: str, prefix: str) -> bool:
    return re.fullmatch(f"{prefix}_[0-9a-f]{{12,}}", text) is not None


def stored_id(data: object) -> str | None:
    """The dataset's id, if `data` stands for one that the service already has."""
    if isinstance(data, Dataset):
        return data.id
    return data if isinstance(data, str) and is_id(data, "ds") else None


@contextmanager
def opened(table: Any) -> Iterator[File | list[Json]]:
    with ExitStack() as stack:
        if isinstance(table, str | os.PathLike):
            table = stack.enter_context(Path(table).expanduser().open("rb"))
        if isinstance(table, io.TextIOBase):
            raise TypeError("Open the file in binary mode ('rb'), or give its path.")
        if _is_whole_file(table):
            yield File(_name(table), table)
        elif is_frame(table):
            yield _from_frame(table, stack.enter_context(tempfile.TemporaryFile()))
        elif hasattr(table, "read"):
            copy = stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(table, copy)
            yield File(_name(table), copy)
        elif isinstance(table, Sequence | Iterator):
            yield [_row(row) for row in table]
        else:
            raise TypeError(
                "Give a path, a file, a list of dicts, or a pandas or polars DataFrame, "
                f"not a {type(table).__name__}."
            )


def rows_if_small(table: Any) -> Any:
    """The service reads Parquet in a process of its own, which a few rows need not wait for.

    They go as a file of JSON, so that a frame that lacks an input is refused whatever its size.
    """
    if not is_frame(table) or math.prod(table.shape) > _SMALL_FRAME_CELLS:
        return table
    if any(str(dtype).lower() in ("float16", "float32") for dtype in table.dtypes):
        return table  # Only Parquet can say that 0.3 has been rounded to 32 bits.
    rows = [_row(row) for row in _records(table)]
    return io.BytesIO(json_body({"rows": rows})["content"]) if rows else rows


def declared_types(table: Any) -> dict[str, str]:
    """A frame's categorical columns, which stay categories even if their levels are numbers."""
    pairs = zip(table.columns, table.dtypes, strict=True) if is_frame(table) else ()
    kinds = ("category", "Categorical", "Enum")
    return {str(name): "category" for name, dtype in pairs if str(dtype).startswith(kinds)}


def json_body(document: Mapping[str, Any]) -> Json:
    """The arguments that send `document` as JSON, numpy's numbers and dates included."""
    content = json.dumps(document, separators=(",", ":"), default=_plain).encode()
    return {"content": content, "headers": {"Content-Type": "application/json"}}


def is_frame(table: object) -> bool:
    return hasattr(table, "to_parquet") or _is_polars(table)


def _is_polars(table: object) -> bool:
    return hasattr(table, "write_parquet")


def _is_whole_file(table: Any) -> bool:
    """Not a pipe, nor a gzip reader, whose descriptor has the size of the packed file."""
    is_plain = isinstance(table, io.BufferedReader | io.BytesIO)
    return is_plain and table.seekable() and table.tell() == 0


def _name(file: object) -> str:
    return Path(str(getattr(file, "name", "table"))).name.strip("<>")


def _from_frame(frame: Any, scratch: BinaryIO) -> File | list[Json]:
    """Parquet keeps a frame's types and digits, where CSV would leave them to be guessed."""
    try:
        if _is_polars(frame):
            frame.write_parquet(scratch, compression="lz4", statistics=False)
        else:
            _flattened(frame).to_parquet(scratch, index=False)
    except (ImportError, NotImplementedError, TypeError, ValueError):
        # pandas has no Parquet writer installed, or a column holds what Parquet cannot.
        return [_row(row) for row in _records(frame)]
    return File("frame.parquet", scratch)


def _records(frame: Any) -> list[Row]:
    return list(frame.to_dicts() if _is_polars(frame) else _flattened(frame).to_dict("records"))


def _flattened(frame: Any) -> Any:
    """A pandas frame with text for names, and with its index as columns if that has a name."""
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()
    frame = frame.rename(columns=str)
    if not frame.columns.is_unique:
        repeated = frame.columns[frame.columns.duplicated()][0]
        raise ValueError(f"The frame has more than one column named {repeated!r}. Rename one.")
    return frame


def _row(row: object) -> Json:
    if not isinstance(row, Mapping):
        raise TypeError(f"A row is a dict keyed by column name, not {type(row).__name__}.")
    return {str(name): _cell(value) for name, value in row.items()}


def _cell(value: Any) -> Any:
    """None for each library's way of saying missing."""
    if not isinstance(value, str | int | float | list | dict | None):
        value = _plain(value)
    return None if isinstance(value, float) and math.isnan(value) else value


def _plain(value: Any) -> Any:
    kind = type(value).__name__
    if kind in ("NAType", "NaTType") or (kind == "datetime64" and str(value) == "NaT"):
        return None
    if isinstance(value, timedelta):
        return value.total_seconds()
    if hasattr(value, "isoformat"):
        return value.isoformat()
    if isinstance(value, Decimal):
        return float(value)
    return value.tolist() if hasattr(value, "tolist") and kind != "datetime64" else str(value)
