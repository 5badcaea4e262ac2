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
from slopewise.settings import MIB
from slopewise.store import datasets
from slopewise.store.traffic import Seen
from slopewise.tables.options import ReadLimits, ReadOptions

Chunks = AsyncIterator[bytes]


@dataclass(frozen=True)
class BatchPrediction:
    context: Context
    scoring: Scoring

    def of_rows(self, rows: Rows) -> Chunks:
        write = partial(self.scoring.write_rows, rows, ReadLimits.of(self.context.settings))
        return self._send(partial(self._call, write, self.scoring.place(len(rows)) == "child"))

    def of_request(self, upload: Upload, reading: ReadOptions) -> Chunks:
        write = partial(write_request, self.scoring, upload, reading, self.context.settings)
        return self._send(partial(self._call, write, True))

    def of_file(self, upload: Upload, reading: ReadOptions) -> Chunks:
        max_rows = self.context.settings.max_prediction_rows
        return self._send(partial(self._score, upload.path, reading, max_rows))

    def of_dataset(self, dataset: datasets.Dataset) -> Chunks:
        reading = ReadOptions.model_validate(dataset.info["options"])

        async def write(answer: Path) -> Seen:
            table = answer.with_name("original")
            await run_in_threadpool(datasets.copy_original, self.context.store, dataset.id, table)
            return await self._score(table, reading, None, answer)

        return self._send(write)

    async def _score(
        self, table: Path, reading: ReadOptions, max_rows: int | None, answer: Path
    ) -> Seen:
        limits = ReadLimits.of(self.context.settings)
        write = partial(self.scoring.write_file, table, reading, limits, max_rows)
        is_heavy = await run_in_threadpool(self.scoring.is_heavy_file, table)
        return await self._call(write, is_heavy, answer)

    async def _call(self, write: Callable[[Path], Seen], is_heavy: bool, answer: Path) -> Seen:
        return await self.context.scorers.call(partial(write, answer), is_heavy=is_heavy)

    async def _send(self, write: Callable[[Path], Awaitable[Seen]]) -> Chunks:
        async with contextmanager_in_threadpool(self.context.store.scratch.folder()) as folder:
            answer = folder / "answer"
            seen = await write(answer)
            if self.scoring.is_traffic:
                self.context.count(self.scoring.loaded.id, seen)
            with answer.open("rb") as file:
                while chunk := await run_in_threadpool(file.read, MIB):
                    yield chunk
