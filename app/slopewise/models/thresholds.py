"""A classifier with another threshold, and everything else as it was trained."""

from slopewise.engine.families.metrics import Metrics
from slopewise.engine.model import Scorecard
from slopewise.errors import InvalidInputError
from slopewise.models.importing import Import
from slopewise.models.loaded import LoadedModel
from slopewise.store.documents import SavedModel

# The rows behind these are not kept, so they cannot be worked out again.
_FIGURES_OF_A_THRESHOLD = dict.fromkeys(("accuracy", "precision", "recall", "f1", "confusion"))


def with_threshold(loaded: LoadedModel, name: str, threshold: float) -> Import:
    """This may run in a child process."""
    model = loaded.model
    if model.positive_class is None:
        raise InvalidInputError(
            "invalid_request", "Only a classification of two classes has a threshold."
        )

    def kept(metrics: Metrics | None) -> Metrics | None:
        return metrics and metrics.model_copy(update=_FIGURES_OF_A_THRESHOLD)

    changes = {
        "threshold": threshold,
        "metrics": Scorecard(**{part: kept(metrics) for part, metrics in model.metrics}),
        "findings": tuple(found for found in model.findings if found.code != "never_predicted"),
    }
    stored = SavedModel.model_validate_json(loaded.document)
    saved = stored.model_copy(update={"model": stored.model.model_copy(update=changes)})
    return Import(name, saved.model_dump_json(), saved.summary(), None)
