"""The one kind of model that only the Python export can express."""

from slopewise.engine.model import Model
from slopewise.errors import InvalidInputError
from slopewise.wording import listed


def refuse_free_text(model: Model, runtime: str) -> None:
    if texts := [column.name for column in model.inputs if column.used and column.text]:
        raise InvalidInputError(
            "unsupported_export",
            f"This model reads {listed(texts)} as free text, and {runtime} cannot fold and split "
            "text as it does. Export it as Python, or train without that column.",
        )
