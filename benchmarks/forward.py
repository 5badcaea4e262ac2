"""Whether a reported score holds on the rows that come next, beside LightGBM.

Each table trains on the rows before the time found 80% of the way down, and is tested on the rest.
"""

import argparse
import csv
import time
from pathlib import Path
from statistics import geometric_mean, mean
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import pandas as pd
from lightgbm import LGBMRegressor

from slopewise.engine.data.table import Floats, Frame, MemoryTable
from slopewise.engine.prediction.predictor import Options, Predictor
from slopewise.engine.spec import Spec
from slopewise.engine.train import train
from slopewise.tables.ingest import ingest
from slopewise.tables.parquet import ParquetTable
from tests.data import PUBLIC_DATA


class Case(NamedTuple):
    past: MemoryTable
    future: Frame
    target: str
    time: str


class Outcome(NamedTuple):
    reported: float
    future: float
    covered: float
    seconds: float


def load(folder: Path, entry: dict[str, str], share: float = 0.8, until: float = 1) -> Case:
    with TemporaryDirectory() as scratch:
        parquet = Path(scratch) / "table.parquet"
        table = ParquetTable(str(parquet), ingest(folder / f"{entry['name']}.csv.gz", parquet))
        frame = table.read([column.name for column in table.columns], 0, table.rows)
    moments = frame.values[entry["time"]]
    cut, end = (moments[min(int(part * table.rows), table.rows - 1)] for part in (share, until))
    past = MemoryTable.of(frame.take(moments < cut), {c.name: c.type for c in table.columns})
    future = frame.take((moments >= cut) & (moments <= end))
    return Case(past, future, entry["target"], entry["time"])


def slopewise(case: Case, *, search: bool) -> Outcome:
    started = time.perf_counter()
    model = train(Spec(target=case.target, features={"search": search}), case.past)
    seconds = time.perf_counter() - started
    answers, actual = (
        Predictor(model).predict(case.future, Options(interval=0.9)),
        case.future.values[case.target],
    )
    lower, upper = np.transpose(answers.limits)
    covered = float(np.mean((lower <= actual) & (actual <= upper)))
    return Outcome(model.metrics.validation.rmse, rmse(answers.values, actual), covered, seconds)


def lightgbm(case: Case) -> float:
    """At its defaults, given the time as a number with its month, weekday and hour."""

    def inputs(frame: Frame) -> pd.DataFrame:
        columns = {
            name: pd.Categorical.from_codes(x, frame.levels[name]) if name in frame.levels else x
            for name, x in frame.values.items()
            if name != case.target
        }
        moments = pd.to_datetime(frame.values[case.time], unit="s")
        parts = [*columns.values(), moments.month, moments.day_of_week, moments.hour]
        return pd.DataFrame({f"x{index}": part for index, part in enumerate(parts)})

    past = case.past.frame
    trees = LGBMRegressor(verbose=-1).fit(inputs(past), past.values[case.target])
    return rmse(trees.predict(inputs(case.future)), case.future.values[case.target])


def rmse(predicted: object, actual: Floats) -> float:
    return float(np.sqrt(np.mean(np.square(np.asarray(predicted) - actual))))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path, default=PUBLIC_DATA, help="holds forward/")
    parser.add_argument("--only", nargs="+", metavar="NAME")
    parser.add_argument(
        "--models", nargs="+", choices=("plain", "searched"), default=["plain", "searched"]
    )
    parser.add_argument("--rows", type=float, nargs=2, default=(0.8, 1), metavar=("CUT", "END"))
    options = parser.parse_args()
    folder = options.data / "forward"
    with (folder / "index.csv").open() as index:
        entries = [e for e in csv.DictReader(index) if e["name"] in (options.only or [e["name"]])]
    cases = {entry["name"]: load(folder, entry, *options.rows) for entry in entries}
    peers = {name: lightgbm(case) for name, case in cases.items()}
    for kind in options.models:
        print(
            f"\n| {kind.title()} | Reported | Future | Ratio | Covered | Over LightGBM | Seconds |"
        )
        print("|---|--:|--:|--:|--:|--:|--:|")
        rows = []
        for name, case in cases.items():
            reported, future, covered, seconds = slopewise(case, search=kind == "searched")
            rows.append((future / reported, covered, future / peers[name]))
            figures = "{:.2f} | {:.0%} | {:.2f}".format(*rows[-1])
            print(
                f"| {name} | {reported:,.4g} | {future:,.4g} | {figures} | {seconds:.1f} |",
                flush=True,
            )
        ratios, coverages, losses = zip(*rows, strict=True)
        means = (
            f"{geometric_mean(ratios):.2f} | {mean(coverages):.0%} | {geometric_mean(losses):.3f}"
        )
        print(f"| Mean | | | {means} | |")


if __name__ == "__main__":
    main()
