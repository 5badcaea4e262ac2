"""A stored model, with all that is worked out once for serving it."""

from functools import cached_property
from typing import Self

from slopewise.engine.inspection.weights import Listing
from slopewise.engine.prediction.predictor import Predictor
from slopewise.store.documents import SavedModel
from slopewise.tables.rows import RowReader


class LoadedModel:
    def __init__(self, model_id: str, document: str) -> None:
        saved = SavedModel.model_validate_json(document)
        self.id = model_id
        self.document = document
        self.model = saved.model
        self.schema = saved.table_schema
        self.predictor = Predictor(self.model)
        self.reader = RowReader(self.schema, self.predictor.columns)

    @cached_property
    def listing(self) -> Listing:
        return Listing(self.model)

    def __reduce__(self) -> tuple[type[Self], tuple[str, str]]:
        """Compiled closures do not pickle, so a child process loads the model afresh."""
        return type(self), (self.id, self.document)
