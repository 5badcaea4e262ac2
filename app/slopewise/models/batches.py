"""Predictions too large to hold in memory: they are written to a scratch file and sent from it.

An answer is normally complete before its first byte is sent, so that any bad row is an ordinary
error. Only the long answer for a dataset that should score cleanly is sent while it is written.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import BinaryIO

from fastapi.concurrency import contextmanager_in_threadpool, run_in_threadpool

from slopewise.api.context import Context
from slopewise.api.uploads import Upload
from slopewise.models.requests import write_request
from slopewise.models.scoring import Rows, Scoring
from slopewise.models.writing import WarningCounts
from slopewise.settings import MIB
from slopewise.store import datasets
from slopewise.tables.info import TableInfo
from slopewise.tables.options import ReadLimits, ReadOptions

HEAD_START_BYTES = 16 * MIB
_POLL_SECONDS = 0.05

Chunks = AsyncIterator[bytes]


@dataclass(frozen=True)
class BatchPrediction:
    context: Context
    scoring: Scoring

    def of_rows(self, rows: Rows) -> Chunks:
        write = partial(self.scoring.write_rows, rows, ReadLimits.of(self.context.settings))
        return self._send(lambda answer: run_in_threadpool(write, answer))

    def of_request(self, upload: Upload, reading: ReadOptions) -> Chunks:
        write = partial(write_request, self.scoring, upload, reading, self.context.settings)
        return self._send(lambda answer: self.context.readers.run(upload.path, write, answer))

    def of_file(self, upload: Upload, reading: ReadOptions) -> Chunks:
        max_rows = self.context.settings.max_prediction_rows
        return self._send(partial(self._score, upload.path, reading, max_rows))

    def of_dataset(self, dataset: datasets.Dataset) -> Chunks:
        info = TableInfo.model_validate(dataset.info)

        async def write(answer: Path) -> WarningCounts:
            table = answer.with_name("original")
            await run_in_threadpool(datasets.copy_original, self.context.store, dataset.id, table)
            return await self._score(table, info.options, None, answer)

        return self._send(
            write, early=not self.scoring.options.strict and self._reads_cleanly(info)
        )

    def _reads_cleanly(self, info: TableInfo) -> bool:
        """Whether a dataset's own profile shows no value that the model would refuse."""
        loaded = self.scoring.loaded
        theirs = {rule.name: rule for rule in info.schema.columns}
        for name, ours in loaded.schema.rules(loaded.predictor.columns).items():
            takes_any_text = ours["type"] == "category" or ours["stray"]
            rule = theirs.get(name)
            if rule and not takes_any_text and (rule.stray or rule.type != ours["type"]):
                return False
        return True

    async def _score(
        self, table: Path, reading: ReadOptions, max_rows: int | None, answer: Path
    ) -> WarningCounts:
        arguments = table, reading, ReadLimits.of(self.context.settings), max_rows, answer
        return await self.context.readers.run(table, self.scoring.write_file, *arguments)

    async def _send(
        self, write: Callable[[Path], Awaitable[WarningCounts]], *, early: bool = False
    ) -> Chunks:
        async with contextmanager_in_threadpool(self.context.store.scratch.folder()) as folder:
            answer = folder / "answer"
            with answer.open("xb+") as file:
                writing = asyncio.ensure_future(write(answer))
                writing.add_done_callback(self._count_warnings)
                while not writing.done() and not (early and _has_head_start(answer)):
                    await asyncio.wait([writing], timeout=_POLL_SECONDS)
                while chunk := await _next_chunk(file, writing):
                    yield chunk

    def _count_warnings(self, writing: asyncio.Future[WarningCounts]) -> None:
        if not writing.cancelled() and writing.exception() is None:
            self.context.metrics.count_warnings(writing.result())


async def _next_chunk(file: BinaryIO, writing: asyncio.Future[WarningCounts]) -> bytes:
    """Empty only once the writing has ended well and all of it has been read."""
    while not writing.done():
        if chunk := await run_in_threadpool(file.read, MIB):
            return chunk
        await asyncio.wait([writing], timeout=_POLL_SECONDS)
    writing.result()
    return await run_in_threadpool(file.read, MIB)


def _has_head_start(answer: Path) -> bool:
    return answer.stat().st_size >= HEAD_START_BYTES
