"""Test loss, training time and one-row rate on text, beside scikit-learn's TF-IDF pipelines.

    python -m benchmarks.text [--only NAME ...] [--alone] [--growth] [--cpu]

Every fifth row is the test set. Slopewise starts from the CSV file, is given only the target, and
ends with the model as JSON. A peer starts from lists in memory, and is a vectoriser with
LogisticRegressionCV. Times are compared with the quickest peer whose loss is within 2% of ours or,
if none is, with the most accurate. Each side first runs once on a few rows, untimed.
"""

import argparse
import time
import tracemalloc
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import geometric_mean
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline, make_union

from slopewise.engine.prediction.predictor import Options, Predictor
from slopewise.engine.spec import Spec
from slopewise.engine.train import train
from slopewise.tables.ingest import ingest
from slopewise.tables.parquet import ParquetTable
from slopewise.tables.rows import RowReader
from tests.data import PUBLIC_DATA

WORDS = {"ngram_range": (1, 2), "min_df": 2, "sublinear_tf": True}
CHARACTERS = WORDS | {"analyzer": "char_wb", "ngram_range": (1, 4)}
PEERS = {"words": [WORDS], "characters": [CHARACTERS], "both": [WORDS, CHARACTERS]}
EQUAL_LOSS = 1.02
SINGLE_ROWS = 300
WARM_UP_ROWS = 60

Clock = Callable[[], float]


class Result(NamedTuple):
    loss: float
    seconds: float
    rows_per_second: float


def rate(predict: Callable[[Any], object], rows: Sequence[Any], clock: Clock) -> float:
    started = clock()
    for row in rows[:SINGLE_ROWS]:
        predict([row])
    return SINGLE_ROWS / (clock() - started)


def run_slopewise(training: pl.DataFrame, test: pl.DataFrame, target: str, clock: Clock) -> Result:
    with TemporaryDirectory() as folder:
        original, stored = Path(folder, "table.csv"), Path(folder, "table.parquet")
        training.write_csv(original)
        started = clock()
        table = ParquetTable(str(stored), ingest(original, stored))
        model = train(Spec(target=target), table)
        model.model_dump_json()
        seconds = clock() - started
    predictor, rows = Predictor(model), test.to_dicts()
    reader = RowReader(table.info.schema, predictor.columns)
    answers = predictor.predict(reader.read(rows)[0], Options())
    actual = [list(answers.classes).index(label) for label in test[target]]
    loss = log_loss(actual, answers.probabilities, labels=range(len(answers.classes)))
    one = rate(lambda rows: predictor.answer([reader.read_one(rows[0])[0]], Options()), rows, clock)
    return Result(loss, seconds, one)


def run_peer(
    peer: str, training: pl.DataFrame, test: pl.DataFrame, case: dict[str, Any], clock: Clock
) -> Result:
    parts = [TfidfVectorizer(**options) for options in PEERS[peer]]
    vectoriser = make_union(*parts) if parts[1:] else parts[0]
    pipeline = make_pipeline(vectoriser, LogisticRegressionCV(scoring="neg_log_loss"))
    texts, unseen = training[case["text"]].to_list(), test[case["text"]].to_list()
    started = clock()
    with warnings.catch_warnings(action="ignore"):
        pipeline.fit(texts, training[case["target"]].to_list())
    seconds = clock() - started
    loss = log_loss(test[case["target"]].to_list(), pipeline.predict_proba(unseen))
    return Result(loss, seconds, rate(pipeline.predict_proba, unseen, clock))


def parts_of(name: str) -> tuple[pl.DataFrame, pl.DataFrame]:
    table = pl.read_csv(PUBLIC_DATA / "text" / f"{name}.csv.gz", infer_schema=False)
    is_test = pl.Series(np.arange(table.height) % 5 == 4)
    return table.filter(~is_test), table.filter(is_test)


def warm_up(case: dict[str, Any], peers: Sequence[str], clock: Clock) -> None:
    """So that the first table does not pay for what each side loads once in a process."""
    rows = parts_of(case["name"])[0].head(WARM_UP_ROWS)
    rows = rows.with_columns(pl.Series(case["target"], ["a", "b"] * (WARM_UP_ROWS // 2)))
    run_slopewise(rows, rows, case["target"], clock)
    for peer in peers:
        run_peer(peer, rows, rows, case, clock)


def compare(cases: Sequence[dict[str, Any]], peers: Sequence[str], clock: Clock) -> None:
    ratios: dict[str, list[float]] = {"loss": [], "job": [], "one row": []}
    warm_up(cases[0], peers, clock)
    for case in cases:
        training, test = parts_of(case["name"])
        ours = run_slopewise(training, test, case["target"], clock)
        theirs = {peer: run_peer(peer, training, test, case, clock) for peer in peers}
        for name, result in {"slopewise": ours, **theirs}.items():
            figures = "loss {:.4f}  {:6.1f} s  {:6,.0f} rows/s".format(*result)
            print(f"{case['name']:18}{name:12}{figures}", flush=True)
        ratios["loss"].append(ours.loss / min(case["tfidf_words"], case["tfidf_characters"]))
        if theirs:
            bar = max(EQUAL_LOSS * ours.loss, min(result.loss for result in theirs.values()))
            rival = min((r for r in theirs.values() if r.loss <= bar), key=lambda r: r.seconds)
            ratios["job"].append(rival.seconds / ours.seconds)
            ratios["one row"].append(ours.rows_per_second / rival.rows_per_second)
    for name, found in ratios.items():
        if found:
            each = ", ".join(f"{ratio:.3f}" for ratio in found)
            print(f"{name}: {each}; geometric mean {geometric_mean(found):.3f}")


def growth(case: dict[str, Any], clock: Clock) -> None:
    """Time, and the peak of what Python and numpy allocate, on a tenth of the rows and on all."""
    training, test = parts_of(case["name"])
    figures = []
    for rows in (training.head(training.height // 10), training):
        seconds = run_slopewise(rows, test, case["target"], clock).seconds
        tracemalloc.start()
        run_slopewise(rows, test.head(SINGLE_ROWS), case["target"], clock)
        figures.append((seconds, tracemalloc.get_traced_memory()[1]))
        tracemalloc.stop()
    slower, larger = np.divide(*figures[::-1])
    print(f"{case['name']}, ten times the rows: {slower:.1f} × the time, {larger:.1f} × the memory")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", metavar="NAME")
    parser.add_argument("--alone", action="store_true", help="run no peers")
    parser.add_argument("--growth", action="store_true", help="compare with a tenth of the rows")
    parser.add_argument("--cpu", action="store_true", help="count processor time")
    asked = parser.parse_args()
    clock = time.process_time if asked.cpu else time.perf_counter
    cases = pl.read_csv(PUBLIC_DATA / "text" / "index.csv").to_dicts()
    cases = [case for case in cases if not asked.only or case["name"] in asked.only]
    for case in cases if asked.growth else ():
        growth(case, clock)
    if not asked.growth:
        compare(cases, [] if asked.alone else list(PEERS), clock)


if __name__ == "__main__":
    main()
