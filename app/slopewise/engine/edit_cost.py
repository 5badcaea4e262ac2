"""Measures what a person's edits cost, by training again without them."""

from dataclasses import replace

from slopewise.engine.editing.edit_record import describe_edits
from slopewise.engine.editing.refit import Earlier, Validated, validate_refit, with_origin
from slopewise.engine.families.metrics import Metrics
from slopewise.engine.fitting.decisions import with_threshold_or_floor
from slopewise.engine.fitting.fit import fit, solve_as_asked
from slopewise.engine.fitting.recipe import Job, Recipe
from slopewise.engine.model import Model
from slopewise.engine.monitor import SILENT
from slopewise.engine.proposers import propose
from slopewise.engine.spec import Features
from slopewise.errors import InvalidInputError


def with_edits(model: Model, asked: Recipe, earlier: Earlier | None, validated: Validated) -> Model:
    """Records where a person overruled the data and, against an earlier version, at what cost."""
    features = asked.spec.features
    if earlier is None:
        edits = describe_edits(Features(steps=features.steps), features, model)
        return model.model_copy(update={"edits": tuple(edits)})
    return with_origin(model, features, earlier, validated, _unedited_score(asked, earlier, model))


def _unedited_score(asked: Recipe, earlier: Earlier, model: Model) -> Metrics | None:
    """Scores the earlier version's features on the same folds, to tell what was lost with them."""
    job, features = asked.job, asked.spec.features
    if model.metrics.validation is None or not describe_edits(earlier.features, features, model):
        return None
    edited = "steps", "fixed", "base_levels", "dropped"
    kept = {name: getattr(earlier.features, name) for name in edited}
    spec = job.spec.with_features(**kept).model_copy(update={"refit": True})
    try:
        before = Job.of(spec, job.table, job.executor, job.limits, job.validation_table)
        recipes, _ = propose(replace(asked, job=before), SILENT)
        fitted = with_threshold_or_floor(fit(recipes.final, solve_as_asked))
        unseen = validate_refit(recipes, fitted, earlier, SILENT.stage("scoring", 0, 1)).unseen
    except InvalidInputError:  # These rows lack something that the earlier steps read.
        return None
    return fitted.problem.family.metrics(unseen.total) if unseen else None
