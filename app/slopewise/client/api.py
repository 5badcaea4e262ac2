"""The service's routes as methods."""

import json
import os
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any, Literal, Self, TypedDict, TypeVar, Unpack, overload
from urllib.parse import quote

import httpx

from slopewise.client import inputs
from slopewise.client import progress as bars
from slopewise.client.connection import THROUGH_A_RESTART, Connection
from slopewise.client.inputs import Data, File, Row, Table, json_body, stored_id
from slopewise.client.results import (
    Alias,
    Dataset,
    Evaluation,
    Job,
    Json,
    Model,
    Prediction,
    Traffic,
)
from slopewise.errors import ConflictError, InvalidInputError, SlopewiseError

DEFAULT_URL = "http://127.0.0.1:8000"
_PARQUET = "application/vnd.apache.parquet"

AnyFrame = TypeVar("AnyFrame", bound=inputs.DataFrame)


class JobFailedError(SlopewiseError):
    """A job ended without a model: it failed, or it was cancelled."""


class PredictOptions(TypedDict, total=False):
    explain: bool
    interval: float | None
    reasons: int | None
    reasons_direction: Literal["up", "down"] | None
    points: bool
    pdo: float | None
    base_points: float | None
    base_odds: float | None
    whole_points: bool
    strict: bool
    allow_missing: bool


_EFFECTS_PER_PAGE = 200


class Client:
    """Talks to the service at `url`, or else at SLOPEWISE_URL, or else on this machine.

    The key defaults to SLOPEWISE_API_KEY. Progress bars show on a terminal or in a notebook,
    unless `progress` says otherwise. `timeout` is the longest silence to put up with, in seconds.
    """

    def __init__(
        self,
        url: str | None = None,
        api_key: str | None = None,
        *,
        progress: bool | None = None,
        timeout: float | None = 1800,
    ) -> None:
        url = url or os.environ.get("SLOPEWISE_URL") or DEFAULT_URL
        self._api = Connection(url, api_key or os.environ.get("SLOPEWISE_API_KEY"), timeout)
        self._shows_progress = bars.is_watched() if progress is None else progress
        self.url = self._api.url

    def __repr__(self) -> str:
        return f"Client({self.url!r})"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._api.close()

    # Datasets

    def upload(
        self,
        data: Data,
        *,
        name: str | None = None,
        options: Json | None = None,
        like: Model | str | None = None,
        force: bool = False,
    ) -> Dataset:
        """Store a table, or read a stored one again. `options` override what is detected.

        With `like`, it is read as that model's training file was. `force` goes on though one of
        that model's inputs looks renamed.
        """
        options = options or {}
        if like is None and (types := inputs.declared_types(data)):
            options = options | {"types": types | options.get("types", {})}
        fields = _given({"name": name, "options": options, "like": _ref(like), "force": force})
        if dataset_id := stored_id(data):
            return Dataset(self._api.create("/datasets", json={"from": dataset_id, **fields}))
        with self._sending(data, fields) as body:
            return Dataset(self._api.create("/datasets", **body))

    def join(
        self,
        *data: Data,
        name: str | None = None,
        like: Model | str | None = None,
        force: bool = False,
    ) -> Dataset:
        """Store the rows of several tables, in order, as one dataset. Columns match by name.

        `force` goes on though a column looks renamed or has changed its scale.
        """
        with ExitStack() as parts:
            ids = [parts.enter_context(self.storing(each, like=like, force=force)) for each in data]
            request = {"from": ids, "name": name, "force": force}
            return Dataset(self._api.create("/datasets", json=request))

    @contextmanager
    def storing(
        self, data: Data, *, like: Model | str | None = None, force: bool = False
    ) -> Iterator[str]:
        """A dataset's id. A table that is uploaded for the block is deleted after it."""
        dataset_id = stored_id(data) or self.upload(data, like=like, force=force).id
        try:
            yield dataset_id
        finally:
            if stored_id(data) is None:
                with suppress(SlopewiseError):
                    self.delete(Dataset(id=dataset_id))

    def dataset(self, dataset_id: str) -> Dataset:
        return Dataset(self._api.json("GET", _path("datasets", dataset_id)))

    def datasets(self) -> Iterator[Dataset]:
        return map(Dataset, self._api.items("/datasets"))

    # Training

    def train(self, data: Data, /, target: str | None = None, **spec: Any) -> Model:
        """`submit`, then `wait` for the model. Ctrl-C cancels the job."""
        job = self.submit(data, target, **spec)
        try:
            return self.wait(job)
        except KeyboardInterrupt:
            with suppress(ConflictError):  # It has just ended.
                self.cancel(job)
            raise

    def retrain(self, model: Model | str, *data: Data, **spec: Any) -> Model:
        """The next version, trained on all of `data` as this one was, except as `spec` says."""
        model, force = self.model(model), bool(spec.get("force"))
        rows = data[0] if len(data) == 1 else self.join(*data, like=model, force=force)
        return self.train(rows, like=model, **spec)

    def edit(
        self, model: Model | str, *edits: Json, data: Data | None = None, **spec: Any
    ) -> Model:
        """The next version, with edits such as `{"op": "fix", "term": "zone=7", "weight": 0.4}`.

        The rest is fitted again around them, on `data` or else on the model's own dataset.
        """
        model = self.model(model)
        rows = model.dataset_id if data is None else data
        if rows is None:
            raise InvalidInputError(
                "no_dataset", f"{model.name}@{model.version} was imported. Give rows to fit it on."
            )
        return self.train(rows, like=model, refit=True, edits=edits, **spec)

    def submit(
        self, data: Data, /, target: str | None = None, *, search: bool = False, **spec: Any
    ) -> Job:
        """Queue a job. `spec` takes every field of a job, as in `penalty={"strength": 0}`."""
        if search:
            spec["features"] = {**(spec.get("features") or {}), "search": True}
        if like := _ref(spec.get("like")):
            spec["like"] = like
        if earlier := _ref(spec.get("check_against")):
            spec["check_against"] = earlier
        stored = stored_id(data) or self.upload(data, like=like, force=bool(spec.get("force"))).id
        spec |= {"dataset_id": stored, "target": target}
        return Job(self._api.create("/jobs", **json_body(spec)))

    def wait(self, job: Job | str) -> Model:
        """The job's model, once it has one. The wait outlasts a restart of the service."""
        costs: list[float] = []
        poll = {"wait": 0.25 if self._shows_progress else 30}
        with bars.training_bar(shown=self._shows_progress) as redraw:
            while True:
                path = _path("jobs", job)
                job = Job(self._api.json("GET", path, params=poll, pauses=THROUGH_A_RESTART))
                if job.status not in ("queued", "running"):
                    break
                if self._shows_progress:
                    with suppress(SlopewiseError):
                        costs += [step["cost"] for step in self.history(job, after=len(costs) - 1)]
                    redraw(job, costs)
        return self.model(_model_id(job))

    def history(self, job: Job | str, *, after: int = -1) -> list[Json]:
        """The cost at each iteration so far, oldest first."""
        steps: list[Json] = []
        path, limit = _path("jobs", job, "history"), 10_000
        while True:
            page = self._api.json("GET", path, params={"after": after, "limit": limit})["items"]
            steps += page
            if len(page) < limit:
                return steps
            after = page[-1]["iteration"]

    def cancel(self, job: Job | str) -> Job:
        return Job(self._api.json("POST", _path("jobs", job, "cancel")))

    def job(self, job_id: str) -> Job:
        return Job(self._api.json("GET", _path("jobs", job_id)))

    def jobs(self) -> Iterator[Job]:
        return map(Job, self._api.items("/jobs"))

    # Models. Each takes a Model, or an id, `name`, `name@3` or `name@alias`.

    def model(self, model: Model | str) -> Model:
        return self._model(self._api.json("GET", _path("models", model)))

    def models(self, name: str | None = None) -> Iterator[Model]:
        return map(self._model, self._api.items("/models", name=name))

    @overload
    def predict(  # type: ignore[overload-overlap]
        self, model: Model | str, data: Dataset, **options: Unpack[PredictOptions]
    ) -> list[Prediction]: ...
    @overload
    def predict(
        self, model: Model | str, data: Row, **options: Unpack[PredictOptions]
    ) -> Prediction: ...
    @overload
    def predict(
        self, model: Model | str, data: Table, **options: Unpack[PredictOptions]
    ) -> list[Prediction]: ...
    def predict(
        self, model: Model | str, data: Data | Row, **options: Unpack[PredictOptions]
    ) -> Prediction | list[Prediction]:
        """One prediction for a dict, or a list of them for a table.

        A warning names each line of a file that was left out, and so has no prediction.
        """
        if isinstance(data, Mapping) and not isinstance(data, Dataset):
            return self.predict(model, [data], **options)[0]
        with self._scoring(data, options) as body:
            answer = self._api.json("POST", _path("models", model, "predict"), **body)
        for finding in answer.get("findings", ()):
            if finding["code"] == "rows_left_out":
                warnings.warn(finding["message"], stacklevel=2)
        return [Prediction(prediction) for prediction in answer["predictions"]]

    def predict_csv(
        self, model: Model | str, data: Data, **options: Unpack[PredictOptions]
    ) -> Iterator[str]:
        """The rows with their predictions, as CSV, piece by piece as they arrive."""
        with self._scored_table(model, data, options, "text/csv") as response:
            yield from response.iter_text()

    def predict_parquet(
        self, model: Model | str, data: Data, **options: Unpack[PredictOptions]
    ) -> Iterator[bytes]:
        """The same columns, typed, as the pieces of a Parquet file."""
        with self._scored_table(model, data, options, _PARQUET) as response:
            yield from response.iter_bytes()

    @overload
    def predict_frame(
        self, model: Model | str, data: AnyFrame, **options: Unpack[PredictOptions]
    ) -> AnyFrame: ...
    @overload
    def predict_frame(
        self, model: Model | str, data: Data, **options: Unpack[PredictOptions]
    ) -> Any: ...
    def predict_frame(
        self, model: Model | str, data: Data, **options: Unpack[PredictOptions]
    ) -> Any:
        """The same columns as a frame: of pandas if `data` is one, and otherwise of polars."""
        from slopewise.client import frames

        # A frame's own columns are here already, so they need not come back.
        echo = not inputs.is_frame(data)
        with self._scored_table(model, data, options, _PARQUET, echo) as response:
            answer = frames.read(response.read())
        return answer if echo else frames.beside(data, answer)

    def evaluate(
        self,
        model: Model | str,
        data: Data,
        *,
        against: Model | str | None = None,
        by: str | None = None,
        period: str | None = None,
    ) -> Evaluation:
        """Drift on other data and, if it holds the target, metrics.

        `against` compares with another model on the same rows. `by` slices them by a column.
        """
        path = _path("models", self.model(model), "evaluate")
        fields = {"against": _ref(against), "by": by, "period": period}
        with self.storing(data) as dataset_id:
            request = {"dataset_id": dataset_id, **_given(fields)}
            found = Evaluation(self._api.json("POST", path, json=request))
        return found.drawn_by(partial(self._brief_report, found.model_id))

    def traffic(
        self,
        model: Model | str,
        *,
        since: date | str | None = None,
        until: date | str | None = None,
    ) -> Traffic:
        """How far the rows that it has scored are from those that trained it."""
        span = {"since": since and str(since), "until": until and str(until)}
        return Traffic(self._api.json("GET", _path("models", model, "traffic"), params=span))

    def with_threshold(self, model: Model | str, threshold: float) -> Model:
        """The same classifier with another threshold, as the next version of its name."""
        path, body = _path("models", model, "versions"), json_body({"threshold": threshold})
        return self._model(self._api.json("POST", path, pauses=(), **body))

    def effects(self, model: Model | str, *, limit: int | None = None) -> list[Json]:
        """What each effect adds to the score, with its lines, the most important first.

        All of them, unless `limit` says how many.
        """
        found: list[Json] = []
        while True:
            wanted = _EFFECTS_PER_PAGE if limit is None else limit - len(found)
            params = {"limit": min(wanted, _EFFECTS_PER_PAGE), "offset": len(found)}
            page = self._api.json("GET", _path("models", model, "effects"), params=params)
            found += page["items"]
            if not page["items"] or len(found) in (page["total"], limit):
                return found

    def summary(self, model: Model | str) -> Json:
        """The model in plain words: its `purpose`, `quality`, `drivers` and `trust`."""
        return dict(self._api.json("GET", _path("models", model, "summary")))

    def base_line(self, model: Model | str) -> Json:
        """The first line of the model's table, which the lines of its effects add to."""
        page = self._api.json("GET", _path("models", model, "effects"), params={"limit": 1})
        return dict(page["base"])

    @overload
    def export(  # type: ignore[overload-overlap]
        self, model: Model | str, format: Literal["onnx"]
    ) -> bytes: ...
    @overload
    def export(self, model: Model | str, format: str = "json", **options: object) -> str: ...
    def export(self, model: Model | str, format: str = "json", **options: object) -> str | bytes:
        """The model as `json`, `python`, `sql`, `table` or `report`, or as the bytes of `onnx`.

        `sql` takes a `dialect`, a `table` and a list of columns to `keep`.
        `table` and `report` take `pdo`, `base_points`, `base_odds` and `whole_points`.
        """
        path = _path("models", model, "export")
        with self._api.open("GET", path, params={"format": format, **options}) as response:
            content = response.read()
        return content if format == "onnx" else content.decode()

    def import_model(self, file: str | os.PathLike[str], *, name: str | None = None) -> Model:
        """Take back a JSON export."""
        body = json_body({}) | {"content": Path(file).read_bytes()}
        return self._model(
            self._api.json("POST", "/models", params={"name": name}, pauses=(), **body)
        )

    def promote(
        self,
        model: Model | str,
        alias: str,
        *,
        from_version: int | None = None,
        force: bool = False,
        reason: str | None = None,
    ) -> Alias:
        """Point `name@alias` at this version. With `from_version`, only if it points there now."""
        model = self.model(model)
        path = _path("aliases", model.name, alias)
        guards = {"from_version": from_version, "force": force, "reason": reason}
        return Alias(self._api.json("PUT", path, json={"version": model.version, **guards}))

    def moves(self, name: str, alias: str) -> Iterator[Json]:
        """The history of `name@alias`, newest first."""
        return self._api.items(_path("aliases", name, alias, "history"))

    def aliases(self) -> Iterator[Alias]:
        return map(Alias, self._api.items("/aliases"))

    def delete(self, item: Dataset | Job | Model | Alias, *, force: bool = False) -> None:
        """A model that an alias points to needs `force`, which deletes the alias too."""
        if isinstance(item, Alias):
            path = _path("aliases", item.name, item.alias)
        else:
            path = _path({Dataset: "datasets", Job: "jobs", Model: "models"}[type(item)], item)
        self._api.json("DELETE", path, params=_given({"force": force}), pauses=())

    def _model(self, fields: Json) -> Model:
        return Model(fields).drawn_by(partial(self._brief_report, fields["id"]))

    def _brief_report(self, model_id: str) -> str | None:
        """None if it cannot be had, since showing a value must not fail."""
        with suppress(SlopewiseError):
            return None if self._api.is_closed else self.export(model_id, "report", brief=True)
        return None

    @contextmanager
    def _scored_table(
        self, model: Model | str, data: Data, options: PredictOptions, kind: str, echo: bool = True
    ) -> Iterator[httpx.Response]:
        with self._scoring(data, options) as body:
            body["headers"] = body.get("headers", {}) | {"Accept": kind}
            body["params"] = body.get("params", {}) | {"echo": echo}
            with self._api.open("POST", _path("models", model, "predict"), **body) as response:
                yield response

    @contextmanager
    def _scoring(self, data: Data, options: PredictOptions) -> Iterator[Json]:
        if dataset_id := stored_id(data):
            yield json_body({"dataset_id": dataset_id, **options})
            return
        with self._sending(inputs.rows_if_small(data), {}) as body:
            yield body | {"params": dict(options)}

    @contextmanager
    def _sending(self, table: Data, fields: Json) -> Iterator[Json]:
        """The arguments of a request that carries a table, and `fields` beside it."""
        with inputs.opened(table) as source:
            if not isinstance(source, File):
                yield json_body({"rows": source, **fields})
                return
            form = {key: _form_value(value) for key, value in fields.items()}
            with bars.upload_bar(source, shown=self._shows_progress) as content:
                yield {"files": {"file": (source.name, content)}, "data": form}


def _path(*parts: str | Dataset | Job | Model) -> str:
    return "".join(f"/{quote(p if isinstance(p, str) else p.id, safe='@')}" for p in parts)


def _ref(model: Model | str | None) -> str | None:
    return model.id if isinstance(model, Model) else model


def _given(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value}


def _form_value(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _model_id(job: Job) -> str:
    if job.model_id is not None:
        return job.model_id
    if job.status == "succeeded":
        raise JobFailedError("model_deleted", f"The model of {job.id} has been deleted.")
    error = job.error or {"code": "cancelled", "detail": f"{job.id} was cancelled."}
    raise JobFailedError(error["code"], error["detail"])
