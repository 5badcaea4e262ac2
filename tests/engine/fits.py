"""Train in one call, and read the result as a user would."""

import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl

from slopewise.engine.data.table import MemoryTable
from slopewise.engine.inspection.integrity import check_integrity
from slopewise.engine.inspection.weights import Listing
from slopewise.engine.model import Model
from slopewise.engine.monitor import Monitor
from slopewise.engine.spec import Spec
from slopewise.engine.train import train
from slopewise.tables.ingest import ingest
from slopewise.tables.options import ReadOptions
from slopewise.tables.parquet import ParquetTable
from tests.data import public
from tests.engine.frames import frame_of, table_of

PLAIN = {"penalty": {"strength": 0}, "validation": {"method": "none"}}


class Recorder(Monitor):
    def __init__(self):
        self.history, self.stages = [], []

    def record(self, iteration):
        self.history.append(iteration)

    def progress(self, stage, fraction):
        self.stages.append((stage, fraction))


@dataclass
class Result:
    model: Model
    history: list

    @property
    def costs(self):
        return [entry.cost for entry in self.history]

    @property
    def terms(self):
        listing = Listing(self.model)
        return {term.term: term for term in [listing.intercept, *listing.page()]}

    @property
    def weights(self):
        return {name: term.weight for name, term in self.terms.items()}

    @property
    def codes(self):
        return [finding.code for finding in self.model.findings]

    def finding(self, code):
        [found] = [finding for finding in self.model.findings if finding.code == code]
        return found

    def scores(self, columns):
        return self.model.scores(frame_of(columns)).squeeze(axis=1)

    def predictions(self, columns):
        return self.model.answers(self.model.scores(frame_of(columns)))

    def probabilities(self, columns):
        return self.model.probabilities(self.model.scores(frame_of(columns)))


def fit(table, target="y", *, executor=None, held=None, **spec):
    """`table` is a table, or a dict of columns."""
    table = table_of(table) if isinstance(table, dict) else table
    recorder = Recorder()
    spec = Spec.model_validate({"target": target, **spec})
    model = train(spec, table, executor=executor, monitor=recorder, validation=held)
    stored = Model.model_validate_json(model.model_dump_json())
    check_integrity(stored)
    return Result(stored, recorder.history)


@cache
def public_table(name, **types):
    return _read(public(name), ReadOptions(types=types))


def ingested(columns):
    """The columns as an upload of them is typed and profiled, which finds their codes."""
    with tempfile.TemporaryDirectory() as folder:
        pl.DataFrame(columns, nan_to_null=True).write_csv(path := Path(folder) / "table.csv")
        return _read(path, ReadOptions())


def _read(path, options):
    with tempfile.TemporaryDirectory() as folder:
        parquet = Path(folder) / "table.parquet"
        info = ingest(path, parquet, options)
        table = ParquetTable(str(parquet), info)
        names = [column.name for column in table.columns]
        return MemoryTable(table.read(names, 0, table.rows), table.columns)


def synthetic(task, rows=300, seed=0):
    """Three correlated numbers on different scales, a category, and a noisy target `y`."""
    random = np.random.default_rng(seed)
    base = random.normal(size=(rows, 3)) @ np.array([[1, 0.5, 0], [0, 1, 0.3], [0, 0, 1]])
    kind = random.choice(["p", "q", "r"], rows)
    signal = base @ [1.0, -0.7, 0.0] + (kind == "q")
    columns = {"a": 40 * base[:, 0] + 500, "b": base[:, 1] / 10, "c": base[:, 2] + 3, "kind": kind}
    if task == "regression":
        return columns | {"y": 5 * signal + 20 + 2 * random.normal(size=rows)}
    noisy = signal + random.logistic(size=rows)
    if task == "binary":
        return columns | {"y": (noisy > 0.5).astype(float)}
    return columns | {"y": np.array(["low", "mid", "top"])[np.digitize(noisy, [-0.5, 1])]}


def standard_matrix(columns):
    """The synthetic table's scaled features, made without the engine."""
    numbers = np.column_stack([columns[name] for name in "abc"])
    indicators = columns["kind"][:, None] == np.array(["p", "q", "r"])
    return np.hstack([(numbers - numbers.mean(0)) / numbers.std(0), indicators])
