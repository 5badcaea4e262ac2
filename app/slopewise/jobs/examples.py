"""The requests that /docs offers. Each works on the example dataset there."""

from typing import Any

from fastapi.openapi.models import Example


def _example(summary: str, **spec: Any) -> Example:
    return {"summary": summary, "value": {"dataset_id": "ds_…", **spec}}


EXAMPLES = {
    "number": _example("Predict a number", target="price", name="prices"),
    "class": _example("Predict a class", target="city", name="cities"),
    "descent": _example(
        "Watch plain gradient descent",
        target="price",
        penalty={"strength": 0},
        solver={"method": "gd", "learning_rate": 0.1, "max_iterations": 200},
    ),
    "steps": _example(
        "Add terms, and let a lasso choose among them",
        target="price",
        features={
            "steps": [
                {"op": "polynomial", "columns": ["area", "rooms"], "degree": 2},
                {"op": "cross", "columns": ["area", "city"]},
            ]
        },
        penalty={"l1_ratio": 1},
    ),
    "search": _example("Search for bins and crosses", target="price", features={"search": True}),
    "clusters": _example("Find clusters", task="clustering", clusters={"k": 3}),
}
