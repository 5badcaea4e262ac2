"""Poisson deviance on French motor claims, beside LightGBM. Every fifth policy is the test set."""

import argparse
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from lightgbm import LGBMRegressor
from sklearn.metrics import mean_poisson_deviance

from slopewise.engine.data.table import Floats, Frame, MemoryTable
from slopewise.engine.spec import Spec
from slopewise.engine.train import train
from slopewise.tables.ingest import ingest
from slopewise.tables.parquet import ParquetTable
from tests.data import PUBLIC_DATA

TARGET, EXPOSURE, HELD = "ClaimNb", "Exposure", "BonusMalus"


def split(data: Path, fifth: int = 4) -> tuple[Frame, Frame]:
    """The rows to train on, and those whose index leaves this remainder by five."""
    with TemporaryDirectory() as scratch:
        parquet = Path(scratch) / "table.parquet"
        info = ingest(data / "claims" / "french_motor.csv.gz", parquet)
        table = ParquetTable(str(parquet), info)
        frame = table.read([column.name for column in table.columns], 0, table.rows)
    is_new = np.arange(frame.rows) % 5 == fifth
    return frame.take(~is_new), frame.take(is_new)


def slopewise(seen: Frame, new: Frame, *, search: bool, monotone: bool) -> Floats:
    features = {"search": search, "monotone": {HELD: "increasing"} if monotone else {}}
    spec = Spec(target=TARGET, exposure_column=EXPOSURE, features=features)
    model = train(spec, MemoryTable.of(seen))
    total = model.answers(model.scores(seen)).sum() / seen.values[TARGET].sum()
    assert abs(total - 1) < 1e-4, f"The predicted claims are {total} times the actual ones."
    return model.answers(model.scores(new))


def lightgbm(seen: Frame, new: Frame, *, monotone: bool) -> Floats:
    """At its defaults, on the rate weighted by the exposure."""
    names = [name for name in seen.values if name not in (TARGET, EXPOSURE)]

    def inputs(frame: Frame) -> pd.DataFrame:
        table = pd.DataFrame({name: frame.values[name] for name in names})
        return table.astype(dict.fromkeys(frame.levels, "category"))

    signs = [int(monotone and name == HELD) for name in names]
    trees = LGBMRegressor(objective="poisson", monotone_constraints=signs, verbose=-1)
    exposures = seen.values[EXPOSURE]
    trees.fit(inputs(seen), seen.values[TARGET] / exposures, sample_weight=exposures)
    return trees.predict(inputs(new)) * new.values[EXPOSURE]


MODELS = {
    "plain": lambda *rows, **held: slopewise(*rows, search=False, **held),
    "searched": lambda *rows, **held: slopewise(*rows, search=True, **held),
    "lightgbm": lightgbm,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path, default=PUBLIC_DATA, help="holds claims/")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--monotone", action="store_true", help=f"hold {HELD} increasing")
    parser.add_argument("--fifth", type=int, choices=range(5), default=4, help="the one to test on")
    options = parser.parse_args()
    seen, new = split(options.data, options.fifth)
    print("| Model | Test deviance | Processor seconds |\n|---|--:|--:|")
    for name in options.models:
        started = time.process_time()
        predicted = MODELS[name](seen, new, monotone=options.monotone)
        deviance = mean_poisson_deviance(new.values[TARGET], predicted)
        print(f"| {name} | {deviance:.5f} | {time.process_time() - started:.0f} |", flush=True)


if __name__ == "__main__":
    main()
