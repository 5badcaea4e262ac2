"""A model as it enters an evaluation, with what the store knows of its training."""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from fastapi.concurrency import contextmanager_in_threadpool, run_in_threadpool

from slopewise.api.stored import reading
from slopewise.engine.data.table import Mask, Table
from slopewise.engine.inspection.training_rows import TrainingRows, remember_rows
from slopewise.engine.model import Model
from slopewise.engine.spec import Limits, Spec
from slopewise.errors import InvalidInputError, NotFoundError
from slopewise.models.loaded import LoadedModel
from slopewise.models.viewing import Viewer
from slopewise.store import datasets, models
from slopewise.store.files import DamagedError


@dataclass(frozen=True)
class Entrant:
    loaded: LoadedModel
    ref: str
    weight_column: str | None
    """From its spec, since a model's document has not always named it."""
    training_rows: bytes | None
    """None for a clustering, and where the rows are not known, as for an imported model."""

    @classmethod
    async def of(cls, viewer: Viewer) -> "Entrant":
        store, record = viewer.context.store, viewer.record
        spec = await run_in_threadpool(models.spec, store, record.id) or {}
        loaded = await run_in_threadpool(viewer.for_work)
        rows = await run_in_threadpool(models.training_rows, store, record.id)
        if rows is None and record.dataset_id and record.summary["target"] is not None:
            with suppress(NotFoundError, DamagedError, InvalidInputError):
                rows = await _remember_now(viewer, loaded, spec)
        return cls(loaded, f"{record.name}@{record.version}", spec.get("weight_column"), rows)

    @property
    def model(self) -> Model:
        model = self.loaded.model
        return model.model_copy(update={"weight_column": model.weight_column or self.weight_column})

    def seen_rows(self, table: Table) -> Mask:
        """Flags the rows that trained it, in a table that is typed as its own was."""
        if self.training_rows is None:
            return np.zeros(table.rows, np.bool_)
        return TrainingRows.from_bytes(self.training_rows).find(self.loaded.model, table)


async def _remember_now(viewer: Viewer, loaded: LoadedModel, spec: dict[str, Any]) -> bytes:
    """A model from a release that kept no filter gets one from its dataset, while that lasts."""
    context, record = viewer.context, viewer.record
    store, settings = context.store, context.settings
    limits = Limits(settings.max_width, settings.max_classes, settings.max_iterations)
    dataset = await run_in_threadpool(datasets.get, store, record.dataset_id or "")
    async with contextmanager_in_threadpool(reading(store, dataset)) as table:
        work = partial(_remember, loaded, spec, table, limits)
        rows = await context.readers.call(work, is_heavy=True)
    await run_in_threadpool(models.add_training_rows, store, record.id, rows)
    return rows


def _remember(loaded: LoadedModel, spec: dict[str, Any], table: Table, limits: Limits) -> bytes:
    asked = Spec.model_validate(spec or {"target": loaded.model.target})
    return remember_rows(loaded.model, asked, table, limits).to_bytes()
