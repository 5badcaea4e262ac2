"""What a trainer needs to know of the versions whose steps a job keeps."""

import numpy as np

from slopewise.engine.data.table import Mask, Table
from slopewise.engine.editing.refit import Earlier
from slopewise.engine.inspection.training_rows import TrainingRows
from slopewise.engine.model import Model
from slopewise.engine.spec import Spec
from slopewise.store.documents import SavedModel
from slopewise.worker.messages import Lineage, Version


def earlier_version(lineage: Lineage, table: Table) -> Earlier:
    model, spec = _parsed(lineage.parent)
    features = spec.features.model_copy(update={"steps": model.steps})
    return Earlier(lineage.parent.ref, model, features, _seen_rows(lineage, model, table))


def _seen_rows(lineage: Lineage, parent: Model, table: Table) -> Mask | None:
    seen, present = np.zeros(table.rows, np.bool_), {column.name for column in table.columns}
    if not lineage.is_whole and parent.steps:
        return None
    for version in lineage.choosers:
        model, spec = _parsed(version)
        if len(model.steps) <= len(spec.features.steps):
            continue
        needed = {column.name for column in model.inputs if column.used}
        if version.training_rows is None or not needed <= present:
            return None
        seen |= TrainingRows.from_bytes(version.training_rows).find(model, table)
    return seen


def _parsed(version: Version) -> tuple[Model, Spec]:
    return SavedModel.model_validate_json(version.document).model, Spec.model_validate(version.spec)
