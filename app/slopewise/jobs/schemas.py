"""Jobs as they are requested and shown."""

from datetime import datetime
from typing import Any, Self

from pydantic import Field

from slopewise.api.names import ModelName
from slopewise.documents import Document
from slopewise.engine.monitor import Iteration
from slopewise.engine.spec import Spec
from slopewise.store import jobs


class JobRequest(Spec):
    """What to train. Only `dataset_id` and `target` are needed."""

    dataset_id: str
    """The `id` that POST /v1/datasets returned."""
    name: ModelName | None = None
    """The model's name, by default made from the dataset's and the target's.

    Each success under a name is its next version.
    """

    def stored_spec(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude={"dataset_id", "name"})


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
        spec = job.spec | {"dataset_id": job.dataset_id, "name": job.name}
        return cls.model_validate(fields | {"spec": spec})


class History(Document):
    items: list[Iteration]
    """Oldest first. For more, send the last one's `iteration` as `after`."""
