"""How well the search recovers a known truth from among irrelevant and correlated columns.

    python -m benchmarks.planted [--seeds N] [--only TRUTH ...]

Each table has 2,000 rows and noise of variance 1. The distance is the RMSE between the model and
the truth, on new rows.
"""

import argparse
from collections.abc import Callable, Mapping
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from slopewise.engine.data.table import Floats, Frame, MemoryTable
from slopewise.engine.spec import Features, Spec
from slopewise.engine.train import train

ROWS, TEST_ROWS = 2_000, 5_000


class Truth(NamedTuple):
    function: Callable[[Mapping[str, Any]], Floats]
    columns: tuple[str, ...]
    effects: int = 1
    numbers: int = 10


def _wave_and_product(x: Mapping[str, Any]) -> Floats:
    return np.sin(2 * x["x0"]) + x["x1"] * x["x2"]


TRUTHS = {
    "step": Truth(lambda x: 2.0 * (x["x0"] >= 0.37), ("x0",)),
    "hinge": Truth(lambda x: 2 * (x["x0"] - 0.3).clip(min=0), ("x0",)),
    "curve": Truth(lambda x: 1.5 * np.sin(2 * x["x0"]), ("x0",)),
    "product": Truth(lambda x: x["x0"] * x["x1"], ("x0", "x1")),
    "three-way rule": Truth(
        lambda x: 3.0 * ((x["x0"] > 0) & (x["x1"] < 0.5) & (x["kind"] == 1)), ("x0", "x1", "kind")
    ),
    "slope by level": Truth(lambda x: x["x0"] * np.array([-1, 0.5, 2])[x["kind"]], ("x0", "kind")),
    "10 columns": Truth(_wave_and_product, ("x0", "x1", "x2"), effects=2),
    "500 columns": Truth(_wave_and_product, ("x0", "x1", "x2"), effects=2, numbers=500),
}


class Recovery(NamedTuple):
    effects: int
    lines: int
    irrelevant: set[str]
    distance: float


def recover(truth: Truth, seed: int) -> Recovery:
    """x3, x4 and x5 are noisy copies of x0, x1 and x2, with a correlation of 0.7."""
    random, rows = np.random.default_rng(seed), ROWS + TEST_ROWS
    numbers = random.normal(size=(truth.numbers, rows))
    numbers[3:6] = 0.7 * numbers[:3] + 0.51**0.5 * numbers[3:6]
    values: dict[str, Any] = {f"x{index}": column for index, column in enumerate(numbers)}
    values |= {"kind": random.integers(3, size=rows), "shop": random.integers(6, size=rows)}
    mean = truth.function(values)
    levels = {"kind": tuple("abc"), "shop": tuple("uvwxyz")}
    frame = Frame(rows, values | {"y": mean + random.normal(size=rows)}, levels)
    spec = Spec(target="y", features=Features(search=True))
    model = train(spec, MemoryTable.of(frame.take(slice(ROWS))))
    errors = model.answers(model.scores(frame.take(slice(ROWS, None)))) - mean[ROWS:]
    used = {column.name for column in model.inputs if column.used}
    [size] = (size for size in model.sizes if size.chosen)
    distance = float(np.sqrt(np.mean(errors**2)))
    return Recovery(size.effects, size.lines, used - set(truth.columns), distance)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--only", nargs="+", choices=list(TRUTHS), default=list(TRUTHS))
    arguments = parser.parse_args()
    print("| Truth | Its effects | Most found | Mean lines | With an idle column | Distance |")
    print("|---|--:|--:|--:|--:|--:|")
    for name in arguments.only:
        found = [recover(TRUTHS[name], seed) for seed in range(arguments.seeds)]
        effects, lines, irrelevant, distances = zip(*found, strict=True)
        print(
            f"| {name} | {TRUTHS[name].effects} | {max(effects)} | {fmean(lines):.0f} "
            f"| {sum(map(bool, irrelevant))} of {len(found)} | {fmean(distances):.3f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
