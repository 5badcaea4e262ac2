"""Predictions too large to hold in memory: they are written to a scratch file and sent from it.

An answer is complete before its first byte is sent, so that any bad row is an ordinary error.
"""

from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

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

        return self._send(write)

    async def _score(
        self, table: Path, reading: ReadOptions, max_rows: int | None, answer: Path
    ) -> WarningCounts:
        arguments = table, reading, ReadLimits.of(self.context.settings), max_rows, answer
        return await self.context.readers.run(table, self.scoring.write_file, *arguments)

    async def _send(self, write: Callable[[Path], Awaitable[WarningCounts]]) -> Chunks:
        async with contextmanager_in_threadpool(self.context.store.scratch.folder()) as folder:
            answer = folder / "answer"
            self.context.metrics.count_warnings(await write(answer))
            with answer.open("rb") as file:
                while chunk := await run_in_threadpool(file.read, MIB):
                    yield chunk
