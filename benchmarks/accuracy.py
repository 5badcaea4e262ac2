"""Test loss and training time of the feature search, beside LightGBM at its defaults.

    python -m benchmarks.accuracy [DATA_FOLDER] [--only NAME ...] [--others] [--fold 4] [--seed 0]

Every fifth row is the test set. The loss is RMSE or log loss. Both sides start from the same typed
columns in memory; Slopewise's time is its whole job: the search, the untouched split and the fit.
"""

import argparse
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from importlib.metadata import version
from pathlib import Path
from statistics import geometric_mean
from tempfile import TemporaryDirectory
from typing import NamedTuple

import lightgbm
import numpy as np

from slopewise.engine.data.table import Floats, Frame, MemoryTable
from slopewise.engine.spec import Features, Spec
from slopewise.engine.train import train
from slopewise.tables.ingest import ingest
from slopewise.tables.options import ReadOptions
from slopewise.tables.parquet import ParquetTable
from tests.data import PUBLIC_DATA

# Gives rows × classes of probabilities, or one column of values.
Predictor = Callable[[Frame], Floats]


@dataclass(frozen=True)
class Case:
    file: str
    target: str
    left_out: tuple[str, ...] = ()
    options: ReadOptions = field(default_factory=ReadOptions)


SUITE = {
    "adult": Case("adult.data", "column_15"),
    "telco": Case("Telco-Customer-Churn.csv", "Churn", ("customerID",)),
    "bank": Case("bank.csv", "y"),
    "california": Case("california_housing.csv", "median_house_value"),
    "diamonds": Case("diamonds.csv", "price"),
    "bike": Case("bike_hour.csv", "cnt", ("instant", "dteday", "casual", "registered")),
    "insurance": Case("insurance.csv", "charges"),
    "wine": Case("winequality-white.csv", "quality"),
}
OTHERS = {
    "seoul": Case("SeoulBikeData.csv", "Rented Bike Count"),
    "air": Case("AirQualityUCI.csv", "NO2(GT)", options=ReadOptions(missing=("-200",))),
    "energy": Case("ENB2012_data.xlsx", "Y1", ("Y2",)),
    "mpg": Case("auto-mpg.csv", "mpg", ("name",)),
    "heart": Case("SAheart.data", "chd", ("row.names",)),
    "cut": Case("diamonds.csv", "cut"),
    "letters": Case("letter_recognition.csv", "letter"),
}


class Trial(NamedTuple):
    loss: float
    seconds: float


class Comparison(NamedTuple):
    linear: Trial
    search: Trial
    trees: Trial

    @property
    def ratio(self) -> float:
        return self.search.loss / self.trees.loss


def load(case: Case, folder: Path, fold: int) -> tuple[MemoryTable, Frame]:
    """The training table and the test rows."""
    with TemporaryDirectory() as scratch:
        parquet = Path(scratch) / "table.parquet"
        info = ingest(folder / "tables" / case.file, parquet, case.options)
        types = {c.name: c.type for c in info.columns if c.name not in case.left_out}
        frame = ParquetTable(str(parquet), info).read(list(types), 0, info.rows)
    known, tested = ~frame.is_missing(case.target), np.arange(frame.rows) % 5 == fold
    return MemoryTable.of(frame.take(known & ~tested), types), frame.take(known & tested)


def is_classes(table: MemoryTable, target: str) -> bool:
    return any(c.name == target and (c.is_discrete or c.distinct == 2) for c in table.columns)


def slopewise(table: MemoryTable, target: str, *, search: bool, seed: int) -> Predictor:
    model = train(Spec(target=target, features=Features(search=search), seed=seed), table)
    if model.classes is None:
        return model.scores
    return lambda frame: model.probabilities(model.scores(frame))


def boosted_trees(table: MemoryTable, target: str) -> Predictor:
    names = [name for name in table.frame.values if name != target]

    def matrix(frame: Frame) -> Floats:
        columns = [np.where(frame.is_missing(name), np.nan, frame.values[name]) for name in names]
        return np.column_stack(columns)

    classes = is_classes(table, target)
    model = (lightgbm.LGBMClassifier if classes else lightgbm.LGBMRegressor)(verbose=-1)
    categories = [index for index, name in enumerate(names) if name in table.frame.levels]
    model.fit(matrix(table.frame), table.frame.values[target], categorical_feature=categories)
    predict = model.predict_proba if classes else model.predict
    return lambda frame: np.asarray(predict(matrix(frame))).reshape(frame.rows, -1)


def measure(
    learn: Callable[[MemoryTable, str], Predictor], table: MemoryTable, test: Frame, target: str
) -> Trial:
    start = time.perf_counter()
    predict = learn(table, target)
    seconds = time.perf_counter() - start
    predicted, actual = predict(test), test.values[target]
    if not is_classes(table, target):
        return Trial(float(np.sqrt(np.mean((predicted[:, 0] - actual) ** 2))), seconds)
    classes = np.unique(table.frame.values[target]).searchsorted(actual)
    return Trial(float(-np.log(predicted[np.arange(test.rows), classes]).mean()), seconds)


def compare(case: Case, folder: Path, fold: int, seed: int) -> Comparison:
    table, test = load(case, folder, fold)
    ours = partial(slopewise, seed=seed)
    learners = partial(ours, search=False), partial(ours, search=True), boosted_trees
    return Comparison(*(measure(learn, table, test, case.target) for learn in learners))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", nargs="?", type=Path, default=PUBLIC_DATA, help="holds tables/")
    parser.add_argument("--only", nargs="+", choices=SUITE | OTHERS, metavar="NAME")
    parser.add_argument("--others", action="store_true", help="the second set of tables")
    parser.add_argument("--fold", type=int, default=4, choices=range(5), help="which rows test")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()

    print(f"LightGBM {version('lightgbm')}\n")
    print("| Table | Linear | Search | LightGBM | Loss ratio | Seconds | Time ratio |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    ratios = []
    for name in arguments.only or (OTHERS if arguments.others else SUITE):
        result = compare((SUITE | OTHERS)[name], arguments.data, arguments.fold, arguments.seed)
        ratios.append(result.ratio)
        losses = " | ".join(f"{trial.loss:,.5g}" for trial in result)
        times = f"{result.search.seconds:.1f} | {result.search.seconds / result.trees.seconds:.1f}"
        print(f"| {name} | {losses} | {result.ratio:.3f} | {times} |", flush=True)
    print(f"\nLoss ratio: geometric mean {geometric_mean(ratios):.3f}, worst {max(ratios):.3f}")


if __name__ == "__main__":
    main()
