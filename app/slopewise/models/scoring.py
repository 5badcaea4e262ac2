"""From a request's rows or file to its answers. This may run in a child process."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, Literal

import orjson
import polars as pl

from slopewise.api.isolation import is_heavy_to_read
from slopewise.engine.prediction.answers import Answers
from slopewise.engine.prediction.predictor import Options
from slopewise.errors import InvalidInputError
from slopewise.models.loaded import LoadedModel
from slopewise.models.writing import CSV, JSON, PARQUET, write_csv, write_json, write_typed
from slopewise.store.traffic import Seen
from slopewise.tables.cells import name_matcher
from slopewise.tables.formats.source import read_ahead
from slopewise.tables.options import ReadLimits, ReadOptions
from slopewise.tables.scoring import Batch, read_batches

Rows = Sequence[dict[str, Any]]
Place = Literal["inline", "thread", "child"]
"""On the event loop, which suits a few milliseconds of work; in a thread; or in a child process."""

# Beyond this many rows, numpy is quicker than the one-row path.
_FEW_ROWS = 10
# Setting numpy to work on a group costs about as much as this many rows do.
_OVERHEAD_ROWS = 100
_MOST_QUICK_NUMBERS = 150_000
_MOST_NUMBERS_IN_A_THREAD = 500_000
_CELLS_IN_A_BATCH = 1_000_000
_SHORT_BYTES = 2_000
_NUMBERS_PER_TEXT_BYTE = 5


@dataclass(frozen=True)
class Scoring:
    """What one request asks of a model."""

    loaded: LoadedModel
    options: Options
    media_type: str = JSON
    echo: bool = True
    """Whether an answer that is a table starts with the rows as they came."""
    clock: bool = False
    """Whether CSV gives a target that is a time as a clock shows it."""
    is_traffic: bool = True
    sent_bytes: int = 0
    """The size of the rows as they came. Free text costs by its length."""

    def place(self, rows: int, is_familiar: bool = False) -> Place:
        """Where to answer so many rows, by an estimate of the numbers that they take.

        Familiar rows skip numpy, and so neither pay its overhead nor build a large model's tables.
        """
        predictor, options = self.loaded.predictor, self.options
        per_row = predictor.numbers_per_row(options) + predictor.steps
        work = rows * per_row
        if self.sent_bytes > _SHORT_BYTES and predictor.texts:
            work += self.sent_bytes * _NUMBERS_PER_TEXT_BYTE
        if work > _MOST_NUMBERS_IN_A_THREAD:
            return "child"
        if (options.explain or options.reasons) and not predictor.has_explained:
            return "thread"
        if not is_familiar:
            work += _MOST_QUICK_NUMBERS if self.loaded.is_large else _OVERHEAD_ROWS * per_row
        return "inline" if work < _MOST_QUICK_NUMBERS else "thread"

    def is_heavy_file(self, path: Path) -> bool:
        if is_heavy_to_read(path):
            return True
        content = path.read_bytes()
        rows = max(map(content.count, b"\n\r{"))
        return replace(self, sent_bytes=len(content)).place(rows) == "child"

    def plan(self, rows: Rows) -> tuple[Place, Callable[[], Answers]]:
        """Where to answer JSON rows, and the call that does. A few rows are typed at once."""
        predictor, place = self.loaded.predictor, self.place(len(rows))
        if place == "child" or not 0 < len(rows) <= _FEW_ROWS:
            return place, partial(self._answer_many, rows)
        typed, gaps = [], []
        for index, row in enumerate(rows):
            cells, lacking = self.loaded.reader.read_one(row, index)
            typed.append(cells)
            if lacking:
                gaps += [gap._replace(row=index) for gap in lacking]
        if place == "thread":
            place = self.place(len(rows), predictor.is_familiar(typed, self.options, gaps))
        return place, partial(predictor.answer, typed, self.options, gaps)

    def unsent(self, layouts: Mapping[tuple[str, ...], int]) -> Counter[str]:
        """Counts the rows that lack each unused input, given how many have each set of names.

        A later version may read such an input, and is promoted only if callers send it.
        """
        counts = Counter[str]()
        for names, rows in layouts.items():
            if lacking := self.loaded.unused.difference(names):
                if strangers := set(names) - self.loaded.known:
                    lacking = lacking.difference(name_matcher(lacking)(strangers).values())
                counts.update(dict.fromkeys(lacking, rows))
        return counts

    def unsent_in(self, rows: Rows) -> Counter[str]:
        return self.unsent(Counter(map(tuple, rows))) if self.loaded.unused else Counter()

    def _answer_many(self, rows: Rows) -> Answers:
        frame, gaps = self.loaded.reader.read(rows)
        return self.loaded.predictor.predict(frame, self.options, gaps)

    def write_rows(self, rows: Rows, limits: ReadLimits, answer: Path) -> Seen:
        names, cells = _as_table(rows if self.echo and self.media_type != JSON else [], limits)
        size = max(_CELLS_IN_A_BATCH // (len(self.loaded.predictor.columns) + 1), 1)

        def batch(start: int) -> Batch:
            frame, gaps = self.loaded.reader.read(rows[start : start + size], start)
            return Batch(start, frame, gaps, names, cells[start : start + size], findings=())

        seen = self._write(map(batch, range(0, len(rows) or 1, size)), None, answer)
        return replace(seen, unsent=self.unsent_in(rows))

    def write_file(
        self,
        path: Path,
        reading: ReadOptions,
        limits: ReadLimits,
        max_rows: int | None,
        answer: Path,
    ) -> Seen:
        """`max_rows` is None for a stored dataset, whose empty rows were left out at upload."""
        names, model = self.loaded.predictor.columns, self.loaded.model
        batches = read_batches(
            path,
            self.loaded.schema,
            names,
            model.target,
            reading,
            limits,
            keep_empty_rows=max_rows is not None,
            optional=names if self.options.allow_missing else (),
            keep_types=self.echo and self.media_type == PARQUET,
        )
        layouts = Counter[tuple[str, ...]]()

        def noted(batch: Batch) -> Batch:
            layouts[tuple(batch.names)] += batch.frame.rows
            return batch

        seen = self._write(map(noted, read_ahead(batches)), max_rows, answer)
        return replace(seen, unsent=self.unsent(layouts))

    def _write(self, batches: Iterable[Batch], max_rows: int | None, answer: Path) -> Seen:
        blocks = chain.from_iterable(self._blocks(batch, max_rows) for batch in batches)
        if self.media_type == CSV:
            return write_csv(blocks, answer, self.loaded.model, self.clock)
        if self.media_type == PARQUET:
            return write_typed(self.loaded.schema, blocks, answer)
        return write_json(self.loaded.id, blocks, answer)

    def _blocks(self, batch: Batch, max_rows: int | None) -> Iterator[tuple[Batch, Answers]]:
        frame, predictor = batch.frame, self.loaded.predictor
        check_row_count(batch.start + frame.rows, max_rows)
        for rows, answers in predictor.predict_blocks(
            frame, self.options, batch.gaps, batch.start + 1
        ):
            findings = batch.findings if rows.stop >= frame.rows else ()
            part = replace(
                batch, frame=frame.take(rows), cells=batch.cells[rows], findings=findings
            )
            yield part if self.echo else part.without_cells(), answers


def check_row_count(count: int, limit: int | None) -> None:
    if limit is not None and count > limit:
        raise InvalidInputError(
            "limit_exceeded",
            f"A prediction takes at most {limit:,} rows. Send fewer, store them as a dataset and "
            "send its `dataset_id`, or raise SLOPEWISE_MAX_PREDICTION_ROWS.",
        )


def _as_table(rows: Rows, limits: ReadLimits) -> tuple[list[str], pl.DataFrame]:
    """Every key that any row has, and the cells under each, as text."""
    names = list(dict.fromkeys(chain.from_iterable(rows)))
    limits.check("max_columns", len(names), "The rows have too many different keys")
    # Rows with few keys in common make a table far larger than their JSON was.
    size = len(rows) * sum(len(f'"{name}":0,') for name in names)
    limits.check("max_json_bytes", size, "With every key in every row, the rows are too large")
    columns = ([_text(row.get(name)) for row in rows] for name in names)
    return names, pl.DataFrame([pl.Series(str(n), c, pl.String) for n, c in enumerate(columns)])


def _text(cell: Any) -> str | None:
    return cell if cell is None or isinstance(cell, str) else orjson.dumps(cell).decode()
