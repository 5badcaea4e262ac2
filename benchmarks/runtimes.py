"""Time an estimator's fit beside LogisticRegressionCV, and its ONNX graph beside skl2onnx's.

    python -m benchmarks.runtimes [--seconds 1] [--cpu]

Both sides take turns in one process, and each figure is the median turn. Both graphs run on one
thread, and their answers are checked against their estimators'.
"""

import argparse
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from statistics import median
from typing import Any

import numpy as np
import onnxruntime
import pandas as pd
from skl2onnx import to_onnx
from sklearn.base import is_classifier
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV, Ridge
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from benchmarks.scoring import CATEGORIES, NUMBERS, made_up_table
from slopewise.sklearn import SlopewiseClassifier, SlopewiseRegressor

FITTED_ROWS, SCORED_ROWS = 1_000, 100_000
TABLES = {"14 numbers and 3 categories": [*NUMBERS, *CATEGORIES], "14 numbers": NUMBERS}

Work = Callable[[], object]
Case = tuple[str, Work, Work]


def pipeline(inputs: pd.DataFrame, last: Any) -> Pipeline:
    categories = [name for name in inputs if name in CATEGORIES]
    encoder = make_column_transformer(
        (StandardScaler(), NUMBERS), (OneHotEncoder(handle_unknown="ignore"), categories)
    )
    return make_pipeline(encoder, last)


def scorer(graph: bytes, estimator: Any, inputs: Any, tolerance: float) -> Work:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(graph, options)
    feeds = {
        given.name: np.ascontiguousarray(inputs if given.name == "X" else inputs[[given.name]])
        for given in session.get_inputs()
    }
    expected = getattr(estimator, "predict_proba", estimator.predict)(inputs)
    answers = session.run(None, feeds)[-1]
    np.testing.assert_allclose(answers.ravel(), expected.ravel(), rtol=0, atol=tolerance)
    return partial(session.run, None, feeds)


def cases(table: pd.DataFrame, columns: list[str]) -> Iterator[Case]:
    inputs, y = table[columns][:FITTED_ROWS], table["y"][:FITTED_ROWS]
    ours, tuned = SlopewiseClassifier(), LogisticRegressionCV()
    # With nothing to encode, the peer is spared its pipeline.
    peer = tuned if columns == NUMBERS else pipeline(inputs, tuned)
    yield f"Fit {FITTED_ROWS:,} rows", partial(ours.fit, inputs, y), partial(peer.fit, inputs, y)

    yield from graphs("classes", table[columns], y, ours, LogisticRegression())
    amounts = table[NUMBERS].sum(axis=1)[:FITTED_ROWS] + (y == "yes")
    yield from graphs("a number", table[columns], amounts, SlopewiseRegressor(), Ridge())


def graphs(task: str, table: pd.DataFrame, y: pd.Series, ours: Any, last: Any) -> Iterator[Case]:
    ours.fit(table[: len(y)], y)
    options = {"zipmap": False} if is_classifier(last) else None
    for precision in (np.float64, np.float32):
        typed = table.astype({name: precision if name in NUMBERS else object for name in table})
        peers = {"columns": (pipeline(table, last), typed)}
        if list(table) == NUMBERS:
            peers["one matrix"] = make_pipeline(StandardScaler(), last), typed.to_numpy()
        for form, (peer, given) in peers.items():
            theirs = to_onnx(peer.fit(given[: len(y)], y), given[:1], options=options)
            for count in (1, SCORED_ROWS):
                yield (
                    f"ONNX, {task}, N = {count:,}; the peer on {form} in {precision.__name__}",
                    scorer(ours.export("onnx"), ours, table[:count], 1e-9),
                    scorer(theirs.SerializeToString(), peer, given[:count], 1e-4),
                )


def medians(works: list[Work], seconds: float, clock: Callable[[], float]) -> list[float]:
    times: list[list[float]] = [[] for _ in works]
    while len(times[0]) < 5 or sum(map(sum, times)) < seconds:
        for work, own in zip(works, times, strict=True):
            started = clock()
            work()
            own.append(clock() - started)
    return list(map(median, times))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seconds", type=float, default=1, help="to spend on each comparison")
    parser.add_argument("--cpu", action="store_true", help="count processor time, not the wall's")
    arguments = parser.parse_args()
    clock = time.process_time if arguments.cpu else time.perf_counter
    onnxruntime.disable_telemetry_events()
    warnings.simplefilter("ignore", FutureWarning)  # LogisticRegressionCV's defaults will change.
    table = made_up_table(SCORED_ROWS).to_pandas()
    print("| Table | Work | Slopewise, ms | Peer, ms | Ratio |\n|---|---|--:|--:|--:|")
    for name, columns in TABLES.items():
        for work, *sides in cases(table, columns):
            ours, theirs = (1_000 * x for x in medians(sides, arguments.seconds, clock))
            print(f"| {name} | {work} | {ours:.3g} | {theirs:.3g} | {ours / theirs:.2f} |")


if __name__ == "__main__":
    main()
