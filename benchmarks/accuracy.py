"""Test loss and time of the feature search, beside boosted trees and other readable models.

    python -m benchmarks.accuracy [DATA_FOLDER] [--suite NAME ...] [--only TABLE ...] [--rerun]

The suites `ten` and `twenty` ask for that many effects, and `scorecards` for ten banded columns.
Every fifth row is the test set, and the loss is RMSE or log loss. Peers run at their defaults, and
their losses are kept in peers.json. `--rerun` fits them again, which also gives the ratio of times:
Slopewise's whole job over the peer's fit, both from typed columns in memory.
"""

import argparse
import csv
import json
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from slopewise.engine.data.table import Floats, Frame, MemoryTable
from slopewise.engine.model import Model, Size
from slopewise.engine.spec import Features, Spec, Validation
from slopewise.engine.train import train
from slopewise.tables.ingest import ingest
from slopewise.tables.parquet import ParquetTable
from tests.data import PUBLIC_DATA

PEERS = Path(__file__).with_name("peers.json")
SMALL_ROWS = 10_000
SCORECARDS = ("telco", "bank", "adult", "credit_g", "bank_churn", "online_shoppers")


class Problem(NamedTuple):
    table: MemoryTable
    test: Frame
    target: str
    is_classes: bool


# Gives rows × classes of probabilities, or a value by row.
Predictor = Callable[[Frame], Floats]
Learner = Callable[[Problem], Predictor]


@dataclass(frozen=True)
class Case:
    file: str
    target: str
    left_out: tuple[str, ...] = ()
    has_numbered_classes: bool = False

    def load(self, folder: Path) -> Problem:
        with TemporaryDirectory() as scratch:
            parquet = Path(scratch) / "table.parquet"
            info = ingest(folder / self.file, parquet)
            types = {c.name: c.type for c in info.columns if c.name not in self.left_out}
            frame = ParquetTable(str(parquet), info).read(list(types), 0, info.rows)
        known, tested = ~frame.is_missing(self.target), np.arange(frame.rows) % 5 == 4
        table = MemoryTable.of(frame.take(known & ~tested), types)
        is_classes = self.has_numbered_classes or self.target in frame.levels
        return Problem(table, frame.take(known & tested), self.target, is_classes)


EVERYDAY = {
    "adult": Case("tables/adult.data", "column_15"),
    "telco": Case("tables/Telco-Customer-Churn.csv", "Churn", ("customerID",)),
    "bank": Case("tables/bank.csv", "y"),
    "california": Case("tables/california_housing.csv", "median_house_value"),
    "diamonds": Case("tables/diamonds.csv", "price"),
    "bike": Case("tables/bike_hour.csv", "cnt", ("instant", "dteday", "casual", "registered")),
    "insurance": Case("tables/insurance.csv", "charges"),
    "wine": Case("tables/winequality-white.csv", "quality"),
}


def harder(folder: Path, most_rows: float = np.inf) -> dict[str, Case]:
    with (folder / "accuracy" / "index.csv").open() as index:
        entries = [entry for entry in csv.DictReader(index) if int(entry["rows"]) < most_rows]
    return {
        e["name"]: Case(f"accuracy/{e['name']}.csv.gz", e["target"], (), e["task"] != "regression")
        for e in entries
    }


def million(rows: int = 1_000_000) -> Problem:
    """Curves, pairs and triples among 12 numbers and 2 categories, under noise of variance 1."""
    random, count = np.random.default_rng(0), rows + rows // 4
    x, (shop, plan) = random.normal(size=(12, count)), random.integers([[20], [4]], size=(2, count))
    by_shop, by_both = random.normal(size=20), random.normal(size=(20, 4))
    y = (
        np.sin(2 * x[0])
        + 0.5 * x[1] * x[2]
        + np.abs(x[3]) * np.tanh(x[4])
        + 1.5 * ((x[5] > 0.5) & (x[6] < 0) & (plan == 1))
        + 0.5 * by_shop[shop] * np.tanh(x[7])
        + 0.2 * by_both[shop, plan]
        + 0.1 * np.sign(x[8] * x[9])
        + random.normal(size=count)
    )
    values = {f"x{index}": column for index, column in enumerate(x)}
    levels = {"shop": tuple(f"s{code:02}" for code in range(20)), "plan": tuple("abcd")}
    frame = Frame(count, values | {"shop": shop, "plan": plan, "y": y}, levels)
    return Problem(
        MemoryTable.of(frame.take(slice(rows))), frame.take(slice(rows, None)), "y", False
    )


@dataclass(frozen=True)
class Searched:
    model: Model

    def __call__(self, frame: Frame) -> Floats:
        answer = self.model.probabilities if self.model.classes else self.model.answers
        return np.asarray(answer(self.model.scores(frame)))


def slopewise(problem: Problem, **features: Any) -> Searched:
    spec = Spec(
        target=problem.target,
        task="classification" if problem.is_classes else "regression",
        features=Features(search=True, **features),
        validation=Validation(method="cv"),
    )
    return Searched(train(spec, problem.table))


def catboost(problem: Problem) -> Predictor:
    from catboost import CatBoostClassifier, CatBoostRegressor

    categories = [name for name in problem.test.levels if name != problem.target]
    kind = CatBoostClassifier if problem.is_classes else CatBoostRegressor
    return _fitted(kind(cat_features=categories, verbose=0, allow_writing_files=False), problem)


def lightgbm(problem: Problem) -> Predictor:
    from lightgbm import LGBMClassifier, LGBMRegressor

    return _fitted((LGBMClassifier if problem.is_classes else LGBMRegressor)(verbose=-1), problem)


def ebm(problem: Problem) -> Predictor:
    from interpret.glassbox import ExplainableBoostingClassifier, ExplainableBoostingRegressor

    kind = ExplainableBoostingClassifier if problem.is_classes else ExplainableBoostingRegressor
    return _fitted(kind(n_jobs=-1), problem)


def optbinning(problem: Problem) -> Predictor:
    from optbinning import BinningProcess, Scorecard
    from sklearn.linear_model import LogisticRegression

    names = [name for name in problem.test.values if name != problem.target]
    categories = [name for name in names if name in problem.test.levels]
    bins = BinningProcess(names, categorical_variables=categories, max_n_bins=8)
    return _fitted(Scorecard(bins, LogisticRegression()), problem)


def _fitted(model: Any, problem: Problem) -> Predictor:
    def inputs(frame: Frame) -> pd.DataFrame:
        columns = {name: values for name, values in frame.values.items() if name != problem.target}
        for name in columns.keys() & frame.levels.keys():
            labels = [*frame.levels[name], "(missing)"]
            columns[name] = pd.Categorical.from_codes(columns[name] % len(labels), labels)
        return pd.DataFrame(columns)

    model.fit(inputs(problem.table.frame), problem.table.frame.values[problem.target])
    predict = model.predict_proba if problem.is_classes else model.predict
    return lambda frame: np.asarray(predict(inputs(frame)))


class Suite(NamedTuple):
    problems: Mapping[str, Callable[[], Problem]]
    peer: Learner
    ours: Callable[[Problem], Searched] = slopewise


def suites(folder: Path) -> dict[str, Suite]:
    def loaders(cases: Mapping[str, Case]) -> dict[str, Callable[[], Problem]]:
        return {name: partial(case.load, folder) for name, case in cases.items()}

    return {
        "harder": Suite(loaders(harder(folder)), catboost),
        "everyday": Suite(loaders(EVERYDAY), lightgbm),
        "pairs": Suite(
            loaders(harder(folder, SMALL_ROWS)), ebm, partial(slopewise, search_order=2)
        ),
        "ten": Suite(loaders(EVERYDAY), lightgbm, partial(slopewise, search_effects=10)),
        "twenty": Suite(loaders(EVERYDAY), lightgbm, partial(slopewise, search_effects=20)),
        "scorecards": Suite(
            loaders({name: (EVERYDAY | harder(folder))[name] for name in SCORECARDS}),
            optbinning,
            partial(slopewise, search_bands=True, search_order=1, search_effects=10),
        ),
        "million": Suite({"million": million}, catboost),
    }


def measure(learn: Learner, problem: Problem) -> tuple[float, float, Predictor]:
    """Returns the test loss, the seconds that learning took, and what was learned."""
    start = time.perf_counter()
    predict = learn(problem)
    seconds = time.perf_counter() - start
    predicted, actual = predict(problem.test), problem.test.values[problem.target]
    if not problem.is_classes:
        return float(np.sqrt(np.mean((predicted - actual) ** 2))), seconds, predict
    classes = np.unique(problem.table.frame.values[problem.target]).searchsorted(actual)
    return float(-np.log(predicted[np.arange(len(actual)), classes]).mean()), seconds, predict


class Comparison(NamedTuple):
    table: str
    loss: float
    peer_loss: float
    seconds: float
    peer_seconds: float | None
    size: Size


def compare(
    suite: Suite, only: list[str] | None = None, *, rerun: bool = False
) -> Iterator[Comparison]:
    """A peer is fitted, and its loss stored, if it has none or `rerun` is set."""
    for name in (name for name in suite.problems if not only or name in only):
        problem, stored, peer_seconds = suite.problems[name](), json.loads(PEERS.read_text()), None
        losses = stored.setdefault(suite.peer.__name__, {})
        if rerun or name not in losses:
            loss, peer_seconds, _ = measure(suite.peer, problem)
            losses[name] = float(f"{loss:.5g}")
            PEERS.write_text(json.dumps(stored, indent=2, sort_keys=True) + "\n")
        loss, seconds, searched = measure(suite.ours, problem)
        assert isinstance(searched, Searched)
        [size] = (size for size in searched.model.sizes if size.chosen)
        yield Comparison(name, loss, losses[name], seconds, peer_seconds, size)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", nargs="?", type=Path, default=PUBLIC_DATA, help="holds tables/")
    parser.add_argument("--suite", nargs="+", help="by default, all of them")
    parser.add_argument("--only", nargs="+", metavar="TABLE")
    parser.add_argument("--rerun", action="store_true", help="fit and time the peers again")
    arguments = parser.parse_args()

    for title, suite in suites(arguments.data).items():
        if arguments.suite and title not in arguments.suite:
            continue
        print(f"\n| {title} | Search | {suite.peer.__name__} | Loss ratio ", end="")
        print("| Seconds | Time ratio | Effects | Lines |\n|---" + "|--:" * 7 + "|")
        ratios: dict[str, list[float]] = {"Loss": [], "Time": []}
        for name, loss, theirs, seconds, taken, size in compare(
            suite, arguments.only, rerun=arguments.rerun
        ):
            ratios["Loss"].append(loss / theirs)
            ratios["Time"] += [seconds / taken] if taken else []
            times = f"{seconds:.1f} | {f'{seconds / taken:.2f}' if taken else ''}"
            print(
                f"| {name} | {loss:,.5g} | {theirs:,.5g} | {loss / theirs:.3f} | {times} "
                f"| {size.effects} | {size.lines} |",
                flush=True,
            )
        for kind, found in ratios.items():
            if found:
                mean = geometric_mean(found)
                print(f"{kind} ratio: geometric mean {mean:.3f}, worst {max(found):.3f}")


if __name__ == "__main__":
    main()
