"""Jobs as they are requested and shown."""

from datetime import datetime
from typing import Any, Self

from pydantic import Field, ModelWrapValidatorHandler, PrivateAttr, model_validator

from slopewise.api.names import ModelName
from slopewise.documents import Document, Name
from slopewise.engine.editing.edits import Edit
from slopewise.engine.monitor import Iteration
from slopewise.engine.spec import Spec
from slopewise.store import jobs


class JobRequest(Spec):
    """What to train. Only `dataset_id`, and `target` or `like`, are needed."""

    dataset_id: str
    """The `id` that POST /v1/datasets returned."""
    name: ModelName | None = None
    """The model's name, by default made from the dataset's and the target's.

    Each success under a name is its next version.
    """
    like: Name | None = Field(None, exclude_if=lambda like: like is None)
    """A model to start from: its spec and its name, with the other fields laid over them."""
    check_against: Name | None = Field(None, exclude_if=lambda model: model is None)
    """In place of `like`: a model that the rows are checked against, and that gives no settings."""
    candidate: bool = Field(False, exclude_if=lambda candidate: not candidate)
    """The bare name skips this version until an alias is moved to it."""
    force: bool = Field(False, exclude_if=lambda force: not force)
    """With `like` or `check_against`: go on though an input is gone or has changed its scale."""
    edits: tuple[Edit, ...] = Field((), max_length=1_000, exclude_if=lambda edits: not edits)
    """With `like`: changes to that model, around which the rest is fitted again, as by `refit`."""
    _given: dict[str, Any] = PrivateAttr(default_factory=dict)

    @model_validator(mode="wrap")
    @classmethod
    def _keep_what_was_given(cls, data: Any, handler: ModelWrapValidatorHandler[Self]) -> Self:
        request = handler(data)
        if isinstance(data, dict):
            request._given = data
        return request

    def laid_over(self, earlier: dict[str, Any]) -> dict[str, Any]:
        """Sections such as `features` merge field by field. A null is a field not given."""
        merged = dict(earlier)
        for name, value in _without_nulls(self._given).items():
            is_section = isinstance(type(self).model_fields[name].default, Document)
            merged[name] = earlier.get(name, {}) | _without_nulls(value) if is_section else value
        if self.validation.method in ("dataset", "holdout"):  # Which its other fields may imply.
            merged["validation"] |= {"method": self.validation.method}
        return merged | {
            "like": None,
            "origin": earlier.get("origin"),
            "refit": earlier.get("refit"),
        }

    def stored_spec(self) -> dict[str, Any]:
        own = {"dataset_id", "name", "candidate", "force", "check_against"}
        return self.model_dump(mode="json", exclude=own)


def _without_nulls(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


class JobError(Document):
    code: str = Field(examples=["diverged"])
    detail: str
    """The cause and the remedy."""


class Job(Document):
    id: str = Field(examples=["job_5c1d0e7a9b2f4c6d8e3a"])
    status: jobs.Status
    stage: str | None = Field(examples=["fitting"])
    """What a running job is doing."""
    progress: float = Field(examples=[0.4])
    """From 0 to 1."""
    model_id: str | None
    """Set once it has succeeded. Predict with POST /v1/models/{model_id}/predict."""
    error: JobError | None
    waiting_for: JobError | None
    """The outage that keeps a queued job waiting. It is tried again by itself."""
    name: str = Field(examples=["houses-price"])
    """The name that its model gets."""
    dataset_id: str
    attempt: int
    """How many times a worker has taken it up. Each attempt starts the history afresh."""
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
    spec: JobRequest
    """The request with its defaults filled in. It can be edited and posted again."""

    @classmethod
    def of(cls, job: jobs.Job) -> Self:
        fields = {name: getattr(job, name) for name in cls.model_fields}
        spec = job.spec | {
            "dataset_id": job.dataset_id,
            "name": job.name,
            "candidate": job.candidate,
        }
        return cls.model_validate(fields | {"spec": spec})


class History(Document):
    items: list[Iteration]
    """Oldest first. For more, send the last one's `iteration` as `after`."""
