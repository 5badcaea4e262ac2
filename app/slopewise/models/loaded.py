"""A stored model, with all that is worked out once for serving it."""

import sys
from collections.abc import Callable
from functools import cached_property, lru_cache

from slopewise.engine.inspection.weights import Listing
from slopewise.engine.prediction.predictor import Predictor
from slopewise.settings import MIB
from slopewise.store.documents import SavedModel, parse_in_turns
from slopewise.tables.rows import RowReader

LARGE_DOCUMENT = MIB
"""From this length, any pass over a model's terms is too long for the API's own process."""

# The bytes that each value, text, list and object of a document comes to, with the lookup tables
# made from it. A test holds the sum to what tracemalloc finds.
_BYTES_PER_MARK = {",": 45, '"': 135, "[": 140, "{": 1_200}


class LoadedModel:
    def __init__(self, model_id: str, document: str) -> None:
        self.is_large = len(document) > LARGE_DOCUMENT
        saved = (
            SavedModel.model_validate(parse_in_turns(document))
            if self.is_large
            else SavedModel.model_validate_json(document)
        )
        self.id = model_id
        self.document = document
        self.model = saved.model
        self.schema = saved.table_schema.for_model(self.model)
        self.predictor = Predictor(self.model)
        self.reader = RowReader(self.schema, self.predictor.columns)
        self.unused = frozenset(column.name for column in self.model.inputs if not column.used)
        """The inputs that need not be sent."""
        self.known = frozenset(rule.name for rule in self.schema.columns)
        """Every column of the training file."""
        marks = sum(document.count(mark) * size for mark, size in _BYTES_PER_MARK.items())
        self.memory_bytes = sys.getsizeof(document) + len(document) + marks

    @cached_property
    def listing(self) -> Listing:
        return Listing(self.model)

    def __reduce__(self) -> tuple[Callable[[str, str], "LoadedModel"], tuple[str, str]]:
        """Compiled closures do not pickle, so a child process loads the model afresh."""
        return load_in_child, (self.id, self.document)


@lru_cache(maxsize=2)  # A comparison has two.
def load_in_child(model_id: str, document: str) -> LoadedModel:
    return LoadedModel(model_id, document)
