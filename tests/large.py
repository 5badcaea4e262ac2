"""Large models as exports, built without training, and a gauge for a process's memory."""

import threading
from contextlib import contextmanager
from types import SimpleNamespace

import psutil

from slopewise.engine.families.metrics import Metrics
from slopewise.engine.model import Input, Scorecard
from slopewise.engine.terms.expressions import Levels
from slopewise.store.documents import SavedModel
from slopewise.tables.schema import ReadAs, Rule, Schema
from tests.engine.prediction.built import group_of, model_of
from tests.service import body


def _export(model):
    rules = [Rule(name=column.name, type=column.type) for column in model.inputs]
    target = Rule(name="y", type="category" if model.classes else "number")
    schema = Schema(read_as=ReadAs(format="json"), columns=(*rules, target))
    return SavedModel(model=model, table_schema=schema).model_dump_json()


def _numbers(count):
    return [Input(name=f"x{n}", type="number", min=0, max=9, typical=1) for n in range(count)]


def with_inputs(count):
    inputs = _numbers(count)
    return _export(model_of(*(group_of([1], slope=x.name) for x in inputs), inputs=inputs))


def with_levels(count):
    key = Levels(name="shop", levels=[f"shop {n}" for n in range(count)])
    shares = [1 / count] * count + [0]
    column = Input(name="shop", type="category", levels=key.levels, typical="shop 0", shares=shares)
    return _export(model_of(group_of([n / 7 for n in range(count)], key), inputs=[column]))


def with_classes(count):
    inputs, classes = _numbers(2), [f"class {n:04}" for n in range(count)]
    groups = [group_of([[n / count for n in range(count)]], slope=x.name) for x in inputs]
    metrics = Scorecard(train=Metrics(accuracy=1, confusion=[[1] * count] * count))
    fields = {"classes": classes, "multiclass": "softmax", "metrics": metrics}
    return _export(model_of(*groups, base=[0] * count, inputs=inputs, **fields))


def add_model(service, name, document):
    return body(service.client.post("/v1/models", params={"name": name}, content=document), 201)


@contextmanager
def growth(service):
    """Its `bytes` is the most that the API's own process has grown by."""
    process, enough = psutil.Process(service.process.pid), threading.Event()
    before, gauge = process.memory_info().rss, SimpleNamespace(bytes=0)

    def watch():
        while not enough.wait(0.02):
            gauge.bytes = max(gauge.bytes, process.memory_info().rss - before)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield gauge
    finally:
        enough.set()
        watcher.join()
