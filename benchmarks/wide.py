"""The default job on thirty ordinary tables, beside a scikit-learn pipeline.

    python -m benchmarks.wide [DATA_FOLDER] [--only TABLE ...] [--skip TABLE ...] [--time]

A job is given only its target. The last fifth of each table is the test set, and the loss is RMSE
or log loss. The pipeline imputes means, scales numbers, codes categories one-hot, reads text as
TF-IDF of words and pairs, and tunes a ridge or a logistic regression over ten strengths on five
shuffled folds. Its losses are in the suite's index. `--time` fits it again, and compares the times
of both from columns that are already typed.
"""

import argparse
import csv
import gzip
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from statistics import geometric_mean
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

from slopewise.engine.data.table import Frame
from slopewise.engine.data.target import label_text
from slopewise.engine.model import Model
from slopewise.engine.spec import Spec
from slopewise.engine.train import train
from slopewise.tables.ingest import ingest
from slopewise.tables.options import ReadOptions
from slopewise.tables.parquet import ParquetTable
from tests.data import PUBLIC_DATA

# The pipeline's quicker fits are mostly overhead, so the mean of speeds leaves them out.
SLOW_PEER_SECONDS = 0.3


class Case(NamedTuple):
    table: ParquetTable
    test: Frame
    target: str


def load(folder: Path, name: str, target: str, scratch: Path) -> Case:
    """Reads the training rows as an upload of them alone is read, and the rest by their types."""
    with gzip.open(folder / f"{name}.csv.gz", "rt", newline="") as file:
        header, *rows = csv.reader(file)
    cut = int(0.8 * len(rows))

    def read(part: str, own: list[list[str]], options: ReadOptions) -> ParquetTable:
        with (path := scratch / f"{name}-{part}.csv").open("w", newline="") as file:
            csv.writer(file).writerows([header, *own])
        parquet = path.with_suffix(".parquet")
        return ParquetTable(str(parquet), ingest(path, parquet, options))

    table = read("train", rows[:cut], ReadOptions())
    types = {column.name: column.type for column in table.columns}
    test = read("all", rows, ReadOptions(types=types)).read(list(types), cut, len(rows))
    return Case(table, test.take(~test.is_missing(target)), target)


def loss_of(model: Model, test: Frame) -> float:
    scores = model.scores(test)
    if model.classes is None:
        return float(np.sqrt(np.mean((model.answers(scores) - test.values[model.target]) ** 2)))
    places = {label_text(label): place for place, label in enumerate(model.classes)}
    # A class that training never saw gets the last column, whose probability is 0.
    probabilities = np.pad(model.probabilities(scores), ((0, 0), (0, 1)))
    actual = [places.get(label, -1) for label in test.texts(model.target)]
    return float(-np.log(probabilities[np.arange(test.rows), actual].clip(min=1e-15)).mean())


def excess_zeros(model: Model, test: Frame) -> float:
    """The share of rows that are predicted 0, less the share that are 0."""
    if model.classes is not None:
        return 0
    predicted = model.answers(model.scores(test))
    return float(np.mean(predicted == 0) - np.mean(test.values[model.target] == 0))


def peer(case: Case, model: Model) -> Callable[[], Any]:
    """Returns the fit to time. It reads as text the same columns that the model does."""
    import pandas as pd
    from sklearn.compose import make_column_transformer
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.impute import SimpleImputer
    from sklearn.linear_model import LogisticRegressionCV, Ridge
    from sklearn.model_selection import GridSearchCV, KFold
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    frame = case.table.read([column.name for column in case.table.columns], 0, case.table.rows)
    frame = frame.take(~frame.is_missing(case.target))
    inputs = pd.DataFrame(
        {
            name: pd.Series(frame.texts(name)).fillna("") if name in frame.levels else values
            for name, values in frame.values.items()
        }
    )
    targets = inputs.pop(case.target)
    texts = [column.name for column in model.inputs if column.text]
    numbers = [name for name in inputs if name not in frame.levels]
    categories = [name for name in inputs if name not in (*numbers, *texts)]
    encoder = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), numbers),
        (OneHotEncoder(handle_unknown="ignore"), categories),
        *((TfidfVectorizer(ngram_range=(1, 2)), name) for name in texts),
    )
    folds = KFold(5, shuffle=True, random_state=0)
    if model.classes is None:
        estimator = GridSearchCV(Ridge(), {"alpha": np.logspace(-3, 4, 10)}, cv=folds)
    else:
        estimator = LogisticRegressionCV(Cs=10, cv=folds, scoring="neg_log_loss")
    return lambda: make_pipeline(encoder, estimator).fit(inputs, targets)


def timed(work: Callable[[], Any], clock: Callable[[], float]) -> tuple[Any, float]:
    started = clock()
    return work(), clock() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", nargs="?", type=Path, default=PUBLIC_DATA, help="holds wide/")
    parser.add_argument("--only", nargs="+", metavar="TABLE")
    parser.add_argument("--skip", nargs="+", metavar="TABLE", default=[])
    parser.add_argument("--time", action="store_true", help="fit the pipeline too, for its time")
    parser.add_argument("--processor", action="store_true", help="count processor time, not wall")
    options = parser.parse_args()
    folder, clock = (
        options.data / "wide",
        time.process_time if options.processor else time.monotonic,
    )
    with (folder / "index.csv").open() as index:
        entries = [e for e in csv.DictReader(index) if e["name"] in (options.only or [e["name"]])]
    warnings.filterwarnings("ignore", module="sklearn")
    headings = ["Table", "Link", "Loss", "Over scikit-learn", "Excess zeros", "Seconds"]
    headings += ["Its seconds", "Speed"] if options.time else []
    print(f"| {' | '.join(headings)} |\n|---|---|{'--:|' * (len(headings) - 2)}")
    ratios, speeds, scratch = [], [], TemporaryDirectory()
    for entry in (entry for entry in entries if entry["name"] not in options.skip):
        case = load(folder, entry["name"], entry["target"], Path(scratch.name))
        model, seconds = timed(lambda c=case: train(Spec(target=c.target), c.table), clock)
        loss = loss_of(model, case.test)
        ratios.append(loss / float(entry["scikit_learn"]))
        cells = [entry["name"], model.response.link, f"{loss:,.5g}", f"{ratios[-1]:.3f}"]
        cells += [f"{max(excess_zeros(model, case.test), 0):.1%}", f"{seconds:.2f}"]
        if options.time:
            _, theirs = timed(peer(case, model), clock)
            cells += [f"{theirs:.2f}", f"{theirs / seconds:.2f}×"]
            speeds += [theirs / seconds] if theirs >= SLOW_PEER_SECONDS else []
        print(f"| {' | '.join(cells)} |", flush=True)
    scratch.cleanup()
    print(
        f"\nLoss over scikit-learn's on {len(ratios)} tables: {geometric_mean(ratios):.3f} as a "
        f"geometric mean, and {max(ratios):.3f} at worst."
    )
    if speeds:
        print(
            f"Speed on the {len(speeds)} where it takes {SLOW_PEER_SECONDS} s or more: "
            f"{geometric_mean(speeds):.2f}× as a geometric mean, and {min(speeds):.2f}× at worst."
        )


if __name__ == "__main__":
    main()
