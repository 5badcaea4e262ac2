"""Answers written to a file a block at a time, as JSON or as CSV."""

from collections.abc import Iterable
from pathlib import Path

import orjson

from slopewise.engine.prediction.answers import Answers
from slopewise.store.traffic import Seen
from slopewise.tables.download import csv_block
from slopewise.tables.scoring import Batch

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


def write_csv(blocks: Blocks, answer: Path) -> Seen:
    seen = Seen()
    for index, (batch, answers) in enumerate(blocks):
        columns = answers.columns()
        # A table has no other place to say that rows of the file were left out.
        *earlier, last = columns["warnings"]
        notes = [f"{finding.code}: {finding.message}" for finding in batch.findings]
        columns["warnings"] = [*earlier, " ".join([last, *notes]).strip()]
        _append(answer, csv_block(batch, columns, header=index == 0))
        seen.add(seen_in(answers))
    return seen


def _append(answer: Path, content: bytes) -> None:
    """Opens it anew each time, so that removing its folder ends work that nobody waits for."""
    with answer.open("ab") as file:
        file.write(content)
