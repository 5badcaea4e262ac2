"""Training speed beside the fastest scikit-learn or glum solver that reaches the same cost.

    python -m benchmarks.speed [WORKLOAD ...] [--rounds 3] [--scale 1]

Every time is the best of the rounds. A whole job runs in a real service, from the POST to
`succeeded`; the peer reads the same Parquet file, scales or encodes it, and fits.
"""

import argparse
import os
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path
from statistics import geometric_mean
from tempfile import TemporaryDirectory
from threading import Event, Thread
from typing import Any

import numpy as np
import polars as pl
from sklearn.linear_model import Lasso
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from threadpoolctl import threadpool_limits

from benchmarks.workloads import STRENGTH, WORKLOADS, Workload
from slopewise.engine.data.blocks import LocalExecutor
from slopewise.engine.data.table import Floats
from slopewise.engine.fitting.fit import solve_as_asked
from slopewise.engine.fitting.problem import build_problem, encode_rows
from slopewise.engine.fitting.recipe import Job, Recipe
from slopewise.engine.fitting.tuning import tune
from slopewise.engine.monitor import SILENT
from slopewise.engine.spec import DEFAULT_LIMITS, Spec
from slopewise.tables.ingest import ingest
from slopewise.tables.parquet import ParquetTable
from tests.service import Service

GAP = 1e-6
TOLERANCES = (1e-2, 1e-3, 3e-4, 1e-4, 3e-5, 1e-5, 3e-6, 1e-6, 1e-7, 1e-8)
GD_ITERATIONS = 1_000
# The plain loop costs the same at every iteration, so it runs this many and is scaled up.
LOOP_ITERATIONS = 50


@dataclass(frozen=True)
class Bench:
    service: Service
    folder: Path
    rounds: int
    scale: float

    def best(self, work: Callable[[], Any]) -> tuple[float, Any]:
        return min((timed(work) for _ in range(self.rounds)), key=lambda pair: pair[0])

    def write(self, workload: Workload, share: float = 1) -> Path:
        path = self.folder / "table.parquet"
        table = workload.make(int(workload.rows * self.scale * share))
        table.write_parquet(path, compression="uncompressed")
        return path

    @contextmanager
    def uploaded(self, path: Path) -> Iterator[dict[str, Any]]:
        dataset = self.service.upload(path)
        yield dataset
        self.service.client.delete(f"/v1/datasets/{dataset['id']}")

    def job(self, dataset: dict[str, Any], spec: dict[str, Any]) -> tuple[float, dict[str, Any]]:
        service = self.service
        seconds, job = self.best(lambda: service.finish(service.start_job(dataset, "y", **spec)))
        assert job["status"] == "succeeded", job["error"]
        return seconds, job


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    time.sleep(0.3)  # For the last contestant's threads to stop spinning.
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def prepare(path: Path) -> tuple[Any, Any]:
    """What a peer does before it can fit."""
    table = pl.read_parquet(path)
    y, features = table["y"].to_numpy(), table.drop("y")
    if features.dtypes[0] == pl.String:
        # Polars makes the codes several times faster than the encoder would from text.
        codes = features.select(pl.all().cast(pl.Categorical).to_physical()).to_numpy()
        return OneHotEncoder().fit_transform(codes), y
    return StandardScaler(copy=False).fit_transform(features.to_numpy(writable=True)), y


def solver_alone(bench: Bench, workload: Workload, path: Path) -> tuple[float, Any]:
    """From rows already encoded in memory, as a peer's `fit` starts."""
    stored = bench.folder / "stored.parquet"
    table = ParquetTable(str(stored), ingest(path, stored))
    spec = Spec(target="y", **workload.spec)
    recipe = Recipe.as_asked(Job.of(spec, table, LocalExecutor(), DEFAULT_LIMITS))

    def fit() -> Any:
        problem = build_problem(recipe, encoded=encoded)
        return solve_as_asked(problem, tune(problem, recipe.split, lambda fraction: None), SILENT)

    with threadpool_limits(1, "blas"):
        encoded = encode_rows(recipe)
        return bench.best(fit)


def fastest_peer(
    bench: Bench, workload: Workload, x: Any, y: Any, strengths: Floats, optimum: float
) -> tuple[float, str, float]:
    """Each peer gets the loosest tolerance that is good enough. Also gives the lowest cost seen."""
    best, lowest = (np.inf, "none"), np.inf
    for name, peer in workload.peers.items():
        for tolerance in TOLERANCES:
            work = partial(peer(len(y), tolerance, strengths).fit, x, y)
            seconds, fitted = timed(work)
            if workload.lasso:
                exact = Lasso(fitted.alpha_, precompute=True, tol=1e-12).fit(x, y)
                optimum = peer_cost(workload, exact, x, y, fitted.alpha_)
            cost = peer_cost(workload, fitted, x, y, getattr(fitted, "alpha_", STRENGTH))
            lowest = min(lowest, cost / optimum)
            if seconds > 1.5 * best[0]:
                break
            if cost <= optimum * (1 + GAP):
                best = min(best, (min(seconds, bench.best(work)[0]), name))
                break
    return *best, lowest


def peer_cost(workload: Workload, fitted: Any, x: Any, y: Any, strength: float) -> float:
    theta = np.column_stack([np.atleast_1d(fitted.intercept_), np.atleast_2d(fitted.coef_)])
    return workload.cost(x, y, theta, strength)


def race(bench: Bench, workload: Workload) -> tuple[float, float]:
    path = bench.write(workload)
    with bench.uploaded(path) as dataset:
        job_seconds, job = bench.job(dataset, workload.spec)
    cost = bench.service.get(f"/v1/models/{job['model_id']}")["fit"]["cost"]
    our_seconds, fitted = solver_alone(bench, workload, path)
    strengths = np.array([candidate.penalty.strength for candidate in fitted.tuned.path])
    strength = fitted.tuned.penalty.strength
    del fitted
    preparing, (x, y) = bench.best(lambda: prepare(path))
    peer_seconds, peer, lowest = fastest_peer(bench, workload, x, y, strengths, cost)
    if workload.lasso:
        exact = Lasso(strength, precompute=True, tol=1e-12).fit(x, y)
        lowest = peer_cost(workload, exact, x, y, strength) / cost
    assert abs(lowest - 1) <= GAP, f"the best peer's cost is {lowest} times ours"
    whole, alone = (preparing + peer_seconds) / job_seconds, peer_seconds / our_seconds
    print(
        f"| {workload.title} | {peer} | {job_seconds:.2f} s | {whole:.1f}× "
        f"| {our_seconds:.2f} s | {alone:.1f}× |",
        flush=True,
    )
    return whole, alone


def plain_gd(x: Floats, y: Floats, rate: float) -> list[float]:
    weights, intercept, costs = np.zeros(x.shape[1]), 0.0, []
    for _ in range(LOOP_ITERATIONS):
        residuals = x @ weights + intercept - y
        costs.append(residuals @ residuals / (2 * len(y)))
        weights -= rate * (residuals @ x) / len(y)
        intercept -= rate * residuals.mean()
    return costs


def peak_growth(service: Service, work: Callable[[], Any]) -> int:
    """How far the resident memory of the service's workers rises above its idle level."""
    workers, done = service.children(), Event()
    sizes = [sum(process.memory_info().rss for process in workers)]

    def watch() -> None:
        while not done.wait(0.005):
            sizes.append(sum(process.memory_info().rss for process in workers))

    watcher = Thread(target=watch)
    watcher.start()
    work()
    done.set()
    watcher.join()
    return int(max(sizes) - sizes[0])


def extras(bench: Bench) -> None:
    ridge, service = WORKLOADS["ridge"], bench.service
    with bench.uploaded(bench.write(ridge, share=0.1)) as dataset:
        tenth, _ = bench.job(dataset, ridge.spec)
    solver = {
        "method": "gd",
        "learning_rate": 0.01,
        "max_iterations": GD_ITERATIONS,
        "tolerance": 0,
    }
    with bench.uploaded(path := bench.write(ridge)) as dataset:
        growth = peak_growth(service, lambda: service.train(dataset, "y", **ridge.spec))
        whole, _ = bench.job(dataset, ridge.spec)
        ours, job = bench.job(dataset, ridge.spec | {"penalty": {"strength": 0}, "solver": solver})
    x, y = prepare(path)
    loop, costs = timed(lambda: plain_gd(x, y, 0.01))
    history = service.get(f"/v1/jobs/{job['id']}/history", limit=LOOP_ITERATIONS)["items"]
    np.testing.assert_allclose([entry["cost"] for entry in history], costs, rtol=1e-9)
    speedup = loop * GD_ITERATIONS / LOOP_ITERATIONS / ours
    print(f"\n1,000 gd iterations, as a whole job: {speedup:.0f}× a plain numpy loop")
    print(f"Peak memory of the ridge job over the idle worker: {growth / x.nbytes:.2f}× its matrix")
    print(f"Ten times the rows: {whole / tenth:.1f}× the time")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help=f"of: {', '.join(WORKLOADS)}, extras")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--scale", type=float, default=1, help="a share of the full row counts")
    options = parser.parse_args()
    chosen = options.only or [*WORKLOADS, "extras"]
    packages = ("slopewise", "numpy", "scipy", "polars", "scikit-learn", "glum")
    print(f"{', '.join(f'{name} {version(name)}' for name in packages)}; {os.cpu_count()} cores\n")
    print("| Work | Fastest peer | Whole job | Speed | Solver alone | Speed |")
    print("|---|---|--:|--:|--:|--:|")
    with TemporaryDirectory() as folder, closing(Service(Path(folder))) as service:
        bench = Bench(service.start(), Path(folder), options.rounds, options.scale)
        if ratios := [race(bench, WORKLOADS[name]) for name in chosen if name != "extras"]:
            whole, alone = (geometric_mean(column) for column in zip(*ratios, strict=True))
            print(f"| Geometric mean | | | {whole:.1f}× | | {alone:.1f}× |")
        if "extras" in chosen:
            extras(bench)


if __name__ == "__main__":
    main()
