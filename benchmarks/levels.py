"""Default jobs on categories of many levels, in several shapes, and how they grow.

    python -m benchmarks.levels [SHAPE ...] [--rows 200000] [--levels 50000] [--processor]

Each shape is trained at a tenth of the rows and levels, and then in full. The last column is the
longest that the larger job's progress stood still.
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import polars as pl

from slopewise.engine.monitor import Monitor, Stage
from slopewise.engine.spec import Spec
from slopewise.engine.train import train
from slopewise.tables.ingest import ingest
from slopewise.tables.parquet import ParquetTable

SHAPES = ("one", "several", "log", "classes", "dated", "text", "long_text", "search")
# A long text has so many times the words of a short one, and its table so many times fewer rows.
WORDS, LONG_WORDS, LONG_ROWS = 8, 50, 20
VOCABULARY = 8_000


class Stopwatch(Monitor):
    """Measures the longest time between two rises of the progress."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock, self._fraction = clock, 0.0
        self._moved, self.longest = clock(), 0.0

    def progress(self, stage: Stage, fraction: float) -> None:
        if fraction > self._fraction:
            now = self._clock()
            self.longest = max(self.longest, now - self._moved)
            self._moved, self._fraction = now, fraction


def make(shape: str, rows: int, levels: int) -> pl.DataFrame:
    """Returns an item of many levels, two numbers, and whatever else the shape names."""
    random = np.random.default_rng(0)
    rows = rows // LONG_ROWS if shape == "long_text" else rows

    def skewed(count: int, *shape: int) -> Any:
        return (count * random.random((rows, *shape)) ** 2).astype(int)

    def named(prefix: str, codes: Any) -> pl.Series:
        return prefix + pl.Series(codes).cast(pl.String)

    item, x = skewed(levels), random.normal(size=(2, rows))
    columns: dict[str, Any] = {"item": named("i", item), "a": x[0], "b": x[1]}
    scores = random.normal(0, 0.5, levels)[item] + 0.3 * x[0]
    if shape in ("several", "log"):
        user = skewed(levels // 3)
        columns |= {"user": named("u", user), "brand": named("b", item % (levels // 20))}
        scores += random.normal(0, 0.4, levels)[user]
    if shape == "dated":
        days = np.sort(random.integers(0, 1_100, rows))
        columns["date"] = np.datetime64("2020-01-01") + days.astype("timedelta64[D]")
        scores += days / 1_000 + 0.3 * np.sin(days / 58)
    if shape in ("text", "long_text"):
        letters = random.choice(list("abcdefghijklmnop"), (VOCABULARY, 6))
        used = skewed(VOCABULARY, WORDS * (LONG_WORDS if shape == "long_text" else 1))
        columns["note"] = list(map(" ".join, np.array(list(map("".join, letters)))[used].tolist()))
        scores += random.normal(0, 0.5, VOCABULARY)[used].sum(axis=1) / used.shape[1] ** 0.5
    target: Any = scores + random.normal(0, 0.5, rows)
    if shape == "log":
        target = random.poisson(np.exp(1 + scores))
    if shape == "classes":
        target = named("k", np.digitize(target, [-0.5, 0, 0.5]))
    return pl.DataFrame(columns | {"y": target})


def run(shape: str, rows: int, levels: int, clock: Callable[[], float]) -> tuple[float, float]:
    """Returns the job's time, and the longest that its progress stood still."""
    fields = {"log": {"family": "poisson"}, "search": {"features": {"search": True}}}
    spec = Spec.model_validate({"target": "y", **fields.get(shape, {})})
    with TemporaryDirectory() as folder:
        sent, stored = Path(folder) / "sent.parquet", Path(folder) / "stored.parquet"
        make(shape, rows, levels).write_parquet(sent)
        table = ParquetTable(str(stored), ingest(sent, stored))
        started, stopwatch = clock(), Stopwatch(clock)
        train(spec, table, monitor=stopwatch)
        stopwatch.progress("scoring", np.inf)
        return clock() - started, stopwatch.longest


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("shapes", nargs="*", help=f"of: {', '.join(SHAPES)}")
    parser.add_argument("--rows", type=int, default=200_000)
    parser.add_argument("--levels", type=int, default=50_000)
    parser.add_argument("--processor", action="store_true", help="count processor time, not wall")
    options = parser.parse_args()
    clock = time.process_time if options.processor else time.monotonic
    print("| Shape | A tenth | In full | Growth | Longest stillness |\n|---|--:|--:|--:|--:|")
    for shape in options.shapes or SHAPES:
        tenth, _ = run(shape, options.rows // 10, options.levels // 10, clock)
        whole, still = run(shape, options.rows, options.levels, clock)
        cells = f"{tenth:.2f} s | {whole:.2f} s | {whole / tenth:.1f}× | {still:.1f} s"
        print(f"| {shape} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
