"""Seeded tables for the speed benchmark, with the peers that can fit each."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from glum import GeneralizedLinearRegressor, GeneralizedLinearRegressorCV
from scipy.special import log_softmax
from sklearn.linear_model import LassoCV, LogisticRegression, Ridge

from slopewise.engine.data.table import Floats

STRENGTH = 1e-4
LEVELS = (10_000, 5_000, 2_000, 1_000, 500, 200, 100, 50, 20, 10)

# Makes an estimator from the number of rows, a tolerance and the strengths to try.
Peer = Callable[[int, float, Floats], Any]


@dataclass(frozen=True)
class Workload:
    title: str
    rows: int
    make: Callable[[int], pl.DataFrame]
    peers: Mapping[str, Peer]
    task: str = "auto"
    lasso: bool = False

    @property
    def spec(self) -> dict[str, Any]:
        if self.lasso:
            return {"penalty": {"l1_ratio": 1}}
        fixed = {"penalty": {"strength": STRENGTH}, "validation": {"method": "none"}}
        return fixed | {"task": self.task}

    def cost(self, x: Any, y: Any, theta: Floats, strength: float) -> float:
        """J, written out apart from the engine. Each row of θ starts with its intercept."""
        scores, weights = x @ theta[:, 1:].T + theta[:, 0], theta[:, 1:]
        penalty = strength * (np.abs(weights).sum() if self.lasso else (weights**2).sum() / 2)
        if y.dtype.kind == "f":
            return float(np.mean((scores[:, 0] - y) ** 2) / 2 + penalty)
        logits = scores if len(theta) > 1 else np.hstack([0 * scores, scores])
        return float(-log_softmax(logits, axis=1)[np.arange(len(y)), y].mean() + penalty)


def numbers(columns: int, classes: int = 0, likeness: float = 0, used: int = 0) -> Any:
    """Columns in assorted units, each correlated with the last by `likeness`."""

    def make(rows: int) -> pl.DataFrame:
        random = np.random.default_rng(0)
        x = random.normal(size=(columns, rows))
        for index in range(1, columns):
            x[index] = likeness * x[index - 1] + (1 - likeness**2) ** 0.5 * x[index]
        weights = random.normal(size=(max(classes, 1), used or columns)) / (used or columns) ** 0.5
        scores = 1.5 * weights @ x[: used or columns]
        if classes:
            y = (scores + random.gumbel(size=scores.shape)).argmax(axis=0)
        else:
            y = scores[0] + random.normal(size=rows)
        x *= random.lognormal(size=(columns, 1))
        x += random.normal(size=(columns, 1))
        return pl.DataFrame({f"x{index}": values for index, values in enumerate(x)} | {"y": y})

    return make


def categories(rows: int) -> pl.DataFrame:
    """A few levels of each column are common, and most are rare."""
    random = np.random.default_rng(0)
    table, scores = {}, random.logistic(size=rows)
    for index, levels in enumerate(LEVELS):
        codes = (levels * random.random(rows) ** 2).astype(int)
        scores += random.normal(0, 0.4, levels)[codes]
        table[f"c{index}"] = pl.Series([f"v{code}" for code in range(levels)]).gather(codes)
    return pl.DataFrame(table | {"y": (scores > 0).astype(int)})


def ridge(solver: str) -> Peer:
    return lambda rows, tolerance, _: Ridge(STRENGTH * rows, solver=solver, tol=tolerance)


def logistic(solver: str) -> Peer:
    return lambda rows, tolerance, _: LogisticRegression(
        C=1 / (STRENGTH * rows), solver=solver, tol=tolerance, max_iter=5_000
    )


def glum(family: str, solver: str = "irls-ls") -> Peer:
    return lambda rows, tolerance, _: GeneralizedLinearRegressor(
        family=family, alpha=STRENGTH, l1_ratio=0, solver=solver, gradient_tol=tolerance
    )


def lasso_cv(rows: int, tolerance: float, strengths: Floats) -> Any:
    return LassoCV(alphas=strengths, cv=5, precompute=True, tol=tolerance)


def glum_lasso_cv(rows: int, tolerance: float, strengths: Floats) -> Any:
    return GeneralizedLinearRegressorCV(alphas=strengths, l1_ratio=1, cv=5, gradient_tol=tolerance)


ITERATIVE = {f"scikit-learn {solver}": logistic(solver) for solver in ("lbfgs", "newton-cg")}
DENSE = ITERATIVE | {"scikit-learn newton-cholesky": logistic("newton-cholesky")}
WORKLOADS = {
    "ridge": Workload(
        "Ridge, 1M × 100",
        1_000_000,
        numbers(100),
        {f"scikit-learn {solver}": ridge(solver) for solver in ("cholesky", "lsqr")}
        | {"glum": glum("normal")},
    ),
    "logistic": Workload(
        "Logistic, 500k × 100, correlated",
        500_000,
        numbers(100, classes=2, likeness=0.9),
        DENSE | {"glum": glum("binomial")},
    ),
    "lasso": Workload(
        "Lasso, 100 strengths × 5 folds, 100k × 200",
        100_000,
        numbers(200, likeness=0.5, used=20),
        {"scikit-learn LassoCV": lasso_cv, "glum": glum_lasso_cv},
        lasso=True,
    ),
    "categories": Workload(
        "Logistic, 1M rows, 18,880 levels",
        1_000_000,
        categories,
        ITERATIVE | {"scikit-learn liblinear": logistic("liblinear")},
    ),
    "softmax": Workload(
        "Softmax, 200k × 50, 10 classes", 200_000, numbers(50, classes=10), DENSE, "classification"
    ),
}
