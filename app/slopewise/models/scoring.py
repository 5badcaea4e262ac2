"""Rows or a file in, the body of the answer out. This may run in a child process."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import orjson

from slopewise.documents import Finding
from slopewise.engine.prediction.answers import Answers
from slopewise.engine.prediction.predictor import Options
from slopewise.errors import InvalidInputError
from slopewise.models.loaded import LoadedModel
from slopewise.tables.download import csv_block
from slopewise.tables.options import ReadLimits, ReadOptions
from slopewise.tables.scoring import Batch, read_batches

Rows = Sequence[dict[str, Any]]
WarningCounts = Counter[str]

# Beyond this many rows, numpy is quicker than the one-row path.
_FEW_ROWS = 10


@dataclass(frozen=True)
class Source:
    """A file to score."""

    path: Path
    options: ReadOptions
    limits: ReadLimits
    max_rows: int | None


def answer_rows(loaded: LoadedModel, rows: Rows, options: Options) -> Answers:
    """In one piece, for a request that is known to be small."""
    predictor, reader = loaded.predictor, loaded.reader
    if 0 < len(rows) <= _FEW_ROWS and not options.explain and options.interval is None:
        typed, gaps = zip(*map(reader.read_one, rows, range(len(rows))), strict=True)
        if not any(gaps) and (answers := predictor.predict_familiar(typed)):
            return answers
    frame, found = reader.read(rows)
    return predictor.predict(frame, options, found)


def write_rows(loaded: LoadedModel, rows: Rows, options: Options, answer: Path) -> WarningCounts:
    frame, gaps = loaded.reader.read(rows)
    blocks = loaded.predictor.predict_blocks(frame, options, gaps)
    return _write_json(loaded.id, (answers for _, answers in blocks), answer)


def write_file(
    loaded: LoadedModel, source: Source, options: Options, as_csv: bool, answer: Path
) -> WarningCounts:
    findings: list[Finding] = []
    blocks = _answer_file(loaded, source, options, findings)
    if as_csv:
        return _write_csv(blocks, answer)
    return _write_json(loaded.id, (answers for _, answers in blocks), answer, findings)


def check_row_count(count: int, limit: int | None) -> None:
    if limit is not None and count > limit:
        raise InvalidInputError(
            "limit_exceeded",
            f"A prediction takes at most {limit:,} rows. Send fewer, store them as a dataset and "
            "send its `dataset_id`, or raise SLOPEWISE_MAX_PREDICTION_ROWS.",
        )


def _answer_file(
    loaded: LoadedModel, source: Source, options: Options, findings: list[Finding]
) -> Iterator[tuple[Batch, Answers]]:
    """Adds to `findings` as it reads."""
    predictor, target = loaded.predictor, loaded.model.target
    for batch in read_batches(
        source.path, loaded.schema, predictor.columns, target, source.options, source.limits
    ):
        check_row_count(batch.start + batch.frame.rows, source.max_rows)
        findings += batch.findings
        blocks = predictor.predict_blocks(batch.frame, options, batch.gaps, batch.start + 1)
        for rows, answers in blocks:
            yield replace(batch, cells=batch.cells[rows]), answers


def _write_csv(blocks: Iterable[tuple[Batch, Answers]], answer: Path) -> WarningCounts:
    counts: WarningCounts = Counter()
    for index, (batch, answers) in enumerate(blocks):
        _append(answer, csv_block(batch, answers.columns(), header=index == 0))
        counts += answers.warning_counts()
    return counts


def _write_json(
    model_id: str, blocks: Iterable[Answers], answer: Path, findings: Sequence[Finding] = ()
) -> WarningCounts:
    counts: WarningCounts = Counter()
    _append(answer, b'{"model_id":%b,"predictions":[' % orjson.dumps(model_id))
    for index, answers in enumerate(blocks):
        _append(answer, (b"," if index else b"") + orjson.dumps(answers.records())[1:-1])
        counts += answers.warning_counts()
    noted = orjson.dumps([finding.model_dump() for finding in findings])
    _append(answer, b'],"findings":%b}' % noted if findings else b"]}")
    return counts


def _append(answer: Path, content: bytes) -> None:
    """Opens it anew each time, so that removing its folder ends work that nobody waits for."""
    with answer.open("ab") as file:
        file.write(content)
