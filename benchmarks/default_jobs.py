"""Whole jobs with nothing but a target, and a Poisson job, beside scikit-learn and glum.

A peer's time includes reading the same Parquet file, scaling and one-hot coding.
"""

import argparse
import warnings
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
from glum import GeneralizedLinearRegressor
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from benchmarks.speed import Bench
from benchmarks.workloads import STRENGTH, numbers
from tests.data import PUBLIC_DATA
from tests.service import Service

LEVELS = (4, 12, 30)


def mixed(rows: int, classes: int) -> pl.DataFrame:
    """Fourteen correlated numbers in assorted units, and three categories."""
    random = np.random.default_rng(1)
    table = numbers(14, likeness=0.5)(rows).drop("y")
    x = StandardScaler().fit_transform(table.to_numpy())
    scores = x @ random.normal(0, 0.3, (14, classes)) + random.gumbel(size=(rows, classes))
    for index, levels in enumerate(LEVELS):
        codes = (levels * random.random(rows) ** 2).astype(int)
        scores += random.normal(0, 0.4, (levels, classes))[codes]
        table = table.with_columns(pl.Series(f"c{index}", [f"v{code}" for code in codes]))
    return table.with_columns(pl.Series("y", [f"k{code}" for code in scores.argmax(axis=1)]))


def scikit_learn(path: Path, estimator: Any) -> Any:
    table = pd.read_parquet(path)
    encoder = make_column_transformer(
        (StandardScaler(), make_column_selector(dtype_include="number")), remainder=OneHotEncoder()
    )
    return make_pipeline(encoder, estimator).fit(table.drop(columns="y"), table["y"])


def glum(path: Path) -> Any:
    table = pd.read_parquet(path)
    claims, exposure = table.pop("y"), table.pop("Exposure")
    table = table.astype(dict.fromkeys(table.select_dtypes(exclude="number"), "category"))
    model = GeneralizedLinearRegressor(family="poisson", alpha=STRENGTH, scale_predictors=True)
    return model.fit(table, claims, offset=np.log(exposure))


def race(
    bench: Bench, title: str, table: pl.DataFrame, spec: dict[str, Any], peer: Callable[[Path], Any]
) -> None:
    table.write_parquet(path := bench.folder / "table.parquet")
    with bench.uploaded(path) as dataset:
        ours, _ = bench.job(dataset, spec)
    theirs, _ = bench.best(lambda: peer(path))
    print(f"| {title} | {ours:.2f} s | {theirs:.2f} s | {theirs / ours:.1f}× |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=3)
    rounds = parser.parse_args().rounds
    warnings.simplefilter("ignore", FutureWarning)
    motor = pl.read_csv(PUBLIC_DATA / "claims" / "french_motor.csv.gz", infer_schema_length=None)
    motor = motor.drop("ClaimAmount", strict=False).rename({"ClaimNb": "y"})
    poisson = {
        "exposure_column": "Exposure",
        "penalty": {"strength": STRENGTH},
        "validation": {"method": "none"},
    }
    print("| Work | Whole job | Peer | Speed |\n|---|--:|--:|--:|")
    with TemporaryDirectory() as folder, closing(Service(Path(folder))) as service:
        bench = Bench(service.start(), Path(folder), rounds, 1)
        race(
            bench,
            "Two classes, 100k mixed rows, against `LogisticRegressionCV`",
            mixed(100_000, 2),
            {},
            lambda path: scikit_learn(path, LogisticRegressionCV(scoring="neg_log_loss")),
        )
        race(
            bench,
            "20 classes, against one `LogisticRegression` fit",
            mixed(100_000, 20),
            {},
            lambda path: scikit_learn(path, LogisticRegression(max_iter=1_000)),
        )
        race(bench, "Poisson at a fixed strength, French motor, against glum", motor, poisson, glum)
        mixed(1_000_000, 2).write_parquet(path := bench.folder / "table.parquet")
        with bench.uploaded(path) as dataset:
            model = service.train(dataset, "y", executor="stream")
        print(f"\nPasses for a streamed default classifier on 1M rows: {model['fit']['passes']}")


if __name__ == "__main__":
    main()
