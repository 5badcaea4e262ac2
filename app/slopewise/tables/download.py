"""Scored rows for download: as CSV, in which no text can become a formula, or typed for Parquet."""

from collections.abc import Collection, Iterator, Mapping
from io import BytesIO
from itertools import starmap
from pathlib import Path

import numpy as np
import polars as pl

from slopewise.engine.data.table import BOOLEAN_LEVELS, Frame
from slopewise.engine.prediction.cells import Categorical, Cells
from slopewise.tables.cells import name_matcher
from slopewise.tables.parquet import sink
from slopewise.tables.schema import Rule, Schema
from slopewise.tables.scoring import Batch
from slopewise.wording import giving_way

_FORMULA = r"^(?:\s*[-+=@]|[\t\r])"
# A sign before nothing but an amount calls no function, and neither does a sign by itself.
_AMOUNT = r"^\s*[-+]+ ?\p{Sc}?(?:[.,]?[0-9][0-9.,' ]*(?:[eE][-+]?[0-9]+)?)?[ \x{a0}]?[%\p{Sc}]?\s*$"
_NEEDS_QUOTES = r'[,"\r\n]'
_MAY_NEED_CARE = rf"^(?:[-+=@\s]|$)|{_NEEDS_QUOTES}"
_DECIMAL = r"^-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+]?[0-9]{1,2})?$"
_DIGITS_A_FLOAT_HOLDS = 15


def as_series(cells: Cells) -> pl.Series:
    if not isinstance(cells, Categorical):
        return pl.Series(cells, nan_to_null=True)
    values = pl.Series(cells.values, strict=False)
    return (values.cast(pl.String) if values.dtype == pl.Null else values).gather(cells.codes)


def csv_block(batch: Batch, added: Mapping[str, pl.Series], header: bool) -> bytes:
    """The batch's rows as they came, with the `added` columns after them."""
    columns = [*batch.cells.get_columns(), *added.values()]
    rows = safe_csv(_numbered(columns), set(map(str, batch.plain_numbers)))
    if not header:
        return rows
    return safe_csv(pl.DataFrame([[*giving_way(batch.names, added), *added]], orient="row")) + rows


def safe_csv(frame: pl.DataFrame, harmless: Collection[str] = ()) -> bytes:
    """Most text needs neither a guard nor quotes, so polars is spared looking at it twice."""
    texts = frame.select(pl.col(pl.String).exclude(list(harmless)))
    suspects = texts.select(pl.all().str.contains(_MAY_NEED_CARE).any())
    text = pl.selectors.by_name([cells.name for cells in suspects if cells.item()]).as_expr()
    is_formula = text.str.contains(_FORMULA) & ~text.str.contains(_AMOUNT)
    safe = pl.when(is_formula).then("'" + text).when(text != "").then(text).name.keep()
    in_quotes = '"' + text.str.replace_all('"', '""', literal=True) + '"'
    quoted = pl.when(text.str.contains(_NEEDS_QUOTES)).then(in_quotes).otherwise(text).name.keep()
    file = BytesIO()
    frame = frame.with_columns(safe).with_columns(quoted)
    frame.write_csv(file, include_header=False, quote_style="never")
    return file.getvalue()


def _numbered(columns: list[pl.Series]) -> pl.DataFrame:
    return pl.DataFrame([column.alias(str(position)) for position, column in enumerate(columns)])


def write_parquet(
    path: Path, schema: Schema, blocks: Iterator[tuple[Batch, Mapping[str, pl.Series]]]
) -> None:
    """The columns of `csv_block`, typed. Those of a Parquet file keep their own types."""
    rules = {rule.name: rule for rule in schema.columns}
    match, unread = name_matcher(rules), set[int]()

    def typed(batch: Batch, added: Mapping[str, pl.Series]) -> pl.DataFrame:
        columns, meant = batch.cells.get_columns(), match(batch.names)
        for position, given in enumerate(() if batch.is_typed else batch.names):
            if (name := meant.get(given, given)) not in batch.frame.values:
                unread.add(position)
            elif rules[name].type != "category":
                columns[position] = _as_read(batch.frame, rules[name])
        names = [*giving_way(batch.names, added), *added]
        return pl.DataFrame(dict(zip(names, [*columns, *added.values()], strict=True)))

    sink(path, starmap(typed, blocks), compression="lz4")
    if unread:
        _type_unread(path, unread)


def _as_read(frame: Frame, rule: Rule) -> pl.Series:
    values = frame.values[rule.name]
    if rule.type == "boolean":
        truths = [*(level == BOOLEAN_LEVELS[1] for level in frame.levels[rule.name]), None]
        return pl.Series(truths, dtype=pl.Boolean).gather(values)
    if rule.type == "datetime":
        microseconds = pl.Series(np.round(values * 1e6), nan_to_null=True)
        return microseconds.cast(pl.Int64).cast(pl.Datetime("us"))
    return pl.Series(values, nan_to_null=True)


def _type_unread(path: Path, positions: Collection[int]) -> None:
    """No rule says what these columns are, so they stay text unless another type loses nothing."""
    table = pl.scan_parquet(path, glob=False, hive_partitioning=False)
    types, casts = table.collect_schema().dtypes(), {}
    for position in (position for position in positions if types[position] == pl.String):
        casts[position] = _lossless_casts(pl.nth(position).replace("", None))
    tests = (
        (holds.all() & holds.is_not_null().any()).alias(f"{position} {index}")
        for position, choices in casts.items()
        for index, (_, holds) in enumerate(choices)
    )
    verdicts = table.select(tests).collect(engine="streaming")
    chosen = [
        fitting[0]
        for position, choices in casts.items()
        if (fitting := [c for i, (c, _) in enumerate(choices) if verdicts[f"{position} {i}"][0]])
    ]
    if chosen:
        retyped = path.with_suffix(".typed")
        sink(retyped, iter(table.with_columns(chosen).collect_batches()), compression="lz4")
        retyped.replace(path)


def _lossless_casts(text: pl.Expr) -> list[tuple[pl.Expr, pl.Expr]]:
    """Each type's values, and whether a cell is exactly its value. That is null for a gap."""
    whole, real = text.cast(pl.Int64, strict=False), text.cast(pl.Float64, strict=False)
    is_short = text.str.len_bytes() <= _DIGITS_A_FLOAT_HOLDS
    is_exact = is_short | (real.cast(pl.String).fill_null("") == text)
    return [
        (whole, whole.cast(pl.String).fill_null("") == text),
        (real, text.str.contains(_DECIMAL) & is_exact),
        (text == BOOLEAN_LEVELS[1], text.is_in(BOOLEAN_LEVELS)),
    ]
