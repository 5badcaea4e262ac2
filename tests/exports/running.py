"""Ways to run an export, and the service's own answers to compare it with."""

import json
import subprocess
import sys
from dataclasses import dataclass
from typing import Any

import pytest

from slopewise.engine.prediction.predictor import Options, Predictor
from slopewise.exports.sql import to_sql
from slopewise.tables.rows import RowReader
from slopewise.tables.schema import ReadAs, Rule, Schema

_PYTHON_DRIVER = """
import json, sys
source, rows = json.load(sys.stdin)
exec(compile(source.encode(), "model.py", "exec"), module := {})
def attempt(row):
    try:
        return module["predict"](row)
    except ValueError as error:
        return {"error": str(error)}
json.dump([attempt(row) for row in rows], sys.stdout)
"""
_TYPES = {bool: "BOOLEAN", int: "BIGINT", float: "DOUBLE PRECISION"}


def schema_of(model, **rules):
    """Plain rules for the model's inputs, with the given fields changed."""
    columns = [
        Rule(
            name=c.name,
            type=c.type,
            respelled=True,
            **{"decimal": "."} if c.type == "number" else {},
        )
        for c in model.inputs
    ]
    columns = [rule.model_copy(update=rules.get(rule.name, {})) for rule in columns]
    return Schema(read_as=ReadAs(format="csv"), columns=columns)


def served(model, schema, rows):
    """What the service answers, less the warnings."""
    predictor = Predictor(model)
    frame, _ = RowReader(schema.for_model(model), predictor.columns).read(rows)
    return without_warnings(predictor.predict(frame, Options()).records())


def without_warnings(records):
    return [{key: value for key, value in row.items() if key != "warnings"} for row in records]


def run_python(source, rows):
    """In an interpreter that can import nothing but the standard library."""
    command = [sys.executable, "-I", "-S", "-W", "error", "-c", _PYTHON_DRIVER]
    done = subprocess.run(command, input=json.dumps([source, rows]), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def close(figures):
    """Labels must be equal, and numbers within 1e-9."""
    is_label = isinstance(figures, str | int)
    return figures if is_label else pytest.approx(figures, rel=1e-9, abs=1e-9)


def assert_same_objects(answers, expected):
    for answer, wanted in zip(answers, expected, strict=True):
        assert answer == {key: close(value) for key, value in wanted.items()}
        assert type(answer["value"]) is type(wanted["value"])


def assert_same_rows(results, expected, positive=None):
    """`positive` is the positive class as text, if there are two."""
    for index, (result, wanted) in enumerate(zip(results, expected, strict=True)):
        chance = [] if positive is None else [close(wanted["probabilities"][positive])]
        assert list(result) == [close(wanted["value"]), *chance], f"row {index}"


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


@dataclass
class Database:
    dialect: str
    connection: Any

    def load(self, rows, table="input", types=None):
        """A column takes the type of its first value unless `types` names one."""
        first = {name: next((r[name] for r in rows if r[name] is not None), "") for name in rows[0]}
        kinds = {name: _TYPES.get(type(cell), "TEXT") for name, cell in first.items()}
        columns = ", ".join(f"{quoted(n)} {kind}" for n, kind in (kinds | (types or {})).items())
        self.connection.execute(f"DROP TABLE IF EXISTS {quoted(table)}")
        self.connection.execute(f"CREATE TABLE {quoted(table)} ({columns})")
        marks = ", ".join(["%s" if self.dialect == "postgresql" else "?"] * len(first))
        cells = [[row[name] for name in first] for row in rows]
        self.connection.cursor().executemany(f"INSERT INTO {quoted(table)} VALUES ({marks})", cells)

    def run(self, query):
        return self.connection.execute(query).fetchall()

    def score(self, model, schema, rows, types=None):
        self.load(rows, types=types)
        return self.run(to_sql(model, schema, dialect=self.dialect))
