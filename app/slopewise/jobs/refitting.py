"""A job that keeps a model's structure, perhaps with edits, and fits only its weights."""

from collections.abc import Sequence
from typing import Any

from slopewise.engine.data.blocks import LocalExecutor
from slopewise.engine.data.table import Table
from slopewise.engine.editing.edits import apply_edits
from slopewise.engine.editing.fixed_weights import settle_fixed
from slopewise.engine.fitting.recipe import Job, Recipe
from slopewise.engine.spec import Limits, Spec, invalid_spec
from slopewise.jobs.schemas import JobRequest
from slopewise.store.documents import SavedModel, parse_in_turns


def spec_to_start_from(
    request: JobRequest, spec: dict[str, Any], model: dict[str, Any], model_id: str
) -> dict[str, Any]:
    """Returns the spec that a job with `like` starts from. For a refit, it holds every choice.

    The next version of a refit is a refit too, unless the request says otherwise or asks to search.
    """
    asked = Spec.model_validate({name: spec[name] for name in spec.keys() & Spec.model_fields})
    is_inherited = "refit" not in request.model_fields_set and not request.features.search
    if not (request.refit or request.edits or (is_inherited and spec.get("refit"))):
        inherited = _left_to_training(request, asked, asked.inherited)
        origin = spec.get("origin") and model_id
        return spec | {"refit": False, "origin": origin, "inherited": inherited}
    if model["task"] == "clustering":
        raise invalid_spec(
            "A clustering has no weights to refit or edit. Leave out `refit` and `edits`."
        )
    if request.features.search:
        raise invalid_spec(
            "`refit` keeps a model's steps, so it cannot search. Leave out one of them."
        )
    helpers = asked.weight_column, asked.exposure_column, asked.validation.group_by
    inputs = [column["name"] for column in model["inputs"] if column["name"] not in helpers]
    features = spec.get("features", {}) | {"steps": model["steps"], "search": False}
    if asked.features.columns is None:  # A column that is new in these rows is not taken in.
        features["columns"] = inputs
    penalty = {name: model["penalty"][name] for name in ("strength", "l1_ratio")}
    kept = {
        "refit": True,
        "origin": model_id,
        "inherited": _left_to_training(request, asked, ["strength", "family"]),
        "features": features,
        "penalty": penalty | {"rare_prior": asked.penalty.rare_rows},
    }
    # Left to `auto`, a refit is least squares, and keeps the floor that `gaussian` would lose.
    family = model.get("family") or "gaussian"
    return spec | kept | ({} if family == "gaussian" else {"family": family})


def _left_to_training(request: JobRequest, earlier: Spec, names: Sequence[str]) -> list[str]:
    """Returns those of the settings that were left to training, and that no request has named."""
    is_fixed = {
        "family": earlier.names_family or request.family not in ("auto", earlier.family),
        "strength": earlier.fixes_strength,
    }
    return [name for name in names if not is_fixed[name]]


def check_has_origin(request: JobRequest) -> None:
    if request.like is not None and request.check_against is not None:
        raise invalid_spec("`like` checks the rows too. Leave out `check_against`, or `like`.")
    if request.like is None and (request.edits or (request.refit and request.origin is None)):
        raise invalid_spec("`refit` and `edits` start from a model. Name it in `like`.")


def with_edits_applied(request: JobRequest, document: str) -> JobRequest:
    """`document` is the model that the request is `like`."""
    model = SavedModel.model_validate(parse_in_turns(document)).model
    features = apply_edits(request.edits, model, request.features)
    return request.model_copy(update={"features": features, "edits": ()})


def with_fixed_settled(request: JobRequest, table: Table, limits: Limits) -> JobRequest:
    """Refuses an unknown term before any work is queued, and writes base levels into the spec."""
    if not (request.features.fixed or request.features.base_levels):
        return request
    settled = settle_fixed(Recipe.as_asked(Job.of(request, table, LocalExecutor(), limits)))
    return request.with_features(base_levels=settled.features.base_levels)
