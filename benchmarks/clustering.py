"""k-means beside scikit-learn: its speed, and the inertia that each search reaches.

    python -m benchmarks.clustering [--rows 200000] [--rounds 3] [--letters FILE] [--seeds 5]

Both sides start from the same array in memory, and standardise it.
"""

import argparse
import os
import time
from collections import defaultdict
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from statistics import mean, median
from typing import Any

import numpy as np
import polars as pl
from scipy.sparse import csr_array
from sklearn.cluster import KMeans
from sklearn.preprocessing import scale
from threadpoolctl import threadpool_limits

from slopewise.engine.clustering.lloyd import CentroidSearch
from slopewise.engine.clustering.points import Points
from slopewise.engine.data.table import Floats, Frame, MemoryTable
from slopewise.engine.objective.matrix import Matrix
from slopewise.engine.spec import Spec
from slopewise.engine.train import train
from tests.data import PUBLIC_DATA

COLUMNS, K, ITERATIONS = 20, 16, 50
LETTERS = 26


def table_of(rows: Floats) -> MemoryTable:
    return MemoryTable.of(Frame(len(rows), {f"x{i}": x.copy() for i, x in enumerate(rows.T)}))


def race(title: str, rounds: int, ours: Callable[[], float], theirs: Callable[[], float]) -> None:
    """Each side returns its inertia. They take turns, and the ratios are medians."""
    times, inertias = [], []
    for _ in range(rounds):
        start = time.perf_counter()
        our_inertia, middle = ours(), time.perf_counter()
        inertias.append(our_inertia / theirs())
        times.append((middle - start) / (time.perf_counter() - middle))
    print(f"| {title} | {median(times):.2f} | {median(inertias):.5f} |")


def compare_speed(count: int, rounds: int) -> None:
    # More groups than clusters, and overlapping, so that Lloyd's algorithm has far to go.
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(4 * K, COLUMNS)) / 2
    rows = centres[rng.integers(4 * K, size=count)] + rng.normal(size=(count, COLUMNS))
    table = table_of(rows)

    def ours(restarts: int, **solver: Any) -> Callable[[], float]:
        spec = {"task": "clustering", "clusters": {"k": K, "restarts": restarts}, "solver": solver}
        return lambda: train(Spec.model_validate(spec), table).fit.cost

    def theirs(restarts: int, **options: Any) -> Callable[[], float]:
        peer = KMeans(K, n_init=restarts, random_state=0, **options)
        return lambda: float(peer.fit(scale(rows)).inertia_)

    print(f"\n{count:,} × {COLUMNS}, k = {K}, as ratios to scikit-learn\n")
    print("| Work | Time | Inertia |\n|---|--:|--:|")
    race(
        f"One start, {ITERATIONS} iterations over every row",
        rounds,
        ours(1, max_iterations=ITERATIONS, tolerance=0),
        theirs(1, max_iter=ITERATIONS, tol=0),
    )
    race("One start, to convergence", rounds, ours(1), theirs(1))
    race("Ten starts, to convergence", rounds, ours(10), theirs(10))


def compare_searches(letters: Path, seeds: int) -> None:
    rows = scale(pl.read_csv(letters).select(pl.selectors.numeric()).to_numpy().astype(float))
    matrix = Matrix(np.ascontiguousarray(rows.T), csr_array((len(rows), 0)))
    points = Points(matrix, np.ones(len(rows)), np.r_[0, np.ones(rows.shape[1])])
    results: dict[str, list[tuple[float, float]]] = defaultdict(list)
    for seed in range(seeds):
        breeding, restarting = (
            CentroidSearch(points, np.random.default_rng(seed)) for _ in range(2)
        )
        with threadpool_limits(1):
            bred, restarted = breeding.genetic(LETTERS, 10).inertia, np.inf
            while restarting.work < breeding.work:
                restarted = min(restarted, restarting.restarts(LETTERS, 1).inertia)
        peers = [KMeans(LETTERS, random_state=10 * seed + n).fit(rows) for n in range(10)]
        results["`genetic`"].append((bred, breeding.work / LETTERS))
        results["`restarts`, given as much work"].append((restarted, restarting.work / LETTERS))
        results["scikit-learn, best of ten"].append(
            (min(peer.inertia_ for peer in peers), sum(peer.n_iter_ for peer in peers))
        )
    print(f"\n{letters.name}, k = {LETTERS}, means over {seeds} seeds\n")
    print("| Search | Inertia | Lloyd iterations |\n|---|--:|--:|")
    for name, outcomes in results.items():
        inertia, work = map(mean, zip(*outcomes, strict=True))
        print(f"| {name} | {inertia:,.1f} | {work:,.0f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=200_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument(
        "--letters", type=Path, default=PUBLIC_DATA / "tables/letter_recognition.csv"
    )
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    packages = (f"{name} {version(name)}" for name in ("slopewise", "numpy", "scikit-learn"))
    print(f"{', '.join(packages)}; {os.cpu_count()} cores")
    if options.rounds:
        compare_speed(options.rows, options.rounds)
    if options.seeds:
        compare_searches(options.letters, options.seeds)


if __name__ == "__main__":
    main()
