"""Answers written to a file a block at a time, as JSON, CSV or Parquet."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import orjson
import polars as pl

from slopewise.engine.model import Model
from slopewise.engine.prediction.answers import Answers
from slopewise.engine.printout.notation import Notation, of_target
from slopewise.store.traffic import Seen
from slopewise.tables.download import as_series, csv_block, write_parquet
from slopewise.tables.schema import Schema
from slopewise.tables.scoring import Batch

JSON, CSV, PARQUET = "application/json", "text/csv", "application/vnd.apache.parquet"

Blocks = Iterable[tuple[Batch, Answers]]


def seen_in(answers: Answers) -> Seen:
    assert answers.counts is not None
    return Seen(len(answers.values), answers.warning_counts(), answers.counts)


def write_json(model_id: str, blocks: Blocks, answer: Path) -> Seen:
    seen = Seen()
    findings = []
    _append(answer, b'{"model_id":%b,"predictions":[' % orjson.dumps(model_id))
    for index, (batch, answers) in enumerate(blocks):
        _append(answer, (b"," if index else b"") + orjson.dumps(answers.records())[1:-1])
        seen.add(seen_in(answers))
        findings += [finding.model_dump() for finding in batch.findings]
    _append(answer, b'],"findings":%b}' % orjson.dumps(findings) if findings else b"]}")
    return seen


def write_csv(blocks: Blocks, answer: Path, model: Model, clock: bool) -> Seen:
    """With `clock`, a target that is a time is written as one, and not as seconds."""
    seen = Seen()
    for index, (batch, added) in enumerate(_with_columns(blocks, seen, as_text=True)):
        if clock and model.target_clock:
            added = {name: _as_times(name, cells, model) for name, cells in added.items()}
        _append(answer, csv_block(batch, added, header=index == 0))
    return seen


def _as_times(name: str, cells: pl.Series, model: Model) -> pl.Series:
    if name in ("prediction", "lower", "upper"):
        notation = of_target(model)
    elif cells.dtype.is_float() and model.response.link != "log":
        # A regression's other figures are the parts that add up to its answer.
        notation = Notation("duration")
    else:
        return cells
    return pl.Series([None if x is None else notation.rounded(x) for x in cells], dtype=pl.String)


def write_typed(schema: Schema, blocks: Blocks, answer: Path) -> Seen:
    seen = Seen()
    write_parquet(answer, schema, _with_columns(blocks, seen, as_text=False))
    return seen


def _with_columns(
    blocks: Blocks, seen: Seen, as_text: bool
) -> Iterator[tuple[Batch, dict[str, pl.Series]]]:
    for batch, answers in blocks:
        # A table has no other place than `warnings` to say that rows of the file were left out.
        notes = [f"{finding.code}: {finding.message}" for finding in batch.findings]
        columns = answers.columns(as_text=as_text, notes=notes)
        seen.add(seen_in(answers))
        yield batch, {name: as_series(cells) for name, cells in columns.items()}


def _append(answer: Path, content: bytes) -> None:
    """Opens it anew each time, so that removing its folder ends work that nobody waits for."""
    with answer.open("ab") as file:
        file.write(content)
